"""Numbers over the points of a loop nest: arrays whose axes are the loops, innermost first, and
then the blocks. An axis along which a number does not change is missing or has length one."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir.numerics import Array
from ..machine.refs import Ref

Point = tuple[int, ...]
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Scope:
    """The points of a nest, and among them those that are reached.

    `size` is the most entries that a number can have: it leaves out axes that nothing depends on.
    """

    shape: Point
    size: int
    reached: Any = True

    def where(self, condition: Any) -> Scope:
        return Scope(self.shape, self.size, squeezed(np.logical_and(self.reached, condition)))

    def any(self) -> bool:
        return bool(np.any(self.reached))

    def largest(self, number: Any) -> int:
        return int(np.max(np.where(self.reached, number, 0)))

    def looped(self, length: int, trips: Any, counted: bool) -> Scope:
        even = bool(np.all(trips == length))
        size = self.size * (length if counted or not even else 1)
        inner = Scope((length, *self.shape), size, self.reached)
        return inner if even else inner.where(inner.counter() < trips)

    def counter(self) -> Any:
        """The number of the innermost loop's iteration."""
        length = self.shape[0]
        return np.arange(length).reshape(-1, *[1] * (len(self.shape) - 1)) if length > 1 else 0

    def ranked(self, number: Any) -> Array:
        """`number` with every axis present."""
        array = np.asarray(number)
        return array.reshape((1,) * (len(self.shape) - array.ndim) + array.shape)

    def outside(self, value: Any) -> Any:
        """A value of a loop of one iteration, as one of the scope around it."""
        return _mapped(value, lambda number: self.ranked(number)[0])

    def series(self, first: Any, before: Any, after: Any) -> Array:
        """`first`, then the value after each iteration; by adding up the changes from `before`."""
        steps = self.ranked(after if before is None else after - before)
        shape = np.broadcast_shapes(steps.shape, self.ranked(first).shape)[1:]
        series = np.empty((self.shape[0] + 1, *shape), np.result_type(steps, first))
        series[0], series[1:] = first, steps
        return series if before is None else np.cumsum(series, 0)

    def at(self, series: Array, trips: Any) -> Any:
        return squeezed(np.take_along_axis(series, self.ranked(trips), 0)[0])

    def counts(self, shape: Point) -> Array:
        """How many reached points share each entry of a number of this shape."""
        reached = self.ranked(self.reached)
        merged = [axis for axis, length in enumerate(shape) if length == 1]
        alike = math.prod(self.shape[axis] for axis in merged if reached.shape[axis] == 1)
        return np.broadcast_to(reached.sum(tuple(merged), keepdims=True) * alike, shape)


def squeezed(number: Any) -> Any:
    """`number` without the axes along which it is constant; a plain number if that is all."""
    if isinstance(number, Ref):
        return _mapped(number, squeezed)
    if not isinstance(number, np.ndarray | np.integer | np.bool_):
        return number
    for axis in range(number.ndim):
        first = np.take(number, [0], axis)
        if number.shape[axis] > 1 and (number == first).all():
            number = first
    if number.size > 1:
        return number
    return number.item() if number.dtype.kind in "iub" else number.reshape(())[()]


def _mapped(value: Any, change: Callable[[Array], Any]) -> Any:
    if isinstance(value, Ref):
        names = ("base", "length", "offset", "sizes", "strides")
        return value._replace(**{name: _mapped(getattr(value, name), change) for name in names})
    if isinstance(value, tuple):
        return tuple(_mapped(entry, change) for entry in value)
    return change(value) if isinstance(value, np.ndarray) else value


def numbers_of(value: Any) -> list[Array]:
    """The arrays in a scalar or a view."""
    is_view = isinstance(value, Ref)
    parts = (value.base, value.offset, *value.sizes, *value.strides) if is_view else (value,)
    return [part for part in parts if isinstance(part, np.ndarray)]


def entry(number: Any, point: Point) -> Any:
    if not isinstance(number, np.ndarray):
        return number
    own = point[len(point) - number.ndim :]
    return number[tuple(at if length > 1 else 0 for at, length in zip(own, number.shape))]


def pick(value: Any, point: Point) -> Any:
    """A scalar or a view at one point."""
    return _mapped(value, lambda number: squeezed(entry(number, point)))


def mixed(key: Any) -> Array:
    """Spreads the bits of `key`, so that sums of different keys do not collide."""
    propagate = np.multiply(np.add(key, np.uint64(1)), _ODD)
    propagate = np.multiply(propagate ^ (propagate >> np.uint64(29)), _ODD)
    return np.asarray(propagate ^ (propagate >> np.uint64(32)))


def distinct(numbers: list[Array], scope: Scope) -> tuple[Any, list[Point], list[int]]:
    """Sort the reached points into classes that agree on `numbers`.

    Gives each point's class, and for each class one of its points and how many it has.
    """
    # Sorting is slow, so it is done on the numbers' own shapes, before they are broadcast.
    keys: dict[Point, Any] = {}
    for number in numbers:
        bits = number.view(f"u{number.itemsize}")
        keys[number.shape] = mixed(keys.get(number.shape, np.uint64()) + bits)
    code, size = scope.ranked(0), 1
    for key in sorted(keys.values(), key=np.size):
        own, count = _numbered(key)
        code, size = code * count + own, size * count
        if size > code.size:
            code, size = _numbered(code)
    counts = scope.counts(code.shape).ravel()
    totals = np.bincount(code.ravel(), counts, size).astype(np.int64)
    members, reached = np.empty(size, np.int64), np.flatnonzero(counts)
    members[code.ravel()[reached]] = reached
    axes = np.unravel_index(members[totals > 0], code.shape)
    classes = np.maximum(np.cumsum(totals > 0) - 1, 0).astype(np.min_scalar_type(size))
    which = classes[code] if classes[-1] else 0
    return which, list(zip(*(axis.tolist() for axis in axes))), totals[totals > 0].tolist()


def _numbered(keys: Array) -> tuple[Array, int]:
    known = np.unique(keys)
    return np.searchsorted(known, keys), len(known)
