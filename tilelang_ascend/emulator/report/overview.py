"""Gathers a script's calls into the rows of the page, and their findings into one list."""

from __future__ import annotations

import traceback
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...errors import DeviceWarning, TileError, locations_of
from ..timing.launch import LaunchTime
from .call import Call, Failure
from .lines import calls_of, spelled_place

THE_SCRIPT = "(the script)"
_NO_FIGURES: Mapping[str, Any] = {"seconds": None, "busy": {}, "paths": []}


class Entry(NamedTuple):
    """One call. `summary` is as `Report.to_dict` gives it, less the lines and the advice."""

    summary: Mapping[str, Any]
    times: Sequence[LaunchTime]
    call: Call


def spelled_problem(problem: BaseException) -> dict[str, Any]:
    """A finding, a warning or an error as JSON-ready data, with every line that it quotes."""
    if isinstance(problem, TileError | DeviceWarning):
        places = [spelled_place(call) for own in locations_of(problem) for call in calls_of(own)]
        return {"kind": type(problem).__name__, "message": str(problem), "locations": places}
    last = traceback.format_tb(problem.__traceback__)[-1:]
    message = "\n".join([str(problem), *last]).strip()
    return {"kind": type(problem).__name__, "message": message, "locations": []}


def spelled_failure(failure: Failure) -> dict[str, Any]:
    """The error is the last of its findings."""
    warnings = [found for found in failure.earlier if isinstance(found, DeviceWarning)]
    findings = [*(found for found in failure.earlier if found not in warnings), failure.error]
    return {
        "kernel": failure.kernel or THE_SCRIPT,
        "target": failure.target,
        **failure.call.to_dict(),
        "findings": list(map(spelled_problem, findings)),
        "warnings": list(map(spelled_problem, warnings)),
    }


def failed_entry(failure: Failure) -> Entry:
    why = {"limit": "raised", "bottleneck": "This raised an error, so it has no figures."}
    return Entry({**spelled_failure(failure), **_NO_FIGURES, **why}, (), failure.call)


def script_entry(warnings: Sequence[DeviceWarning]) -> Entry:
    """For the warnings about a script's own code, which belong to no launch."""
    summary = {
        **{"kernel": THE_SCRIPT, "target": "", **Call().to_dict(), **_NO_FIGURES},
        **{"limit": "", "bottleneck": "These warnings are about the code around the launches."},
        **{"findings": [], "warnings": list(map(spelled_problem, warnings))},
    }
    return Entry(summary, (), Call())


@dataclass
class Problem:
    found: Mapping[str, Any]
    style: str
    calls: int = 0


@dataclass
class Row:
    """Calls of one kernel with the same shapes and constants."""

    id: str
    entries: list[Entry] = field(default_factory=list)
    problems: dict[tuple[str, str], Problem] = field(default_factory=dict)

    @property
    def longest(self) -> Entry:
        return max(self.entries, key=lambda entry: entry.summary["seconds"] or 0)

    @property
    def seconds(self) -> float:
        return float(sum(entry.summary["seconds"] or 0 for entry in self.entries))

    @property
    def scalars(self) -> dict[str, str]:
        """Those that all its calls share."""
        first, *rest = (entry.summary["scalars"] for entry in self.entries)
        return {k: v for k, v in first.items() if all(other.get(k) == v for other in rest)}


def rows_of(entries: Iterable[Entry]) -> list[Row]:
    """In the order of their first calls."""
    rows: dict[str, Row] = {}
    for entry in entries:
        row = rows.setdefault(_likeness(entry), Row(f"launch-{len(rows) + 1}"))
        row.entries.append(entry)
        for key, style in (("findings", "error"), ("warnings", "warning")):
            for identity, found in {
                (f["kind"], f["message"]): f for f in entry.summary[key]
            }.items():
                row.problems.setdefault(identity, Problem(found, style)).calls += 1
    return list(rows.values())


def _likeness(entry: Entry) -> str:
    """Options and captured values show only in the figures, which count unless data sets them."""
    keys = ["kernel", "target", "arrays", "constants"] + ["limit"] * (not entry.times)
    if not any(time.steering_load for time in entry.times):
        keys += ["seconds", "paths"]
    places = [str(time.launch.entry.loc) for time in entry.times]
    return repr([places, *(entry.summary[key] for key in keys)])
