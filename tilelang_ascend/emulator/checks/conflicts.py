"""Finds, in a table of accesses in the order that they ran in, the pairs that must be ordered.

On each atom of memory, reads commute with reads, atomics with those of their kind, and stores with
stores of the same bytes. So its accesses fall into *groups*, and it is enough that each comes
after all of the group before its own: the rest follows by transitivity.

    accesses   W1  R2 R3  W4  A5 A6        pairs   W1-R2 W1-R3  R2-W4 R3-W4  W4-A5 W4-A6
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...ir.numerics import Array
from ..machine.forms import ATOMICS, FORGET, READ, WRITE, Pattern
from ..machine.log import NO_TURN
from .accesses import BLOCK, EVENT, INSTRUCTION, KIND, PATTERN, TURN
from .footprints import atoms_of, expand
from .stores import NeedsValues, Stores

_PAIRS_AT_ONCE = 2**21
Ordered = Callable[[Array, Array], Array]  # whether each of some accesses precedes its partner


class Conflict(NamedTuple):
    """Two columns of the table, unordered on the bytes from `low` up to `high`."""

    first: Array
    second: Array
    low: int
    high: int
    harmless: bool  # both store the same bytes
    others: Array  # the table of all accesses to these bytes


class Conflicts:
    """`starts` are the table's addresses. The accesses before `checked` were compared earlier."""

    def __init__(
        self, table: Array, starts: Array, patterns: Sequence[Pattern], checked: int = 0
    ) -> None:
        self.table, self.checked = table, checked
        self.atoms = atoms = atoms_of(starts, table[PATTERN], patterns)
        # NumPy sorts 16-bit keys by radix, which is far quicker.
        keys = atoms.atom.astype(np.uint16) if len(atoms.low) <= 2**16 else atoms.atom
        order = np.argsort(keys, kind="stable")
        access, atom = atoms.access[order], atoms.atom[order]
        kind = table[KIND][access]
        opens = np.diff(atom, prepend=-1) != 0
        reads, forgets = (kind == READ) | np.isin(kind, ATOMICS), kind == FORGET
        self.first_reads = access[reads & opens]  # of bytes that nothing in the table wrote
        self.stale_reads = access[1:][reads[1:] & forgets[:-1] & ~opens[1:]]
        self._forgotten = access[forgets & np.roll(opens, -1)]
        if forgets.any():
            access, atom, kind = access[~forgets], atom[~forgets], kind[~forgets]
            opens = np.diff(atom, prepend=-1) != 0
        self.access, self.atom, self.kind, self.opens = access, atom, kind, opens
        self.leads = opens | (np.diff(kind, prepend=-1) != 0) | (kind == WRITE)  # its group

    def reads_of_earlier_turns(self) -> Array:
        """The reads of what an earlier logical block of the same core wrote."""
        turn, positions = self.table[TURN][self.access], np.arange(len(self.access))
        writer = np.maximum.accumulate(np.where(self.opens | (self.kind == WRITE), positions, 0))
        left = (turn[writer] != turn) & (turn[writer] != NO_TURN) & (turn != NO_TURN)
        return np.asarray(self.access[left & (self.access >= self.checked)])

    def unless_equal(self, ordered: Ordered, stores: Stores | None) -> Iterator[Conflict]:
        """As `unordered`, but stores of the same bytes are harmless.

        Raises `NeedsValues`, after all that is certain, if that takes `stores` and there are none.
        """
        access, writes = self.access, self.kind == WRITE
        again = 1 + np.flatnonzero(writes[1:] & writes[:-1] & ~self.opens[1:])
        loose = again[~ordered(access[again - 1], access[again])]
        if len(loose) and stores is None:
            yield from self.unordered(ordered, spared=loose)
            raise NeedsValues
        if len(loose) and stores is not None:
            again = again[np.isin(self.atom[again], self.atom[loose])]
            names = self.table[[EVENT, BLOCK]]
            pairs = zip(names[:, access[again - 1]].T.tolist(), names[:, access[again]].T.tolist())
            self.leads[again] = [not stores.agree(*first, *second) for first, second in pairs]
        yield from self.unordered(ordered)
        equal = loose[~self.leads[loose]]
        yield from self._distinct(equal - 1, equal, harmless=True)

    def unordered(self, ordered: Ordered, spared: Array | None = None) -> Iterator[Conflict]:
        """The first conflict of each two instructions."""
        access, begins, group = self.access, np.flatnonzero(self.leads), np.cumsum(self.leads) - 1
        due = ~self.opens[begins][group] & (access >= self.checked)
        due[[] if spared is None else spared] = False
        later = np.flatnonzero(due)
        counts = np.diff(begins)[group[later] - 1]
        for batch in np.array_split(np.arange(len(later)), 1 + counts.sum() // _PAIRS_AT_ONCE):
            owner, first = expand(begins[group[later[batch]] - 1], counts[batch])
            second = later[batch][owner]
            bad = np.flatnonzero(~ordered(access[first], access[second]))
            yield from self._distinct(first[bad], second[bad], harmless=False)

    def _distinct(self, first: Array, second: Array, harmless: bool) -> Iterator[Conflict]:
        if not len(first):
            return
        table, a, b = self.table, self.access[first], self.access[second]
        order = np.lexsort((-a, b))
        pairs = table[INSTRUCTION][a] << 32 | table[INSTRUCTION][b]
        for at in order[np.sort(np.unique(pairs[order], return_index=True)[1])].tolist():
            atom = self.atom[second[at]]
            low, high = int(self.atoms.low[atom]) // 8, -(-int(self.atoms.high[atom]) // 8)
            others = table[:, self.access[self.atom == atom]]
            yield Conflict(table[:, a[at]], table[:, b[at]], low, high, harmless, others)

    def frontier(self, stores_commute: bool) -> Array:
        """The accesses that later ones must be compared with: each atom's last group, and the one
        before it if the last may still grow."""
        group = np.cumsum(self.leads)
        ends = np.flatnonzero(np.roll(self.opens, -1))
        last = ends[np.cumsum(self.opens) - 1]
        may_grow = (self.kind[last] != WRITE) | stores_commute
        kept = np.zeros(self.table.shape[1], np.bool_)
        kept[self.access[group[last] - group <= may_grow]] = True
        kept[self._forgotten] = True
        return np.flatnonzero(kept)
