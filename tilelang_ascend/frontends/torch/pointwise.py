"""ATen's elementwise ops and factories."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ...ir.builders.decompose import DERIVED
from ...ir.elementwise import MATH_FUNCTIONS
from ...ir.numerics import DType
from ...lang import dtypes
from ...tracer import functions
from ...tracer.arithmetic import compute, operate, where
from ...tracer.values import Array, Int, builder
from .table import as_type, aten, working

_OPERATORS = {
    "mul": "mul", "neg": "neg", "abs": "abs", "pow": "pow", "remainder": "mod",
    "floor_divide": "floordiv", "maximum": "max", "minimum": "min", "bitwise_and": "and",
    "bitwise_or": "or", "bitwise_xor": "xor", "bitwise_not": "invert", "logical_and": "and",
    "logical_or": "or", "logical_xor": "xor", "logical_not": "invert",
    "bitwise_left_shift": "lshift", "bitwise_right_shift": "rshift",
}  # fmt: skip


def pointwise(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Enter an op whose tensors are all brought to the working type of its result."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        def entry(*args: Any, result: DType, **keywords: Any) -> Any:
            return function(*(as_type(x, working(result)) for x in args), **keywords)

        aten(*names)(entry)
        return function

    return register


def _primitive(name: str, *operands: Any) -> Any:
    return compute(lambda *values: builder().apply(name, *values), *operands)


def _derived(name: str, *operands: Any) -> Any:
    return compute(partial(DERIVED[name], builder()), *operands)


def _compare(name: str, a: Any, b: Any) -> Any:
    examples: list[Any] = [
        torch.empty((1,) * min(x.ndim, 1), dtype=getattr(torch, x.dtype.name))
        if isinstance(x, Array)
        else 0
        if isinstance(x, Int)
        else x
        for x in (a, b)
    ]
    dtype = dtypes.as_dtype(torch.result_type(*examples))
    return operate(name, as_type(a, dtype), as_type(b, dtype))


for _name in MATH_FUNCTIONS:
    pointwise(_name)(partial(_primitive, _name))
for _name, _operator in _OPERATORS.items():
    pointwise(_name)(partial(operate, _operator))
for _name, _mode in {"floor": "floor", "ceil": "ceil", "round": "rint", "trunc": "trunc"}.items():
    aten(_name)(partial(functions.to_whole, _mode))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    aten(_name)(partial(_compare, _name))
pointwise("fmod")(partial(_primitive, "mod"))
pointwise("sigmoid")(functions.sigmoid)
pointwise("reciprocal")(lambda x: 1 / x)
pointwise("cosh")(partial(_derived, "cosh"))
pointwise("sign")(lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype))
pointwise("leaky_relu")(lambda x, negative_slope=0.01: where(x > 0, x, x * negative_slope))
pointwise("fma")(lambda a, b, c: a * b + c)
pointwise("add")(lambda a, b, alpha=1: a + (b if alpha == 1 else b * alpha))
pointwise("sub")(lambda a, b, alpha=1: a - (b if alpha == 1 else b * alpha))
aten("relu")(lambda x: operate("max", x, 0))
aten("isnan")(functions.isnan)
aten("isinf")(lambda x: abs(x.astype(dtypes.float32)) == math.inf)


@pointwise("div", "true_divide")
def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "trunc":
        return functions.to_whole("trunc", _primitive("div", a, b))
    return a // b if rounding_mode else a / b


@pointwise("clamp")
def _clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else operate("max", x, min)
    return x if max is None else operate("min", x, max)


pointwise("hardtanh")(lambda x, min_val=-1, max_val=1: _clamp(x, min_val, max_val))


@pointwise("gelu")
def _gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "none":
        return 0.5 * x * (1 + _primitive("erf", x * math.sqrt(0.5)))
    return 0.5 * x * (1 + _primitive("tanh", math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


@pointwise("elu")
def _elu(x: Any, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    return operate("mul", where(x > 0, x, alpha * _primitive("expm1", x * input_scale)), scale)


@aten("where")
def _where(condition: Any, a: Any, b: Any, *, result: DType) -> Any:
    return where(condition, as_type(a, result), as_type(b, result))


@aten("full")
def _full(size: Any, fill_value: Any, *, result: DType) -> Any:
    return functions.full(tuple(size), fill_value, result)


@aten("full_like", "fill")
def _full_like(x: Array, fill_value: Any, *, result: DType) -> Any:
    return functions.full(x.shape, fill_value, result)


@aten("scalar_tensor")
def _scalar_tensor(value: Any, *, result: DType) -> Any:
    return functions.full((), value, result)


@aten("empty", "empty_strided", "empty_permuted")
def _empty(size: Any, arrangement: Any = None, *, result: DType) -> Any:
    return functions.full(tuple(size), 0, result)


@aten("arange")
def _arange(start: Any, end: Any = None, step: Any = 1, *, result: DType) -> Any:
    start, end = (0, start) if end is None else (start, end)
    whole = all(isinstance(x, int | Int) for x in (start, end, step))
    count = -((start - end) // step) if whole else math.ceil((float(end) - float(start)) / step)
    ramp = functions.arange(operate("max", count, 0), None).astype(working(result))
    ramp = ramp if step == 1 else ramp * step
    return ramp + start if isinstance(start, Int) or start else ramp
