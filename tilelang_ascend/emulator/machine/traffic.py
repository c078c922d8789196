"""Counts what a log moved, and how much memory it used."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .forms import Form
from .log import Event, Segment
from .refs import Space, memory_name
from .work import CostedInstruction, Path


def moved_by(event: Event) -> list[tuple[Path, int, int]]:
    """The payload bytes and the transfers of one lane of `event`, by path."""
    if isinstance(event.instruction, CostedInstruction):
        return list(event.instruction.work(event).moved)
    if not event.instruction.transfer:
        return []
    source = memory_name(event.ins[0].space)
    return [
        ((source, memory_name(x.space)), -(-x.count * x.element.bits // 8), 1)
        for x in event.outs
        if x.count
    ]


@dataclass
class Traffic:
    bytes: Counter[Path] = field(default_factory=Counter)
    transfers: Counter[Path] = field(default_factory=Counter)
    peaks: Counter[str] = field(default_factory=Counter)

    def add(self, segment: Segment) -> None:
        runs: dict[Form, list[Any]] = {}  # an example of each form, and how many lanes ran it
        for event, times in zip(segment.distinct, np.bincount(segment.order).tolist()):
            if event.tails:
                self._add_masked(event)
            elif event.form:
                runs.setdefault(event.form, [event, 0])[1] += times * event.lanes.count
                for part, start in zip(event.form.free, event.starts):
                    if type(part.space) is str:
                        self._reach(part.space, int(start.max()) + part.high)
        for form, (event, lanes) in runs.items():
            for path, size, count in moved_by(event):
                self.bytes[path] += size * lanes
                self.transfers[path] += count * lanes
            for part in form.parts:
                if part.start is not None:
                    self._reach(part.space, part.start + part.high)

    def _add_masked(self, event: Event) -> None:
        assert event.form and event.tails
        lengths, longest, axes = event.tails
        for (path, size, count), axis in zip(moved_by(event), axes[len(event.ins) :]):
            self.bytes[path] += (
                size * len(lengths) if axis is None else size // longest * sum(lengths)
            )
            self.transfers[path] += count * len(lengths)
        starts = iter(event.starts)
        for part in event.form.parts:
            start, axis = next(starts) if part.start is None else part.start, axes[part.operand]
            if type(part.space) is str and part.start is None:
                _, strides, bits, _ = part.pattern
                pitch = 0 if axis is None else strides[axis] * bits // 8
                start = int((start - pitch * (longest - np.array(lengths))).max())
            if type(part.space) is str:
                self._reach(part.space, start + part.high)

    def _reach(self, space: Space, end: int) -> None:
        memory = memory_name(space)
        self.peaks[memory] = max(self.peaks[memory], end)

    def merge(self, other: Traffic) -> None:
        self.bytes += other.bytes
        self.transfers += other.transfers
        self.peaks |= other.peaks
