"""Internal: takes HFusion or HIVM through the passes, to a `Compiled` record."""
