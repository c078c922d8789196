"""Which names may stand for one object, once run-time paths have met.

    if n > 0:
        b = a        # SSA gives `b` a value of its own here, though it may be the tile `a`
    b += 1           # so whether this changes `a` is only known at run time
    Out[:] = a       # and this read is refused

Nothing is refused until such a tile is read. A pin is a second name for certain, and needs no
guess: both tiles share one `Storage`, and change together.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from .outside.keys import ATOMS
from .outside.libraries import is_library
from .outside.reachable import fields, slots_of
from .values import ACTIVE, Storage, Tile

CHANGING: Any = list | dict | set | deque | bytearray | np.ndarray
Slot = tuple[Any, ...]  # a variable's name, then positions in its tuples and lists
Alias = tuple[Slot, Slot | Storage]


def slots(variables: Mapping[str, Any]) -> dict[Slot, Any]:
    """The tiles and lists that the variables hold."""
    found = {}
    work: list[tuple[Slot, Any]] = [((name,), value) for name, value in variables.items()]
    for slot, value in work:
        if type(value) is list or (isinstance(value, Tile) and value.held.is_tensor):
            found[slot] = value
        if isinstance(value, tuple | list):
            work += [((*slot, at), part) for at, part in enumerate(value)]
    return found


def on_path(variables: Mapping[str, Any], born_before: float = float("inf")) -> set[Alias]:
    """What each tile in `variables` may also be, on one of the paths that are about to meet."""
    tiles = {slot: x.storage for slot, x in slots(variables).items() if isinstance(x, Tile)}
    found: set[Alias] = {
        (slot, other)
        for slot, storage in tiles.items()
        for other in (storage, *storage.maybe)
        if other.birth < born_before
    }
    pairs = itertools.combinations(sorted(tiles), 2)
    return found | {(a, b) for a, b in pairs if tiles[a] is tiles[b] or tiles[a] in tiles[b].maybe}


def link(
    merged: Mapping[str, Any], aliases: set[Alias], paths: Iterable[Mapping[str, Any]]
) -> None:
    """Tell the values that stand for several `paths` what they may also be."""
    held = slots(merged)
    for slot, other in aliases:
        tile, partner = held.get(slot), held.get(other) if isinstance(other, tuple) else other
        storage = partner.storage if isinstance(partner, Tile) else partner
        if isinstance(tile, Tile) and isinstance(storage, Storage):
            tile.storage.maybe.add(storage)
            storage.maybe.add(tile.storage)
    copies = ACTIVE.get().copied_lists
    for path in paths:
        for slot, source in slots(path).items():
            if type(source) is list and type(held.get(slot)) is list:
                copies += [(held[slot], other) for other in (source, *_copies_of(source))]


def restore_stale(kept: int) -> list[tuple[Storage, str]]:
    """Make all but the first `kept` stale tiles sound again. Gives them, with their reasons."""
    stale = ACTIVE.get().stale
    restored, stale[kept:] = [(storage, storage.stale) for storage in stale[kept:]], []
    for storage, _ in restored:
        storage.stale = ""
    return restored


def _copies_of(items: list[Any]) -> list[Any]:
    return [pair[pair[0] is items] for pair in ACTIVE.get().copied_lists if _is_in(items, pair)]


def _is_in(value: Any, values: Iterable[Any]) -> bool:
    return any(value is other for other in values)


def may_have_another_name(items: list[Any]) -> bool:
    """Whether a list that is still in use may be this one, though the tracer holds them apart."""
    copies = _copies_of(items)
    return bool(copies) and any(_is_in(other, copies) for other in local_objects())


def local_objects() -> Iterator[Any]:
    """What the kernel made that can change, as far as its variables reach."""
    trace, seen = ACTIVE.get(), set()
    work: list[Any] = list(trace.frames)
    for value in work:
        if type(value) in ATOMS or id(value) in seen or trace.guards.is_outside(value):
            continue
        seen.add(id(value))
        kind = type(value)
        is_record = not is_library(kind) or kind is SimpleNamespace
        if isinstance(value, CHANGING | Iterator) or (is_record and slots_of(kind)):
            yield value
        if isinstance(value, tuple | list | dict | deque):
            work += value.values() if isinstance(value, dict) else value
        elif is_record:
            work += [getattr(value, "__dict__", None), *fields(value)]
        elif hasattr(kind, "reachable"):  # a frame, or a function that the kernel defined
            work += value.reachable()
        elif callable(value):
            work.append(getattr(value, "__self__", None))
