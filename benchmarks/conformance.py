"""Run other projects' scripts, unedited, and write down which pass and why the rest do not.

    python benchmarks/conformance.py --triton ../triton-ascend --npuir ../tilelang-npuir --out out

A script passes when its own assertions hold under `--checks=warn`. It passes strictly when the
checks find nothing either. OUT gets `results.json`, `report.md` and each script's output.
"""

from __future__ import annotations

import argparse
import collections
import gc
import importlib
import json
import os
import random
import re
import resource
import runpy
import signal
import sys
import tempfile
import traceback
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pytest
from _pytest import config as pytest_config

from tilelang_ascend import emulate_npu
from tilelang_ascend.runtime.session import listening, overriding

FORMAT_VERSION = 1
# Where each set keeps its scripts, and what marks a file as one.
SETS = {
    "ascendc_pto": (("examples", "testing"), r"is_npu\s*=\s*True"),
    "npuir": (("examples", "testing"), r"is_npu\s*=\s*True"),
    "triton": (("ascend/examples/pytest_ut",), r""),
}
SCRIPTS = Path(__file__).with_name("tilelang_scripts.txt")
HELPERS = ("conftest.py", "__init__.py")
WAITING_ALLOWANCE = 10  # ends a script that sleeps, as a multiple of the limit on CPU time


@dataclass
class Result:
    """`status` is "passed", "failed" or "skipped" (by the script itself)."""

    status: str = "failed"
    cause: str = ""
    launches: int = 0
    findings: list[str] = field(default_factory=list)
    cpu_seconds: float = 0.0
    warnings: list[str] = field(default_factory=list)


def scripts_of(name: str, checkout: Path, listing: Path) -> list[str]:
    rows = [line.split(maxsplit=1) for line in listing.read_text().splitlines()]
    if listed := [row[1].strip() for row in rows if len(row) == 2 and row[0] == name]:
        return listed
    folders, mark = SETS[name]
    return [
        str(path.relative_to(checkout))
        for folder in folders
        for path in sorted((checkout / folder).rglob("test_*.py" if name == "triton" else "*.py"))
        if path.name not in HELPERS and re.search(mark, path.read_text(errors="replace"))
    ]


def describe(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    lines = lines or [frame.line or "" for frame in traceback.extract_tb(error.__traceback__)[-1:]]
    return f"{type(error).__name__}: {' | '.join(lines[:4])}"[:500]


class Outcomes:
    """A pytest plugin."""

    def __init__(self) -> None:
        self.passed = 0
        self.causes: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed += report.when == "call" and report.passed

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        if call.excinfo:
            error = call.excinfo.value
            self.causes.append(
                describe(error.__cause__ or error if call.when == "collect" else error)
            )


def run_tests(path: Path) -> tuple[str, str]:
    outcomes = Outcomes()
    flags = ["-xq", "--tb=short", "-p", "no:cacheprovider", "-p", "xdist.plugin", "--assert=plain"]
    status = pytest.main([str(path), *flags], plugins=[outcomes])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        return "failed", outcomes.causes[0] if outcomes.causes else f"pytest exited with {status}"
    return ("passed" if outcomes.passed else "skipped"), ""


def run_script(path: Path) -> tuple[str, str]:
    sys.argv = [str(path)]
    sys.path.insert(0, str(path.parent))
    try:
        runpy.run_path(str(path), run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            return "failed", f"exited with {stop.code}"
    except Exception as error:
        traceback.print_exc()
        return "failed", describe(error)
    return "passed", ""


def run_here(path: Path, target: str) -> Result:
    result = Result()
    random.seed(0)  # a fork reseeds it

    def note(report: Any) -> None:
        result.launches += 1
        found = [f"{type(finding).__name__}: {finding}" for finding in report.findings]
        result.findings += [finding for finding in found if finding not in result.findings]
        result.warnings = list(dict.fromkeys([*result.warnings, *map(str, report.warnings)]))

    has_tests = re.search(r"^(def test|class Test)", path.read_text(errors="replace"), re.M)
    is_test_file = has_tests and path.name.startswith("test_")
    with overriding(checks="warn", target=target), listening(note):
        result.status, result.cause = (run_tests if is_test_file else run_script)(path)
    return result


def run_forked(path: Path, log: Path, arguments: argparse.Namespace) -> Result:
    """A process of its own for each script, without importing Torch again."""
    log.parent.mkdir(parents=True, exist_ok=True)
    sys.stdout.flush()
    with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
        answer = Path(folder, "result.json")
        child = os.fork()
        if not child:
            try:
                os.dup2(output.fileno(), 1)
                os.dup2(output.fileno(), 2)
                os.chdir(folder)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_CPU, (arguments.limit, arguments.limit + 5))
                resource.setrlimit(resource.RLIMIT_DATA, (arguments.memory << 30,) * 2)
                signal.alarm(WAITING_ALLOWANCE * arguments.limit)
                answer.write_text(json.dumps(asdict(run_here(path, arguments.target))))
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                os._exit(0)
        _, status, usage = os.wait4(child, 0)
        if answer.exists():
            result = Result(**json.loads(answer.read_text()))
        elif os.WTERMSIG(status) in (signal.SIGXCPU, signal.SIGALRM):
            result = Result(cause=f"over the time limit of {arguments.limit} s")
        else:
            result = Result(cause=f"ended with no result (signal {os.WTERMSIG(status)})")
    result.cpu_seconds = round(usage.ru_utime + usage.ru_stime, 1)
    return result


def table(results: dict[str, dict[str, Result]]) -> Iterator[str]:
    yield "| Set | Scripts | Pass | Pass strictly | Pass with no launch | Skip themselves | Fail |"
    yield "|---|---|---|---|---|---|---|"
    for name, found in results.items():
        count = collections.Counter(result.status for result in found.values())
        passed = [result for result in found.values() if result.status == "passed"]
        strict = sum(not result.findings for result in passed)
        idle = sum(not result.launches for result in passed)
        cells = (name, len(found), len(passed), strict, idle, count["skipped"], count["failed"])
        yield "| " + " | ".join(map(str, cells)) + " |"


def report_of(results: dict[str, dict[str, Result]]) -> Iterator[str]:
    yield from table(results)
    for name, found in results.items():
        yield f"\n## {name}\n"
        for script, result in sorted(found.items(), key=lambda item: (item[1].status, item[0])):
            yield f"- {result.status} `{script}` {result.cause}".rstrip()
            for finding in result.findings:
                yield "  - " + " ".join(finding.split())
            for warning in result.warnings:
                yield "  - DeviceWarning: " + " ".join(warning.split())


def load(path: Path) -> dict[str, dict[str, Result]]:
    sets = json.loads(path.read_text())["sets"] if path.exists() else {}
    return {name: {k: Result(**v) for k, v in found.items()} for name, found in sets.items()}


def save(results: dict[str, dict[str, Result]], out: Path) -> None:
    saved = {"format": FORMAT_VERSION, "sets": results}
    (out / "results.json").write_text(json.dumps(saved, default=asdict, indent=1))
    (out / "report.md").write_text("\n".join(report_of(results)) + "\n")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    for name in SETS:
        add(f"--{name}", type=Path, metavar="CHECKOUT")
    add("--out", type=Path, required=True, help="a folder; its earlier results are kept")
    add("--list", type=Path, default=SCRIPTS, help="lines of `SET PATH`; other sets are searched")
    add("--only", default="", metavar="REGEX", help="run the scripts whose path matches")
    add("--resume", action="store_true", help="leave out scripts that have a result")
    add("--retry", metavar="REGEX", help="resume, but run the failures whose cause matches again")
    add("--limit", type=int, default=300, help="CPU seconds for each script")
    add("--memory", type=int, default=6, help="gigabytes for each script")
    add("--target", default="a2")
    arguments = parser.parse_args()
    checkouts = [path for name in SETS if (path := getattr(arguments, name))]
    if not checkouts or not all(path.is_dir() for path in checkouts):
        parser.error("name at least one checkout; each must be a folder")
    return arguments


def is_due(earlier: Result | None, arguments: argparse.Namespace) -> bool:
    if earlier and arguments.retry is not None:
        return earlier.status == "failed" and bool(re.search(arguments.retry, earlier.cause))
    return not (earlier and arguments.resume)


def preload(arguments: argparse.Namespace) -> None:
    """Import, once, what every script would."""
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    names = ["torch", "xdist.plugin", "tilelang_ascend.frontends.mlir.load"]
    names += [f"_pytest.{plugin}" for plugin in pytest_config.default_plugins]
    names += ["triton"] * bool(arguments.triton)
    names += ["tilelang"] * bool(arguments.npuir or arguments.ascendc_pto)
    torch, *_ = [importlib.import_module(name) for name in names]
    torch.testing.assert_close(torch.ones(1), torch.ones(1))  # its first call imports a great deal
    torch.manual_seed(0)
    gc.freeze()


def main() -> None:
    arguments = parse_arguments()
    sys.dont_write_bytecode = True  # the checkouts stay as they are
    emulate_npu()
    preload(arguments)
    out = arguments.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    results = load(out / "results.json")
    for name in (name for name in SETS if getattr(arguments, name)):
        checkout, found = getattr(arguments, name).resolve(), results.setdefault(name, {})
        for script in scripts_of(name, checkout, arguments.list):
            if re.search(arguments.only, script) and is_due(found.get(script), arguments):
                log = out / name / f"{script.replace('/', '__')}.log"
                found[script] = result = run_forked(checkout / script, log, arguments)
                note = result.cause or (f"{len(result.findings)} findings" * bool(result.findings))
                print(f"{result.status} {script} {result.cpu_seconds}s {note}")
                save(results, out)
    print(*table(results), sep="\n")


if __name__ == "__main__":
    main()
