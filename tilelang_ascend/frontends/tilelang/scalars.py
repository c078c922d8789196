"""TileLang's scalar functions. They take run-time values, numbers and symbolic sizes alike."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from ...ir import numerics
from ...ir.elementwise import ELEMENTWISE, MATH_FUNCTIONS
from ...ir.types import scalar_for
from ...lang import dtypes, eager
from ...tracer import functions
from ...tracer.arithmetic import compute, operate
from ...tracer.coercion import as_tile
from ...tracer.python_builtins import has_traced
from ...tracer.values import Int, Tile, Traced, builder
from .buffers import as_number, converted
from .interpreter import if_then_else
from .parallel import Linear
from .state import Table
from .symbols import DataType, Symbolic, element_type, type_name


def _lifted(name: str, on_numbers: Callable[..., Any], traced: Callable[..., Any]) -> Any:
    def function(*values: Any) -> Any:
        if any(isinstance(value, Symbolic) for value in values):
            return Symbolic(name, function, *values)
        return traced(*values) if has_traced(values) else on_numbers(*values)

    return function


def cast(value: Any, dtype: Any) -> Any:
    element = element_type(dtype)
    counts = element.kind == "i" and element.itemsize >= 4 and type_name(dtype)[0] == "i"
    if isinstance(value, Symbolic) or (counts and isinstance(value, Int | Linear)):
        return value
    if isinstance(value, Traced):
        tile = Tile(converted(value, element), element)
        return tile if tile.ndim else as_number(tile, type_name(dtype))
    if element.kind in "iu":
        return int(value)
    return eager.cast(float(value), element)[()] if element.kind != "b" else bool(value)


class ScalarType(DataType):
    """`T.float32`: a type's name, the annotation of a scalar parameter, and a cast."""

    def __call__(self, value: Any = None) -> Any:
        return self if value is None else cast(value, self)


def ceildiv(a: Any, b: Any) -> Any:
    return (a + b - 1) // b


def _limit(dtype: Any, largest: bool) -> Any:
    element = element_type(dtype)
    describe: Any = ml_dtypes.finfo if numerics.is_float(element) else np.iinfo
    limits = describe(type_name(dtype))
    return cast(limits.max if largest else limits.min, dtype)


def reinterpret(dtype: Any, value: Any) -> Any:
    element = element_type(dtype)
    whole = isinstance(value, Int | int)
    source = np.dtype(f"i{element.itemsize}") if whole else as_tile(value).dtype
    b, bits = builder(), converted(value, source)
    target = scalar_for(element)
    if bits.is_tensor:
        return Tile(b.into_new("hfusion.bitcast", [bits], Tile(bits, source).dims, target), element)
    return as_number(Tile(b.convert("arith.bitcast", bits, target), element), type_name(dtype))


def _truncdiv(a: Any, b: Any) -> Any:
    return (
        if_then_else((a < 0) != (b < 0), -(-a // b), a // b) if has_traced([a, b]) else int(a / b)
    )


def _logical(function: Any, *tests: Any) -> Any:
    truths = [functions.astype(x, dtypes.bool_) if has_traced(x) else bool(x) for x in tests]
    return functools.reduce(function, truths)


def _entry(name: str) -> Any:
    def traced(*values: Any) -> Tile:
        return compute(functools.partial(builder().apply, name), *values, floating=True)

    return _lifted(name, lambda *xs: float(ELEMENTWISE[name].compute(*map(np.float64, xs))), traced)


def _extreme(name: str, on_numbers: Any) -> Any:
    pair = _lifted(name, on_numbers, functools.partial(operate, name))
    return lambda *values: functools.reduce(pair, values)


def _rounding(name: str, on_numbers: Any, mode: str) -> Any:
    return _lifted(name, lambda x: float(on_numbers(x)), lambda x: functions.to_whole(mode, x))


_OPERATORS = {
    "floordiv": "floordiv", "floormod": "mod", "indexdiv": "floordiv", "indexmod": "mod",
    "FloorDiv": "floordiv", "FloorMod": "mod", "Add": "add", "Sub": "sub", "Mul": "mul",
    "EQ": "eq", "NE": "ne", "LT": "lt", "LE": "le", "GT": "gt", "GE": "ge", "abs": "abs",
    "bitwise_and": "and_", "bitwise_or": "or_", "bitwise_xor": "xor", "bitwise_not": "invert",
    "shift_left": "lshift", "shift_right": "rshift", "pow": "pow", "power": "pow",
}  # fmt: skip
minimum, maximum = _extreme("min", min), _extreme("max", max)

FUNCTIONS: Table = {
    **{name: _entry(name) for name in MATH_FUNCTIONS},
    **{name: getattr(operator, function) for name, function in _OPERATORS.items()},
    **dict.fromkeys(("min", "Min"), minimum),
    **dict.fromkeys(("max", "Max"), maximum),
    **dict.fromkeys(("if_then_else", "Select"), if_then_else),
    **dict.fromkeys(("And", "all"), functools.partial(_logical, operator.and_)),
    **dict.fromkeys(("Or", "any"), functools.partial(_logical, operator.or_)),
    **dict.fromkeys(("round", "nearbyint"), _rounding("round", round, "rint")),
    **dict.fromkeys(("Cast", "IntImm", "FloatImm"), lambda dtype, value: cast(value, dtype)),
    "Not": lambda test: _logical(operator.xor, test, True),
    "cast": cast,
    "ceildiv": ceildiv,
    "truncdiv": _truncdiv,
    "truncmod": lambda a, b: a - _truncdiv(a, b) * b,
    "floor": _rounding("floor", math.floor, "floor"),
    "ceil": _rounding("ceil", math.ceil, "ceil"),
    "trunc": _rounding("trunc", math.trunc, "trunc"),
    "sigmoid": _lifted("sigmoid", lambda x: 1 / (1 + math.exp(-x)), functions.sigmoid),
    "clamp": lambda x, low, high: minimum(maximum(x, low), high),
    "copysign": lambda x, sign: if_then_else(sign < 0, -abs(x), abs(x)),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
    "infinity": lambda dtype: math.inf,
    "max_value": functools.partial(_limit, largest=True),
    "min_value": functools.partial(_limit, largest=False),
    "reinterpret": reinterpret,
    "likely": lambda test: test,
}
