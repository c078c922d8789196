"""Turns the sync pass's edges into flags, within the chip's ids.

A flag is one bit, so an edge that can have several sets in flight takes an id for each. When ids
run out, edges reach less far back. Then an edge is tightened to a set and a wait side by side,
which can all share one id. Cross-core flags are counters, and need one id an edge.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace

from ...ir import tile
from ...ir.builders import sync
from ...ir.builders.base import Builder
from ...ir.core import Block, Op
from ...ir.effects import pipe_in
from ...ir.index import Index, expr_of
from ...target.chips import EVENT_IDS, SMALL_PRODUCT
from ..analysis.loops import counter, loops_around
from ..context import Context
from ..memory.share_scalars import MEETING_FLAG
from .adjacent import is_adjacent
from .hazards import Access, Unit, fractal_count
from .ordering import Barrier, Edge

_USABLE_EVENTS = EVENT_IDS - 1  # HIVM holds the last one back
_UNANSWERED = 3  # edges that may share a counter with no reply, given the sender's lead in loops


def emit_flags(
    function: Op, edges: list[Edge], barriers: dict[Barrier, Access], context: Context
) -> None:
    groups: dict[tuple[Unit, Unit] | None, list[Edge]] = defaultdict(list)
    for edge in edges:
        groups[None if edge.crosses else (edge.source, edge.target)].append(edge)
    emitter, order = _Emitter(function, context), {op: at for at, op in enumerate(function.walk())}
    pools = {pair: _free_ids(function, pair) for pair in groups}
    for pair, group in groups.items():
        if pair and not (pools[pair] and context.chip.has_flag(pair[0][0], pair[0][1], pair[1][1])):
            for edge in group:
                sync.barrier(_on(Builder.before(edge.before), pair[0][0]), "ALL")
            continue
        apart = [edge for edge in group if not is_adjacent(edge, function)]
        adjacent = [edge for edge in group if is_adjacent(edge, function)]
        pool = pools[pair]
        if adjacent and len(pool) == 1:  # no id is left for the others
            adjacent, apart = group, []
        for edge in adjacent:
            emitter.emit_adjacent(edge, pool[-1])
        assigned = _assign(apart, pool[:-1] if adjacent else pool, order)
        answered = _answered(assigned) if pair is None else set()
        for edge, ids in assigned:
            emitter.emit(edge, ids, edge in answered)
    for (op, (core, pipe)), access in barriers.items():
        b = _on(Builder.before(op), core)
        if pipe == "M" and op is access.op:
            b = Builder.at_start(b.branch(b.compare("slt", fractal_count(op), SMALL_PRODUCT)).body)
            b.loc = op.loc
        sync.barrier(b, pipe)


def _on(b: Builder, core: str) -> Builder:
    b.stamp = {tile.CORE: core}
    return b


def _free_ids(function: Op, pair: tuple[Unit, Unit] | None) -> list[int]:
    """The ids that the author's own flags leave."""
    if pair is None:
        ops = function.find("hivm.hir.sync_block_set")
        taken = {op.attrs.get("static_flag_id") for op in ops}
        return [number for number in reversed(range(MEETING_FLAG)) if number not in taken]
    ops = [
        op
        for op in function.find("hivm.hir.set_flag")
        if (pipe_in(op, "set_pipe"), pipe_in(op, "wait_pipe")) == (pair[0][1], pair[1][1])
    ]
    if any(op.operands for op in ops):  # ids computed at run time could be any but the reserved
        return [EVENT_IDS - 2, EVENT_IDS - 1]
    taken = {op.case("static_event_id") for op in ops}
    if tile.SCALAR_EVENT_TAKEN in function.attrs and {pair[0][1], pair[1][1]} == {"V", "S"}:
        taken.add("EVENT_ID0")  # a routine uses it inside itself
    return [number for number in range(_USABLE_EVENTS) if f"EVENT_ID{number}" not in taken]


def _assign(
    edges: list[Edge], pool: list[int], order: dict[Op, int]
) -> list[tuple[Edge, list[int]]]:
    """Inner loops choose first. A tightened edge comes back with `before` equal to `after`."""
    edges = sorted(
        _shortened(edges, len(pool)),
        key=lambda edge: (-len(loops_around(edge.after.block)), order[edge.after]),
    )
    lasting = [edge for edge in edges if edge.distance]
    brief = [edge for edge in edges if not edge.distance]
    if sum(map(_in_flight, edges)) <= len(pool):
        spare, found = len(pool) - sum(map(_in_flight, edges)), []
        for edge in lasting + brief:
            # A producer that runs ahead must not set a bit that is still set.
            extra = min(spare, _run_ahead(edge) - 1) if edge in brief else 0
            spare, count = spare - extra, _in_flight(edge) + extra
            found.append((edge, pool[:count]))
            pool = pool[count:]
        return found
    shared, pool, found = pool[:1], pool[1:], []
    busy_until: dict[int, int] = {}
    for edge in lasting + sorted(brief, key=lambda edge: order[edge.after]):
        ids = [number for number in pool if busy_until.get(number, -1) <= order[edge.after]]
        ids = sorted(ids, key=lambda number: busy_until.get(number, -1))[: _in_flight(edge)]
        if len(ids) == _in_flight(edge):
            busy_until |= dict.fromkeys(
                ids, len(order) if edge.distance else order[edge.before] + 1
            )
            found.append((edge, ids))
        else:
            found.append((replace(edge, before=edge.after, distance=0), shared))
    return found


def _shortened(edges: list[Edge], ids: int) -> list[Edge]:
    """An edge may wait for a later run than it needs to. So those that reach furthest back give
    up a run at a time, down to two, while the ids are too few."""
    edges, excess = list(edges), sum(map(_in_flight, edges)) - ids
    for distance in range(max((edge.distance for edge in edges), default=0), 2, -1):
        for at, edge in enumerate(edges):
            if excess > 0 and edge.distance == distance and not edge.crosses:
                edges[at], excess = replace(edge, distance=distance - 1), excess - 1
    return edges


def _answered(assigned: list[tuple[Edge, list[int]]]) -> set[Edge]:
    """Cross-core flags whose sender waits for a reply, so that a shared counter cannot overflow."""
    users: dict[int, list[Edge]] = defaultdict(list)
    for edge, ids in assigned:
        users[ids[0]].append(edge)
    found = set()
    for edges in (edges for edges in users.values() if len(edges) > _UNANSWERED):
        seen: Counter[tuple[Block, Unit, Unit]] = Counter()
        for edge in edges:
            kind = edge.after.block, edge.source, edge.target
            found |= {edge} if seen[kind] % _UNANSWERED == 0 else set()
            seen[kind] += 1
    return found


def _in_flight(edge: Edge) -> int:
    return 1 if edge.crosses else edge.depth


def _run_ahead(edge: Edge) -> int:
    slots = [
        op.attrs.get(tile.BUFFERS, 1) for op in edge.after.block.ops if op.name == "memref.alloc"
    ]
    return max(slots, default=1) if loops_around(edge.after.block) and not edge.crosses else 1


class _Emitter:
    def __init__(self, function: Op, context: Context) -> None:
        self.function, self.context = function, context

    def emit(self, edge: Edge, ids: list[int], answered: bool) -> None:
        b = Builder.after(edge.after)
        self._flag(b, "set", edge, self._id(b, edge, ids, edge.distance))
        b = Builder.before(edge.before) if edge.before is not edge.after or edge.distance else b
        self._flag(b, "wait", edge, self._id(b, edge, ids, 0))
        for action in ("set", "wait") if answered else ():
            self._flag(b, action, replace(edge, source=edge.target, target=edge.source), ids[0])
        start, end = (
            Builder.at_start(self.function.body),
            Builder.before(self.function.body.terminator),
        )
        start.loc, end.loc = edge.after.loc, edge.before.loc
        for number in range(edge.distance):
            self._flag(start, "set", edge, ids[number % len(ids)])
            drained: Index = ids[number % len(ids)]
            if len(ids) > edge.distance:  # which ids are left set depends on the number of runs
                total = expr_of(self.context.totals[edge.after.block])
                drained = self._rotated(end, total + number, ids)
            self._flag(end, "wait", edge, drained)

    def emit_adjacent(self, edge: Edge, number: int) -> None:
        for action in ("set", "wait"):
            self._flag(Builder.before(edge.before), action, edge, number)

    def _id(self, b: Builder, edge: Edge, ids: list[int], ahead: int) -> Index:
        if len(ids) == 1:
            return ids[0]
        runs = expr_of(counter(edge.after.block, self.context))
        return self._rotated(b, runs + ahead % len(ids), ids)

    @staticmethod
    def _rotated(b: Builder, position: Index, ids: list[int]) -> Index:
        slot = b.binary("arith.remsi", b.index(position), b.constant(len(ids)))
        if ids == list(range(ids[0], ids[0] + len(ids))):
            return expr_of(slot) + ids[0]
        chosen = b.constant(ids[0])
        for at, number in list(enumerate(ids))[1:]:
            chosen = b.choose(b.compare("eq", slot, at), b.constant(number), chosen)
        return expr_of(chosen)

    def _flag(self, b: Builder, action: str, edge: Edge, number: Index) -> None:
        core = (edge.source if action == "set" else edge.target)[0]
        source, target = edge.source[1], edge.target[1]
        if not edge.crosses:
            sync.flag(_on(b, core), action, source, target, number)
            return
        if source == "S" and action == "set":  # no cross-core flag can follow the scalar pipe
            sync.barrier(_on(b, core), "ALL")
        target = "S" if self.context.chip.cross_wait_stalls_core else target
        sync.cross_flag(
            _on(b, core), action, core, "MTE2" if source == "S" else source, target, number
        )
