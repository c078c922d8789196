"""Internal: builds a program for a device, and launches what was built."""
