"""Forwards tiles from writer to reader, and records NumPy calls to replay them."""
