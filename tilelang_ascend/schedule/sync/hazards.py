"""Which accesses of a planned function conflict.

Each access is a bit, or one bit for each slot if its buffer rotates. Bit `r` then stands for the
slot that was current `r` rotations ago.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.core import Block, Op, Value
from ...ir.effects import accesses, core_of, cores_of, runs_on
from ...ir.index import Expr, Index, constant_of, expr_of, leaves, lower, upper
from ...ir.ops import LOOPS, MATMUL, memory_of
from ...ir.shapes import Window, root_of, window_of
from ...ir.simplify import live_ops
from ...target.chips import SMALL_PRODUCT, Chip
from ...target.pipes import pipe_of
from ..analysis.buffers import Allocation, allocations, lag_of
from ..analysis.loops import loops_around, trip_counts

Unit = tuple[str, str]  # a core and one of its pipes
_TRANSFER_PIPES = {"MTE2", "MTE3", "FIX"}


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

    def bit(self, rotations: int = 0) -> int:
        return 1 << self.first_bit + (self.lag + rotations) % self.slots

    @property
    def bits(self) -> int:
        return (1 << self.slots) - 1 << self.first_bit


class Hazards:
    def __init__(self, function: Op, chip: Chip) -> None:
        self.chip, self.function, self.policy = chip, function, SyncPolicy.of(function)
        self.accesses: list[Access] = []
        self.of_op: dict[Op, list[Access]] = defaultdict(list)
        self.of_unit: dict[Unit, int] = defaultdict(int)
        self.width = 0
        self.trips = {loop: trip_counts(loop) for loop in function.find(*LOOPS)}
        self._collect()
        by_root: dict[Value, list[Access]] = defaultdict(list)
        for access in self.accesses:
            by_root[access.root].append(access)
        for group in by_root.values():
            self._within(group)
            for other in by_root.values():
                if other is not group and _share_bytes(group[0].buffer, other[0].buffer):
                    self._between(group, other)

    def scalar_reads(self, core: str) -> int:
        return sum(a.bits for a in self.accesses if a.unit == (core, "S") and not a.writes)

    def _collect(self) -> None:
        buffers, cores = allocations(self.function, self.chip), cores_of(self.function)
        live = {c: live_ops(self.function, lambda op, c=c: runs_on(op, c, cores))[0] for c in cores}  # type: ignore[misc]
        for op in self.function.body.walk():
            for view, writes in accesses(op):
                root = root_of(view)
                buffer = buffers.get(root)
                if buffer and tile.SYNCED in buffer.op.attrs:
                    continue
                own = core_of(op)
                for core in [own] if own else [core for core in cores if op in live[core]]:
                    unit, slots = (core, pipe_of(op, self.chip)), buffer.slots if buffer else 1
                    access = Access(
                        op, unit, view, root, writes, buffer, self.width, slots, lag_of(view)
                    )
                    self.width += slots
                    self.accesses.append(access)
                    self.of_op[op].append(access)
                    self.of_unit[unit] |= access.bits

    def _within(self, group: list[Access]) -> None:
        if not any(access.writes for access in group):
            return
        boxes = {access: window_of(access.view) for access in group}
        private = not group[0].buffer and len({access.unit[0] for access in group}) == 1
        for later in group:
            later.private = private
            later.repeats_at = _steps_apart(later, boxes[later]) if later.writes else None
            for earlier in group:
                if self._matters(earlier, later) and not _apart(boxes[earlier], boxes[later]):
                    later.conflicts |= earlier.bit(later.lag - earlier.lag)
                    later.same_buffer |= earlier.bits if later.slots > 1 else 0

    def _between(self, group: list[Access], other: list[Access]) -> None:
        for later in group:
            for earlier in other:
                later.conflicts |= earlier.bits if self._matters(earlier, later) else 0

    def _matters(self, earlier: Access, later: Access) -> bool:
        if not (earlier.writes or later.writes) or (
            tile.ATOMIC in earlier.op.attrs and tile.ATOMIC in later.op.attrs
        ):
            return False
        policy = self.policy
        if earlier.unit[0] != later.unit[0]:
            return not policy.manual_cross or not _is_the_authors(later)
        ours = policy.synced_temporaries and not _is_the_authors(later)
        ours |= policy.shared_buffers and _were_overlaid(earlier, later)
        pipes = {earlier.unit[1], later.unit[1]}
        ours |= policy.back_end and (pipes == {"V"} or "S" in pipes)
        if policy.manual and not ours and not _is_out_of_reach(earlier, later):
            return False
        if earlier.unit != later.unit:
            return True
        return later.unit[1] in self.chip.unordered_pipes or may_be_small(later.op)


def _were_overlaid(a: Access, b: Access) -> bool:
    """Whether it was the planner that gave two buffers the same bytes."""
    fixed = all(x.buffer and tile.ADDRESS in x.buffer.op.attrs for x in (a, b))
    return a.root is not b.root and not fixed


def _is_the_authors(access: Access) -> bool:
    return not access.buffer or tile.BY_HAND in access.buffer.op.attrs


def _is_out_of_reach(earlier: Access, later: Access) -> bool:
    """Whether the hazard lies inside one statement, where the author cannot put any sync."""
    if earlier.op is later.op and tile.CUT in later.op.attrs:
        return True
    a, b = earlier.op.loc, later.op.loc
    inside = (a.file, a.statement) == (b.file, b.statement) or memory_of(later.view) == "GM"
    transfers = {earlier.unit[1], later.unit[1]} & _TRANSFER_PIPES
    return inside and not transfers and not _is_the_authors(later)


def fractal_count(op: Op) -> Index:
    return ((expr_of(op["m"]) + 15) // 16) * ((expr_of(op["n"]) + 15) // 16)


def may_be_small(op: Op) -> bool:
    accumulates = op.name == MATMUL and not constant_of(op["init"])
    return accumulates and lower(fractal_count(op)) < SMALL_PRODUCT


def _share_bytes(a: Allocation | None, b: Allocation | None) -> bool:
    if not a or not b or a.memory != b.memory:
        return False
    x, y = a.op.attrs[tile.OFFSET], b.op.attrs[tile.OFFSET]
    return bool(x < y + b.size * b.slots and y < x + a.size * a.slots)


def _apart(a: Window, b: Window) -> bool:
    if a.base is not b.base or a.starts == b.starts:
        return False
    return any(
        upper(x + m) <= lower(y) or upper(y + n) <= lower(x)
        for x, m, y, n in zip(a.starts, a.sizes, b.starts, b.sizes)
    )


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


def rotating_in(block: Block, hazards: Hazards) -> list[Access]:
    return [a for a in hazards.accesses if a.slots > 1 and a.buffer and a.buffer.op.block is block]
