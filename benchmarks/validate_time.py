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
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import published_kernels

import tilelang_ascend as tile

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
        shape, dtype = consts.pop("size"), consts.pop("dtype", "float16")
        given, out = tile.Spec(shape, dtype), tile.Spec(shape, consts.pop("out", dtype))
        shared = tile.Spec((1, *shape[1:]), dtype)
        args = {"load": [given], "attention": [given, shared, shared, out]}
        options = tile.Options(**dict.fromkeys(consts.pop("off", ()), False))
        program = getattr(published_kernels, self.kernel).compile(
            *args.get(self.kernel, [given, given, out]),
            target=self.target,
            options=options,
            **consts,
        )
        return program.estimate()


def published_rows() -> list[Row]:
    with Path(__file__).with_name("published_timings.csv").open() as file:
        return [Row(**fields) for fields in csv.DictReader(file, quotechar="'")]


def median_error(estimates: dict[Row, float]) -> float:
    return statistics.median(abs(time / row.published - 1) for row, time in estimates.items())


def steps(estimates: dict[Row, float]) -> Iterator[tuple[Row, Row, bool]]:
    """Each step of a series that gained more than noise, and whether the model sees a gain."""
    for before, after in itertools.pairwise(estimates):
        same = before.series and (before.series, before.target) == (after.series, after.target)
        if same and after.published < (1 - NOISE) * before.published:
            yield before, after, estimates[after] < (1 - TIE) * estimates[before]


def main() -> None:
    rows = [row for row in published_rows() if "".join(sys.argv[1:]) in row.kernel + row.name]
    estimates = {}
    print("| Kernel | Target | Published, us | Estimate, us | Error | Fitted |\n|-|-|-:|-:|-:|-|")
    for row in rows:
        estimates[row] = time = row.estimate().seconds * 1e6
        cells = f"{row.published:,.0f}", f"{time:,.0f}", f"{time / row.published - 1:+.0%}"
        print(f"| {' | '.join([row.name, row.target, *cells, row.fitted])} |", flush=True)
    free = {row: time for row, time in estimates.items() if row.fitted == "no"}
    print(f"\nMedian error of the {len(free)} rows not fitted to: {median_error(free):.1%}")
    for kernel in dict.fromkeys(row.kernel for row in free):
        own = {row: time for row, time in free.items() if row.kernel == kernel}
        print(f"- {kernel}: {median_error(own):.1%} over {len(own)} rows")
    ordered = list(steps(estimates))
    print(f"\nSteps in the published order: {sum(kept for *_, kept in ordered)} of {len(ordered)}")
    for before, after, kept in ordered:
        if not kept:
            print(f"- not from `{before.name}` to `{after.name}` on {after.target}")


if __name__ == "__main__":
    main()
