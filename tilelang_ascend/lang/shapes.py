"""Making tiles and rearranging them. The body of a primitive is its eager meaning."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import CompileError
from . import dtypes
from .dispatch import primitive
from .eager import as_axes, as_shape, cast, kind_of, tile_of
from .tiles import Axes, ElementType, Integer, Operand, Shape, Span, Tile


@primitive
def zeros(shape: Shape, dtype: ElementType = dtypes.float32) -> Tile:
    """A tile of zeros with this shape and type. A size may be a span."""
    return full(shape, 0, dtype)


@primitive
def full(shape: Shape, value: Operand, dtype: ElementType | None = None) -> Tile:
    """A tile of this shape that holds `value` everywhere, by default in the type of `value`."""
    dtype = dtypes.promote(kind_of(value)) if dtype is None else dtypes.as_dtype(dtype)
    return tile_of(np.full(as_shape(shape), cast(value, dtype), dtype))


def zeros_like(x: Tile, dtype: ElementType | None = None) -> Tile:
    """Zeros with the shape of `x`, and by default its type."""
    return zeros(x.shape, x.dtype if dtype is None else dtype)


@primitive
def arange(span: Span | Integer, stop: Integer | None = None) -> Tile:
    """One axis of int32: the positions of a span, or 0 up to an integer, or `span` up to `stop`."""
    bounds = (span.start, span.stop) if isinstance(span, Span) else (span, stop)
    return tile_of(np.arange(*(int(b) for b in bounds if b is not None), dtype=np.int32))


def _shaped(x: Any) -> Tile:
    """A number has no shape until it is a tile."""
    is_tile = hasattr(x, "reshape") and not isinstance(x, np.generic)
    return x if is_tile else full((), x)


def concatenate(tiles: Sequence[Tile], axis: int = 0) -> Tile:
    """The tiles side by side along `axis`, in their common type. Their other sizes are equal."""
    if not len(tiles):
        raise CompileError("there are no tiles to join")
    shape, start = list(tiles[0].shape), 0
    (axis,) = as_axes(axis, len(shape))
    shape[axis] = sum(part.shape[axis] for part in tiles)
    whole = zeros(shape, dtypes.promote(*(part.dtype for part in tiles)))
    for part in tiles:
        whole[(slice(None),) * axis + (Span(start, part.shape[axis], 0),)] = part
        start += part.shape[axis]
    return whole


def stack(tiles: Sequence[Operand], axis: int = 0) -> Tile:
    """Tiles of one shape along a new axis, in their common type: two of (m, n) give (2, m, n)."""
    parts = [_shaped(part) for part in tiles]
    for part in parts[1:]:
        sizes = zip(parts[0].shape, part.shape)
        if part.ndim != parts[0].ndim or any(
            type(a) is type(b) is int and a != b for a, b in sizes
        ):
            raise CompileError("tile.stack needs tiles of one shape")
    return concatenate([expand_dims(part, axis) for part in parts], axis)


def broadcast_to(x: Operand, shape: Shape) -> Tile:
    """`x` in its own type, repeated along new leading axes and axes of size 1 to fill `shape`."""
    if _shaped(x).ndim > len(as_shape(shape)):
        raise CompileError("tile.broadcast_to cannot drop an axis; use tile.squeeze")
    return full(shape, x)


def expand_dims(x: Operand, axis: int | Sequence[int]) -> Tile:
    """`x` with an axis of size 1 at each position `axis`: (m, n) and 1 give (m, 1, n)."""
    x = _shaped(x)
    rank = x.ndim + (len(axis) if isinstance(axis, Sequence) else 1)
    added, sizes = as_axes(axis, rank), iter(x.shape)
    return x.reshape([1 if at in added else next(sizes) for at in range(rank)])


def squeeze(x: Tile, axis: Axes = None) -> Tile:
    """`x` without `axis`, whose size is 1; by default, without every such axis."""
    axes = as_axes(axis, x.ndim)
    if not all(isinstance(x.shape[at], int) for at in axes):
        raise CompileError(
            "tile.squeeze cannot tell whether a size that is only known at run time is 1; "
            "name the axes to drop, or index one with 0"
        )
    dropped = [at for at in axes if x.shape[at] == 1]
    if axis is not None and dropped != axes:
        raise CompileError(f"axis {axis} cannot be squeezed, since its size is not 1")
    return x.reshape([size for at, size in enumerate(x.shape) if at not in dropped])


@primitive
def flip(x: Tile, axis: Axes = None) -> Tile:
    """The shape and type of `x`, with its elements reversed along `axis`; by default, along all."""
    array = np.asarray(x)
    return tile_of(np.flip(array, tuple(as_axes(axis, array.ndim))).copy())


@primitive
def take_along_axis(x: Tile, indices: Tile, axis: int | None = -1) -> Tile:
    """The elements of `x` at the integer `indices` along `axis`: (m, n) and (m, k) give (m, k).

    The two have the same number of axes, and broadcast along the others. A negative index counts
    from the end, and one outside the axis is an `AccessError`.
    """
    return tile_of(np.take_along_axis(np.asarray(x), np.asarray(indices), axis))
