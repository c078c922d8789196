"""Memrefs, and the ops between them and tensors.

In a whole-tensor function every buffer is an argument in GM, and reading what was just written
gives the tensor back, so a temporary that is only passed from op to op disappears.
"""

from __future__ import annotations

import numpy as np

from ...errors import CompileError
from ...ir import tile
from ...ir.builders.base import static
from ...ir.core import Op, Value
from ...ir.dense import array_of
from ...ir.index import Shape, product
from ...ir.shapes import kept_axes, placement_of, root_of, shape_of
from ...ir.types import row_major
from .shapes import sizes_given, window
from .translator import Translator, rule, signless, tile_element


@rule("memref.alloc", "memref.alloca")
def _alloc(t: Translator, op: Op) -> Value:
    shape, type_ = sizes_given(t, op), op.result.memref
    if t.is_whole and type_.memory in (None, "GM") and None not in static(shape):
        return t.add_scratch(shape, tile_element(type_))
    ours = tile.own_attributes(op.attrs)
    return t.b.alloc(shape, tile_element(type_), type_.memory, ours)


@rule("memref_ext.alloc_workspace")
def _workspace(t: Translator, op: Op) -> Value:
    """Placement puts a workspace back wherever the cores need one."""
    return t.b.alloc(sizes_given(t, op), tile_element(op.result.type), None)


@rule("memref.dealloc")
def _dealloc(t: Translator, op: Op) -> list[Value]:
    return []


@rule("memref.get_global")
def _global(t: Translator, op: Op) -> Value:
    name = op.attrs["name"].name
    found = [g for g in t.module.find("memref.global") if g.attrs["sym_name"] == name]
    if not found or "constant" not in found[0].attrs:
        raise CompileError(f"`@{name}` is not a constant global of this file")
    data = array_of(found[0].attrs["initial_value"], t.module.attrs.get(tile.RESOURCES))
    return t.add_constant(np.broadcast_to(data, static(shape_of(op.result))), op.result.element)  # type: ignore[arg-type]


@rule("memref.cast", "memref.memory_space_cast")
def _cast(t: Translator, op: Op) -> Value:
    return t[op["src"]]


@rule("memref.subview")
def _subview(t: Translator, op: Op) -> Value:
    offsets, sizes, steps = window(t, op, source := t[op["src"]])
    dropped = [axis for axis in range(len(sizes)) if axis not in kept_axes(op)]
    return t.b.subview(source, offsets, sizes, steps, dropped)


@rule("memref.reinterpret_cast")
def _reinterpret(t: Translator, op: Op) -> Value:
    offsets, sizes, strides = (t.index_list(op, name) for name in ("offsets", "sizes", "strides"))
    if len(offsets) != 1 or len(sizes) != len(strides):
        raise CompileError("memref.reinterpret_cast needs one offset, and a stride for each size")
    return t.b.reinterpret(root_of(t[op["src"]]), offsets[0], sizes, strides)


@rule("memref.collapse_shape")
def _collapse(t: Translator, op: Op) -> Value:
    source, groups = t[op["src"]], op.attrs["reassociation"]
    sizes, place = shape_of(source), placement_of(source)
    inner = [([a for a in axes if sizes[a] != 1] or axes)[-1] for axes in groups]
    shape = tuple(product(sizes[axis] for axis in axes) for axes in groups)
    return t.b.reinterpret(source, place.offset, shape, [place.strides[axis] for axis in inner])


@rule("memref.expand_shape")
def _expand(t: Translator, op: Op) -> Value:
    source, shape = t[op["src"]], t.index_list(op, "output_shape")
    place = placement_of(source)
    strides: Shape = tuple(
        stride * inner
        for axes, stride in zip(op.attrs["reassociation"], place.strides)
        for inner in row_major(tuple(shape[axis] for axis in axes))
    )
    return t.b.reinterpret(source, place.offset, shape, strides or (1,) * len(shape))


@rule("memref.view")
def _view(t: Translator, op: Op) -> None:
    return None


@rule("memref.copy")
def _copy(t: Translator, op: Op) -> list[Value] | None:
    if not t.is_whole:
        return None
    return t.deliver(op, [t.read(t[op["src"]])])


@rule("bufferization.to_tensor")
def _to_tensor(t: Translator, op: Op) -> Value:
    return t.read(t[op["src"]])


@rule("bufferization.to_memref")
def _to_memref(t: Translator, op: Op) -> Value:
    value = t[op["src"]]
    shape, element = shape_of(value), value.element
    buffer = t.add_scratch(shape, element) if t.is_whole else t.b.alloc(shape, element, None)
    t.write(value, buffer)
    return buffer


@rule("bufferization.materialize_in_destination")
def _materialize(t: Translator, op: Op) -> list[Value]:
    return t.deliver(op, [t[op["src"]]])


def load(t: Translator, op: Op, at: Shape) -> Value:
    source = t[op["src"]]
    t.forget_writes()
    return t.b.cast(t.b.load(source, _checked(source, at)), signless(op.result.element))


def store(t: Translator, op: Op, at: Shape) -> list[Value]:
    target, value = t[op["dst"]], t[op["value"]]
    t.forget_writes()
    t.b.store(t.b.cast(value, target.element), target, _checked(target, at))
    return []


def _checked(memref: Value, at: Shape) -> Shape:
    if len(at) != memref.memref.rank:
        raise CompileError(f"{memref.type} takes {memref.memref.rank} indices, not {len(at)}")
    return at


@rule("memref.load")
def _load(t: Translator, op: Op) -> Value:
    return load(t, op, t.indices(op.group("indices")))


@rule("memref.store")
def _store(t: Translator, op: Op) -> list[Value]:
    return store(t, op, t.indices(op.group("indices")))
