"""What Python's own functions do with run-time values."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..lang import dtypes
from . import by_hand, loops, scalars
from .arithmetic import operate
from .coercion import as_index, fail_unless, kind_of
from .functions import astype, float_function
from .outside import native
from .scalars import as_float, as_int
from .values import ACTIVE, Array, Traced, integer


def _extreme(name: str, *values: Any) -> Any:
    pair = scalars.extreme if ACTIVE.get().python else operate
    return functools.reduce(functools.partial(pair, name), values if values[1:] else values[0])


def _math(name: str, value: Any) -> Any:
    value = as_float(value)
    if name in _OUTSIDE_DOMAIN:
        fail_unless(
            _OUTSIDE_DOMAIN[name](value) ^ True, f"math.{name} is not defined for this number"
        )
    return float_function(name, value)


def _enumerate(loop: Any, start: Any = 0) -> Any:
    if not isinstance(loop, loops.Counted):
        return ((start + at, item) for at, item in enumerate(native.as_is(loop)))
    return loops.Counted(loop.count, lambda at: (start + integer(at), loop.item(at)))


def stand_in(value: Any) -> Any:
    """A value of the type that Python would hold here, for questions about that type."""
    if not isinstance(value, Traced):
        return value
    kind = kind_of(value)
    if isinstance(kind, type):
        return kind()
    return np.zeros(1, kind) if getattr(value, "ndim", 0) else kind.type(0)


def _length(value: Any) -> Any:
    return value.shape[0] if isinstance(value, Array) and value.ndim else len(value)


def _is_instance(value: Any, kinds: Any) -> bool:
    return isinstance(stand_in(value), native.as_is(kinds))


def _round(value: Any, digits: Any = None) -> Any:
    return as_int(value, "rint") if digits is None else round(float(value), digits)


_OUTSIDE_DOMAIN: dict[str, Callable[[Any], Any]] = {
    "sqrt": lambda x: x < 0,
    **dict.fromkeys(("log", "log2"), lambda x: x <= 0),
    **dict.fromkeys(("sin", "cos"), lambda x: abs(x) == math.inf),
}
# For a run-time value itself, as any argument.
_ON_SCALARS: dict[Any, Callable[..., Any]] = {
    int: lambda value: as_int(value),
    float: as_float,
    bool: scalars.as_bool,
    round: _round,
    range: loops.range_,
    len: _length,
    divmod: lambda a, b: (a // b, a % b),
    operator.index: lambda value: integer(as_index(value)),
    isinstance: _is_instance,
    type: lambda value: type(stand_in(value)),
    **dict.fromkeys((repr, ascii, id), Traced._refuse),
    **{
        getattr(math, name): functools.partial(_math, name)
        for name in ("sqrt", "exp", "log", "log2", "tanh", "erf", "sin", "cos")
    },
    **{
        getattr(math, name): functools.partial(as_int, rounding=name)
        for name in ("floor", "ceil", "trunc")
    },
    math.pow: lambda x, y: as_float(x) ** as_float(y),
    math.fabs: lambda x: abs(as_float(x)),
    math.isnan: lambda x: as_float(x) != as_float(x),
    math.isinf: lambda x: abs(as_float(x)) == math.inf,
    math.isfinite: lambda x: abs(as_float(x)) < math.inf,
}
# For a sequence that holds one, too.
_ON_SEQUENCES: dict[Any, Callable[..., Any]] = {
    max: functools.partial(_extreme, "max"),
    min: functools.partial(_extreme, "min"),
    any: scalars.any_of,
    all: scalars.all_of,
}
_ALWAYS: dict[Any, Callable[..., Any]] = {
    builtins.print: lambda *values: by_hand.show(native.as_is(values)),
    enumerate: _enumerate,
}


def has_traced(value: Any) -> bool:
    nested = isinstance(value, tuple | list)
    return any(map(has_traced, value)) if nested else isinstance(value, Traced)


def replacement(function: Any, args: list[Any], keywords: Any) -> Callable[..., Any] | None:
    if getattr(type(function), "__hash__", None) is None:
        return None
    if function in _ON_SEQUENCES and not keywords:
        if len(args) == 1 and isinstance(args[0], Iterator):
            return functools.partial(_on_iterator, function)
        return _on_items(function) if has_traced(args) else None
    if not any(isinstance(arg, Traced) for arg in args):
        return _ALWAYS.get(function)
    if isinstance(function, type) and issubclass(function, np.generic):
        return functools.partial(astype, dtype=dtypes.as_dtype(function))
    return _ALWAYS.get(function) or _ON_SCALARS.get(function)


def _on_items(function: Any) -> Callable[..., Any]:
    return lambda *args: _ON_SEQUENCES[function](*native.as_is(args))


def _on_iterator(function: Any, items: Iterator[Any]) -> Any:
    if function in (any, all):  # these stop as soon as they can
        return _ON_SEQUENCES[function](native.as_is(items))
    listed = native.natively(list, items)
    return _on_items(function)(listed) if has_traced(listed) else native.natively(function, listed)
