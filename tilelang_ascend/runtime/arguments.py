"""What a caller may pass, and how it becomes bytes in GM."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ..errors import TileError
from ..ir.numerics import Array, DType, bits_of
from ..ir.parameters import Layout
from ..ir.types import is_one_to_one, row_major
from ..lang import dtypes
from ..lang.markers import Spec
from . import packing
from .specs import is_open

# The emulated "npu" device gives Torch's tensors this method, which views one on the CPU.
HOST_VIEW = "_tilelang_ascend_host_view"
_WORTH_A_LOOK = 2**18  # bytes


def as_array(value: Any, name: str) -> Any:
    """A torch tensor or a subclass as a plain array on the same bytes; anything else as it is."""
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
        if np.ma.is_masked(value):
            raise TileError(
                f"`{name}` has masked elements, and a device has no masks; use .filled()"
            )
        return np.asarray(value)
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    if value.device.type == "npu" and hasattr(value, HOST_VIEW):
        value = getattr(value, HOST_VIEW)()
    if value.device.type != "cpu" or value.layout != torch.strided:
        raise TileError(f"`{name}` must be a dense tensor on the CPU")
    dtype = element_type(value.dtype, name)
    raw = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[dtype.itemsize]
    return value.detach().resolve_neg().view(raw).numpy().view(dtype)


def element_type(dtype: Any, name: str) -> DType:
    try:
        return (
            dtype
            if isinstance(dtype, np.dtype) and dtype in dtypes.NATIVE
            else dtypes.as_dtype(dtype)
        )
    except TileError as error:
        raise TileError(f"argument `{name}`: {error}") from None


def strides_of(array: Array) -> tuple[int, ...] | None:
    """In elements; `None` for a layout that a device could not address."""
    size = array.itemsize
    if array.flags.c_contiguous or not array.size:
        return row_major(array.shape) if array.dtype.isnative else None
    if not array.dtype.isnative or any(s < 0 or s % size for s in array.strides):
        return None
    plain = row_major(array.shape)
    return tuple(s // size if n > 1 else p for s, n, p in zip(array.strides, array.shape, plain))


def kind_of(value: Any, name: str) -> Any:
    """What compilation is specialised on: a `Layout`, a Python number's type, or a dtype."""
    if isinstance(value, np.ndarray) and bits_of(value.dtype) == 4:
        return Layout(value.shape, packing.packed_strides(value.shape, value.strides), value.dtype)
    if isinstance(value, np.ndarray):
        return Layout(
            value.shape,
            strides_of(value) or row_major(value.shape),
            element_type(value.dtype, name),
        )
    if is_open(value):
        raise TileError(f"argument `{name}` leaves a size open, which only compile() allows")
    if isinstance(value, Spec):
        return packing.dense_layout(value.shape, value.dtype)
    if isinstance(value, np.float64):  # a `float` too, but it does not adapt to a tile as they do
        return dtypes.float32
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return kind
    if isinstance(value, np.generic):
        return element_type(value.dtype, name)
    raise TileError(
        f"argument `{name}` is a {type(value).__name__}. Pass an array, a tensor or a number; "
        "or annotate the parameter with tile.Const."
    )


def span_of(layout: Layout) -> int:
    """The elements from an array's first to its last."""
    assert layout.strides is not None
    if 0 in layout.shape:
        return 0
    return int(1 + sum((size - 1) * stride for size, stride in zip(layout.shape, layout.strides)))


def size_in_bytes(layout: Layout) -> int:
    return -(-span_of(layout) * bits_of(layout.dtype) // 8)


def in_layout(array: Array, layout: Layout) -> Array:
    """`array` itself if it lies as the program expects, and otherwise a copy that does."""
    assert layout.strides is not None
    if packing.is_packed(layout):
        return packing.pack(array, layout, size_in_bytes(layout))
    if strides_of(array) == layout.strides:
        return array
    size = layout.dtype.itemsize
    steps = [stride * size for stride in layout.strides]
    staged = np.ndarray(layout.shape, layout.dtype, bytearray(span_of(layout) * size), 0, steps)
    staged[...] = array
    return staged


def from_layout(staged: Array, layout: Layout) -> Array:
    """The elements of what `in_layout` gave."""
    return packing.unpack(staged, layout) if packing.is_packed(layout) else staged


def bytes_of(array: Array, layout: Layout) -> Array:
    """The bytes from the array's first element to its last."""
    if array.flags.c_contiguous:
        return array.reshape(-1).view(np.uint8)
    raw = array.view(f"u{array.itemsize}")
    return np.lib.stride_tricks.as_strided(raw, (span_of(layout),), (array.itemsize,)).view(
        np.uint8
    )


def overlaps_itself(array: Array) -> bool:
    return bool(array.size) and not is_one_to_one(array.shape, array.strides, array.itemsize)


def backup(array: Array) -> Array:
    """What restores `array` if a launch fails. A new output mostly holds one value, and then no
    memory has to be found for a copy, which would cost as much as a simple kernel."""
    if array.nbytes >= _WORTH_A_LOOK and array.flags.c_contiguous:
        bits = array.reshape(-1).view(f"u{array.itemsize}")
        sample = bits[:: len(bits) // 16]
        if (sample == bits[0]).all() and bits.min() == bits.max():
            return np.broadcast_to(array.reshape(-1)[:1].copy(), array.shape)
    return array.copy()
