"""Finds races in a `tile.threads` loop that runs on the scalar unit, one thread after another.

The 950 runs such a loop's threads at once. A kernel gets the same verdict on either chip, so two
iterations may not touch the same byte unless both read, or both update it atomically. Buffers that
the loop's body allocates are each thread's own.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...ir.numerics import Array
from ..machine.core import Core
from ..machine.log import Event
from ..machine.refs import Ref
from . import advice
from .accesses import BLOCK, EVENT, INSTRUCTION, KIND, START, TURN
from .conflicts import Conflicts
from .footprints import expand

_LANE_SHIFT = 50  # keeps the blocks apart, whose races with each other are found later


class Threads:
    """Watches one execution of a loop of threads."""

    def __init__(self, core: Core) -> None:
        self.core, self.is_outermost = core, core.issued is None
        self.issued = core.issued = [] if core.issued is None else core.issued
        self.ends = [len(self.issued)]

    def end_thread(self) -> None:
        self.ends.append(len(self.issued))

    def join(self, shared: Sequence[Ref]) -> None:
        """`shared` are the memrefs from outside the loop."""
        if self.is_outermost:
            self.core.issued = None
        if issued := self.issued[self.ends[0] :]:
            threads = np.repeat(np.arange(len(self.ends) - 1), np.diff(self.ends))
            _check(self.core, issued, threads, shared)


def _check(
    core: Core, issued: Sequence[tuple[Event, int]], threads: Array, shared: Sequence[Ref]
) -> None:
    machine, (events, positions) = core.machine, zip(*issued)
    catalogue, lanes = machine.catalogue, machine.chunk.count
    listed = catalogue.listed(events, lanes)
    counts = np.array([event.lanes.count for event in events])
    owners = listed.table[EVENT]
    column, member = expand((np.cumsum(counts) - counts)[owners], counts[owners])
    lane = np.concatenate([event.lanes.ids for event in events])[member]
    table = listed.table[:, column]
    table[START] += listed.shifts[listed.line[column], lane]
    table[TURN], table[EVENT] = np.array([threads, positions])[:, table[EVENT]]
    table[BLOCK] = machine.chunk.first + lane
    outside, own = np.zeros(len(lane), np.bool_), lane - core.everyone.first
    for ref in shared:
        base, length = (n[own] if type(n) is np.ndarray else n for n in (ref.base, ref.length))
        distance = table[START] - catalogue.base(ref.space) - base
        outside |= (distance >= 0) & (distance < length)
    table, lane = table[:, outside], lane[outside]
    if not len(lane):
        return

    def ordered(a: Array, b: Array) -> Array:
        return np.asarray(table[TURN][a] == table[TURN][b])

    conflicts = Conflicts(table, table[START] + (lane << _LANE_SHIFT), catalogue.patterns.items)
    for found in conflicts.unless_equal(ordered, machine.settings.stores):
        a, b, low = found.first, found.second, found.low % (1 << _LANE_SHIFT)
        first, second = (catalogue.instructions.items[x[INSTRUCTION]].op.loc for x in (a, b))
        kinds = a[KIND], b[KIND]
        advice.report(
            machine.settings.findings,
            (f"thread {a[TURN]}", f"thread {b[TURN]}"),
            kinds,
            catalogue.describe(low, low + found.high - found.low),
            advice.among_peers("thread", kinds, advice.updates(found), found.harmless),
            (first, second),
            found.harmless,
        )
