"""Lanes whose tiles differ in one size stay in one event, under a mask.

The event's operands have the longest of those sizes, and its `Tails` say where each lane ends. It
stands for one event of each length, and `unmasked` gives those to readers that want them.

    load [256], lengths 256 37 256 90    =    load [256] in lanes 0 and 2; load [37]; load [90]
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...ir.numerics import Array
from .log import Chunk, Event, Instruction, with_form
from .memory import Memories, Placement
from .refs import Access, BlockBatch, Matrix, Ref

LEAST_LENGTHS = 3  # fewer are quicker as separate events
_ALL = slice(None)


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


def masked_executor(like: Memories, event: Event) -> Callable[[Memories], None]:
    """Each length is computed on its own, so that a sum has the bits that it has in any batch."""
    compute, count = event.instruction.compute, len(event.ins)
    operands = (*event.ins, *event.outs)
    assert event.tails
    places = [like.place(x, event.lanes) if type(x) is Access else None for x in operands]
    indices = []  # for each length, where its lanes' elements are in each operand's view
    for length, positions in _groups(event.tails.lengths).items():
        indices.append(
            [_index(at, axis, positions, length) for at, axis in zip(places, event.tails.axes)]
        )

    def run(memories: Memories) -> None:
        assert compute
        views = [at.view(memories.storage(x.space)) if at else x for x, at in zip(operands, places)]
        sources, targets = views[:count], views[count:]
        for own in indices:
            result = compute(*[x[at] if x.ndim else x for x, at in zip(sources, own)])
            results = result if type(result) is tuple else (result,)
            for view, at, values in zip(targets, own[count:], results):
                view[at] = values

    return run


def _index(at: Placement | None, axis: int | None, positions: list[int], length: int) -> Any:
    """One lane is taken by a slice, which copies nothing."""
    picks = None if at is None else at.picks
    if len(positions) > 1:
        lanes: Any = np.array(positions) if picks is None else picks[positions]
    else:
        lanes = slice(
            first := positions[0] if picks is None else picks.item(positions[0]), first + 1
        )
    return lanes if axis is None else (lanes, *[_ALL] * axis, slice(length))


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
