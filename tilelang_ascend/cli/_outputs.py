"""The files that `run` can write about a script's launches."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..emulator.report.files import save
from ..emulator.report.page import page
from ..emulator.report.report import FORMAT_VERSION, Report
from ..emulator.report.trace import trace
from ..errors import TileError
from ..runtime.session import record

_MOST_SECTIONS = 20


def _as_json(reports: Sequence[Report]) -> str:
    listed = [report.to_dict() for report in reports]
    return json.dumps({"format": FORMAT_VERSION, "reports": listed}, indent=1) + "\n"


def _as_html(reports: Sequence[Report]) -> str:
    """Launches that were alike are shown once; of too many, the longest."""
    distinct = {str(report): report._section() for report in reports}
    longest = sorted(distinct, key=lambda text: -(distinct[text].summary["seconds"] or 0))
    return page([distinct[text] for text in distinct if text in longest[:_MOST_SECTIONS]])


def _as_trace(reports: Sequence[Report]) -> str:
    timed = [report for report in reports if report.to_dict()["seconds"]]
    return trace([time for report in timed for time in report._times])


_FORMATS: dict[str, tuple[Callable[[Sequence[Report]], str], str]] = {
    "html": (_as_html, "write a page with each kernel's traffic, timeline and source"),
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
    with record() as reports:
        yield
    for name, path in paths.items():
        save(path, _FORMATS[name][0](reports))
