"""The exceptions that users see, and the source locations that they quote."""

from __future__ import annotations

import functools
import linecache
from collections.abc import Callable
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")
_LONGEST_QUOTE = 240


@dataclass(frozen=True)
class Location:
    """A place in a user's file. `statement` is the first line of the enclosing statement."""

    file: str
    line: int
    column: int = 0
    end_column: int = 0
    text: str = ""
    caller: Location | None = None
    statement: int = 0

    @property
    def source(self) -> str:
        return (self.text or linecache.getline(self.file, self.line)).rstrip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def quote(self, callers: int = 5) -> str:
        """The line with a caret under the culprit, then the calls that led to it."""
        source = self.source
        shown = source.lstrip()
        lines = [f"  {self}"]
        if shown:
            lines.append(f"    {shown[:_LONGEST_QUOTE]}")
            start = self.column - (len(source) - len(shown))
            width = min(self.end_column, len(source)) - self.column
            if width > 0 and 0 <= start <= _LONGEST_QUOTE - width:
                lines.append("    " + " " * start + "^" * width)
        if self.caller and callers:
            lines.append("  called from" + self.caller.quote(callers - 1)[1:])
        return "\n".join(lines)


class TileError(Exception):
    """Base of every error that this package raises; also raised for wrong arguments."""

    def __init__(self, message: str, *locations: Location | None) -> None:
        super().__init__(message)
        self._message = message
        self._locations = [location for location in locations if location]

    def __str__(self) -> str:
        return "\n".join([self._message, *(location.quote() for location in self._locations)])


class CompileError(TileError):
    """An unsupported or ill-typed kernel, an impossible pin, or bad MLIR."""


class CapacityError(CompileError):
    """The kernel does not fit one of the chip's memories."""


class CheckError(TileError):
    """A fault found while running."""


class RaceError(CheckError):
    """Two accesses to the same bytes that nothing orders."""


class SyncError(CheckError):
    """A deadlock, or a flag that is set twice, left set or out of range."""


class AccessError(CheckError):
    """An access that is out of bounds, misaligned, illegal on the chip, or never written."""


def locate(error: TileError, location: Location | None) -> TileError:
    """Give `error` a location unless it has one."""
    if location and not error._locations:
        error._locations.append(location)
    return error


def entry_point(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Drop our own frames from a `TileError`: its message already points at the user's line."""

    @functools.wraps(function)
    def guarded(*args: _P.args, **keywords: _P.kwargs) -> _R:
        __tracebackhide__ = True
        try:
            return function(*args, **keywords)
        except TileError as error:
            error.__suppress_context__ = True
            error.__traceback__ = None
            raise error  # on Python 3.10, a bare `raise` would put the frames back

    return guarded
