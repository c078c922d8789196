"""Going on after a warning, a transfer that leaves its tensor still moves the part inside.

On a device the rest touches whatever lies beyond. Here it reads zeros and writes nothing.
"""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from ...ir.numerics import Array
from ..machine.log import Event, Instruction, with_form
from ..machine.refs import Access, BlockBatch
from ..machine.state import MachineState


def move_what_is_inside(machine: MachineState, event: Event, leaving: Array) -> None:
    """`leaving` picks the lanes of `event` that would go out of bounds."""
    instruction, ends = event.instruction, (*event.ins, *event.outs)
    plain = instruction.op.name in ("hivm.hir.load", "hivm.hir.store") and len(ends) == 2
    if not plain or machine.binding.memory is None or not all(type(x) is Access for x in ends):
        return
    lanes = BlockBatch(event.lanes.ids[leaving])
    source, target = (x._replace(start=_of_lanes(x.start, leaving)) for x in ends)
    outer, local = (source, target) if isinstance(source.space, int) else (target, source)
    memories, dtype = machine.memories, outer.element.numpy
    ends_inside = np.max(local.start) + local.reach()[1] <= memories.size(local.space)
    if min(local.sizes) < 0 or np.min(local.start) < 0 or not ends_inside:
        return
    machine.depends_on_data(instruction.op)  # so that no later run replays this one
    data = memories.storage(outer.space).view(dtype)
    at = np.reshape(outer.start // dtype.itemsize, (-1, *[1] * len(outer.sizes)))
    for positions, stride in zip(np.indices(outer.sizes, sparse=True), outer.strides):
        at = at + positions * stride
    at = np.broadcast_to(at, (lanes.count, *outer.sizes))
    inside = (at >= 0) & (at < len(data))
    if outer is target:
        values = np.broadcast_to(memories.read(source, lanes), at.shape)[inside]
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


def _of_lanes(start: int | Array, picked: Array) -> int | Array:
    return start[picked] if isinstance(start, np.ndarray) else start
