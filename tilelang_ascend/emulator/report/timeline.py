"""When tasks run on the chip's cores, what they are called, and which flags join them."""

from __future__ import annotations

import functools
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...ir import abi, tile
from ...ir.core import Op
from ...ir.elementwise import ELEMENTWISE
from ...ir.ops import MASKS
from ...ir.types import Vector
from ...ir.vector_functions import SIMT, mode_of
from ...target.launch import CUBE, VECTOR
from ..timing.launch import LaunchTime
from ..timing.pipes import Span
from ..timing.tasks import Task
from .lines import authors_line

_WAITS = ("wait", "cross_wait", "barrier")
_REGISTER_OPS = {
    spelled: entry.name
    for entry in reversed(ELEMENTWISE.values())
    for spelled in (entry.on_floats, entry.on_integers)
} | {f"arith.{name}": "cast" for name in ("extf", "truncf", "extsi", "trunci", "sitofp", "fptosi")}
_NOT_ARITHMETIC = ("arith.constant", "vector.broadcast", "vector.transfer_read", *MASKS)


class Timeline(NamedTuple):
    """The spans of one slot, in seconds from the launch's start. They may stop short of its end.

    They are in an order in which each wait follows its set.
    """

    spans: list[Span]
    whole: bool

    @property
    def work(self) -> list[Span]:
        """The instructions."""
        return [span for span in self.spans if not span.task.kind]

    @property
    def bars(self) -> list[Span]:
        """All that keeps a unit busy. The scalar unit's unbroken work for one line is one bar."""
        bars: list[Span] = []
        latest: dict[int, int] = {}  # each core's last such bar
        for span in self.spans:
            if span.task.kind == "issue":
                at = latest.get(span.task.core)
                if at is not None and _runs_on(bars[at], span):
                    bars[at] = bars[at]._replace(end=span.end)
                    continue
                latest[span.task.core] = len(bars)
            bars += [span] * (span.task.kind in ("", "issue"))
        return bars

    @property
    def waits(self) -> list[Span]:
        """Where a flag or a barrier held a pipe up."""
        stalls = (span for span in self.spans if span.task.kind in _WAITS)
        return [span for span in stalls if span.end > span.start]


def _runs_on(first: Span, second: Span) -> bool:
    lines = {authors_line(span.task.op.loc).line for span in (first, second)}
    return len(lines) == 1 and math.isclose(first.end, second.start)


def timelines(time: LaunchTime, slots: Sequence[int], most: int) -> list[Timeline]:
    """With about `most` instructions for each core."""
    schedule, found = time.schedule, []
    played: dict[int, tuple[list[Span], bool]] = {}
    for slot in slots:
        spans: list[Span] = []
        whole, count = True, 0
        for kind, start in schedule.slots[slot]:
            whole = whole and count < most * len(time.launch.cores)
            if not whole:
                break
            played[kind] = own, whole = played.get(kind) or schedule.spans(kind, most)
            zero = time.start_seconds + start / time.hertz
            spans += [Span(t, zero + a / time.hertz, zero + b / time.hertz) for t, a, b in own]
            count += sum(not span.task.kind for span in own)
        found.append(Timeline(spans, whole))
    return found


def core_number(time: LaunchTime, slot: int, core: int) -> int:
    """Among the cores of its kind."""
    return 2 * slot + core - VECTOR if core != CUBE and CUBE in time.launch.cores else slot


def core_name(time: LaunchTime, slot: int, core: int) -> str:
    return f"{'Cube' if core == CUBE else 'Vector'} {core_number(time, slot, core)}"


def task_name(task: Task) -> str:
    if task.kind == "issue":
        return "addresses and issue"
    if task.kind:
        return _sync_name(task)
    if task.op.name == "func.call":
        return _call_name(task.op)
    if len(task.moved) == 1:
        return " to ".join(task.moved[0][0])
    return str(task.op.attrs.get("name") or task.op.name.rpartition(".")[2])


def _sync_name(task: Task) -> str:
    if task.kind == "barrier":
        return f"the barrier on {task.unit}"
    if task.kind in ("set", "wait"):
        _, source, target, number = task.flag
        return f"flag {number} from {source} to {target}"
    return f"cross-core flag {task.flag[0 if task.kind == 'cross_set' else 1]}"


@functools.lru_cache(maxsize=1024)
def _call_name(call: Op) -> str:
    """A vector function goes by the ops that it fuses."""
    if tile.STANDS_FOR in call.attrs:
        return str(call.attrs[tile.STANDS_FOR].rpartition(".")[2])
    *_, module = call.ancestors()
    callee = abi.function_named(module, call.attrs["callee"].name)
    if callee is None:
        return str(call.attrs["callee"].name)
    if mode_of(callee) == SIMT:
        return "threads"
    names = [
        _REGISTER_OPS.get(op.name) or op.name.rpartition(".")[2]
        for op in callee.body.walk()
        if op.name not in _NOT_ARITHMETIC and not op.regions and op.results
        if any(isinstance(value.type, Vector) for value in (*op.operands, *op.results))
    ]
    return " + ".join(dict.fromkeys(names)) or (
        "copy" if callee.find("vector.transfer_read") else "fill"
    )


class Flow(NamedTuple):
    """A flag that is set once `before` is done, and that `after` waits for."""

    wait: Task
    before: Span
    after: Span


def flows(spans: Sequence[Span]) -> Iterator[Flow]:
    """Flags with no work on one side, such as those that prime a pipeline, have no flow."""
    latest: dict[tuple[int, str], Span] = {}
    sets: dict[Any, dict[int, deque[Span | None]]] = defaultdict(lambda: defaultdict(deque))
    waiting: dict[tuple[int, str], list[tuple[Task, Span]]] = defaultdict(list)
    for span in spans:
        task = span.task
        pipe = task.core, "V" if task.unit == "SIMT" else task.unit
        if not task.kind:
            latest[pipe] = latest[task.core, "ALL"] = span
            # A wait on the scalar unit holds up whatever the core issues next.
            for wait, before in waiting.pop(pipe, []) + waiting.pop((task.core, "S"), []):
                yield Flow(wait, before, span)
        elif task.kind == "set":
            sets[task.flag][task.core].append(latest.get(pipe))
        elif task.kind == "cross_set":
            number, _, _, receivers = task.flag
            for receiver in receivers:
                sets[receiver, number][task.core].append(latest.get(pipe))
        elif task.kind in ("wait", "cross_wait"):
            senders = [queue.popleft() for queue in sets[task.flag].values() if queue]
            waiting[pipe] += [(task, sender) for sender in senders if sender]
