"""Finds conflicting accesses that nothing orders, and reads of bytes that nothing wrote.

Take a block that loads 64 bytes into UB, doubles the first 32, and stores all 64:

                                      time on its pipe    its clock: what it knows is complete
    load   GM -> UB[0:64]             MTE2 1              {}
    set, wait MTE2 -> V
    vadd   UB[0:32] -> UB[0:32]       V 1                 {MTE2: 1}
    set, wait MTE2 -> MTE3
    store  UB[0:64] -> GM             MTE3 1              {MTE2: 1}

1. `clocks` replays the flags, which gives the two columns on the right.
2. `footprints` cuts UB into the atoms [0:32] and [32:64], which no access covers in part.
3. `conflicts` lists the neighbours on each atom: load-vadd and vadd-store on the first, and
   load-store on the second.
4. A pair is ordered if the later one's clock has reached the earlier one's time. The store's
   clock has no V, so vadd-store is a race on bytes 0 to 31.

Blocks that did the same in their own memories form a *class*, and one stands for all. In GM every
block counts, and only a barrier over all blocks orders two of them. That holds for the logical
blocks that one core loops over too, as another chip would give them to different cores.

The log comes in segments. After each, only the accesses that later ones can meet are kept.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...ir.numerics import Array
from ...target.launch import Launch
from ..machine.forms import FORGET, READ
from ..machine.log import NO_TURN, Segment
from ..machine.refs import BlockBatch, Space
from ..machine.state import Settings
from . import advice
from .accesses import (
    BLOCK,
    CLOCK,
    EVENT,
    IN_ORDER,
    INSTRUCTION,
    KIND,
    PATTERN,
    ROWS,
    START,
    TIME,
    TURN,
    UNIT,
    Catalogue,
    Listed,
    in_log_order,
)
from .clocks import MEETINGS, UNITS, WIDTH, Step, Timeline, is_in_order, step_of, unpacked
from .conflicts import Conflict, Conflicts
from .footprints import runs_of, without
from .history import History

_LEAST_IN_GM = 2**16  # accesses that are worth a comparison before the launch ends
_ON_CHIP = ("UB", "UB1", "L1", "L0A", "L0B", "L0C")


class SharedWorkspace(Exception):
    """A block left its own slice of the workspace, so one block cannot stand for others there."""


@dataclass(frozen=True)
class _Class:
    """Lanes that have done the same so far, and their accesses to their own memories."""

    lanes: list[int]
    timeline: Timeline
    history: History


class RaceFinder:
    """Feed it a launch's log, then `finish`.

    `blank` gives the ranges of each scratch argument that no launch has written yet. `slices` has
    the workspace, and the size of each block's part of it.
    """

    def __init__(
        self, launch: Launch, settings: Settings, catalogue: Catalogue, slices: Mapping[int, int]
    ) -> None:
        self.launch, self.findings, self.stores = launch, settings.findings, settings.stores
        self.catalogue, self.workspace = catalogue, list(slices)
        self.slices = {} if settings.shared_workspace else slices
        self.blank = dict(settings.blank)
        self.reads_unwritten = False
        self._classes: list[_Class] = []
        self._arrivals: list[Array] = []
        self._steps: dict[Any, Step] = {}
        self._in_gm = self._blanks()

    def _blanks(self) -> History:
        """As if each range had just been allocated."""
        ranges = [(space, *gap) for space, gaps in self.blank.items() for gap in gaps.tolist()]
        table = np.zeros((ROWS, len(ranges)), np.int64)
        table[START] = [self.catalogue.base(space) + low for space, low, _ in ranges]
        table[PATTERN] = [self.catalogue.patterns(((b - a,), (1,), 8, 0)) for _, a, b in ranges]
        table[KIND] = FORGET
        return History(table, np.zeros((1, WIDTH), np.int32), len(ranges))

    def add(self, segment: Segment) -> bool:
        """Returns false, and takes nothing, if the segment ends while a pipe waits for a flag."""
        chunk = segment.chunk
        listed = self.catalogue.listed(segment.distinct, chunk.count)
        self.catalogue.forget_forms()
        steps = [self._step(event) for event in segment.distinct]
        facts = [
            (step.unit, is_in_order(event, self.launch.chip)) if event.form else (0, False)
            for step, event in zip(steps, segment.distinct)
        ]
        listed.table[[UNIT, IN_ORDER]] = np.reshape(facts, (-1, 2))[listed.table[EVENT]].T
        runs, private = _who_runs(segment), self._make_private(listed, segment)
        classes = list(self._refined(runs, listed, private))
        for found in classes:
            numbers = np.flatnonzero(runs[segment.order, found.lanes[0]])
            order = segment.order[numbers].tolist()
            found.timeline.run(numbers.tolist(), map(steps.__getitem__, order))
            if found.timeline.is_waiting and not segment.last:
                return False
        self._classes, in_gm = [], []
        positions, columns = in_log_order(listed.table, len(segment.distinct), segment.order)
        for found in classes:
            if segment.last:
                found.timeline.finish(chunk.first + found.lanes[0], chunk.finished)
            own, shared = _stamped(segment, found, listed, positions, columns, private)
            history = self._check(found.history.then([own]), keep=not segment.last, in_gm=False)
            self._classes += [] if segment.last else [replace(found, history=history)]
            in_gm.append(shared)
        self._note_arrivals(classes, chunk.count)
        self._in_gm = self._in_gm.then(in_gm)
        waiting = len(self._in_gm) - self._in_gm.checked
        if waiting >= max(_LEAST_IN_GM, self._in_gm.checked):
            self._check_gm(keep=True)
        return True

    def finish(self) -> None:
        self._check_gm(keep=False)

    def _step(self, event: Any) -> Step:
        key = event.instruction, event.core, not event.outs if event.form else event.ins[0]
        if (step := self._steps.get(key)) is None:
            step = self._steps[key] = step_of(event, self.launch.chip)
        return step

    def _make_private(self, listed: Listed, segment: Segment) -> Array:
        """Says which accesses are to a block's own memories, and counts those to the workspace
        from the start of its slice."""
        table, catalogue = listed.table, self.catalogue
        for space, size in self.slices.items():
            columns = np.flatnonzero(catalogue.among(table[START], [space]))
            lines, origins = listed.line[columns], segment.chunk.first * size
            listed.shifts[lines[lines > 0]] -= origins + np.arange(segment.chunk.count) * size
            for column in columns[lines == 0].tolist():
                lanes = segment.distinct[table[EVENT, column]].lanes
                if lanes.count > 1:
                    raise SharedWorkspace
                table[START, column] -= origins + lanes.first * size
            used, kinds = np.unique(table[PATTERN, columns], return_inverse=True)
            runs = [runs_of(catalogue.patterns.items[kind]) for kind in used.tolist()]
            reach = np.reshape([(at.min(), at.max() + n) for at, n in runs], (-1, 2))[kinds]
            starts = 8 * (
                table[START, columns, None] - catalogue.base(space) + listed.shifts[lines]
            )
            leaves = (starts + reach[:, :1] < 0) | (starts + reach[:, 1:] > 8 * size)
            if (leaves & (listed.present[lines] | (lines == 0)[:, None])).any():
                raise SharedWorkspace
        own: list[Space] = [*_ON_CHIP, *self.slices]
        return catalogue.among(table[START], own)

    def _refined(self, runs: Array, listed: Listed, private: Array) -> Iterator[_Class]:
        """Splits each class by the events that its lanes now ran, and by where they did."""
        lines = 1 + np.flatnonzero(private[listed.owner[1:]])
        places = np.vstack(
            [listed.shifts[lines] * listed.present[lines], listed.shapes[lines]]
        ).T.copy()
        ran = np.packbits(runs, 0).T.copy()
        whole = _Class(list(range(len(ran))), Timeline(self.launch.cores, self.findings), History())
        for old in self._classes or [whole]:
            groups: dict[tuple[bytes, bytes], list[int]] = {}
            for lane in old.lanes:
                groups.setdefault((ran[lane].tobytes(), places[lane].tobytes()), []).append(lane)
            for lanes in groups.values():
                yield _Class(lanes, old.timeline.fork(), old.history)

    def _note_arrivals(self, classes: list[_Class], lanes: int) -> None:
        """For each kind of barrier, each one of them and each block: its clock on arriving."""
        self._arrivals = []
        for kind in range(MEETINGS):
            most = max(len(found.timeline.arrivals[kind]) for found in classes)
            self._arrivals.append(clocks := np.zeros((1 + most, lanes, WIDTH), np.int32))
            for found in classes if most else ():
                own = unpacked(found.timeline.arrivals[kind])
                clocks[1 : 1 + len(own), found.lanes] = own[:, None]

    def _check_gm(self, keep: bool) -> None:
        table = self._in_gm.table[:, self._in_gm.checked :]
        for space, gaps in self.blank.items():
            writes = self.catalogue.among(table[START], [space]) & (table[KIND] != READ)
            starts = table[START, writes] - self.catalogue.base(space)
            self.blank[space] = without(
                gaps, starts, table[PATTERN, writes], self.catalogue.patterns.items
            )
        self._in_gm = self._check(self._in_gm, keep, in_gm=True)

    def _check(self, history: History, keep: bool, in_gm: bool) -> History:
        """Returns what is still needed of `history`, if asked to `keep` that."""
        if len(history) == history.checked:
            return history
        table, catalogue = history.table, self.catalogue
        conflicts = Conflicts(table, table[START], catalogue.patterns.items, history.checked)
        reads, stale = conflicts.first_reads, conflicts.stale_reads
        reads = reads[reads >= history.checked]
        fresh = catalogue.among(table[START, reads], [*_ON_CHIP, *self.workspace])
        self.reads_unwritten |= bool(fresh.any() or (stale >= history.checked).any())
        if self.workspace and table[TURN].max() > 0:
            inherited = conflicts.reads_of_earlier_turns()
            self.reads_unwritten |= bool(
                catalogue.among(table[START, inherited], self.workspace).any()
            )
        if in_gm:
            found = conflicts.unless_equal(partial(self._ordered_in_gm, history), self.stores)
        else:
            found = conflicts.unordered(history.ordered_in_block)
        for conflict in found:
            self._report(conflict, in_gm)
        if not keep:
            return History()
        return history.only(conflicts.frontier(in_gm and self.stores is not None))

    def _ordered_in_gm(self, history: History, a: Array, b: Array) -> Array:
        table = history.table
        known = history.ordered_in_block(a, b) & ~self._in_different_blocks(table, a, b)
        for kind, arrivals in enumerate(self._arrivals):
            if len(arrivals) > 1:
                passed = history.clocks[table[CLOCK][b], len(UNITS) + kind]
                known |= arrivals[passed, table[BLOCK][a], table[UNIT][a]] >= table[TIME][a]
        return known

    def _in_different_blocks(self, table: Array, a: Array, b: Array) -> Array:
        """What a core does outside its loop belongs to all its turns, and so does its workspace."""
        first, second = table[TURN][a], table[TURN][b]
        turns = (first != second) & (first != NO_TURN) & (second != NO_TURN)
        if turns.any():
            turns &= ~self.catalogue.among(table[START][a], self.workspace)
        return np.asarray(turns | (table[BLOCK][a] != table[BLOCK][b]))

    def _report(self, conflict: Conflict, in_gm: bool) -> None:
        a, b, catalogue = conflict.first, conflict.second, self.catalogue
        if a[KIND] == b[KIND] and a[BLOCK] > b[BLOCK]:
            a, b = b, a
        first, second = (catalogue.instructions.items[x[INSTRUCTION]] for x in (a, b))
        if first.kind == "pad" and first.op is second.op:
            return
        kinds, pair = (a[KIND], b[KIND]), np.stack([a, b], 1)
        if in_gm and self._in_different_blocks(pair, np.array([0]), np.array([1]))[0]:
            blocks = pair[BLOCK] + np.maximum(pair[TURN], 0) * self.launch.blocks
            one, other = (
                f"pipe {advice.unit_name(x)[1]} of block {n}" for x, n in zip((a, b), blocks)
            )
            who = one, other
            cure = advice.among_peers("block", kinds, advice.updates(conflict), conflict.harmless)
        else:
            who, cure = advice.within_block(a, b, self.launch.chip, conflict.harmless)
        place, lines = (
            catalogue.describe(conflict.low, conflict.high),
            (first.op.loc, second.op.loc),
        )
        advice.report(self.findings, who, kinds, place, cure, lines, conflict.harmless)


def _who_runs(segment: Segment) -> Array:
    """Whether each lane, a column, takes part in each distinct event."""
    batches: dict[BlockBatch, int] = {}
    numbers = [batches.setdefault(event.lanes, len(batches)) for event in segment.distinct]
    holds = np.zeros((len(batches), segment.chunk.count), np.bool_)
    if batches:
        rows = np.repeat(np.arange(len(batches)), [lanes.count for lanes in batches])
        holds[rows, np.concatenate([lanes.ids for lanes in batches])] = True
    return np.asarray(holds[numbers])


def _stamped(
    segment: Segment,
    found: _Class,
    listed: Listed,
    positions: Array,
    columns: Array,
    private: Array,
) -> tuple[History, History]:
    """The accesses of one lane of a class to its own memories, and those of all its lanes to GM."""
    stamps = found.timeline.stamps
    stamp_of = np.full(len(segment.order), -1)
    stamp_of[stamps[0::3]] = np.arange(len(stamps) // 3)
    ran = np.flatnonzero(stamp_of[positions] >= 0)
    positions, columns = positions[ran], columns[ran]
    table, line, own = listed.table[:, columns], listed.line[columns], private[columns]
    table[EVENT], table[CLOCK] = segment.first + positions, stamp_of[positions]
    table[TIME] = np.array(stamps[1::3], np.int64)[table[CLOCK]]
    clocks, first = unpacked(stamps[2::3]), segment.chunk.first
    stamps.clear()
    on_chip, shared = table[:, own], table[:, ~own]
    on_chip[START] += listed.shifts[line[own], found.lanes[0]]
    on_chip[PATTERN] += listed.shapes[line[own], found.lanes[0]]
    on_chip[BLOCK] = first + found.lanes[0]
    used, shared[CLOCK] = np.unique(shared[CLOCK], return_inverse=True)
    in_gm = np.repeat(shared, len(found.lanes), 1)
    in_gm[START] += listed.shifts[:, found.lanes][line[~own]].ravel()
    in_gm[PATTERN] += listed.shapes[:, found.lanes][line[~own]].ravel()
    in_gm[BLOCK] = first + np.tile(found.lanes, shared.shape[1])
    return History(on_chip, clocks), History(in_gm, clocks[used])
