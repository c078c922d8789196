"""Follows marked values through a run, to see whether they reach a result.

This is slow, so it has a run of its own. A shadow of each memory holds a mark for each byte, and
each scalar has a second slot for its mark. A mark is 0 if the value is sound, and otherwise says
which op is to blame. Where values mix, the largest mark wins.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...ir.core import Op
from ...ir.numerics import Array, DType
from ...ir.ops import VIEWS
from ..machine.core import Core
from ..machine.decoder import Decoder, Step
from ..machine.log import Event
from ..machine.memory import POISON, Memories
from ..machine.refs import Access, Matrix, Operand, Space
from ..machine.state import MachineState


class Shadow(Memories):
    """Every byte of an element holds its mark. Memory on the chip starts as `POISON`."""

    def dtype(self, access: Operand) -> DType:
        return np.dtype(f"u{access.element.numpy.itemsize}")

    def fill(self, operand: Operand, event: Event, marks: Any) -> None:
        dtype = self.dtype(operand)
        every_byte = dtype.type(np.iinfo(dtype).max // POISON)
        self.write(operand, event.lanes, np.asarray(marks).astype(dtype) * every_byte)


class Inputs:
    """What an instruction's `propagate` gets beside the marks: its data, read only on demand."""

    def __init__(self, taint: Taint, event: Event, marks: list[Any]) -> None:
        self.machine, self.event, self.marks = taint.machine, event, marks
        self.made = taint.made

    def __getitem__(self, at: int) -> Any:
        if any(map(np.any, self.marks)):
            self.machine.tape.abandon()
        return self.machine.peek(self.event.ins[at], self.event.lanes)


class Taint(ABC):
    """`shadows` has the marks of the arguments that are no results: workspace and scratch."""

    def __init__(self, machine: MachineState, shadows: Mapping[int, Array]) -> None:
        self.machine = machine
        self.shadow = Shadow(shadows, machine.launch.chip.capacity, machine.lanes)

    @abstractmethod
    def loaded(self, op: Op, marks: Array, values: Any) -> Array:
        """The marks of `values`, which `op` reads where the shadow has `marks`."""

    @abstractmethod
    def made(self, op: Op | None, values: Any, marks: Any) -> Any:
        """The marks of `values`, which `op` computed from values that had `marks`."""

    @abstractmethod
    def require(self, marks: Any, op: Op, what: str) -> None:
        """`op` stores values with these marks in the result `what`."""

    @abstractmethod
    def steers(self, marks: Any, op: Op, what: str) -> None:
        """Values with these marks decide an address or a branch."""

    @abstractmethod
    def _of_input(self, operand: Any, event: Event, marks: Any) -> Any:
        """`marks` come from the shadow, or from a scalar's slot."""

    def _of_outputs(self, event: Event, marks: list[Any]) -> list[Any]:
        return marks

    def reset(self) -> None:
        """Other blocks take over the cores."""
        for space, data in self.shadow.bytes.items():
            if isinstance(space, str):
                data.fill(POISON)

    def tracks(self, space: Space) -> bool:
        return isinstance(space, str) or space in self.shadow.bytes

    def _read(self, operand: Operand, event: Event) -> Any:
        if not self.tracks(operand.space):
            marks = np.zeros((event.lanes.count, *operand.sizes), np.uint8)
        else:
            raw = self.shadow.read(operand, event.lanes)
            marks = raw.astype(np.uint8)
            # A bit, or an element whose first byte alone is sound, has no room to say more.
            marks[raw if raw.dtype.kind == "b" else (raw != 0) & (marks == 0)] = POISON
        return self._of_input(operand, event, marks)

    def _write(self, operand: Operand, event: Event, marks: Any) -> None:
        self.shadow.fill(operand, event, marks)

    def follow(self, event: Event, scalar_marks: list[Any]) -> None:
        """Before `event` is performed."""
        instruction, machine = event.instruction, self.machine
        if instruction.kind == "forget":
            self._write(event.outs[0], event, np.uint8(POISON))
            return
        scalars, rank = iter(scalar_marks), len(event.outs[0].sizes) if event.outs else 0
        marks = [
            self._read(x, event)
            if isinstance(x, Access | Matrix)
            else self._of_input(x, event, np.reshape(next(scalars, 0), (-1, *[1] * rank)))
            for x in event.ins
        ]
        if instruction.propagate:
            result = instruction.propagate(marks, Inputs(self, event, marks))
        else:
            result = functools.reduce(np.maximum, marks)
        machine.loaded_marks = result
        results = list(result) if type(result) is tuple else [result] * len(event.outs)
        for at, (operand, found) in enumerate(zip(event.outs, self._of_outputs(event, results))):
            if not self.tracks(operand.space):
                name = machine.binding.names[int(operand.space)]
                self.require(found if operand.count else 0, instruction.op, f"`{name}`")
            elif type(result) is tuple or at < len(instruction.op.group("dst")):
                old = self._read(operand, event) if instruction.atomic else 0
                self._write(operand, event, np.maximum(found, old))


def mark_steps(decoder: Decoder, op: Op) -> tuple[list[Step], list[Step]]:
    """Steps to run before `op` and after it, which judge or pass on the marks of its scalars."""
    if op.name in ("scf.if", "scf.for", "cf.assert"):
        steering, what = op.operands[:3], "a branch"
    elif op.name in (*VIEWS, "hivm.hir.pointer_cast", "memref.load", "memref.store"):
        steering, what = op.operands[op.name == "memref.store" :], "an address"
    elif op.name.startswith(("arith.", "math.", "affine.")) and op.operands:
        return [], [_passing_on(decoder, op)]
    else:
        return [], []
    slots = [decoder.slot(value) for value in steering if not value.is_memref]

    def step(core: Core) -> None:
        for slot in slots:
            core.machine.require_written(core, slot, op, what)

    return [step], []


def _passing_on(decoder: Decoder, op: Op) -> Step:
    result, slots = decoder.slot(op.result), [decoder.slot(value) for value in op.operands]
    on_floats = not op.result.is_memref and any(
        x.element.is_float for x in (*op.operands, op.result)
    )

    def step(core: Core) -> None:
        values, taint = core.values, core.machine.marks
        marks = [values[slot + 1] for slot in slots]
        if not any(type(mark) is not int or mark for mark in marks) and not on_floats:
            values[result + 1] = 0
            return
        assert taint
        if on_floats:
            marks = [taint.made(None, values[slot], mark) for slot, mark in zip(slots, marks)]
        if op.name == "arith.select":
            marks[1:] = [np.where(values[slots[0]], *marks[1:])[()]]
        mixed = functools.reduce(np.maximum, marks)
        values[result + 1] = taint.made(op, values[result], mixed) if on_floats else mixed

    return step
