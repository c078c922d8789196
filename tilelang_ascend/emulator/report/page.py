"""One self-contained HTML page about some reports."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import Any, NamedTuple

from ..timing.bottleneck import duration
from ..timing.launch import LaunchTime
from . import charts
from .listing import listing
from .timeline import timelines

_SPANS_PER_CORE = 400
_STYLE = files(__package__).joinpath("page.css").read_text("utf-8")
_SCRIPT = files(__package__).joinpath("page.js").read_text("utf-8")


class Section(NamedTuple):
    summary: Mapping[str, Any]  # as `Report.to_dict` gives it
    times: Sequence[LaunchTime]


def page(sections: Sequence[Section]) -> str:
    title = ", ".join(dict.fromkeys(section.summary["kernel"] for section in sections))
    body = "".join(f"<section>{_section(*section)}</section>" for section in sections)
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title or 'No launches')}</title><style>{_STYLE}</style></head>"
        f"<body>{body or '<p>No kernel was launched.</p>'}"
        f"<script>{_SCRIPT}</script></body></html>\n"
    )


def _section(summary: Mapping[str, Any], times: Sequence[LaunchTime]) -> str:
    seconds = summary["seconds"]
    estimated = f": an estimated {duration(seconds)}" if seconds else ""
    head = (
        f"<h1>{escape(summary['kernel'])} on {escape(summary['target'])}{estimated} "
        f"<small>modelled, not measured</small></h1><p>{escape(summary['bottleneck'])}</p>"
    )
    for found in (*summary["findings"], *summary["warnings"]):
        head += f"<pre>{escape(found['message'])}</pre>"
    traffic = f"<div><h2>Traffic</h2>{charts.hierarchy(summary, times[0])}</div>"
    if not seconds:
        return f'{head}<div class="pair">{traffic}<div></div></div>'
    times = [time for time in times if time.launch.blocks]
    units = "".join(
        f'<span><i class="{unit}"></i> <b>{unit}</b> {duration(busy)}, {busy / seconds:.0%}</span>'
        for unit, busy in summary["busy"].items()
        if busy
    )
    roofline = f"<div><h2>Roofline</h2>{charts.roofline(summary, times)}</div>"
    return (
        f'{head}<div class="units">{units}</div><div class="pair">{traffic}{roofline}</div>'
        + "".join(_timeline(time, named=len(times) > 1) for time in times)
        + "<h2>Source <small>bytes over all cores; time on the core that finishes last</small></h2>"
        + listing(times)
    )


def _timeline(time: LaunchTime, named: bool) -> str:
    detailed = time.with_extents()
    slot = detailed.schedule.last_slot
    ((spans, whole),) = timelines(detailed, [slot], _SPANS_PER_CORE)
    if not spans:
        return ""
    name = f" of {escape(time.launch.name)}, {duration(time.seconds)}" if named else ""
    part = "" if whole else "the start of the launch on "
    return (
        f"<h2>Pipe timeline{name} <small>{part}the core that finishes last; "
        "Ctrl and scroll to zoom, drag to move</small></h2>"
        + charts.timeline(detailed, slot, spans)
    )
