"""Builders for each layer of the IR."""
