"""Elementwise maths. The body of a primitive is its eager meaning."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from ..ir import numerics
from ..ir.elementwise import ELEMENTWISE
from . import dtypes
from .dispatch import primitive
from .eager import cast, compute
from .tiles import Operand, Tile

_Whole = TypeVar("_Whole", int, Tile)

WHOLE_FUNCTIONS = {"floor": "floor", "ceil": "ceil", "round": "rint"}


def _of_floats(name: str, x: Operand) -> Tile:
    return compute(ELEMENTWISE[name].compute, x, floating=True)


def _to_whole(name: str, x: Operand) -> Tile:
    to_whole = numerics.TO_WHOLE[WHOLE_FUNCTIONS[name]]
    return compute(lambda v: to_whole(v) if numerics.is_float(v.dtype) else v, x)


@primitive
def exp(x: Operand) -> Tile:
    """e to the power `x`, with the shape of `x`. Floats keep their type; others give float32."""
    return _of_floats("exp", x)


@primitive
def exp2(x: Operand) -> Tile:
    """2 to the power `x`, with the shape of `x`. Floats keep their type; others give float32."""
    return _of_floats("exp2", x)


@primitive
def expm1(x: Operand) -> Tile:
    """`exp(x) - 1`, with the shape of `x`. Floats keep their type; others give float32."""
    return _of_floats("expm1", x)


@primitive
def log(x: Operand) -> Tile:
    """The natural log, with the shape of `x`. Floats keep their type; others give float32."""
    return _of_floats("log", x)


@primitive
def log2(x: Operand) -> Tile:
    """The log to base 2, with the shape of `x`. Floats keep their type; others give float32."""
    return _of_floats("log2", x)


@primitive
def log1p(x: Operand) -> Tile:
    """`log(1 + x)`, with the shape of `x`. Floats keep their type; others give float32."""
    return _of_floats("log1p", x)


@primitive
def sqrt(x: Operand) -> Tile:
    """The square root, with the shape of `x`. Floats keep their type; others give float32."""
    return _of_floats("sqrt", x)


@primitive
def rsqrt(x: Operand) -> Tile:
    """`1 / sqrt(x)`, with the shape of `x`. Floats keep their type; others give float32."""
    return _of_floats("rsqrt", x)


@primitive
def tanh(x: Operand) -> Tile:
    """The hyperbolic tangent, with the shape and type of `exp(x)`."""
    return _of_floats("tanh", x)


@primitive
def erf(x: Operand) -> Tile:
    """The error function, with the shape of `x`. Floats keep their type; others give float32."""
    return _of_floats("erf", x)


@primitive
def sin(x: Operand) -> Tile:
    """The sine, with the shape of `x`. Floats keep their type; others give float32."""
    return _of_floats("sin", x)


@primitive
def cos(x: Operand) -> Tile:
    """The cosine, with the shape of `x`. Floats keep their type; others give float32."""
    return _of_floats("cos", x)


@primitive
def floor(x: Operand) -> Tile:
    """Rounded down, with the shape and type of `x`."""
    return _to_whole("floor", x)


@primitive
def ceil(x: Operand) -> Tile:
    """Rounded up, with the shape and type of `x`."""
    return _to_whole("ceil", x)


@primitive
def round(x: Operand) -> Tile:
    """Rounded to the nearest whole number, ties to even, with the shape and type of `x`."""
    return _to_whole("round", x)


@primitive
def abs(x: Operand) -> Tile:
    """The magnitude, with the shape and type of `x`."""
    return compute(np.abs, x)


@primitive
def sign(x: Operand) -> Tile:
    """-1, 0 or 1, with the shape and type of `x`. NaN stays NaN."""
    return compute(lambda v: v if v.dtype == dtypes.bool_ else np.sign(v), x)


@primitive
def sigmoid(x: Operand) -> Tile:
    """`1 / (1 + exp(-x))`, with the shape and type of `exp`. It is rounded only once."""
    return compute(lambda v: 1 / (1 + np.exp(-v)), x, floating=True)


@primitive
def isnan(x: Operand) -> Tile:
    """Bools with the shape of `x`, which mark NaN."""
    return compute(np.not_equal, x, x)


@primitive
def isinf(x: Operand) -> Tile:
    """Bools with the shape of `x`, which mark infinity of either sign."""
    return compute(np.isinf, x)


@primitive
def isfinite(x: Operand) -> Tile:
    """Bools with the shape of `x`, which mark all but infinity and NaN."""
    return compute(np.isfinite, x)


@primitive
def maximum(a: Operand, b: Operand) -> Tile:
    """The larger of each pair, with the shape and type of `a + b`. NaN wins."""
    return compute(np.maximum, a, b)


@primitive
def minimum(a: Operand, b: Operand) -> Tile:
    """The smaller of each pair, with the shape and type of `a + b`. NaN wins."""
    return compute(np.minimum, a, b)


@primitive
def where(condition: Operand, a: Operand, b: Operand) -> Tile:
    """`a` where `condition` holds and `b` elsewhere. All three broadcast; the type is `a + b`'s."""
    return compute(lambda x, y: np.where(cast(condition, dtypes.bool_), x, y), a, b)


def clip(x: Tile, low: Operand | None = None, high: Operand | None = None) -> Tile:
    """`x` limited to `low` up to `high`, either of which may be `None`. They broadcast with `x`."""
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def cdiv(a: _Whole, b: _Whole | int) -> _Whole:
    """`a / b` rounded up, for integers or tiles of them, with the shape and type of `a // b`.

    It also works outside a kernel, on Python's integers.
    """
    if isinstance(b, int) and b > 0 and not hasattr(a, "dtype"):
        return (a + b - 1) // b  # the compiler can bound a size of this form
    return a // b + (a % b != 0)
