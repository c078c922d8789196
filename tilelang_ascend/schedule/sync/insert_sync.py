"""Sync insertion, inside and between cores, from the conflicts of the planned addresses.

Runs before the function is split, where program order is a valid schedule, so no wait can
deadlock. Both ends of a flag stand in the same block, which balances it on every path. A flag
that reaches back to an earlier run of its block is set once for each slot at the start, and
drained at the end. Flags that others imply are dropped.

    load %x; vexp %x    =>    load %x; set_flag[MTE2, V]; wait_flag[MTE2, V]; vexp %x
"""

from __future__ import annotations

from collections import defaultdict

from ...ir import tile
from ...ir.core import Block, Op
from ...ir.ops import LOOPS
from ...target.chips import CROSS_CORE_COUNT
from ..analysis.loops import loops_around, trip_counts
from ..context import Context
from .flags import emit_flags
from .hazards import Access, Hazards, Unit
from .ordering import Edge, Ordering

_LEAD = 4  # how many runs of a block one core may be ahead of the other
_PRUNING_BUDGET = 200_000  # attempts times accesses; beyond it the remaining flags stay


def insert_sync(function: Op, context: Context) -> None:
    hazards = Hazards(function, context.chip)
    blocks = [block for op in function.walk() for block in op.blocks]
    edges = [edge for block in blocks for edge in _edges_in(block, hazards)]
    ordering, attempts = Ordering(hazards, edges), _PRUNING_BUDGET // (hazards.width + 1)
    prune = context.options.prune_sync and ordering.orders_all_pipes()
    for edge in sorted(edges, key=lambda edge: -edge.distance)[:attempts] if prune else ():
        ordering.dropped.add(edge)
        if not ordering.orders_all_pipes():
            ordering.dropped.remove(edge)
    ordering.add_barriers()
    barriers = [(op, unit) for op, units in ordering.barriers.items() for unit in units]
    for op, unit in _removable(barriers, hazards)[:attempts] if prune else ():
        access = ordering.barriers[op].pop(unit)
        if not ordering.orders_each_pipe():
            ordering.barriers[op][unit] = access
    kept = [edge for edge in edges if edge not in ordering.dropped]
    emit_flags(function, kept + _answers(kept), ordering.barriers, context)


def _answers(edges: list[Edge]) -> list[Edge]:
    """Flags back to a core that could otherwise run so far ahead that a counter overflows."""
    crossing = [edge for edge in edges if edge.crosses]
    senders = {(edge.after.block, edge.source[0]) for edge in crossing}
    found = []
    for edge in crossing:
        block, receiver, runs = edge.after.block, edge.target[0], 1.0
        while (block, receiver) not in senders and block.op.name != "func.func":
            runs *= trip_counts(block.op)[1] if block.op.name in LOOPS else 1
            block = block.op.block
        if (
            runs > 1
            and runs * (1 if block.op.name == "func.func" else _LEAD) + edge.distance
            > CROSS_CORE_COUNT
        ):
            senders.add((edge.after.block, receiver))
            found.append(Edge(edge.before, edge.after, edge.target, edge.source, _LEAD))
    return found


def _removable(barriers: list[tuple[Op, Unit]], hazards: Hazards) -> list[tuple[Op, Unit]]:
    """All but the barriers between two dependent neighbours, which nothing else can replace."""
    found = []
    for op, unit in barriers:
        earlier = op.block.ops[: op.block.ops.index(op)]
        previous = next((o for o in reversed(earlier) if o.regions or o in hazards.of_op), op)
        bits = sum(a.bit() for a in hazards.of_op.get(previous, ()) if a.unit == unit)
        if previous is op or not any(a.conflicts & bits for a in hazards.of_op.get(op, ())):
            found.append((op, unit))
    return found


def _edges_in(block: Block, hazards: Hazards) -> list[Edge]:
    """For each access and each other pipe, an edge from that pipe's nearest conflict."""
    inside = {op: [a for o in op.walk() for a in hazards.of_op.get(o, ())] for op in block.ops}
    nodes = [op for op in block.ops if inside[op]]
    issued = [sum(access.bit() for access in inside[op]) for op in nodes]
    present = sum(access.bits for op in nodes for access in inside[op])
    found: dict[tuple[Unit, Unit], set[tuple[int, int, int]]] = defaultdict(set)
    for at, op in enumerate(nodes):
        for access in inside[op]:
            for unit, bits in hazards.of_unit.items():
                if unit[0] == access.unit[0]:
                    bits &= ~hazards.scalar_reads(unit[0]) if unit[1] == "S" else -1
                if unit != access.unit and access.conflicts & present & bits:
                    nearest = _nearest(access, at, nodes, [mask & bits for mask in issued], hazards)
                    found[unit, access.unit] |= {(nearest[0], at, nearest[1])} if nearest else set()
    return [
        Edge(nodes[after], nodes[before], source, target, distance)
        for (source, target), spans in found.items()
        for after, before, distance in sorted(spans)
        if not any(_implies(other, (after, before, distance), len(nodes)) for other in spans)
    ]


def _nearest(
    access: Access, at: int, nodes: list[Op], issued: list[int], hazards: Hazards
) -> tuple[int, int] | None:
    block = nodes[at].block
    repeats = loops_around(block) and not (access.private and tile.BLOCK_LOOP in block.op.attrs)
    rotates = access.buffer is not None and access.buffer.op.block is block
    elsewhere = _in_other_blocks(access, nodes[at], hazards)
    for distance in range(access.slots + 1 if repeats else 1):
        mask = access.conflicts | access.same_buffer
        if rotates and access.same_buffer:
            peers = (a for a in hazards.accesses if a.bits & access.same_buffer)
            mask &= ~access.same_buffer | sum(
                a.bit() for a in peers if a.bit(distance) & access.conflicts
            )
        for earlier in reversed(range(len(nodes) if distance else at)):
            if issued[earlier] & mask & (elsewhere if earlier == at else -1):
                return earlier, distance
    return None


def _in_other_blocks(access: Access, node: Op, hazards: Hazards) -> int:
    """What a block of a loop or a branch does to itself is ordered inside that block."""
    others = (block for block in node.blocks if not access.op.ancestor_in(block))
    return sum(
        a.bit() for block in others for op in block.walk() for a in hazards.of_op.get(op, ())
    )


def _implies(tight: tuple[int, int, int], loose: tuple[int, int, int], length: int) -> bool:
    """Whether `tight` is set no earlier than `loose` and awaited no later."""
    shift = tight[0] < loose[0]
    return tight != loose and tight[1] + (tight[2] + shift) * length <= loose[1] + loose[2] * length
