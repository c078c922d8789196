"""One core of a batch of blocks, running its function with the lanes in step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...ir.numerics import Array
from .log import NO_TURN, Event, Instruction
from .refs import BlockBatch, Overrun, Ref
from .state import MachineState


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
        if key not in self._subsets:
            self._subsets[key] = BlockBatch(self.everyone.ids[self.active])
        self.lanes = self._subsets[key]

    def own(self, value: Any) -> Any:
        """`value` for the active lanes."""
        if self.active is None:
            return value
        if isinstance(value, np.ndarray):
            return value[self.active]
        if isinstance(value, Ref):
            return _each_number(value, self.own if len(self.active) > 1 else self._only)
        return value

    def _only(self, number: Any) -> Any:
        """The one active lane's number as a Python value, which is far quicker to work with."""
        assert self.active is not None
        return number.item(self.active.item()) if type(number) is np.ndarray else number

    def where(self, condition: Array) -> Array:
        """The active lanes in which `condition` holds."""
        return (
            np.flatnonzero(condition)
            if self.active is None
            else self.active[condition[self.active]]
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
        outer, table = self.active, np.array([self.own(number) for number in numbers])
        if (table == table[:, :1]).all():
            yield
            return
        groups: dict[tuple[int, ...], list[int]] = {}
        lanes = range(self.everyone.count) if outer is None else outer.tolist()
        for lane, key in zip(lanes, zip(*table.tolist())):
            groups.setdefault(key, []).append(lane)
        for group in groups.values():
            self.activate(np.array(group))
            yield
        self.activate(outer)

    def issue(self, instruction: Instruction, operands: list[Any]) -> Any:
        """Run an instruction, once for each group of lanes whose operands have one shape."""
        varying = [operands[at] for at in instruction.uniform if type(operands[at]) is np.ndarray]
        for operand in operands:
            if type(operand) is Ref:
                varying += [n for n in operand.sizes + operand.strides if type(n) is np.ndarray]
                if operand.element.bits < 8 and type(operand.offset) is np.ndarray:
                    varying.append(operand.offset * operand.element.bits % 8)
        if not varying:
            return self.machine.issue(self, instruction, [self.own(value) for value in operands])
        for _ in self.agreeing(varying):
            agreed = [
                _shared(value) if at in instruction.uniform else _with_one_shape(value)
                for at, value in enumerate(map(self.own, operands))
            ]
            self.machine.issue(self, instruction, agreed)
        return None


def _shared(number: Any) -> Any:
    return number[0].item() if isinstance(number, np.ndarray) else number


def _with_one_shape(value: Any) -> Any:
    if not isinstance(value, Ref) or np.ndarray not in map(type, value.sizes + value.strides):
        return value
    return value._replace(
        sizes=tuple(map(_shared, value.sizes)), strides=tuple(map(_shared, value.strides))
    )


def _each_number(ref: Ref, change: Any) -> Ref:
    return Ref(
        ref.space,
        change(ref.base),
        change(ref.length),
        change(ref.offset),
        tuple(map(change, ref.sizes)),
        tuple(map(change, ref.strides)),
        ref.element,
        tuple(Overrun(*map(change, overrun)) for overrun in ref.overruns),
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
