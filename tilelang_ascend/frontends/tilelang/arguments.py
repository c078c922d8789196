"""The tensors of a launch. A kernel gets pointers, and sees them through its declarations."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ...errors import TileError
from ...ir.numerics import Array
from ...runtime.arguments import as_array
from .symbols import WIDE_UNSIGNED, element_type, type_name


class Pointer(NamedTuple):
    """A tensor parameter of this `shape` starts `offset` elements into the array `owner`."""

    shape: tuple[int, ...]
    owner: str
    offset: int = 0


def zeros(shape: tuple[int, ...], dtype: str, beside: Sequence[Any]) -> Any:
    """An output of the kind that the arguments `beside` it are."""
    if any(isinstance(value, np.ndarray) for value in beside):
        return np.zeros(shape, dtype if dtype in WIDE_UNSIGNED else element_type(dtype))
    import torch

    devices = {value.device.type for value in beside if isinstance(value, torch.Tensor)}
    device = "npu" if hasattr(torch, "npu") and devices != {"cpu"} else "cpu"
    return torch.zeros(shape, dtype=getattr(torch, dtype), device=device)


def check_devices(arguments: Mapping[str, Any]) -> None:
    if hasattr(sys.modules.get("torch"), "npu"):
        from ..host.host_tensors import check_argument

        for name, value in arguments.items():
            check_argument(value, name)


def _bits(value: Any, name: str) -> Any:
    """An argument as a NumPy array on the same bytes."""
    if not hasattr(value, "shape"):
        raise TileError(f"argument `{name}` must be a tensor, not a {type(value).__name__}")
    given = type_name(value.dtype)
    if given in WIDE_UNSIGNED:
        owner = np if isinstance(value, np.ndarray) else sys.modules["torch"]
        value = value.view(getattr(owner, given[1:]))
    return as_array(value, name)


def as_declared(value: Any, shape: tuple[int, ...], declared: str, name: str) -> Any:
    """Fewer rows than declared will do: scripts declare a limit, and pass the count besides."""
    array, dtype = _bits(value, name), element_type(declared)
    if array.dtype == dtype and array.shape == shape:
        return array
    same_bits = array.dtype.kind in "iub" and dtype.kind in "iub"
    if array.dtype != dtype and not (same_bits and array.itemsize == dtype.itemsize):
        raise TileError(f"argument `{name}` is declared {declared}, but is {array.dtype}")
    first = next((axis for axis, size in enumerate(shape) if size != 1), 0)
    count, row = min(math.prod(shape), array.size), math.prod(shape[first + 1 :])
    if count % max(row, 1) or not array.flags.c_contiguous:
        raise TileError(f"argument `{name}` is declared with shape {shape}, but has {array.shape}")
    return array.reshape(-1)[:count].view(dtype)


def share_storage(
    arrays: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]
) -> tuple[dict[str, Array], dict[str, Pointer]]:
    """Arrays of one type that overlap become one, so that the checks see the same bytes."""
    owners, pointers = dict(arrays), {name: Pointer(shapes[name], name) for name in arrays}
    bounds = {name: byte_bounds(a) for name, a in arrays.items() if a.flags.c_contiguous and a.size}
    owner, end = "", 0
    for name in sorted(bounds, key=bounds.__getitem__):
        (low, high), array = bounds[name], arrays[name]
        if low >= end or array.dtype != arrays[owner].dtype:
            owner, end = name, high
            continue
        start, size, end = bounds[owner][0], array.itemsize, max(end, high)
        pointers[name] = Pointer(shapes[name], owner, (low - start) // size)
        raw = arrays[owner].reshape(-1).view(f"u{size}")
        whole = np.lib.stride_tricks.as_strided(raw, ((end - start) // size,), (size,))
        owners[owner] = whole.view(array.dtype)
        del owners[name]
    return owners, pointers
