"""Declares every supported op, a file per dialect."""

from . import affine, arith, func, hfusion, hivm, linalg, memref, scf, tensor, vector

__all__ = [
    "affine", "arith", "func", "hfusion", "hivm", "linalg", "memref", "scf", "tensor", "vector",
]  # fmt: skip
