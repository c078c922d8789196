"""Benchmark helpers that give the estimated device time, where a device would be timed."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...errors import TileError
from ...runtime.session import SESSION, record, session

if TYPE_CHECKING:
    from ...emulator.report.report import Report


def _milliseconds(reports: Sequence[Report]) -> float:
    # Torch's own operators run on the host, and we have no estimate for them.
    return 1e3 * sum(report.seconds for report in reports) if reports else math.nan


def estimated_milliseconds(function: Callable[[], object]) -> float:
    """Call `function` once. NaN if it launches no kernel."""
    with record() as reports:
        function()
    return _milliseconds(reports)


def do_bench(
    fn: Callable[[], object], *_: Any, quantiles: Sequence[float] | None = None, **settings: Any
) -> float | list[float]:
    """In milliseconds. An estimate does not vary, so every quantile is the same."""
    estimate = estimated_milliseconds(fn)
    if quantiles is not None and len(quantiles) > 1:
        return [estimate] * len(quantiles)
    return [estimate] if settings.get("return_mode") == "all" else estimate


def do_bench_npu(
    funcs: Callable[[], object] | Sequence[Callable[[], object]], *_: Any, **__: Any
) -> float | list[float]:
    """In milliseconds, for one function or for each of several."""
    if callable(funcs):
        return estimated_milliseconds(funcs)
    return [estimated_milliseconds(function) for function in funcs]


class Event:
    """`torch.npu.Event`: the time between two is the estimate of the launches between them."""

    def __init__(self, *_: Any, **__: Any) -> None:
        self._since: list[Report] | None = None

    def record(self, stream: object = None) -> None:
        self._since = []
        _RECORDED.add(self)
        if _tell_events not in session().listeners:
            SESSION.set(replace(session(), listeners=(*session().listeners, _tell_events)))

    def elapsed_time(self, end_event: Event) -> float:
        if self._since is None or end_event._since is None:
            raise TileError("record both events before asking for the time between them")
        return _milliseconds(self._since[: max(len(self._since) - len(end_event._since), 0)])

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        """Launches have ended by the time that they return."""

    def wait(self, stream: object = None) -> None:
        """As for `synchronize`."""


_RECORDED: weakref.WeakSet[Event] = weakref.WeakSet()


def _tell_events(report: Report) -> None:
    for event in _RECORDED:
        assert event._since is not None
        event._since.append(report)
