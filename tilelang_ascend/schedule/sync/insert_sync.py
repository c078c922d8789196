"""Sync insertion, inside and between cores, from the conflicts of the planned addresses.

Take a loop with two slots for each buffer:

    for { load %x;  vexp %x -> %y;  store %y }

Each access gets an edge from the nearest conflict on each other pipe. `vexp` waits for `load`, and
`store` for `vexp`. Two edges reach two iterations back, to the slot's last reader: `load` waits for
`vexp`, and `vexp` for `store`. Edges that others imply are dropped, and the rest become flags:

    set[V, MTE2] twice; set[MTE3, V] twice
    for {
      wait[V, MTE2];               load %x;        set[MTE2, V]
      wait[MTE2, V]; wait[MTE3, V]; vexp %x -> %y; set[V, MTE2]; set[V, MTE3]
      wait[V, MTE3];               store %y;       set[MTE3, V]
    }
    wait[V, MTE2] twice; wait[MTE3, V] twice

The pass runs before the function is split, where program order is a valid schedule, so no wait can
deadlock. Both ends of a flag stand in the same block, which balances it on every path.
"""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...diagnostics import remark
from ...ir import tile
from ...ir.core import Block, Op
from ...ir.ops import LOOPS
from ...target.chips import CROSS_CORE_COUNT
from ..analysis.loops import loops_around, trip_counts
from ..context import Context
from .adjacent import drain_cores
from .flags import emit_flags
from .hazards import Access, Hazards, Unit, span
from .ordering import Barrier, Edge, Goal, Ordering

_LEAD = 4  # how many runs of a block one core may be ahead of the other
_MOST_TRIALS = 48  # each runs the whole analysis, so a fixed number keeps the pass linear
_Span = tuple[int, int, int]  # an edge as `after`, `before` and `distance`, by position in a block


def insert_sync(function: Op, context: Context) -> None:
    hazards = Hazards(function, context.chip)
    blocks = [block for op in function.walk() for block in op.blocks]
    edges = [edge for block in blocks for edge in _edges_in(block, hazards)]
    ordering = Ordering(hazards, edges)
    farthest_first = sorted(edges, key=lambda edge: -edge.distance)
    pruned = context.options.prune_sync and _prune(farthest_first, Goal.BETWEEN_PIPES, ordering)
    ordering.holds(Goal.ADD_BARRIERS)
    if pruned and ordering.barriers():
        _prune(list(ordering.barriers()), Goal.WITHIN_PIPES, ordering)
    kept = [edge for edge in edges if edge not in ordering.dropped]
    emit_flags(function, kept + _answers(kept), ordering.barriers(), context)
    drain_cores(hazards)


def _prune(sync: Sequence[Edge | Barrier], goal: Goal, ordering: Ordering) -> bool:
    """Drop, in order, what the rest imply. False if the analysis cannot prove even the whole set.

    Most are needed by the op that they stand before, which one run shows. Most others are implied,
    so they are tried together, and a group that fails is halved.
    """
    if not ordering.holds(goal, marking=True):
        return False
    doubtful = [item for item in sync if item not in ordering.needed]
    groups = [doubtful] if doubtful else []
    for _ in range(_MOST_TRIALS):
        if not groups:
            return True
        group = groups.pop()
        ordering.dropped.update(group)
        if not ordering.holds(goal):
            ordering.dropped.difference_update(group)
            half = len(group) // 2
            groups += [group[half:], group[:half]] if half else []
    if groups:
        untried, where = sum(map(len, groups)), ordering.hazards.function.loc
        remark(f"{untried} flags or barriers are kept, though others may imply them", where)
    return True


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


def _edges_in(block: Block, hazards: Hazards) -> list[Edge]:
    """For each access and each other pipe, an edge from that pipe's nearest conflict."""
    nodes = [op for op in block.ops if op in hazards.inside]
    starts = [hazards.inside[op][0].first_bit for op in nodes]
    present = _accesses_in(block, hazards)
    found: dict[tuple[Unit, Unit], set[_Span]] = defaultdict(set)
    for at, op in enumerate(nodes):
        for access in hazards.inside[op]:
            for unit, bits in hazards.of_unit.items():
                if unit == access.unit or not access.conflicts & present & bits:
                    continue
                spans = found[unit, access.unit]
                for distance, rivals in enumerate(_rivals_by_distance(access, op, hazards)):
                    if last_bit := (rivals & present & bits).bit_length():
                        spans.add((bisect.bisect_left(starts, last_bit) - 1, at, distance))
                        break
    return [
        Edge(nodes[after], nodes[before], source, target, distance)
        for (source, target), spans in found.items()
        for after, before, distance in _tightest(spans, len(nodes))
    ]


def _accesses_in(block: Block, hazards: Hazards) -> int:
    return sum(span(hazards.inside.get(op, [])) for op in block.ops)


def _rivals_by_distance(access: Access, node: Op, hazards: Hazards) -> Iterator[int]:
    """The conflicts of an access inside `node`: in this run of its block, then in earlier ones."""
    block, own = node.block, hazards.inside[node]
    repeats = loops_around(block) and not (access.private and tile.BLOCK_LOOP in block.op.attrs)
    for distance in range(access.slots + 1 if repeats else 1):
        rivals = access.conflicts | access.same_buffer
        if access.buffer and access.buffer.op.block is block:
            same_slot = hazards.of_slot.get((access.lag - distance) % access.slots, 0)
            rivals &= ~access.same_buffer | same_slot
        if not distance:
            yield rivals & (1 << own[0].first_bit) - 1
        elif len(node.blocks) > 1:  # what a side of a branch does to itself is ordered inside it
            side = next(side for side in node.blocks if access.op.ancestor_in(side))
            yield rivals & ~_accesses_in(side, hazards)
        else:
            yield rivals & ~span(own)


def _tightest(spans: set[_Span], length: int) -> list[_Span]:
    """Leave out an edge if another is set no earlier and awaited no later."""
    waits = {(after, before, runs): before + runs * length for after, before, runs in spans}
    # An edge that is set earlier in the block counts from its next run.
    soonest, found = min(waits.values(), default=math.inf) + length, []
    for edge in sorted(spans, key=lambda edge: (-edge[0], waits[edge])):
        if waits[edge] < soonest:
            soonest = waits[edge]
            found.append(edge)
    return found[::-1]
