"""Byte memories, read and written through strided views with the lanes as the leading axis."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...ir.numerics import Array, DType
from ...ir.types import SCALARS
from . import nibbles
from .log import Event
from .refs import Access, BlockBatch, Matrix, Operand, Space, memory_name, progression

POISON = 0xFF  # NaN in every float type
_MOST_VIEWS = 2**14


class Placement(NamedTuple):
    """A strided view of some bytes. With `picks`, the lanes are those entries of its first axis."""

    shape: tuple[int, ...]
    dtype: DType
    first: int
    strides: tuple[int, ...]
    picks: Array | None = None

    def view(self, data: Array) -> Array:
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        return np.ndarray(self.shape, self.dtype, data, self.first, self.strides)

    def read(self, data: Array) -> Array:
        return self.view(data) if self.picks is None else self.view(data)[self.picks]


def place(access: Access, lanes: BlockBatch, pitch: int, dtype: DType) -> Placement:
    """`pitch` is the distance between the lanes' own memories; 0 where they share one."""
    start, sizes, size = access.start, access.sizes, dtype.itemsize
    strides = [stride * size for stride in access.strides]
    step: int | None
    if 0 in sizes or (isinstance(start, int) and (lanes.step is not None or not pitch)):
        first, step = start + lanes.first * pitch, (lanes.step or 0) * pitch
    else:
        start = start + lanes.ids * pitch if pitch else start
        first, step = progression(start)
    if step is not None:
        return Placement((lanes.count, *sizes), dtype, first, (step, *strides))
    starts = start.tolist()  # a view with an entry at every byte, of which the lanes pick theirs
    first = min(starts)
    return Placement((max(starts) - first + 1, *sizes), dtype, first, (1, *strides), start - first)


class Memories:
    """`sizes` is what to set aside of each on-chip memory for each of `lanes` blocks."""

    def __init__(
        self, arguments: Mapping[int, Array], sizes: Mapping[str, int], lanes: int
    ) -> None:
        self.bytes: dict[Space, Array] = dict(arguments.items())
        self.sizes = sizes
        self.lanes = lanes
        self._views: dict[tuple[Access, BlockBatch], tuple[Array, Any]] = {}

    def storage(self, space: Space) -> Array:
        if space not in self.bytes:
            self.bytes[space] = np.full(
                self.lanes * self.sizes[memory_name(space)], POISON, np.uint8
            )
        return self.bytes[space]

    def size(self, space: Space) -> int:
        return len(self.bytes[space]) if isinstance(space, int) else self.sizes[memory_name(space)]

    def dtype(self, access: Operand) -> DType:
        return access.element.numpy

    def _locate(self, access: Access, lanes: BlockBatch) -> tuple[Array, Any]:
        """A view of the access for every lane; or one to pick the lanes from, and the picks."""
        space, start, sizes, strides, _, _ = access
        if type(start) is not int or 0 in sizes:
            placement = self.place(access, lanes)
            return placement.view(self.storage(space)), placement.picks
        if lanes.count == 1:
            start += 0 if type(space) is int else lanes.first * self.sizes[memory_name(space)]
            dtype = self.dtype(access)
            steps = (0, *[stride * dtype.itemsize for stride in strides])
            return np.ndarray((1, *sizes), dtype, self.storage(space), start, steps), None
        if (found := self._views.get((access, lanes))) is None:
            if len(self._views) == _MOST_VIEWS:
                self._views.clear()
            placement = self.place(access, lanes)
            found = self._views[access, lanes] = (
                placement.view(self.storage(space)),
                placement.picks,
            )
        return found

    def place(self, access: Access, lanes: BlockBatch) -> Placement:
        space = access.space
        pitch = 0 if isinstance(space, int) else self.sizes[memory_name(space)]
        return place(access, lanes, pitch, self.dtype(access))

    def view(self, operand: Operand, lanes: BlockBatch) -> Array | None:
        """The operand's own bytes, where one strided view covers them."""
        if isinstance(operand, Matrix) or operand.element.bits < 8:
            return None
        view, picks = self._locate(operand, lanes)
        return view if picks is None else None

    def read(self, operand: Operand, lanes: BlockBatch) -> Array:
        if isinstance(operand, Matrix):
            shape = (lanes.count, *operand.sizes)
            if len(operand.parts) == 1:
                return self.read(operand.parts[0], lanes).reshape(shape)
            whole = np.empty(shape, self.dtype(operand))
            for part, (rows, columns) in zip(operand.parts, operand.places):
                piece = whole[:, rows, columns]
                piece[...] = self.read(part, lanes).reshape(piece.shape)
            return whole
        if operand.element.bits == 1:
            return self._bits(operand, lanes)[1]
        if operand.element.bits == 4:
            pairs, axis = nibbles.as_bytes(operand)
            return nibbles.unpacked(self.read(pairs, lanes), axis, operand, self.dtype(operand))
        view, picks = self._locate(operand, lanes)
        return view if picks is None else view[picks]

    def write(self, operand: Operand, lanes: BlockBatch, values: Any) -> None:
        if isinstance(operand, Matrix):
            values = np.broadcast_to(values, (lanes.count, *operand.sizes))
            for part, (rows, columns) in zip(operand.parts, operand.places):
                self.write(part, lanes, values[:, rows, columns].reshape(lanes.count, *part.sizes))
        elif operand.element.bits == 4:
            (pairs, axis), dtype = nibbles.as_bytes(operand), self.dtype(operand)
            self.write(pairs, lanes, nibbles.packed(values, lanes.count, axis, operand, dtype))
        elif operand.element.bits == 1:
            bits, view = self._bits(operand, lanes)
            view[...] = values
            self.write(_covering(operand), lanes, np.packbits(bits, 1, "little"))
        else:
            view, picks = self._locate(operand, lanes)
            view[... if picks is None else picks] = values

    def combine(self, access: Access, lanes: BlockBatch, values: Array, function: Any) -> None:
        """An atomic update. Lanes that may touch the same bytes go one after another."""
        starts, (low, high) = np.broadcast_to(access.start, lanes.count), access.reach()
        if lanes.count == 1 or np.diff(np.sort(starts)).min() >= high - low:
            self.write(access, lanes, function(self.read(access, lanes), values))
        else:
            view, picks = self._locate(access, lanes)
            for lane, at in enumerate(range(lanes.count) if picks is None else picks.tolist()):
                view[at] = function(view[at], values[lane])

    def _bits(self, access: Access, lanes: BlockBatch) -> tuple[Array, Array]:
        """The bytes around a mask, unpacked, and the mask as a view of those."""
        bits = np.unpackbits(self.read(_covering(access), lanes), 1, bitorder="little")
        shape, strides = (lanes.count, *access.sizes), (bits.strides[0], *access.strides)
        return bits, as_strided(bits[:, access.bit :], shape, strides).view(np.bool_)


def _covering(mask: Access) -> Access:
    return Access(mask.space, mask.start, (mask.reach()[1],), (1,), SCALARS["ui8"])


def reader(operand: Operand, lanes: BlockBatch) -> Callable[[Memories], Array]:
    """A function that gives a copy of the operand."""

    def read(memories: Memories) -> Array:
        found = memories.read(operand, lanes)
        return found if found.flags.owndata else found.copy()

    return read


def writer(
    like: Memories, operand: Operand, lanes: BlockBatch
) -> Callable[[Memories, Array], None]:
    """A function that writes the operand, in memories of the same sizes as `like`."""
    if isinstance(operand, Matrix) or operand.element.bits < 8:
        return lambda memories, values: memories.write(operand, lanes, values)
    space, placement = operand.space, like.place(operand, lanes)
    picks = ... if placement.picks is None else placement.picks

    def write(memories: Memories, values: Array) -> None:
        placement.view(memories.storage(space))[picks] = values

    return write


def executor(like: Memories, event: Event) -> Callable[[Memories], Any]:
    """`execute`, with what takes longest about addresses that differ by lane done beforehand."""
    instruction, operands = event.instruction, (*event.ins, *event.outs)
    plain = not any(
        type(x) is Matrix or (type(x) is Access and x.element.bits < 8) for x in operands
    )
    if np.ndarray not in map(type, event.starts) or instruction.atomic or not plain:
        return lambda memories: execute(memories, event)
    compute = instruction.compute
    sources = [
        (x, like.place(x, event.lanes) if isinstance(x, Access) else None) for x in event.ins
    ]
    targets = [(x.space, like.place(x, event.lanes)) for x in event.outs]

    def run(memories: Memories) -> Any:
        assert compute
        result = compute(*[at.read(memories.storage(x.space)) if at else x for x, at in sources])
        for (space, at), values in zip(targets, result if type(result) is tuple else (result,)):
            at.view(memories.storage(space))[... if at.picks is None else at.picks] = values
        return result

    return run


def execute(memories: Memories, event: Event) -> Any:
    """Move one event's data; returns what it computed."""
    instruction, _, lanes, ins, outs = event[:5]
    data = [memories.read(x, lanes) if isinstance(x, Access | Matrix) else x for x in ins]
    if instruction.into and (out := memories.view(outs[0], lanes)) is not None:
        return instruction.into(*data, out=out)
    assert instruction.compute
    result = instruction.compute(*data)
    if instruction.atomic:
        memories.combine(outs[0], lanes, result, instruction.atomic)
    else:
        for operand, values in zip(outs, result if type(result) is tuple else (result,)):
            memories.write(operand, lanes, values)
    return result
