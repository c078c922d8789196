"""The estimated time of one launch: its blocks on the cores, sharing L2 and HBM."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import NeedsData
from ...ir.core import Op
from ...target.costs import costs_of
from ...target.launch import CUBE, SECOND_VECTOR, VECTOR
from ..executable import Executable
from ..machine.log import Chunk
from ..machine.state import Binding
from . import reuse
from .schedule import Schedule
from .slices import Slices, loaded
from .streams import Workload, logged, surveyed, tally
from .survey import Survey
from .tasks import UNITS, CostModel, Task

_MOST_CROWDING, _CROWDING_STEPS, _CLOSE = 3, 3, 0.98


class LaunchTime:
    """Works nothing out until it is asked. `log` is from a run, if there was one that kept it."""

    def __init__(
        self,
        launch: Executable,
        binding: Binding,
        log: Sequence[Chunk] | None,
        with_extents: bool = False,
        scattered: frozenset[Op] = frozenset(),
    ) -> None:
        self._scattered = scattered  # transfers whose true addresses the log does not have
        self.launch, self._binding, self._log = launch, replace(binding, memory=None), log
        self.costs = costs_of(launch.chip)
        self.hertz = launch.chip.megahertz * 1e6
        self._cost_model = CostModel(launch, with_extents)

    def with_extents(self) -> LaunchTime:
        return LaunchTime(self.launch, self._binding, self._log, True, self._scattered)

    def edited(
        self, change: Callable[[Task], Task | None], first: Sequence[Task] = ()
    ) -> LaunchTime:
        """The launch as it would be with each task changed or dropped, and `first` issued first."""
        other = LaunchTime(self.launch, self._binding, self._log)
        changed = {id(task): change(task) for task in self.workload.counts}
        other.workload = self.workload.edited(changed, first)
        other._reuse = self._reuse
        other.misses = {
            new: rate for task, rate in self.misses.items() if (new := changed[id(task)])
        }
        return other

    @property
    def array_bytes(self) -> dict[int, tuple[str, int]]:
        """The name and size of each array but the workspace, by its position."""
        binding = self._binding
        lasting = binding.sizes.keys() - binding.temporary
        return {at: (binding.names[at], binding.sizes[at]) for at in lasting}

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
            return surveyed(self.launch, self.surveys, self._cost_model)
        if self._log is None:
            raise NeedsData(
                f"the time of {self.launch.name} depends on its data: this value steers a branch, "
                "a loop or a shape. Run the program and read the report's `seconds`.",
                self.steering_load.loc,
            )
        return logged(self.launch, self._log, self._cost_model)

    @cached_property
    def _reuse(self) -> tuple[reuse.Misses, reuse.Misses]:
        """The share of bytes that miss L2; and of reads that wait for HBM, where that differs."""
        bursts = [(task, task.burst) for task in self.workload.counts if task.burst]
        if not bursts:
            return {}, {}
        touches = (
            [t for t in reuse.logged_touches(self._log or ()) if t.op not in self._scattered]
            if self.steering_load
            else reuse.sampled_touches(self.surveys)
        )
        capacity, line = self.launch.chip.l2_megabytes << 20, self.costs.line_bytes
        differ = {
            (task.op, burst.space)
            for task, burst in bursts
            if not burst.writes and burst.space not in self._binding.temporary
            if burst.run < line or task.core == SECOND_VECTOR
        }
        waits = reuse.miss_rates(reuse.by_lines(touches, line), {}, capacity) if differ else {}
        stores = {(task.op, burst.space) for task, burst in bursts if burst.writes}
        rates = reuse.miss_rates(touches, self._binding.sizes, capacity, stores)
        return rates, {read: share for read, share in waits.items() if read in differ}

    @cached_property
    def misses(self) -> dict[Task, float]:
        """For each transfer to or from GM, the share of its bytes that goes to HBM."""
        counts, sizes, (rates, _) = self.workload.counts, self._binding.sizes, self._reuse
        bursts = {task: task.burst for task in counts if task.burst}
        capacity, moved = self.launch.chip.l2_megabytes << 20, dict.fromkeys(sizes, 0.0)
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

    @cached_property
    def resident(self) -> int:
        """How many blocks run at once. A block that leaves all its work to one Vector core keeps
        only that core."""
        tasks = self.workload.counts
        alone = {task.core for task in tasks if task.kind not in ("set", "wait", "barrier")}
        return self.launch.chip.vector_cores if alone == {VECTOR} else self.launch.resident

    @cached_property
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
        found, resident = {}, self.resident
        for is_cube in (True, False):
            cores = [core for core in self.launch.cores if (core == CUBE) == is_cube]
            table = np.array([[size[core] for core in cores] for size in sizes])[
                self.workload.kinds
            ]
            total = float(table.sum())
            found[is_cube] = min(total / float(table.max()), resident * len(cores)) if total else 1
        return found

    def _prices(self, crowding: float) -> dict[int, tuple[float, float]]:
        costs, sharers, prices = self.costs, self._sharers, {}
        (_, waits), memory = self._reuse, self.memory_seconds
        # A store ends in L2, which writes back while it serves hits. Only the rest waits for HBM.
        written_through = memory["HBM"] / (sum(memory.values()) or 1)
        for task in self.workload.counts:
            cycles, latency = task.cycles, task.latency
            if burst := task.burst:
                share = self.hertz * sharers[task.core == CUBE] * crowding
                hit, miss = (
                    burst.size / min(burst.bytes_per_cycle, rate / share)
                    for rate in (costs.l2_bytes_per_second, costs.hbm_bytes_per_second)
                )
                rate = self.misses[task] * (written_through if burst.writes else 1)
                cycles = max(cycles + hit + (miss - hit) * rate, costs.least_transfer_cycles)
                waited = 0 if burst.writes else waits.get((task.op, burst.space), rate)
                latency = costs.l2_latency + (costs.hbm_latency - costs.l2_latency) * waited
            prices[id(task)] = cycles, latency
        return prices

    def _scheduled(self, crowding: float) -> Schedule:
        restart = self.costs.block_seconds * self.hertz
        return Schedule(self.workload, self._prices(crowding), self.costs, self.resident, restart)

    @cached_property
    def _uncrowded(self) -> Schedule:
        return self._scheduled(1)

    @cached_property
    def _cycles(self) -> float:
        """Loads and stores that overlap can ask more of the memory than it has."""
        return max(self._uncrowded.cycles, sum(self.memory_seconds.values()) * self.hertz)

    @cached_property
    def schedule(self) -> Schedule:
        """Where the memory sets the time, its transfers are slowed until they fill that time."""
        best, low = self._uncrowded, 1.0
        if best.cycles >= _CLOSE * self._cycles:
            return best
        high = _MOST_CROWDING * self._cycles / best.cycles
        slowest = self._scheduled(high)
        if slowest.cycles <= self._cycles:
            return slowest
        for _ in range(_CROWDING_STEPS):
            low += (high - low) * (self._cycles - best.cycles) / (slowest.cycles - best.cycles)
            best = self._scheduled(low)
            if best.cycles >= _CLOSE * self._cycles:
                break
        return best

    @property
    def start_seconds(self) -> float:
        costs = self.costs
        return (
            costs.cube_launch_seconds if CUBE in self.launch.cores else costs.vector_launch_seconds
        )

    @property
    def seconds(self) -> float:
        return self.start_seconds + self._cycles / self.hertz if self.launch.blocks else 0.0

    @cached_property
    def guessed_seconds(self) -> float:
        """How much sooner the launch would end if all that is only guessed took no time."""
        sure = self.edited(lambda t: t._replace(delay=0, cycles=0 if t.guessed else t.cycles))
        sure.costs = self.costs.without_guesses()
        return max(self.seconds - sure.seconds, 0)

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
