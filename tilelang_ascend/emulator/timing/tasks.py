"""What one execution of an instruction costs on an otherwise idle chip."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...ir.core import Op
from ...target.chips import FRACTAL_ROWS, ROW_BYTES
from ...target.costs import REPEAT_BYTES, costs_of
from ..executable import Executable
from ..machine.counters import parties
from ..machine.log import Event
from ..machine.refs import Access, Matrix, memory_name
from ..machine.traffic import moved_by
from ..machine.work import CostedInstruction, Path
from .scalars import scalar_delays
from .vector import is_guessed, runs_of, vector_cycles

UNITS = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX", "SIMT")
SYNC_KINDS = ("set", "wait", "barrier", "cross_set", "cross_wait")
_SLOWEST_PATH = 32  # bytes a cycle, for paths that the chip lacks: the checks refuse those


class Burst(NamedTuple):
    """The GM side of a transfer. `size` includes what misaligned rows drag along."""

    space: int
    size: float
    bytes_per_cycle: float
    writes: bool
    run: int = 0  # the bytes of a row
    pitch: int = 0  # from one row to the next; 0 if there is one row


class Extent(NamedTuple):
    space: str
    start: int
    end: int
    written: bool


def extents(event: Event) -> Iterator[Extent]:
    """The range of bytes of each operand that `event` has on the chip, inputs first."""
    for written, operands in ((False, event.ins), (True, event.outs)):
        for x in operands:
            if isinstance(x, Access | Matrix) and isinstance(x.space, str) and x.count:
                ends = [int(np.max(p.start)) + end for p in x.parts for end in p.reach()]
                yield Extent(x.space, min(ends), max(ends), written)


class Task(NamedTuple):
    """`cycles` occupy the unit; the result is ready `latency` later. A burst adds to both.

    `flag` names the flag of a sync instruction, which has a `kind`. `delay` is the scalar
    arithmetic that comes before the task.
    """

    op: Op
    core: int
    unit: str
    cycles: float = 0
    latency: float = 0
    kind: str = ""
    flag: Any = None
    burst: Burst | None = None
    moved: tuple[tuple[Path, int, int], ...] = ()
    operations: int = 0  # a multiply-add counts as two
    extents: tuple[Extent, ...] = ()  # only for pictures: they would hide what repeats
    delay: float = 0
    guessed: bool = False  # no measurement or manual gives its `cycles`


@dataclass(frozen=True, eq=False)
class Repeat:
    """A stretch of one core's instructions, issued `count` times over."""

    body: Sequence[Task | Repeat]
    count: int = 1


class CostModel:
    """Gives equal tasks as one object, so that later stages can go by identity."""

    def __init__(self, launch: Executable, with_extents: bool) -> None:
        self._costs, self._cores = costs_of(launch.chip), launch.cores
        self._with_extents = with_extents
        products = launch.module.find("hivm.hir.mmadL1") if launch.chip.product_keeps_turn else []
        self._takes_turns = any(op["a"].memref.memory == "L1" for op in products)
        self._known: dict[Task, Task] = {}
        self._delays = scalar_delays(set(launch.functions.values()), self._costs)

    def task(self, event: Event) -> Task | None:
        """`None` for an event that only informs the checks."""
        instruction = event.instruction
        if instruction.kind in ("forget", "print"):
            return None
        delay = self._delays.get(instruction.op, 0)
        task = Task(instruction.op, event.core, instruction.pipe, delay=delay)
        if instruction.kind in SYNC_KINDS:
            task = self._sync(task, event)
        else:
            task = self._work(task._replace(moved=tuple(moved_by(event))), event)
            task = task._replace(extents=tuple(extents(event))) if self._with_extents else task
        return self._known.setdefault(task, task)

    def _sync(self, task: Task, event: Event) -> Task:
        kind, target, number = event.instruction.kind, event.instruction.target, event.ins[0]
        if kind == "cross_set":
            senders, receivers = parties(target, event.core, self._cores)
            return task._replace(kind=kind, flag=(number, target, tuple(senders), tuple(receivers)))
        if kind == "cross_wait":
            return task._replace(kind=kind, flag=(event.core, number))
        if self._takes_turns and {task.unit, target} == {"M", "MTE1"} and number == 1:
            # The vendor's routine alternates flags 0 and 1 by a counter that no op shows. Two flags
            # in strict turn act as one that is waited for in the order in which it was set.
            number = 0
        flag = (event.core, task.unit, target, number)
        return task._replace(kind=kind, flag=flag, unit=target if kind == "wait" else task.unit)

    def _work(self, task: Task, event: Event) -> Task:
        costs, instruction = self._costs, event.instruction
        ins, outs = (
            [x for x in side if isinstance(x, Access | Matrix)] for side in (event.ins, event.outs)
        )
        if isinstance(instruction, CostedInstruction):
            cycles = float(instruction.work(event).cycles)
            operations = sum(x.count for x in outs)
            return task._replace(cycles=cycles, operations=operations, guessed=task.unit == "SIMT")
        if task.unit == "S":
            far = any(isinstance(x.space, int) for x in ins + outs)
            cycles = costs.scalar_gm_access if far else costs.scalar_access
            return task._replace(cycles=cycles, guessed=far)
        if not any(x.count for x in outs):
            return task
        if task.unit == "M" and len(ins) > 1 and len(ins[0].sizes) == len(outs[0].sizes) == 2:
            return self._product(task, ins[0], outs[0])
        if task.unit in ("V", "SIMT"):
            return task._replace(
                cycles=costs.vector_start + vector_cycles(costs, task.op, ins, outs[0]),
                latency=costs.vector_latency,
                guessed=not instruction.transfer and is_guessed(task.op),
                operations=0 if instruction.transfer else max(x.count for x in ins + outs),
            )
        if not ins:  # a load pads its rows as it goes; filling L1 is an instruction of its own
            return task._replace(cycles=(outs[0].space == "L1") * _size(outs[0]) / REPEAT_BYTES)
        return self._transfer(task, ins[0], outs[0])

    def _product(self, task: Task, a: Access | Matrix, total: Access | Matrix) -> Task:
        (m, k), n, bits = a.sizes, total.sizes[1], a.element.bits
        depth = _rounded(k, ROW_BYTES * 8 // bits)
        products = _rounded(m, FRACTAL_ROWS) * depth * _rounded(n, FRACTAL_ROWS)
        rates = self._costs.products_per_cycle
        return task._replace(
            cycles=self._costs.product_start + products / rates.get(bits, rates[32]),
            latency=self._costs.product_latency,
            operations=2 * m * k * n,
        )

    def _transfer(self, task: Task, source: Access | Matrix, target: Access | Matrix) -> Task:
        """A transfer to both Vector cores moves its halves side by side."""
        costs, size = self._costs, _size(target)
        path = memory_name(source.space), memory_name(target.space)
        rate = costs.bytes_per_cycle.get(path, _SLOWEST_PATH)
        far = next((x for x in (source, target) if isinstance(x.space, int)), None)
        if far is None:
            return task._replace(cycles=size / rate, latency=costs.on_chip_latency)
        assert isinstance(far.space, int)
        run, pitch = runs_of(far.parts[0])
        rows, line = _size(far) / run, costs.line_bytes
        straddled = max(0, (run - 1) % line + 1 - math.gcd(pitch, line))
        return task._replace(
            cycles=rows * costs.row_cycles["UB" if "UB" in path else "L1"],
            burst=Burst(far.space, rows * (run + straddled), rate, far is target, run, pitch),
        )


def _size(operand: Access | Matrix) -> int:
    return -(-operand.count * operand.element.bits // 8)


def _rounded(number: int, unit: int) -> int:
    return -(-number // unit) * unit
