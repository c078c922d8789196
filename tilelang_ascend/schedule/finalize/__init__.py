"""Passes that turn a planned function into what the cores run."""
