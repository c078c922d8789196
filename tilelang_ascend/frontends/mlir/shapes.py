"""Constants, and the ops of `tensor` that make, cut and reshape tensors."""

from __future__ import annotations

import numpy as np

from ...errors import CompileError
from ...ir import tile
from ...ir.attributes import Dense
from ...ir.builders.decompose import bitcast, cast
from ...ir.core import Op, Value
from ...ir.dense import array_of
from ...ir.index import Index, Shape, minimum, product
from ...ir.shapes import SizeIsOpen, kept_axes, shape_of
from ...ir.sizes import require_in, sizes_in
from ...ir.types import Scalar
from .translator import Translator, agree, rule, signless, tile_element


@rule("arith.constant")
def _constant(t: Translator, op: Op) -> Value | None:
    dense = op.attrs["value"]
    if not isinstance(dense, Dense):
        return None
    if not op.result.is_tensor:
        raise CompileError(f"a constant of type {op.result.type} is not supported")
    return constant_tensor(t, dense, shape_of(op.result), tile_element(op.result.type))


def constant_tensor(t: Translator, dense: Dense, shape: Shape, element: Scalar) -> Value:
    data = array_of(dense, t.module.attrs.get(tile.RESOURCES))
    if not data.size:
        return t.b.empty(shape, element)
    if data.tobytes() == data.flat[:1].tobytes() * data.size:
        return t.b.fill(t.b.constant(data.flat[0], element), shape)
    if data.ndim == 1 and data.dtype.kind == "i" and abs(data.astype(float)).max() < 2**30:
        steps = np.unique(np.diff(data.astype(np.int64)))
        if len(steps) == 1:
            return t.b.cast(t.b.arange(int(data[0]), data.size, int(steps[0])), element)
    return t.read(t.add_constant(data.astype(element.numpy), element))


def sizes_given(t: Translator, op: Op) -> Shape:
    dynamic = iter(t.indices(op.group("sizes")))
    shape = tuple(next(dynamic, None) if s is None else s for s in op.result.shaped.shape)
    if None in shape or any(isinstance(size, int) and size < 0 for size in shape):
        raise CompileError(f"{op.name} needs a size, not negative, for each dynamic dimension")
    return shape  # type: ignore[return-value]


@rule("tensor.empty")
def _empty(t: Translator, op: Op) -> Value:
    return t.b.empty(sizes_given(t, op), tile_element(op.result.type), dict(op.attrs))


@rule("bufferization.alloc_tensor")
def _alloc_tensor(t: Translator, op: Op) -> Value:
    if not op.group("copy"):
        return t.b.empty(sizes_given(t, op), tile_element(op.result.type))
    source = t[op["copy"]]
    if "memory_space" not in op.attrs:
        return source
    return t.b.op(op.name, [source.type], dict(op.attrs), copy=source).result


@rule("tensor.splat")
def _splat(t: Translator, op: Op) -> Value:
    return t.b.fill(cast(t.b, t[op["src"]], tile_element(op.result.type)), sizes_given(t, op))


@rule("tensor.from_elements")
def _from_elements(t: Translator, op: Op) -> Value:
    element, shape = tile_element(op.result.type), shape_of(op.result)
    parts = [t.b.fill(cast(t.b, value, element), (1,)) for value in t.all(op.operands)]
    return t.b.reshape(concatenate(t, parts, 0), shape)


def concatenate(t: Translator, parts: list[Value], axis: int) -> Value:
    shape = list(shape_of(parts[0]))
    at: list[Index] = [0] * len(shape)
    shape[axis] = sum(shape_of(part)[axis] for part in parts)
    result = t.b.empty(tuple(shape), parts[0].element)
    for part in parts:
        agree(t.b, [*shape[:axis], shape_of(part)[axis], *shape[axis + 1 :]], shape_of(part))
        _require_inside(t, result, tuple(at), shape_of(part), (1,) * len(at))
        result = part if len(parts) == 1 else t.b.update(result, part, at)
        at[axis] += shape_of(part)[axis]
    return result


@rule("tensor.concat")
def _concat(t: Translator, op: Op) -> Value:
    return concatenate(t, t.all(op.operands), op.attrs["dim"])


@rule("tensor.pad")
def _pad(t: Translator, op: Op) -> Value:
    if any(arg.users for arg in op.body.args):
        raise CompileError("padding that depends on the position is not supported")
    (padding,) = t.block(op.body, [t.b.index(0) for _ in op.body.args])
    return padded(t, op, t[op["src"]], padding)


def padded(t: Translator, op: Op, source: Value, padding: Value) -> Value:
    low, high = t.index_list(op, "low"), t.index_list(op, "high")
    shape = tuple(a + b + c for a, b, c in zip(low, shape_of(source), high, strict=True))
    if shape == shape_of(source):
        return source
    return t.b.update(t.b.fill(cast(t.b, padding, source.element), shape), source, low)


@rule("tensor.cast")
def _same(t: Translator, op: Op) -> Value:
    return t[op["src"]]


@rule("tensor.bitcast")
def _bitcast(t: Translator, op: Op) -> Value:
    return bitcast(t.b, t[op["src"]], tile_element(op.result.type))


@rule("tensor.dim", "memref.dim")
def _dim(t: Translator, op: Op) -> Value:
    axis = t.index(op["index"])
    if not isinstance(axis, int) or not 0 <= axis < op["src"].shaped.rank:
        raise CompileError(f"{op.name} needs a constant that names a dimension of {op['src'].type}")
    return t.b.index(shape_of(t[op["src"]])[axis])


def reshaped(t: Translator, value: Value, shape: Shape) -> Value:
    old, new = product(shape_of(value)), product(shape)
    if isinstance(old - new, int) and old != new:
        raise CompileError(f"{value.type} cannot be reshaped into {new} elements")
    if old != new and (sizes := sizes_in([old, new])):
        raise SizeIsOpen.of(sizes, "a reshape needs it to divide evenly")
    return t.b.reshape(value, shape)


@rule("tensor.collapse_shape")
def _collapse(t: Translator, op: Op) -> Value:
    sizes = shape_of(source := t[op["src"]])
    return reshaped(
        t, source, tuple(product(sizes[a] for a in g) for g in op.attrs["reassociation"])
    )


@rule("tensor.expand_shape")
def _expand(t: Translator, op: Op) -> Value:
    return reshaped(t, t[op["src"]], t.index_list(op, "output_shape"))


@rule("tensor.reshape")
def _reshape(t: Translator, op: Op) -> Value:
    listed, shape = op["shape"].op, op.result.shaped.shape
    if None not in shape:
        return reshaped(t, t[op["src"]], shape_of(op.result))
    if listed and listed.name == "tensor.from_elements":
        return reshaped(t, t[op["src"]], t.indices(listed.operands))
    if listed and listed.name == "arith.constant":
        sizes = np.broadcast_to(array_of(listed.attrs["value"]), len(shape))
        return reshaped(t, t[op["src"]], tuple(sizes.tolist()))
    raise CompileError("tensor.reshape needs a shape that is constant or from tensor.from_elements")


def _require_inside(
    t: Translator, value: Value, offsets: Shape, sizes: Shape, steps: Shape
) -> None:
    for start, size, step, limit in zip(offsets, sizes, steps, shape_of(value), strict=True):
        last = start + (size - 1) * step
        require_in(t.b.block, 0, "<=", minimum(start, size))
        require_in(t.b.block, last + 1, "<=", limit)
        numbers = isinstance(start, int) and isinstance(size, int) and isinstance(last - limit, int)
        if numbers and size and (start < 0 or size < 0 or last - limit >= 0):  # type: ignore[operator]
            raise CompileError(f"elements {start} to {last} lie outside {value.type}")


def window(t: Translator, op: Op, of: Value) -> tuple[Shape, Shape, list[int]]:
    """The offsets, sizes and steps of a slice."""
    offsets, sizes, given = (t.index_list(op, name) for name in ("offsets", "sizes", "strides"))
    steps = [step for step in given if isinstance(step, int) and step > 0]
    if len(steps) != len(given):
        raise CompileError(f"the strides of {op.name} must be positive constants")
    if of.is_tensor:
        _require_inside(t, of, offsets, sizes, given)
    return offsets, sizes, steps


@rule("tensor.extract_slice")
def _extract_slice(t: Translator, op: Op) -> Value:
    offsets, sizes, steps = window(t, op, source := t[op["src"]])
    part = t.b.slice(source, offsets, sizes, steps)
    return t.b.reshape(part, tuple(sizes[axis] for axis in kept_axes(op)))


@rule("tensor.insert_slice")
def _insert_slice(t: Translator, op: Op) -> Value:
    return inserted(t, op, t[op["dst"]])


def inserted(t: Translator, op: Op, target: Value) -> Value:
    offsets, sizes, steps = window(t, op, target)
    part = reshaped(t, t[op["src"]], sizes)
    return part if sizes == shape_of(target) else t.b.update(target, part, offsets, steps)


@rule("tensor.extract")
def _extract(t: Translator, op: Op) -> Value:
    source, at = t[op["src"]], t.indices(op.group("indices"))
    _require_inside(t, source, at, (1,) * len(at), (1,) * len(at))
    return t.b.cast(t.b.extract(source, at), signless(op.result.element))


@rule("tensor.insert")
def _insert(t: Translator, op: Op) -> Value:
    target, at = t[op["dst"]], t.indices(op.group("indices"))
    one = t.b.fill(cast(t.b, t[op["value"]], target.element), (1,) * len(at))
    _require_inside(t, target, at, shape_of(one), shape_of(one))
    return one if shape_of(one) == shape_of(target) else t.b.update(target, one, at)
