"""Run the examples on a device or on CANN's simulator, and compare them with the emulator.

Each kernel that the scripts launch is built by each route. Its results and its time go into one
JSON file, which a bug report can carry. This command has never met a real device.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import TileError
from ..runtime.session import overriding
from ._programs import Calls
from ._scripts import exit_status

_EXAMPLES = Path(__file__).parents[2] / "examples"  # of a checkout
_ROUTES = ("pto", "hivm", "hfusion")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scripts", nargs="*", type=Path, help="scripts, or folders of them; default: the examples")
    add("--target", help="the chip to build for; default: the device's own")
    add("--route", action="append", choices=_ROUTES, help="default: each")
    add("--device", type=int, default=0, help="its number; default: 0")
    add("--simulator", action="store_true", help="run on CANN's simulator of --target")
    add("--timeout", type=float, default=600, help="seconds for each run; default: 600")
    add("-o", "--output", type=Path, default=Path("selftest.json"), help="default: selftest.json")


def execute(arguments: argparse.Namespace) -> int:
    from ..device.selftest import SelfTest

    scripts = _scripts(arguments.scripts or [_EXAMPLES if _EXAMPLES.is_dir() else Path("examples")])
    test = SelfTest(arguments.target, arguments.device, arguments.simulator, arguments.timeout)
    results: list[dict[str, Any]] = []
    _save(arguments.output, test.setting, results)
    for script in scripts:
        calls, printed = Calls(), io.StringIO()
        quiet = contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed)
        with quiet[0], quiet[1], calls.recording(), overriding(target=test.chip.name):
            failed = exit_status(str(script), [])
        if failed:
            why = printed.getvalue().strip()[-2000:]
            results.append({"script": script.name, "outcome": "not run", "detail": why})
            print(f"{script.name}: not run, as the script fails on the emulator")
        for program, given in () if failed else calls.first.values():
            for result in test.results(program, given, arguments.route or _ROUTES):
                results.append({"script": script.name, **result})
                print(_line(results[-1]), flush=True)
                _save(arguments.output, test.setting, results)  # in case the host goes down
    _save(arguments.output, test.setting, results)
    counts = Counter(result["outcome"] for result in results)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    print(f"wrote {arguments.output}")
    if not counts["same"] + counts["different"] + counts["failed"]:
        print("no kernel was run", file=sys.stderr)
    return int(not counts["same"] or any(counts[outcome] for outcome in ("different", "failed")))


def _scripts(paths: list[Path]) -> list[Path]:
    for path in paths:
        if not path.exists():
            raise TileError(
                f"there is no {path}. Name scripts, or the repository's examples folder."
            )
    return [s for path in paths for s in (sorted(path.rglob("*.py")) if path.is_dir() else [path])]


def _line(result: dict[str, Any]) -> str:
    line = f"{result['script']} {result['kernel']} {result['route']}: {result['outcome']}"
    if "seconds" in result:
        line += f", {result['seconds'] * 1e6:.1f} us (estimate {result['estimate'] * 1e6:.1f} us)"
    return line + "".join(f": {first}" for first in result.get("detail", "").splitlines()[:1])


def _save(path: Path, setting: dict[str, Any], results: list[dict[str, Any]]) -> None:
    try:
        text = json.dumps(
            {"format": 1, "tilelang_ascend": __version__, **setting, "results": results}, indent=2
        )
        path.write_text(f"{text}\n", encoding="utf-8")
    except OSError as error:
        raise TileError(f"cannot write {path}: {error.strerror}") from None
