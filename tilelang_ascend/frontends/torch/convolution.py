"""Convolution, as the product of the weights with an overlapping view of the input."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ...errors import CompileError
from ...ir.types import row_major
from ...tracer.coercion import as_tile, read
from ...tracer.values import Buffer, builder
from .table import TABLE, aten, wide


@aten("convolution")
def _convolution(
    x: Any, weight: Any, bias: Any, stride: Sequence[int], padding: Sequence[int],
    dilation: Sequence[int], transposed: bool, output_padding: Sequence[int], groups: int,
) -> Any:  # fmt: skip
    if transposed:
        raise CompileError("a transposed convolution is not supported")
    b, (filters, channels, *window) = builder(), weight.shape
    stride, padding, dilation = (
        [*v] * (len(window) // len(v)) for v in (stride, padding, dilation)
    )
    if any(padding):
        x = TABLE["constant_pad_nd"](x, [side for side in padding[::-1] for _ in range(2)])
    image = b.alloc(x.dims, x.value.element, "UB")  # the auto-scheduler keeps it in GM
    b.write(as_tile(x).value, image)
    batch, plane, *steps = row_major(x.dims)
    reaches = [(size - 1) * gap + 1 for size, gap in zip(window, dilation)]
    places = [(n - reach) // step + 1 for n, reach, step in zip(x.shape[2:], reaches, stride)]
    sizes = [x.shape[0], groups, channels, *window, *places]
    strides = [batch, plane * channels, plane]
    strides += [step * gap for gaps in (dilation, stride) for step, gap in zip(steps, gaps)]
    patches = read(Buffer(b.reinterpret(image, 0, sizes, strides), x.dtype))
    columns = patches.reshape(x.shape[0], groups, -1, math.prod(places))
    result = weight.reshape(groups, filters // groups, -1) @ columns
    result = result.reshape(x.shape[0], filters, *places)
    return result if bias is None else result + wide(bias).reshape(filters, *[1] * len(window))
