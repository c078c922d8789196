"""When tasks run on the chip's cores, and how long the buffers that they touch are in use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...target.launch import CUBE, VECTOR
from ..timing.launch import LaunchTime
from ..timing.pipes import Span
from ..timing.tasks import Task


class Timeline(NamedTuple):
    """The spans of one slot, in seconds from the launch's start. They may stop short of its end."""

    spans: list[Span]
    whole: bool


def timelines(time: LaunchTime, slots: Sequence[int], most: int) -> list[Timeline]:
    """With about `most` spans for each core."""
    schedule, found = time.schedule, []
    played: dict[int, tuple[list[Span], bool]] = {}
    for slot in slots:
        spans: list[Span] = []
        whole = True
        for kind, start in schedule.slots[slot]:
            whole = whole and len(spans) < most * len(time.launch.cores)
            if not whole:
                break
            played[kind] = own, whole = played.get(kind) or schedule.spans(kind, most)
            zero = time.start_seconds + start / time.hertz
            spans += [Span(t, zero + a / time.hertz, zero + b / time.hertz) for t, a, b in own]
        spans = [span for span in spans if not span.task.kind]
        found.append(Timeline(spans, whole))
    return found


def core_name(time: LaunchTime, slot: int, core: int) -> str:
    if core == CUBE:
        return f"Cube {slot}"
    return f"Vector {2 * slot + core - VECTOR if CUBE in time.launch.cores else slot}"


def task_name(task: Task) -> str:
    if len(task.moved) == 1:
        return " to ".join(task.moved[0][0])
    return str(task.op.attrs.get("name") or task.op.name.rpartition(".")[2])


@dataclass
class Lifetime:
    """From the start of the write of some bytes to the end of their last use."""

    writer: Task
    first: int
    last: int
    start: float
    end: float


def lifetimes(spans: Sequence[Span]) -> dict[str, list[Lifetime]]:
    """By memory, for spans whose tasks have extents."""
    found: dict[str, list[Lifetime]] = defaultdict(list)
    live: dict[str, list[Lifetime]] = defaultdict(list)
    for task, start, end in spans:
        read = {extent[:3] for extent in task.extents if not extent.written}
        for space, first, last, written in task.extents:
            met = [life for life in live[space] if life.first < last and first < life.last]
            if written and not (met and (space, first, last) in read):
                kept = [x for x in live[space] if not (first <= x.first and x.last <= last)]
                live[space] = [*kept, Lifetime(task, first, last, start, end)]
                found[space].append(live[space][-1])
            else:
                for life in met:
                    life.end = max(life.end, end)
    return found
