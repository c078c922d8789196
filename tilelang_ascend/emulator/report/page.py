"""One self-contained HTML page about some reports."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

from ..timing.bottleneck import duration
from ..timing.launch import LaunchTime
from . import charts
from .listing import listing
from .timeline import timelines

_SPANS_PER_CORE = 400
_COLOURS = {
    "S": "#8a8f98",
    "V": "#2e9e6b",
    "M": "#d9533f",
    "MTE1": "#e0a020",
    "MTE2": "#3b7dd8",
    "MTE3": "#8d5fd3",
    "FIX": "#1fa7b8",
    "SIMT": "#c9509b",
}
_STYLE = """
:root { color-scheme: light dark; --ink: #1d2330; --paper: #fff; --faint: #f1f3f7; --rule: #d5d9e2 }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e4e7ee; --paper: #16191f; --faint: #232833; --rule: #3a4150 } }
body { font: 14px/1.4 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 1130px; margin: 20px auto; padding: 0 20px }
h1 { font-size: 22px; margin: 0 } h2 { font-size: 15px; margin: 16px 0 4px } p { margin: 4px 0 }
section + section { margin-top: 48px } small { font-weight: 400; opacity: .7; font-size: 13px }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(380px, 1fr)); gap: 0 20px }
.units { display: flex; flex-wrap: wrap; gap: 4px 18px; margin-top: 8px }
i { display: inline-block; height: 10px; background: var(--unit) } .units i { width: 10px }
text { font-size: 12px; fill: var(--ink) } .name { font-weight: 600 }
.halo { paint-order: stroke; stroke: var(--paper); stroke-width: 5px; stroke-linejoin: round }
.box { fill: var(--faint); stroke: var(--rule) } .track { fill: var(--faint) }
circle, .zoom rect { fill: var(--unit) } .zoom rect:hover { fill: var(--ink) }
.zoom rect { stroke: var(--paper); stroke-width: .3px; vector-effect: non-scaling-stroke }
path { fill: none } .grid { stroke: var(--rule) } .roof { stroke: var(--ink); stroke-width: 1.5px }
.arrow { stroke: var(--unit); stroke-width: 2px; stroke-linejoin: round }
table { border-collapse: collapse; width: 100%; font-size: 12px } th { text-align: left }
td { padding: 1px 8px; vertical-align: top; white-space: nowrap }
tr:nth-child(even) { background: var(--faint) } code { white-space: pre-wrap }
.source td:first-child { text-align: right; opacity: .6 } .source td:last-child { width: 130px }
""" + "".join(f".{unit} {{ --unit: {colour} }}" for unit, colour in _COLOURS.items())
_SCRIPT = """
for (const plot of document.querySelectorAll(".zoom")) {
  const chart = plot.parentNode, view = plot.viewBox.baseVal, full = view.width;
  const pixel = () => chart.viewBox.baseVal.width / chart.getBoundingClientRect().width;
  const show = (x, width) => {
    view.width = width;
    view.x = Math.max(0, Math.min(full - width, x));
    for (const tick of chart.querySelectorAll("[data-part]")) {
      const part = (view.x + width * tick.dataset.part) / full;
      tick.textContent = (+plot.dataset.start + plot.dataset.length * part).toFixed(2) + " us";
    }
  };
  chart.addEventListener("wheel", event => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    const x = (event.clientX - chart.getBoundingClientRect().left) * pixel();
    const part = (x - plot.x.baseVal.value) / full;
    const width = Math.min(full, Math.max(1, view.width * (event.deltaY < 0 ? 0.8 : 1.25)));
    show(view.x + (view.width - width) * part, width);
  });
  chart.addEventListener("pointermove", event => {
    if (event.buttons) show(view.x - event.movementX * pixel() * view.width / full, view.width);
  });
}
"""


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
    head += "".join(f"<pre>{escape(found['message'])}</pre>" for found in summary["findings"])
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
