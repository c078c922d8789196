"""Runs the 950's register code, with each loop of a vector function as an axis of its arrays."""
