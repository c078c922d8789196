"""Cuts memory into *atoms*: sets of bytes that every access either covers or misses entirely."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...ir.numerics import Array
from ..machine.forms import Pattern


@functools.lru_cache(maxsize=4096)
def runs_of(pattern: Pattern) -> tuple[Array, int]:
    """Where a pattern's contiguous runs begin, and their length, in bits from its start."""
    sizes, strides, bits, first = pattern
    first += sum(min((size - 1) * stride, 0) for size, stride in zip(sizes, strides)) * bits
    starts, length = np.array([first], np.int64), bits
    for stride, size in sorted((abs(stride) * bits, size) for size, stride in zip(sizes, strides)):
        if stride <= length and len(starts) == 1:
            length += stride * (size - 1)
        elif size > 1 and stride:
            starts = (np.arange(size)[:, None] * stride + starts).ravel()
    return starts, length


def expand(firsts: Array, counts: Array) -> tuple[Array, Array]:
    """For ranges given by `firsts` and `counts`: each member's range, and the member."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (firsts - (np.cumsum(counts) - counts))[owner]


@dataclass(frozen=True)
class Atoms:
    """Access `access[i]` covers atom `atom[i]`, which has the bits `low[a]` to `high[a]` in it."""

    access: Array
    atom: Array
    low: Array
    high: Array


def _runs(origins: Array, kinds: Array, patterns: Sequence[Pattern]) -> tuple[Array, Array, Array]:
    """The first bit of each contiguous run, the bit after it, and the access that it is part of."""
    used, kinds = np.unique(kinds, return_inverse=True)
    offsets, lengths = zip(*(runs_of(patterns[kind]) for kind in used.tolist()))
    counts = np.array(list(map(len, offsets)))
    owner, run = expand((np.cumsum(counts) - counts)[kinds], counts[kinds])
    begin = origins[owner] + np.concatenate(offsets)[run]
    return begin, begin + np.array(lengths)[kinds[owner]], owner


def without(gaps: Array, starts: Array, kinds: Array, patterns: Sequence[Pattern]) -> Array:
    """What some accesses leave of `gaps`, which has a row for each range of bytes."""
    if not len(starts):
        return gaps
    begin, end, _ = _runs(starts * 8, kinds, patterns)
    edges = np.concatenate([gaps[:, 0], gaps[:, 1], begin // 8, -(-end // 8)])
    steps = np.repeat([1, -1, -2, 2], [len(gaps), len(gaps), len(begin), len(begin)])
    cuts, at = np.unique(edges, return_inverse=True)
    is_left = np.cumsum(np.bincount(at, steps)) > 0
    return np.asarray(cuts[np.diff(is_left, prepend=False)].reshape(-1, 2))


def distinct(values: Array) -> Array:
    """`np.unique`, which hashes integers, and is then several times as slow as a sort."""
    values = np.sort(values)
    return np.compress(np.diff(values, prepend=values[:1] - 1) != 0, values)


def atoms_of(starts: Array, kinds: Array, patterns: Sequence[Pattern]) -> Atoms:
    """`starts` are bytes in one address space, and `kinds` are positions in `patterns`."""
    order = np.lexsort((starts, kinds))
    new = np.ones(len(order), np.bool_)
    new[1:] = (np.diff(starts[order]) != 0) | (np.diff(kinds[order]) != 0)
    footprint = np.empty(len(order), np.int64)
    footprint[order] = np.cumsum(new) - 1
    origins, shapes = starts[order[new]] * 8, kinds[order[new]]
    begin, end, owner = _runs(origins, shapes, patterns)
    cuts = distinct(np.concatenate([begin, end]))
    first = np.searchsorted(cuts, begin)
    run, interval = expand(first, np.searchsorted(cuts, end) - first)
    # Intervals that the same footprints cover are one atom; a sum of random keys tells them.
    keys = np.random.PCG64(0).random_raw(len(origins))
    signature = np.zeros(len(cuts), np.uint64)
    np.add.at(signature, interval, keys[owner[run]])
    _, sample, atom_of = np.unique(signature, return_index=True, return_inverse=True)
    pairs = distinct(owner[run] * len(sample) + atom_of[interval])
    edges = np.searchsorted(pairs // len(sample), np.arange(len(origins) + 1))
    access, member = expand(edges[footprint], np.diff(edges)[footprint])
    return Atoms(
        access,
        pairs[member] % len(sample),
        cuts[sample],
        cuts[np.minimum(sample + 1, len(cuts) - 1)],
    )
