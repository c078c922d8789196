"""Turns the body of a `T.Parallel` into vector instructions, one statement at a time.

A value in the body is a tile with one dimension for each axis. A subscript that is linear in the
axes is a window of its buffer; any other makes the axes that it depends on ordinary loops.
"""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

from ...ir.index import Index, lower, upper
from ...ir.types import CUBE_MEMORIES, row_major
from ...lang import dtypes
from ...tracer.arithmetic import where
from ...tracer.coercion import fit
from ...tracer.values import Int, Tile, builder, integer
from . import buffers
from .buffers import Region, Store, converted, index
from .state import Axis, current, make_scalar
from .symbols import as_sizes


class Linear(Tile):
    """`base` plus a multiple of each axis. As a tile it is only built if something uses it."""

    def __init__(self, base: Index, factors: dict[Axis, int]) -> None:
        self.base, self.factors = base, factors
        self.dtype, self.weak, self.origin = dtypes.int32, False, None

    @property
    def value(self) -> Any:  # type: ignore[override]
        b, axes, start = builder(), current().axes, self.base
        total: Any = None
        for axis, factor in self.factors.items():
            shape = tuple(axis.extent if other == axis else 1 for other in axes)
            term = Tile(b.reshape(b.arange(start, axis.extent, factor), shape), self.dtype)
            total, start = term if total is None else total + term, 0
        return total.value


class Loaded(Tile):
    """A window of a buffer as it was read, so that assigning it can be a plain transfer."""

    window: Region
    order: list[Axis]


def _parts(value: Any) -> tuple[Index, dict[Axis, int]] | None:
    if isinstance(value, Linear):
        return value.base, value.factors
    return (index(value), {}) if isinstance(value, Int | int) else None


def linear_result(function: Any, left: Any, right: Any) -> Any:
    """`function(left, right)` where that is linear in the axes, and otherwise `None`."""
    if not (isinstance(left, Linear) or isinstance(right, Linear)):
        return None
    a, b = _parts(left), _parts(right)
    if a is None or b is None:
        return None
    if function in (operator.add, operator.sub):
        factors = {axis: function(a[1].get(axis, 0), b[1].get(axis, 0)) for axis in a[1] | b[1]}
    elif function is operator.mul and (isinstance(left, int) or isinstance(right, int)):
        number = left if isinstance(left, int) else right
        factors = {axis: factor * number for axis, factor in (a[1] | b[1]).items()}
    else:
        return None
    base, factors = function(a[0], b[0]), {axis: f for axis, f in factors.items() if f}
    return Linear(base, factors) if factors else integer(base)


def axes_of(value: Any) -> list[Axis]:
    """The axes along which `value` varies."""
    if isinstance(value, Linear):
        return list(value.factors)
    if isinstance(value, slice):
        return axes_of(value.start) + axes_of(value.stop)
    if isinstance(value, tuple | list):
        return [axis for item in value for axis in axes_of(item)]
    dims = value.dims if isinstance(value, Tile) else ()
    return [axis for axis, size in zip(current().axes[::-1], dims[::-1]) if size != 1]


def _window(store: Store, subscript: Any) -> tuple[Region, list[Axis]]:
    """The elements that a subscript visits, and the axis along each dimension of them."""
    items, state = as_sizes(subscript), current()
    if len(items) != len(store.dims) or any(isinstance(item, slice) for item in items):
        make_scalar(state.axes)
    make_scalar(axes_of([item for item in items if not isinstance(item, Linear)]))
    bases = tuple(item.base if isinstance(item, Linear) else index(item) for item in items)
    factors = [item.factors if isinstance(item, Linear) else {} for item in items]
    make_scalar([axis for found in factors for axis, factor in found.items() if factor < 0])
    order = [axis for found in factors for axis in found]
    for base, found, size in zip(bases, factors, store.dims) if state.mask is not None else ():
        last = base + sum((axis.extent - 1) * factor for axis, factor in found.items())
        if lower(base) < 0 or upper(last - size) >= 0:  # the guard may be what keeps it inside
            make_scalar(list(found) or state.axes)
    origin = Region(store, bases, (1,) * len(bases), (False,) * len(bases))
    if len(order) == len(set(order)) and all(len(found) < 2 for found in factors):
        sizes = tuple(next(iter(found)).extent if found else 1 for found in factors)
        steps = tuple(next(iter(found.values()), 1) for found in factors)
        return replace(origin, sizes=sizes, steps=steps), order
    order = [axis for axis in state.axes if axis in order]
    if not store.is_dense:
        make_scalar(order[:1])
    pitches = row_major(store.dims)
    strides = tuple(sum(f.get(axis, 0) * p for f, p in zip(factors, pitches)) for axis in order)
    return buffers.strided(origin, tuple(axis.extent for axis in order), strides), order


def load(store: Store, subscript: Any) -> Tile:
    b, axes = builder(), current().axes
    window, order = _window(store, subscript)
    value = b.reshape(buffers.read(window).value, tuple(axis.extent for axis in order))
    value = b.transpose(value, [order.index(axis) for axis in axes if axis in order])
    shape = tuple(axis.extent if axis in order else 1 for axis in axes)
    tile = Loaded(b.reshape(value, shape), store.element)
    tile.window, tile.order = window, order
    return tile


def assign(store: Store, subscript: Any, given: Any) -> None:
    b, axes, mask = builder(), current().axes, current().mask
    used = axes_of(subscript)
    make_scalar([axis for axis in axes if axis not in used])
    window, order = _window(store, subscript)
    if mask is not None:
        make_scalar(axes_of(mask) if store.memory == "GM" else [])
        new = Tile(converted(given, store.element), store.element)
        given = where(mask, new, load(store, subscript))
    moves = isinstance(given, Loaded) and given.order == order
    in_rows = moves and {*(window.steps or ()), *(given.window.steps or ())} == {1}
    if in_rows and {given.window.store.memory, store.memory} & set(CUBE_MEMORIES):
        current().table["copy"](given.window, window)
        return
    put = buffers.poke if moves and given.window.store.memory == "GM" else buffers.write
    if axes_of(given):
        value = fit(converted(given, store.element), tuple(axis.extent for axis in axes))
        given = Tile(b.transpose(value, [axes.index(axis) for axis in order]), store.element)
    put(window, given)
