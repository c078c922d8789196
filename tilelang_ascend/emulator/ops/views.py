"""Ops that make and reshape memrefs. None of them touches memory."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...errors import CompileError
from ...ir import tile
from ...ir.core import Op
from ...ir.shapes import kept_axes
from ...ir.text.formats import mixed
from ...ir.types import ON_CHIP, MemRef
from ...target.launch import SECOND_VECTOR
from ..machine.core import Core
from ..machine.decoder import Decoder, Step, decodes
from ..machine.log import Instruction
from ..machine.refs import Overrun, Ref, access_of
from .scalars import applying


def _list(decoder: Decoder, op: Op, name: str) -> list[int]:
    return [decoder.constant(i) if isinstance(i, int) else decoder.slot(i) for i in mixed(op, name)]


def dense(sizes: Any) -> tuple[Any, ...]:
    return tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(sizes)))


def _sizes(type_: MemRef, dynamic: Any) -> tuple[Any, ...]:
    given = iter(dynamic)
    return tuple(next(given) if size is None else size for size in type_.shape)


@decodes("hivm.hir.pointer_cast")
def _pointer_cast(decoder: Decoder, op: Op) -> Step:
    type_, result = op.result.memref, decoder.slot(op.result)
    if type_.memory not in ON_CHIP or len(op.group("addresses")) != 1:
        raise CompileError("the emulator needs pointer_cast to give one address in UB, L1 or L0")
    address, dynamic = decoder.slot(op["addresses"]), [decoder.slot(v) for v in op.group("sizes")]
    memory, static_strides = type_.memory, type_.strided.strides
    forget = Instruction(
        op, "S", lambda ref: ((), (access_of(ref),)), kind="forget", alignment="any"
    )

    def layout(sizes: Any) -> tuple[Any, ...]:
        strides = dense(sizes) if None in static_strides else static_strides
        count = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides))
        return -(-count * type_.element.bits // 8), 0, sizes, strides, type_.element

    static, by_hand = None if dynamic else layout(type_.shape), tile.BY_HAND in op.attrs

    def step(core: Core) -> None:
        values = core.values
        rest = static or layout(_sizes(type_, [values[slot] for slot in dynamic]))
        space = "UB1" if memory == "UB" and core.index == SECOND_VECTOR else memory
        values[result] = Ref(space, values[address], *rest)
        if by_hand:
            core.issue(forget, [values[result]])

    return step


@decodes("memref.subview")
def _subview(decoder: Decoder, op: Op) -> Step:
    source, result, kept = decoder.slot(op["src"]), decoder.slot(op.result), kept_axes(op)
    axes = list(zip(*(_list(decoder, op, name) for name in ("offsets", "sizes", "strides"))))

    def step(core: Core) -> None:
        values = core.values
        ref = values[source]
        offset, overruns, sizes, strides = ref.offset, ref.overruns, [], []
        for axis, (first, length, skip) in enumerate(axes):
            start, size, extent = values[first], values[length], ref.sizes[axis]
            outside = (start < 0) | (size < 0) | (start + (size - 1) * values[skip] >= extent)
            if outside is True or (outside is not False and np.count_nonzero(outside)):
                overruns += (Overrun(outside, axis, start, size, extent),)
            if type(start) is not int or start:
                offset = offset + start * ref.strides[axis]
            if axis in kept:
                sizes.append(size)
                strides.append(ref.strides[axis] * values[skip])
        values[result] = Ref(
            ref.space,
            ref.base,
            ref.length,
            offset,
            tuple(sizes),
            tuple(strides),
            ref.element,
            overruns,
        )

    return step


@decodes("memref.reinterpret_cast")
def _reinterpret(decoder: Decoder, op: Op) -> Step:
    source, result = decoder.slot(op["src"]), decoder.slot(op.result)
    (offset,), sizes, strides = (
        _list(decoder, op, name) for name in ("offsets", "sizes", "strides")
    )

    def step(core: Core) -> None:
        values = core.values
        ref, get = values[source], values.__getitem__
        values[result] = Ref(
            ref.space,
            ref.base,
            ref.length,
            values[offset],
            tuple(map(get, sizes)),
            tuple(map(get, strides)),
            ref.element,
        )

    return step


@decodes("memref.cast", "memref.memory_space_cast")
def _cast(decoder: Decoder, op: Op) -> Step:
    return applying(decoder, op, lambda ref: ref)


@decodes("hivm.hir.bitcast")
def _bitcast(decoder: Decoder, op: Op) -> Step:
    element = op.result.memref.element
    return applying(decoder, op, lambda ref: ref._replace(element=element))


@decodes("memref.dim")
def _dim(decoder: Decoder, op: Op) -> Step:
    return applying(decoder, op, lambda ref, axis: ref.sizes[axis])


@decodes("memref.extract_strided_metadata")
def _metadata(decoder: Decoder, op: Op) -> Step:
    source, results = decoder.slot(op["src"]), [decoder.slot(value) for value in op.results]

    def step(core: Core) -> None:
        ref = core.values[source]
        base = ref._replace(offset=0, sizes=(), strides=())
        for slot, value in zip(results, (base, ref.offset, *ref.sizes, *ref.strides)):
            core.values[slot] = value

    return step


@decodes("memref.view")
def _view(decoder: Decoder, op: Op) -> Step:
    type_ = op.result.memref

    def layout(sizes: Any) -> tuple[Any, ...]:
        return -(-math.prod(sizes) * type_.element.bits // 8), 0, sizes, dense(sizes), type_.element

    static = None if None in type_.shape else layout(type_.shape)

    def view(ref: Ref, shift: Any, *dynamic: Any) -> Ref:
        rest = static or layout(_sizes(type_, dynamic))
        return Ref(ref.space, ref.base + ref.offset + shift, *rest)

    return applying(decoder, op, view)


@decodes("memref.collapse_shape")
def _collapse(decoder: Decoder, op: Op) -> Step:
    groups, static = op.attrs["reassociation"], op["src"].memref.shape
    fastest = [([axis for axis in group if static[axis] != 1] or group)[-1] for group in groups]

    def collapse(ref: Ref) -> Ref:
        sizes = tuple(math.prod(ref.sizes[axis] for axis in group) for group in groups)
        return ref._replace(sizes=sizes, strides=tuple(ref.strides[axis] for axis in fastest))

    return applying(decoder, op, collapse)


@decodes("memref.expand_shape")
def _expand(decoder: Decoder, op: Op) -> Step:
    groups, type_ = op.attrs["reassociation"], op.result.memref

    def expand(ref: Ref, *dynamic: Any) -> Ref:
        sizes = _sizes(type_, dynamic)
        strides = [
            stride * inner
            for group, stride in zip(groups, ref.strides)
            for inner in dense([sizes[axis] for axis in group])
        ]
        return ref._replace(sizes=sizes, strides=tuple(strides) or (1,) * len(sizes))

    return applying(decoder, op, expand)


def element_of(ref: Ref, indices: list[Any]) -> Ref:
    """One element of `ref`, as a memref of no axes."""
    offset, overruns = ref.offset, ref.overruns
    for axis, (index, size, stride) in enumerate(zip(indices, ref.sizes, ref.strides)):
        outside = (index < 0) | (index >= size)
        if outside is True or (outside is not False and np.count_nonzero(outside)):
            overruns += (Overrun(outside, axis, index, 1, size),)
        offset = offset + index * stride
    return Ref(ref.space, ref.base, ref.length, offset, (), (), ref.element, overruns)
