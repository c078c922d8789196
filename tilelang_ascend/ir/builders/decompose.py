"""Elementwise functions that HFusion lacks, made of those in the core table.

maxu(%a, %b)    =>    select(xor(%a, sign) > xor(%b, sign), %a, %b)
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from ...errors import CompileError
from ..core import Value
from ..index import constant_of
from ..shapes import shape_of
from ..types import F32, I1, I8, I32, I64, Scalar
from .hfusion import TensorBuilder

Function = Callable[..., Value]


def filler(value: Value) -> Value | None:
    """The scalar that a tensor holds everywhere."""
    op = value.defined_by("linalg.fill")
    return op["src"] if op else None


def uniform(value: Value) -> int | float | None:
    return constant_of(filler(value) or value)


def cast(
    b: TensorBuilder, value: Value, to: Scalar, unsigned: bool = False, mode: str = ""
) -> Value:
    known = uniform(value)
    if known is not None and not mode and to.is_float and (known >= 0 or not unsigned):
        constant = b.constant(known, to)
        return b.fill(constant, shape_of(value)) if value.is_tensor else constant
    widened = value.defined_by("hfusion.cast")
    if (
        widened
        and (widened["src"].element, value.element) == (I32, I64)
        and not widened.case("cast")
    ):
        value, unsigned = (value, True) if unsigned else (widened["src"], False)
    return b.cast(value, to, mode, unsigned)


def _flip_sign(b: TensorBuilder, x: Value) -> Value:
    if x.element is I1:
        return b.cast(x, I8)
    return b.apply("xor", x, b.like(-(2 ** (x.element.bits - 1)), x))


def _unsigned(name: str) -> Function:
    return lambda b, x, y: b.apply(name, _flip_sign(b, x), _flip_sign(b, y))


def _pick(test: Function) -> Function:
    return lambda b, x, y: b.apply("select", test(b, x, y), x, y)


def _shift_in_zeros(b: TensorBuilder, x: Value, count: Value) -> Value:
    sign = b.like(-(2 ** (x.element.bits - 1)), x)
    copies = b.apply("shl", b.apply("shr", sign, count), b.like(1, x))
    return b.apply("and", b.apply("shr", x, count), b.apply("not", copies))


def _divide_unsigned(b: TensorBuilder, x: Value, y: Value) -> Value:
    if x.element.bits < 64:
        wide = I64 if x.element is I32 else I32
        return b.cast(b.apply("div", *(b.cast(v, wide, unsigned=True) for v in (x, y))), x.element)
    one, zero = b.like(1, x), b.like(0, x)
    guess = b.apply("shl", b.apply("div", _shift_in_zeros(b, x, one), y), one)
    guess = b.apply("select", b.apply("lt", y, zero), zero, guess)
    rest = b.apply("sub", x, b.apply("mul", guess, y))
    return b.apply("add", guess, b.apply("select", _unsigned("ge")(b, rest, y), one, zero))


def _remainder_unsigned(b: TensorBuilder, x: Value, y: Value) -> Value:
    return b.apply("sub", x, b.apply("mul", _divide_unsigned(b, x, y), y))


def _ceil_unsigned(b: TensorBuilder, x: Value, y: Value) -> Value:
    inexact = b.apply("ne", _remainder_unsigned(b, x, y), b.like(0, x))
    return b.apply("add", _divide_unsigned(b, x, y), b.cast(inexact, x.element))


def _rounded_division(up: bool) -> Function:
    def divide(b: TensorBuilder, x: Value, y: Value) -> Value:
        zero, rest = b.like(0, x), b.apply("mod", x, y)
        side = b.apply("ge" if up else "lt", b.apply("xor", rest, y), zero)
        step = b.cast(b.apply("and", b.apply("ne", rest, zero), side), x.element)
        return b.apply("add" if up else "sub", b.apply("div", x, y), step)

    return divide


def unless_nan(b: TensorBuilder, x: Value, other: Value) -> Value:
    known = uniform(x)
    if known is not None and not math.isnan(known):
        return x
    return b.apply("select", b.apply("eq", x, x), x, other)


def _ignoring_nan(name: str) -> Function:
    return lambda b, x, y: b.apply(name, unless_nan(b, x, y), unless_nan(b, y, x))


def bitcast(b: TensorBuilder, x: Value, to: Scalar) -> Value:
    if to.bits != x.element.bits:
        raise CompileError(f"a bitcast cannot turn {x.element} into {to}")
    if not x.is_tensor:
        return b.convert("arith.bitcast", x, to)
    return x if to is x.element else b.into_new("hfusion.bitcast", [x], shape_of(x), to)


def _copy_sign(b: TensorBuilder, x: Value, y: Value) -> Value:
    bits = bitcast(b, b.cast(y, F32), I32)
    size = b.apply("abs", x)
    return b.apply("select", b.apply("lt", bits, b.like(0, bits)), _negate(b, size), size)


def _negate(b: TensorBuilder, x: Value) -> Value:
    return b.apply("mul", x, b.like(-1, x))


def floored_remainder(b: TensorBuilder, x: Value, y: Value) -> Value:
    """With the sign of the divisor, as in Python."""
    rest, zero = b.apply("mod", x, y), b.like(0, x)
    opposite = b.apply("xor", b.apply("lt", rest, zero), b.apply("lt", y, zero))
    wraps = b.apply("and", opposite, b.apply("ne", rest, zero))
    return b.apply("select", wraps, b.apply("add", rest, y), rest)


def _cosh(b: TensorBuilder, x: Value) -> Value:
    half = b.apply("exp", b.apply("sub", b.apply("abs", x), b.like(math.log(2), x)))
    return b.apply("add", half, b.apply("div", b.like(0.25, x), half))


def _hypotenuse(b: TensorBuilder, *sides: Value) -> Value:
    sizes = [b.apply("abs", b.cast(side, F32)) for side in sides]
    tiny, huge = (b.like(limit, sizes[0]) for limit in (2.0**-126, 2.0**126))
    scale = b.apply("min", functools.reduce(functools.partial(b.apply, "max"), sizes, tiny), huge)
    squares = [b.apply("mul", part, part) for part in (b.apply("div", x, scale) for x in sizes)]
    total = functools.reduce(functools.partial(b.apply, "add"), squares)
    return b.cast(b.apply("mul", b.apply("sqrt", total), scale), sides[0].element)


def _cube_root(b: TensorBuilder, x: Value) -> Value:
    return _copy_sign(b, b.apply("pow", b.apply("abs", x), b.like(1 / 3, x)), x)


def _power(b: TensorBuilder, x: Value, y: Value) -> Value:
    exponent = uniform(y)
    if exponent in (2, 3):
        square = b.apply("mul", x, x)
        return square if exponent == 2 else b.apply("mul", square, x)
    return b.apply("pow", x, cast(b, y, x.element))


def _rounding(mode: str) -> Function:
    return lambda b, x: b.round(x, mode)


def _size_is(test: str) -> Function:
    return lambda b, x: b.apply(test, b.apply("abs", x), b.like(math.inf, x))


DERIVED: dict[str, Function] = {
    "neg": _negate,
    "square": lambda b, x: b.apply("mul", x, x),
    "cosh": _cosh,
    "cbrt": _cube_root,
    "hypot": _hypotenuse,
    "pow": _power,
    "copysign": _copy_sign,
    "ldexp": lambda b, x, y: b.apply("mul", x, b.apply("exp2", cast(b, y, x.element))),
    "fma": lambda b, x, y, z: b.apply("add", b.apply("mul", x, y), z),
    "maxnum": _ignoring_nan("max"),
    "minnum": _ignoring_nan("min"),
    "maxu": _pick(_unsigned("gt")),
    "minu": _pick(_unsigned("lt")),
    "shru": _shift_in_zeros,
    "divu": _divide_unsigned,
    "modu": _remainder_unsigned,
    "ceildivu": _ceil_unsigned,
    "ceildiv": _rounded_division(up=True),
    "floordiv": _rounded_division(up=False),
    "isnan": lambda b, x: b.apply("ne", x, x),
    "isinf": _size_is("eq"),
    "isfinite": _size_is("lt"),
    **{mode: _rounding(mode) for mode in ("floor", "ceil", "round", "rint", "trunc")},
    **{f"u{name}": _unsigned(name) for name in ("lt", "le", "gt", "ge")},
}
