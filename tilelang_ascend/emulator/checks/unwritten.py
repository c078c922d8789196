"""Follows never-written bytes, to see if they reach a result, an address or a branch.

It only runs for launches that read such bytes at all. A mark says which op first read them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...errors import AccessError
from ...ir.core import Op
from ...ir.numerics import Array
from ..machine.log import NO_TURN, Event
from ..machine.memory import POISON
from ..machine.refs import Access, Matrix, Operand
from ..machine.state import MachineState
from .taint import Shadow, Taint


class Unwritten(Taint):
    def __init__(self, machine: MachineState) -> None:
        sizes, workspace = machine.binding.sizes, machine.binding.temporary
        shadows = {space: np.full(sizes[space], POISON, np.uint8) for space in workspace}
        for space, gaps in machine.settings.blank.items():
            shadows[space] = np.zeros(sizes[space], np.uint8)
            for low, high in gaps.tolist():
                shadows[space][low:high] = POISON
        super().__init__(machine, shadows)
        # Which logical block wrote each byte of the workspace. The next one may not rely on it.
        self._writers = Shadow(
            {space: np.zeros(sizes[space], np.uint8) for space in workspace}, {}, 0
        )
        self._readers: list[Op] = []

    def blank(self) -> dict[int, Array]:
        """The ranges of each scratch argument that later launches may not rely on."""
        return {
            space: np.flatnonzero(
                np.diff(self.shadow.bytes[space] != 0, prepend=False, append=False)
            ).reshape(-1, 2)
            for space in self.machine.settings.blank
        }

    def loaded(self, op: Op, marks: Array, values: Any) -> Array:
        if (fresh := marks == POISON).any():
            if op not in self._readers:
                self._readers.append(op)
            marks[fresh] = min(self._readers.index(op) + 1, POISON - 1)
        return marks

    def made(self, op: Op | None, values: Any, marks: Any) -> Any:
        return marks

    def _of_input(self, operand: Any, event: Event, marks: Any) -> Any:
        if not isinstance(operand, Access | Matrix):
            return marks
        if operand.space in self._writers.bytes and event.turn != NO_TURN:
            writer = self._writers.read(operand, event.lanes).astype(np.uint8)
            marks[(writer != 0) & (writer != _stamp(event))] = POISON
        return self.loaded(event.instruction.op, marks, None)

    def _write(self, operand: Operand, event: Event, marks: Any) -> None:
        super()._write(operand, event, marks)
        if operand.space in self._writers.bytes:
            self._writers.fill(operand, event, _stamp(event))

    def require(self, marks: Any, op: Op, what: str) -> None:
        if mark := int(np.max(marks, initial=0)):
            reader = self._readers[min(mark, len(self._readers)) - 1]
            message = (
                f"never written: bytes that nothing has written are read here, and reach {what}. "
                "Fill the buffer first, or use only the part that was written."
            )
            error = AccessError(message, *dict.fromkeys([reader.loc, op.loc]))
            self.machine.settings.findings.add(error, "never written")

    def steers(self, marks: Any, op: Op, what: str) -> None:
        self.require(marks, op, what)


def _stamp(event: Event) -> int:
    return 0 if event.turn == NO_TURN else 1 + event.turn % POISON
