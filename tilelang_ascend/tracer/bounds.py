"""Bounds that hold only here, written into a tile's size so that every later pass sees them.

if n <= 64: tile.zeros((n,))    =>    if n <= 64: tile.zeros((min(n, 64),))
"""

from __future__ import annotations

from ..ir.index import Index, known_in, minimum, upper, without_wrapping
from .values import ACTIVE


def most_here(index: Index) -> float:
    """`upper`, given the branches around, and taking wide integers not to wrap."""
    trace = ACTIVE.get()
    if isinstance(index, int):
        return index
    facts = known_in(trace.builder.block) if trace.reads_branches else []
    plain = without_wrapping(index)
    most = upper(index) if plain == index else min(upper(index), upper(plain))
    if facts:
        guarded = min(upper(index, facts), upper(plain, [*map(without_wrapping, facts)]))
        trace.bounded_by_branches |= guarded < most
        most = min(most, guarded)
    return most


def bounded(size: Index) -> Index:
    most = most_here(size)
    return minimum(size, int(most)) if 0 <= most < upper(size) else size
