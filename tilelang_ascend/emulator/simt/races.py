"""Finds two threads of one loop that touch the same element, where one of them changes it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ...errors import RaceError
from ...ir.core import Op
from ...ir.numerics import Array
from ..checks.footprints import expand
from ..checks.races import READ, WRITE
from ..machine.refs import Space

_VERBS = ("reads", "writes", "atomically updates")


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


def race_among(
    touches: list[Touch], parent: Array, number: Array, level: int, names: Mapping[Space, str]
) -> Iterator[RaceError]:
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
        pair = _conflict(place, thread, kind)
        if pair:
            first, second = (f"thread {number[thread[at]]} {_VERBS[kind[at]]}" for at in pair)
            low = int(address[pair[0]])
            high = low + unit - 1
            yield RaceError(
                f"race: {first} bytes {low:,} to {high:,} of {name}, "
                f"and {second} them. Threads run in any order: give each its own element, or use "
                "tile.atomic_add.",
                *(found[source[at]].op.loc for at in pair),
            )


def _conflict(place: Array, thread: Array, kind: Array) -> tuple[int, int] | None:
    """Reads commute with reads and atomics with atomics; nothing else does."""
    order = np.argsort(place, kind="stable")
    new = np.concatenate([[True], np.diff(place[order]) != 0])
    begins = np.flatnonzero(new)

    def differ(values: Array) -> Array:
        lowest, highest = (f.reduceat(values[order], begins) for f in (np.minimum, np.maximum))
        return np.asarray(lowest != highest)

    written = np.logical_or.reduceat(kind[order] == WRITE, begins)
    for group in np.flatnonzero(differ(thread) & (written | differ(kind)))[:1]:
        members = order[np.cumsum(new) - 1 == group]
        for one in members[kind[members] != READ]:
            clash = (thread[members] != thread[one]) & (
                (kind[members] != kind[one]) | (kind[one] == WRITE)
            )
            if clash.any():
                other = members[np.argmax(clash)]
                return int(min(one, other)), int(max(one, other))
    return None
