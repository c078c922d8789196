"""`nan_check`: follows each NaN and infinity that the kernel makes, to see if it reaches a result.

A mark is `_INFINITE` or `_NAN`, plus the number of the op that made the value from better ones. A
value that came from an argument or a constant has no number. A mark goes when its value turns
finite, as in `exp(-inf)`, or when `where` passes it over; it stays through a cast to an integer.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...errors import CheckError
from ...ir import numerics
from ...ir.core import Op
from ...ir.elementwise import ELEMENTWISE
from ...ir.numerics import Array
from ...ir.types import Vector
from ..machine.log import Event
from ..machine.memory import POISON
from ..machine.state import MachineState, Origins
from .taint import Taint

_INFINITE, _NAN = 1, 128
_MOST_MAKERS = 125
_GIVE_POSITIONS = ("hivm.hir.vreduce", "hivm.hir.vsort")
# Register code has the same ops under other names.
_INSTRUCTIONS = {e.on_floats: f"hivm.hir.{e.hivm}" for e in ELEMENTWISE.values() if e.hivm}


class NonFinite(Taint):
    def __init__(self, machine: MachineState, origins: Origins) -> None:
        sizes = machine.binding.sizes
        for space in machine.settings.blank.keys() - origins.scratch.keys():
            origins.scratch[space] = np.zeros(sizes[space], np.uint8)
        workspace = {space: np.zeros(sizes[space], np.uint8) for space in machine.binding.temporary}
        super().__init__(machine, origins.scratch | workspace)
        self._makers = origins.makers

    def loaded(self, op: Op, marks: Array, values: Any) -> Array:
        return np.asarray(self.made(None, values, np.where(marks == POISON, 0, marks)))

    def made(self, op: Op | None, values: Any, marks: Any) -> Any:
        values = np.asarray(values)
        if not numerics.is_float(values.dtype):
            sound = values.dtype.kind == "b" or (op and op.name in _GIVE_POSITIONS)
            return np.zeros(values.shape, np.uint8)[()] if sound else marks
        values = numerics.widened(values)
        if np.isfinite(values).all():
            return np.zeros(values.shape, np.uint8)[()]
        level = np.where(np.isnan(values), _NAN, np.isinf(values) * _INFINITE)
        marks, is_new = marks * (level > 0), marks < level
        if op and is_new.any():
            self._makers += [] if op in self._makers else [op]
            level = level + min(self._makers.index(op) + 1, _MOST_MAKERS)
        return np.where(is_new, level, marks).astype(np.uint8)[()]

    def _of_input(self, operand: Any, event: Event, marks: Any) -> Any:
        return self.loaded(event.instruction.op, marks, self.machine.peek(operand, event.lanes))

    def _of_outputs(self, event: Event, marks: list[Any]) -> list[Any]:
        instruction = event.instruction
        if not event.outs or not instruction.compute or instruction.atomic:
            return marks
        result = instruction.compute(*(self.machine.peek(x, event.lanes) for x in event.ins))
        for at, values in enumerate(result if type(result) is tuple else [result]):
            stored = np.asarray(values).astype(event.outs[at].element.numpy, copy=False)
            marks[at] = self.made(instruction.op, stored, marks[at])
        return marks

    def require(self, marks: Any, op: Op, what: str) -> None:
        made = np.where((marks == _INFINITE) | (marks == _NAN), 0, marks)
        if mark := int(np.max(made, initial=0)):
            level, value = (_NAN, "NaN") if mark > _NAN else (_INFINITE, "infinity")
            maker = self._makers[mark - level - 1]
            in_registers = any(isinstance(result.type, Vector) for result in maker.results)
            name = _INSTRUCTIONS.get(maker.name) if in_registers else None
            message = f"{name or maker.name} is the first op to produce {value} that reaches {what}"
            places = {(o.loc.file, o.loc.line): o.loc for o in (op, maker)}
            error = CheckError(message, *reversed(places.values()))
            self.machine.settings.findings.add(error, value)

    def steers(self, marks: Any, op: Op, what: str) -> None:
        """A test for NaN is a way to discard it."""
