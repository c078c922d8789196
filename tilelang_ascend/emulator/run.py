"""Runs a launch with its checks.

A launch that reads no scalar from memory does the same thing whatever the data, so its checks
hold for every later run with the same scalar arguments. Such runs replay its log.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import CheckError, TileError
from .checks.findings import Findings
from .checks.races import RaceFinder
from .launches import Launch
from .log import Chunk
from .machine import Binding, Machine, Settings, Stuck
from .memory import Memories
from .traffic import Traffic

_MOST_KEPT_EVENTS = 400_000


@dataclass
class Outcome:
    """`log` is `None` where it was too long to keep."""

    traffic: Traffic = field(default_factory=Traffic)
    log: list[Chunk] | None = field(default_factory=list)
    findings: list[CheckError] = field(default_factory=list)
    printed: list[str] = field(default_factory=list)
    repeatable: bool = False
    reads_unwritten: bool = False


def run(
    launch: Launch,
    binding: Binding,
    settings: Settings,
    written: set[int],
    restore: Callable[[], None],
) -> Outcome:
    """`restore` puts the arguments back as they were, for a second attempt."""
    try:
        outcome = _attempt(launch, binding, settings, written)
    except _Again as again:
        restore()
        return run(launch, binding, again.settings, written, restore)
    return outcome


class _Again(Exception):
    def __init__(self, settings: Settings, **changes: object) -> None:
        mode = "warn" if settings.findings.lenient else settings.findings.enabled
        self.settings = replace(settings, findings=Findings(mode), printed=[], **changes)  # type: ignore[arg-type]


def _attempt(launch: Launch, binding: Binding, settings: Settings, written: set[int]) -> Outcome:
    machine, outcome, findings = Machine(launch, binding, settings), Outcome(), settings.findings
    races = RaceFinder(launch.chip, findings, binding.names, written, binding.temporary)
    can_mark, kept = binding.memory is not None and not settings.marks, 0
    try:
        for chunk in machine.chunks():
            outcome.traffic.add(chunk)
            kept += len(chunk.events)
            outcome.log = (
                [*outcome.log, chunk]
                if outcome.log is not None and kept <= _MOST_KEPT_EVENTS
                else None
            )
            if findings.enabled:
                races.add(chunk)
    except TileError as error:
        if isinstance(error, Stuck) and min(settings.batch, machine.lanes) > 1:
            raise _Again(settings, batch=1) from None
        if findings.enabled and not machine.chunk.finished and not isinstance(error, Stuck):
            races.add(machine.chunk)  # an earlier race or unwritten byte may be the cause
            if races.reads_unwritten and can_mark:
                raise _Again(settings, marks=True) from None
        raise
    if findings.enabled:
        races.finish()
    if races.reads_unwritten and can_mark:
        raise _Again(settings, marks=True)
    outcome.findings, outcome.printed, outcome.reads_unwritten = (
        findings.kept,
        settings.printed,
        settings.marks,
    )
    outcome.repeatable = (
        not (machine.read_scalars or settings.marks or settings.nan_check)
        and outcome.log is not None
    )
    return outcome


def replay(launch: Launch, binding: Binding, earlier: Outcome) -> Outcome:
    """Run again what `earlier` logged, on other data."""
    assert earlier.log is not None and binding.memory is not None
    machine = Machine(launch, binding, Settings(Findings(False)))
    sizes = {memory: -(-peak // 64) * 64 for memory, peak in earlier.traffic.peaks.items()}
    machine.memories = Memories(
        binding.memory, {**dict.fromkeys(launch.chip.capacity, 0), **sizes}, machine.lanes
    )
    with np.errstate(all="ignore"):
        for chunk in earlier.log:
            for event in chunk.events:
                if event.instruction.compute:
                    machine.perform(event)
    return replace(earlier, printed=machine.settings.printed)
