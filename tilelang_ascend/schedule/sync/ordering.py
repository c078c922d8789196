"""A dataflow analysis of what a set of flags and barriers orders, on every path.

Each pipe has a mask of the accesses that it does not yet know to be complete. So has each flag in
flight: a set copies its pipe's mask, less that pipe's own accesses, and a wait intersects.

                                   MTE2       V          MTE3       the flag
    1: load %x       (MTE2)        {1}        {1}        {1}
    set_flag[MTE2, V]              {1}        {1}        {1}        {}
    wait_flag[MTE2, V]             {1}        {}         {1}
    2: vexp %x       (V)           {1, 2}     {2}        {1, 2}
    set_flag[V, MTE3]              {1, 2}     {2}        {1, 2}     {}
    wait_flag[V, MTE3]             {1, 2}     {2}        {}
    3: store %x      (MTE3)

An access is ordered if none of its conflicts is in its pipe's mask. The store is, after the load
too, so it needs no flag from MTE2. Paths join by union, and loops run to a fixed point.
"""

from __future__ import annotations

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, reduce

from ...ir import tile
from ...ir.core import Block, Op
from ...ir.ops import LOOPS
from .hazards import Access, Hazards, Unit, span

_PEELED = 3  # iterations after which every slot has been used

# The pipes' masks, side by side in one number. Then the masks of the flags inside the current op
# that outlive a run of their block.
_State = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Edge:
    """`target` waits before `before` for `source` to finish `after`, `distance` runs earlier."""

    after: Op
    before: Op
    source: Unit
    target: Unit
    distance: int = 0

    @property
    def crosses(self) -> bool:
        return self.source[0] != self.target[0]

    @cached_property
    def depth(self) -> int:
        """How many sets can be in flight."""
        if not self.distance:
            return 1
        ops = self.after.block.ops
        return self.distance + (ops.index(self.before) > ops.index(self.after))


Barrier = tuple[Op, Unit]  # before that op


class Goal(Enum):
    BETWEEN_PIPES = auto()
    WITHIN_PIPES = auto()
    ADD_BARRIERS = auto()  # wherever an instruction could overtake an earlier one of its own pipe


class _Unordered(Exception):
    pass


class _Flags:
    """The masks of flags in flight, in one run of a block.

    A flag knows of no access that came after its set. Those are added when its mask is read, so
    that an op's cost does not grow with the number of flags.
    """

    def __init__(self, masks: Iterable[tuple[int, int]]) -> None:
        self.issued = 0
        self._rows = {row: (mask, 0) for row, mask in masks}

    def __getitem__(self, row: int) -> int:
        mask, issued_then = self._rows[row]
        return mask | self.issued ^ issued_then

    def __setitem__(self, row: int, mask: int) -> None:
        self._rows[row] = mask, self.issued

    def pop(self, queue: list[int]) -> int:
        oldest = self[queue[0]]
        for row, following in zip(queue, queue[1:]):
            self[row] = self[following]
        return oldest


@dataclass(slots=True)
class _Step:
    """An op that accesses memory, itself or in its regions, with the sync around it."""

    op: Op
    issued: int  # its accesses, as a flag outside it sees them
    issued_to_pipes: int
    checks: list[tuple[Access, int, int]] = field(default_factory=list)  # other pipes', own pipe's
    waits: list[Edge] = field(default_factory=list)
    sets: list[Edge] = field(default_factory=list)
    barriers: dict[Unit, Access] = field(default_factory=dict)


class Ordering:
    """What is in `dropped` is left out. `needed` is what `holds(marking=True)` found a use for."""

    def __init__(self, hazards: Hazards, edges: list[Edge]) -> None:
        self.hazards = hazards
        self.dropped: set[Edge | Barrier] = set()
        self.needed: set[Edge | Barrier] = set()
        self._all = span(hazards.accesses)
        self._shift = {unit: n * self._all.bit_length() for n, unit in enumerate(hazards.of_unit)}
        self._each_pipe = sum(1 << shift for shift in self._shift.values())
        self._private = hazards.mask(lambda access: access.private)
        self._steps: dict[Block, list[_Step]] = defaultdict(list)
        self._step_of: dict[Op, _Step] = {}
        for op in filter(hazards.inside.__contains__, hazards.function.body.walk()):
            issued = self._issued_by(op)
            self._step_of[op] = _Step(op, issued, sum(issued << at for at in self._shift.values()))
            self._steps[op.block].append(self._step_of[op])
        self._rotating: dict[Block, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        for access in hazards.accesses:
            self._add_access(access)
        self._queues: dict[Edge, list[int]] = {}
        self._lasting: dict[Op, list[int]] = defaultdict(list)  # the flags' rows in an op's state
        rows = itertools.count()
        for edge in edges:
            self._step_of[edge.before].waits.append(edge)
            self._step_of[edge.after].sets.append(edge)
            self._queues[edge] = [next(rows) for _ in range(edge.depth)]
            for op in edge.after.block.op.ancestors() if edge.distance else ():
                self._lasting[op] += self._queues[edge]
        self._told = {edge: self._pipes_told(edge) for edge in edges}
        self._not_done = {
            unit: self._all & ~bits & ~hazards.scalar_reads(unit[0])
            for unit, bits in hazards.of_unit.items()
        }
        self._goal, self._marking = Goal.BETWEEN_PIPES, False
        self._exits: dict[tuple[Op, bool, _State], _State] = {}
        self._stages: dict[Op, range] = {}

    def _issued_by(self, op: Op) -> int:
        found = 0
        for access in self.hazards.inside[op]:
            rotates = op.regions and access.buffer and op.contains(access.root)
            found |= access.bits if rotates else access.bit(access.lag)  # it may be in any slot
        return found & ~self._private if tile.BLOCK_LOOP in op.attrs else found

    def _add_access(self, access: Access) -> None:
        own, shift = self.hazards.of_unit[access.unit], self._shift[access.unit]
        checks = {access.op: access.conflicts}
        if access.repeats_at:  # it only meets itself from before that loop
            checks[access.op] &= ~access.bits
            checks[access.repeats_at] = access.conflicts & access.bits
        for op, mask in checks.items():
            self._step_of[op].checks.append((access, (mask & ~own) << shift, (mask & own) << shift))
        if access.buffer and access.slots > 1:
            self._rotating[access.buffer.op.block][access.slots] |= access.bit(0)

    def _pipes_told(self, edge: Edge) -> list[int]:
        core, pipe = edge.target
        if pipe == "S" or (edge.crosses and self.hazards.chip.cross_wait_stalls_core):
            return [shift for unit, shift in self._shift.items() if unit[0] == core]
        return [self._shift[edge.target]]

    def barriers(self) -> dict[Barrier, Access]:
        """Those added and not dropped, each with the access that called for it."""
        added = {
            (op, unit): access
            for op, step in self._step_of.items()
            for unit, access in step.barriers.items()
        }
        return {barrier: added[barrier] for barrier in added if barrier not in self.dropped}

    def holds(self, goal: Goal, marking: bool = False) -> bool:
        self._goal, self._marking, self._exits = goal, marking, {}
        function = self.hazards.function
        try:
            self._block(function.body, (0,) * (1 + len(self._lasting[function])))
        except _Unordered:
            return False
        return True

    def _block(self, block: Block, state: _State) -> _State:
        pipes, flags = state[0], _Flags(zip(self._lasting[block.op], state[1:]))
        for step in self._steps[block]:
            if step.waits:
                pipes = self._wait(step, pipes, flags)
            pipes = self._check(step, pipes)
            if step.op.regions:
                pipes = self._enter(step, pipes, flags)
            else:
                pipes |= step.issued_to_pipes
                flags.issued |= step.issued
            for edge in step.sets:
                mask = pipes >> self._shift[edge.source] & self._not_done[edge.source]
                flags[self._queues[edge][-1]] = mask
        masks = [flags[row] for row in self._lasting[block.op]]
        return (*self._next_run(block, [pipes], self._each_pipe), *self._next_run(block, masks, 1))

    def _wait(self, step: _Step, pipes: int, flags: _Flags) -> int:
        learnt, everything = {}, 0
        for edge in step.waits:
            if edge not in self.dropped:
                known = self._all & ~flags.pop(self._queues[edge])
                learnt[edge] = pipes & sum([known << shift for shift in self._told[edge]])
                everything |= learnt[edge]
        if self._marking and self._goal is Goal.BETWEEN_PIPES:
            for edge in learnt.keys() - self.needed:
                others = reduce(operator.or_, (learnt[e] for e in learnt if e is not edge), 0)
                if others != everything and self._fails(step, pipes & ~others, flags):
                    self.needed.add(edge)
        return pipes & ~everything

    def _fails(self, step: _Step, pipes: int, flags: _Flags) -> bool:
        """Whether one op would be unordered if it started from `pipes`."""
        self._marking = False
        try:
            self._check(step, pipes)
            if step.op.regions:
                self._regions(step.op, (pipes, *(flags[row] for row in self._lasting[step.op])))
        except _Unordered:
            return True
        finally:
            self._marking = True
        return False

    def _check(self, step: _Step, pipes: int) -> int:
        """Check the accesses of an op. Returns `pipes` after its barriers."""
        if self._goal is Goal.BETWEEN_PIPES:
            for _, others, _ in step.checks:
                if pipes & others:
                    raise _Unordered
            return pipes
        for access, _, own in step.checks:
            if not pipes & own:
                continue
            if self._goal is Goal.ADD_BARRIERS:
                step.barriers.setdefault(access.unit, access)
            elif access.unit not in step.barriers or (step.op, access.unit) in self.dropped:
                raise _Unordered
            elif self._marking:
                self.needed.add((step.op, access.unit))
        for unit, access in step.barriers.items():
            if (step.op, unit) not in self.dropped:
                # A barrier on M is skipped for large tiles, so it only counts for its own product.
                done = access.conflicts if unit[1] == "M" else self._all
                pipes &= ~((done & self.hazards.of_unit[unit]) << self._shift[unit])
        return pipes

    def _enter(self, step: _Step, pipes: int, flags: _Flags) -> int:
        op, rows = step.op, self._lasting[step.op]
        pipes, *masks = self._regions(op, (pipes, *(flags[row] for row in rows)))
        flags.issued |= 0 if self._runs(op) is False else step.issued
        for row, mask in zip(rows, masks):
            flags[row] = mask
        return pipes

    def _runs(self, op: Op) -> bool | None:
        """For a stage of a pipelined loop, whether it runs in this iteration."""
        if tile.STAGE in op.attrs and op.block.op in self._stages:
            return op.attrs[tile.STAGE] in self._stages[op.block.op]
        return None

    def _regions(self, op: Op, state: _State) -> _State:
        if op.name in LOOPS:
            return self._loop(op, state)
        if (runs := self._runs(op)) is not None:
            return self._block(op.body, state) if runs else state
        sides = [self._block(block, state) for block in op.blocks]
        return _join(sides[0], sides[1] if sides[1:] else state)

    def _next_run(self, block: Block, masks: list[int], copies: int) -> list[int]:
        """Rotate the block's buffers. A new logical block forgets the last one's arguments."""
        for slots, first in self._rotating[block].items():
            oldest = (first << slots - 1) * copies
            young = oldest - first * copies
            others = ~(young | oldest)
            masks = [m & others | (m & young) << 1 | (m & oldest) >> slots - 1 for m in masks]
        if tile.BLOCK_LOOP in block.op.attrs:
            masks = [mask & ~(self._private * copies) for mask in masks]
        return masks

    def _loop(self, op: Op, entry: _State) -> _State:
        key = op, self._marking, entry
        if key not in self._exits:
            run = self._pipelined if tile.LAST_STAGE in op.attrs else self._repeated
            self._exits[key] = run(op, entry, *self.hazards.trips[op])
        return self._exits[key]

    def _repeated(self, op: Op, state: _State, least: int, most: float) -> _State:
        """What may hold after any number of iterations from `least` to `most`."""
        for _ in range(min(least, _PEELED)):
            state, before, most = self._block(op.blocks[-1], state), state, most - 1
            if state == before:
                return state
        while most > 0 and (after := _join(state, self._block(op.blocks[-1], state))) != state:
            state, most = after, most - 1
        return state

    def _pipelined(self, op: Op, entry: _State, least: int, most: float) -> _State:
        """Which stages run is known in each iteration of filling and draining."""
        last, exits = op.attrs[tile.LAST_STAGE], (0,) * len(entry)

        def turns(state: _State, numbers: range, count: int) -> _State:
            for turn in numbers:
                self._stages[op] = range(turn - count + 1, turn + 1)
                state = self._block(op.body, state)
            return state

        for count in range(least - last, int(min(most - last + 1, last))):
            exits = _join(exits, turns(entry, range(count + last), count))
        if most >= 2 * last:
            state = turns(entry, range(last), last)
            self._stages[op] = range(last + 1)
            state = self._repeated(op, state, max(least - 2 * last, 0), most - 2 * last)
            exits = _join(exits, turns(state, range(last, 2 * last), last))
        return exits


def _join(a: _State, b: _State) -> _State:
    return tuple(map(operator.or_, a, b))
