"""Library routines that Triton kernels call, as `hivm.hir.custom` ops, and device assertions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...errors import CheckError
from ...ir import numerics
from ...ir.core import Op
from ...ir.numerics import Array
from ..machine.decoder import Decoder, Step
from ..machine.log import Instruction
from ..machine.refs import Ref, access_of
from .vector import CUSTOM, issuing, moving, vector_instruction

AXIS = "tile.axis"


def _any_along(axis: int) -> Any:
    return lambda marks, _: marks[0].max(axis, keepdims=True, initial=0)


def _sort(decoder: Decoder, op: Op) -> Step:
    axis, descending = op.attrs[AXIS] + 1, op.attrs["tile.descending"]

    def compute(x: Array) -> Any:
        return np.flip(np.sort(numerics.widened(x), axis), (axis,) if descending else ())

    return vector_instruction(decoder, op, compute, spread=_any_along(axis), alignment="rows")


def _flip(decoder: Decoder, op: Op) -> Step:
    return moving(decoder, op, lambda x: np.flip(x, op.attrs[AXIS] + 1))


def _gather(decoder: Decoder, op: Op) -> Step:
    axis = op.attrs[AXIS] + 1

    def take(x: Array, at: Array) -> Array:
        return np.take_along_axis(x, np.clip(at, 0, x.shape[axis] - 1).astype(np.intp), axis)

    def spread(marks: list[Any], data: list[Any]) -> Any:
        return np.maximum(marks[1], take(marks[0], data[1]))

    return vector_instruction(decoder, op, take, spread=spread, alignment="rows")


def _histogram(decoder: Decoder, op: Op) -> Step:
    """Values outside the bins are not counted."""
    bins = op["dst"].shaped.shape[0] or 0

    def compute(x: Array) -> Any:
        rows = x.reshape(len(x), -1).astype(np.int64)
        return np.stack([np.bincount(r[(r >= 0) & (r < bins)], minlength=bins) for r in rows])

    return vector_instruction(decoder, op, compute, spread=_any_along(1))


def _exponent(decoder: Decoder, op: Op) -> Step:
    """`ilogb`, in the type of its argument."""

    def compute(x: Array) -> Any:
        x = np.abs(numerics.widened(x))
        return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(x))

    return vector_instruction(decoder, op, compute)


def _assert(decoder: Decoder, op: Op) -> Step:
    """A failed assertion stops a device too, so it is raised whatever the checks are set to."""

    def compute(holds: Array) -> Any:
        if not holds.all():
            raise CheckError(f"device assertion failed: {op.attrs['prefix']}", op.loc)
        return ()

    def bind(holds: Any) -> tuple[list[Any], list[Any]]:
        return [access_of(holds) if type(holds) is Ref else np.asarray(holds)], []

    return issuing(decoder, Instruction(op, "S", bind, compute, alignment="any"), [op["src"]])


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
        spread=lambda marks, _: np.maximum(marks[0], marks[1]),
        transfer=True,
        atomic=swap,
    )
    return issuing(decoder, instruction, op.operands)


CUSTOM.update(
    sort_along=_sort,
    flip_along=_flip,
    gather_along=_gather,
    histogram=_histogram,
    ilogb=_exponent,
    device_assert=_assert,
    compare_and_swap=_compare_and_swap,
)
