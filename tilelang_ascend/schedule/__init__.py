"""Internal: lowers HFusion to planned and synchronised HIVM, one pass a file."""
