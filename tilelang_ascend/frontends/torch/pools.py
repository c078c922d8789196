"""Max and average pools and their gradients, as reductions over sliding windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...ir.numerics import is_float
from ...lang import dtypes
from ...tracer import functions
from ...tracer.arithmetic import operate, where
from .table import TABLE, aten, wide
from .views import unsqueeze
from .windows import Windows

_NOWHERE = 2**31 - 1


def _ramp(count: int) -> Any:
    return functions.arange(count, None)


def _positions(extents: Sequence[int]) -> Any:
    return _ramp(math.prod(extents)).reshape(tuple(extents))


def _winners(values: Any, positions: Any, axes: tuple[int, ...]) -> tuple[Any, Any]:
    """The maxima, and the position of the first of them, or else of the last NaN."""
    ranks = where(values == values.max(axes, True), positions, _NOWHERE)
    first = where(functions.isnan(values), -1 - positions, ranks).min(axes)
    return values.max(axes), where(first < 0, -1 - first, first)


def _max_pool(
    rank: int, x: Any, kernel_size: Any, stride: Any = (), padding: Any = (0,),
    dilation: Any = (1,), ceil_mode: bool = False,
) -> Any:  # fmt: skip
    windows = Windows.of(rank, kernel_size, stride or kernel_size, padding, dilation)
    places = windows.places(x, ceil_mode)
    patches = windows.over(x, places, -math.inf if is_float(x.dtype) else np.iinfo(x.dtype).min)
    positions = windows.over(_positions(x.shape[-rank:]), places, _NOWHERE)
    return _winners(patches, positions, windows.axes)


def _max_pool_backward(
    rank: int, grad: Any, x: Any, kernel_size: Any, stride: Any, padding: Any, dilation: Any,
    ceil_mode: bool, indices: Any,
) -> Any:  # fmt: skip
    windows = Windows.of(rank, kernel_size, stride or kernel_size, padding, dilation)
    extents = x.shape[-rank:]
    won = windows.covering(indices.astype(dtypes.int32), extents, -1) == _positions(extents)
    return where(won, wide(windows.covering(grad, extents)), 0).sum(windows.axes)


def _divisors(
    windows: Windows, x: Any, places: Sequence[int], with_padding: bool, override: int | None
) -> Any:
    """How many elements each window averages. What hangs over the padding never counts."""
    if override:
        return override
    count: Any = 1
    for at, n in enumerate(x.shape[-windows.rank :]):
        size, step, side = windows.size[at], windows.stride[at], windows.padding[at]
        low, high = (-side, n + side) if with_padding else (0, n)
        starts = _ramp(places[at]) * step - side
        inside = operate("min", starts + size, high) - operate("max", starts, low)
        count = inside.astype(dtypes.float32).reshape(-1, *[1] * (windows.rank - at - 1)) * count
    return count


def _average_pool(
    rank: int, x: Any, kernel_size: Any, stride: Any = (), padding: Any = (0,),
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
) -> Any:  # fmt: skip
    windows = Windows.of(rank, kernel_size, stride or kernel_size, padding, (1,))
    places = windows.places(x, ceil_mode)
    total = wide(windows.over(x, places)).sum(windows.axes)
    divisors = _divisors(windows, x, places, count_include_pad, divisor_override)
    if is_float(x.dtype):
        return total / divisors
    divisors = functions.astype(divisors, x.dtype)
    return TABLE["div"](total, divisors, rounding_mode="trunc", result=x.dtype)


def _average_pool_backward(
    rank: int, grad: Any, x: Any, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool,
    count_include_pad: bool, divisor_override: int | None,
) -> Any:  # fmt: skip
    windows = Windows.of(rank, kernel_size, stride or kernel_size, padding, (1,))
    divisors = _divisors(windows, x, grad.shape[-rank:], count_include_pad, divisor_override)
    return windows.covering(wide(grad) / divisors, x.shape[-rank:]).sum(windows.axes)


def _bins(extent: int, count: int, later: int) -> tuple[Any, Any]:
    """[count, extent, 1...]: which positions each bin of an adaptive pool has, and how many."""
    bins = _ramp(count).reshape(count, 1, *[1] * later)
    at = _ramp(extent).reshape(extent, *[1] * later)
    starts, stops = bins * extent // count, ((bins + 1) * extent + count - 1) // count
    return (at >= starts) & (at < stops), (stops - starts).astype(dtypes.float32)


@aten("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_average(x: Any, output_size: Sequence[int]) -> Any:
    x = wide(x)
    for later, count in enumerate(output_size[::-1]):
        axis = x.ndim - 1 - later
        inside, sizes = _bins(x.shape[axis], count, later)
        x = where(inside, unsqueeze(x, axis) / sizes, 0).sum(axis + 1)
    return x


@aten("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max(x: Any, output_size: Sequence[int]) -> Any:
    positions = functions.full(x.shape, _positions(x.shape[-len(output_size) :]), None)
    for later, count in enumerate(output_size[::-1]):
        axis = x.ndim - 1 - later
        inside, _ = _bins(x.shape[axis], count, later)
        values = where(inside, unsqueeze(x, axis), -math.inf)
        places = where(inside, unsqueeze(positions, axis), _NOWHERE)
        x, positions = _winners(values, places, (axis + 1,))
    return x, positions


def _adaptive_average_backward(rank: int, grad: Any, x: Any) -> Any:
    grad = wide(grad)
    for later in range(rank):
        axis = x.ndim - 1 - later
        inside, sizes = _bins(x.shape[axis], grad.shape[axis], later)
        grad = where(inside, unsqueeze(grad, axis + 1) / sizes, 0).sum(axis)
    return grad


for _rank in (2, 3):  # Torch does one axis as two
    aten(f"max_pool{_rank}d_with_indices")(partial(_max_pool, _rank))
    aten(f"max_pool{_rank}d_with_indices_backward")(partial(_max_pool_backward, _rank))
    aten(f"avg_pool{_rank}d")(partial(_average_pool, _rank))
    aten(f"avg_pool{_rank}d_backward")(partial(_average_pool_backward, _rank))
    aten(f"_adaptive_avg_pool{_rank}d_backward")(partial(_adaptive_average_backward, _rank))
