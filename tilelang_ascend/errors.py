"""The exceptions that users see, and the source locations that they quote."""

from __future__ import annotations

import functools
import linecache
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import MappingProxyType
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")
_LONGEST_QUOTE = 240
TRACEBACK_VARIABLE = "TILE_ASCEND_TRACEBACK"  # set it to keep our own frames in tracebacks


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
        return quoting(self._message, *self._locations)


class CompileError(TileError):
    """An unsupported or ill-typed kernel, an impossible pin, or bad MLIR."""


class CapacityError(CompileError):
    """The kernel does not fit one of the chip's memories."""


class Overflow(CapacityError):
    """`needed` and `capacity` let the caller look for a tile size that fits."""

    needed = capacity = 0


class InternalError(CompileError):
    """A bug in tilelang_ascend. It names the stage, and `__cause__` is what went wrong."""


class NeedsData(TileError):
    """There is no estimate without a run, since data steers the kernel."""


class CheckError(TileError):
    """A fault found while running, or by a proof. Then `sizes` has the sizes that show it."""

    sizes: Mapping[str, int] = MappingProxyType({})


class RaceError(CheckError):
    """Two accesses to the same bytes that nothing orders."""


class SyncError(CheckError):
    """A deadlock, or a flag that is set twice, left set or out of range."""


class AccessError(CheckError):
    """An access that is out of bounds, misaligned, illegal on the chip, or never written."""


class DeviceWarning(RuntimeWarning):
    """The result here is right, but a device or its toolchain may differ."""

    def __init__(self, message: str, *locations: Location | None) -> None:
        super().__init__(message)
        self._message = message
        self._locations = [location for location in locations if location]

    def __str__(self) -> str:
        return quoting(self._message, *self._locations)


def quoting(message: str, *locations: Location) -> str:
    return "\n".join([message, *(location.quote() for location in locations)])


def message_of(problem: TileError | DeviceWarning) -> str:
    """Without the quoted lines."""
    return problem._message


def locations_of(problem: TileError | DeviceWarning) -> list[Location]:
    return problem._locations


def amend(error: TileError, before: str = "", after: str = "") -> TileError:
    error._message = before + error._message + after
    return error


def internal_error(stage: str, cause: BaseException) -> InternalError:
    """It has no location, since no line of the user's is at fault."""
    what = message_of(cause) if isinstance(cause, TileError) else repr(cause)
    error = InternalError(
        f"internal error in {stage}: {what}. This is a bug in tilelang_ascend; please report it "
        f"with the kernel. {TRACEBACK_VARIABLE}=1 shows where it happened."
    )
    error.__cause__ = cause
    return error


@contextmanager
def in_stage(stage: str) -> Iterator[None]:
    """Whatever is not one of our own errors is a bug of ours."""
    try:
        yield
    except (TileError, Warning, MemoryError):
        raise
    except Exception as error:
        raise internal_error(stage, error) from error


def locate(error: TileError, location: Location | None) -> TileError:
    """Give `error` a location unless it has one."""
    if location and not error._locations and not isinstance(error, InternalError):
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
            if os.environ.get(TRACEBACK_VARIABLE):
                raise
            error.__suppress_context__ = True
            error.__traceback__ = None
            raise error  # on Python 3.10, a bare `raise` would put the frames back

    return guarded
