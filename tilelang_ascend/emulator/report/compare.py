"""Compares two saved JSON reports by kernel, path and line."""

from __future__ import annotations

import difflib
import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import TileError
from ..timing.bottleneck import duration
from .report import FORMAT_VERSION

_ROUNDING = 1e-9
_LEAST_LINE_CHANGE = 0.005  # of the kernel's time, unless the line's traffic changed too
_NAME_WIDTH = 64


@dataclass
class _Line:
    source: str
    seconds: float = 0
    moved: Counter[str] = field(default_factory=Counter)


@dataclass
class Totals:
    """The sums over some calls. `lines` is `None` if a report did not list them."""

    calls: int = 0
    untimed: int = 0  # calls that raised, or have no time
    findings: int = 0
    seconds: float = 0
    moved: Counter[str] = field(default_factory=Counter)
    lines: dict[tuple[str, int], _Line] | None = field(default_factory=dict)

    def add(self, report: dict[str, Any]) -> None:
        self.calls += 1
        self.untimed += report["seconds"] is None
        self.findings += len(report["findings"])
        self.seconds += report["seconds"] or 0
        self.moved += _moved(report)
        if self.lines is None or "lines" not in report:
            self.lines = None
            return
        for saved in report["lines"]:
            place = os.path.basename(saved["file"]), int(saved["line"])
            line = self.lines.setdefault(place, _Line(saved["source"].strip()))
            line.seconds += saved["seconds"]
            line.moved += _moved(saved)


def _moved(saved: dict[str, Any]) -> Counter[str]:
    return Counter({f"{p['source']} -> {p['destination']}": p["bytes"] for p in saved["paths"]})


def _total(reports: Sequence[dict[str, Any]]) -> Totals:
    totals = Totals()
    for report in reports:
        totals.add(report)
    return totals


def read_reports(path: str) -> list[dict[str, Any]]:
    """From `run --json`, or one `to_dict()`. A launch that raised is a report with no figures."""
    try:
        saved = json.loads(Path(path).read_bytes())
        if saved["format"] > FORMAT_VERSION:
            raise TileError(
                f"{path} has format {saved['format']}, from a later release; this one reads "
                f"format {FORMAT_VERSION}"
            )
        nothing: dict[str, Any] = {"seconds": None, "paths": [], "lines": []}
        failures = [failure | nothing for failure in saved.get("failures", ())]
        reports = saved.get("reports", [saved]) + failures
        # Read each once, so that a malformed file is refused by its name.
        _total(reports), [label(report) for label in _LABELS for report in reports]
    except OSError as error:
        raise TileError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise TileError(f"{path} is not a saved report ({type(error).__name__}: {error})") from None
    return list(reports)


def _with_shapes(report: dict[str, Any]) -> str:
    shapes = ", ".join(report.get("arrays", {}).values())
    return f"{report['kernel']}({shapes})" if shapes else str(report["kernel"])


def _in_full(report: dict[str, Any]) -> str:
    constants = "".join(f" {name}={value}" for name, value in report.get("constants", {}).items())
    return f"{_with_shapes(report)}{constants} on {report['target']}"


_LABELS: tuple[Callable[[dict[str, Any]], str], ...] = (
    _in_full,
    _with_shapes,
    lambda report: str(report["kernel"]),
)


class Pair(NamedTuple):
    name: str
    before: Totals
    after: Totals

    def growth(self, time: float | None, traffic: float | None) -> Iterator[str]:
        """What has grown by more than its threshold, which is a fraction."""
        before, after = self.before, self.after
        if time is not None and _grown(before.seconds, after.seconds, time):
            yield f"{self.name}: time {_change(before.seconds, after.seconds)}"
        for path, size in after.moved.items():
            if traffic is not None and _grown(before.moved[path], size, traffic):
                yield f"{self.name}: {path} {_change(before.moved[path], size)}"


def pairs_of(before: list[dict[str, Any]], after: list[dict[str, Any]]) -> list[Pair]:
    """Calls are matched in full, then without the constants that tuning changes, then by name."""
    pairs = []
    for label in _LABELS:
        old, new = (defaultdict[str, list[dict[str, Any]]](list) for _ in range(2))
        for groups, reports in ((old, before), (new, after)):
            for report in reports:
                groups[label(report)].append(report)
        names = [n for n in {**old, **new} if (n in old and n in new) or label is _LABELS[-1]]
        pairs += [
            Pair(name, _total(old.pop(name, [])), _total(new.pop(name, []))) for name in names
        ]
        before, after = ([r for group in left.values() for r in group] for left in (old, new))
    return pairs


def overall(before: list[dict[str, Any]], after: list[dict[str, Any]]) -> Pair:
    return Pair(
        "All kernels", *(_total([r | {"lines": []} for r in side]) for side in (before, after))
    )


def _grown(before: float, after: float, threshold: float) -> bool:
    return after > before * (1 + threshold + _ROUNDING)


def _change(before: float, after: float) -> str:
    if math.isclose(before, after, rel_tol=_ROUNDING):
        return "same"
    return "new" if not before else "gone" if not after else f"{after / before - 1:+.1%}"


def table(pairs: Sequence[Pair]) -> str:
    """The largest changes in time come first, and the last pair stays last."""
    *kernels, last = pairs
    kernels.sort(key=lambda pair: -abs(pair.after.seconds - pair.before.seconds))
    rows = [_row("", "before", "after", "change")]
    for pair in (*kernels, last):
        rows += [pair.name, *_figures(pair.before, pair.after)]
    return "\n".join(rows)


def _row(name: str, before: str, after: str, change: str) -> str:
    return f"  {name[:_NAME_WIDTH]:<{_NAME_WIDTH}}{before:>16}{after:>16} {change:>9}"


def _figure(
    name: str, before: float, after: float, spell: Callable[[Any], str] = "{:,}".format
) -> str:
    return _row(
        name,
        spell(before) if before else "-",
        spell(after) if after else "-",
        _change(before, after),
    )


def _figures(before: Totals, after: Totals) -> Iterator[str]:
    yield _figure("time", before.seconds, after.seconds, duration)
    if before.calls != after.calls or after.calls > 1:
        yield _figure("calls", before.calls, after.calls)
    if before.untimed or after.untimed:
        yield _figure("calls that raised or have no time", before.untimed, after.untimed)
    if before.findings or after.findings:
        yield _figure("findings", before.findings, after.findings)
    for path in before.moved | after.moved:
        yield _figure(f"{path} bytes", before.moved[path], after.moved[path])
    if before.lines is None or after.lines is None:
        yield "  (a report from an earlier release lists no lines)"
    elif before.lines and after.lines:
        least = _LEAST_LINE_CHANGE * max(before.seconds, after.seconds)
        for name, old, new in _matched_lines(before.lines, after.lines):
            paths = [path for path in old.moved | new.moved if old.moved[path] != new.moved[path]]
            if paths or abs(new.seconds - old.seconds) > least:
                yield _figure(name, old.seconds, new.seconds, duration)
                yield from (_figure(f"  {p} bytes", old.moved[p], new.moved[p]) for p in paths)


def _matched_lines(*sides: dict[tuple[str, int], _Line]) -> Iterator[tuple[str, _Line, _Line]]:
    """By their text, since an edit moves the numbers. An edited line is matched by its place."""
    old, new = (sorted(side.items(), key=lambda item: item[0]) for side in sides)
    first, second = ([line.source for _, line in side] for side in (old, new))
    for _, a, b, c, d in difflib.SequenceMatcher(None, first, second, autojunk=False).get_opcodes():
        for was, now in zip_longest(old[a:b], new[c:d]):
            (_, number), line = now or was
            name = f"{'line' if now else 'old line'} {number}: {line.source}"
            yield name, was[1] if was else _Line(""), now[1] if now else _Line("")
