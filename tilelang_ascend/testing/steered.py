"""Valid data for kernels that data steers: offsets, lengths, page tables and permutations.

Each is built from its draws in a way that cannot go wrong, so it stays valid as it shrinks.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from hypothesis import strategies as st

from ..errors import TileError
from ..ir.numerics import Array, DType, integer_range
from ..lang.dtypes import as_dtype
from .strategies import choices

Count = int | st.SearchStrategy[int]


def _counts(**given: Count) -> st.SearchStrategy[tuple[int, ...]]:
    def checked(*counts: Any) -> tuple[int, ...]:
        for name, count in zip(given, counts):
            if not hasattr(count, "__index__") or count < 0:
                raise TileError(f"`{name}` must be a whole number from 0 up, not {count!r}")
        return tuple(map(int, counts))

    return st.builds(checked, *map(choices, given.values()))


def _holding(dtype: Any, largest: int) -> DType:
    found = as_dtype(dtype)
    if found.kind not in "iu" or integer_range(found)[1] < largest:
        raise TileError(f"{found} is not an integer type that holds {largest:,}")
    return found


def _length(least: int, most: int, tiles: tuple[int, ...]) -> st.SearchStrategy[int]:
    """Any length; or, as often, the nearest to it that is at an end or beside a tile's edge."""
    if not 0 <= least <= most:
        raise TileError(f"no length lies from {least} to {most}")

    def snapped(length: int, snaps: bool) -> int:
        edges = [round(length / tile) * tile + shift for tile in tiles for shift in (-1, 0, 1)]
        near = [edge for edge in (least, most, *edges) if least <= edge <= most]
        return min(near, key=lambda edge: abs(edge - length)) if snaps else length

    return st.builds(snapped, st.integers(least, most), st.booleans())


def offsets(
    groups: Count, total: Count, *tiles: int, dtype: Any = "int32"
) -> st.SearchStrategy[Array]:
    """Arrays of shape (groups + 1,) that rise from 0 to `total`: where each group of rows starts.

    A group may be empty. Their lengths favour one either side of each of `tiles`.
    """

    @st.composite
    def build(draw: st.DrawFn) -> Array:
        count, end = draw(_counts(groups=groups, total=total))
        if end and not count:
            raise TileError(f"{end} rows cannot be shared among no groups")
        starts = [0]
        for _ in range(count - 1):
            starts.append(starts[-1] + draw(_length(0, end - starts[-1], tiles)))
        steps = np.diff([*starts, end])[:count].tolist()
        return np.array(
            [0, *itertools.accumulate(draw(st.permutations(steps)))], _holding(dtype, end)
        )

    return build()


def lengths(
    count: Count, max_length: Count, *tiles: int, min_length: int = 0, dtype: Any = "int32"
) -> st.SearchStrategy[Array]:
    """Arrays of shape (count,) with values from `min_length` to `max_length`, both included.

    They favour the two ends, and one either side of each of `tiles`.
    """

    @st.composite
    def build(draw: st.DrawFn) -> Array:
        many, longest = draw(_counts(count=count, max_length=max_length))
        each = _length(min_length, longest, tiles)
        return np.array([draw(each) for _ in range(many)], _holding(dtype, longest))

    return build()


def page_tables(
    sequences: Count, slots: Count, pages: Count, *, dtype: Any = "int32"
) -> st.SearchStrategy[Array]:
    """Arrays of shape (sequences, slots) whose entries are distinct and below `pages`.

    So a kernel may write through one. They shrink towards 0, 1, 2 and so on.
    """

    @st.composite
    def build(draw: st.DrawFn) -> Array:
        *shape, pool = draw(_counts(sequences=sequences, slots=slots, pages=pages))
        if (wanted := math.prod(shape)) > pool:
            raise TileError(f"{wanted} distinct pages cannot be drawn from {pool}")
        moved: dict[int, int] = {}  # the first steps of a Fisher-Yates shuffle
        for at in range(wanted):
            other = draw(st.integers(at, pool - 1))
            moved[at], moved[other] = moved.get(other, other), moved.get(at, at)
        return np.array([moved[at] for at in range(wanted)], _holding(dtype, pool - 1)).reshape(
            shape
        )

    return build()


def permutations(size: Count, *, dtype: Any = "int32") -> st.SearchStrategy[Array]:
    """Arrays of shape (size,) that hold each number below `size` once. They shrink to be sorted."""
    tables = _counts(size=size).flatmap(lambda n: page_tables(1, n[0], n[0], dtype=dtype))
    return tables.map(lambda table: table[0])
