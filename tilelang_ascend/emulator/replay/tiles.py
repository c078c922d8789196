"""The values that instructions pass to each other, for all their lanes. None is ever changed.

A tile of narrow floats has two forms, each made when first needed: its own type, and float32.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from ...ir import numerics
from ...ir.numerics import Array, DType
from ...ir.types import F32, Scalar
from ..machine.memory import Memories, place
from ..machine.refs import Access, BlockBatch
from . import float16
from .regions import Box, Part, positions
from .tape import Cell, Tape

EXACT, WIDE, REUSED = range(3)  # the last is float32 for a product, whose operands recur
_DEEPEST = 8
_MOST_WIDENED_BYTES = 300 * 2**20
_WORTH_WIDENING = 8  # an argument is widened whole once products have read this fraction of it
_is_narrow = cache(numerics.is_narrow_float)


class Tile:
    def __init__(self, tape: Tape, dtype: DType, exact: Cell | None = None) -> None:
        self.tape, self.dtype, self.narrow = tape, dtype, _is_narrow(dtype)
        self.forms: list[Cell | None] = [exact, None]
        self.depth = 0

    def form(self, wanted: int) -> Cell:
        wanted = wanted if self.narrow else EXACT
        cell = self.forms[wanted != EXACT]
        if cell is None:
            cell = self.forms[wanted != EXACT] = self._make(wanted)
        return cell

    def _make(self, wanted: int) -> Cell:
        return self.tape.apply(float16.widen, self.form(EXACT))

    def lanes_of(self, outer: BlockBatch, inner: BlockBatch) -> Tile:
        picks = positions(outer.mask, inner.mask)
        return rearranged(lambda x: x[picks], [self])

    def part(self, part: Part) -> Tile:
        return rearranged(part.of, [self])


class Unrounded(Tile):
    """A float32 result that stands for its nearest value of a narrower type."""

    def __init__(self, tape: Tape, dtype: DType, result: Cell) -> None:
        super().__init__(tape, dtype)
        self.result = result

    def _make(self, wanted: int) -> Cell:
        convert = float16.narrow if wanted == EXACT else float16.rounded
        return self.tape.apply(partial(convert, dtype=self.dtype), self.result)


class _Rearranged(Tile):
    def __init__(self, function: Callable[..., Array], sources: Sequence[Tile]) -> None:
        super().__init__(sources[0].tape, sources[0].dtype)
        self.function, self.sources = function, sources
        self.depth = 1 + max(source.depth for source in sources)

    def _make(self, wanted: int) -> Cell:
        return self.tape.apply(self.function, *[source.form(wanted) for source in self.sources])


def rearranged(function: Callable[..., Array], sources: Sequence[Tile]) -> Tile:
    """`function` only moves elements, so it can be applied to either form."""
    tile = _Rearranged(function, sources)
    if tile.narrow and tile.depth < _DEEPEST:
        return tile
    return Tile(tile.tape, tile.dtype, tile.form(EXACT))


class Constants:
    """The arguments that a launch only reads, and float32 copies of those that products read."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self._read: Counter[Any] = Counter()
        self._widened: dict[Any, Cell] = {}
        self._room = _MOST_WIDENED_BYTES

    def widened(self, space: int, element: Scalar, wanted: int) -> Cell | None:
        key, dtype = (space, element), element.numpy
        if key not in self._widened:
            count = self.tape.argument.value.size(space) // dtype.itemsize
            self._read[key] += wanted
            if self._read[key] * _WORTH_WIDENING < count or count * 4 > self._room:
                return None
            self._room -= count * 4

            def widen(memories: Memories) -> Array:
                return float16.widen(memories.bytes[space][: count * dtype.itemsize].view(dtype))

            self._widened[key] = self.tape.apply(widen, self.tape.argument)
        return self._widened[key]


class Constant(Tile):
    """Elements of an argument that the launch only reads, which can stay where they are."""

    def __init__(self, owner: Constants, access: Access, lanes: BlockBatch) -> None:
        super().__init__(owner.tape, access.element.numpy)
        self.owner, self.access, self.lanes = owner, access, lanes

    def _make(self, wanted: int) -> Cell:
        access, lanes, tape = self.access, self.lanes, self.tape
        if wanted == EXACT:
            space, placement = access.space, place(access, lanes, 0, self.dtype)
            return tape.apply(lambda memories: placement.read(memories.bytes[space]), tape.argument)
        scale, whole = 4 // self.dtype.itemsize, None
        if wanted == REUSED and not np.any(access.start % self.dtype.itemsize):
            whole = self.owner.widened(
                int(access.space), access.element, access.count * lanes.count
            )
        if whole is None:
            return super()._make(wanted)
        scaled = Access(access.space, access.start * scale, access.sizes, access.strides, F32)
        return tape.apply(place(scaled, lanes, 0, F32.numpy).read, whole)

    def lanes_of(self, outer: BlockBatch, inner: BlockBatch) -> Tile:
        start = self.access.start
        if type(start) is np.ndarray:
            start = start[positions(outer.mask, inner.mask)]
        return Constant(self.owner, self.access._replace(start=start), inner)

    def part(self, part: Part) -> Tile:
        if not isinstance(part, Box):
            return super().part(part)
        space, start, _, strides, element, _ = self.access
        if shift := sum(at * stride for at, stride in zip(part.corner, strides)):
            start = start + shift * self.dtype.itemsize
        strides = tuple(1 if axis is None else strides[axis] for axis in part.axes)
        return Constant(self.owner, Access(space, start, part.sizes, strides, element), self.lanes)
