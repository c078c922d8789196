"""The estimated time of one launch: its blocks on the cores, sharing L2 and HBM."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import TileError
from ...ir.core import Op
from ...target.costs import costs_of
from ..launches import Launch
from ..log import CUBE, Chunk
from ..machine import Binding
from . import reuse
from .pipes import Player, Recorder, Span
from .slices import Slices, loaded
from .streams import Workload, logged, surveyed, tally
from .survey import Survey
from .tasks import UNITS, Pricer, Task

_MOST_PLAYED = 4  # kinds of block; the others are scaled from these by their busiest unit


class LaunchTime:
    """Works nothing out until it is asked. `log` is from a run, if there was one that kept it."""

    def __init__(
        self,
        launch: Launch,
        binding: Binding,
        log: Sequence[Chunk] | None,
        with_extents: bool = False,
    ) -> None:
        self.launch, self._binding, self._log = launch, replace(binding, memory=None), log
        self.costs = costs_of(launch.chip)
        self.hertz = launch.chip.megahertz * 1e6
        self._pricer = Pricer(launch.chip, launch.cores, with_extents)

    def with_extents(self) -> LaunchTime:
        return LaunchTime(self.launch, self._binding, self._log, with_extents=True)

    @cached_property
    def slices(self) -> dict[Op, Slices]:
        return {f: Slices(self.launch.module, f) for f in set(self.launch.functions.values())}

    @cached_property
    def steering_load(self) -> Op | None:
        """A load whose value decides what the launch issues."""
        loads = (loaded(self.slices[f].steering) for f in self.launch.functions.values())
        return next(filter(None, loads), None)

    @cached_property
    def surveys(self) -> list[Survey]:
        return [
            Survey(self.launch, self._binding, core, self.slices[function])
            for core, function in self.launch.functions.items()
        ]

    @cached_property
    def workload(self) -> Workload:
        if not self.launch.blocks:
            return Workload()
        if not self.steering_load:
            return surveyed(self.launch, self.surveys, self._pricer)
        if self._log is None:
            raise TileError(
                f"the time of {self.launch.name} depends on its data: this value steers a branch, "
                "a loop or a shape. Run the program and read the report's `seconds`. Very long "
                "runs keep no log to time, so use a smaller input.",
                self.steering_load.loc,
            )
        return logged(self.launch, self._log, self._pricer)

    @cached_property
    def misses(self) -> dict[Task, float]:
        """For each transfer to or from GM, the share of its bytes that goes to HBM."""
        counts, sizes = self.workload.counts, self._binding.sizes
        bursts = {task: task.burst for task in counts if task.burst}
        if not bursts:
            return {}
        touches = (
            reuse.logged_touches(self._log or ())
            if self.steering_load
            else reuse.sampled_touches(self.surveys)
        )
        capacity, moved = self.launch.chip.l2_megabytes << 20, dict.fromkeys(sizes, 0.0)
        rates = reuse.miss_rates(touches, sizes, capacity)
        for task, burst in bursts.items():
            moved[burst.space] += burst.size * counts[task]
        return {
            task: rates.get(
                (task.op, space), reuse.scattered_miss_rate(moved[space], sizes[space], capacity)
            )
            for task, (space, *_) in bursts.items()
        }

    @cached_property
    def memory_seconds(self) -> dict[str, float]:
        """How long HBM and L2 need for their shares of the traffic."""
        hbm = l2 = 0.0
        for task, rate in self.misses.items():
            size = self.workload.counts[task] * (task.burst.size if task.burst else 0)
            hbm, l2 = hbm + size * rate, l2 + size * (1 - rate)
        costs = self.costs
        return {"HBM": hbm / costs.hbm_bytes_per_second, "L2": l2 / costs.l2_bytes_per_second}

    def _sharers(self) -> dict[bool, float]:
        """Among how many cores the memory is shared, for Cube cores and for the others."""
        known: dict[Any, Any] = {}
        sizes = [
            {
                core: tally(stream, lambda t: (0, t.burst.size if t.burst else 0), known)[0]
                for core, stream in streams.items()
            }
            for streams in self.workload.streams
        ]
        found, resident = {}, self.launch.resident
        for is_cube in (True, False):
            cores = [core for core in self.launch.cores if (core == CUBE) == is_cube]
            table = np.array([[size[core] for core in cores] for size in sizes])[
                self.workload.kinds
            ]
            total = float(table.sum())
            found[is_cube] = min(total / float(table.max()), resident * len(cores)) if total else 1
        return found

    def _prices(self, crowding: float) -> dict[int, tuple[float, float]]:
        costs, sharers, prices = self.costs, self._sharers(), {}
        for task in self.workload.counts:
            cycles, latency = task.cycles, task.latency
            if burst := task.burst:
                share = self.hertz * sharers[task.core == CUBE] * crowding
                hit, miss = (
                    burst.size / min(burst.bytes_per_cycle, rate / share)
                    for rate in (costs.l2_bytes_per_second, costs.hbm_bytes_per_second)
                )
                rate = self.misses[task]
                cycles = max(cycles + hit + (miss - hit) * rate, costs.least_transfer_cycles)
                waited = 0 if burst.writes else rate
                latency = costs.l2_latency + (costs.hbm_latency - costs.l2_latency) * waited
            prices[id(task)] = cycles, latency
        return prices

    @cached_property
    def _played(self) -> tuple[Schedule, float]:
        """Loads and stores that overlap can ask more of the memory than it has; then all slow."""
        schedule = Schedule(self, self._prices(1))
        least = sum(self.memory_seconds.values()) * self.hertz
        if least > 1.01 * schedule.cycles:
            schedule = Schedule(self, self._prices(least / schedule.cycles))
        return schedule, max(schedule.cycles, least)

    @property
    def schedule(self) -> Schedule:
        return self._played[0]

    @property
    def start_seconds(self) -> float:
        costs = self.costs
        return (
            costs.cube_launch_seconds if CUBE in self.launch.cores else costs.vector_launch_seconds
        )

    @property
    def seconds(self) -> float:
        return self.start_seconds + self._played[1] / self.hertz if self.launch.blocks else 0.0

    @cached_property
    def busy(self) -> dict[str, float]:
        """The busiest core's seconds in each unit."""
        found = dict.fromkeys(UNITS, 0.0)
        for kinds in self.schedule.kinds_by_slot() if self.launch.blocks else ():
            totals: Counter[Any] = Counter()
            for kind, count in kinds.items():
                totals.update({key: c * count for key, c in self.schedule.loads[kind].items()})
            for (_, unit), cycles in totals.items():
                if unit in found:
                    found[unit] = max(found[unit], cycles / self.hertz)
        return found


class Schedule:
    """Each block starts on the first slot to fall free: a Cube core with its two Vector cores, or
    one Vector core."""

    def __init__(self, time: LaunchTime, prices: dict[int, tuple[float, float]]) -> None:
        self.prices, self._costs, self._streams = prices, time.costs, time.workload.streams
        known: dict[Any, Any] = {}
        self.loads: list[Counter[Any]] = [Counter() for _ in self._streams]
        for load, streams in zip(self.loads, self._streams):
            for stream in streams.values():
                load.update(tally(stream, lambda t: ((t.core, t.unit), prices[id(t)][0]), known))
        resident, kinds = time.launch.resident, time.workload.kinds
        self.lengths = self._lengths(one_wave=len(kinds) <= resident)
        self.slots: list[list[tuple[int, float]]] = [[] for _ in range(min(resident, len(kinds)))]
        free = [(0.0, slot) for slot in range(len(self.slots))]
        for kind in kinds:
            start, slot = free[0]
            self.slots[slot].append((kind, start))
            heapq.heapreplace(free, (start + self.lengths[kind], slot))
        self.cycles, self.last_slot = max(free, key=lambda end: (end[0], -end[1]))

    def _lengths(self, one_wave: bool) -> list[float]:
        weights = [max(load.values(), default=0) + sum(load.values()) / 8 for load in self.loads]
        played = sorted(range(len(weights)), key=weights.__getitem__)
        if len(played) > _MOST_PLAYED:
            spread = np.linspace(0, len(played) - 1, _MOST_PLAYED).round().astype(int)
            played = played[-2:] if one_wave else [played[at] for at in spread]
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
