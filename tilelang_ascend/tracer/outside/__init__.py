"""What a kernel reads from the Python around it, and how a change to that is noticed."""
