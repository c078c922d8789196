"""Compare two saved JSON reports by kernel, path and line.

With a threshold, the exit status is 1 if a kernel or the whole grows past it, or if more launches
raise than before.
"""

from __future__ import annotations

import argparse
import math
import sys

from ..emulator.report.compare import overall, pairs_of, read_reports, table


def percentage(text: str) -> float:
    """Such as 5 or 5%, as a fraction."""
    value = float(text.removesuffix("%"))
    if not 0 <= value < math.inf:
        raise ValueError(text)
    return value / 100


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", metavar="BEFORE.json")
    add("after", metavar="AFTER.json")
    for name, what in (("time", "the estimated time"), ("traffic", "the bytes on any path")):
        text = f"fail if {what} grow{'s' * (name == 'time')} by more than this"
        add(f"--max-{name}-growth", type=percentage, metavar="PERCENT", help=text)


def execute(arguments: argparse.Namespace) -> int:
    before, after = read_reports(arguments.before), read_reports(arguments.after)
    pairs, whole = pairs_of(before, after), overall(before, after)
    print(table([*pairs, whole]))
    thresholds = arguments.max_time_growth, arguments.max_traffic_growth
    # A new kernel has nothing to grow from, so it only counts towards the whole.
    judged = [pair for pair in pairs if pair.before.calls > pair.before.untimed] + [whole]
    faults = [fault for pair in judged for fault in pair.growth(*thresholds)]
    if thresholds != (None, None):  # a run that broke off must not pass for a fast one
        broken = [pair.name for pair in pairs if pair.after.untimed > pair.before.untimed]
        faults += [f"{name}: it raised, or has no time" for name in broken]
        faults += [f"{arguments.after} has no launch"] * (bool(before) and not after)
    for fault in faults:
        print(f"FAILED {fault}", file=sys.stderr)
    return int(bool(faults))
