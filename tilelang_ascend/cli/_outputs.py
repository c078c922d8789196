"""The files that `run` can write about a script's launches."""

from __future__ import annotations

import argparse
import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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


@contextmanager
def writing(arguments: argparse.Namespace) -> Iterator[None]:
    """The paths are settled first: a script may run for long, and may change directory."""
    paths = {name: Path(given).resolve() for name in _FORMATS if (given := vars(arguments)[name])}
    for name, path in paths.items():
        if path.is_dir() or not path.parent.is_dir():
            raise TileError(f"--{name} needs a file in a folder that exists, not {path}")
        if path.suffix == ".py":
            raise TileError(f"--{name} takes the file to write, and will not overwrite {path}")
    if not paths:
        yield
        return
    failures: dict[int, Failure] = {}  # by the error, which may end a launch and then the script

    def note(failure: Failure) -> None:
        failures.setdefault(id(failure.error), failure)

    ending = None
    with record() as reports, overriding(on_failure=note), _noting_warnings() as shown:
        try:
            yield
        except TileError as error:
            note(Failure(ending := error))
    owned = {str(warning) for report in reports for warning in report.warnings}
    run = _Run(reports, list(failures.values()), [w for w in shown if str(w) not in owned])
    for name, path in paths.items():
        save(path, _FORMATS[name][0](run))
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
