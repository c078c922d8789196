"""Four-bit arrays have a byte for each element on the host, and two to a byte in GM."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ir import numerics
from ..ir.numerics import Array, DType
from ..ir.parameters import Layout
from ..ir.types import row_major


def is_packed(layout: Layout) -> bool:
    return numerics.bits_of(layout.dtype) == 4


def packed_strides(shape: Sequence[Any], like: Sequence[int] = ()) -> tuple[Any, ...]:
    """Dense, with each row in whole bytes. The rows run along the axis that they do in `like`."""
    axes = list(range(len(shape)))
    inner = min((a for a in axes if like and shape[a] > 1), key=lambda a: abs(like[a]), default=-1)
    strides: list[Any] = [1] * len(shape)
    step: Any = 1
    for number, axis in enumerate(sorted(axes, key=lambda a: (a != inner, -a))):
        strides[axis], size = step, 1 if shape[axis] == 0 else shape[axis]
        step = step * size if number else (size + 1) // 2 * 2
    return tuple(strides)


def dense_layout(shape: tuple[Any, ...], dtype: DType) -> Layout:
    """How a `Spec` lies."""
    return Layout(
        shape, packed_strides(shape) if numerics.bits_of(dtype) == 4 else row_major(shape), dtype
    )


def _elements(codes: Array, layout: Layout) -> Array:
    return np.lib.stride_tricks.as_strided(codes, layout.shape, layout.strides).view(layout.dtype)


def pack(array: Array, layout: Layout, size: int) -> Array:
    """The `size` bytes that GM holds."""
    codes = np.zeros(2 * size, np.uint8)
    _elements(codes, layout)[...] = array
    return numerics.pack(codes)


def unpack(data: Array, layout: Layout) -> Array:
    return _elements(numerics.unpack(data, np.dtype(np.uint8)), layout)
