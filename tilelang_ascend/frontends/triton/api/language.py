"""The functions of `triton.language` that later releases added or corrected."""

from __future__ import annotations

import functools
from typing import Any

import triton.language as tl
from triton.language import core, semantic

from ....diagnostics import warn
from .syntax import location_in

_SUM, _CUMSUM, _HISTOGRAM, _ASSERT = tl.sum, tl.cumsum, tl.histogram, tl.device_assert
_DOT = tl.dot
_value = core._constexpr_to_value


def _summand(x: Any, dtype: Any, generator: Any) -> Any:
    if _value(dtype) is None and x.dtype.is_bool():
        warn(
            "Triton-Ascend 3.2 adds booleans in one bit, so a device may not give this count. "
            "Convert them with `.to(tl.int32)` first.",
            location_in(generator),
        )
        dtype = tl.int32
    return x if _value(dtype) is None else semantic.cast(x, _value(dtype), generator.builder)


def sum(
    input: Any,
    axis: Any = None,
    keep_dims: Any = False,
    dtype: Any = None,
    _builder: Any = None,
    _generator: Any = None,
) -> Any:
    summand = _summand(input, dtype, _generator)
    return _generator.call_JitFunction(_SUM, [summand, axis, keep_dims], {})


def cumsum(
    input: Any,
    axis: Any = 0,
    reverse: Any = False,
    dtype: Any = None,
    _builder: Any = None,
    _generator: Any = None,
) -> Any:
    summand = _summand(input, dtype, _generator)
    return _generator.call_JitFunction(_CUMSUM, [summand, axis, reverse], {})


def reduce_or(
    input: Any, axis: Any, keep_dims: Any = False, _builder: Any = None, _generator: Any = None
) -> Any:
    return tl.reduce(input, axis, _OR, keep_dims, _builder=_builder, _generator=_generator)


def _either(a, b):  # type: ignore[no-untyped-def]  # Triton would evaluate annotations
    return a | b


_OR = tl.standard.jit(_either)


def histogram(
    input: Any, num_bins: Any, mask: Any = None, _builder: Any = None, _generator: Any = None
) -> Any:
    if _value(mask) is not None:  # a lane that is off falls beyond the last bin
        input = tl.where(mask, input, num_bins, _builder=_builder)
    return _HISTOGRAM(input, num_bins, _builder=_builder, _generator=_generator)


def device_assert(cond: Any, msg: Any = "", mask: Any = None, _builder: Any = None) -> Any:
    if _value(mask) is not None:
        cond = semantic.or_(cond, semantic.not_(mask, _builder), _builder)
    return _ASSERT(cond, msg, _builder=_builder)


def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: Any = None,
    allow_tf32: Any = None,
    max_num_imprecise_acc: Any = None,
    out_dtype: Any = tl.float32,
    _builder: Any = None,
) -> Any:
    """TF32 stands for HF32, and that only applies to float32."""
    if _value(input_precision) in ("tf32", "hf32"):
        input_precision = "hf32" if input.dtype.is_fp32() else "ieee"
    settings = map(_value, (input_precision, allow_tf32, None, out_dtype))
    return _DOT(input, other, _value(acc), *settings, _builder=_builder)


def item(input: Any, _builder: Any = None, _generator: Any = None) -> Any:
    if input.numel.value != 1:
        raise ValueError(f"item() takes a tensor of one element, not one of {input.numel.value}")
    zeros = [tl.constexpr(0)] * len(input.shape)
    return tl.get_element(input, zeros, _builder=_builder) if zeros else input


def constexpr_function(function: Any) -> Any:
    """Plain Python on constants, which a kernel may call."""

    @functools.wraps(function)
    def call(*args: Any, _builder: Any = None, **keywords: Any) -> Any:
        result = function(*map(_value, args), **{k: _value(v) for k, v in keywords.items()})
        return result if _builder is None else tl.constexpr(result)

    setattr(call, core.TRITON_BUILTIN, True)
    return call


_FUNCTIONS = (sum, cumsum, reduce_or, histogram, device_assert, dot, item)
MEMBERS: dict[str, Any] = {f.__name__: core.builtin(f) for f in _FUNCTIONS}
METHODS = {name: MEMBERS[name] for name in ("sum", "cumsum", "reduce_or", "histogram", "item")}
