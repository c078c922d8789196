"""What a run is given, and what an instruction or a check may ask of the machine that runs it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from ...ir.core import Op
from ...ir.numerics import Array
from ...target.launch import Launch
from ..checks.findings import Findings
from ..replay.tape import Tape
from .counters import Counters
from .log import Chunk, Event, Instruction
from .memory import Memories
from .refs import BlockBatch

LANES = 64  # blocks resident together, unless they all wait for each other


@dataclass
class Binding:
    """A launch's arguments: a value for each parameter, and the bytes behind the memrefs.

    `memory` is `None` for a run that computes no data. `temporary` lists those that start
    unwritten, and `names` is for messages.
    """

    values: list[Any]
    memory: Mapping[int, Array] | None
    sizes: Mapping[int, int]
    names: Mapping[int, str]
    temporary: frozenset[int] = frozenset()


@dataclass
class Settings:
    findings: Findings
    nan_check: bool = False
    batch: int = LANES  # how many blocks run in step
    marks: bool = False
    printed: list[str] = field(default_factory=list)
    forwarding: bool = True  # without it, every instruction reads and writes bytes


class Taint(Protocol):
    """Follows never-written bytes through a run."""

    readers: list[Op]

    @property
    def shadow(self) -> Memories: ...
    def follow(self, event: Event, scalar_marks: list[Any]) -> None: ...
    def require(self, marks: Any, op: Op, what: str) -> None: ...


class StepContext(Protocol):
    """All that the step of a scalar or view op may use. So one such step serves a core, the
    threads of a SIMT function, the planner of register code, and the time model."""

    values: list[Any]


class MachineState(Protocol):
    """`interpreter.Machine`, as the code that it calls sees it."""

    binding: Binding
    settings: Settings
    lanes: int
    chunk: Chunk
    counters: Counters
    tape: Tape
    written: set[int]
    checked: set[Any]
    scalar_marks: list[Any]
    loaded_marks: Any

    @property
    def launch(self) -> Launch: ...
    @property
    def marks(self) -> Taint | None: ...
    @property
    def memories(self) -> Memories: ...
    def issue(self, core: Any, instruction: Instruction, operands: list[Any]) -> Any: ...
    def perform(self, event: Event) -> Any: ...
    def peek(self, operand: Any, lanes: BlockBatch) -> Any: ...
    def advance(self, share: float) -> None: ...
    def block_numbers(self, lanes: BlockBatch) -> Any: ...
    def depends_on_data(self, op: Op) -> None: ...
    def require_written(self, core: Any, slot: int, op: Op, what: str) -> None: ...
