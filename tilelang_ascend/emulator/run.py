"""Runs a launch with its checks.

The checks depend on addresses, flags and branches, not on data. So they hold for every later run
with the same scalar arguments, as long as each scalar that it loads has the same value too. Such
a run only repeats the NumPy calls of the first.
"""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._cpython import heavy
from ..errors import CheckError, DeviceWarning, TileError
from ..ir.numerics import Array
from .checks.accuracy import inexact_instructions, watching_subnormals
from .checks.cache_lines import CacheLines
from .checks.findings import Findings
from .checks.races import RaceFinder, SharedWorkspace
from .checks.stores import NeedsValues, Stores
from .checks.unwritten import Unwritten
from .executable import Executable
from .interpreter import Machine, Stuck, lanes_of
from .machine.log import Segment
from .machine.memory import Memories
from .machine.progress import Progress
from .machine.state import Binding, Settings
from .machine.tails import KeptChunk
from .machine.traffic import Traffic
from .replay.forwarding import Diverged
from .replay.tape import Script
from .timing.slices import Slices, loaded

MOST_KEPT_EVENTS = 400_000


@dataclass
class Outcome:
    """`log` is `None` where it was too long to keep. `script` moves the data again: for any data
    if `repeatable`, and otherwise until a loaded scalar differs. `blank` is as in `Settings`,
    afterwards. `needs` has the settings that a first attempt showed to be needed."""

    traffic: Traffic = field(default_factory=Traffic)
    log: list[KeptChunk] | None = field(default_factory=list)
    findings: list[CheckError] = field(default_factory=list)
    caveats: list[DeviceWarning] = field(default_factory=list)  # they hold for a replay too
    flushed: list[DeviceWarning] = field(default_factory=list)  # about this run's data
    printed: list[str] = field(default_factory=list)
    repeatable: bool = False
    blank: Mapping[int, Array] = field(default_factory=dict)
    needs: dict[str, Any] = field(default_factory=dict)
    script: Script | None = None

    @property
    def warnings(self) -> list[DeviceWarning]:
        return self.caveats + self.flushed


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
    _keep_freed_memory()
    if earlier and earlier.script:
        try:
            return replay(launch, binding, earlier)
        except Diverged:
            restore()
    with _without_garbage_collection(), watching_subnormals() as flushed:
        outcome, findings = _checked(launch, binding, settings, written, restore, earlier)
        if settings.nan_check:  # afterwards, since a NaN that a race made is not the news
            restore()
            last = replace(settings, findings=findings, batch=outcome.needs["batch"], printed=[])
            findings.enabled = False  # only the NaN check still adds to them
            machine = Machine(launch, binding, last, written)
            with machine.progress:
                machine.run(lambda segment: True)
            outcome.findings, outcome.script, outcome.repeatable = findings.kept, None, False
    return replace(outcome, flushed=list(flushed.values()))


@functools.cache
def _keep_freed_memory() -> None:
    """glibc gives the heap's top back once it exceeds twice the largest block freed so far, up to
    32 MB. With only tiles to go by, it would do so after each launch, and fault it in anew."""
    np.empty(30 * 2**20, np.uint8)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A run makes many small objects and no cycles, so looking for those would only cost time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _ReadsUnwritten(Exception):
    """Whether that is a fault takes a run that follows those bytes."""


@heavy
def _checked(
    launch: Executable,
    binding: Binding,
    settings: Settings,
    written: set[int],
    restore: Callable[[], None],
    earlier: Outcome | None,
) -> tuple[Outcome, Findings]:
    """Starts with the quickest way to run, and starts again where that cannot give a verdict."""
    needs = dict(earlier.needs) if earlier else {"batch": settings.batch}
    mode = "warn" if settings.findings.lenient else settings.findings.enabled
    while True:
        own = replace(settings, findings=Findings(mode), nan_check=None, printed=[], **needs)
        own.stores = Stores() if own.stores else None
        machine = Machine(launch, binding, own, written)
        try:
            with machine.progress:
                return replace(_Attempt(machine).run(), needs=needs), own.findings
        except TileError as error:
            if not isinstance(error, Stuck) or min(own.batch, machine.lanes) == 1:
                settings.findings.adopt(own.findings)  # a report of the failure lists them
                raise
            needs["batch"] = 1
        except _ReadsUnwritten:
            needs["marks"] = True
        except NeedsValues:
            needs["stores"] = True
        except SharedWorkspace:
            needs["shared_workspace"] = True
        restore()


class _Attempt:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.outcome, self.findings = machine, Outcome(), machine.settings.findings
        slices = dict.fromkeys(machine.binding.temporary, machine.launch.workspace_bytes)
        self.races = RaceFinder(machine.launch, machine.settings, machine.catalogue, slices)
        self.lines = CacheLines(machine.launch, machine.binding, self.findings)

    def run(self) -> Outcome:
        machine, outcome, findings = self.machine, self.outcome, self.findings
        for warning in inexact_instructions(machine.launch):
            findings.warn(warning, "inexact")
        try:
            machine.run(self._read)
        except TileError as error:
            if findings.enabled and not isinstance(error, Stuck):
                machine.pass_on_log(last=True)  # an earlier race or unwritten byte may be the cause
                self._require_marks()
            raise
        if findings.enabled:
            self.races.finish()
            self.lines.finish()
            self._require_marks()
        outcome.findings, outcome.caveats = findings.kept, findings.warnings
        marks, outcome.printed = machine.marks, machine.settings.printed
        outcome.blank = marks.blank() if isinstance(marks, Unwritten) else self.races.blank
        # That stores were equal says nothing about other data.
        outcome.script = None if machine.settings.stores else machine.tape.script()
        guarded = machine.forwarder is None or machine.forwarder.guarded
        outcome.repeatable = outcome.script is not None and not guarded
        return outcome

    def _read(self, segment: Segment) -> bool:
        if self.findings.enabled and not self.races.add(segment):
            return False
        if not segment.last:
            self._require_marks()
        if self.findings.enabled:
            self.lines.add(segment)
        self.outcome.traffic.add(segment)
        self._keep(segment)
        return True

    def _require_marks(self) -> None:
        if self.races.reads_unwritten and not self.machine.marks:
            raise _ReadsUnwritten

    def _keep(self, segment: Segment) -> None:
        log, chunk = self.outcome.log, segment.chunk
        if log is None:
            return
        overflows = segment.first <= MOST_KEPT_EVENTS < segment.first + len(segment.events)
        if overflows and not self._is_steered():
            self.outcome.log = None
            return
        if not log or log[-1].first != chunk.first:
            log.append(KeptChunk(chunk))
        log[-1].logged += segment.events

    def _is_steered(self) -> bool:
        """Whether data decides what the launch issues. Its time then comes from its log."""
        launch = self.machine.launch
        functions = set(launch.functions.values())
        return any(loaded(Slices(launch.module, function).steering) for function in functions)


def replay(launch: Executable, binding: Binding, earlier: Outcome) -> Outcome:
    """Move the data as `earlier` did."""
    assert earlier.script and binding.memory is not None
    memories = Memories(binding.memory, launch.chip.capacity, lanes_of(launch))
    with (
        np.errstate(all="ignore"),
        _without_garbage_collection(),
        Progress(launch.name) as progress,
        watching_subnormals() as flushed,
    ):
        earlier.script.play(memories, progress)
    return (
        replace(earlier, flushed=list(flushed.values())) if flushed or earlier.flushed else earlier
    )
