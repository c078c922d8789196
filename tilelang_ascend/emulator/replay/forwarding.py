"""Moves the data of each event, passing tiles from writer to reader instead of copying bytes."""

from __future__ import annotations

from collections.abc import Callable, Set
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ...ir import numerics
from ...ir.numerics import Array, DType
from ...ir.types import is_one_to_one
from ..machine.log import Event
from ..machine.memory import Memories, execute, reader, writer
from ..machine.refs import Access, BlockBatch, Matrix, Operand, Space
from .pending import Pending
from .regions import Box, Region
from .tape import Cell, Tape
from .tiles import EXACT, REUSED, WIDE, Constant, Constants, Tile, Unrounded

_SCRAP = 4096  # elements


class Diverged(Exception):
    """A scalar that steered the recorded run has another value in this one."""


class Forwarder:
    """`written` are the arguments that may change. `slices` gives, for an argument in which each
    block has a slice to itself, the size of that."""

    def __init__(self, tape: Tape, written: Set[int], slices: dict[int, int]) -> None:
        self.tape, self.written, self.slices = tape, written, slices
        self.memories: Memories = tape.argument.value
        self.constants = Constants(tape)
        self.pending: dict[Space, Pending] = {}
        self.first_block = 0
        self.guarded = False  # whether the tape only holds for some data

    def settle(self) -> None:
        """Bring all bytes up to date."""
        for pending in self.pending.values():
            pending.settle()

    def begin_chunk(self, first_block: int) -> None:
        for space in self.slices.keys() & self.pending.keys():
            self.pending[space].settle()
        self.first_block = first_block

    def perform(self, event: Event) -> Any:
        """Returns the result of an instruction that writes nothing."""
        instruction, _, lanes, ins, outs = event
        if self._needs_bytes(event):
            for operand in (*ins, *outs):
                if isinstance(operand, Access | Matrix) and (
                    region := self._region(operand, lanes)
                ):
                    self._pending(operand.space).settle(region)
            result = self.tape.apply(partial(execute, event=event), self.tape.argument, effect=True)
        elif instruction.moves and isinstance(ins[0], Access | Matrix):
            tile = self.read(ins[0], lanes)
            if instruction.moves == "transpose":
                tile = tile.part(Box((0, 0), (1, 0), ins[0].sizes[::-1]))
            self._write(outs[0], lanes, tile)
            return None
        else:
            result = self._compute(event)
        if outs:
            return None
        self.guarded = True
        self.tape.apply(partial(_require, np.asarray(result.value).tobytes()), result, effect=True)
        return result.value

    def _needs_bytes(self, event: Event) -> bool:
        instruction = event.instruction
        if instruction.atomic or (instruction.pipe == "S" and event.outs):
            return True
        if event.lanes.count == 1 and self.memories.lanes > 1 and _is_small(event):
            return True  # lanes that go their own ways would fill the cache with scraps
        for operand in (*event.ins, *event.outs):
            if isinstance(operand, Access | Matrix) and (
                0 in operand.sizes or (operand.space in self.written and not instruction.transfer)
            ):
                return True
        return not all(is_one_to_one(p.sizes, p.strides) for out in event.outs for p in out.parts)

    def _pending(self, space: Space) -> Pending:
        if space not in self.pending:
            self.pending[space] = Pending(self.tape)
        return self.pending[space]

    def _region(self, operand: Operand, lanes: BlockBatch) -> Region | None:
        """`None` for bytes that blocks may share, which are always up to date."""
        space = operand.space
        if isinstance(space, str):
            return Region(operand, lanes)
        if size := self.slices.get(space):
            region = Region(operand, lanes, (self.first_block + lanes.ids) * size)
            if region.first >= 0 and region.last <= size:
                return region
            self._pending(space).settle()
        return None

    def read(self, operand: Operand, lanes: BlockBatch) -> Tile:
        if region := self._region(operand, lanes):
            return self._pending(operand.space).read(region)
        plain = isinstance(operand, Access) and operand.element.bits > 1
        if plain and operand.space not in self.written:
            return Constant(self.constants, operand, lanes)  # type: ignore[arg-type]
        fetched = self.tape.apply(reader(operand, lanes), self.tape.argument)
        return Tile(self.tape, operand.element.numpy, fetched)

    def _write(self, operand: Operand, lanes: BlockBatch, tile: Tile) -> None:
        if region := self._region(operand, lanes):
            self._pending(operand.space).write(region, tile)
        else:
            store = writer(self.memories, operand, lanes)
            self.tape.apply(store, self.tape.argument, tile.form(EXACT), effect=True)

    def _compute(self, event: Event) -> Cell:
        instruction, _, lanes, ins, outs = event
        function = instruction.wide or instruction.compute
        form = EXACT if not instruction.wide else REUSED if instruction.pipe == "M" else WIDE
        assert function
        places = [at for at, x in enumerate(ins) if isinstance(x, Access | Matrix)]
        if len(places) < len(ins):
            scalars = [None if at in places else x for at, x in enumerate(ins)]
            function = partial(_with_scalars, function, scalars, places)
        result = self.tape.apply(function, *[self.read(ins[at], lanes).form(form) for at in places])
        results = [result]
        if type(result.value) is tuple:
            results = [self.tape.apply(itemgetter(at), result) for at in range(len(result.value))]
        for operand, cell in zip(outs, results):
            self._write(operand, lanes, self._conformed(cell, operand, lanes))
        return result

    def _conformed(self, cell: Cell, operand: Operand, lanes: BlockBatch) -> Tile:
        """A result with the type and shape that writing it to `operand` would give it."""
        dtype, shape, value = operand.element.numpy, (lanes.count, *operand.sizes), cell.value
        if type(value) is np.ndarray and value.shape == shape:
            if value.dtype == dtype:
                return Tile(self.tape, dtype, cell)
            if value.dtype == np.float32 and numerics.is_narrow_float(dtype):
                return Unrounded(self.tape, dtype, cell)
        return Tile(self.tape, dtype, self.tape.apply(partial(_filled, shape, dtype), cell))


def _is_small(event: Event) -> bool:
    return bool(event.outs) and type(event.outs[0]) is Access and event.outs[0].count <= _SCRAP


def _with_scalars(
    function: Callable[..., Any], scalars: list[Any], places: list[int], *arrays: Array
) -> Any:
    arguments = scalars.copy()
    for at, array in zip(places, arrays):
        arguments[at] = array
    return function(*arguments)


def _filled(shape: tuple[int, ...], dtype: DType, value: Any) -> Array:
    whole = np.empty(shape, dtype)
    whole[...] = value
    return whole


def _require(recorded: bytes, value: Any) -> None:
    if np.asarray(value).tobytes() != recorded:
        raise Diverged
