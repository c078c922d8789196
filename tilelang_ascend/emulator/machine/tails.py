"""Lanes whose tiles differ in one size stay in one event, under a mask.

The event's operands have the longest of those sizes, and its `Tails` say where each lane ends. It
stands for one event of each length, and `unmasked` gives those to readers that want them.

    load [256], lengths 256 37 256 90    =    load [256] in lanes 0 and 2; load [37]; load [90]
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...ir.numerics import Array
from .log import Chunk, Event, Instruction, with_form
from .memory import Memories
from .refs import Access, BlockBatch, Matrix, Ref

LEAST_LENGTHS = 3  # fewer are quicker as separate events


def can_be_masked(instruction: Instruction, operands: Sequence[Any]) -> bool:
    """Whether the lanes differ in a size and nothing else, and no operand lies in fractals."""
    if instruction.atomic or instruction.uniform or not instruction.compute:
        return False
    refs = [x for x in operands if type(x) is Ref]
    plain = all(x.space in ("UB", "UB1") or type(x.space) is int for x in refs)
    whole = all(x.element.bits >= 8 and np.ndarray not in map(type, x.strides) for x in refs)
    return plain and whole


def resized(operands: Sequence[Any], varying: Array, size: int) -> list[Any]:
    """With `size` in the place of the size `varying`."""
    return [
        x._replace(sizes=tuple([size if n is varying else n for n in x.sizes]))
        if type(x) is Ref
        else x
        for x in operands
    ]


def masked_axes(longest: Event, shorter: Event) -> tuple[int | None, ...] | None:
    """For each operand, the axis along which one event is an element longer than the other.
    `None` if that is not all that they differ in."""
    axes: list[int | None] = []
    for a, b in zip((*longest.ins, *longest.outs), (*shorter.ins, *shorter.outs)):
        if type(a) is not Access:
            if isinstance(a, Access | Matrix) or np.shape(a) != np.shape(b):
                return None
            axes.append(None)
            continue
        steps = [x - y for x, y in zip(a.sizes, b.sizes)]
        same = a.strides == b.strides and np.array_equal(a.start, b.start)
        if not same or min(a.strides, default=0) < 0:
            return None
        if sum(map(abs, steps)) > 1 or sum(steps) < 0:
            return None
        axes.append(steps.index(1) if 1 in steps else None)
    return tuple(axes)


def _groups(lengths: list[int]) -> dict[int, list[int]]:
    groups: dict[int, list[int]] = {}
    for position, length in enumerate(lengths):
        groups.setdefault(length, []).append(position)
    return groups


def execute_masked(memories: Memories, event: Event) -> None:
    """Each length is computed on its own, so that a sum has the bits that it has in any batch."""
    instruction, lanes, ins, outs = event.instruction, event.lanes, event.ins, event.outs
    assert event.tails and instruction.compute
    lengths, _, axes = event.tails
    sources = [memories.read(x, lanes) if type(x) is Access else x for x in ins]
    targets = [memories.locate(x, lanes) for x in outs]
    before = [None if axis is None else (slice(None),) * axis for axis in axes]
    for length, positions in _groups(lengths).items():
        cuts = [() if whole is None else (*whole, slice(length)) for whole in before]
        alone = positions[0] if len(positions) == 1 else None
        pick: Any = np.array(positions) if alone is None else slice(alone, alone + 1)
        data = [x[(pick, *cut)] if x.ndim else x for x, cut in zip(sources, cuts)]
        result = instruction.compute(*data)
        results = result if type(result) is tuple else (result,)
        for (view, picks), cut, values in zip(targets, cuts[len(ins) :], results):
            if picks is None:
                view[(pick, *cut)] = values
            elif alone is None:
                view[(picks[pick], *cut)] = values
            else:
                view[(slice(at := picks.item(alone), at + 1), *cut)] = values


def unmasked(event: Event) -> Iterator[Event]:
    assert event.tails
    lengths, _, axes = event.tails
    for length, positions in _groups(lengths).items():
        operands = [
            _part(x, positions, axis, length) for x, axis in zip((*event.ins, *event.outs), axes)
        ]
        lanes, count = BlockBatch(event.lanes.ids[positions]), len(event.ins)
        yield with_form(event._replace(lanes=lanes, ins=operands[:count], outs=operands[count:]))


def _part(operand: Any, positions: list[int], axis: int | None, length: int) -> Any:
    if type(operand) is not Access:
        return operand[positions] if operand.ndim else operand
    start = operand.start[positions] if type(operand.start) is np.ndarray else operand.start
    sizes = tuple(length if at == axis else size for at, size in enumerate(operand.sizes))
    return operand._replace(start=start, sizes=sizes)


class KeptChunk(Chunk):
    """For the time model and the tests' assertions, to which no event is masked."""

    def __init__(self, chunk: Chunk) -> None:
        self.first, self.count, self.cores = chunk.first, chunk.count, chunk.cores
        self.logged: list[Event] = []

    @cached_property
    def events(self) -> list[Event]:  # type: ignore[override]
        return [x for event in self.logged for x in (unmasked(event) if event.tails else (event,))]
