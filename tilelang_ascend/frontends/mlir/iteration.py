"""Values over some of the axes of an iteration space, broadcast only when they meet others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...ir.builders.decompose import cast, filler
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Value
from ...ir.index import Shape, product
from ...ir.shapes import shape_of
from ...ir.types import Scalar
from ...target.chips import MATMUL_TYPES
from .arithmetic import compute
from .translator import tile_element


@dataclass(frozen=True)
class Field:
    """A tensor whose dimensions run along `axes`, or a scalar."""

    value: Value
    axes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Space:
    b: TensorBuilder
    sizes: Shape

    def shape(self, axes: Sequence[int]) -> Shape:
        return tuple(self.sizes[axis] for axis in axes)

    def over(self, field: Field, axes: Sequence[int]) -> Value:
        """`field` as a tensor along `axes`, which include its own."""
        b, shape = self.b, self.shape(axes)
        scalar = filler(field.value) if field.value.is_tensor else field.value
        if scalar:
            return b.fill(cast(b, scalar, tile_element(scalar.type)), shape)
        value = b.transpose(field.value, [field.axes.index(a) for a in axes if a in field.axes])
        ones = tuple(size if axis in field.axes else 1 for axis, size in zip(axes, shape))
        if ones == shape:
            return b.reshape(value, shape)
        added = {"dimensions": tuple(at for at, axis in enumerate(axes) if axis not in field.axes)}
        return b.into_new("linalg.broadcast", [value], shape, value.element, added)

    def together(self, fields: Sequence[Field]) -> tuple[list[Value], tuple[int, ...]]:
        """The tensors among `fields` along the same axes; scalars stay scalars."""
        axes = max((field.axes for field in fields), key=len)
        every = {axis for field in fields for axis in field.axes}
        axes = axes if len(axes) == len(every) else tuple(sorted(every))
        return [self.over(f, axes) if f.value.is_tensor else f.value for f in fields], axes

    def compute(self, name: str, *fields: Field) -> Field:
        values, axes = self.together(fields)
        return Field(compute(self.b, name, *values), axes)

    def position(self, axis: int, element: Scalar) -> Field:
        return Field(self.b.cast(self.b.arange(0, self.sizes[axis]), element), (axis,))

    def reduce(self, field: Field, combiner: str, summed: Sequence[int]) -> Field:
        axes = (*field.axes, *(axis for axis in summed if axis not in field.axes))
        if not summed:
            return field
        value = self.b.reduce(self.over(field, axes), combiner, [axes.index(a) for a in summed])
        return Field(value, tuple(axis for axis in axes if axis not in summed))

    def contract(self, left: Field, right: Field, summed: Sequence[int], to: Scalar) -> Field:
        """The sum of products over `summed`: on the Cube where it is a product of matrices."""
        b = self.b
        batch = [axis for axis in left.axes if axis in right.axes and axis not in summed]
        rows = [axis for axis in left.axes if axis not in right.axes]
        columns = [axis for axis in right.axes if axis not in left.axes]
        element = left.value.element
        alike = element is right.value.element and element.is_float == to.is_float
        if not (alike and element in MATMUL_TYPES and to.bits >= element.bits):
            left, right = (Field(cast(b, f.value, to), f.axes) for f in (left, right))
        shared = all(axis in left.axes and axis in right.axes for axis in summed)
        if not (summed and shared and rows and columns and left.value.element in MATMUL_TYPES):
            left, right = (Field(cast(b, f.value, to), f.axes) for f in (left, right))
            return self.reduce(self.compute("mul", left, right), "add", summed)

        def matrix(field: Field, *groups: Sequence[int]) -> Value:
            groups = (batch, *groups) if batch else groups
            value = self.over(field, [axis for group in groups for axis in group])
            return b.reshape(value, tuple(product(self.shape(group)) for group in groups))

        result = b.matmul(matrix(left, rows, summed), matrix(right, summed, columns))
        axes = (*batch, *rows, *columns)
        return Field(b.cast(b.reshape(result, self.shape(axes)), to), axes)


def whole(value: Value) -> Field:
    return Field(value, tuple(range(len(shape_of(value)))))
