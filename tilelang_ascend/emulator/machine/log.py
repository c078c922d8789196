"""Instructions, and the log of their executions that the checks and the report read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ...ir.core import Op
from .refs import BlockBatch

Kind = Literal["", "set", "wait", "barrier", "cross_set", "cross_wait", "forget", "print", "pad"]
Binder = Callable[..., tuple[Sequence[Any], Sequence[Any]]]


@dataclass(eq=False)
class Instruction:
    """One op on one pipe.

    `bind` turns the op's operand values into inputs and outputs: accesses, or scalars with an
    entry for each lane. `compute` maps the inputs' arrays to the output's, or to a tuple of them;
    `into` does so in place where it can. `propagate` does for taint marks what `compute` does
    for data, given the marks and then the data. Sync instructions have a `kind` instead.
    """

    op: Op
    pipe: str
    bind: Binder | None = None
    compute: Callable[..., Any] | None = None
    into: Callable[..., Any] | None = None
    propagate: Callable[[list[Any], list[Any]], Any] | None = None
    uniform: tuple[int, ...] = ()  # scalar operands on which the lanes of one event must agree
    transfer: bool = False  # counted as traffic from its first input to each output
    atomic: Callable[..., Any] | None = None
    alignment: str = "merged"  # "any", "rows" (each row starts aligned) or "merged" (each run does)
    fault: str = ""  # why the chip cannot execute it
    kind: Kind = ""
    # As `compute`, but given narrow floats as float32. A float32 result is rounded afterwards.
    wide: Callable[..., Any] | None = None
    moves: str = ""  # "copy" or "transpose", where that is all that `compute` does
    target: str = ""  # the waiting pipe of a flag; who meets at a cross-core flag


class Event(NamedTuple):
    """For a sync instruction, `ins` holds the flag's id."""

    instruction: Instruction
    core: int
    lanes: BlockBatch
    ins: Sequence[Any]
    outs: Sequence[Any]


@dataclass
class Chunk:
    """The blocks from `first` on that were resident together, and all that they did, in an order
    in which each cross-core wait follows its sets."""

    first: int
    count: int
    cores: tuple[int, ...]
    events: list[Event] = field(default_factory=list)
    finished: bool = False
