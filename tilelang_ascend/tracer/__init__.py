"""Internal: reads a kernel's AST and builds HFusion."""
