"""A kernel's source as text: finding it, reading from it, and printing it."""
