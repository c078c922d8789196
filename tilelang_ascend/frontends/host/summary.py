"""The summary of `pytest --npu`: the kernels that ran, what was found, and the idle tests.

A test's launches travel on its report as plain data, which is how xdist's workers send them.
"""

from __future__ import annotations

import textwrap
from collections import Counter, defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pytest

from ...errors import (
    CheckError,
    CompileError,
    DeviceWarning,
    TileError,
    locations_of,
)
from ...runtime.session import default_target, session, set_defaults
from ...target.chips import chip_named

if TYPE_CHECKING:
    from ...emulator.report.report import Report

_MOST_IDLE_TESTS = 20  # listed without -v


@dataclass
class _Activity:
    """`problems` has the text of each, by its class and lines."""

    launches: dict[str, int] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)

    def add_launch(self, report: Report) -> None:
        self.launches[report.name] = self.launches.get(report.name, 0) + 1
        problems: list[TileError | DeviceWarning] = [*report.findings, *report.warnings]
        for problem in problems:
            self.add_problem(problem, f" in {report.name}")

    def add_problem(self, problem: TileError | DeviceWarning, where: str = "") -> None:
        kind = type(problem).__name__
        key = " ".join([kind, *(map(str, locations_of(problem)) or [str(problem)])])
        self.problems.setdefault(key, f"{kind}{where}: {problem}")


class Summary:
    """A pytest plugin."""

    def __init__(self, config: pytest.Config) -> None:
        self._verbose = config.get_verbosity() > 0
        self._running = _Activity()  # since the last report of this process
        self._launches: Counter[str] = Counter()
        self._problems: dict[str, str] = {}
        self._tests: dict[str, dict[str, None]] = defaultdict(dict)  # that met each problem
        self._passed: list[str] = []
        self._busy: set[str] = set()
        set_defaults(listeners=(*session().listeners, lambda r: self._running.add_launch(r)))

    def pytest_report_header(self) -> str:
        return f"npu: {chip_named(default_target()).name}, emulated by tilelang_ascend"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        activity, self._running = self._running, _Activity()
        if call.excinfo and isinstance(call.excinfo.value, CheckError | CompileError):
            activity.add_problem(call.excinfo.value)
        vars(report)["npu"] = vars(activity)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._merge(_Activity(**getattr(report, "npu", {})), report.nodeid)
        if report.when == "call" and report.passed:
            self._passed.append(report.nodeid)

    def _merge(self, activity: _Activity, test: str) -> None:
        self._launches.update(activity.launches)
        if activity.launches:
            self._busy.add(test)
        for key, text in activity.problems.items():
            self._problems.setdefault(key, text)
            self._tests[key][test] = None

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        self._merge(self._running, "collection")
        write = terminalreporter.write_line
        terminalreporter.section(f"npu: {chip_named(default_target()).name}, emulated")
        write(f"Kernels that ran: {len(self._launches)}")
        for name, count in sorted(self._launches.items()):
            write(f"  {name}: {count} launch{'es' * (count > 1)}")
        write(f"Findings and warnings: {len(self._problems)}")
        for key, text in sorted(self._problems.items()):
            first, *others = sorted(self._tests[key])
            more = f" and {len(others)} more" * bool(others)
            write(textwrap.indent(f"{text}\n  met by {first}{more}", "  "))
        idle = sorted(test for test in self._passed if test not in self._busy)
        write(f"Tests that passed without launching a kernel: {len(idle)}")
        shown = idle if self._verbose else idle[:_MOST_IDLE_TESTS]
        for test in shown:
            write(f"  {test}")
        if len(shown) < len(idle):
            write(f"  and {len(idle) - len(shown)} more, which -v lists")
