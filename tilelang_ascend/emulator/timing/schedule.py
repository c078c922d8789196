"""When each block of a launch runs."""

from __future__ import annotations

import heapq
from collections import Counter
from typing import Any

import numpy as np

from ...target.costs import Costs
from .pipes import Player, Prices, Recorder, Span, issue_cycles
from .streams import Workload, tally

_MOST_PLAYED = 4  # kinds of block; the others are scaled from these by their busiest unit


class Schedule:
    """Each block starts on the first slot to fall free: a Cube core with its two Vector cores, or
    one Vector core. It takes `restart` cycles to give a slot its next block."""

    def __init__(
        self, workload: Workload, prices: Prices, costs: Costs, resident: int, restart: float = 0
    ) -> None:
        self.prices, self._costs, self._streams = prices, costs, workload.streams
        known: dict[Any, Any] = {}
        self.loads: list[Counter[Any]] = [Counter() for _ in self._streams]
        for load, streams in zip(self.loads, self._streams):
            for stream in streams.values():
                load.update(tally(stream, lambda t: ((t.core, t.unit), prices[id(t)][0]), known))
        kinds = workload.kinds
        self.lengths = self._lengths(one_wave=len(kinds) <= resident)
        known = {}
        for load, streams in zip(self.loads, self._streams):
            for stream in streams.values():
                load.update(tally(stream, lambda t: ((t.core, "S"), issue_cycles(t, costs)), known))
        self.slots: list[list[tuple[int, float]]] = [[] for _ in range(min(resident, len(kinds)))]
        free = [(0.0, slot) for slot in range(len(self.slots))]
        for kind in kinds:
            start, slot = free[0]
            start += restart * bool(self.slots[slot])
            self.slots[slot].append((kind, start))
            heapq.heapreplace(free, (start + self.lengths[kind], slot))
        self.cycles, self.last_slot = max(free, key=lambda end: (end[0], -end[1]))

    def _lengths(self, one_wave: bool) -> list[float]:
        weights = [max(load.values(), default=0) + sum(load.values()) / 8 for load in self.loads]
        played = sorted(range(len(weights)), key=weights.__getitem__)
        if len(played) > _MOST_PLAYED:
            propagate = np.linspace(0, len(played) - 1, _MOST_PLAYED).round().astype(int)
            played = played[-2:] if one_wave else [played[at] for at in propagate]
        lengths = {kind: self._player(kind).cycles() for kind in played}
        known = [0, *(weights[kind] for kind in played)], [0, *lengths.values()]
        return [lengths.get(kind, float(np.interp(w, *known))) for kind, w in enumerate(weights)]

    def _player(self, kind: int) -> Player:
        return Player(self._streams[kind], self.prices, self._costs)

    def spans(self, kind: int, most: int) -> tuple[list[Span], bool]:
        """When a block's first tasks run, about `most` for each core; and whether that is all."""
        recorder = Recorder(self._streams[kind], self.prices, self._costs, most)
        cycles = recorder.cycles()
        scale = 1 if recorder.full else min(1, self.lengths[kind] / max(cycles, 1))
        spans = [
            span._replace(start=span.start * scale, end=span.end * scale) for span in recorder.spans
        ]
        return spans, not recorder.full

    def kinds_by_slot(self) -> list[Counter[int]]:
        return [Counter(kind for kind, _ in blocks) for blocks in self.slots]
