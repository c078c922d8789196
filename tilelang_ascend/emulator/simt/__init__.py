"""Runs the 950's thread functions, with all threads of all resident blocks as one array."""
