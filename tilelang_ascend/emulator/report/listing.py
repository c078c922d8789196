"""The page's table of the source, with each line's time, traffic, findings and advice."""

from __future__ import annotations

import linecache
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...errors import Location
from ..machine.work import Path
from ..timing.bottleneck import duration
from .lines import Line, Place
from .markup import Markup, column, number, size_text, tag

_CONTEXT = 6  # the longest run of lines without work that is shown
_LONGEST_LINE = 200
_MOST_ROWS = 80  # a longer table scrolls by itself
_MOST_UNITS_BESIDE = 3  # with more, a narrow window has the figures under their line


class Mark(NamedTuple):
    """A label on a line, and the id of what it links to. `style` is "error", "warning" or "tip"."""

    place: Mapping[str, Any]
    label: str
    style: str
    target: str


class Listing:
    def __init__(self, prefix: str, lines: Sequence[Line], marks: Sequence[Mark]) -> None:
        self._prefix, self._marks = prefix, marks
        self._lines = {(line.location.file, line.location.line): line for line in lines}
        for mark in marks:
            file, at = mark.place["file"], mark.place["line"]
            self._lines.setdefault((file, at), Line(Location(file, at, text=mark.place["source"])))
        self._files = list(dict.fromkeys(file for file, _ in self._lines))

    def anchor(self, file: str, line: int) -> str | None:
        """The id of a line's row, if it has one."""
        known = (file, line) in self._lines
        return f"{self._prefix}-{self._files.index(file)}-{line}" if known else None

    def link(self, file: str, line: int) -> Markup:
        text, anchor = f"{os.path.basename(file)}:{line}", self.anchor(file, line)
        return tag("a", text, href=f"#{anchor}") if anchor else tag("span", text)

    def table(self, summary: Mapping[str, Any]) -> Markup:
        """The totals are the report's own figures, which the lines add up to."""
        seconds, units = summary["seconds"], [unit for unit, t in summary["busy"].items() if t]
        head = [column("Line", numeric=True, aria_sort="ascending", data_first="ascending")]
        head.append(tag("th", "Source"))
        foot = []
        if seconds:
            head.append(column("Time", numeric=True))
            head += [column([tag("i", class_=unit), unit], numeric=True) for unit in units]
            head.append(column("Traffic", numeric=True))
            moved: Any = {(p["source"], p["destination"]): p["bytes"] for p in summary["paths"]}
            nowhere = Location("", 0)
            for name, line in (
                ("Start-up", Line(nowhere, seconds=summary["start_seconds"])),
                ("Total", Line(nowhere, moved, summary["busy"], seconds)),
            ):
                foot.append(tag("tr", tag("td"), tag("th", name), _figures(line, units, seconds)))
        rows = [
            tag(
                "tr",
                number(rank, self._label(place), title=f"{place[0]}:{place[1]}"),
                self._source(place, line),
                _figures(line, units, seconds) if seconds else None,
                id=self.anchor(*place),
                class_=" ".join({mark.style: None for mark in self._marks_at(place)}) or None,
            )
            for rank, (place, line) in enumerate(self._with_context())
        ]
        parts = tag("thead", tag("tr", head)), tag("tbody", rows), tag("tfoot", foot)
        label = 7 * max(len(self._label(place)) for place in self._lines) + 42
        classes = "source" + " crowded" * (len(units) > _MOST_UNITS_BESIDE)
        table = tag(
            "table", *parts, class_=classes, style=f"--units:{len(units)};--label:{label}px"
        )
        return tag("div", table, class_="scroll tall" if len(rows) > _MOST_ROWS else "wide")

    def _with_context(self) -> Iterator[tuple[Place, Line]]:
        last = "", 0
        for file, at in sorted(self._lines, key=lambda p: (self._files.index(p[0]), p[1])):
            first = last[1] + 1 if file == last[0] else 1
            for idle in range(first if at - first <= _CONTEXT else at - 2, at):
                if linecache.getline(file, idle).strip():
                    yield (file, idle), Line(Location(file, idle))
            yield (file, at), self._lines[file, at]
            last = file, at

    def _label(self, place: Place) -> str:
        return f"{os.path.basename(place[0])}:" * (len(self._files) > 1) + str(place[1])

    def _marks_at(self, place: Place) -> list[Mark]:
        marks = [m for m in self._marks if (m.place["file"], m.place["line"]) == place]
        return list({mark.label: mark for mark in reversed(marks)}.values())

    def _source(self, place: Place, line: Line) -> Markup:
        text = line.location.source
        code = text.lstrip()
        shown = code[:_LONGEST_LINE] + "…" * (len(code) > _LONGEST_LINE)
        marks = [
            tag("a", mark.label, href=f"#{mark.target}", class_=f"mark {mark.style}")
            for mark in self._marks_at(place)
        ]
        indent = f"padding-left:{min(len(text) - len(code), 40) / 2 + 1}ch"
        return tag("td", tag("code", shown), marks, class_="code", style=indent)


def _figures(line: Line, units: Sequence[str], seconds: float) -> list[Markup]:
    share = line.seconds / seconds
    time = [duration(line.seconds), tag("small", f"{share:.0%}")] if line.seconds else None
    cells = [number(line.seconds, time, style=f"--share:{share:.1%}")]
    for unit in units:
        busy = line.busy.get(unit, 0)
        cells.append(number(busy, duration(busy) if busy else None))
    return [*cells, number(sum(line.moved.values()), [_path(*pair) for pair in line.moved.items()])]


def _path(path: Path, size: int) -> Markup:
    return tag(
        "span",
        tag("small", "→".join(path)),
        " ",
        size_text(size),
        class_="path",
        title=f"{size:,} bytes",
    )
