"""Elementwise functions of `arith`, `math`, Linalg and HFusion, from the few in the core table.

arith.maxui %a, %b : tensor    =>    select(xor(%a, sign) > xor(%b, sign), %a, %b)
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ...errors import CompileError
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.dialects.arith import CASTS, FLOAT_PREDICATES, INTEGER_PREDICATES
from ...ir.elementwise import ELEMENTWISE
from ...ir.index import constant_of
from ...ir.shapes import shape_of
from ...ir.types import F32, I1, I8, I32, I64, Scalar
from .folding import fold
from .translator import Translator, rule, tile_element

Function = Callable[..., Value]
_UNSIGNED_SOURCES = ("arith.extui", "arith.uitofp", "arith.index_castui")
ON_TRUTH = {"add": "xor", "sub": "xor", "mul": "and", "max": "and", "min": "or"}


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


def _whole(mode: str) -> Function:
    return lambda b, x: b.whole(x, mode)


def _size_is(test: str) -> Function:
    return lambda b, x: b.apply(test, b.apply("abs", x), b.like(math.inf, x))


_DERIVED: dict[str, Function] = {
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
    **{mode: _whole(mode) for mode in ("floor", "ceil", "round", "rint", "trunc")},
    **{f"u{name}": _unsigned(name) for name in ("lt", "le", "gt", "ge")},
}

# What each dialect calls a function, less the dialect's own name.
_SPELLINGS = {
    "add": "addf addi", "sub": "subf subi", "mul": "mulf muli", "div": "divf divsi",
    "mod": "remf remsi", "max": "maximumf maxsi max_signed maxf",
    "min": "minimumf minsi min_signed minf", "and": "andi vand", "or": "ori vor",
    "xor": "xori vxor", "not": "vnot", "shl": "shli", "shr": "shrsi", "shru": "shrui",
    "pow": "powf fpowi", "powi": "ipowi", "abs": "absf", "neg": "negf", "rec": "reciprocal",
    "maxnum": "maxnumf", "minnum": "minnumf", "maxu": "maxui max_unsigned",
    "minu": "minui min_unsigned", "divu": "divui div_unsigned", "modu": "remui modui",
    "ceildiv": "ceildivsi", "ceildivu": "ceildivui", "floordiv": "floordivsi",
    "rint": "roundeven",
}  # fmt: skip
_NAMES = {spelling: name for name, all_ in _SPELLINGS.items() for spelling in all_.split()}


def function_named(spelling: str) -> str:
    name = _NAMES.get(spelling, spelling)
    if name not in _DERIVED and name not in ELEMENTWISE:
        raise CompileError(f"the elementwise function `{spelling}` is not supported")
    return name


def alike(b: TensorBuilder, operands: Sequence[Value]) -> list[Value]:
    """Spread the scalars among `operands` over the shape of the tensors."""
    tensors = [value for value in operands if value.is_tensor]
    if not tensors:
        return list(operands)
    for other in tensors:
        a, c = tensors[0].shaped.shape, other.shaped.shape
        if len(a) != len(c) or any(x != y and None not in (x, y) for x, y in zip(a, c)):
            raise CompileError(f"this op mixes {tensors[0].type} and {other.type}")
    shape = shape_of(tensors[0])
    return [x if x.is_tensor else b.fill(cast(b, x, tile_element(x.type)), shape) for x in operands]


def compute(b: TensorBuilder, name: str, *operands: Value) -> Value:
    """The function `name` of tensors of one shape, or scalars."""
    values = alike(b, operands)
    element = values[-1].element
    if element is I1:
        name = ON_TRUTH.get(name, name)
    if not element.is_float and name == "abs":
        name = "absi"
    if name in _DERIVED:
        return _DERIVED[name](b, *values)
    entry = ELEMENTWISE[name]
    only = entry.on_integers if element.is_float else entry.on_floats
    fits = not only or (entry.on_floats and entry.on_integers)
    if (
        not fits
        or len(values) != entry.arity
        or any(x.element is not element for x in values[name == "select" :])
    ):
        raise CompileError(f"`{name}` does not take {', '.join(str(x.element) for x in values)}")
    return b.apply(name, *values)


def _compare_floats(b: TensorBuilder, predicate: str, x: Value, y: Value) -> Value:
    if predicate == "false":
        return b.apply("lt", x, x)
    if predicate == "une":
        return b.apply("ne", x, y)
    if predicate == "one":
        return b.apply("or", b.apply("lt", x, y), b.apply("gt", x, y))
    if predicate == "ord":
        return b.apply("and", b.apply("eq", x, x), b.apply("eq", y, y))
    if predicate[0] == "o":
        return b.apply(predicate[1:], x, y)
    opposite = {"ueq": "one", "ugt": "ole", "uge": "olt", "ult": "oge", "ule": "ogt", "uno": "ord"}
    return b.apply("not", _compare_floats(b, opposite.get(predicate, "false"), x, y))


def _convert(b: TensorBuilder, op: Op, value: Value) -> Value:
    to, kind = tile_element(op.result.type), op.name.partition(".")[2]
    if kind == "bitcast":
        return bitcast(b, value, to)
    if to is I1 and kind == "trunci":
        value = b.apply("and", value, b.like(1, value))
    if value.element is I1 and op.name not in _UNSIGNED_SOURCES:
        return b.apply("sub", b.like(0, wide := b.cast(value, to)), wide)
    if kind == "fptoui" and to.bits < 64:
        value = b.cast(value, I64 if to is I32 else I32)
    return cast(b, value, to, op.name in _UNSIGNED_SOURCES)


def evaluate(b: TensorBuilder, op: Op, operands: Sequence[Value]) -> Value:
    """An `arith` or `math` op on new operands, which may be tensors where the old were scalars."""
    kind = op.name.partition(".")[2]
    if not any(value.is_tensor for value in operands):
        folded = fold(b, op, operands)
        if folded is not None:
            return folded
        if op.name not in _ONLY_DERIVED:
            return b.insert(op.clone(dict(zip(op.operands, operands)))).result
    if op.name in CASTS.split():
        return _convert(b, op, operands[0])
    if kind == "cmpf":
        return _compare_floats(b, FLOAT_PREDICATES[op.attrs["predicate"]], *alike(b, operands))
    if kind == "cmpi":
        predicate = INTEGER_PREDICATES[op.attrs["predicate"]]
        if operands[0].element is I1:  # as a signed number, true is -1
            operands = [
                b.cast(x, I8) for x in (operands[::-1] if predicate[0] == "s" else operands)
            ]
        return compute(b, predicate.removeprefix("s"), *operands)
    return compute(b, function_named(kind), *operands)


_ONLY_DERIVED = ("math.fma", "math.fpowi", "math.copysign", "math.cosh", "math.cbrt")
_OTHERS = (
    "arith.divui arith.remui arith.floordivsi arith.ceildivsi arith.ceildivui arith.minui "
    "arith.maxui arith.shrui arith.minnumf arith.maxnumf arith.negf math.floor math.ceil "
    "math.round math.roundeven math.trunc"
)
OPERATIONS = frozenset(
    [name for e in ELEMENTWISE.values() for name in (e.on_floats, e.on_integers) if name]
    + [*CASTS.split(), *_OTHERS.split(), *_ONLY_DERIVED]
)


@rule(*OPERATIONS)
def _operation(t: Translator, op: Op) -> Any:
    return evaluate(t.b, op, t.all(op.operands))


@rule("arith.mulsi_extended", "arith.mului_extended", "hfusion.mulext", "hfusion.mulextui")
def _wide_product(t: Translator, op: Op) -> list[Value]:
    b, element = t.b, op.result.element
    if element.bits > 32:
        raise CompileError(f"{op.name} is not supported on {element}")
    wide = b.apply("mul", *(b.cast(x, I64, unsigned="ui" in op.name) for x in t.all(op.operands)))
    return [b.cast(x, element) for x in (wide, b.apply("shr", wide, b.like(element.bits, wide)))]
