"""Turns a NumPy subscript into one selection for each axis."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import CompileError
from ..ir import tile as attributes
from ..ir.core import Value
from ..ir.index import (
    Index,
    Shape,
    ceil_div,
    expr_of,
    follows_sizes,
    lower,
    maximum,
    minimum,
    upper,
    wrapped,
)
from ..ir.numerics import is_float
from ..lang.dtypes import working
from ..lang.eager import Span
from .bounds import bounded, most_here
from .coercion import as_index, as_tile, to_dtype
from .values import Array, builder, describe


@dataclass(frozen=True)
class Selection:
    """A range of one axis; or a `point`, which drops the axis; or a tile of `positions`."""

    start: Index = 0
    size: Index = 1
    step: int = 1
    point: bool = False
    positions: Value | None = None
    reversed: bool = False  # `positions` stands for a slice with a negative step


def select(dims: Shape, subscript: Any) -> list[Selection | None]:
    """One entry for each axis of `dims`, with `None` where the subscript adds an axis."""
    items = list(subscript) if isinstance(subscript, tuple) else [subscript]
    spare = len(dims) - sum(item is not None and item is not ... for item in items)
    ellipses = [at for at, item in enumerate(items) if item is ...]
    if spare < 0 or len(ellipses) > 1:
        raise CompileError(f"too many indices for shape {describe(dims)}")
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [slice(None)] * spare
    sizes = iter(dims)
    return [None if item is None else _selection(item, next(sizes)) for item in items]


def _selection(item: Any, extent: Index) -> Selection:
    if isinstance(item, Span):
        start, size = as_index(item.start), as_index(item.size)
        if _is_counted(start) and upper(start + size - extent) > 0:
            return _range(slice(item.start, item.stop), extent)
        return Selection(start, size)
    if isinstance(item, slice):
        whole = item.start is item.stop is item.step is None
        return Selection(0, bounded(extent)) if whole else _range(item, extent)
    if isinstance(item, Array) and item.ndim:
        if is_float(item.dtype) or item.dtype.kind == "b":
            raise CompileError(
                f"a tile used as an index must hold integers, not {item.dtype}. "
                "To apply a mask, use tile.where."
            )
        tile = as_tile(item)
        return Selection(positions=to_dtype(tile, working(tile.dtype)))
    if isinstance(item, bool | np.bool_) or getattr(item, "dtype", None) == np.bool_:
        raise CompileError(
            "NumPy takes a bool in a subscript for a mask; write int(...) for 0 or 1"
        )
    return Selection(position(as_index(item), extent), point=True)


def _is_counted(start: Index) -> bool:
    """Whether a span's place follows from sizes alone. One that data places is not cut short."""
    return math.isfinite(upper(start) - lower(start)) or follows_sizes(start)


def position(index: Index, extent: Index) -> Index:
    """An integer index, counted from the end if it is negative."""
    if isinstance(index, int) and not -upper(extent) <= index < upper(extent):
        raise CompileError(f"index {index} is out of bounds for an axis of size {upper(extent)}")
    return _wrapped(index, extent)


def _wrapped(index: Index, extent: Index) -> Index:
    if lower(index) >= 0:
        return index
    if upper(index) < 0:
        return index + extent
    b = builder()
    return expr_of(b.choose(b.compare("slt", index, 0), b.index(index + extent), b.index(index)))


def _as_asked(length: Index, start: Index, stop: Index, extent: Index) -> Index:
    """A slice is no longer than `stop - start`, unless only `stop` counts from the end."""
    most = max(most_here(stop - start), 0)
    if most >= upper(length):
        return length
    if min(most_here(start - stop), most_here(-stop), most_here(start) + 1) > 0:
        if lower(stop) > -math.inf and lower(stop) >= -upper(extent):
            return length  # the kernel has worked out a negative end, and means it
        b = builder()
        message = (
            f"this slice ends at a negative position, so it is longer than the {most} positions "
            "that were set aside. Guard it with `if`, or keep its end from going below 0."
        )
        attrs = {"msg": message, attributes.SHAPE_CHECK: True}
        b.op("cf.assert", (), attrs, condition=b.compare("sle", length, int(most)))
    return minimum(length, int(most))


def _range(item: slice, extent: Index) -> Selection:
    step = 1 if item.step is None else item.step.__index__()
    if step == 0:
        raise CompileError("a slice's step cannot be zero")
    given = [None if end is None else as_index(end) for end in (item.start, item.stop)]
    least, most = (0, extent) if step > 0 else (-1, extent - 1)
    start, stop = (
        default if end is None else minimum(maximum(wrapped(end, extent), least), most)
        for end, default in zip(given, (least, most) if step > 0 else (most, least))
    )
    length = maximum(stop - start if step > 0 else start - stop, 0)
    if given[1] is not None and step > 0:
        length = _as_asked(length, given[0] or 0, given[1], extent)
    length = bounded(length)
    size = ceil_div(length, abs(step))
    if step < 0:
        return Selection(size=size, positions=builder().arange(start, size, step), reversed=True)
    return Selection(start, size, step)
