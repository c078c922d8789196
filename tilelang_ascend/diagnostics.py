"""Remarks and device warnings: what a compilation has to say besides errors.

Any stage may leave one. The driver collects them, and drops those of attempts that it gives up.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from .errors import DeviceWarning, Location, quoting


@dataclass
class Diagnostics:
    remarks: list[str] = field(default_factory=list)
    warnings: list[DeviceWarning] = field(default_factory=list)


_OPEN: ContextVar[Diagnostics | None] = ContextVar("diagnostics", default=None)


def remark(text: str, location: Location) -> None:
    """Say what the compiler chose, or gave up."""
    if collected := _OPEN.get():
        collected.remarks.append(quoting(text, location))


def warn(text: str, *locations: Location) -> None:
    """Say that a device or its toolchain may differ. Each launch's report will carry this."""
    if collected := _OPEN.get():
        collected.warnings.append(DeviceWarning(text, *locations))


@contextmanager
def collecting() -> Iterator[Diagnostics]:
    """Keep what is said inside from the enclosing compilation."""
    collected = Diagnostics()
    token = _OPEN.set(collected)
    try:
        yield collected
    finally:
        _OPEN.reset(token)


@contextmanager
def attempt() -> Iterator[None]:
    """What is said inside counts only if nothing is raised."""
    with collecting() as collected:
        yield
    repeat(collected)


def repeat(said: Diagnostics) -> None:
    """Say in the open compilation what was collected elsewhere."""
    if outer := _OPEN.get():
        outer.remarks += said.remarks
        outer.warnings += said.warnings


def said_so_far() -> Diagnostics:
    """Of the open compilation, without repeats."""
    collected = _OPEN.get() or Diagnostics()
    warnings = {str(warning): warning for warning in collected.warnings}
    return Diagnostics(list(dict.fromkeys(collected.remarks)), list(warnings.values()))
