"""Passes that outline the 950's SIMD and SIMT functions."""
