"""The kernel's source, with each line's traffic and time."""

from __future__ import annotations

import linecache
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

from ...errors import Location
from ..machine.work import Path
from ..timing.bottleneck import duration
from ..timing.launch import LaunchTime
from ..timing.streams import tally
from .charts import size_text

_CONTEXT = 6  # the longest run of lines without work that is shown
_LONGEST_LINE = 200


@dataclass
class Line:
    text: str = ""
    moved: Counter[Path] = field(default_factory=Counter)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))


def lines_of(times: Sequence[LaunchTime]) -> dict[tuple[str, int], Line]:
    """Bytes are over all blocks. Time is each unit's on the cores that finish last."""
    lines: dict[tuple[str, int], Line] = {}

    def line(loc: Location) -> Line:
        return lines.setdefault((loc.file, loc.line), Line(loc.source))

    for time in times:
        for task, count in time.workload.counts.items():
            for path, size, _ in task.moved if task.op.loc else ():
                line(task.op.loc).moved[path] += size * count
        for (loc, unit), seconds in _seconds(time).items():
            line(loc).seconds[unit] += seconds
    return lines


def _seconds(time: LaunchTime) -> dict[tuple[Location, str], float]:
    """Where both Vector cores work on a line, it gets the longer of their times."""
    schedule, known = time.schedule, dict[Any, Any]()
    by_core: dict[Any, float] = defaultdict(float)
    for kind, count in schedule.kinds_by_slot()[schedule.last_slot].items():
        for stream in time.workload.streams[kind].values():
            spent = tally(stream, lambda task: (task, schedule.prices[id(task)][0]), known)
            for task, cycles in spent.items():
                by_core[task.op.loc, task.unit, task.core] += cycles * count / time.hertz
    found: dict[tuple[Location, str], float] = {}
    for (loc, unit, _), seconds in by_core.items():
        if loc and seconds:
            found[loc, unit] = max(found.get((loc, unit), 0), seconds)
    return found


def listing(times: Sequence[LaunchTime]) -> str:
    lines, rows, last = lines_of(times), [], ("", 0)
    longest = max((sum(line.seconds.values()) for line in lines.values()), default=0) or 1
    for file, number in sorted(lines):
        if file != last[0]:
            rows.append(f'<tr><th colspan="5">{escape(os.path.basename(file))}</th></tr>')
        first = last[1] + 1 if file == last[0] else 1
        for idle in range(first if number - first <= _CONTEXT else number - 2, number):
            rows.append(_row(idle, Line(linecache.getline(file, idle).rstrip()), longest))
        rows.append(_row(number, lines[file, number], longest))
        last = file, number
    return f'<table class="source">{"".join(rows)}</table>'


def _row(number: int, line: Line, longest: float) -> str:
    moved = "<br>".join(f"{a}&rarr;{b} {size_text(size)}" for (a, b), size in line.moved.items())
    spent = "<br>".join(f"{unit} {duration(seconds)}" for unit, seconds in line.seconds.items())
    bars = "".join(
        f'<i class="{unit}" style="width:{seconds / longest:.1%}"></i>'
        for unit, seconds in line.seconds.items()
    )
    cells = [number, f"<code>{escape(line.text[:_LONGEST_LINE])}</code>", moved, spent, bars]
    return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
