"""One self-contained HTML page about some calls: findings, a table of launches, and each launch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from importlib.resources import files

from ..timing.bottleneck import duration
from .markup import Markup, column, counted, joined, number, tag
from .overview import Entry, Row, rows_of
from .section import Section, assignments

_MOST_TIMELINES = 40
_MOST_RETILED = 3
_MOST_NAMED = 3  # in the title
_STYLE = Markup(files(__package__).joinpath("page.css").read_text("utf-8"))
_SCRIPT = Markup(files(__package__).joinpath("page.js").read_text("utf-8"))
_FRAME_STYLE = "width:100%;height:720px;border:0;resize:vertical"


def page(entries: Iterable[Entry]) -> str:
    called = rows_of(entries)
    rows = sorted(called, key=lambda row: -row.seconds)
    sections = [
        Section(row, at < _MOST_TIMELINES, at < _MOST_RETILED) for at, row in enumerate(rows)
    ]
    names = list(dict.fromkeys(section.summary["kernel"] for section in sections))
    title = ", ".join(names) if len(names) <= _MOST_NAMED else f"{len(names)} kernels"
    body = (
        [_head(title, rows), _findings(sections), _table(sections, called)]
        + [section.markup() for section in sections]
        if rows
        else tag("p", "No kernel was launched.")
    )
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title or 'No launches')}{tag('style', _STYLE)}</head>"
        f"{tag('body', body, tag('script', _SCRIPT))}</html>\n"
    )


def framed(text: str) -> str:
    """A page for a notebook's cell, where its style and script must not reach the notebook."""
    return tag("iframe", srcdoc=text, sandbox="allow-scripts", title="Report", style=_FRAME_STYLE)


def _head(title: str, rows: Sequence[Row]) -> Markup:
    calls = sum(bool(entry.summary["target"]) for row in rows for entry in row.entries)
    seconds = sum(row.seconds for row in rows)
    note = counted(calls, "call") + f", {duration(seconds)}: modelled, not measured" * bool(seconds)
    return tag("h1", title, " ", tag("small", note))


def _findings(sections: Sequence[Section]) -> Markup:
    cards: dict[str, list[Markup]] = {"error": [], "warning": []}
    for section in sections:
        row = section.row
        for at, problem in enumerate(row.problems.values()):
            found = problem.found
            places = dict.fromkeys((place["file"], place["line"]) for place in found["locations"])
            head = tag(
                "p",
                tag("b", found["kind"]),
                " in ",
                tag("a", section.summary["kernel"], href=f"#{row.id}"),
                f", {problem.calls:,} of {len(row.entries):,} calls" * (len(row.entries) > 1),
                [[", ", section.listing.link(*place)] for place in places],
            )
            card = head, tag("pre", found["message"])
            cards[problem.style].append(
                tag("div", *card, id=section.problem_id(at), class_=f"finding {problem.style}")
            )
    errors, warnings = cards.values()
    if not errors and not warnings:
        return joined()
    count = f"{counted(len(errors), 'finding')} and {counted(len(warnings), 'warning')}"
    return joined(tag("h2", count), tag("div", errors, warnings, id="findings"))


def _table(sections: Sequence[Section], called: Sequence[Row]) -> Markup:
    order = {row.id: at for at, row in enumerate(called, 1)}
    total = sum(row.seconds for row in called) or 1
    head = [column("#", numeric=True, data_first="ascending", title="In the order of first calls")]
    head += [column(title) for title in ("Kernel", "Shapes", "Constants")]
    head += [column("Calls", numeric=True), column("Each", numeric=True)]
    head += [column("Total", numeric=True, aria_sort="descending"), column("Limit")]
    targets = {section.summary["target"] for section in sections} - {""}
    rows = [_row(s, order[s.row.id], total, len(targets) > 1) for s in sections]
    table = tag("table", tag("thead", tag("tr", head)), tag("tbody", rows), id="launches")
    undrawn = sum(bool(section.row.seconds) for section in sections[_MOST_TIMELINES:])
    note = f"{len(rows):,} kinds; choose one to see it below" * (len(rows) > 1)
    note += f"; the timelines of the {undrawn} shortest are left out" * bool(undrawn)
    return joined(tag("h2", "Launches ", tag("small", note)), tag("div", table, class_="scroll"))


def _row(section: Section, order: int, total: float, with_target: bool) -> Markup:
    row, summary = section.row, section.summary
    calls, share = len(row.entries), row.seconds / total
    labels = {problem.found["kind"]: problem.style for problem in row.problems.values()}
    marks = [tag("span", label, class_=f"mark {style}") for label, style in labels.items()]
    shapes = list(summary["arrays"].values())
    spelled = [
        [tag("span", f"{shapes.count(x)} of " * (shapes.count(x) > 1) + x, class_="item"), " "]
        for x in dict.fromkeys(shapes)
    ]
    target = [" ", tag("small", summary["target"])] if with_target else None
    times = [duration(row.seconds), tag("small", f"{share:.0%}")] if row.seconds else None
    cells = [
        number(order, order),
        tag("td", tag("a", summary["kernel"], href=f"#{row.id}"), target, marks, class_="code"),
        tag("td", spelled, class_="list"),
        tag("td", assignments(summary["constants"] | row.scalars), class_="list"),
        number(calls, f"{calls:,}"),
        number(row.seconds / calls, duration(row.seconds / calls) if row.seconds else None),
        number(row.seconds, times, style=f"--share:{share:.1%}"),
        tag("td", summary["limit"]),
    ]
    return tag("tr", cells, data_launch=row.id)
