"""Convolution and its gradients, as products with an overlapping view of an image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ...tracer.library.order import flip
from .table import aten, wide
from .windows import Windows


def _columns(patches: Any, groups: int, windows: Windows) -> Any:
    return patches.reshape(patches.shape[0], groups, -1, math.prod(patches.shape[-windows.rank :]))


def _convolve(x: Any, weight: Any, windows: Windows, groups: int, places: Sequence[int]) -> Any:
    filters = weight.reshape(groups, weight.shape[0] // groups, -1)
    result = filters @ _columns(windows.over(x, places), groups, windows)
    return result.reshape(x.shape[0], weight.shape[0], *places)


def _transposed(y: Any, weight: Any, windows: Windows, groups: int, extents: Sequence[int]) -> Any:
    channels = weight.shape[1]
    taps = flip(weight.reshape(groups, -1, channels, math.prod(windows.size)), -1)
    filters = taps.swapaxes(1, 2).reshape(groups, channels, -1)
    result = filters @ _columns(windows.covering(y, extents), groups, windows)
    return result.reshape(y.shape[0], groups * channels, *extents)


@aten("convolution")
def _convolution(
    x: Any, weight: Any, bias: Any, stride: Sequence[int], padding: Sequence[int],
    dilation: Sequence[int], transposed: bool, output_padding: Sequence[int], groups: int,
) -> Any:  # fmt: skip
    windows = Windows.of(x.ndim - 2, weight.shape[2:], stride, padding, dilation)
    if transposed:
        extra = [*output_padding] * (windows.rank // len(output_padding))
        axes = zip(x.shape[2:], windows.stride, windows.reach, windows.padding, extra)
        extents = [(n - 1) * step + reach - 2 * side + more for n, step, reach, side, more in axes]
        result = _transposed(x, weight, windows, groups, extents)
    else:
        result = _convolve(x, weight, windows, groups, windows.places(x))
    return result if bias is None else result + wide(bias).reshape(-1, *[1] * windows.rank)


@aten("convolution_backward")
def _convolution_backward(
    grad: Any, x: Any, weight: Any, bias_sizes: Any, stride: Sequence[int], padding: Sequence[int],
    dilation: Sequence[int], transposed: bool, output_padding: Sequence[int], groups: int,
    output_mask: Sequence[bool],
) -> Any:  # fmt: skip
    windows = Windows.of(x.ndim - 2, weight.shape[2:], stride, padding, dilation)
    of_input = of_weight = of_bias = None
    if output_mask[0]:
        adjoint = _convolve if transposed else _transposed
        of_input = adjoint(grad, weight, windows, groups, x.shape[2:])
    if output_mask[1]:
        image, responses = (grad, x) if transposed else (x, grad)
        columns = _columns(windows.over(image, responses.shape[2:]), groups, windows)
        each = _columns(responses, groups, windows) @ columns.mT
        of_weight = each.sum(0).reshape(weight.shape)
    if output_mask[2]:
        of_bias = wide(grad).sum((0, *range(2, grad.ndim)))
    return of_input, of_weight, of_bias
