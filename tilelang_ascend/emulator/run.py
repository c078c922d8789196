"""Runs a launch with its checks.

The checks depend on addresses, flags and branches, not on data. So they hold for every later run
with the same scalar arguments, as long as each scalar that it loads has the same value too. Such
a run only repeats the NumPy calls of the first.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import CheckError, DeviceWarning, TileError
from .checks.findings import Findings
from .checks.races import RaceFinder
from .executable import Executable
from .interpreter import Machine, Stuck, lanes_of
from .machine.log import Chunk
from .machine.memory import Memories
from .machine.progress import Progress
from .machine.state import Binding, Settings
from .machine.traffic import Traffic
from .replay.forwarding import Diverged
from .replay.tape import Script

_MOST_KEPT_EVENTS = 400_000


@dataclass
class Outcome:
    """`log` is `None` where it was too long to keep. `script` moves the data again: for any data
    if `repeatable`, and otherwise until a loaded scalar differs."""

    traffic: Traffic = field(default_factory=Traffic)
    log: list[Chunk] | None = field(default_factory=list)
    findings: list[CheckError] = field(default_factory=list)
    warnings: list[DeviceWarning] = field(default_factory=list)
    printed: list[str] = field(default_factory=list)
    repeatable: bool = False
    reads_unwritten: bool = False
    script: Script | None = None


def run(
    launch: Executable,
    binding: Binding,
    settings: Settings,
    written: set[int],
    restore: Callable[[], None],
    earlier: Outcome | None = None,
) -> Outcome:
    """`restore` puts the arguments back as they were, for a second attempt. `earlier` is a run
    with the same scalar arguments and settings."""
    if earlier and earlier.script:
        try:
            return replay(launch, binding, earlier)
        except Diverged:
            restore()
    while True:
        try:
            return _attempt(launch, binding, settings, written)
        except _Again as again:
            settings = again.settings
        restore()


class _Again(Exception):
    def __init__(self, settings: Settings, **changes: object) -> None:
        mode = "warn" if settings.findings.lenient else settings.findings.enabled
        self.settings = replace(settings, findings=Findings(mode), printed=[], **changes)  # type: ignore[arg-type]


def _attempt(
    launch: Executable, binding: Binding, settings: Settings, written: set[int]
) -> Outcome:
    machine = Machine(launch, binding, settings, written)
    with machine.progress:
        return _checked_run(machine, written)


def _checked_run(machine: Machine, written: set[int]) -> Outcome:
    launch, binding, settings = machine.launch, machine.binding, machine.settings
    outcome, findings = Outcome(), settings.findings
    races = RaceFinder(launch.chip, findings, binding.names, written, binding.temporary)
    can_mark, kept = binding.memory is not None and not settings.marks, 0
    try:
        for chunk in machine.chunks():
            outcome.traffic.add(chunk)
            kept += len(chunk.events)
            if outcome.log is not None and (kept <= _MOST_KEPT_EVENTS or machine.read_scalars):
                outcome.log.append(chunk)
            else:
                outcome.log = None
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
    outcome.findings, outcome.warnings = findings.kept, findings.warnings
    outcome.printed, outcome.reads_unwritten = settings.printed, settings.marks
    outcome.script = machine.tape.script()
    guarded = machine.forwarder is None or machine.forwarder.guarded
    outcome.repeatable = outcome.script is not None and not guarded
    return outcome


def replay(launch: Executable, binding: Binding, earlier: Outcome) -> Outcome:
    """Move the data as `earlier` did."""
    assert earlier.script and binding.memory is not None
    memories = Memories(binding.memory, launch.chip.capacity, lanes_of(launch))
    with np.errstate(all="ignore"), Progress(launch.name) as progress:
        earlier.script.play(memories, progress)
    return earlier
