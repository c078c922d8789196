"""Follows never-written bytes through a run, to see if they reach a result, address or branch.

This is slow, so it only runs for launches that read such bytes at all. A shadow of each memory
holds a mark for each byte: 0 if it is sound, and otherwise which instruction first read it.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...errors import AccessError
from ...ir.core import Op
from ...ir.numerics import DType
from ...ir.ops import VIEWS
from ..machine.core import Core
from ..machine.decoder import Decoder, Step
from ..machine.log import Event
from ..machine.memory import POISON, Memories
from ..machine.refs import Access, Matrix, Operand
from ..machine.state import MachineState


class _Shadow(Memories):
    def dtype(self, access: Operand) -> DType:
        return np.dtype(f"u{access.element.numpy.itemsize}")


class _Data:
    """An event's inputs, read only if the spread of its marks depends on them."""

    def __init__(self, machine: MachineState, event: Event, marks: list[Any]) -> None:
        self.machine, self.event, self.marks = machine, event, marks

    def __getitem__(self, at: int) -> Any:
        if any(map(np.any, self.marks)):
            self.machine.tape.abandon()
        return self.machine.peek(self.event.ins[at], self.event.lanes)


class Marks:
    def __init__(self, machine: MachineState) -> None:
        self.machine, binding = machine, machine.binding
        blank = {
            space: np.full(binding.sizes[space], POISON, np.uint8) for space in binding.temporary
        }
        self.shadow = _Shadow(blank, machine.launch.chip.capacity, machine.lanes)
        self.readers: list[Op] = []

    def reset(self) -> None:
        for space, data in self.shadow.bytes.items():
            if isinstance(space, str):
                data.fill(POISON)

    def _tracked(self, operand: Operand) -> bool:
        return isinstance(operand.space, str) or operand.space in self.machine.binding.temporary

    def _read(self, operand: Operand, event: Event) -> Any:
        if not self._tracked(operand):
            return np.zeros((event.lanes.count, *operand.sizes), np.uint8)
        raw = self.shadow.read(operand, event.lanes)
        marks = np.where(
            raw != 0, POISON if raw.dtype.kind == "b" else raw.astype(np.uint8), 0
        ).astype(np.uint8)
        fresh = (raw != 0) & ((marks == POISON) | (marks == 0))
        if fresh.any():
            if event.instruction.op not in self.readers:
                self.readers.append(event.instruction.op)
            marks[fresh] = min(self.readers.index(event.instruction.op) + 1, POISON - 1)
        return marks

    def follow(self, event: Event, scalar_marks: list[Any]) -> None:
        instruction, machine = event.instruction, self.machine
        if instruction.kind == "forget":
            self._write(event.outs[0], event, np.uint8(POISON))
            return
        scalars, rank = iter(scalar_marks), len(event.outs[0].sizes) if event.outs else 0
        marks = [
            self._read(x, event)
            if isinstance(x, Access | Matrix)
            else np.reshape(next(scalars, 0), (-1, *[1] * rank))
            for x in event.ins
        ]
        if instruction.propagate:
            result = instruction.propagate(marks, _Data(machine, event, marks))  # type: ignore[arg-type]
        else:
            result = functools.reduce(np.maximum, marks)
        machine.loaded_marks = result
        results = result if type(result) is tuple else [result] * len(event.outs)
        for at, (operand, found) in enumerate(zip(event.outs, results)):
            if not self._tracked(operand):
                self.require(
                    found if operand.count else 0,
                    instruction.op,
                    f"`{machine.binding.names[int(operand.space)]}`",
                )
            elif type(result) is tuple or at < len(instruction.op.group("dst")):
                self._write(
                    operand,
                    event,
                    np.maximum(found, self._read(operand, event)) if instruction.atomic else found,
                )

    def _write(self, operand: Operand, event: Event, marks: Any) -> None:
        dtype = self.shadow.dtype(operand)
        every_byte = np.iinfo(dtype).max // POISON
        self.shadow.write(
            operand, event.lanes, np.asarray(marks).astype(dtype) * dtype.type(every_byte)
        )

    def require(self, marks: Any, op: Op, what: str) -> None:
        if mark := int(np.max(marks, initial=0)):
            reader = self.readers[min(mark, len(self.readers)) - 1]
            self.machine.settings.findings.add(
                AccessError(
                    "never written: bytes that nothing has written are read here, and reach "
                    f"{what}. "
                    "Fill the buffer first, or use only the part that was written.",
                    *dict.fromkeys([reader.loc, op.loc]),
                )
            )


def mark_steps(decoder: Decoder, op: Op) -> list[Step]:
    """Steps to run before `op`: they pass on the marks of its scalars, or require there be none."""
    if op.name in ("scf.if", "scf.for", "cf.assert"):
        steering, what = op.operands[:3], "a branch"
    elif op.name in (*VIEWS, "hivm.hir.pointer_cast", "memref.load", "memref.store"):
        steering, what = op.operands[op.name == "memref.store" :], "an address"
    elif op.name.startswith(("arith.", "math.", "affine.")) and op.operands:
        return [_passing_on(decoder, op)]
    else:
        return []
    slots = [decoder.slot(value) for value in steering if not value.is_memref]
    return [lambda core: [core.machine.require_written(core, slot, op, what) for slot in slots]]


def _passing_on(decoder: Decoder, op: Op) -> Step:
    result, slots = decoder.slot(op.result) + 1, [decoder.slot(value) + 1 for value in op.operands]

    def step(core: Core) -> None:
        marks = [core.values[slot] for slot in slots]
        if op.name == "arith.select":
            marks[1:] = [np.where(core.values[slots[0] - 1], *marks[1:])[()]]
        core.values[result] = functools.reduce(np.maximum, marks)

    return step
