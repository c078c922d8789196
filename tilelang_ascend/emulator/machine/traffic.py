"""Counts what a log moved, and how much memory it used."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from .log import Chunk, Event
from .refs import Access, Matrix, memory_name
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

    def add(self, chunk: Chunk) -> None:
        for event in chunk.events:
            for path, size, count in moved_by(event):
                self.bytes[path] += size * event.lanes.count
                self.transfers[path] += count * event.lanes.count
            for operand in (*event.ins, *event.outs) if event.instruction.bind else ():
                if isinstance(operand, Access | Matrix) and isinstance(operand.space, str):
                    memory = memory_name(operand.space)
                    for part in operand.parts if operand.count else ():
                        start = part.start if type(part.start) is int else int(np.max(part.start))
                        self.peaks[memory] = max(self.peaks[memory], start + part.reach()[1])

    def merge(self, other: Traffic) -> None:
        self.bytes += other.bytes
        self.transfers += other.transfers
        self.peaks |= other.peaks
