"""The 950's library sorts values, but not with their positions. So a sort that needs both sorts
64-bit keys, whose high half orders the values and whose low half is the position.

    %v, %p = sort %x    =>    %k = sort (ordered(%x) << 32 | arange); %p = low(%k); %v = high(%k)
"""

from __future__ import annotations

from ...ir.builders.decompose import bitcast
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.shapes import shape_of
from ...ir.types import F32, I32, I64

_LARGEST = 2**31 - 1  # as a float's bits, this is a NaN


def sort_by_keys(function: Op) -> None:
    for op in function.find("hfusion.sort"):
        if len(op.results) == 2:
            b, source, descending = TensorBuilder.before(op), op["src"], op.attrs["descending"]
            shape = shape_of(source)
            x = b.cast(source, F32)
            high = b.apply("select", b.apply("eq", x, b.like(0, x)), b.like(0, x), x)  # not -0.0
            high = _ordered(b, bitcast(b, high, I32))
            high = b.apply("select", b.apply("eq", x, x), high, b.like(_LARGEST, high))
            high = b.cast(b.apply("not", high) if descending else high, I64)
            low = b.cast(b.broadcast(b.arange(0, shape[-1]), shape), I64)
            keys = b.apply("or", b.apply("shl", high, b.like(32, high)), low)
            (keys,) = b.sort(keys, len(shape) - 1, descending=False)
            high = b.cast(b.apply("shr", keys, b.like(32, keys)), I32)
            bits = _ordered(b, b.apply("not", high) if descending else high)
            op.replace_with(b.cast(bitcast(b, bits, F32), source.element), b.cast(keys, I32))


def _ordered(b: TensorBuilder, bits: Value) -> Value:
    """Between a float's bits and an integer of the same order, in either direction."""
    sign = b.apply("shr", bits, b.like(31, bits))
    return b.apply("xor", bits, b.apply("and", sign, b.like(_LARGEST, bits)))
