"""Cuts memory into *atoms*: sets of bytes that every access either covers or misses entirely."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from ...ir.numerics import Array
from ..machine.refs import Access

Pattern = tuple[tuple[int, ...], tuple[int, ...], int, int]


def pattern_of(access: Access) -> Pattern:
    return access.sizes, access.strides, access.element.bits, access.bit


@functools.lru_cache(maxsize=1024)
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


def atoms_of(starts: Array, kinds: Array, patterns: list[Pattern]) -> Atoms:
    """`starts` are bytes in one address space, and `kinds` are positions in `patterns`."""
    order = np.lexsort((starts, kinds))
    new = np.ones(len(order), np.bool_)
    new[1:] = (np.diff(starts[order]) != 0) | (np.diff(kinds[order]) != 0)
    footprint = np.empty(len(order), np.int64)
    footprint[order] = np.cumsum(new) - 1
    origins, shapes = starts[order[new]] * 8, kinds[order[new]]
    bounds = np.searchsorted(shapes, np.arange(len(patterns) + 1))
    begins, ends, owners = [], [], []
    for pattern, first, last in zip(patterns, bounds, bounds[1:]):
        offsets, length = runs_of(pattern)
        begins.append((origins[first:last, None] + offsets).ravel())
        ends.append(begins[-1] + length)
        owners.append(np.repeat(np.arange(first, last), len(offsets)))
    begin, end, owner = map(np.concatenate, (begins, ends, owners))
    cuts = np.unique(np.concatenate([begin, end]))
    first = np.searchsorted(cuts, begin)
    run, interval = expand(first, np.searchsorted(cuts, end) - first)
    # Intervals that the same footprints cover are one atom; a sum of random keys tells them.
    keys = np.random.default_rng(0).integers(1, 2**63, len(origins), np.uint64)
    signature = np.zeros(len(cuts), np.uint64)
    np.add.at(signature, interval, keys[owner[run]])
    _, sample, atom_of = np.unique(signature, return_index=True, return_inverse=True)
    pairs = np.unique(owner[run] * len(sample) + atom_of[interval])
    edges = np.searchsorted(pairs // len(sample), np.arange(len(origins) + 1))
    access, member = expand(edges[footprint], np.diff(edges)[footprint])
    return Atoms(
        access,
        pairs[member] % len(sample),
        cuts[sample],
        cuts[np.minimum(sample + 1, len(cuts) - 1)],
    )
