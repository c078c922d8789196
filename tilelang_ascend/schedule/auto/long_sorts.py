"""Sorts rows that do not fit UB, by Leighton's columnsort.

A row is padded and cut into `s` runs of `r` keys, where `r >= 2 (s - 1)**2`. Four rounds that each
sort every run then sort the row, whatever its keys:

    sort; deal the keys out to the runs in turn; sort; take that back; sort;
    sort the runs that are shifted by half a run

Each round is an ordinary sort of short rows, which the scheduler spreads over the cores.
"""

from __future__ import annotations

import math

from ...ir.builders.hfusion import TensorBuilder, identity_of
from ...ir.core import Op, Value
from ...ir.index import round_up
from ...ir.shapes import shape_of
from ...ir.simplify import simplify
from ...ir.types import F32
from .graph import LONGEST_FUSED_SCAN

_MOST_KEYS = 2**23  # float32 holds each position exactly, padding included


def split_long_sorts(function: Op) -> None:
    for op in function.find("hfusion.sort"):
        length = op["src"].shaped.shape[-1]
        if length and LONGEST_FUSED_SCAN < length <= _MOST_KEYS:
            positions = any(result.users for result in op.results[1:])
            found = _columnsort(TensorBuilder.before(op), op, length, positions)
            for old, new in zip(op.results, found):
                old.replace_with(new)
            simplify(function)


def _runs(length: int) -> tuple[int, int]:
    """As many runs as the method allows, and their length."""
    runs = math.ceil((length / 2) ** (1 / 3)) + 1
    while (size := round_up(-(-length // runs), 2 * runs)) < 2 * (runs - 1) ** 2:
        runs -= 1
    return runs, size


def _columnsort(b: TensorBuilder, op: Op, length: int, positions: bool) -> list[Value]:
    """Each step acts alike on the keys and, if they are wanted, on their positions."""
    keys, descending = op["src"], op.attrs["descending"]
    lead, (runs, size) = shape_of(keys)[:-1], _runs(length)
    row, corner = (*lead, runs * size), [0] * len(lead)

    def sort(parts: list[Value], count: int, ties_in_order: bool) -> list[Value]:
        parts = [b.reshape(part, (*lead, count, size)) for part in parts]
        if positions and not ties_in_order:
            order = b.sort(b.cast(parts[1], F32), -1, descending=False, indices=True)[1]
            parts = [b.gather(part, order, -1) for part in parts]
        ordered, order = b.sort(parts[0], -1, descending, indices=True)
        return [ordered, *(b.gather(part, order, -1) for part in parts[1:])]

    last = identity_of("max" if descending else "min", keys.element)
    last = math.nan if keys.element.is_float and not descending else last
    if runs * size > length:
        keys = b.update(b.fill(b.constant(last, keys.element), row), keys, [*corner, 0])
    parts = [keys, b.broadcast(b.arange(0, runs * size), row)][: 1 + positions]
    parts = sort(parts, runs, ties_in_order=True)
    dealt = [b.swap_axes(b.reshape(part, (*lead, size, runs)), -1, -2) for part in parts]
    parts = sort(dealt, runs, ties_in_order=True)
    parts = sort([b.swap_axes(part, -1, -2) for part in parts], runs, ties_in_order=False)
    parts = [b.reshape(part, row) for part in parts]
    start, middle = [*corner, size // 2], (*lead, (runs - 1) * size)
    shifted = sort([b.slice(part, start, middle) for part in parts], runs - 1, ties_in_order=False)
    parts = [b.update(part, b.reshape(new, middle), start) for part, new in zip(parts, shifted)]
    return [b.slice(part, [*corner, 0], (*lead, length)) for part in parts]
