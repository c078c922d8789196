"""Instructions, and the log of their executions that the checks and the report read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ...ir.core import Op
from ...ir.dialects.vector import ATOMIC_KINDS
from .forms import ATOMIC, ATOMIC_MAX, ATOMIC_MIN, FORGET, WRITE, Form
from .refs import BlockBatch, Number

NO_TURN = -1
_MOST_FORMS = 8192

Kind = Literal["", "set", "wait", "barrier", "cross_set", "cross_wait", "forget", "print", "pad"]
Binder = Callable[..., tuple[Sequence[Any], Sequence[Any]]]


def _atomic_kind(op: Op) -> int:
    """Triton takes the maximum of floats as a signed maximum and an unsigned minimum together."""
    name = ATOMIC_KINDS[op.attrs["kind"]] if "kind" in op.attrs else op.case("atomic_kind")
    if "max" not in name and "min" not in name:
        return ATOMIC
    unsigned = name in ("umax", "umin", "maxu", "minu")
    return ATOMIC_MAX if ("max" in name) != unsigned else ATOMIC_MIN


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
    propagate: Callable[[list[Any], Any], Any] | None = None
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
    _forms: dict[Any, Form] = field(default_factory=dict, init=False, repr=False)

    def form(self, ins: Sequence[Any], outs: Sequence[Any], key: Any = None) -> Form:
        """`key` is the `signature` of the operands, under which the form is remembered."""
        if (form := self._forms.get(key)) is None:
            writes = (
                FORGET if self.kind == "forget" else _atomic_kind(self.op) if self.atomic else WRITE
            )
            form = Form(ins, outs, writes)
            if len(self._forms) == _MOST_FORMS:
                self._forms.clear()
            if key is not None:
                self._forms[key] = form
        return form


class Tails(NamedTuple):
    """Each lane's length along `axes[i]` of operand `i`, whose size there is `longest`."""

    lengths: list[int]
    longest: int
    axes: tuple[int | None, ...]


class Event(NamedTuple):
    """For a sync instruction, `ins` holds the flag's id, and there is no `form`.

    Where a core loops over logical blocks, `turn` counts them. Only an event with free parts
    needs it, so the executions of any other can be one object.
    """

    instruction: Instruction
    core: int
    lanes: BlockBatch
    ins: Sequence[Any]
    outs: Sequence[Any]
    form: Form | None = None
    starts: Sequence[Number] = ()  # of the form's free parts
    turn: int = NO_TURN
    tails: Tails | None = None


def with_form(event: Event, key: Any = None) -> Event:
    instruction, core, lanes, ins, outs, _, _, turn, _ = event
    form = instruction.form(ins, outs, key)
    return Event(instruction, core, lanes, ins, outs, form, form.starts(ins, outs), turn)


@dataclass
class Chunk:
    """The blocks from `first` on that were resident together, and all that they did, in an order
    in which each cross-core wait follows its sets."""

    first: int
    count: int
    cores: tuple[int, ...]
    events: list[Event] = field(default_factory=list)
    finished: bool = False


class Segment:
    """A stretch of a chunk's log. `first` counts the launch's events before it.

    Its event `i` is `distinct[order[i]]`, so a reader does its work once for each distinct one.
    """

    def __init__(self, chunk: Chunk, first: int, last: bool) -> None:
        self.chunk, self.events, self.first, self.last = chunk, chunk.events, first, last
        identities = np.fromiter(map(id, self.events), np.uint64, len(self.events))
        _, places, self.order = np.unique(identities, return_index=True, return_inverse=True)
        by_appearance = np.argsort(places)  # so that nothing depends on where objects lie
        self.order = np.argsort(by_appearance)[self.order]
        self.distinct = [self.events[at] for at in places[by_appearance].tolist()]
