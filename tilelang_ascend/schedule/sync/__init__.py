"""Finds hazards, and orders them with flags and barriers."""
