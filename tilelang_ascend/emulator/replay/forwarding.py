"""Moves the data of each event, passing tiles from writer to reader instead of copying bytes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ...ir import numerics
from ...ir.numerics import Array, DType
from ...ir.types import is_one_to_one
from ..machine.log import Event
from ..machine.memory import Memories, executor, reader, writer
from ..machine.refs import Access, BlockBatch, Matrix, Operand, Space
from ..machine.tails import masked_executor
from . import parallel
from .pending import Pending
from .regions import Box, Region
from .tape import Cell, Tape
from .tiles import EXACT, REUSED, WIDE, Constant, Constants, Tile, Unrounded

_SCRAP, _SCATTERED_SCRAP = 4096, 1024  # elements
_MOST_PLANS = 2**14


class Diverged(Exception):
    """A scalar that steered the recorded run has another value in this one."""


class Forwarder:
    """`written` are the arguments that may change. `slices` gives, for an argument in which each
    block has a slice to itself, the size of that."""

    def __init__(self, tape: Tape, written: Set[int], slices: dict[int, int]) -> None:
        self.tape, self.written, self.slices = tape, written, slices
        self.memories: Memories = tape.argument.value
        self.constants = Constants(tape)
        self.pending: dict[Space, Pending] = defaultdict(partial(Pending, tape))
        self._plans: dict[Any, tuple[bool, list[Region | None]]] = {}
        self._regions: dict[Any, Region] = {}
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
        self._forget()

    def _forget(self) -> None:
        self._plans.clear()
        self._regions.clear()

    def perform(self, event: Event) -> Any:
        """Returns the result of an instruction that writes nothing."""
        instruction, lanes, ins, outs = event.instruction, event.lanes, event.ins, event.outs
        needs_bytes, regions = self._scrap(event) or self._plan(event)
        if needs_bytes:
            for region in filter(None, regions):
                self.pending[region.operand.space].settle(region)
            step = (masked_executor if event.tails else executor)(self.memories, event)
            result = self.tape.apply(step, self.tape.argument, effect=True)
        elif instruction.moves and isinstance(ins[0], Access | Matrix):
            tile = self._read(ins[0], lanes, regions[0])
            if instruction.moves == "transpose":
                tile = tile.part(Box((0, 0), (1, 0), ins[0].sizes[::-1]))
            self._write(outs[0], lanes, regions[len(ins)], tile)
            return None
        else:
            result = self._compute(event, regions)
        if outs:
            return None
        self.guarded = True
        self.tape.apply(partial(_require, np.asarray(result.value).tobytes()), result, effect=True)
        return result.value

    def _scrap(self, event: Event) -> tuple[bool, list[Region | None]] | None:
        """The plan of a small event of lanes that have gone their own ways. It works on the bytes,
        since it would fill the cache with scraps."""
        form = event.form
        assert form
        if event.lanes.count == 1:
            most = _SCRAP if self.memories.lanes > 1 else -1
        else:
            most = _SCATTERED_SCRAP if form.scattered else -1
        if (form.largest > most or not event.outs) and not event.tails:
            return None
        operands, held = (*event.ins, *event.outs), {}
        for part in form.parts:
            pending = self.pending.get(part.space)
            if pending and pending.writes and pending.may_hold(part):
                held[part.operand] = operands[part.operand]
        return True, [self._region(x, event.lanes) for x in held.values()]

    def _plan(self, event: Event) -> tuple[bool, list[Region | None]]:
        """Whether the event must work on the bytes, and the region of each operand."""
        form = event.form
        key: list[Any] = [form, event.lanes]
        assert form
        for part, start in zip(form.free, event.starts):
            if type(part.space) is str or part.space in self.slices:
                key.append(start.tobytes() if type(start) is np.ndarray else start)
        if (plan := self._plans.get(name := tuple(key))) is None:
            if len(self._plans) == _MOST_PLANS:
                self._forget()
            operands = (*event.ins, *event.outs)
            regions = [self._region(operand, event.lanes) for operand in operands]
            plan = self._needs_bytes(event), regions
            # An operand that strays from its block's slice must settle the others each time.
            if all(
                r or getattr(x, "space", "") not in self.slices for r, x in zip(regions, operands)
            ):
                self._plans[name] = plan
        return plan

    def _needs_bytes(self, event: Event) -> bool:
        instruction = event.instruction
        if instruction.atomic or instruction.pipe == "S":
            return True
        for operand in (*event.ins, *event.outs):
            if isinstance(operand, Access | Matrix) and (
                0 in operand.sizes or (operand.space in self.written and not instruction.transfer)
            ):
                return True
        return not all(is_one_to_one(p.sizes, p.strides) for out in event.outs for p in out.parts)

    def _region(self, operand: Any, lanes: BlockBatch) -> Region | None:
        """`None` for a scalar, and for bytes that blocks may share, which are always up to date."""
        if not isinstance(operand, Access | Matrix):
            return None
        space = operand.space
        if isinstance(space, str):
            return self._interned(Region(operand, lanes))
        if size := self.slices.get(space):
            region = Region(operand, lanes, (self.first_block + lanes.ids) * size)
            if region.first >= 0 and region.last <= size:
                return self._interned(region)
            self.pending[space].settle()
        return None

    def _interned(self, region: Region) -> Region:
        """So that the cache can tell at a glance that a read is of what was just written."""
        if type(region.start) is not int:
            return region
        if len(self._regions) == _MOST_PLANS:
            self._forget()
        name = region.operand.space, region.start, region.outline, region.lanes
        return self._regions.setdefault(name, region)

    def read(self, operand: Operand, lanes: BlockBatch) -> Tile:
        return self._read(operand, lanes, self._region(operand, lanes))

    def _read(self, operand: Operand, lanes: BlockBatch, region: Region | None) -> Tile:
        if region:
            return self.pending[operand.space].read(region)
        plain = isinstance(operand, Access) and operand.element.bits >= 8
        if plain and operand.space not in self.written:
            return Constant(self.constants, operand, lanes)  # type: ignore[arg-type]
        fetched = self.tape.apply(reader(operand, lanes), self.tape.argument)
        return Tile(self.tape, operand.element.numpy, fetched)

    def _write(
        self, operand: Operand, lanes: BlockBatch, region: Region | None, tile: Tile
    ) -> None:
        if region:
            self.pending[operand.space].write(region, tile)
        else:
            store = writer(self.memories, operand, lanes)
            self.tape.apply(store, self.tape.argument, tile.form(EXACT), effect=True)

    def _compute(self, event: Event, regions: list[Region | None]) -> Cell:
        instruction, lanes, ins, outs = event.instruction, event.lanes, event.ins, event.outs
        function = instruction.wide or instruction.compute
        form = EXACT if not instruction.wide else REUSED if instruction.pipe == "M" else WIDE
        assert function
        places = [at for at, x in enumerate(ins) if regions[at] or isinstance(x, Access | Matrix)]
        if len(places) < len(ins):
            scalars = [None if at in places else x for at, x in enumerate(ins)]
            function = partial(_with_scalars, function, scalars, places)
        work = _work(event)
        if work >= 2 * parallel.LEAST_WORK and places and _scalars_agree(ins, places):
            function = partial(parallel.in_parts, function, work)
        cells = [self._read(ins[at], lanes, regions[at]).form(form) for at in places]
        result = self.tape.apply(function, *cells)
        results = [result]
        if type(result.value) is tuple:
            results = [self.tape.apply(itemgetter(at), result) for at in range(len(result.value))]
        for operand, region, cell in zip(outs, regions[len(ins) :], results):
            self._write(operand, lanes, region, self._conformed(cell, operand, lanes))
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


def _work(event: Event) -> int:
    """In elements of a Vector op."""
    assert event.form
    if event.instruction.pipe != "M":
        return event.lanes.count * event.form.largest
    products = event.ins[0].count * event.outs[0].sizes[-1]
    return int(event.lanes.count * products // parallel.PRODUCTS_PER_ELEMENT)


def _scalars_agree(ins: Sequence[Any], places: list[int]) -> bool:
    return all(at in places or not np.ndim(x) for at, x in enumerate(ins))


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
