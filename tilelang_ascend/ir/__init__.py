"""Internal: SSA values, ops and types, and the vendor's MLIR syntax for them."""
