"""Four-bit elements, two to a byte, the first in the low bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...errors import AccessError
from ...ir import numerics
from ...ir.numerics import Array, DType
from ...ir.types import I4, SCALARS
from .refs import Access


def as_bytes(access: Access) -> tuple[Access, int]:
    """The bytes that hold `access`, and the axis along which they pair its elements."""
    sizes, strides = access.sizes or (1,), access.strides or (1,)
    axis = max(range(len(sizes)), key=lambda at: (strides[at] == 1, sizes[at] > 1, at))
    apart = any(s % 2 for at, s in enumerate(strides) if at != axis and sizes[at] > 1)
    if access.count and (access.bit or apart or (strides[axis] != 1 and sizes[axis] > 1)):
        raise AccessError("misaligned: four-bit elements can only be reached in whole bytes")
    halved = tuple(-(-size // 2) if at == axis else size for at, size in enumerate(sizes))
    steps = tuple(1 if at == axis else stride // 2 for at, stride in enumerate(strides))
    return Access(access.space, access.start, halved, steps, SCALARS["ui8"]), axis + 1


def unpacked(data: Array, axis: int, access: Access, dtype: DType) -> Array:
    """`data` has the lanes in front. Taint marks, which have another `dtype`, are kept by byte."""
    rows = data.swapaxes(axis, -1)
    both = numerics.unpack(rows, dtype) if dtype == I4.numpy else rows.repeat(2, -1)
    length = (access.sizes or (1,))[axis - 1]
    return both[..., :length].swapaxes(axis, -1).reshape(len(data), *access.sizes)


def packed(values: Any, lanes: int, axis: int, access: Access, dtype: DType) -> Array:
    """A row of odd length takes its last byte whole, as on a device: the spare half becomes 0."""
    shape = [lanes, *(access.sizes or (1,))]
    length, shape[axis] = shape[axis], shape[-1]
    both = np.zeros((*shape[:-1], length + length % 2), dtype)
    both[..., :length].swapaxes(axis, -1)[...] = values
    whole = (
        numerics.pack(both) if dtype == I4.numpy else np.maximum(both[..., ::2], both[..., 1::2])
    )
    return whole.swapaxes(axis, -1)
