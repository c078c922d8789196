"""Runs a user's script or module as `python` would."""

from __future__ import annotations

import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..emulator.report.call import Failure
from ..errors import TileError
from ..runtime.session import session

_PACKAGE = str(Path(__file__).parent.parent)


@contextmanager
def _as_main(argv: Sequence[str], folder: Path) -> Iterator[None]:
    saved = sys.argv, list(sys.path)
    sys.argv = list(argv)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.argv, sys.path[:] = saved


def run_file(script: str, args: Sequence[str] = (), name: str = "__main__") -> dict[str, Any]:
    """The script's globals once it has run."""
    if not Path(script).exists():
        raise TileError(f"there is no file {script}")
    with _as_main([script, *args], Path(script).resolve().parent):
        return runpy.run_path(script, run_name=name)


def exit_status(script: str, args: Sequence[str], is_module: bool = False) -> int:
    if not is_module:
        return status_of(lambda: run_file(script, args))
    with _as_main([script, *args], Path.cwd()):
        return status_of(lambda: runpy.run_module(script, run_name="__main__", alter_sys=True))


def status_of(run: Callable[[], object]) -> int:
    """What `python` would exit with. It prints what `python` would, too."""
    try:
        run()
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except Exception as error:
        _print_users_traceback(error)
        if hook := session().on_failure:
            hook(Failure(error))
        return 1
    return 0


def _print_users_traceback(error: Exception) -> None:
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame.filename.startswith(_PACKAGE) or "runpy" in frame.filename for frame in frames]
    first = ours.index(False) if False in ours else len(frames)
    # Any other error from inside the package is our bug, and a report needs those frames.
    hidden = ours[first:] if isinstance(error, TileError) else [False] * len(frames)
    shown = [frame for frame, hide in zip(frames[first:], hidden) if not hide]
    lines = ["Traceback (most recent call last):\n", *traceback.format_list(shown)] if shown else []
    print(*lines, *traceback.format_exception_only(error), sep="", end="", file=sys.stderr)
