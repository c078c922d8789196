"""The traced meaning of the larger functions: each expands into several ops."""
