"""Turns a load or store of a register into the elements that all its executions touch."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ...errors import CompileError
from ...ir.core import Op, Value
from ...ir.dense import array_of
from ...ir.types import Vector
from ..machine.refs import Ref
from .accesses import Transfer
from .arithmetic import prefix_of
from .iteration import WIDE, Irregular, Iteration, size_of

_FIRST_LANES = "the emulator needs a predicate to cover a register's first lanes"


class Footprint(NamedTuple):
    """One execution's elements, from `first` past the op's indices. They fill the register's first
    `count` lanes, and `payload` of them are distinct."""

    sizes: list[int]
    steps: list[int]
    count: int  # type: ignore[assignment]
    payload: int
    first: int = 0


def contiguous(state: Iteration, op: Op, ref: Ref, register: Value) -> Footprint:
    """For all but gathers: each axis of the register follows one of the memref, or is broadcast."""
    at = [state[value] for value in op.group("indices")]
    shape: Any = register.type.shape if isinstance(register.type, Vector) else ()
    minor = [("d", len(at) - len(shape) + n) for n in range(len(shape))]
    mapped = op.attrs["permutation_map"].results if "permutation_map" in op.attrs else minor
    axes = [axis[1] if isinstance(axis, tuple) else None for axis in mapped]
    full = [*shape[:-1], shape[-1] * state.repeats] if shape else []
    box = _predicated(state, op, [1 if axis is None else size for axis, size in zip(axes, full)])
    for n, (axis, inside) in enumerate(zip(axes, op.attrs.get("in_bounds", [False] * len(axes)))):
        if axis is not None and not inside:
            room, last = ref.sizes[axis] - at[axis], n == len(axes) - 1
            room = state.count(room, shape[n], op) if last else state.same(room, op)
            box[n] = max(min(box[n], room), 0)
    steps = [0 if axis is None else state.same(ref.strides[axis], op) for axis in axes]
    sizes = [size if axis is None else n for n, size, axis in zip(box, full, axes)]
    count, payload = math.prod(sizes) * (0 not in box), math.prod(box)
    partial = [n for n, size in enumerate(full) if sizes[n] < size]
    if count and partial and math.prod(sizes[: partial[-1]]) > 1:
        raise CompileError(_FIRST_LANES, op.loc)
    splat = payload == 1 and not partial
    return Footprint(box if splat else sizes, steps, count, payload)


def _predicated(state: Iteration, op: Op, shape: list[int]) -> list[int]:
    """How much of each axis the op's predicate covers."""
    if not op.group("mask"):
        return shape
    known = state.node(op["mask"]).known
    if known is None:
        raise CompileError("the emulator cannot load or store under a computed predicate", op.loc)
    if known.size != known.shape[-1]:
        raise Irregular(state.loops[int(np.argmax(known.shape[1:-1]))].op)
    if known.size == 1 or known.size != math.prod(shape):
        return shape if known.flat[0] else [0] * len(shape)
    box = [int(found.max(initial=-1)) + 1 for found in known.reshape(shape).nonzero()]
    if math.prod(box) != np.count_nonzero(known):
        if state.wide is not None:
            raise Irregular(state.loops[state.wide].op)
        raise CompileError(_FIRST_LANES, op.loc)
    return box


def gathered(state: Iteration, op: Op) -> Footprint:
    """For a gather whose offsets are constants that step along one axis or two, as those of a
    transposed load do."""
    lanes, offsets, mask = (
        size_of(op.result),
        state.node(op["offsets"]).known,
        state.node(op["mask"]),
    )
    count = prefix_of(mask)
    if offsets is None or count is None or offsets.size != offsets.shape[-1]:
        raise CompileError("the emulator only gathers registers at constant offsets", op.loc)
    count *= lanes * state.repeats // mask.lanes
    if odd := op.attrs.get("secondary_index"):  # bytes are gathered in two interleaved halves
        offsets = np.stack([offsets.ravel(), array_of(odd).ravel()], -1)
    offsets = np.broadcast_to(offsets.ravel()[:lanes], lanes)[: max(count, 1)].astype(np.int64)
    steps = np.diff(offsets).tolist() or [1]
    run = next((at + 1 for at, step in enumerate(steps) if step != steps[0]), None)
    if run is None:
        return Footprint([count], steps[:1], count, count, int(offsets[0]))
    if state.wide is not None:
        raise Irregular(state.loops[state.wide].op)
    outer, position = int(offsets[run] - offsets[0]), np.arange(count)
    if (
        count % run
        or (offsets != offsets[0] + position // run * outer + position % run * steps[0]).any()
    ):
        raise CompileError("the emulator only gathers registers along one axis or two", op.loc)
    return Footprint([count // run, run], [outer, steps[0]], count, count, int(offsets[0]))


def transfer_of(
    state: Iteration, op: Op, ref: Ref, footprint: Footprint, lanes: int, place: tuple[int, int]
) -> Transfer:
    """`lanes` is the length of the register's last axis."""
    at = [state.steering(state[value], op) for value in op.group("indices")]
    offset = ref.offset + footprint.first + sum(i * s for i, s in zip(at, ref.strides))
    shift, strides = state.affine(offset)
    sizes = [loop.trips if stride else 1 for loop, stride in zip(state.loops, strides)]
    if (wide := state.wide) is not None:
        if strides[wide] != sum(footprint.steps[-1:]) * lanes:
            raise Irregular(state.loops[wide].op)
        sizes[wide], strides[wide] = 1, 0
    inner = [axis for axis in zip(footprint.sizes, footprint.steps) if axis[0] > 1] or [(1, 1)]
    unused = state.code.depth - len(sizes)
    return Transfer(
        op,
        int(ref.space),
        place[0],
        place[1] + shift * ref.element.bits,
        shift,
        (*sizes, *[1] * unused, *(size for size, _ in inner)),
        (*strides, *[0] * unused, *(step for _, step in inner)),
        ref.element,
    )


def payload_bits(state: Iteration, ref: Ref, footprint: Footprint) -> int:
    """Over all executions. A wide loop repeats only the loads that do not move along it."""
    moves = any(footprint.steps)
    trips = math.prod(loop.trips for loop in state.loops if loop.mode != WIDE or not moves)
    return footprint.payload * trips * ref.element.bits
