"""ATen's reductions, normalisations and products."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from ...ir.numerics import DType, is_float
from ...lang import dtypes
from ...tracer import functions
from ...tracer.arithmetic import operate
from ...tracer.values import Array
from .table import TABLE, as_type, aten, axes_of, wide, working

_call = functions.TABLE


@aten("sum")
def _sum(x: Any, dim: Any = None, keepdim: bool = False, *, result: DType) -> Any:
    return as_type(x, working(result)).sum(axes_of(x, dim), keepdim)


def _reduce(method: str, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return getattr(x, method)(axes_of(x, dim), keepdim)


def _position(kind: str, x: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    return _call[f"arg{kind}"](x, dim, keepdim)


def _extreme(kind: str, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    if isinstance(dim, Array):
        return operate(kind, x, dim)
    best = _reduce(kind, x, dim, keepdim)
    return best if dim is None else (best, _position(kind, x, dim, keepdim))


for _name, _method in {"mean": "mean", "amax": "max", "amin": "min", "any": "any"}.items():
    TABLE[_name] = partial(_reduce, _method)
for _kind in ("max", "min"):
    TABLE[_kind], TABLE[f"arg{_kind}"] = partial(_extreme, _kind), partial(_position, _kind)


@aten("cumsum")
def _cumsum(x: Any, dim: int, *, result: DType) -> Any:
    return functions.cumsum(as_type(x, working(result)), dim) if x.ndim else x


@aten("cumprod")
def _cumprod(x: Any, dim: int, *, result: DType) -> Any:
    return _call["cumprod"](as_type(x, working(result)), dim) if x.ndim else x


@aten("prod")
def _prod(x: Any, dim: Any = None, keepdim: bool = False, *, result: DType) -> Any:
    return _call["prod"](as_type(x, working(result)), axes_of(x, dim), keepdim)


@aten("var_mean")
def _var_mean(x: Any, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
    axes, x = axes_of(x, dim), wide(x)
    mean = x.mean(axes, True)
    centred = x - mean
    count = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    variance = (centred * centred).sum(axes, keepdim) / max(count, 0)
    return variance, mean.reshape(variance.shape)


@aten("var")
def _var(x: Any, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
    return _var_mean(x, dim, correction, keepdim)[0]


def _standardise(x: Any, axes: tuple[int, ...], eps: float) -> tuple[Any, Any, Any]:
    x = wide(x)
    mean = x.mean(axes, True)
    centred = x - mean
    scale = _call["rsqrt"]((centred * centred).mean(axes, True) + eps)
    return centred * scale, mean, scale


def _affine(x: Any, weight: Any, bias: Any, shape: tuple[int, ...]) -> Any:
    x = x if weight is None else x * wide(weight).reshape(shape)
    return x if bias is None else x + wide(bias).reshape(shape)


@aten("native_layer_norm")
def _layer_norm(x: Any, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    plain, mean, scale = _standardise(x, tuple(range(x.ndim - len(shape), x.ndim)), eps)
    return _affine(plain, weight, bias, tuple(shape)), mean, scale


@aten("native_group_norm")
def _group_norm(
    x: Any, weight: Any, bias: Any, batch: int, channels: int, area: int, groups: int, eps: float
) -> Any:
    plain, *statistics = _standardise(x.reshape(batch, groups, -1), (2,), eps)
    scaled = _affine(plain.reshape(batch, channels, area), weight, bias, (channels, 1))
    return scaled.reshape(x.shape), *(each.reshape(batch, groups) for each in statistics)


@aten("_native_batch_norm_legit_no_training")
def _batch_norm(
    x: Any, weight: Any, bias: Any, mean: Any, variance: Any, momentum: float, eps: float
) -> Any:
    shape, nothing = (x.shape[1], *[1] * (x.ndim - 2)), functions.full((0,), 0, dtypes.float32)
    scale = _call["rsqrt"](wide(variance) + eps).reshape(shape)
    plain = (wide(x) - wide(mean).reshape(shape)) * scale
    return _affine(plain, weight, bias, shape), nothing, nothing


@aten("_softmax")
def _softmax(x: Any, dim: int, half_to_float: bool) -> Any:
    x, axes = wide(x), axes_of(x, dim)
    weights = _call["exp"](x - x.max(axes, True))
    return weights / weights.sum(axes, True)


@aten("_log_softmax")
def _log_softmax(x: Any, dim: int, half_to_float: bool) -> Any:
    x, axes = wide(x), axes_of(x, dim)
    shifted = x - x.max(axes, True)
    return shifted - _call["log"](_call["exp"](shifted).sum(axes, True))


@aten("mm", "bmm", "_int_mm")
def _product(a: Any, b: Any) -> Any:
    if is_float(a.dtype) or a.dtype == dtypes.int8:
        return a @ b
    return (a[..., None] * b[..., None, :, :]).sum(-2)  # the Cube has no other integers


@aten("_weight_int8pack_mm")
def _int8_weight_product(x: Any, weight: Any, scales: Any) -> Any:
    return (x @ weight.astype(x.dtype).T) * wide(scales)


@aten("addmm")
def _add_product(bias: Any, a: Any, b: Any, beta: float = 1, alpha: float = 1) -> Any:
    product = _product(a, b) if alpha == 1 else _product(a, b) * alpha
    return product + (wide(bias) if beta == 1 else wide(bias) * beta) if beta else product
