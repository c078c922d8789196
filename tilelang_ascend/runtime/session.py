"""What surrounds launches: the settings of a command line or a test run, and its listeners."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from ..emulator.report.call import Failure
    from ..emulator.report.report import Report


@dataclass(frozen=True)
class Session:
    """`None` leaves a choice to the launch."""

    target: str | None = None  # for launches that name none
    checks: bool | Literal["warn"] | None = None
    nan_check: bool | None = None
    dialect: str | None = None  # of TileLang
    size_advice: bool = True  # whether an overflow looks for constants that fit
    estimate_only: bool = False  # launches write nothing, and report their estimate
    on_compile: Callable[[Any], None] | None = None  # is given each new `Program`
    on_launch: Callable[[Any, Sequence[Any]], None] | None = None  # a `Program` and its arguments
    # Is given a kernel's name and its constants, and says which to use.
    on_constants: Callable[[str, dict[str, Any]], dict[str, Any]] | None = None
    strict_devices: bool = False  # refuse host tensors, as a device does, rather than warn
    vendor_check: bool = False  # each Triton kernel goes through Huawei's compiler too
    # While a graph is captured, it is given each launch to make, and the arrays that it may write.
    capture: Callable[[Callable[[], object], Sequence[Any]], None] | None = None
    listeners: tuple[Callable[[Report], None], ...] = ()
    on_failure: Callable[[Failure], None] | None = None  # is told of each launch that raises


_defaults = Session()
SESSION: ContextVar[Session] = ContextVar("session")


def session() -> Session:
    return SESSION.get(_defaults)


def set_defaults(**changes: Any) -> None:
    """For the rest of the process, in every thread."""
    global _defaults
    _defaults = replace(_defaults, **changes)
    if SESSION.get(None):
        SESSION.set(replace(session(), **changes))


def default_target() -> str:
    return session().target or "a2"


@contextmanager
def overriding(**changes: Any) -> Iterator[None]:
    token = SESSION.set(replace(session(), **changes))
    try:
        yield
    finally:
        SESSION.reset(token)


def listening(listener: Callable[[Report], None]) -> AbstractContextManager[None]:
    return overriding(listeners=(*session().listeners, listener))


@contextmanager
def record() -> Iterator[list[Report]]:
    """Collect the `Report` of every launch made inside the `with`."""
    reports: list[Report] = []
    with listening(reports.append):
        yield reports
