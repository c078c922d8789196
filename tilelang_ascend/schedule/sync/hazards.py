"""Which accesses of a planned function conflict.

Accesses are numbered in program order, and a set of them is a bit mask, so that no question is
asked of each pair. An access to a rotating buffer has one bit for each slot: bit `r` stands for the
slot that was current `r` rotations ago.
"""

from __future__ import annotations

import bisect
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.core import Op, Value
from ...ir.effects import accesses, core_of, cores_of, runs_on
from ...ir.index import Expr, Index, constant_of, expr_of, leaves, lower, upper
from ...ir.ops import LOOPS, MATMULS, memory_of
from ...ir.shapes import Window, root_of, window_of
from ...ir.simplify import live_ops
from ...target.chips import SMALL_PRODUCT, Chip
from ...target.pipes import pipe_of
from ..analysis.buffers import Allocation, allocations, lag_of
from ..analysis.loops import loops_around, trip_counts

Unit = tuple[str, str]  # a core and one of its pipes
EVERY = -1  # the mask of all accesses
_TRANSFER_PIPES = {"MTE2", "MTE3", "FIX"}
_K = TypeVar("_K", bound=Hashable)


@dataclass(eq=False)
class Access:
    op: Op
    unit: Unit
    view: Value
    root: Value
    writes: bool
    buffer: Allocation | None
    first_bit: int
    slots: int
    lag: int
    conflicts: int = 0  # the bits that must be complete before it starts
    same_buffer: int = 0  # of those accesses, all bits of the ones to its own rotating buffer
    private: bool = False  # to an argument, where other blocks cannot conflict with it
    repeats_at: Op | None = None  # the loop whose iterations write apart from each other

    def bit(self, slot: int) -> int:
        return 1 << self.first_bit + slot % self.slots

    @property
    def bits(self) -> int:
        return (1 << self.slots) - 1 << self.first_bit


def span(run: list[Access]) -> int:
    """The mask of accesses that follow each other in the program."""
    return (1 << run[-1].first_bit + run[-1].slots) - (1 << run[0].first_bit) if run else 0


class Hazards:
    """`of_op` holds an op's own accesses, and `inside` also those in its regions."""

    def __init__(self, function: Op, chip: Chip) -> None:
        self.chip, self.function, self.policy = chip, function, SyncPolicy.of(function)
        self.accesses: list[Access] = []
        self.of_op: dict[Op, list[Access]] = defaultdict(list)
        self.inside: dict[Op, list[Access]] = defaultdict(list)
        self.trips = {loop: trip_counts(loop) for loop in function.find(*LOOPS)}
        self._collect()
        self.of_unit = self._masks(lambda a: a.unit)
        self.of_slot = self._masks(lambda a: a.lag % a.slots)
        self._of_core = self._masks(lambda a: a.unit[0])
        self._of_root = self._masks(lambda a: a.root)
        self._of_statement = self._masks(lambda a: (a.op.loc.file, a.op.loc.statement))
        self._writes = self.mask(lambda a: a.writes)
        self._atomics = self.mask(lambda a: tile.ATOMIC in a.op.attrs)
        self._transfers = self.mask(lambda a: a.unit[1] in _TRANSFER_PIPES)
        self._fixed = self.mask(_has_fixed_address)
        by_root: dict[Value, list[Access]] = defaultdict(list)
        for access in self.accesses:
            by_root[access.root].append(access)
        overlaid = self._overlaid(group[0].buffer for group in by_root.values())
        for root, group in by_root.items():
            self._find_conflicts(group, overlaid.get(root, 0))

    def mask(self, wanted: Callable[[Access], bool]) -> int:
        return sum(access.bits for access in self.accesses if wanted(access))

    def _masks(self, key: Callable[[Access], _K]) -> dict[_K, int]:
        found: dict[_K, int] = defaultdict(int)
        for access in self.accesses:
            found[key(access)] |= access.bits
        return dict(found)

    def scalar_reads(self, core: str) -> int:
        """These are done before their core issues anything more."""
        return self.of_unit.get((core, "S"), 0) & ~self._writes

    def _collect(self) -> None:
        buffers, cores = allocations(self.function, self.chip), cores_of(self.function)
        live = {c: live_ops(self.function, lambda op, c=c: runs_on(op, c, cores))[0] for c in cores}  # type: ignore[misc]
        width = 0
        for op in self.function.body.walk():
            for view, writes in accesses(op):
                root = root_of(view)
                buffer = buffers.get(root)
                if buffer and tile.SYNCED in buffer.op.attrs:
                    continue
                own = core_of(op)
                for core in [own] if own else [core for core in cores if op in live[core]]:
                    unit, slots = (
                        (core, pipe_of(op, self.chip, view)),
                        buffer.slots if buffer else 1,
                    )
                    access = Access(
                        op, unit, view, root, writes, buffer, width, slots, lag_of(view)
                    )
                    width += slots
                    self.accesses.append(access)
                    self.of_op[op].append(access)
                    for around in op.ancestors():
                        self.inside[around].append(access)

    def _overlaid(self, buffers: Iterable[Allocation | None]) -> dict[Value, int]:
        """For each buffer, the accesses to other buffers that have some of its bytes."""
        by_memory: dict[str, dict[Value, _Interval]] = defaultdict(dict)
        for buffer in filter(None, buffers):
            root, start = buffer.op.result, buffer.op.attrs[tile.OFFSET]
            end = start + buffer.size * buffer.slots
            by_memory[buffer.memory][root] = start, end, self._of_root[root]
        found: dict[Value, int] = {}
        for intervals in by_memory.values():
            meeting = _meeting(list(intervals.values()))
            found |= {root: mask & ~self._of_root[root] for root, mask in zip(intervals, meeting)}
        return found

    def _find_conflicts(self, group: list[Access], overlaid: int) -> None:
        """`group` is all accesses to one buffer or argument."""
        overlapping = dict.fromkeys(group, 0)
        if any(access.writes for access in group):
            boxes = {access: window_of(access.view) for access in group}
            by_name = tile.ADJACENT_FLAGS in self.function.attrs
            whole = by_name and group[0].buffer
            everything = self._of_root[group[0].root]
            overlapping = dict.fromkeys(group, everything) if whole else _overlapping(boxes)
            private = not group[0].buffer and len({access.unit[0] for access in group}) == 1
            for access in group:
                access.private = private
                if access.writes and not by_name:
                    access.repeats_at = _steps_apart(access, boxes[access])
        first_slots = sum(access.bit(0) for access in group)
        for access in group:
            rivals = self._rivals(access)
            within = rivals & overlapping[access]
            access.conflicts = rivals & overlaid | within & first_slots << access.lag % access.slots
            access.same_buffer = within if access.slots > 1 else 0

    def _rivals(self, later: Access) -> int:
        """The accesses that we must order before `later`, if they touch its bytes."""
        core, pipe = later.unit
        found = (EVERY if later.writes else self._writes) & ~self.scalar_reads(core)
        if tile.ATOMIC in later.op.attrs:
            found &= ~self._atomics
        if pipe not in self.chip.unordered_pipes and not may_be_small(later.op):
            found &= ~self.of_unit[later.unit]
        if self.policy.manual_cross and _is_the_authors(later):
            found &= self._of_core[core]
        if self.policy.manual:
            found &= ~self._of_core[core] | self._left_to_us(later)
        return found

    def _left_to_us(self, later: Access) -> int:
        """Under manual sync: its core's accesses that the author need not, or cannot, order."""
        policy, (core, pipe), op = self.policy, later.unit, later.op
        if policy.synced_temporaries and not _is_the_authors(later):
            return EVERY
        found = span(self.of_op[op]) if tile.CUT in op.attrs else 0
        if policy.shared_buffers:  # it was the planner that gave two buffers the same bytes
            fixed = self._fixed if _has_fixed_address(later) else 0
            found |= ~(self._of_root[later.root] | fixed)
        if policy.back_end:
            found |= EVERY if pipe == "S" else self.of_unit.get((core, "S"), 0)
            found |= self.of_unit[later.unit] if pipe == "V" else 0
        if not _is_the_authors(later) and pipe not in _TRANSFER_PIPES:
            # No sync can be written inside one statement.
            statement = self._of_statement[op.loc.file, op.loc.statement]
            found |= (EVERY if memory_of(later.view) == "GM" else statement) & ~self._transfers
        return found


def _has_fixed_address(access: Access) -> bool:
    return access.buffer is not None and tile.ADDRESS in access.buffer.op.attrs


def _is_the_authors(access: Access) -> bool:
    return not access.buffer or tile.BY_HAND in access.buffer.op.attrs


def fractal_count(op: Op) -> Index:
    return ((expr_of(op["m"]) + 15) // 16) * ((expr_of(op["n"]) + 15) // 16)


def may_be_small(op: Op) -> bool:
    accumulates = op.name in MATMULS and not constant_of(op["init"])
    return accumulates and lower(fractal_count(op)) < SMALL_PRODUCT


_Interval = tuple[float, float, int]  # from, up to, and the accesses that lie there


def _meeting(intervals: list[_Interval]) -> list[int]:
    """For each interval, the accesses of all that it meets."""
    starts, ends = (sorted(intervals, key=operator.itemgetter(side)) for side in (0, 1))
    started, ended = (
        list(itertools.accumulate((mask for *_, mask in order), operator.or_, initial=0))
        for order in (starts, ends)
    )
    return [
        started[bisect.bisect_left(starts, end, key=operator.itemgetter(0))]
        & ~ended[bisect.bisect_right(ends, start, key=operator.itemgetter(1))]
        for start, end, _ in intervals
    ]


def _overlapping(boxes: dict[Access, Window]) -> dict[Access, int]:
    """For each access, those whose windows the bounds of no axis keep apart from its own."""
    found = dict.fromkeys(boxes, sum(access.bits for access in boxes))
    by_base: dict[Value, list[Access]] = defaultdict(list)
    for access, box in boxes.items():
        by_base[box.base].append(access)
    for group in by_base.values():
        if len({boxes[access].starts for access in group}) == 1:
            continue
        other_bases = ~sum(access.bits for access in group)
        for axis in range(len(boxes[group[0]].starts)):
            sides = [(boxes[a].starts[axis], boxes[a].sizes[axis], a.bits) for a in group]
            meeting = _meeting([(lower(at), upper(at + size), bits) for at, size, bits in sides])
            for access, mask in zip(group, meeting):
                found[access] &= mask | other_bases
    return found


def _steps_apart(access: Access, box: Window) -> Op | None:
    """The outermost loop within which no two executions of `access` touch the same bytes."""
    found = None
    for loop in loops_around(access.op.block):
        if loop.name != "scf.for" or loop.contains(box.base):
            break
        step, counter = constant_of(loop["step"]) or 0, loop.body.args[0]
        moves = (
            isinstance(start, Expr)
            and abs(dict(start.terms).get(counter, 0)) * step >= upper(size)
            and not any(
                map(
                    loop.contains,
                    leaves(start - expr_of(counter) * dict(start.terms).get(counter, 0)),
                )
            )
            for start, size in zip(box.starts, box.sizes)
        )
        if not (tile.THREADS in loop.attrs or any(moves)):
            break
        found = loop
    return found
