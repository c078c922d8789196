"""Memrefs at run time, and the bytes that one execution of an instruction touches.

Blocks run together as *lanes*. A number is a Python int where all lanes agree, and otherwise an
array with an entry for each lane.
"""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...ir.numerics import Array
from ...ir.types import Scalar

Number = Any
# A memory on the chip by name ("UB" is the first Vector core's, "UB1" the second's), or an
# argument by position.
Space = str | int


def memory_name(space: Space) -> str:
    return "GM" if isinstance(space, int) else "UB" if space == "UB1" else space


class Overrun(NamedTuple):
    """A slice that may leave its source. It is only a fault if it is then accessed."""

    lanes: Number
    axis: int
    start: Number
    size: Number
    extent: Number


class Ref(NamedTuple):
    """`base` and `length` are the allocation's, in bytes; the rest counts elements from there."""

    space: Space
    base: Number
    length: Number
    offset: Number
    sizes: tuple[Number, ...]
    strides: tuple[Number, ...]
    element: Scalar
    overruns: tuple[Overrun, ...] = ()


class Access(NamedTuple):
    """A strided set of elements from byte `start`. One-bit elements start at bit `bit` of it."""

    space: Space
    start: Number
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    element: Scalar
    bit: int = 0

    @property
    def parts(self) -> tuple[Access, ...]:
        return (self,)

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod(self.sizes)

    def reach(self) -> tuple[int, int]:
        """The first byte and the one after the last, from `start`."""
        return _reach(self.sizes, self.strides, self.element.bits, self.bit)


class Staged(Access):
    """Stands for a copy of these bytes that an earlier instruction made, in a table that has no
    address. That instruction's access is the one that can race."""


@functools.lru_cache(maxsize=4096)
def _reach(
    sizes: tuple[int, ...], strides: tuple[int, ...], bits: int, bit: int
) -> tuple[int, int]:
    if 0 in sizes:
        return 0, 0
    ends = [(size - 1) * stride for size, stride in zip(sizes, strides)]
    low, high = sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)
    return (bit + low * bits) // 8, -(-(bit + (high + 1) * bits) // 8)


@dataclass(frozen=True)
class Matrix:
    """A window of a fractal buffer. Part `i` has the axes (row group, row, column group, column)
    and fills the rows and columns `places[i]`. The buffer starts at byte `origin`, `frame` holds
    the shape of a fractal and the strides, and the window starts at row and column `corner`."""

    parts: tuple[Access, ...]
    places: tuple[tuple[slice, slice], ...]
    sizes: tuple[int, int]
    space: Space
    element: Scalar
    origin: Number = 0
    frame: tuple[int, ...] = ()
    corner: tuple[int, int] = (0, 0)

    @property
    def count(self) -> int:
        return self.sizes[0] * self.sizes[1]

    def reach(self) -> tuple[int, int]:
        """The first byte and the one after the last, from `origin`."""
        if not self.count:
            return 0, 0
        tall, wide, *strides = self.frame
        row, column = self.corner
        first, last = (
            sum(map(operator.mul, (*divmod(r, tall), *divmod(c, wide)), strides))
            for r, c in ((row, column), (row + self.sizes[0] - 1, column + self.sizes[1] - 1))
        )
        return first * self.element.bits // 8, -(-(last + 1) * self.element.bits // 8)


Operand = Access | Matrix


def access_of(ref: Ref, sizes: Any = None, strides: Any = None, shift: Number = 0) -> Access:
    """The bytes of `ref`, or of another pattern `shift` elements into it."""
    space, base, _, offset, own_sizes, own_strides, element, _ = ref
    if sizes is None:
        sizes, strides = own_sizes, own_strides
    if type(shift) is not int or shift:
        offset = offset + shift
    if element.bits % 8:
        bits = offset * element.bits
        bit = int(np.max(bits % 8))
        return Access(space, base + bits // 8, sizes, strides, element, bit)
    return Access(space, base + offset * (element.bits // 8), sizes, strides, element)


def fractal_axes(layout: str) -> list[int]:
    """The axes of a fractal buffer as row group, row, column group, column."""
    outer, inner = [1, 0] if layout[1] == "N" else [0, 1], [2, 3] if layout[0] == "z" else [3, 2]
    return [outer[0], inner[0], outer[1], inner[1]]


def window(ref: Ref, layout: str, row: int, column: int, rows: int, columns: int) -> Operand:
    """Part of a matrix that is stored plainly or in fractals. `layout` is as in `Chip`."""
    if len(ref.sizes) != 4:
        strides = (0, *ref.strides)[-2:]
        return access_of(ref, (rows, columns), strides, row * strides[0] + column * strides[1])
    if type(ref.base) is type(ref.length) is type(ref.offset) is int and not ref.overruns:
        return _known_fractals(ref, layout, row, column, rows, columns)
    return _fractals(ref, layout, row, column, rows, columns)


def _fractals(ref: Ref, layout: str, row: int, column: int, rows: int, columns: int) -> Matrix:
    axes = fractal_axes(layout)
    sizes, strides = [ref.sizes[a] for a in axes], tuple(ref.strides[a] for a in axes)
    parts, places = [], []
    for down, tall, row_shift in _runs(row, rows, sizes[1], *strides[:2]):
        for across, wide, column_shift in _runs(column, columns, sizes[3], *strides[2:]):
            parts.append(access_of(ref, tall + wide, strides, row_shift + column_shift))
            places.append((down, across))
    origin, frame = ref.base + ref.offset * ref.element.bits // 8, (sizes[1], sizes[3], *strides)
    shape, corner = (rows, columns), (row, column)
    return Matrix(tuple(parts), tuple(places), shape, ref.space, ref.element, origin, frame, corner)


_known_fractals = functools.lru_cache(maxsize=4096)(_fractals)


@functools.lru_cache(maxsize=4096)
def _runs(
    start: int, length: int, group: int, outer: int, inner: int
) -> list[tuple[slice, tuple[int, int], int]]:
    """Cut an axis into a leading piece of a group, whole groups, and a trailing piece."""
    if outer == group * inner:
        return [(slice(0, length), (1, length), start * inner)]
    found, done = [], 0
    while done < length:
        at, within = divmod(start + done, group)
        whole = 0 if within else (length - done) // group
        shape = (whole, group) if whole else (1, min(group - within, length - done))
        found.append((slice(done, done + shape[0] * shape[1]), shape, at * outer + within * inner))
        done += shape[0] * shape[1]
    return found


class BlockBatch:
    """Some of the blocks that are resident together, by their position among those."""

    def __init__(self, ids: Array) -> None:
        self.ids = ids
        self.count = len(ids)
        self.first, self.step = progression(ids)

    @functools.cached_property
    def mask(self) -> int:
        return sum([1 << lane for lane in self.ids.tolist()])

    @functools.cached_property
    def position(self) -> dict[int, int]:
        return {lane: at for at, lane in enumerate(self.ids.tolist())}


def progression(values: Array) -> tuple[int, int | None]:
    """The first value, and the step between values if there is just one."""
    numbers, count = values.tolist(), len(values)
    if count == 1:
        return numbers[0], 0
    first, step = numbers[0], numbers[1] - numbers[0]
    if numbers[-1] != first + (count - 1) * step:
        return first, None
    even = list(range(first, first + count * step, step)) if step else [first] * count
    return first, step if numbers == even else None
