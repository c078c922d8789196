"""The part of the page that is about one row of its table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..timing.bottleneck import duration
from . import charts
from .advice import advice_for, tried_advice
from .lines import lines_of
from .listing import Listing, Mark
from .markup import Markup, counted, heading, joined, prose, tag
from .overview import Row
from .tracks import tracks

_TIME_NOTE = (
    "A unit's column is its busiest core's time. Units overlap, so Time shares out the launch by "
    "each line's work. Traffic is over all cores."
)


def assignments(named: Mapping[str, str], sign: str = "=") -> Markup:
    return joined([[tag("span", f"{k}{sign}{v}", class_="item"), " "] for k, v in named.items()])


class Section:
    """It describes the row's longest call. Timelines and trials are slow, so they are optional."""

    def __init__(self, row: Row, with_timeline: bool, with_trials: bool) -> None:
        self.row, self._with_timeline = row, with_timeline
        self.summary, times, call = row.longest
        self._seconds = seconds = self.summary["seconds"]
        self._times = [time for time in times if seconds and time.launch.blocks]
        tried = tried_advice(call.trials(), seconds) if seconds and with_trials else []
        self._advice = [a.to_dict(seconds) for a in (*tried, *advice_for(self._times, call))]
        marks = [
            Mark(place, problem.found["kind"], problem.style, self.problem_id(at))
            for at, problem in enumerate(row.problems.values())
            for place in problem.found["locations"]
        ]
        marks += [
            Mark(advice, advice["kind"], "tip", f"{row.id}-advice") for advice in self._advice
        ]
        self._has_source = bool(marks or self._times)
        self.listing = Listing(row.id, lines_of(self._times), marks)

    def problem_id(self, at: int) -> str:
        return f"{self.row.id}-finding-{at}"

    def markup(self) -> Markup:
        parts: list[Any] = [self._head()]
        if self._times:
            parts += [self._shares(), self._advice_list()]
        if self._has_source:
            parts += [
                heading("Source", _TIME_NOTE * bool(self._times)),
                self.listing.table(self.summary),
            ]
        if self._with_timeline:
            parts += [tracks(time, self.listing, self.summary) for time in self._times]
        elif self._times:
            parts.append(tag("p", "Its timeline is left out. Its own report's page has one."))
        return tag("section", parts, self._charts(), id=self.row.id, class_="launch")

    def _head(self) -> Markup:
        summary, calls = self.summary, len(self.row.entries)
        title = summary["kernel"] + f" on {summary['target']}" * bool(summary["target"])
        constants = tag("small", assignments(summary["constants"] | self.row.scalars))
        estimate = f": an estimated {duration(self._seconds)}" if self._seconds else ""
        alike = len({entry.summary["seconds"] for entry in self.row.entries}) == 1
        which = f"{'Each' if alike else 'The longest'} of {counted(calls, 'call')}. " * (calls > 1)
        trust = summary.get("trust")
        return joined(
            tag("h2", title, estimate, " ", constants),
            tag("p", tag("small", which, assignments(summary["arrays"], ": "))),
            tag("p", summary["bottleneck"]),
            tag("p", tag("small", trust["text"])) if trust else None,
        )

    def _shares(self) -> Markup:
        shares = {"start-up": self.summary["start_seconds"], **self.summary["busy"]}
        units = [
            tag(
                "span",
                tag("b", tag("i", class_=name), name),
                f" {duration(seconds)}, {seconds / self._seconds:.0%}",
                class_=name,
                style=f"--share:{seconds / self._seconds:.1%}",
            )
            for name, seconds in shares.items()
            if seconds
        ]
        return tag("div", units, class_="units")

    def _advice_list(self) -> Markup:
        items = [
            tag(
                "li",
                self.listing.link(advice["file"], advice["line"]),
                " ",
                prose(advice["message"]),
            )
            for advice in self._advice
        ]
        title = heading("What to change", "each gain is an estimate for that change alone")
        body = tag("ol", items) if items else tag("p", "No change that was tried gains much.")
        tiling = self.row.longest.call.tiling
        account = [heading("Tiles", "chosen by the compiler"), tag("pre", tiling)] * bool(tiling)
        return tag("div", title, body, account, id=f"{self.row.id}-advice", class_="advice")

    def _charts(self) -> Markup | None:
        times: Sequence[Any] = self.row.longest.times
        if not times:
            return None
        pair = [tag("div", heading("Traffic", ""), charts.hierarchy(self.summary, times[0]))]
        if self._times:
            pair.append(
                tag("div", heading("Roofline", ""), charts.roofline(self.summary, self._times))
            )
        return tag("div", pair, class_="pair")
