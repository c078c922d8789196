"""Making tiles, maths and reductions. Each body is the eager meaning."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..ir import numerics
from ..ir.elementwise import ELEMENTWISE
from . import dtypes
from .dispatch import primitive
from .eager import Span, as_shape, cast, compute, kind_of, tile_of

WHOLE_FUNCTIONS = {"floor": "floor", "ceil": "ceil", "round": "rint"}


@primitive
def zeros(shape: Any, dtype: Any = dtypes.float32) -> Any:
    """A tile of zeros. A size may be a span."""
    return full(shape, 0, dtype)


@primitive
def full(shape: Any, value: Any, dtype: Any = None) -> Any:
    """A tile that holds `value` everywhere."""
    dtype = dtypes.promote(kind_of(value)) if dtype is None else dtypes.as_dtype(dtype)
    return tile_of(np.full(as_shape(shape), cast(value, dtype), dtype))


def zeros_like(x: Any, dtype: Any = None) -> Any:
    """Zeros with the shape of `x`, and by default its type."""
    return zeros(x.shape, x.dtype if dtype is None else dtype)


def concatenate(tiles: Sequence[Any], axis: int = 0) -> Any:
    """The tiles side by side along `axis`."""
    shape, start = list(tiles[0].shape), 0
    shape[axis] = builtins.sum(part.shape[axis] for part in tiles)
    whole = zeros(shape, dtypes.promote(*(part.dtype for part in tiles)))
    for part in tiles:
        whole[(slice(None),) * (axis % len(shape)) + (Span(start, part.shape[axis], 0),)] = part
        start += part.shape[axis]
    return whole


@primitive
def arange(span: Any, stop: Any = None) -> Any:
    """The positions of a span, or 0 up to an integer, or `span` up to `stop`, as int32."""
    bounds = (span.start, span.stop) if isinstance(span, Span) else (span, stop)
    return tile_of(np.arange(*(int(b) for b in bounds if b is not None), dtype=np.int32))


def _named(name: str, doc: str, eager: Callable[..., Any]) -> Callable[..., Any]:
    eager.__name__ = eager.__qualname__ = name
    eager.__doc__ = doc
    return primitive(eager)


def _float_function(name: str) -> Callable[..., Any]:
    doc = f"Elementwise {name}. Integers give float32."
    return _named(name, doc, lambda x: compute(ELEMENTWISE[name].compute, x, floating=True))


def _whole_function(name: str) -> Callable[..., Any]:
    def eager(x: Any) -> Any:
        to_whole = numerics.TO_WHOLE[WHOLE_FUNCTIONS[name]]
        return compute(lambda v: to_whole(v) if numerics.is_float(v.dtype) else v, x)

    return _named(name, f"Elementwise {name}, in the same type; ties round to even.", eager)


exp = _float_function("exp")
log = _float_function("log")
sqrt = _float_function("sqrt")
rsqrt = _float_function("rsqrt")
tanh = _float_function("tanh")
erf = _float_function("erf")
sin = _float_function("sin")
cos = _float_function("cos")
floor, ceil, round = map(_whole_function, WHOLE_FUNCTIONS)


@primitive
def abs(x: Any) -> Any:
    """Elementwise magnitude."""
    return compute(np.abs, x)


@primitive
def sigmoid(x: Any) -> Any:
    """Elementwise `1 / (1 + exp(-x))`, computed in float32 and rounded once."""
    return compute(lambda v: 1 / (1 + np.exp(-v)), x, floating=True)


@primitive
def isnan(x: Any) -> Any:
    """A bool tile that marks NaN."""
    return compute(np.not_equal, x, x)


@primitive
def maximum(a: Any, b: Any) -> Any:
    """The larger of each pair; NaN wins."""
    return compute(np.maximum, a, b)


@primitive
def minimum(a: Any, b: Any) -> Any:
    """The smaller of each pair; NaN wins."""
    return compute(np.minimum, a, b)


@primitive
def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` where `condition` holds and `b` elsewhere."""
    return compute(lambda x, y: np.where(cast(condition, dtypes.bool_), x, y), a, b)


def clip(x: Any, low: Any = None, high: Any = None) -> Any:
    """`x` limited to the range from `low` to `high`; either may be `None`."""
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def _accumulated(x: Any) -> Any:
    return cast(x, dtypes.accumulator(dtypes.promote(kind_of(x))))


@primitive
def sum(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The sum, in float32 for floats and int32 for small integers."""
    wide = _accumulated(x)
    with np.errstate(all="ignore"):
        return tile_of(wide.sum(axis, wide.dtype, keepdims=keepdims))


@primitive
def mean(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The mean, in float32."""
    axes = range(np.ndim(x)) if axis is None else np.atleast_1d(axis)
    count = int(np.prod([np.shape(x)[a] for a in axes]))
    return sum(cast(x, dtypes.float32), axis, keepdims) / count


@primitive
def cumsum(x: Any, axis: int | None = None) -> Any:
    """Running sums along `axis`, in the type of `sum`."""
    wide = _accumulated(x)
    with np.errstate(all="ignore"):
        return tile_of(wide.cumsum(axis, wide.dtype))


def _extreme(name: str) -> Callable[..., Any]:
    def eager(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
        start = numerics.extreme(np.asarray(x).dtype, name == "min")
        return compute(lambda v: getattr(v, name)(axis, keepdims=keepdims, initial=start), x)

    return _named(name, f"The {name}imum along `axis`; NaN wins.", eager)


def _position(name: str) -> Callable[..., Any]:
    def eager(x: Any, axis: int | None = None, keepdims: bool = False) -> Any:
        found = getattr(numerics.widened(np.asarray(x)), name)(axis, keepdims=keepdims)
        return tile_of(np.asarray(found, np.int32))

    return _named(name, f"The first position of the {name[3:]}imum or of NaN, as int32.", eager)


max, min = map(_extreme, ("max", "min"))
argmax, argmin = map(_position, ("argmax", "argmin"))
