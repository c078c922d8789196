"""The estimated timeline in the JSON format that Perfetto and Chrome read."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from ..timing.launch import LaunchTime
from ..timing.tasks import UNITS
from .timeline import core_name, task_name, timelines

FORMAT_VERSION = 1
_MOST_EVENTS = 100_000
_FEWEST_PER_CORE = 20


class _Events:
    """A process for each core, and in it a thread for each pipe."""

    def __init__(self) -> None:
        self.events: list[dict[str, Any]] = []
        self._processes: dict[str, int] = {}
        self._threads: dict[tuple[str, str], int] = {}

    def add(self, core: str, lane: str, name: str, start: float, end: float, **args: Any) -> None:
        if core not in self._processes:
            self._processes[core] = len(self._processes) + 1
            self._describe("process", core, self._processes[core], {"pid": self._processes[core]})
        place = {"pid": self._processes[core]}
        place["tid"] = self._threads.get((core, lane), len(self._threads) + 1)
        if (core, lane) not in self._threads:
            self._threads[core, lane] = place["tid"]
            self._describe("thread", lane, (*UNITS, lane).index(lane), place)
        # Whole nanoseconds, so that rounding cannot make neighbours overlap.
        first, last = round(start * 1e9), round(end * 1e9)
        times = {"ts": first / 1e3, "dur": (last - first) / 1e3}
        self.events.append({"ph": "X", "name": name, **place, **times, "args": args})

    def _describe(self, what: str, name: str, rank: int, place: dict[str, int]) -> None:
        for key, value in (("name", name), ("sort_index", rank)):
            self.events.append({"ph": "M", "name": f"{what}_{key}", **place, "args": {key: value}})


def trace(times: Sequence[LaunchTime]) -> str:
    """The launches one after another. Each core shows the start of a launch that is too long."""
    found, zero = _Events(), 0.0
    for time in (time for time in times if time.launch.blocks):
        launch, slots = time.launch, range(len(time.schedule.slots))
        found.add("Launches (estimated)", "kernel", launch.name, zero, zero + time.seconds)
        most = max(_MOST_EVENTS // (len(times) * len(slots) * len(launch.cores)), _FEWEST_PER_CORE)
        for slot, (spans, whole) in enumerate(timelines(time, slots, most)):
            for task, start, end in spans:
                loc, size = task.op.loc, sum(moved[1] for moved in task.moved)
                args = {"line": str(loc), "source": loc.source.strip()} if loc else {}
                core, name = core_name(time, slot, task.core), task_name(task)
                found.add(core, task.unit, name, zero + start, zero + end, bytes=size, **args)
            if not whole:
                kind, start = time.schedule.slots[slot][-1]
                end = time.start_seconds + (start + time.schedule.lengths[kind]) / time.hertz
                shown = min(max(span.end for span in spans), end)
                core = core_name(time, slot, launch.cores[0])
                found.add(core, "the rest", "too many to show", zero + shown, zero + end)
        zero += time.seconds
    return json.dumps(
        {"format": FORMAT_VERSION, "displayTimeUnit": "ns", "traceEvents": found.events}
    )
