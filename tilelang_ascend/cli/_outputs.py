"""The files that `run` can write about a script's launches."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..emulator.report.call import Failure
from ..emulator.report.files import save
from ..emulator.report.overview import spelled_failure
from ..emulator.report.page import page
from ..emulator.report.report import FORMAT_VERSION, Report
from ..emulator.report.trace import trace
from ..errors import TileError
from ..runtime.session import overriding, record


def _as_json(reports: Sequence[Report], failures: Sequence[Failure]) -> str:
    saved = {
        "format": FORMAT_VERSION,
        "reports": [report.to_dict() for report in reports],
        "failures": [spelled_failure(failure) for failure in failures],
    }
    return json.dumps(saved, indent=1) + "\n"


def _as_html(reports: Sequence[Report], failures: Sequence[Failure]) -> str:
    return page([report._entry() for report in reports], failures)


def _as_trace(reports: Sequence[Report], failures: Sequence[Failure]) -> str:
    timed = [report for report in reports if report._estimate()["seconds"]]
    return trace([time for report in timed for time in report._times])


_FORMATS: dict[str, tuple[Callable[[Sequence[Report], Sequence[Failure]], str], str]] = {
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
    with record() as reports, overriding(on_failure=note):
        try:
            yield
        except TileError as error:
            note(Failure(ending := error))
    for name, path in paths.items():
        save(path, _FORMATS[name][0](reports, list(failures.values())))
    if ending:
        raise ending
