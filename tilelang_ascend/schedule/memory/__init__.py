"""Passes that make buffers, pipeline them and plan their addresses."""
