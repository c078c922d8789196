"""Run the listed test files of a library under `pytest --npu`, and count those that pass.

    python benchmarks/libraries/run.py Liger-Kernel ../Liger-Kernel --out out

Each file runs its three smallest cases in a process of its own, with findings as warnings. It
passes if no case fails and one launches a kernel. OUT gets each file's output.
"""

from __future__ import annotations

import argparse
import gc
import importlib
import itertools
import math
import os
import re
import signal
import sys
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

import tilelang_ascend as tile

HERE = Path(__file__).resolve().parent
CASES = 3
# What a library's suite needs beyond the plugin, to stay on one device and outside its engine.
FLAGS = {
    "Liger-Kernel": ["-k", "not dtensor"],
    "vllm-ascend": ["-p", "vllm_stand_ins", "--noconftest"],
}


def volume(value: Any) -> int:
    """The product of the whole numbers among a case's parameters."""
    if isinstance(value, int):
        return abs(value) or 1
    return math.prod(map(volume, value)) if isinstance(value, list | tuple) else 1


def case_volume(item: pytest.Item) -> int:
    return volume([*item.callspec.params.values()]) if hasattr(item, "callspec") else 1


def is_skipped(item: pytest.Item) -> bool:
    conditions = [mark.args[:1] for mark in item.iter_markers("skipif")]
    return bool(item.get_closest_marker("skip")) or (True,) in conditions


class SmallestCases:
    """A pytest plugin. It takes the smallest case of each test in turn."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.launches, self.findings, self.cause = seconds, 0, 0, ""

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        tests = defaultdict(list)
        for item in itertools.filterfalse(is_skipped, items):
            tests[getattr(item, "originalname", item.name)].append(item)
        turns = itertools.zip_longest(*(sorted(cases, key=case_volume) for cases in tests.values()))
        items[:] = [case for turn in turns for case in turn if case][:CASES]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"over {self.seconds} s of CPU"))
        signal.setitimer(signal.ITIMER_PROF, self.seconds, 5)
        with tile.record() as reports:
            try:
                return (yield)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
                self.launches += len(reports)
                self.findings += sum(len(report.findings) for report in reports)

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        error = call.excinfo.value if call.excinfo else None
        error = error.__cause__ if error and call.when == "collect" and error.__cause__ else error
        self.cause = self.cause or f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"

    def outcome(self) -> str:
        if self.cause or not self.launches:
            return f"fails: {self.cause or 'it launches no kernel'}"
        return "passes with findings" if self.findings else "passes"


def run_file(file: str, log: Path, arguments: argparse.Namespace) -> str:
    """In a fork, so that Torch and Triton are imported once."""
    sys.stdout.flush()
    if not (child := os.fork()):
        with log.open("w") as output:
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
        plugin = SmallestCases(arguments.limit)
        flags = ["--npu", "--npu-checks=warn", "-xq", "--tb=short", "-o", "addopts="]
        flags += [
            "-p",
            "tilelang_ascend_hooks.pytest_plugin",
            "-p",
            "xdist.plugin",
            "--assert=plain",
        ]
        flags += ["-p", "no:cacheprovider", "-W", "ignore", *FLAGS.get(arguments.library, [])]
        try:
            pytest.main([file, *flags], plugins=[plugin])
            print(f"\noutcome: {plugin.outcome()}", flush=True)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    found = re.findall(r"(?m)^outcome: (.*)", log.read_text(errors="replace"))
    return found[-1] if found else "fails: its process ended"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("library", choices=[path.stem for path in sorted(HERE.glob("*.txt"))])
    add("checkout", type=Path)
    add("--out", type=Path, required=True)
    add("--only", default="", metavar="REGEX", help="run the files whose path matches")
    add("--limit", type=float, default=60, help="CPU seconds for each case")
    arguments = parser.parse_args()
    out, checkout = arguments.out.resolve(), arguments.checkout.resolve()
    out.mkdir(parents=True, exist_ok=True)
    os.chdir(checkout)
    sys.path[1:1] = [str(checkout), str(checkout / "src")]
    tile.emulate_npu()
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for name in ("triton", "torch._dynamo", "xdist.plugin"):
        importlib.import_module(name)
    gc.freeze()  # or each fork copies the whole heap
    files = (HERE / f"{arguments.library}.txt").read_text().split()
    files = [file for file in files if re.search(arguments.only, file)]
    passed = 0
    for file in files:
        outcome = run_file(file, out / f"{Path(file).stem}.log", arguments)
        passed += outcome.startswith("passes")
        print(Path(file).name, outcome)
    print(f"{passed} of {len(files)} files pass")


if __name__ == "__main__":
    main()
