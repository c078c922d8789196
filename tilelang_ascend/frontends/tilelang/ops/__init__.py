"""The operations that only one of the two dialects has."""
