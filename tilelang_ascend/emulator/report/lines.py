"""Charges a launch's traffic and time to the lines of its source."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...errors import Location
from ...ir.core import Op
from ...target.launch import CUBE
from ..machine.work import Path
from ..timing.launch import LaunchTime
from ..timing.pipes import issue_cycles
from ..timing.streams import tally
from ..timing.tasks import UNITS

Place = tuple[str, int]
_Pipe = tuple[bool, str]  # whether it is a Cube core's, and its unit
_NOWHERE = Location("<no source>", 0)


def calls_of(location: Location) -> list[Location]:
    """`location`, and then each call that led to it."""
    return [location, *(calls_of(location.caller) if location.caller else ())]


def authors_line(location: Location | None) -> Location:
    """The kernel's own line, where the work is done inside a helper or a library."""
    return calls_of(location)[-1] if location else _NOWHERE


def spelled_place(location: Location) -> dict[str, Any]:
    return {"file": location.file, "line": location.line, "source": location.source}


@dataclass
class Line:
    """Each figure adds up, over the lines, to the report's own.

    `busy` is a unit's seconds on the core where that unit is busiest. As units work side by side,
    those can add up to more than the launch. `seconds` cannot: it is the line's share of the time
    after start-up, in proportion to its work in all the pipes of one Cube and one Vector core.
    """

    location: Location
    moved: Counter[Path] = field(default_factory=Counter)
    busy: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    seconds: float = 0

    def to_dict(self) -> dict[str, Any]:
        paths = [{"source": a, "destination": b, "bytes": n} for (a, b), n in self.moved.items()]
        busy = {unit: self.busy[unit] for unit in UNITS if unit in self.busy}
        return {
            **spelled_place(self.location),
            "seconds": self.seconds,
            "busy": busy,
            "paths": paths,
        }


def lines_of(times: Sequence[LaunchTime]) -> list[Line]:
    lines: dict[Place, Line] = {}

    def line(location: Location | None) -> Line:
        own = authors_line(location)
        return lines.setdefault((own.file, own.line), Line(own))

    for time in (time for time in times if time.launch.blocks):
        for task, count in time.workload.counts.items():
            for path, size, _ in task.moved:
                line(task.op.loc).moved[path] += size * count
        pipes, working = _pipes(time), time.seconds - time.start_seconds
        for unit in UNITS:
            own = (ops for (_, name), ops in pipes.items() if name == unit)
            for op, seconds in max(own, key=lambda ops: sum(ops.values()), default={}).items():
                line(op.loc).busy[unit] += seconds
        weights = [pair for ops in pipes.values() for pair in ops.items()]
        weights = weights or [(time.launch.entry, 1)]  # a launch that issues nothing
        total = sum(weight for _, weight in weights)
        for op, weight in weights:
            line(op.loc).seconds += working * weight / total
    return [lines[place] for place in sorted(lines)]


def _pipes(time: LaunchTime) -> dict[_Pipe, dict[Op, float]]:
    """The seconds of each op in each pipe, on the core where that pipe is busiest."""
    schedule, known = time.schedule, dict[Any, Any]()
    busiest: dict[_Pipe, tuple[float, Counter[int], int]] = {}
    for kinds in schedule.kinds_by_slot():
        for core, unit in sorted({key for kind in kinds for key in schedule.loads[kind]}):
            cycles: float = sum(schedule.loads[kind][core, unit] * n for kind, n in kinds.items())
            if unit in UNITS and cycles > busiest.get((core == CUBE, unit), (0,))[0]:
                busiest[core == CUBE, unit] = cycles, kinds, core
    found: dict[_Pipe, dict[Op, float]] = {pipe: defaultdict(float) for pipe in busiest}
    for (on_cube, unit), (_, kinds, core) in busiest.items():
        for kind, blocks in kinds.items():
            stream = time.workload.streams[kind][core]
            for task, count in tally(stream, lambda task: (task, 1), known).items():
                cycles = schedule.prices[id(task)][0] if task.unit == unit else 0
                if cycles := cycles + (issue_cycles(task, time.costs) if unit == "S" else 0):
                    found[on_cube, unit][task.op] += cycles * count * blocks / time.hertz
    return found
