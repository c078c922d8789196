"""The estimated timeline in the JSON format that Perfetto and Chrome read."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...target.launch import CUBE
from ..timing.launch import LaunchTime
from ..timing.pipes import Span
from ..timing.tasks import UNITS
from .lines import authors_line
from .timeline import Timeline, core_name, core_number, flows, task_name, timelines

FORMAT_VERSION = 1
_MOST_EVENTS = 100_000  # bars; the arrows come on top
_FEWEST_PER_CORE = 20
_BARS_PER_TASK = 2  # its own, and the scalar unit's


class _Process(NamedTuple):
    name: str
    rank: int


_LAUNCHES = _Process("Launches (estimated)", 1)


def _process(time: LaunchTime, slot: int, core: int) -> _Process:
    """Cube 0, Vector 0, Vector 1, Cube 1, Vector 2 and so on."""
    number = core_number(time, slot, core)
    rank = 3 * number if core == CUBE else 3 * (number // 2) + 1 + number % 2
    return _Process(core_name(time, slot, core), _LAUNCHES.rank + 1 + rank)


class _Events:
    """A process for each core, and in it a thread for each pipe."""

    def __init__(self) -> None:
        self.events: list[dict[str, Any]] = []
        self._processes: set[_Process] = set()
        self._threads: dict[tuple[_Process, str], int] = {}

    def bar(
        self, core: _Process, lane: str, name: str, start: float, end: float, **args: Any
    ) -> None:
        first, last = _nanoseconds(start), _nanoseconds(end)
        times = {"ts": first / 1e3, "dur": (last - first) / 1e3}
        self.events.append(
            {"ph": "X", "name": name, **self._place(core, lane), **times, "args": args}
        )

    def arrow(self, name: str, *ends: tuple[_Process, str, float]) -> None:
        """Each end binds to the bar that holds its moment."""
        shared = {"name": name, "cat": "flag", "id": len(self.events), "bp": "e"}
        for phase, (core, lane, moment) in zip("sf", ends):
            stamp = _nanoseconds(moment) / 1e3
            self.events.append({"ph": phase, **shared, **self._place(core, lane), "ts": stamp})

    def _place(self, core: _Process, lane: str) -> dict[str, int]:
        place = {"pid": core.rank}
        if core not in self._processes:
            self._processes.add(core)
            self._describe("process", core.name, core.rank, place)
        place["tid"] = self._threads.get((core, lane), len(self._threads) + 1)
        if (core, lane) not in self._threads:
            self._threads[core, lane] = place["tid"]
            self._describe("thread", lane, (*UNITS, lane).index(lane), place)
        return place

    def _describe(self, what: str, name: str, rank: int, place: dict[str, int]) -> None:
        for key, value in (("name", name), ("sort_index", rank)):
            self.events.append({"ph": "M", "name": f"{what}_{key}", **place, "args": {key: value}})


def _nanoseconds(seconds: float) -> int:
    """Whole ones, so that rounding cannot make neighbours overlap."""
    return round(seconds * 1e9)


def trace(times: Sequence[LaunchTime]) -> str:
    """The launches one after another. Each core shows the start of a launch that is too long."""
    found, zero = _Events(), 0.0
    for time in (time for time in times if time.launch.blocks):
        launch, slots = time.launch, range(len(time.schedule.slots))
        found.bar(_LAUNCHES, "kernel", launch.name, zero, zero + time.seconds)
        share = _MOST_EVENTS // (len(times) * len(slots) * len(launch.cores))
        most = max(share // _BARS_PER_TASK, _FEWEST_PER_CORE)
        for slot, timeline in enumerate(timelines(time, slots, most)):
            _add_slot(found, time, slot, timeline, zero)
        zero += time.seconds
    return json.dumps(
        {"format": FORMAT_VERSION, "displayTimeUnit": "ns", "traceEvents": found.events}
    )


def _add_slot(found: _Events, time: LaunchTime, slot: int, timeline: Timeline, zero: float) -> None:
    cores = {core: _process(time, slot, core) for core in time.launch.cores}
    for task, start, end in timeline.bars:
        line, size = authors_line(task.op.loc), sum(moved[1] for moved in task.moved)
        args = {"bytes": size, "line": str(line), "source": line.source.strip()}
        found.bar(cores[task.core], task.unit, task_name(task), zero + start, zero + end, **args)

    def middle(span: Span) -> tuple[_Process, str, float]:
        return cores[span.task.core], span.task.unit, zero + (span.start + span.end) / 2

    for wait, before, after in flows(timeline.spans):
        found.arrow(task_name(wait), middle(before), middle(after))
    if not timeline.whole:
        kind, start = time.schedule.slots[slot][-1]
        end = time.start_seconds + (start + time.schedule.lengths[kind]) / time.hertz
        shown = min(max(span.end for span in timeline.spans), end)
        core = cores[time.launch.cores[0]]
        found.bar(core, "the rest", "too many to show", zero + shown, zero + end)
