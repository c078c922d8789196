"""Declares the ops whose custom syntax we read and print, a file per dialect."""

from . import (  # noqa: F401
    affine,
    arith,
    func,
    hfusion,
    hivm,
    hivm_macros,
    linalg,
    memref,
    scf,
    tensor,
    vector,
)
