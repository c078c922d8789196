"""Sort, gather, flip, histogram, and compare-and-swap."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ...errors import AccessError
from ...ir import numerics, tile
from ...ir.core import Op
from ...ir.numerics import Array
from ..machine.decoder import Decoder, Step, decodes
from ..machine.log import Instruction
from ..machine.refs import Ref, access_of
from .vector import CUSTOM, issuing, moving, vector_instruction


def _any_along(axis: int) -> Any:
    return lambda marks, _: marks[0].max(axis, keepdims=True, initial=0)


def _axis(op: Op, name: str) -> int:
    """Counted from the end, since arrays have the blocks in front."""
    rank = op["src"].shaped.rank
    return int(op.attrs.get(name, -1)) % rank - rank


@decodes("hivm.hir.vsort")
def _sort(decoder: Decoder, op: Op) -> Step:
    axis = _axis(op, "sort_axis")

    def compute(x: Array) -> Any:
        order = numerics.sorting_order(x, axis, op.attrs["descending"])
        if tile.ORDER_ONLY in op.attrs:
            return order
        ordered = np.take_along_axis(x, order, axis)
        return (ordered, order) if op.group("dst")[1:] else ordered

    return vector_instruction(decoder, op, compute, propagate=_any_along(axis), alignment="rows")


@decodes("hivm.hir.vflip")
def _flip(decoder: Decoder, op: Op) -> Step:
    return moving(decoder, op, partial(np.flip, axis=_axis(op, "flip_axis")))


@decodes("hivm.hir.vgather")
def _gather(decoder: Decoder, op: Op) -> Step:
    """A position outside the table reads whatever lies there, which NaN or -1 stands for."""
    axis, junk = _axis(op, "gather_axis"), np.nan if op["dst"].element.is_float else -1

    def take(table: Array, positions: Array, outside: Any = junk) -> Any:
        inside = (positions >= 0) & (positions < table.shape[axis])
        taken = np.take_along_axis(table, np.where(inside, positions, 0), axis)
        return taken if inside.all() else np.where(inside, taken, np.array(outside, table.dtype))

    def take_inside(table: Array, positions: Array) -> Any:
        length = table.shape[axis]
        if (outside := positions[(positions < 0) | (positions >= length)]).size:
            index = outside[0] - length if outside[0] < 0 else outside[0]  # as the author gave it
            raise AccessError(
                f"out of bounds: index {index} is outside an axis of size {length}", op.loc
            )
        return np.take_along_axis(table, positions, axis)

    def propagate(marks: list[Any], data: list[Any]) -> Any:
        return np.maximum(take(marks[0], data[1], 0), marks[1])

    compute = take_inside if tile.CHECKED in op.attrs else take
    return vector_instruction(decoder, op, compute, propagate=propagate)


@CUSTOM.register(tile.HISTOGRAM.name)
def _histogram(decoder: Decoder, op: Op) -> Step:
    """Values outside the bins are not counted."""
    bins = op["dst"].shaped.shape[0] or 0

    def compute(x: Array) -> Any:
        rows = x.reshape(len(x), -1).astype(np.int64)
        return np.stack([np.bincount(r[(r >= 0) & (r < bins)], minlength=bins) for r in rows])

    return vector_instruction(decoder, op, compute, propagate=_any_along(1))


@CUSTOM.register(tile.COMPARE_AND_SWAP.name)
def _compare_and_swap(decoder: Decoder, op: Op) -> Step:
    def bind(expected: Ref, new: Ref, target: Ref) -> tuple[list[Any], list[Any]]:
        return [access_of(expected), access_of(new)], [access_of(target)]

    def swap(old: Array, pairs: Array) -> Any:
        return np.where(old == pairs[..., 0], pairs[..., 1], old)

    instruction = Instruction(
        op,
        "MTE3",
        bind,
        lambda *pair: np.stack(np.broadcast_arrays(*pair), -1),
        propagate=lambda marks, _: np.maximum(marks[0], marks[1]),
        transfer=True,
        atomic=swap,
    )
    return issuing(decoder, instruction, op.operands)
