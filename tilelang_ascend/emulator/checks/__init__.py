"""What is verified of a run: accesses, flags, races and unwritten bytes."""
