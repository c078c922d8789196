"""Accesses with their clocks: those of a segment, and what is kept of earlier segments."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ...ir.numerics import Array
from ..machine.forms import WRITE
from .accesses import BLOCK, CLOCK, EVENT, IN_ORDER, KIND, PATTERN, ROWS, START, TIME, TURN, UNIT
from .clocks import UNITS, WIDTH


def _always_ordered() -> Array:
    """For two units: whether an access of the first precedes any later one of the second."""
    cores, pipes = (np.array(column) for column in zip(*UNITS))
    reads, scalar = pipes == "read", pipes == "S"
    # A scalar read ends before its core goes on, and sees the scalar unit's own stores.
    return np.asarray((cores[:, None] == cores) & (reads[:, None] | (scalar[:, None] & reads)))


_ALWAYS_ORDERED = _always_ordered()


@dataclass(frozen=True)
class History:
    """Accesses in the order of the log, of which the first `checked` have been compared."""

    table: Array = field(default_factory=lambda: np.zeros((ROWS, 0), np.int64))
    clocks: Array = field(default_factory=lambda: np.zeros((0, WIDTH), np.int32))
    checked: int = 0

    def __len__(self) -> int:
        return int(self.table.shape[1])

    def then(self, others: list[History]) -> History:
        """With the accesses of `others`, which came later."""
        others = [other for other in others if len(other)]
        if not len(self) and len(others) == 1:
            return others[0]
        parts = [self, *others]
        table = np.concatenate([part.table for part in parts], 1)
        sizes = np.array([len(part.clocks) for part in parts])
        table[CLOCK] += np.repeat(np.cumsum(sizes) - sizes, list(map(len, parts)))
        if len(others) > 1:
            later = table[:, len(self) :]
            later[...] = later[:, np.lexsort((later[BLOCK], later[EVENT]))]
        return History(table, np.concatenate([part.clocks for part in parts]), self.checked)

    def only(self, frontier: Array) -> History:
        """Of the same reads by one unit, the last is enough: what follows it follows them all."""
        table = self.table[:, frontier]
        key = table[[START, PATTERN, KIND, UNIT, BLOCK, TURN]]
        order = np.lexsort(key)
        repeated = order[:-1][(key[:, order[1:]] == key[:, order[:-1]]).all(0)]
        table = np.delete(table, repeated[table[KIND][repeated] != WRITE], 1)
        used, table[CLOCK] = np.unique(table[CLOCK], return_inverse=True)
        return History(table, self.clocks[used], table.shape[1])

    def ordered_in_block(self, a: Array, b: Array) -> Array:
        """Whether each access of `a` precedes that of `b`, if both are of one block."""
        table = self.table
        unit, other = table[UNIT][a], table[UNIT][b]
        known = self.clocks[table[CLOCK][b], unit] >= table[TIME][a]
        known |= (unit == other) & (
            (table[IN_ORDER][b] != 0) | (table[EVENT][a] == table[EVENT][b])
        )
        return np.asarray(known | _ALWAYS_ORDERED[unit, other])
