"""Builds integer arithmetic in Triton's own ops, so that the analyses can read it back."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ....ir.builders.hfusion import TensorBuilder
from ....ir.core import Op, Value
from ....ir.dialects.arith import INTEGER_PREDICATES
from ....ir.types import I1, I32, I64, Scalar, Tensor, Type
from .parsing import shape, uniform_number

Sizes = tuple[int, ...]


def retyped(value: Value, element: Scalar) -> Type:
    return replace(value.shaped, element=element) if value.is_tensor else element


class Tiles(TensorBuilder):
    """Each method takes scalars as well as tiles."""

    def _triton(self, name: str, type_: Type, *operands: Value, **attrs: Any) -> Value:
        return self.insert(Op(f"tt.{name}", self.loc, [operands], [type_], attrs)).result

    def splat(self, scalar: Value, sizes: Sizes) -> Value:
        return self._triton("splat", Tensor(sizes, scalar.element), scalar) if sizes else scalar

    def spread(self, number: int, like: Value) -> Value:
        return self.splat(self.constant(number, like.element), shape(like))

    def true(self, sizes: Sizes) -> Value:
        return self.splat(self.constant(True, I1), sizes)

    def along(self, row: Value, axis: int, sizes: Sizes) -> Value:
        """`row`, repeated over every axis but `axis`."""
        ones = tuple(size if at == axis else 1 for at, size in enumerate(sizes))
        column = self._triton("reshape", Tensor(ones, row.element), row)
        return self._triton("broadcast", Tensor(sizes, row.element), column)

    def position(self, axis: int, sizes: Sizes) -> Value:
        row = self._triton("make_range", Tensor((sizes[axis],), I32), start=0)
        return self.along(row, axis, sizes)

    def widened(self, value: Value) -> Value:
        if value.element is I64:
            return value
        if (known := uniform_number(value)) is not None:
            return self.splat(self.constant(known, I64), shape(value))
        if not value.is_tensor:
            return self.cast(value, I64)
        name = "arith.extui" if value.element is I1 else "arith.extsi"
        return self.convert(name, value, retyped(value, I64))

    def plus(self, offset: Value, step: Value) -> Value:
        if uniform_number(offset) == 0:
            return self.widened(step)
        return self.binary("arith.addi", offset, self.widened(step))

    def test(self, predicate: str, left: Value, right: Value) -> Value:
        attrs = {"predicate": INTEGER_PREDICATES.index(predicate)}
        return self.op("arith.cmpi", [retyped(left, I1)], attrs, left=left, right=right).result
