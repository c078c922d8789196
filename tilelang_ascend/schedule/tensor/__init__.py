"""Passes that make HIVM on tensors, and choose cores and memory spaces."""
