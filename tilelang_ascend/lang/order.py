"""Sorting. Each body is the eager meaning."""

from __future__ import annotations

import numpy as np

from ..errors import CompileError
from ..ir import numerics
from .dispatch import primitive
from .eager import as_axes, tile_of
from .tiles import Tile


@primitive
def argsort(x: Tile, axis: int | None = -1, descending: bool = False) -> Tile:
    """The positions that sort `x` along `axis`, as int32 with the shape of `x`.

    It is stable in both directions: equal elements keep their order. NaN is the largest.
    """
    keys = np.asarray(x).ravel() if axis is None else np.asarray(x)
    (axis,) = as_axes(axis, keys.ndim)
    return tile_of(numerics.sorting_order(keys, axis, descending).astype(np.int32))


@primitive
def sort(x: Tile, axis: int | None = -1, descending: bool = False) -> Tile:
    """`x` sorted along `axis`, with its shape and type. NaN is the largest."""
    keys = np.asarray(x).ravel() if axis is None else np.asarray(x)
    return tile_of(np.take_along_axis(keys, np.asarray(argsort(x, axis, descending)), axis))


def check_count(k: object) -> int:
    if isinstance(k, bool) or not hasattr(k, "__index__") or k.__index__() < 0:
        raise CompileError(f"the k of tile.topk must be a whole number from 0 up, not {k!r}")
    return int(k.__index__())


@primitive
def topk(x: Tile, k: int, axis: int = -1) -> tuple[Tile, Tile]:
    """The `k` largest elements along `axis`, largest first, and their int32 positions.

    (m, n) gives two of (m, k), or of (m, n) where n is less. `k` is a constant. Of equal elements
    the earlier comes first, and NaN is the largest.
    """
    (axis,) = as_axes(axis, x.ndim)
    first = (slice(None),) * axis + (slice(check_count(k)),)
    return sort(x, axis, descending=True)[first], argsort(x, axis, descending=True)[first]
