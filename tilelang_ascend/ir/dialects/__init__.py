"""Declares every supported op, a file per dialect."""

from . import arith, func, hfusion, hivm, linalg, memref, scf, tensor, vector

__all__ = ["arith", "func", "hfusion", "hivm", "linalg", "memref", "scf", "tensor", "vector"]
