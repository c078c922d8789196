"""Going on after a warning, a transfer that leaves its tensor still moves the part inside.

On a device the rest touches whatever lies beyond. Here it reads zeros and writes nothing.
"""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from ...ir.numerics import Array
from ..machine.log import Event, Instruction, with_form
from ..machine.refs import Access, BlockBatch, Operand
from ..machine.state import MachineState


def move_what_is_inside(machine: MachineState, event: Event, leaving: Array) -> None:
    """`leaving` picks the lanes of `event` that would go out of bounds."""
    instruction, ends = event.instruction, (*event.ins, *event.outs)
    in_gm = [x for x in ends if type(x) is Access and isinstance(x.space, int)]
    if not instruction.transfer or machine.binding.memory is None:
        return
    if len(ends) != 2 or len(in_gm) != 1 or in_gm[0].element.bits < 8:
        return
    lanes = BlockBatch(event.lanes.ids[leaving])
    source, target = (_in_lanes(x, leaving) for x in ends)
    outer, local = (source, target) if isinstance(source.space, int) else (target, source)
    assert isinstance(outer, Access) and instruction.compute
    memories, dtype = machine.memories, outer.element.numpy
    if not all(_is_inside(part, memories.size(local.space)) for part in local.parts):
        return
    machine.depends_on_data(instruction.op)  # so that no later run replays this one
    data = memories.storage(outer.space).view(dtype)
    at = np.reshape(outer.start // dtype.itemsize, (-1, *[1] * len(outer.sizes)))
    for positions, stride in zip(np.indices(outer.sizes, sparse=True), outer.strides):
        at = at + positions * stride
    at = np.broadcast_to(at, (lanes.count, *outer.sizes))
    inside = (at >= 0) & (at < len(data))
    if outer is target:
        values = instruction.compute(memories.read(source, lanes))
        values = np.broadcast_to(values, at.shape)[inside]
        combine = instruction.atomic or (lambda old, new: new)
        data[at[inside]] = combine(data[at[inside]], values)
        return
    values = np.zeros(at.shape, dtype)
    values[inside] = data[at[inside]]
    filling = _filling(instruction)
    fill = with_form(Event(filling, event.core, lanes, [values], [target], turn=event.turn))
    machine.chunk.events.append(fill)
    if machine.marks:
        machine.marks.follow(fill, [])
    machine.perform(fill)


@functools.lru_cache(maxsize=256)
def _filling(load: Instruction) -> Instruction:
    """One for each load, since the checks remember every instruction that they meet."""
    return replace(load, transfer=False)


def _is_inside(part: Access, size: int) -> bool:
    first, last = np.min(part.start), np.max(part.start) + part.reach()[1]
    return bool(min(part.sizes, default=0) >= 0 and first >= 0 and last <= size)


def _in_lanes(operand: Operand, picked: Array) -> Operand:
    parts = tuple(part._replace(start=_of_lanes(part.start, picked)) for part in operand.parts)
    if isinstance(operand, Access):
        return parts[0]
    return replace(operand, parts=parts, origin=_of_lanes(operand.origin, picked))


def _of_lanes(start: int | Array, picked: Array) -> int | Array:
    return start[picked] if isinstance(start, np.ndarray) else start
