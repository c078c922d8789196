"""The files that `run` can write about a script's launches."""

from __future__ import annotations

import argparse
import json
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from ..emulator.report.call import Failure
from ..emulator.report.files import save
from ..emulator.report.overview import failed_entry, script_entry, spelled_failure, spelled_problem
from ..emulator.report.page import page
from ..emulator.report.report import FORMAT_VERSION, Report
from ..emulator.report.trace import trace
from ..errors import DeviceWarning, TileError
from ..runtime.session import overriding, record
from ._console import is_standard_output, protect, write_to_standard_output


class _Run(NamedTuple):
    """`warnings` are those that belong to no launch."""

    reports: Sequence[Report]
    failures: Sequence[Failure]
    warnings: Sequence[DeviceWarning]


def _as_json(run: _Run) -> str:
    saved = {
        "format": FORMAT_VERSION,
        "reports": [report.to_dict() for report in run.reports],
        "failures": list(map(spelled_failure, run.failures)),
        "warnings": list(map(spelled_problem, run.warnings)),
    }
    return json.dumps(saved, indent=1) + "\n"


def _as_html(run: _Run) -> str:
    entries = [*(report._entry() for report in run.reports), *map(failed_entry, run.failures)]
    return page(entries + [script_entry(run.warnings)] * bool(run.warnings))


def _as_trace(run: _Run) -> str:
    timed = [report for report in run.reports if report._estimate()["seconds"]]
    return trace([time for report in timed for time in report._times])


_FORMATS: dict[str, tuple[Callable[[_Run], str], str]] = {
    "html": (_as_html, "write a page with the findings, and each kernel's profile and advice"),
    "trace": (_as_trace, "write the estimated timeline of all launches, for Perfetto"),
    "json": (_as_json, "write every launch's report as JSON"),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    for name, (_, text) in _FORMATS.items():
        parser.add_argument(f"--{name}", metavar="FILE", help=text)


def _check_paths(paths: dict[str, Path], inputs: Sequence[str]) -> None:
    for name, path in paths.items():
        if path.is_dir() or not path.parent.is_dir():
            raise TileError(f"--{name} needs a file in a folder that exists, not {path}")
        protect(inputs, path, f"--{name}")
        if path.resolve().suffix.lower() in (".py", ".mlir", ".npy"):  # its own name was left out
            raise TileError(f"--{name} takes the file to write, and will not overwrite {path}")
    files = [path.resolve() for path in paths.values() if path.is_file() or not path.exists()]
    if len(set(files)) < len(files):
        raise TileError(f"{' and '.join('--' + name for name in paths)} need a file each")


@contextmanager
def writing(arguments: argparse.Namespace) -> Iterator[None]:
    """The paths are settled first: a script may run for long, and may change directory."""
    paths = {name: Path(given).absolute() for name in _FORMATS if (given := vars(arguments)[name])}
    _check_paths(paths, [arguments.script, *(word.rpartition("=")[2] for word in arguments.args)])
    piped = [name for name, path in paths.items() if is_standard_output(path)]
    if not paths:
        yield
        return
    failures: dict[int, Failure] = {}  # by the error, which may end a launch and then the script

    def note(failure: Failure) -> None:
        failures.setdefault(id(failure.error), failure)

    ending = None
    with record() as reports, overriding(on_failure=note), _noting_warnings() as shown:
        try:
            with redirect_stdout(sys.stderr if piped else sys.stdout):  # so that the file parses
                yield
        except TileError as error:
            note(Failure(ending := error))
    owned = {str(warning) for report in reports for warning in report.warnings}
    run = _Run(reports, list(failures.values()), [w for w in shown if str(w) not in owned])
    for name, path in paths.items():
        text = _FORMATS[name][0](run)
        write_to_standard_output(text) if name in piped else save(path, text)
    if ending:
        raise ending


@contextmanager
def _noting_warnings() -> Iterator[list[DeviceWarning]]:
    """They are still shown."""
    noted: list[DeviceWarning] = []
    show = warnings.showwarning

    def note(message: Warning | str, *where: Any, **more: Any) -> None:
        noted.extend([message] if isinstance(message, DeviceWarning) else [])
        show(message, *where, **more)

    warnings.showwarning = note
    try:
        yield noted
    finally:
        warnings.showwarning = show
