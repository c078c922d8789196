"""Internal: executes HIVM on byte memories, checks it and reports on it."""
