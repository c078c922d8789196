"""Gives the Cube its four-bit operands as they lie in memory.

Reading four-bit data widens it to bytes, for the Vector unit's sake. A product undoes that:

    transpose(cast %packed : i4 to i8)    =>    transpose(%packed) : i4
"""

from __future__ import annotations

from ..core import Value
from ..ops import PIN, RESHAPES
from ..shapes import index_list, shape_of
from ..types import I4
from .hfusion import TensorBuilder

_KEEP_ELEMENTS = (PIN, "linalg.transpose", "tensor.extract_slice", *RESHAPES)


def is_unpacked(value: Value) -> bool:
    """Whether `value` is four-bit data that has only been widened and rearranged."""
    while op := value.defined_by(*_KEEP_ELEMENTS):
        value = op["copy" if op.name == PIN else "src"]
    cast = value.defined_by("hfusion.cast")
    return cast is not None and cast["src"].element is I4 and not cast.case("cast")


def as_four_bits(b: TensorBuilder, value: Value) -> Value:
    """`value`, whose bytes hold numbers from -8 to 7."""
    op = value.defined_by(*_KEEP_ELEMENTS)
    if op is None or not (op.name == PIN or is_unpacked(value)):
        return b.cast(value, I4)
    b = TensorBuilder.before(op)  # a pin keeps its place among the author's loops
    if op.name == PIN:
        source = as_four_bits(b, op["copy"])
        return b.op(PIN, [source.type], dict(op.attrs), copy=source).result
    source = as_four_bits(b, op["src"])
    if op.name == "linalg.transpose":
        return b.transpose(source, op.attrs["permutation"])
    if op.name == "tensor.extract_slice":
        offsets, sizes, steps = (index_list(op, key) for key in ("offsets", "sizes", "strides"))
        if any(not isinstance(at, int) or at % 64 for at in offsets) or set(steps) != {1}:
            return TensorBuilder.after(op).cast(value, I4)  # it may start within a byte
        source = b.slice(source, offsets, sizes)
    return b.reshape(source, shape_of(value))
