"""What Python's own functions do with run-time values."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ir.numerics import is_float
from ..lang import dtypes
from . import by_hand, loops
from .arithmetic import operate
from .coercion import as_condition, as_index, to_dtype
from .functions import TABLE, astype, float_function
from .values import Array, Int, Tile, Traced, integer


def _int(value: Any) -> Any:
    if isinstance(value, Array) and is_float(value.dtype):
        value = astype(value, dtypes.int64)
    return integer(as_index(value))


def _float(value: Any) -> Tile:
    return Tile(to_dtype(value, dtypes.float32), dtypes.float32, weak=True)


def _bool(value: Any) -> Any:
    condition = as_condition(value)
    return condition if isinstance(condition, bool) else Tile(condition, dtypes.bool_)


def _extreme(name: str, *values: Any) -> Any:
    values = tuple(values[0]) if len(values) == 1 else values
    return functools.reduce(lambda a, b: operate(name, a, b), values)


def _math(name: str, value: Any) -> Any:
    if name in ("floor", "ceil"):
        return value if isinstance(value, Int) else _int(TABLE[name](value))
    return float_function(name, _float(value))


def _enumerate(loop: Any, start: Any = 0) -> Any:
    if not isinstance(loop, loops.Counted):
        return enumerate(loop, start)
    return loops.Counted(loop.count, lambda at: (start + integer(at), loop.item(at)))


_ON_TRACED: dict[Any, Callable[..., Any]] = {
    int: _int,
    float: _float,
    bool: _bool,
    range: loops.range_,
    len: lambda array: array.shape[0] if isinstance(array, Traced) else len(array),  # type: ignore[attr-defined]
    max: functools.partial(_extreme, "max"),
    min: functools.partial(_extreme, "min"),
    divmod: lambda a, b: (a // b, a % b),
    **{
        getattr(math, name): functools.partial(_math, name)
        for name in ("sqrt", "exp", "log", "tanh", "erf", "sin", "cos", "floor", "ceil")
    },
}
_ALWAYS: dict[Any, Callable[..., Any]] = {
    builtins.print: lambda *values: by_hand.show(values),
    enumerate: _enumerate,
}


def has_traced(value: Any) -> bool:
    nested = isinstance(value, tuple | list)
    return any(map(has_traced, value)) if nested else isinstance(value, Traced)


def replacement(function: Any, args: list[Any]) -> Callable[..., Any] | None:
    if getattr(type(function), "__hash__", None) is None:
        return None
    if isinstance(function, type) and issubclass(function, np.generic) and has_traced(args):
        return functools.partial(astype, dtype=dtypes.as_dtype(function))
    return _ALWAYS.get(function) or (_ON_TRACED.get(function) if has_traced(args) else None)
