"""Compare the time model with timings that others measured on devices and published.

    python benchmarks/validate_time.py [TEXT]

Prints the Markdown table of docs/results/time-model.md, for the rows whose kernel or name holds
TEXT. In published_timings.csv a series lists the steps of one optimisation, and `fitted` marks the
rows that a constant in target/costs.py was derived from.
"""

from __future__ import annotations

import csv
import itertools
import json
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import published_attention
import published_kernels
import published_tilelang

import tilelang_ascend as tile
from tilelang_ascend.emulator.timing.trust import class_of
from tilelang_ascend.runtime.session import overriding
from tilelang_ascend.target.validation import Accuracy

NOISE = 0.03  # published steps that differ by less than this have no order
TIE = 0.005  # a smaller estimated gain does not count as one


@dataclass(frozen=True)
class Row:
    series: str
    name: str
    target: str
    kernel: str
    settings: str
    microseconds: str
    fitted: str
    source: str

    @property
    def published(self) -> float:
        return float(self.microseconds)

    def estimate(self) -> tile.Report:
        pairs = (setting.split("=") for setting in self.settings.split())
        consts = {name: json.loads(value) for name, value in pairs}
        consts = {name: tuple(v) if isinstance(v, list) else v for name, v in consts.items()}
        if self.kernel == "falite":
            return published_attention.falite(target=self.target, **consts).estimate()
        if hasattr(published_tilelang, self.kernel):
            with overriding(target=self.target):
                return getattr(published_tilelang, self.kernel)(**consts).estimate()
        shape, dtype = consts.pop("size"), consts.pop("dtype", "float16")
        given, out = tile.Spec(shape, dtype), tile.Spec(shape, consts.pop("out", dtype))
        args = [given] if self.kernel == "load" else [given, given, out]
        kernel = getattr(published_kernels, self.kernel)
        return kernel.compile(*args, target=self.target, **consts).estimate()


def published_rows() -> list[Row]:
    with Path(__file__).with_name("published_timings.csv").open() as file:
        return [Row(**fields) for fields in csv.DictReader(file, quotechar="'")]


def median_error(estimates: dict[Row, float]) -> float:
    return statistics.median(abs(time / row.published - 1) for row, time in estimates.items())


def accuracy(reports: dict[Row, tile.Report]) -> dict[str, Accuracy]:
    """What `target/validation.py` must say. Fitted rows count where there are no others."""
    classes = defaultdict(list)
    for row, report in reports.items():
        classes[class_of(report._times[0])].append(row)
    found = {}
    for name, rows in classes.items():
        free = [row for row in rows if row.fitted == "no"]
        errors = [abs(reports[r].seconds * 1e6 / r.published - 1) for r in free or rows]
        found[name] = Accuracy(len(errors), statistics.median(errors), max(errors), not free)
    return found


def steps(estimates: dict[Row, float]) -> Iterator[tuple[Row, Row, bool]]:
    """Each step of a series that gained more than noise, and whether the model sees a gain."""
    for before, after in itertools.pairwise(estimates):
        same = before.series and (before.series, before.target) == (after.series, after.target)
        if same and after.published < (1 - NOISE) * before.published:
            yield before, after, estimates[after] < (1 - TIE) * estimates[before]


def main() -> None:
    rows = [row for row in published_rows() if "".join(sys.argv[1:]) in row.kernel + row.name]
    reports, estimates = {}, {}
    print("| Kernel | Target | Published, us | Estimate, us | Error | Fitted |\n|-|-|-:|-:|-:|-|")
    for row in rows:
        reports[row] = row.estimate()
        estimates[row] = time = reports[row].seconds * 1e6
        cells = f"{row.published:,.0f}", f"{time:,.0f}", f"{time / row.published - 1:+.0%}"
        print(f"| {' | '.join([row.name, row.target, *cells, row.fitted])} |", flush=True)
    free = {row: time for row, time in estimates.items() if row.fitted == "no"}
    print(f"\nMedian error of the {len(free)} rows not fitted to: {median_error(free):.1%}")
    for name, (count, median, worst, fitted) in accuracy(reports).items():
        rows_used = f"{count} {'fitted ' * fitted}rows"
        print(f"- {name}: median {median:.1%} and at worst {worst:.1%} over {rows_used}")
    ordered = list(steps(estimates))
    print(f"\nSteps in the published order: {sum(kept for *_, kept in ordered)} of {len(ordered)}")
    for before, after, kept in ordered:
        if not kept:
            print(f"- not from `{before.name}` to `{after.name}` on {after.target}")


if __name__ == "__main__":
    main()
