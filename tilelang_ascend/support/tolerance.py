"""How far a right kernel may be from its reference.

The allowance follows from the types that the traced kernel rounds to, the length of its longest
axis, and how much the reference itself moves when its inputs move by one such rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from ..ir.core import Op, Value
from ..ir.numerics import Array, DType, is_float, is_narrow_float
from ..runtime.program import Program

float_limits: Callable[[DType], Any] = ml_dtypes.finfo
_FLOAT32 = 2.0**-24
_ROUNDINGS = 4  # that one value may plausibly go through
_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93)
_ROUNDING_OPS = ("elemwise_unary", "elemwise_binary", "cast", "truncf", "addf", "subf", "mulf")


@dataclass(frozen=True)
class Precision:
    """Rounding errors: `relative` to each value, and `absolute`, for values near 1 that cancel."""

    relative: float
    absolute: float
    underflow: float
    narrow_accumulator: Op | None


def half_ulp(dtype: DType) -> float:
    return float(float_limits(dtype).eps) / 2 if is_float(dtype) else 0.0


def precision_of(program: Program, longest_axis: int, strict: bool) -> Precision:
    """With `strict`, a narrow sum that a loop carries earns no allowance: its error only grows."""
    stages = program._compiled.stages
    ops = stages["traced"]().walk() if "traced" in stages else []
    narrow = [
        op for op in ops if op.name.partition(".")[2] in _ROUNDING_OPS and _is_narrow(op.result)
    ]
    sums = [op for op in narrow if strict and _is_carried_sum(op)]
    parts = {source.op for op in sums for source in op.operands if len(source.users) == 1}
    counted = [op for op in narrow if op not in sums and op not in parts and not _is_stored(op)]
    shifted = [op for op in counted if _adds(op) and _has_number(op)]
    wide = _FLOAT32 * (2 + math.sqrt(longest_axis))
    errors = [
        max([wide, *(half_ulp(op.result.element.numpy) for op in x)]) for x in (counted, shifted)
    ]
    types = [np.dtype(np.float32), *(op.result.element.numpy for op in counted)]
    underflow = max(float(float_limits(dtype).smallest_subnormal) for dtype in types)
    return Precision(errors[0], errors[1], underflow, sums[0] if sums else None)


def _is_narrow(value: Value) -> bool:
    return is_narrow_float(value.element.numpy)


def _adds(op: Op) -> bool:
    return op.case("fun") in ("add", "sub") or op.name in ("arith.addf", "arith.subf")


def _has_number(op: Op) -> bool:
    return any(value.defined_by("linalg.fill", "arith.constant") for value in op.operands)


def _is_cast(op: Op) -> bool:
    return op.name in ("hfusion.cast", "arith.truncf", "arith.extf")


def _is_stored(op: Op) -> bool:
    """A cast for the store alone is the output's own rounding."""
    stores = ("bufferization.materialize_in_destination", "memref.store")
    return _is_cast(op) and all(user.name in stores for user in op.result.users)


def _is_carried_sum(op: Op) -> bool:
    total = op.operands[0].op if _is_cast(op) else op
    if total is None or not _adds(total) or all(u.name != "scf.yield" for u in op.result.users):
        return False
    sources = [v.op.operands[0] if v.op and _is_cast(v.op) else v for v in total.operands]
    return any(v.op is None and v.block.op.name in ("scf.for", "scf.while") for v in sources)


def widened(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.astype(np.float64) if is_float(value.dtype) else value.copy()
    return value


def sensitivity(
    reference: Callable[[list[Any]], list[Array]],
    inputs: list[Any],
    expected: list[Array],
    precision: Precision,
) -> list[Array]:
    """How far each expected element moves when the inputs move by a few roundings."""
    moved = [np.zeros(np.shape(array)) for array in expected]
    for multiplier in _MULTIPLIERS:
        nudged = [_nudged(x, multiplier, _ROUNDINGS * precision.relative) for x in inputs]
        for total, exact, other in zip(moved, expected, reference(nudged)):
            change = np.abs(np.asarray(other, np.float64) - np.asarray(exact, np.float64))
            np.maximum(total, np.where(np.isfinite(change), change, 0), out=total)
    return moved


def _nudged(value: Any, multiplier: int, amount: float) -> Any:
    """Equal values move together, so ties stay ties."""
    value = widened(value)
    if not (isinstance(value, np.ndarray) and is_float(value.dtype)):
        return value
    mixed = value.reshape(-1).view(np.uint64)
    for _ in range(2):
        mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(multiplier)
    return value * (1 + amount * (mixed / 2.0**63 - 1)).reshape(value.shape)


def _typical(array: Any) -> float:
    sizes = np.abs(np.asarray(array, np.float64))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if sizes.size else 0.0


def allowance(
    expected: Array, dtype: DType, inputs: Sequence[Any], precision: Precision, moved: Array | None
) -> Array:
    """For an output of `dtype`. `moved` is `None` against eager mode, which rounds too."""
    if not is_float(dtype):
        return np.zeros(expected.shape) if moved is None else np.ceil(moved)
    size = np.abs(expected.astype(np.float64))
    size = np.where(np.isfinite(size), size, 0)
    floats = [x for x in inputs if isinstance(x, np.ndarray) and is_float(x.dtype)]
    scale = max([_typical(x) for x in (size, *floats)])
    floor = _ROUNDINGS * (precision.absolute * scale + precision.underflow * (1 + scale))
    floor += float(float_limits(dtype).smallest_subnormal)
    relative = _ROUNDINGS * precision.relative + half_ulp(dtype) * (2 if moved is None else 1)
    if moved is None:
        spread = _ROUNDINGS * (precision.relative * size.max(initial=0) + 4 * _FLOAT32 * scale**2)
    elif moved.size:  # a few probes can all miss one element, but not its neighbours too
        nearby = np.maximum(moved.mean(-1, keepdims=True) if moved.ndim else 0, np.median(moved))
        spread = _ROUNDINGS * np.maximum(moved, nearby)
    else:
        spread = moved
    return np.asarray(floor + relative * size + spread)


def wrong_elements(found: Array, expected: Array, allowed: Array) -> Array:
    if not is_float(found.dtype):
        if expected.dtype.kind in "iu":  # integers wrap
            expected = expected.astype(found.dtype)
        gap = np.abs(found.astype(np.float64) - expected.astype(np.float64))
        return np.asarray((found != expected) & ((allowed == 0) | ~(gap <= allowed)))
    a, b = found.astype(np.float64), expected.astype(np.float64)
    edge = (b + np.sign(b) * allowed).astype(np.float32).astype(found.dtype).astype(np.float64)
    overflowed = (a == edge) | (np.isnan(a) & np.isnan(edge))
    return np.asarray(~((a == b) | (np.abs(a - b) <= allowed) | (overflowed & ~np.isfinite(a))))
