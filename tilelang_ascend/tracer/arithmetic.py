"""Python's operators on traced values."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ..errors import CompileError
from ..ir.core import Value
from ..ir.elementwise import COMPARISONS
from ..ir.folding import compare
from ..ir.index import Index, maximum, minimum, product
from ..ir.numerics import DType, is_float, is_narrow_float
from ..ir.shapes import shape_of
from ..ir.types import scalar_for
from ..lang import dtypes
from . import coercion
from .coercion import aligned, as_index, as_tile, kind_of, to_dtype
from .values import Int, Tile, builder, describe, integer

_TABLE_NAMES = {"truediv": "div", "lshift": "shl", "rshift": "shr", "invert": "not"}
_ON_BOOLS = {"add": "or", "max": "or", "mul": "and", "min": "and"}
_BITWISE = ("and", "or", "xor", "not", "shl", "shr")
_SIGNLESS = ("add", "sub", "mul", "and", "or", "xor", "not", "eq", "ne")
_LARGEST_UNROLLED_POWER = 8
_ON_INDICES: dict[str, Callable[..., Index]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "neg": operator.neg,
    "not": lambda a: -a - 1,
    "abs": lambda a: maximum(a, -a),
    "max": maximum,
    "min": minimum,
}


def compute(
    build: Callable[..., Value],
    *operands: Any,
    floating: bool = False,
    wide: bool = False,
    signless: bool = False,
) -> Tile:
    """Promote and broadcast `operands`, then `build`. `wide` rounds once, after several ops.
    A `signless` op gives the same bits for signed and for unsigned integers."""
    kinds = [kind_of(operand) for operand in operands]
    dtype = dtypes.promote(*kinds)
    dtype = dtypes.floating(dtype) if floating else dtype
    work = dtype if signless and dtype.kind == "u" else dtypes.working(dtype)
    work = dtypes.float32 if wide and is_narrow_float(dtype) else work
    values = [to_dtype(Tile(to_dtype(operand, dtype), dtype), work) for operand in operands]
    result = build(*aligned(values))
    if result.element is not scalar_for(work):
        return Tile(result, result.element.numpy)
    weak = is_float(dtype) and all(isinstance(kind, type) for kind in kinds)
    return Tile(to_dtype(Tile(result, work), dtype), dtype, weak)


def operate(name: str, *operands: Any) -> Any:
    """`name` is that of Python's operator, or `max` or `min`."""
    name = _TABLE_NAMES.get(name, name)
    if name in ("eq", "ne") and any(x is None or isinstance(x, str) for x in operands):
        return name == "ne"
    if name == "matmul":
        return matmul(*map(as_tile, operands))
    if name == "pos":
        return operands[0]
    if all(isinstance(x, Int) or type(x) in (int, bool) for x in operands) and name != "div":
        return _on_integers(name, [as_index(x) for x in operands])
    dtype = dtypes.promote(*map(kind_of, operands))
    if name in _BITWISE and is_float(dtype):
        raise CompileError(f"bitwise operators need integers or bools, not {dtype}")
    if dtype == dtypes.bool_:
        return _on_bools(name, operands)
    if name == "pow":
        return _power(operands[0], operands[1], dtype)
    b = builder()
    if name in ("floordiv", "mod"):
        return compute(lambda x, y: _floored(x, y)[name == "mod"], *operands, wide=True)
    if name in ("shl", "shr") and dtype == dtypes.uint32 and _is_short_shift(operands[1]):
        kept = 2**32 - 1 >> operands[1] * (name == "shr")  # this spares the Vector unit int64
        shifted = b.with_number(name, to_dtype(operands[0], dtype), operands[1])
        return Tile(b.with_number("and", shifted, kept), dtype)
    if name == "neg":
        return compute(lambda x: b.apply("mul", x, b.like(-1, x)), *operands)
    name = "absi" if name == "abs" and not is_float(dtype) else name
    return compute(
        lambda *xs: b.apply(name, *xs),
        *operands,
        floating=name == "div",
        signless=name in _SIGNLESS,
    )


def _is_short_shift(count: Any) -> bool:
    return type(count) is int and 0 <= count < 32


def _on_bools(name: str, operands: tuple[Any, ...]) -> Any:
    name = _ON_BOOLS.get(name, name)
    if name in ("and", "or", "xor", "not"):
        return compute(lambda *xs: builder().apply(name, *xs), *operands)
    if name in ("sub", "neg"):
        raise CompileError("bools cannot be negated or subtracted; use ~ or ^, or .astype()")
    if name == "abs":
        return as_tile(operands[0])
    wide = dtypes.int16 if name in COMPARISONS else dtypes.int8
    return operate(name, *(Tile(to_dtype(x, wide), wide) for x in operands))


def _on_integers(name: str, operands: list[Index]) -> Any:
    b = builder()
    if name in COMPARISONS:
        predicate = name if name in ("eq", "ne") else f"s{name}"
        known = compare(predicate, *operands)
        return Tile(b.compare(predicate, *operands), dtypes.bool_) if known is None else known
    if name in ("floordiv", "mod") and operands[1] == 0:
        raise CompileError("division by zero")
    if name in _ON_INDICES:
        return integer(_ON_INDICES[name](*operands))
    values = [b.index(index, scalar_for(dtypes.int64)) for index in operands]
    result = b.apply("powi" if name == "pow" else name, *values)
    return integer(as_index(Tile(result, dtypes.int64)))


def _floored(x: Value, y: Value) -> tuple[Value, Value]:
    """Python's quotient and remainder, from the device's, which round towards zero."""
    b = builder()
    zero, rest = b.like(0, x), b.apply("mod", x, y)
    signs_differ = b.apply("xor", b.apply("lt", rest, zero), b.apply("lt", y, zero))
    adjust = b.apply("and", b.apply("ne", rest, zero), signs_differ)
    quotient = b.apply("div", x, y)
    if x.element.is_float:
        exact = b.round(b.apply("div", b.apply("sub", x, rest), y), "rint")
        quotient = b.apply("select", b.apply("eq", y, zero), quotient, exact)
    return (
        b.apply("select", adjust, b.apply("sub", quotient, b.like(1, x)), quotient),
        b.apply("select", adjust, b.apply("add", rest, y), rest),
    )


def _power(base: Any, exponent: Any, dtype: DType) -> Tile:
    b = builder()

    def build(x: Value, y: Value) -> Value:
        if coercion.is_number(exponent) and exponent in range(1, _LARGEST_UNROLLED_POWER + 1):
            result = x
            for _ in range(int(exponent) - 1):
                result = b.apply("mul", result, x)
            return result
        if coercion.is_number(exponent) and exponent in (0.5, -0.5):
            return b.apply("sqrt" if exponent > 0 else "rsqrt", x)
        return b.apply("pow" if is_float(dtype) else "powi", x, y)

    return compute(build, base, exponent, wide=True)


def where(condition: Any, a: Any, b: Any) -> Tile:
    mask = to_dtype(condition, dtypes.bool_)
    return compute(
        lambda x, y: builder().apply("select", *aligned([mask, x, y])), a, b, signless=True
    )


def matmul(left: Tile, right: Tile) -> Tile:
    b, dtype = builder(), dtypes.matmul_type(left.dtype, right.dtype)
    rows = (1, *left.dims) if left.ndim == 1 else left.dims
    columns = (*right.dims, 1) if right.ndim == 1 else right.dims
    if not (rows and columns and coercion.could_match(rows[-1], columns[-2])):
        raise CompileError(
            f"cannot multiply shapes {describe(left.dims)} and {describe(right.dims)}: "
            "the inner sizes must be equal"
        )
    batch = coercion.common_shape([rows[:-2], columns[:-2]])
    x, y = b.reshape(left.value, rows), b.reshape(right.value, columns)
    if len(columns) == 2:
        x = b.reshape(x, (product(rows[:-1]), rows[-1]))
        y = coercion.fit(y, (rows[-1], columns[-1]))
    else:
        x, y = (
            b.reshape(coercion.fit(value, (*batch, *dims)), (product(batch), *dims))
            for value, dims in ((x, rows[-2:]), (y, (rows[-1], columns[-1])))
        )
    shape = (*batch, *left.dims[-2:-1], *shape_of(y)[-1:][: right.ndim - 1])
    return Tile(b.reshape(b.matmul(x, y), shape), dtype)
