"""Finds conflicting accesses that nothing orders, and reads of bytes that nothing wrote.

Blocks that did the same on chip are checked once. On each atom of memory the accesses are put in
the order that they ran in, and each must happen after the conflicting ones just before it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import RaceError
from ...ir.numerics import Array
from ...target.chips import Chip
from ...target.launch import CORE_NAMES
from ..machine.log import Chunk, Event
from ..machine.refs import Access, BlockBatch, Matrix, Space, Staged, memory_name
from .clocks import MEETINGS, UNITS, WIDTH, Timeline, unpacked
from .findings import Findings
from .footprints import Atoms, Pattern, atoms_of, expand, pattern_of

READ, WRITE, ATOMIC, FORGET = range(4)
_SPACE_SHIFT = 40
_NEVER = 2**31 - 1
_BETWEEN = "Put {} after the first and {} before the second."
_PAIRS_AT_ONCE = 2**22
_MIX = np.uint64(0x9E3779B97F4A7C15)
# The columns of the table of accesses.
START, PATTERN, KIND, BLOCK, EVENT, UNIT, TIME, CLOCK, IN_ORDER, ARRIVAL = range(10)
_IS_READ_UNIT = np.array([pipe == "read" for _, pipe in UNITS])
_CORE_OF_UNIT = np.array([core for core, _ in UNITS])


def classes_of(chunk: Chunk) -> list[list[int]]:
    """The chunk's lanes, grouped by what they did on chip."""
    history = np.zeros(chunk.count, np.uint64)
    subsets: set[int] = set()
    for _, _, lanes, ins, outs in chunk.events if chunk.count > 1 else ():
        if lanes.count < chunk.count:
            subsets.add(lanes.mask)
        varying = [
            part.start
            for operand in (*ins, *outs)
            if isinstance(operand, Access | Matrix) and type(operand.space) is str
            for part in operand.parts
            if type(part.start) is np.ndarray
        ]
        for value in varying:
            mixed = (history[lanes.ids] + np.asarray(value).astype(np.uint64)) * _MIX
            history[lanes.ids] = mixed ^ mixed >> np.uint64(29)
    groups: dict[tuple[int, ...], list[int]] = {}
    for lane, key in enumerate(history.tolist()):
        groups.setdefault((key, *(mask >> lane & 1 for mask in subsets)), []).append(lane)
    return list(groups.values())


class RaceFinder:
    """Feed it a launch's chunks, then `finish`. `written` names the arguments that it writes."""

    def __init__(
        self,
        chip: Chip,
        findings: Findings,
        names: Mapping[int, str],
        written: set[int],
        temporary: frozenset[int],
    ) -> None:
        self.chip, self.findings, self.names = chip, findings, names
        self.watched, self.temporary = written | temporary, temporary
        self.reads_unwritten = False
        self.patterns: dict[Pattern, int] = {}
        self.spaces: dict[Space, int] = {}
        self.events: list[Event] = []
        self.clocks: list[Array] = []
        self.in_gm: list[Array] = []

    def add(self, chunk: Chunk) -> None:
        rows, starts = self._tabulate(chunk)
        groups: dict[BlockBatch, int] = {}
        group_of = np.fromiter((groups.setdefault(e.lanes, len(groups)) for e in chunk.events), int)
        holds = np.zeros((len(groups), chunk.count), np.bool_)
        for lanes, group in groups.items():
            holds[group, lanes.ids] = True
        for members in classes_of(chunk):
            lane, timeline = members[0], Timeline(self.chip, chunk.cores, self.findings)
            for number in np.flatnonzero(holds[group_of, lane]).tolist():
                timeline.add(number, chunk.events[number])
            timeline.finish(chunk.first + lane, chunk.finished)
            self._check_class(chunk, members, timeline, rows, starts)

    def _tabulate(self, chunk: Chunk) -> tuple[Array, Array]:
        """A row for each access, up to the column `EVENT`. Until a block is chosen, `BLOCK` picks
        a row of the second table, which has what each lane adds to `START`."""
        rows, varying = [], []
        for number, (instruction, _, lanes, ins, outs) in enumerate(chunk.events):
            if not instruction.bind:
                continue
            written = (
                FORGET if instruction.kind == "forget" else ATOMIC if instruction.atomic else WRITE
            )
            for operands, kind in ((ins, READ), (outs, written)):
                for part in [
                    p for x in operands if isinstance(x, Access | Matrix) for p in x.parts
                ]:
                    space, start, line = part.space, part.start, 0
                    if 0 in part.sizes or (type(space) is int and space not in self.watched):
                        continue
                    if type(part) is Staged:
                        continue
                    if type(start) is np.ndarray:
                        varying.append((lanes.ids, start))
                        start, line = 0, len(varying)
                    base = self.spaces.setdefault(space, len(self.spaces)) << _SPACE_SHIFT
                    pattern = self.patterns.setdefault(pattern_of(part), len(self.patterns))
                    rows.append((base + start, pattern, kind, line, number))
        starts = np.zeros((1 + len(varying), chunk.count), np.int64)
        for line, (ids, start) in zip(starts[1:], varying):
            line[ids] = start
        return np.array(rows, np.int64).reshape(-1, UNIT), starts

    def _check_class(
        self, chunk: Chunk, members: list[int], timeline: Timeline, rows: Array, starts: Array
    ) -> None:
        stamps = np.zeros((len(chunk.events), ARRIVAL - UNIT), np.int64)
        stamps[list(timeline.stamps)] = np.reshape(
            list(timeline.stamps.values()), (-1, ARRIVAL - UNIT)
        )
        rows = rows[stamps[rows[:, EVENT], TIME - UNIT] > 0]
        rows, clocks = np.hstack([rows, stamps[rows[:, EVENT]]]), unpacked(timeline.clocks)
        shared = np.array([isinstance(space, int) for space in self.spaces], np.bool_)
        in_gm = shared[rows[:, START] >> _SPACE_SHIFT]
        if len(on_chip := rows[~in_gm]):
            on_chip[:, START] += starts[on_chip[:, BLOCK], members[0]]
            on_chip[:, BLOCK] = chunk.first + members[0]
            self._check(on_chip, clocks, chunk.events)
        if len(rows := rows[in_gm]):
            own, blocks = starts[np.ix_(rows[:, BLOCK], members)], np.array(members) + chunk.first
            self._keep(rows, own, blocks, clocks, chunk.events, timeline)

    def _keep(
        self,
        rows: Array,
        starts: Array,
        blocks: Array,
        clocks: Array,
        events: list[Event],
        timeline: Timeline,
    ) -> None:
        """GM is shared, so its accesses wait until all blocks have run."""
        arrivals = np.full((len(rows), MEETINGS), _NEVER)
        for kind, found in enumerate(timeline.arrivals):
            for number, clock in reversed(list(enumerate(found, 1))):
                arrivals[unpacked([clock])[0, rows[:, UNIT]] >= rows[:, TIME], kind] = number
        used, rows[:, CLOCK] = np.unique(rows[:, CLOCK], return_inverse=True)
        rows[:, CLOCK] += sum(map(len, self.clocks))
        self.clocks.append(clocks[used])
        kept, rows[:, EVENT] = np.unique(rows[:, EVENT], return_inverse=True)
        rows[:, EVENT] += len(self.events)
        self.events += [events[number] for number in kept.tolist()]
        table = np.repeat(np.hstack([rows, arrivals]), len(blocks), 0)
        table[:, START] += starts.ravel()
        table[:, BLOCK] = np.tile(blocks, len(rows))
        self.in_gm.append(table)

    def finish(self) -> None:
        if self.in_gm:
            table, clocks = np.concatenate(self.in_gm), np.concatenate(self.clocks)
            # Barriers over all blocks cut the launch into phases; within one, any order will do.
            phase = clocks[table[:, CLOCK], WIDTH - MEETINGS :].sum(1)
            by_block = np.lexsort((table[:, EVENT], table[:, BLOCK]))
            phase, block = phase[by_block], table[by_block, BLOCK]
            lifted = block * (phase.max() + 1)
            phase = np.maximum.accumulate(phase + lifted) - lifted
            self._check(table[by_block[np.argsort(phase, kind="stable")]], clocks, self.events)

    def _check(self, table: Array, clocks: Array, events: list[Event]) -> None:
        atoms = atoms_of(table[:, START], table[:, PATTERN], list(self.patterns))
        order = np.argsort(atoms.atom, kind="stable")
        access, atom = atoms.access[order], atoms.atom[order]
        kind = table[access, KIND]
        first = np.ones(len(atom), np.bool_)
        first[1:] = atom[1:] != atom[:-1]
        self._note_unwritten(table, access, kind, first)
        real = kind != FORGET
        access, atom, kind = access[real], atom[real], kind[real]
        # Reads commute with reads and atomics with atomics, so runs of them form one group.
        new = np.ones(len(atom), np.bool_)
        new[1:] = (atom[1:] != atom[:-1]) | (kind[1:] != kind[:-1]) | (kind[1:] == WRITE)
        begins, group = np.flatnonzero(new), np.cumsum(new) - 1
        later = np.flatnonzero((group > 0) & (atom[begins[group - 1]] == atom))
        counts = np.diff(begins)[group[later] - 1]
        for batch in np.array_split(np.arange(len(later)), 1 + counts.sum() // _PAIRS_AT_ONCE):
            owner, earlier = expand(begins[group[later[batch]] - 1], counts[batch])
            second = later[batch][owner]
            bad = np.flatnonzero(~_ordered(table, clocks, access[earlier], access[second]))
            self._report(
                table, events, atoms, access[earlier[bad]], access[second[bad]], atom[second[bad]]
            )

    def _note_unwritten(self, table: Array, access: Array, kind: Array, first: Array) -> None:
        first = first.copy()
        first[1:] |= kind[:-1] == FORGET
        spaces = table[access[first & ((kind == READ) | (kind == ATOMIC))], START] >> _SPACE_SHIFT
        blank = [
            n
            for space, n in self.spaces.items()
            if isinstance(space, str) or space in self.temporary
        ]
        self.reads_unwritten |= bool(np.isin(spaces, blank).any())

    def _report(
        self,
        table: Array,
        events: list[Event],
        atoms: Atoms,
        firsts: Array,
        seconds: Array,
        where: Array,
    ) -> None:
        seen = set()
        for at in np.lexsort((-firsts, seconds))[:10_000].tolist():
            a, b = table[firsts[at]], table[seconds[at]]
            pair = events[a[EVENT]].instruction, events[b[EVENT]].instruction
            if pair not in seen and not (pair[0].kind == "pad" and pair[0].op is pair[1].op):
                seen.add(pair)
                low, high = int(atoms.low[where[at]]) // 8, -(-int(atoms.high[where[at]]) // 8)
                space = list(self.spaces)[low >> _SPACE_SHIFT]
                mask = (1 << _SPACE_SHIFT) - 1
                owner = f"`{self.names[space]}`" if isinstance(space, int) else memory_name(space)
                place = f"bytes {low & mask:,} to {(high - 1) & mask:,} of {owner}"
                self.findings.add(
                    RaceError(_message(a, b, place, self.chip), *(i.op.loc for i in pair))
                )


def _ordered(table: Array, clocks: Array, firsts: Array, seconds: Array) -> Any:
    a, b = table[firsts], table[seconds]
    known = clocks[b[:, CLOCK], a[:, UNIT]] >= a[:, TIME]
    known |= (a[:, UNIT] == b[:, UNIT]) & ((b[:, IN_ORDER] != 0) | (a[:, EVENT] == b[:, EVENT]))
    known |= _IS_READ_UNIT[a[:, UNIT]] & (_CORE_OF_UNIT[a[:, UNIT]] == _CORE_OF_UNIT[b[:, UNIT]])
    # The scalar unit also sees its own stores.
    known |= _IS_READ_UNIT[b[:, UNIT]] & (a[:, UNIT] == b[:, UNIT] - len(UNITS) // 3 + 1)
    known &= a[:, BLOCK] == b[:, BLOCK]
    if table.shape[1] > ARRIVAL:
        known |= (a[:, ARRIVAL:] <= clocks[b[:, CLOCK], WIDTH - MEETINGS :]).any(1)
    return known


def _message(a: Array, b: Array, place: str, chip: Chip) -> str:
    (core, pipe), (other_core, other_pipe) = (
        (c, p.replace("read", "S")) for c, p in (UNITS[a[UNIT]], UNITS[b[UNIT]])
    )
    verbs = [("reads", "writes", "atomically updates")[row[KIND]] for row in (a, b)]
    who = [f"pipe {pipe}", f"pipe {other_pipe}"]
    if a[BLOCK] != b[BLOCK]:
        who = [f"{name} of block {row[BLOCK]}" for name, row in zip(who, (a, b))]
        fix = "Blocks run in any order: give each its own part, or use tile.atomic_add."
    elif core != other_core:
        who = [f"{name} of {CORE_NAMES[c]}" for name, c in zip(who, (core, other_core))]
        mode = ', mode="vectors"' if core and other_core else ""
        fix = _BETWEEN.format(f'set_cross_flag("{pipe}", id{mode})', "wait_cross_flag(id)")
    elif pipe == other_pipe:
        fix = f'A pipe\'s instructions may overlap: put barrier("{pipe}") between them.'
    elif chip.has_flag("vector" if core else "cube", pipe, other_pipe):
        flag = f'("{pipe}", "{other_pipe}", id)'
        fix = _BETWEEN.format(f"set_flag{flag}", f"wait_flag{flag}")
    else:
        fix = 'Put barrier("ALL") between them.'
    first, second = f"{who[0]} {verbs[0]} {place}", f"{who[1]} {verbs[1]} them"
    return f"race: {first}, and {second}, with nothing to order the two. {fix}"
