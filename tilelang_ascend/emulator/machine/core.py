"""One core of a batch of blocks, running its function with the lanes in step."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...ir.numerics import Array
from .log import NO_TURN, Event, Instruction
from .refs import BlockBatch, Overrun, Ref
from .state import MachineState

_MOST_SUBSETS = 4096


class Core:
    """`active` picks the lanes on the current path out of `everyone`; `None` picks them all."""

    def __init__(
        self, machine: MachineState, index: int, everyone: BlockBatch, values: list[Any]
    ) -> None:
        self.machine, self.index, self.everyone, self.values = machine, index, everyone, values
        self.active: Array | None = None
        self.lanes = everyone
        self.waiting: Event | None = None
        self.turn = NO_TURN  # of its loop over logical blocks
        self.issued: list[tuple[Event, int]] | None = None  # in a loop of threads, with positions
        self._subsets: dict[bytes, BlockBatch] = {}

    def activate(self, active: Array | None) -> None:
        self.active = None if active is None or len(active) == self.everyone.count else active
        if self.active is None:
            self.lanes = self.everyone
            return
        key = self.active.tobytes()
        if (lanes := self._subsets.get(key)) is None:
            if len(self._subsets) == _MOST_SUBSETS:
                self._subsets.clear()
            lanes = self._subsets[key] = BlockBatch(self.everyone.ids[self.active])
        self.lanes = lanes

    def own(self, value: Any) -> Any:
        """`value` for the active lanes."""
        active = self.active
        if active is None:
            return value
        if type(value) is np.ndarray:
            return value[active]
        if type(value) is Ref:
            return _picked(value, active) if len(active) > 1 else _of_lane(value, active.item())
        return value

    def where(self, condition: Array) -> Array:
        """The active lanes in which `condition` holds."""
        return (
            condition.nonzero()[0] if self.active is None else self.active[condition[self.active]]
        )

    def assign(self, targets: Sequence[int], sources: Sequence[int]) -> None:
        """Copy values, in the active lanes only."""
        values = self.values
        fresh = [values[source] for source in sources]
        if self.active is not None:
            mask = np.zeros(self.everyone.count, np.bool_)
            mask[self.active] = True
            fresh = [blend(mask, new, values[target]) for target, new in zip(targets, fresh)]
        for target, value in zip(targets, fresh):
            values[target] = value

    def widen(self, value: Any) -> Any:
        """A value of the active lanes as one of all lanes."""
        if self.active is None or not isinstance(value, np.ndarray):
            return value
        whole = np.zeros(self.everyone.count, value.dtype)
        whole[self.active] = value
        return whole

    def agreeing(self, numbers: list[Array]) -> Iterator[None]:
        """Activate in turn each group of active lanes that agree on `numbers`."""
        outer, columns = self.active, [self.own(number).tolist() for number in numbers]
        keys = columns[0] if len(columns) == 1 else list(zip(*columns))
        if keys.count(keys[0]) == len(keys):
            yield
            return
        groups: dict[Any, list[int]] = {}
        for lane, key in zip(range(len(keys)) if outer is None else outer.tolist(), keys):
            groups.setdefault(key, []).append(lane)
        for group in groups.values():
            self.activate(np.array(group))
            yield
        self.activate(outer)

    def issue(self, instruction: Instruction, operands: list[Any]) -> Any:
        """Run an instruction, once for each group of lanes whose operands have one shape."""
        uniform = instruction.uniform
        varying = {id(x): x for at in uniform if type(x := operands[at]) is np.ndarray}
        for operand in operands:
            if type(operand) is Ref:
                for number in operand.sizes + operand.strides:
                    if type(number) is np.ndarray:
                        varying[id(number)] = number
                if operand.element.bits < 8 and type(operand.offset) is np.ndarray:
                    varying[id(operand)] = operand.offset * operand.element.bits % 8
        if not varying:
            own = operands if self.active is None else list(map(self.own, operands))
            return self.machine.issue(self, instruction, own)
        numbers = list(varying.values())
        if len(numbers) == 1 and self.machine.issue_masked(self, instruction, operands, *numbers):
            return None
        for _ in self.agreeing(numbers):
            agreed = [_with_one_shape(self.own(value)) for value in operands]
            for at in uniform:
                agreed[at] = _shared(agreed[at])
            self.machine.issue(self, instruction, agreed)
        return None


def _shared(number: Any) -> Any:
    return number.item(0) if type(number) is np.ndarray else number


def _with_one_shape(value: Any) -> Any:
    if type(value) is not Ref or np.ndarray not in map(type, value.sizes + value.strides):
        return value
    sizes, strides = tuple(map(_shared, value.sizes)), tuple(map(_shared, value.strides))
    return Ref(*value[:4], sizes, strides, *value[6:])


def _picked(ref: Ref, lanes: Array) -> Ref:
    return _each_number(ref, lambda numbers: numbers[lanes])


def _of_lane(ref: Ref, lane: int) -> Ref:
    """With Python's numbers, which are far quicker to work with than arrays of one."""
    return _each_number(ref, lambda numbers: numbers.item(lane))


def _each_number(ref: Ref, pick: Callable[[Array], Any]) -> Ref:
    space, base, length, offset, sizes, strides, element, overruns = ref
    if np.ndarray in map(type, sizes + strides):
        sizes = tuple([pick(n) if type(n) is np.ndarray else n for n in sizes])
        strides = tuple([pick(n) if type(n) is np.ndarray else n for n in strides])
    if overruns:
        overruns = tuple(
            Overrun(*(pick(n) if type(n) is np.ndarray else n for n in one)) for one in overruns
        )
    return Ref(
        space,
        pick(base) if type(base) is np.ndarray else base,
        pick(length) if type(length) is np.ndarray else length,
        pick(offset) if type(offset) is np.ndarray else offset,
        sizes,
        strides,
        element,
        overruns,
    )


def blend(mask: Array, new: Any, old: Any) -> Any:
    """`new` in the lanes of `mask`, and `old` in the others."""
    if old is None or new is old:
        return new
    if isinstance(new, Ref):
        numbers = [blend(mask, a, b) for a, b in zip(new[1:4], old[1:4])]
        lists = [
            tuple(blend(mask, a, b) for a, b in zip(*pair)) for pair in zip(new[4:6], old[4:6])
        ]
        return Ref(new.space, *numbers, *lists, new.element)  # type: ignore[call-arg]
    same = type(new) is int and type(old) is int and new == old
    return new if same else np.where(mask, new, old)
