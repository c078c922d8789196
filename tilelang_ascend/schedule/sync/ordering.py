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
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from ...ir import tile
from ...ir.core import Block, Op
from ...ir.ops import LOOPS
from .hazards import Access, Hazards, Unit

_PEELED = 3  # iterations after which every slot has been used

# The pipes' masks, then those of the flags inside the current op that outlive a run of their block.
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


class Ordering:
    """What is in `dropped` is left out. `needed` is what `holds(marking=True)` found a use for."""

    def __init__(self, hazards: Hazards, edges: list[Edge]) -> None:
        self.hazards = hazards
        self.barriers: dict[Op, dict[Unit, Access]] = defaultdict(dict)
        self.dropped: set[Edge | Barrier] = set()
        self.needed: set[Edge | Barrier] = set()
        self._pipes = {unit: number for number, unit in enumerate(hazards.of_unit)}
        self._waits: dict[Op, list[Edge]] = defaultdict(list)
        self._sets: dict[Op, list[Edge]] = defaultdict(list)
        self._queues: dict[Edge, list[int]] = {}
        self._lasting: dict[Op, list[int]] = defaultdict(list)  # the flags' rows in an op's state
        rows = itertools.count()
        for edge in edges:
            self._waits[edge.before].append(edge)
            self._sets[edge.after].append(edge)
            self._queues[edge] = [next(rows) for _ in range(edge.depth)]
            for op in edge.after.block.op.ancestors() if edge.distance else ():
                self._lasting[op] += self._queues[edge]
        self._told = {edge: self._pipes_told(edge) for edge in edges}
        self._private = hazards.mask(lambda access: access.private)
        self._issued = {op: self._issued_by(op) for op in hazards.inside}
        self._steps: dict[Block, list[Op]] = defaultdict(list)
        for op in hazards.function.body.walk():
            self._steps[op.block] += [op] if op in self._issued else []
        self._checks: dict[Op, list[tuple[Access, int]]] = defaultdict(list)
        self._rotating: dict[Block, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        for access in hazards.accesses:
            itself = access.conflicts & access.bits if access.repeats_at else 0
            self._checks[access.op].append((access, access.conflicts & ~itself))
            if access.repeats_at:  # it only meets itself from before that loop
                self._checks[access.repeats_at].append((access, itself))
            if access.buffer and access.slots > 1:
                self._rotating[access.buffer.op.block][access.slots] |= access.bit(0)
        self._goal, self._marking = Goal.BETWEEN_PIPES, False
        self._exits: dict[tuple[Op, bool, _State], _State] = {}
        self._stages: dict[Op, range] = {}

    def _pipes_told(self, edge: Edge) -> list[int]:
        core, pipe = edge.target
        if pipe == "S" or (edge.crosses and self.hazards.chip.cross_wait_stalls_core):
            return [number for unit, number in self._pipes.items() if unit[0] == core]
        return [self._pipes[edge.target]]

    def _issued_by(self, op: Op) -> int:
        """As a flag outside `op` sees it: a buffer that rotates inside may be in any slot."""
        found = 0
        for access in self.hazards.inside[op]:
            rotates = op.regions and access.buffer and op.contains(access.root)
            found |= access.bits if rotates else access.bit(access.lag)
        return found & ~self._private if tile.BLOCK_LOOP in op.attrs else found

    def holds(self, goal: Goal, marking: bool = False) -> bool:
        self._goal, self._marking, self._exits = goal, marking, {}
        function = self.hazards.function
        try:
            self._block(function.body, (0,) * (len(self._pipes) + len(self._lasting[function])))
        except _Unordered:
            return False
        return True

    def _block(self, block: Block, state: _State) -> _State:
        count, hazards = len(self._pipes), self.hazards
        pipes, flags = state[:count], _Flags(zip(self._lasting[block.op], state[count:]))
        for op in self._steps[block]:
            edges = (edge for edge in self._waits.get(op, ()) if edge not in self.dropped)
            waits = {edge: flags.pop(self._queues[edge]) for edge in edges}
            rows = self._lasting.get(op, ())
            inner = [flags[row] for row in rows]
            if self._marking and self._goal is Goal.BETWEEN_PIPES:
                self._mark_flags(op, pipes, waits, inner)
            state = self._op(op, self._after_waits(pipes, waits) + inner)
            pipes = state[:count]
            flags.issued |= self._issued[op] if self._runs(op) else 0
            for row, mask in zip(rows, state[count:]):
                flags[row] = mask
            for edge in self._sets.get(op, ()):
                done = hazards.of_unit[edge.source] | hazards.scalar_reads(edge.source[0])
                flags[self._queues[edge][-1]] = pipes[self._pipes[edge.source]] & ~done
        return self._next_run(block, [*pipes, *(flags[row] for row in self._lasting[block.op])])

    def _after_waits(self, pipes: _State, waits: dict[Edge, int]) -> list[int]:
        found = list(pipes)
        for edge, mask in waits.items():
            for pipe in self._told[edge]:
                found[pipe] &= mask
        return found

    def _mark_flags(self, op: Op, pipes: _State, waits: dict[Edge, int], inner: list[int]) -> None:
        """A flag is needed if the op that waits for it fails without it."""
        self._marking = False
        for edge in waits.keys() - self.needed:
            without = self._after_waits(pipes, {e: waits[e] for e in waits if e is not edge})
            try:
                if without != self._after_waits(pipes, waits):
                    self._op(op, without + inner)
            except _Unordered:
                self.needed.add(edge)
        self._marking = True

    def _next_run(self, block: Block, masks: list[int]) -> _State:
        """Rotate the block's buffers. A new logical block forgets the last one's arguments."""
        for slots, first in self._rotating[block].items():
            oldest = first << slots - 1
            young = oldest - first
            others = ~(young | oldest)
            masks = [m & others | (m & young) << 1 | (m & oldest) >> slots - 1 for m in masks]
        if tile.BLOCK_LOOP in block.op.attrs:
            masks = [mask & ~self._private for mask in masks]
        return tuple(masks)

    def _runs(self, op: Op) -> bool:
        stages = self._stages.get(op.block.op) if tile.STAGE in op.attrs else None
        return stages is None or op.attrs[tile.STAGE] in stages

    def _op(self, op: Op, masks: list[int]) -> _State:
        self._check(op, masks)
        state = tuple(masks)
        if not op.regions:
            return tuple([mask | self._issued[op] for mask in state])
        if op.name in LOOPS:
            return self._loop(op, state)
        if tile.STAGE in op.attrs and op.block.op in self._stages:
            return self._block(op.body, state) if self._runs(op) else state
        sides = [self._block(block, state) for block in op.blocks]
        return _join(sides[0], sides[1] if sides[1:] else state)

    def _check(self, op: Op, masks: list[int]) -> None:
        """Check the accesses of `op`, and apply its barriers to `masks`."""
        for access, conflicts in self._checks.get(op, ()):
            unit, own = access.unit, self.hazards.of_unit[access.unit]
            pending = masks[self._pipes[unit]] & conflicts
            if self._goal is Goal.BETWEEN_PIPES:
                if pending & ~own:
                    raise _Unordered
            elif pending & own and self._goal is Goal.ADD_BARRIERS:
                self.barriers[op].setdefault(unit, access)
            elif pending & own:
                if unit not in self.barriers.get(op, ()) or (op, unit) in self.dropped:
                    raise _Unordered
                if self._marking:
                    self.needed.add((op, unit))
        for unit, access in self.barriers.get(op, {}).items():
            if (op, unit) not in self.dropped:
                # A barrier on M is skipped for large tiles, so it only counts for its own product.
                done = self.hazards.of_unit[unit] & (access.conflicts if unit[1] == "M" else -1)
                masks[self._pipes[unit]] &= ~done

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
