"""The page's timeline of pipes and buffers. `page.js` draws it from the data made here."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import Location
from ...ir.types import ON_CHIP
from ..timing.bottleneck import duration
from ..timing.launch import LaunchTime
from ..timing.pipes import Span
from ..timing.streams import tally
from ..timing.tasks import UNITS
from .buffers import Buffer, Lifetime, buffers_of, lifetimes
from .lines import authors_line
from .listing import Listing
from .markup import Markup, column, heading, joined, number, size_text, tag
from .timeline import Timeline, core_name, task_name, timelines

_TASKS_PER_CORE = 500
_CONTROLS = (("out", "Zoom out"), ("in", "Zoom in"), ("reset", "Reset"))
_HELP = "Ctrl and scroll, or + and -, to zoom; drag, or ← and →, to move; 0 to reset"


class _Notes:
    """What bars say when they are pointed at. Many bars share each note."""

    def __init__(self, listing: Listing) -> None:
        self._listing, self.numbers = listing, dict[tuple[Any, ...], int]()

    def of(self, name: str, detail: str, location: Location) -> int:
        line = authors_line(location)
        quote, anchor = line.source.strip(), self._listing.anchor(line.file, line.line)
        note = name, detail, f"line {line.line}: {quote}", anchor
        return self.numbers.setdefault(note, len(self.numbers))


def tracks(time: LaunchTime, listing: Listing, summary: Mapping[str, Any]) -> Markup:
    """The timeline and the table of buffers of one of the launches in `summary`."""
    detailed, by_value = time.with_extents(), buffers_of(time.launch)
    slot, notes = detailed.schedule.last_slot, _Notes(listing)
    (timeline,) = timelines(detailed, [slot], _TASKS_PER_CORE)
    if not timeline.work:
        return joined()
    end, lives = _end(timeline), lifetimes(timeline.work, by_value)
    buffers = sorted(
        set(by_value.values()), key=lambda b: (ON_CHIP.index(b.memory), b.address, b.name)
    )
    spans = [span for span in timeline.bars + timeline.waits if span.start < end]
    data = {
        "start": _micro(time.start_seconds),
        "end": _micro(end),
        "lanes": _lanes(time, slot, spans, notes),
        "memories": [
            {
                "name": memory,
                "capacity": size_text(time.launch.chip.capacity[memory]),
                "edges": _edges(memory, buffers, lives[memory], summary["peak"][memory]),
                "bars": [_bar(life, buffers, notes) for life in lives[memory] if life.start < end],
            }
            for memory in ON_CHIP
            if memory in lives
        ],
        "notes": list(notes.numbers),
    }
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    buttons = [tag("button", label, type="button", data_zoom=name) for name, label in _CONTROLS]
    name = f" of {time.launch.name}" * (len(summary["launches"]) > 1)
    return tag(
        "div",
        heading(f"Timeline{name}", _coverage(detailed, timeline, spans, end)),
        tag("p", buttons, " ", tag("small", _HELP), class_="controls"),
        tag("script", Markup(text), type="application/json"),
        tag("div", class_="chart", tabindex=0, role="group", aria_label=f"Timeline. {_HELP}"),
        heading(f"Buffers{name}", "point at a row to see its bars"),
        _table(buffers, listing),
        class_="tracks",
    )


def _micro(seconds: float) -> float:
    return round(seconds * 1e6, 4)


def _end(timeline: Timeline) -> float:
    """Past the point where one core's record stops, that core would look idle."""
    ends = {span.task.core: 0.0 for span in timeline.work}
    for task, _, end in timeline.work:
        ends[task.core] = max(ends[task.core], end)
    counts = {core: sum(span.task.core == core for span in timeline.work) for core in ends}
    stopped = [end for core, end in ends.items() if counts[core] >= _TASKS_PER_CORE]
    return min(stopped) if stopped and not timeline.whole else max(ends.values())


def _coverage(time: LaunchTime, timeline: Timeline, spans: Sequence[Span], end: float) -> str:
    after = f"on the core that finishes last, after {duration(time.start_seconds)} of start-up"
    if timeline.whole:
        return after
    schedule, known = time.schedule, dict[Any, Any]()
    total = sum(
        count * tally(stream, lambda task: (0, schedule.prices[id(task)][0] > 0), known)[0]
        for kind, count in schedule.kinds_by_slot()[schedule.last_slot].items()
        for stream in time.workload.streams[kind].values()
    )
    shown = sum(not span.task.kind for span in spans)
    return (
        f"{after}: the first {duration(end)} of {duration(time.seconds)}, which leaves out "
        f"{total - shown:,} of its {total:,} instructions"
    )


def _lanes(time: LaunchTime, slot: int, spans: Sequence[Span], notes: _Notes) -> list[Any]:
    lanes: dict[tuple[int, int], Any] = {}
    for task, start, end in spans:
        if end > start:
            unit = task.unit if task.unit in UNITS else "S"  # which a barrier on all pipes stops
            name = f"{core_name(time, slot, task.core)} {unit}"
            empty = {"name": name, "unit": unit, "bars": [], "waits": []}
            lane = lanes.setdefault((task.core, UNITS.index(unit)), empty)
            moved = ", ".join(f"{a}→{b} {size_text(size)}" for (a, b), size, _ in task.moved)
            waits = task.kind not in ("", "issue")
            note = notes.of("waits for " * waits + task_name(task), moved, task.op.loc)
            lane["waits" if waits else "bars"].append([_micro(start), _micro(end), note])
    return [lanes[key] for key in sorted(lanes)]


def _edges(memory: str, buffers: list[Buffer], lives: list[Lifetime], peak: int) -> list[int]:
    """Where slots begin and end, up to the launch's own part of the report's `peak`."""
    own = [buffer for buffer in buffers if buffer.memory == memory]
    edges = {b.address + slot * b.size for b in own for slot in range(b.slots + 1)}
    top = max(min(peak, max(edges, default=0)), *(life.last for life in lives))
    return sorted({0, top, *(edge for edge in edges if 0 < edge < top)})


def _bar(life: Lifetime, buffers: list[Buffer], notes: _Notes) -> list[Any]:
    buffer, writer = life.buffer, life.writer
    detail = f"written by {task_name(writer)} on line {authors_line(writer.op.loc).line}"
    name, location = (buffer.name, buffer.location) if buffer else ("unnamed", writer.op.loc)
    place = [life.first, life.last, writer.unit, buffers.index(buffer) if buffer else -1]
    return [_micro(life.start), _micro(life.end), notes.of(name, detail, location), *place]


def _table(buffers: Sequence[Buffer], listing: Listing) -> Markup:
    head = [column("Buffer"), column("Line"), column("Memory"), column("Stored as")]
    head += [column(title, numeric=True) for title in ("Address", "Bytes a slot", "Slots")]
    rows = []
    for at, buffer in enumerate(buffers):
        line = authors_line(buffer.location)
        cells = [
            tag("td", tag("code", buffer.name), class_="code"),
            tag("td", listing.link(line.file, line.line), data_value=line.line),
            tag("td", buffer.memory),
            tag("td", buffer.type),
            *(number(n, f"{n:,}") for n in (buffer.address, buffer.size, buffer.slots)),
        ]
        rows.append(tag("tr", cells, data_buffer=at))
    table = tag("table", tag("thead", tag("tr", head)), tag("tbody", rows), class_="buffers")
    return tag("div", table, class_="wide")
