"""What surrounds launches: recording their reports, and overriding their checks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..emulator.report.report import Report

LISTENERS: ContextVar[tuple[Callable[[Report], None], ...]] = ContextVar("listeners", default=())
# Set by the command line: "checks", "nan_check", a default "target", and an "on_compile" hook.
OVERRIDES: ContextVar[dict[str, Any] | None] = ContextVar("overrides", default=None)


@contextmanager
def listening(listener: Callable[[Report], None]) -> Iterator[None]:
    token = LISTENERS.set((*LISTENERS.get(), listener))
    try:
        yield
    finally:
        LISTENERS.reset(token)


@contextmanager
def record() -> Iterator[list[Report]]:
    """Collect the `Report` of every launch made inside the `with`."""
    reports: list[Report] = []
    with listening(reports.append):
        yield reports


@contextmanager
def overriding(**values: Any) -> Iterator[None]:
    token = OVERRIDES.set((OVERRIDES.get() or {}) | values)
    try:
        yield
    finally:
        OVERRIDES.reset(token)


def override(name: str, otherwise: Any) -> Any:
    return (OVERRIDES.get() or {}).get(name, otherwise)
