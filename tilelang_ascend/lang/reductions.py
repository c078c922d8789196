"""Reductions and scans. Each body is the eager meaning.

A reduction drops `axis`, which by default is every axis, or keeps it at size 1 with `keepdims`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..ir import numerics
from . import dtypes
from .dispatch import primitive
from .eager import as_axes, cast, compute, kind_of, tile_of
from .tiles import Axes, Tile


def _accumulate(name: str, x: Any, axis: Any, **keywords: Any) -> Tile:
    wide = cast(x, dtypes.accumulator(dtypes.promote(kind_of(x))))
    with np.errstate(all="ignore"):
        return tile_of(getattr(wide, name)(axis, wide.dtype, **keywords))


@primitive
def sum(x: Tile, axis: Axes = None, keepdims: bool = False) -> Tile:
    """The sum along `axis`: (m, n) and 1 give (m,), or (m, 1) with `keepdims`.

    Floats give float32, uint32 and int64 give int64, and other integers and bools give int32.
    """
    return _accumulate("sum", x, axis, keepdims=keepdims)


@primitive
def prod(x: Tile, axis: Axes = None, keepdims: bool = False) -> Tile:
    """The product along `axis`, with the shape and type of `sum`. Integers wrap."""
    return _accumulate("prod", x, axis, keepdims=keepdims)


@primitive
def mean(x: Tile, axis: Axes = None, keepdims: bool = False) -> Tile:
    """The mean along `axis`, as float32 with the shape of `sum`."""
    shape = np.asarray(x).shape
    count = math.prod(shape[at] for at in as_axes(axis, len(shape)))
    return sum(tile_of(cast(x, dtypes.float32)), axis, keepdims) / count


@primitive
def cumsum(x: Tile, axis: int | None = None) -> Tile:
    """Running sums along `axis`, with the shape of `x` and the type of `sum`. `None` flattens."""
    return _accumulate("cumsum", x, axis)


@primitive
def cumprod(x: Tile, axis: int | None = None) -> Tile:
    """Running products along `axis`, with the shape and type of `cumsum`."""
    return _accumulate("cumprod", x, axis)


def _extreme(name: str, x: Any, axis: Any, keepdims: bool) -> Tile:
    start = numerics.extreme(np.asarray(x).dtype, name == "min")
    return compute(lambda v: getattr(v, name)(axis, keepdims=keepdims, initial=start), x)


@primitive
def max(x: Tile, axis: Axes = None, keepdims: bool = False) -> Tile:
    """The maximum along `axis`, with the shape of `sum` and the type of `x`. NaN wins."""
    return _extreme("max", x, axis, keepdims)


@primitive
def min(x: Tile, axis: Axes = None, keepdims: bool = False) -> Tile:
    """The minimum along `axis`, with the shape of `sum` and the type of `x`. NaN wins."""
    return _extreme("min", x, axis, keepdims)


def _position(name: str, x: Any, axis: int | None, keepdims: bool) -> Tile:
    found = getattr(numerics.widened(np.asarray(x)), name)(axis, keepdims=keepdims)
    return tile_of(np.asarray(found, np.int32))


@primitive
def argmax(x: Tile, axis: int | None = None, keepdims: bool = False) -> Tile:
    """The first position of the maximum or of NaN, as int32 with the shape of `sum`."""
    return _position("argmax", x, axis, keepdims)


@primitive
def argmin(x: Tile, axis: int | None = None, keepdims: bool = False) -> Tile:
    """The first position of the minimum or of NaN, as int32 with the shape of `sum`."""
    return _position("argmin", x, axis, keepdims)
