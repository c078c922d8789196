"""How the bytes of two operands lie to each other: apart, one inside the other, or tangled."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ...ir.numerics import Array
from ...ir.types import Scalar
from ..machine.refs import Access, BlockBatch, Number, Operand, progression


class Outline(NamedTuple):
    """An operand apart from its address. A window of fractals has a `frame` instead of strides."""

    element: Scalar
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    bit: int = 0
    frame: tuple[int, ...] = ()
    corner: tuple[int, ...] = ()


class Region:
    """The bytes from `start + low` to `start + high` hold the operand, in each of `lanes`."""

    __slots__ = ("first", "high", "lanes", "last", "low", "operand", "outline", "solid", "start")

    def __init__(self, operand: Operand, lanes: BlockBatch, origin: Number = 0) -> None:
        self.operand, self.lanes = operand, lanes
        if isinstance(operand, Access):
            start, (self.low, self.high) = operand.start, operand.reach()
            self.outline = Outline(operand.element, operand.sizes, operand.strides, operand.bit)
        else:
            start, (self.low, self.high) = operand.origin, operand.reach()
            self.outline = Outline(
                operand.element, operand.sizes, (), 0, operand.frame, operand.corner
            )
        self.start = start = _agreed(start - origin)
        least, most = (start, start) if type(start) is int else (int(start.min()), int(start.max()))
        self.first, self.last = least + self.low, most + self.high  # over all lanes
        self.solid = operand.count * operand.element.bits == (self.high - self.low) * 8

    def distance_from(self, other: Region) -> Any:
        """`start - other.start` in the lanes that both have: an int if it is the same in all."""
        if type(self.start) is int and type(other.start) is int:
            return self.start - other.start
        both = self.lanes.mask & other.lanes.mask
        return _agreed(self._start_in(both) - other._start_in(both))

    def _start_in(self, mask: int) -> Number:
        if type(self.start) is int:
            return self.start
        return self.start[positions(self.lanes.mask, mask)]


def _agreed(number: Number) -> Number:
    if type(number) is not np.ndarray:
        return int(number)
    numbers = number.tolist()
    return numbers[0] if numbers.count(numbers[0]) == len(numbers) else number


@functools.lru_cache(maxsize=4096)
def positions(outer: int, inner: int) -> slice | Array:
    """Where the lanes of the mask `inner` stand among those of `outer`."""
    if outer == inner:
        return slice(None)
    size = -(-outer.bit_length() // 8)
    masks = np.frombuffer(outer.to_bytes(size, "little") + inner.to_bytes(size, "little"), np.uint8)
    among, chosen = np.unpackbits(masks, bitorder="little").view(np.bool_).reshape(2, -1)
    found = chosen[among].nonzero()[0]
    first, step = progression(found)
    return found if step is None else slice(first, int(found[-1]) + 1, step or 1)


class Box(NamedTuple):
    """A part that starts at `corner`. Its axis `i` runs along axis `axes[i]`, or has size 1."""

    corner: tuple[int, ...]
    axes: tuple[int | None, ...]
    sizes: tuple[int, ...]

    def of(self, whole: Array) -> Array:
        index, order = _indexing(self)
        return whole[index].transpose(order).reshape(len(whole), *self.sizes)


@functools.lru_cache(maxsize=4096)
def _indexing(box: Box) -> tuple[tuple[slice, ...], tuple[int, ...]]:
    lengths = dict(zip(box.axes, box.sizes))
    index = [slice(at, at + lengths.get(axis, 1)) for axis, at in enumerate(box.corner)]
    order = [axis for axis in box.axes if axis is not None]
    order += [axis for axis in range(len(index)) if axis not in order]
    return (slice(None), *index), (0, *(axis + 1 for axis in order))


class Strided(NamedTuple):
    """A part of a whole that has no gaps, counted in elements of that."""

    offset: int
    strides: tuple[int, ...]
    sizes: tuple[int, ...]

    def of(self, whole: Array) -> Array:
        whole, size = np.ascontiguousarray(whole), whole.itemsize
        strides = [stride * size for stride in (whole.size // len(whole), *self.strides)]
        raw = whole.view(f"u{size}")
        return np.ndarray((len(whole), *self.sizes), whole.dtype, raw, self.offset * size, strides)


Part = Box | Strided


@functools.lru_cache(maxsize=16384)
def part_of(inner: Outline, outer: Outline, distance: int) -> Part | None:
    """`inner`, which starts `distance` bytes after `outer`, as a part of it."""
    if inner.element is not outer.element or inner.frame != outer.frame:
        return None
    if inner.frame:
        corner = tuple(a - b for a, b in zip(inner.corner, outer.corner))
        return None if distance else _within(Box(corner, (0, 1), inner.sizes), outer)
    offset, rest = divmod(distance * 8 + inner.bit - outer.bit, inner.element.bits)
    if rest or offset < 0 or min(inner.strides + outer.strides, default=0) < 0:
        return None
    if box := _box(inner, outer, offset):
        return box
    last = offset + sum((size - 1) * stride for size, stride in zip(inner.sizes, inner.strides))
    if _is_row_major(outer) and last < math.prod(outer.sizes):
        return Strided(offset, inner.strides, inner.sizes)
    return None


def _box(inner: Outline, outer: Outline, offset: int) -> Box | None:
    by_stride = {s: axis for axis, s in enumerate(outer.strides) if outer.sizes[axis] > 1 and s}
    corner = [0] * len(outer.sizes)
    for stride in sorted(by_stride, reverse=True):
        corner[by_stride[stride]], offset = divmod(offset, stride)
    axes = [by_stride.pop(s, -1) if n > 1 else None for n, s in zip(inner.sizes, inner.strides)]
    if offset or -1 in axes:
        return None
    return _within(Box(tuple(corner), tuple(axes), inner.sizes), outer)


def _within(box: Box, outer: Outline) -> Box | None:
    lengths = dict(zip(box.axes, box.sizes))
    ends = [at + lengths.get(axis, 1) for axis, at in enumerate(box.corner)]
    fits = min(box.corner, default=0) >= 0 and all(e <= n for e, n in zip(ends, outer.sizes))
    return box if fits else None


def _is_row_major(outline: Outline) -> bool:
    return all(
        size == 1 or stride == math.prod(outline.sizes[axis + 1 :])
        for axis, (size, stride) in enumerate(zip(outline.sizes, outline.strides))
    )
