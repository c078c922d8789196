"""A dataflow analysis of what a set of flags orders, on every path through a function.

The state has a row for each pipe, holding the accesses that the pipe does not yet know to be
complete, and a row for each flag in flight. All rows are packed into one integer.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from ...ir import tile
from ...ir.core import Block, Op
from ...ir.ops import LOOPS
from ...target.chips import CORE_PIPES
from .hazards import Access, Hazards, Unit, rotating_in

_PEELED = 3  # iterations after which every slot has been used


class _Unordered(Exception):
    pass


@dataclass(frozen=True)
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

    @property
    def waits_first(self) -> bool:
        ops = self.after.block.ops
        return ops.index(self.before) <= ops.index(self.after)


class Ordering:
    """`barriers` maps an op to the pipes that get a barrier before it."""

    def __init__(self, hazards: Hazards, edges: list[Edge]) -> None:
        self.hazards = hazards
        self.width, self.row = hazards.width, (1 << hazards.width) - 1
        units = [(core, pipe) for core, pipes in CORE_PIPES.items() for pipe in pipes]
        self.shift = {unit: number * self.width for number, unit in enumerate(units)}
        self.waits: dict[Op, list[tuple[Edge, int, int, list[int]]]] = defaultdict(list)
        self.sets: dict[Op, list[tuple[Edge, int, int]]] = defaultdict(list)
        rows = len(units)
        for edge in edges:
            depth = edge.distance + (not edge.waits_first)
            stalls_core = edge.target[1] == "S" or (
                edge.crosses and hazards.chip.cross_wait_stalls_core
            )
            told = [
                u for u in units if u == edge.target or (stalls_core and u[0] == edge.target[0])
            ]
            self.waits[edge.before].append(
                (edge, rows * self.width, depth, [self.shift[u] for u in told])
            )
            done = hazards.of_unit[edge.source] | hazards.scalar_reads(edge.source[0])
            self.sets[edge.after].append((edge, (rows + depth - 1) * self.width, self.row & ~done))
            rows += depth
        self.every_row = sum(1 << number * self.width for number in range(rows))
        self.steps: dict[Block, list[Op]] = {}
        self.rotations: dict[Block, list[tuple[int, int, int]]] = {}
        self.checks: dict[Op, list[tuple[Access, int]]] = defaultdict(list)
        self.issued = {op: sum(map(self._issue, found)) for op, found in hazards.of_op.items()}
        for access in hazards.accesses:
            itself = access.conflicts & access.bits if access.repeats_at else 0
            self.checks[access.op].append((access, access.conflicts & ~itself))
            if access.repeats_at:  # it only meets itself from before that loop
                self.checks[access.repeats_at].append((access, itself))
        self.forgotten = sum(a.bits for a in hazards.accesses if a.private) * self.every_row
        self.barriers: dict[Op, dict[Unit, Access]] = defaultdict(dict)
        self.dropped: set[Edge] = set()
        self._goal = ""
        self._exits: dict[tuple[Op, int], int] = {}
        self._stages: dict[Op, range] = {}

    def _issue(self, access: Access) -> int:
        rows = self.every_row
        if access.unit[1] == "S" and not access.writes:  # done before its core issues anything more
            rows -= sum(1 << at for unit, at in self.shift.items() if unit[0] == access.unit[0])
        return access.bit() * rows

    def _holds(self, goal: str) -> bool:
        self._goal, self._exits = goal, {}
        try:
            self._block(self.hazards.function.body, 0)
        except _Unordered:
            return False
        return True

    def orders_all_pipes(self) -> bool:
        return self._holds("between pipes")

    def orders_each_pipe(self) -> bool:
        return self._holds("within pipes")

    def add_barriers(self) -> None:
        """Wherever an instruction could overtake an earlier one of its own pipe."""
        self._holds("add barriers")

    def _block(self, block: Block, state: int) -> int:
        if block not in self.steps:
            self.steps[block] = [op for op in block.ops if op.regions or op in self.issued]
            self.rotations[block] = self._rotation(block)
        for op in self.steps[block]:
            for edge, at, depth, told in self.waits.get(op, ()):
                if edge not in self.dropped:
                    state = self._wait(state, at, depth, told)
            state = self._op(op, state)
            for edge, at, keep in self.sets.get(op, ()):
                token = state >> self.shift[edge.source] & keep
                state = state & ~(self.row << at) | token << at
        for young, oldest, slots in self.rotations[block]:
            state = state & ~(young | oldest) | (state & young) << 1 | (state & oldest) >> slots - 1
        return state & ~self.forgotten if tile.BLOCK_LOOP in block.op.attrs else state

    def _rotation(self, block: Block) -> list[tuple[int, int, int]]:
        masks: dict[int, list[int]] = defaultdict(lambda: [0, 0])
        for access in rotating_in(block, self.hazards):
            oldest = 1 << access.first_bit + access.slots - 1
            masks[access.slots][0] |= access.bits & ~oldest
            masks[access.slots][1] |= oldest
        return [(y * self.every_row, o * self.every_row, slots) for slots, (y, o) in masks.items()]

    def _wait(self, state: int, at: int, depth: int, told: list[int]) -> int:
        known = self.row & ~(state >> at)
        for shift in told:
            state &= ~(known << shift)
        if depth > 1:
            queue = (1 << (depth - 1) * self.width) - 1 << at
            state = state & ~queue | state >> self.width & queue
        return state

    def _op(self, op: Op, state: int) -> int:
        for access, conflicts in self.checks.get(op, ()):
            own = self.hazards.of_unit[access.unit]
            pending = state >> self.shift[access.unit] & conflicts
            if self._goal == "between pipes":
                if pending & ~own:
                    raise _Unordered
            elif pending & own and access.unit not in self.barriers.get(op, ()):
                if self._goal == "within pipes":
                    raise _Unordered
                self.barriers[op][access.unit] = access
        for unit, access in self.barriers.get(op, {}).items():
            # A barrier on M is skipped for large tiles, so it only counts for its own product.
            done = access.conflicts if unit[1] == "M" else self.row
            state &= ~((self.hazards.of_unit[unit] & done) << self.shift[unit])
        if op.name in LOOPS:
            return self._loop(op, state)
        if tile.STAGE in op.attrs and op.block.op in self._stages:
            runs = op.attrs[tile.STAGE] in self._stages[op.block.op]
            return self._block(op.body, state) if runs else state
        if op.regions:
            sides = [self._block(block, state) for block in op.blocks]
            return sides[0] | (sides[1] if sides[1:] else state)
        return state | self.issued[op]

    def _loop(self, op: Op, entry: int) -> int:
        if (op, entry) not in self._exits:
            run = self._pipelined if tile.LAST_STAGE in op.attrs else self._repeated
            self._exits[op, entry] = run(op, entry, *self.hazards.trips[op])
        return self._exits[op, entry]

    def _repeated(self, op: Op, state: int, least: int, most: float) -> int:
        """What may hold after any number of iterations from `least` to `most`."""
        for _ in range(min(least, _PEELED)):
            state, most = self._block(op.blocks[-1], state), most - 1
        while most > 0 and (after := self._block(op.blocks[-1], state)) & ~state:
            state, most = state | after, most - 1
        return state

    def _pipelined(self, op: Op, entry: int, least: int, most: float) -> int:
        """Which stages run is known in each iteration of filling and draining."""
        last, exits = op.attrs[tile.LAST_STAGE], 0

        def turns(state: int, numbers: range, count: int) -> int:
            for turn in numbers:
                self._stages[op] = range(turn - count + 1, turn + 1)
                state = self._block(op.body, state)
            return state

        for count in range(least - last, int(min(most - last + 1, last))):
            exits |= turns(entry, range(count + last), count)
        if most >= 2 * last:
            state = turns(entry, range(last), last)
            self._stages[op] = range(last + 1)
            state = self._repeated(op, state, max(least - 2 * last, 0), most - 2 * last)
            exits |= turns(state, range(last, 2 * last), last)
        return exits
