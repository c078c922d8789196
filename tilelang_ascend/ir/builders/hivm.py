"""Builds HIVM on tensors, the form between conversion and bufferization.

There every transfer is a `linalg.copy`, and a result lives in the memory named on the
`tensor.empty` that it is written into.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import tile
from ..attributes import Enum
from ..core import Op, Value
from ..elementwise import COMPARISONS, ELEMENTWISE
from ..index import Shape, constant_of
from ..ops import COPY, MATMUL, SCALED_MATMUL, SCALES
from ..shapes import shape_of
from ..types import F16, F32, I1, I8, I32, Scalar
from .hfusion import TensorBuilder


def splat_value(value: Value) -> Value | None:
    """The scalar that a tensor holds everywhere."""
    op = value.defined_by("hivm.hir.vbrc")
    return op["src"] if op and not op["src"].is_tensor else None


def is_zero(value: Value) -> bool:
    return constant_of(splat_value(value) or value) == 0


def load_of(value: Value) -> Op | None:
    op = value.defined_by(COPY)
    return op if op and op["src"].is_memref else None


class HivmBuilder(TensorBuilder):
    def fill(self, scalar: Value, shape: Shape) -> Value:
        return self.into_new("hivm.hir.vbrc", [scalar], shape, scalar.element)

    def apply(self, name: str, *operands: Value) -> Value:
        model = next((operand for operand in operands if operand.is_tensor), None)
        if model is None:
            return super().apply(name, *operands)
        entry, element = ELEMENTWISE[name], operands[-1].element
        attrs = {} if entry.hivm else tile.CUSTOM_OPS[name].attributes()
        if name in COMPARISONS:
            element, attrs["compare_mode"] = I1, Enum("hivm.compare_mode", name)
        shape = shape_of(model)
        sources = [x if x.is_tensor else self.fill(x, shape) for x in operands]
        return self.into_new(f"hivm.hir.{entry.hivm or 'custom'}", sources, shape, element, attrs)

    def vcast(self, value: Value, to: Scalar, mode: str = "rint", unsigned: bool = False) -> Value:
        attrs = {"round_mode": Enum("hivm.round_mode", mode)} if mode != "rint" else {}
        if unsigned:
            attrs["cast"] = Enum("hivm.cast", "cast_unsigned")
        return self.into_new("hivm.hir.vcast", [value], shape_of(value), to, attrs)

    def spread(self, value: Value, shape: Shape) -> Value:
        """Stretch the unit axes of `value`, which has the rank of `shape`."""
        axes = tuple(a for a, size in enumerate(shape_of(value)) if size == 1 and shape[a] != 1)
        if not axes:
            return value
        attrs = {"broadcast_dims": axes}
        return self.into_new("hivm.hir.vbrc", [value], shape, value.element, attrs)

    def transpose(self, value: Value, order: Sequence[int]) -> Value:
        """`vtranspose` swaps two axes, so other orders take several."""
        shape = shape_of(value)
        moving = [axis for axis in order if shape[axis] != 1]
        if moving == sorted(moving) and len(shape) != 2:
            return self.reshape(value, tuple(shape[axis] for axis in order))
        current = list(range(len(shape)))
        for at, axis in enumerate(order):
            if current[at] != axis:
                other, swap = current.index(axis), list(range(len(shape)))
                swap[at], swap[other] = other, at
                current[at], current[other] = axis, current[at]
                sizes, attrs = tuple(shape[a] for a in current), {"permutation": tuple(swap)}
                value = self.into_new("hivm.hir.vtranspose", [value], sizes, value.element, attrs)
        return value

    def vreduce(self, value: Value, kind: str, axis: int) -> list[Value]:
        shape = tuple(1 if at == axis else size for at, size in enumerate(shape_of(value)))
        inits = [self.empty(shape, e) for e in [value.element, *[I32] * ("index" in kind)]]
        attrs = {"arith": Enum("hivm.reduce_op", kind), "reduce_dims": (axis,)}
        types = [init.type for init in inits]
        return self.op("hivm.hir.vreduce", types, attrs, src=value, dst=inits).results

    def mmad(self, a: Value, b: Value, *scales: Value) -> Value:
        """With `scales`, of shapes `[m, k / 32]` and `[k / 32, n]`, it is the scaled product."""
        (m, k), n = shape_of(a), shape_of(b)[1]
        init = self.empty(
            (m, n), F32 if scales or a.element.is_float else I32, {tile.MEMORY: "L0C"}
        )
        more = dict(zip("mkn", self.indices([m, k, n]))) | dict(zip(SCALES, scales))
        name, fresh = SCALED_MATMUL if scales else MATMUL, self.constant(True, I1)
        return self.op(name, [init.type], None, (), a=a, b=b, init=fresh, dst=init, **more).result

    def zero_product(self, model: Value) -> Value:
        """Zeros in L0C, which only a product can write."""
        (m, n), element = shape_of(model), F16 if model.element.is_float else I8
        zero = self.constant(0, element)
        return self.mmad(self.fill(zero, (m, 16)), self.fill(zero, (16, n)))

    def move(self, source: Value, memory: str, attrs: dict[str, Any] | None = None) -> Value:
        shape = shape_of(source)[::-1] if attrs and tile.TRANSPOSE in attrs else shape_of(source)
        init = self.empty(shape, source.element, {tile.MEMORY: memory})
        return self.op(COPY, [init.type], attrs, src=source, dst=init).result

    def read(self, view: Value) -> Value:
        return self.into_new(COPY, [view], shape_of(view), view.element)

    def write(self, value: Value, view: Value, atomic: str = "") -> Op:
        return self.op(COPY, (), {tile.ATOMIC: atomic} if atomic else {}, src=value, dst=view)
