"""What a run is given, and what an instruction or a check may ask of the machine that runs it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from ...ir.core import Op
from ...ir.numerics import Array
from ...target.launch import Launch
from ..checks.accesses import Catalogue
from ..checks.findings import Findings
from ..checks.stores import Stores
from ..replay.tape import Tape
from .counters import Counters
from .log import Chunk, Event, Instruction
from .memory import Memories
from .refs import BlockBatch, Space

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
class Origins:
    """What `nan_check` carries from one launch of a program to the next: the ops that made NaN or
    infinity, and the marks of the scratch arguments."""

    makers: list[Op] = field(default_factory=list)
    scratch: dict[int, Array] = field(default_factory=dict)


@dataclass
class Settings:
    """`blank` has, for each scratch argument, the ranges of bytes that no launch has written.

    `marks`, `stores` and `shared_workspace` are for a second attempt, once the first has shown
    that the checks need them.
    """

    findings: Findings
    nan_check: Origins | None = None
    batch: int = LANES  # how many blocks run in step
    blank: Mapping[int, Array] = field(default_factory=dict)
    marks: bool = False  # follow never-written bytes
    stores: Stores | None = None
    shared_workspace: bool = False
    printed: list[str] = field(default_factory=list)
    forwarding: bool = True  # without it, every instruction reads and writes bytes


class Marks(Protocol):
    """See `checks.taint.Taint`."""

    @property
    def shadow(self) -> Memories: ...
    def tracks(self, space: Space) -> bool: ...
    def follow(self, event: Event, scalar_marks: list[Any]) -> None: ...
    def loaded(self, op: Op, marks: Array, values: Any) -> Array: ...
    def made(self, op: Op | None, values: Any, marks: Any) -> Any: ...
    def require(self, marks: Any, op: Op, what: str) -> None: ...
    def steers(self, marks: Any, op: Op, what: str) -> None: ...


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
    catalogue: Catalogue
    checked: set[Any]
    known: dict[Any, Event]
    scalar_marks: list[Any]
    loaded_marks: Any

    @property
    def launch(self) -> Launch: ...
    @property
    def marks(self) -> Marks | None: ...
    @property
    def memories(self) -> Memories: ...
    @property
    def position(self) -> int: ...
    def pass_on_log(self) -> None: ...
    def issue(self, core: Any, instruction: Instruction, operands: list[Any]) -> Any: ...
    def issue_masked(
        self, core: Any, instruction: Instruction, operands: list[Any], varying: Array
    ) -> bool: ...
    def perform(self, event: Event) -> Any: ...
    def peek(self, operand: Any, lanes: BlockBatch) -> Any: ...
    def advance(self, share: float) -> None: ...
    def block_numbers(self, lanes: BlockBatch) -> Any: ...
    def depends_on_data(self, op: Op) -> None: ...
    def require_written(self, core: Any, slot: int, op: Op, what: str) -> None: ...
