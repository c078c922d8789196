"""A dataflow analysis of what a set of flags orders, on every path through a function.

The state has a row for each pipe, holding the accesses that the pipe does not yet know to be
complete, and a row for each flag in flight. All rows are packed into one integer.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from ..ir import abi
from ..ir.core import Block, Op
from ..ir.simplify import LOOPS
from ..target.chips import CORE_PIPES
from .hazards import Access, Hazards, Unit, rotating_in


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
        self.entry_checks: dict[Op, list[Access]] = defaultdict(list)
        self.issued = {op: sum(map(self._issue, found)) for op, found in hazards.of_op.items()}
        for access in hazards.accesses:
            if access.repeats_at:
                self.entry_checks[access.repeats_at].append(access)
        self.forgotten = sum(a.bits for a in hazards.accesses if a.private) * self.every_row
        self.barriers: dict[Op, dict[Unit, Access]] = defaultdict(dict)
        self.dropped: set[Edge] = set()
        self._adds_barriers = self._unordered = False
        self._heads: dict[Op, int] = {}

    def _issue(self, access: Access) -> int:
        rows = self.every_row
        if access.unit[1] == "S" and not access.writes:  # done before its core issues anything more
            rows -= sum(1 << at for unit, at in self.shift.items() if unit[0] == access.unit[0])
        return access.bit() * rows

    def orders_all_pipes(self) -> bool:
        self._unordered, self._heads = False, {}
        self._block(self.hazards.function.body, 0)
        return not self._unordered

    def add_barriers(self) -> None:
        """Wherever an instruction could overtake an earlier one of its own pipe."""
        self._adds_barriers = True
        self.orders_all_pipes()
        self._adds_barriers = False

    def needs_barriers(self) -> bool:
        """Whether some such hazard is left open by `barriers`."""
        before = {op: dict(units) for op, units in self.barriers.items()}
        self.add_barriers()
        found, self.barriers = self.barriers, defaultdict(dict, before)
        return sum(map(len, found.values())) > sum(map(len, before.values()))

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
        return state & ~self.forgotten if abi.BLOCK_LOOP in block.op.attrs else state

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
        checks = [
            (a, a.conflicts & (~a.bits if a.repeats_at else -1))
            for a in self.hazards.of_op.get(op, ())
        ]
        checks += [(a, a.conflicts & a.bits) for a in self.entry_checks.get(op, ())]
        for access, conflicts in checks:
            own = self.hazards.of_unit[access.unit]
            pending = state >> self.shift[access.unit] & conflicts
            self._unordered |= bool(pending & ~own)
            if pending & own and self._adds_barriers:
                self.barriers[op].setdefault(access.unit, access)
        for unit, access in self.barriers.get(op, {}).items():
            # A barrier on M is skipped for large tiles, so it only counts for its own product.
            done = access.conflicts if unit[1] == "M" else self.row
            state &= ~((self.hazards.of_unit[unit] & done) << self.shift[unit])
        if op.name in LOOPS:
            return self._loop(op, state)
        if op.regions:
            sides = [self._block(block, state) for block in op.blocks]
            return sides[0] | (sides[1] if sides[1:] else state)
        return state | self.issued[op]

    def _loop(self, op: Op, entry: int) -> int:
        head = entry if self._adds_barriers else entry | self._heads.get(op, 0)
        while (after := self._block(op.blocks[-1], head)) & ~head:
            head |= after
        self._heads[op] = head
        return after if op in self.hazards.sure_loops else after | entry
