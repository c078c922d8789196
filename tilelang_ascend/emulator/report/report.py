"""What a launch moved and used, and how long it is estimated to take."""

from __future__ import annotations

import copy
import os
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ...errors import CheckError, DeviceWarning, TileError, entry_point
from ...ir.types import ON_CHIP
from ...target.chips import Chip
from ..executable import Executable
from ..machine.traffic import Traffic
from ..run import Outcome
from ..timing.bottleneck import bottleneck, duration, start_seconds
from ..timing.launch import LaunchTime
from ..timing.tasks import UNITS
from ..timing.trust import trust
from .advice import advice_for
from .call import Call
from .files import save
from .lines import lines_of
from .overview import Entry, spelled_problem
from .page import framed, page
from .trace import trace

FORMAT_VERSION = 1
_MEMORIES = ("GM", "L1", "L0A", "L0B", "L0C", "UB", "REG")


def _memory(name: Any) -> str:
    name = str(getattr(name, "name", name)).upper()
    if name not in _MEMORIES:
        raise TileError(f"{name!r} is not a memory; use one of {', '.join(_MEMORIES)}")
    return str(name)


def _unit(name: Any) -> str:
    if str(name).upper() not in UNITS:
        raise TileError(f"{name!r} is not a unit; use one of {', '.join(UNITS)}")
    return str(name).upper()


class Report:
    """The result of a launch. Print it, or ask it for figures."""

    def __init__(
        self,
        name: str,
        chip: Chip,
        runs: Sequence[tuple[Executable, Outcome]],
        times: Sequence[LaunchTime],
        call: Call,
        warnings: Sequence[DeviceWarning] = (),
    ) -> None:
        self._call = call
        self._warnings = [*warnings, *(w for _, outcome in runs for w in outcome.warnings)]
        self._name, self._chip, self._runs, self._times = name, chip, runs, times
        self._traffic = Traffic()
        for _, outcome in runs:
            self._traffic.merge(outcome.traffic)

    @property
    def name(self) -> str:
        """The kernel's name."""
        return self._name

    @property
    def findings(self) -> list[CheckError]:
        """What the checks found under `checks="warn"`."""
        return [finding for _, outcome in self._runs for finding in outcome.findings]

    @property
    def warnings(self) -> list[DeviceWarning]:
        """Where the result here is right, but a device or its toolchain may differ."""
        return list(self._warnings)

    def bytes(self, source: Any, destination: Any) -> int:
        """Payload bytes, without padding, moved along a path by all blocks."""
        return self._traffic.bytes[_memory(source), _memory(destination)]

    def transfers(self, source: Any, destination: Any) -> int:
        """How many transfers all blocks made along a path."""
        return self._traffic.transfers[_memory(source), _memory(destination)]

    def peak(self, memory: Any) -> int:
        """The highest byte used on one core; for GM, the workspace of one block."""
        if _memory(memory) == "GM":
            return max((launch.workspace_bytes for launch, _ in self._runs), default=0)
        return self._traffic.peaks[_memory(memory)]

    @property
    @entry_point
    def seconds(self) -> float:
        """The estimated time on the device, from a model: nothing is measured."""
        return sum((time.seconds for time in self._times), 0.0)

    @entry_point
    def busy(self, unit: str) -> float:
        """The estimated seconds that the busiest core spends in a unit, such as "M" or "MTE2"."""
        unit = _unit(unit)
        return sum((time.busy[unit] for time in self._times), 0.0)

    def _estimate(self) -> dict[str, Any]:
        """A run that went on after a warning may have no time."""
        try:
            limit, sentence = bottleneck(self._times)
        except TileError as error:
            reason = str(error).partition("\n")[0]
            return {"seconds": None, "busy": {}, "limit": None, "bottleneck": f"No time: {reason}"}
        busy = {unit: self.busy(unit) for unit in UNITS}
        return {"seconds": self.seconds, "busy": busy, "limit": limit, "bottleneck": sentence}

    def _paths(self) -> list[tuple[str, str]]:
        return sorted(self._traffic.bytes, key=lambda path: [_MEMORIES.index(end) for end in path])

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON-ready data."""
        summary = self._summary()
        lines = [line.to_dict() for line in lines_of(self._times)] if summary["seconds"] else []
        advice = self._advice(summary["seconds"])
        return {**summary, "lines": lines, "advice": advice, "trust": self._trust(summary)}

    def _trust(self, estimate: dict[str, Any]) -> dict[str, Any] | None:
        return trust(self._times) if estimate["seconds"] else None

    def _advice(self, seconds: float | None) -> list[dict[str, Any]]:
        return (
            [advice.to_dict(seconds) for advice in advice_for(self._times, self._call)]
            if seconds
            else []
        )

    def _summary(self) -> dict[str, Any]:
        """The part of `to_dict` that is quick to make."""
        return {
            "format": FORMAT_VERSION,
            "kernel": self._name,
            "target": self._chip.name,
            **self._call.to_dict(),
            "launches": [
                {"name": launch.name, "blocks": launch.blocks} for launch, _ in self._runs
            ],
            "paths": [
                {
                    "source": a,
                    "destination": b,
                    "bytes": self.bytes(a, b),
                    "transfers": self.transfers(a, b),
                }
                for a, b in self._paths()
            ],
            "peak": {memory: self.peak(memory) for memory in ("GM", *ON_CHIP)},
            **self._estimate(),
            "start_seconds": start_seconds(self._times),
            "findings": [spelled_problem(finding) for finding in self.findings],
            "warnings": [spelled_problem(warning) for warning in self.warnings],
        }

    @entry_point
    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the estimated timeline for ui.perfetto.dev, with a lane for each core and pipe."""
        save(path, trace(self._times))

    @entry_point
    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page: findings, advice, source, timeline, buffers, traffic."""
        save(path, page([self._entry()]))

    def _entry(self) -> Entry:
        summary = self._summary()
        return Entry({**summary, "trust": self._trust(summary)}, self._times, self._call)

    def __str__(self) -> str:
        blocks = " + ".join(f"{launch.blocks:,}" for launch, _ in self._runs)
        lines = [
            f"{self._name} on {self._chip.name} (emulated), {blocks} block{'s' * (blocks != '1')}"
        ]
        lines.append(f"  {'path':<12}{'bytes':>16}{'transfers':>12}")
        for a, b in self._paths():
            lines.append(f"  {f'{a} -> {b}':<12}{self.bytes(a, b):>16,}{self.transfers(a, b):>12,}")
        lines.append(f"  {'memory':<12}{'peak bytes':>16}{'of capacity':>12}")
        for memory in filter(self.peak, ON_CHIP):
            share = self.peak(memory) / self._chip.capacity[memory]
            lines.append(f"  {memory:<12}{self.peak(memory):>16,}{share:>12.0%}")
        if self.peak("GM"):
            lines.append(f"  {'workspace':<12}{self.peak('GM'):>16,}")
        estimate = self._estimate()
        if seconds := estimate["seconds"]:
            lines.append(f"  {'unit':<12}{'busy (estimate)':>16}{'of the time':>12}")
            for unit, busy in {"start-up": start_seconds(self._times), **estimate["busy"]}.items():
                lines += [f"  {unit:<12}{duration(busy):>16}{busy / seconds:>12.0%}"] * bool(busy)
            lines.append(f"  {'estimated time':<14}{duration(seconds):>14}")
        if found := self._trust(estimate):
            lines.append(f"  {found['text']}")
        lines.append(f"  {estimate['bottleneck']}")
        for advice in self._advice(seconds):
            lines.append(
                f"  - {os.path.basename(advice['file'])}:{advice['line']}: {advice['message']}"
            )
        lines += [f"{type(found).__name__}: {found}" for found in (*self.findings, *self.warnings)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Detached, (_Contents.of(self),)

    def _repr_html_(self) -> str:
        return framed(page([self._entry()]))


class _Contents(NamedTuple):
    """All that a report can tell, as plain data. The two files are compressed."""

    figures: dict[str, Any]
    text: str
    traffic: Traffic
    findings: list[CheckError]
    warnings: list[DeviceWarning]
    page: bytes
    trace: bytes

    @staticmethod
    def of(report: Report) -> _Contents:
        figures = report.to_dict()
        # Trying other tile sizes would compile again, which is too slow for a pool's every result.
        entry = Entry(report._summary(), report._times, replace(report._call, trials=tuple))
        files = page([entry]), trace(report._times if figures["seconds"] else ())
        packed = (zlib.compress(text.encode(errors="replace"), 1) for text in files)
        return _Contents(
            figures, str(report), report._traffic, report.findings, report.warnings, *packed
        )


class _Detached(Report):
    """A report that was pickled. The program and its log stay behind, so it holds the answers."""

    def __init__(self, contents: _Contents) -> None:
        self._contents, self._figures = contents, contents.figures
        self._name, self._traffic = contents.figures["kernel"], contents.traffic

    def __reduce__(self) -> tuple[Any, ...]:
        return _Detached, (self._contents,)

    @property
    def findings(self) -> list[CheckError]:
        return list(self._contents.findings)

    @property
    def warnings(self) -> list[DeviceWarning]:
        return list(self._contents.warnings)

    def peak(self, memory: Any) -> int:
        return self._figures["peak"]["GM"] if _memory(memory) == "GM" else super().peak(memory)

    @property
    def seconds(self) -> float:
        if self._figures["seconds"] is None:
            raise TileError(self._figures["bottleneck"])
        return float(self._figures["seconds"])

    def busy(self, unit: str) -> float:
        return float(self.seconds and self._figures["busy"][_unit(unit)])

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._figures)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        save(path, zlib.decompress(self._contents.trace).decode())

    def save_html(self, path: str | os.PathLike[str]) -> None:
        save(path, zlib.decompress(self._contents.page).decode())

    def __str__(self) -> str:
        return self._contents.text

    def _repr_html_(self) -> str:
        return framed(zlib.decompress(self._contents.page).decode())
