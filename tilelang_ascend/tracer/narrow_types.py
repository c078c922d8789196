"""The types that only store: int4, float4_e2m1 and float8_e8m0.

A tile of one is a tensor of bytes that holds their bits, with the sign of a four-bit code extended.
Only buffers hold four bits an element. Huawei's HIVM has no type for the two floats, so they are
decoded and encoded with integer ops, which every chip can do.
"""

from __future__ import annotations

import math

from ..ir.builders.decompose import bitcast
from ..ir.builders.hfusion import TensorBuilder
from ..ir.core import Value
from ..ir.shapes import placement_of, shape_of
from ..ir.types import F16, F32, I4, I8, I16, I32

_SMALLEST_NORMAL = 1 << 23  # as the bits of a float32
# What to add to the bits of a normal and of a subnormal float32, so that a carry rounds it up.
_CARRIES = {"rint": (1 << 22, 1 << 21), "ceil": ((1 << 23) - 1, (1 << 22) - 1)}
_CARRIES["round"] = _CARRIES["rint"]


def wrapped_to_int4(b: TensorBuilder, x: Value) -> Value:
    wide = b.cast(x, I16)
    return b.cast(b.with_number("shr", b.with_number("shl", wide, 12), 12), I8)


def decode_e2m1(b: TensorBuilder, codes: Value) -> Value:
    """To float16: with the bits in their places there, only the exponent's bias is wrong."""
    bits = b.with_number("and", b.with_number("shl", b.cast(codes, I16), 9), 0x8E00)
    return b.with_number("mul", bitcast(b, bits, F16), 2.0**14)


def encode_e2m1(b: TensorBuilder, x: Value) -> Value:
    """From float32. The values are 0.5 apart up to 2, then 1 apart up to 4, and then comes 6."""
    x = b.apply("select", b.apply("eq", x, x), x, b.like(0, x))
    size, code = b.apply("abs", x), b.like(7, x)
    for per_unit, first in ((2, 0), (1, 2), (0.5, 4)):
        steps = b.round(b.with_number("mul", size, per_unit), "rint")
        code = b.apply("min", code, b.with_number("add", steps, first))
    sign = b.with_number("and", b.with_number("shr", bitcast(b, x, I32), 31), -8)
    return b.cast(b.apply("or", b.cast(code, I32), sign), I8)


def decode_e8m0(b: TensorBuilder, codes: Value) -> Value:
    """To float32, of which a code is the exponent. 0 is a subnormal there, and 255 is NaN."""
    exponent = b.with_number("and", b.cast(codes, I32), 255)
    bits = b.with_number("max", b.with_number("shl", exponent, 23), _SMALLEST_NORMAL // 2)
    power = bitcast(b, bits, F32)
    return b.apply("select", b.with_number("eq", exponent, 255), b.like(math.nan, power), power)


def encode_e8m0(b: TensorBuilder, x: Value, mode: str) -> Value:
    """From float32. What is not a positive finite number gives NaN."""
    bits = bitcast(b, x, I32)
    if mode in _CARRIES:
        carries = [b.like(carry, bits) for carry in _CARRIES[mode]]
        normal = b.with_number("ge", bits, _SMALLEST_NORMAL)
        bits = b.apply("add", bits, b.apply("select", normal, *carries))
    code = b.with_number("shr", bits, 23)
    return b.cast(b.apply("select", b.with_number("gt", x, 0), code, b.like(255, code)), I8)


def packed_order(view: Value) -> list[int]:
    """The order of axes in which to move `view`: four-bit data only moves along its bytes."""
    axes = list(range(view.shaped.rank))
    if view.element is not I4:
        return axes
    strides, sizes = placement_of(view).strides, shape_of(view)
    along = [axis for axis in axes if strides[axis] == 1 and sizes[axis] != 1]
    return sorted(axes, key=lambda axis: axis in along)
