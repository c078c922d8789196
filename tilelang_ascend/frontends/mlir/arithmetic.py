"""Reads the elementwise functions of `arith`, `math`, Linalg and HFusion."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...errors import CompileError
from ...ir.builders.decompose import DERIVED, bitcast, cast
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.dialects.arith import CASTS, FLOAT_PREDICATES, INTEGER_PREDICATES
from ...ir.elementwise import ELEMENTWISE
from ...ir.folding import fold
from ...ir.shapes import shape_of
from ...ir.types import I1, I8, I32, I64
from .translator import Translator, rule, tile_element

_UNSIGNED_SOURCES = ("arith.extui", "arith.uitofp", "arith.index_castui")
ON_TRUTH = {"add": "xor", "sub": "xor", "mul": "and", "max": "and", "min": "or"}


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
    if name not in DERIVED and name not in ELEMENTWISE:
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
    if name in DERIVED:
        return DERIVED[name](b, *values)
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
        folded = fold(op, operands, b)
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
