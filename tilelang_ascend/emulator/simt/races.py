"""Finds two threads of one loop that touch the same element, where one of them changes it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...ir.core import Op
from ...ir.numerics import Array
from ..checks import advice
from ..checks.findings import Findings
from ..checks.footprints import expand
from ..checks.stores import NeedsValues
from ..machine.forms import READ, WRITE
from ..machine.refs import Space


class Touch(NamedTuple):
    """One execution of an access: `size` bytes from each thread's address in `space`."""

    op: Op
    kind: int
    space: Space
    size: int
    address: Array
    block: Array
    ids: list[Array]
    leaders: Array
    values: Array | None = None  # of a store, in a run that keeps them: a row of bytes a thread


def report_races(
    findings: Findings,
    touches: list[Touch],
    parent: Array,
    number: Array,
    level: int,
    names: Mapping[Space, str],
) -> None:
    """A race in each memory that has one. `parent` and `number` say of each thread at `level`
    which thread started it, and which of that thread's it is."""
    for space, name in names.items():
        found = [touch for touch in touches if touch.space == space and len(touch.address)]
        kinds = {touch.kind for touch in found}
        if WRITE not in kinds and len(kinds) < 2:
            continue
        source = np.repeat(np.arange(len(found)), [len(touch.address) for touch in found])
        address = np.concatenate([touch.address for touch in found])
        thread = np.concatenate([touch.ids[level] for touch in found])
        size = np.array([touch.size for touch in found])[source]
        place = parent[thread] * int((address + size).max()) + address
        order = np.argsort(place, kind="stable")
        if (np.diff(place[order]) >= size[order[:-1]]).all():
            continue
        # Rows may overlap in part, so they are cut into pieces that either coincide or are apart.
        unit = int(np.gcd(np.gcd.reduce(size), np.gcd.reduce(address)))
        row, piece = expand(np.zeros_like(size), size // unit)
        source, thread = source[row], thread[row]
        address, place = address[row] + piece * unit, place[row] + piece * unit
        kind = np.array([touch.kind for touch in found])[source]
        if not (conflict := _conflict(place, thread, kind, _contents(found, unit))):
            continue
        pair, harmless, updates = conflict
        first, second = (f"thread {number[thread[at]]}" for at in pair)
        kinds_of_pair, low = (kind[pair[0]], kind[pair[1]]), int(address[pair[0]])
        advice.report(
            findings,
            (first, second),
            kinds_of_pair,
            f"bytes {low:,} to {low + unit - 1:,} of {name}",
            advice.among_peers("thread", kinds_of_pair, updates, harmless),
            (found[source[pair[0]]].op.loc, found[source[pair[1]]].op.loc),
            harmless,
        )


def _contents(touches: list[Touch], unit: int) -> Array | None:
    """For each piece of `unit` bytes, a number that equal pieces share; if values were kept."""
    if any(touch.values is None for touch in touches if touch.kind == WRITE):
        return None
    rows = [
        np.zeros((len(t.address), t.size), np.uint8) if t.values is None else t.values
        for t in touches
    ]
    pieces = np.concatenate([row.reshape(-1, unit) for row in rows])
    return np.asarray(np.unique(pieces, return_inverse=True, axis=0)[1].ravel())


def _conflict(
    place: Array, thread: Array, kind: Array, contents: Array | None
) -> tuple[tuple[int, int], bool, bool] | None:
    """Reads commute with reads, and atomics with atomics. Gives two accesses that do not, whether
    they are harmless, as stores of the same bytes are, and whether a thread reads what it writes.
    """
    order = np.argsort(place, kind="stable")
    new = np.concatenate([[True], np.diff(place[order]) != 0])
    begins = np.flatnonzero(new)

    def differ(values: Array) -> Array:
        lowest, highest = (f.reduceat(values[order], begins) for f in (np.minimum, np.maximum))
        return np.asarray(lowest != highest)

    shared, written = differ(thread), np.logical_or.reduceat(kind[order] == WRITE, begins)
    harmful = shared & (differ(kind) | (False if contents is None else written & differ(contents)))
    harmless = not harmful.any()
    for group in np.flatnonzero(shared & written if harmless else harmful)[:1]:
        if harmless and contents is None:
            raise NeedsValues
        members = order[np.cumsum(new) - 1 == group]
        threads, kinds = thread[members], kind[members]
        updates = bool(np.isin(threads[kinds == WRITE], threads[kinds == READ]).any())
        for one in members[kinds != READ]:
            clash = (threads != thread[one]) & ((kinds != kind[one]) | (kind[one] == WRITE))
            if contents is not None and not harmless:
                clash &= (kinds != kind[one]) | (contents[members] != contents[one])
            if clash.any():
                other = members[np.argmax(clash)]
                return (int(min(one, other)), int(max(one, other))), harmless, updates
    return None
