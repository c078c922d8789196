"""The machinery of MLIR's text form. `ir/mlir.py` is the way in."""
