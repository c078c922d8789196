"""Plays one block's streams on its cores' pipes.

The scalar unit issues in order into a queue for each pipe. A pipe starts its instructions in order,
and may start one while the last one's result is still on its way. When a loop has settled into a
rhythm, the rest of it is skipped by moving the clocks on.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...errors import SyncError
from ...target.costs import Costs
from .tasks import UNITS, Repeat, Task

Prices = Mapping[int, tuple[float, float]]  # cycles and latency, by the identity of a task
_PIPES = {unit: at for at, unit in enumerate(UNITS)} | {"SIMT": UNITS.index("V"), "ALL": -1}
_WARM_UP = 2  # periods of a loop
_RHYTHMS, _MEASURED = (1, 2, 3), 6  # periods in which slots come round, and a multiple of them
_LONG_PERIOD = 50_000  # cycles; what a loop starts with is forgotten within one such period


def issue_cycles(task: Task, costs: Costs) -> float:
    """What the scalar unit spends before a task starts: its arithmetic, and queueing the task."""
    return task.delay + (1 if task.kind else 0 if task.unit == "S" else costs.issue)


class Span(NamedTuple):
    task: Task
    start: float
    end: float


@dataclass(eq=False)
class _Frame:
    repeat: Repeat
    round: int = 0
    at: int = 0
    seen: dict[Any, list[_Moment]] = field(default_factory=dict)


class _Moment(NamedTuple):
    rounds: list[list[tuple[_Frame, int]]]
    clocks: list[list[float]]
    flags: dict[Any, tuple[float, ...]]


class _Core:
    def __init__(self, index: int, stream: Repeat, costs: Costs) -> None:
        self.index, self.stack = index, [_Frame(stream)]
        self.free = [0.0] * len(UNITS)  # when each pipe can start more; the first is the scalar's
        self.done = [0.0] * len(UNITS)
        self.queues = [deque([0.0], maxlen=costs.queue_depths.get(unit, 1)) for unit in UNITS]


class Player:
    def __init__(self, streams: Mapping[int, Repeat], prices: Prices, costs: Costs) -> None:
        self._prices, self._costs = prices, costs
        self._spans: list[Span] | None = None
        self._cores = [_Core(index, stream, costs) for index, stream in streams.items()]
        self._flags: dict[Any, deque[float]] = defaultdict(deque)

    def cycles(self) -> float:
        while running := [core for core in self._cores if core.stack]:
            if not sum(self._advance(core) for core in running):
                waits = [core.stack[-1].repeat.body[core.stack[-1].at] for core in running]
                raise SyncError(
                    "deadlock: this waits for a cross-core flag that no core is left to set",
                    *dict.fromkeys(wait.op.loc for wait in waits if isinstance(wait, Task)),
                )
        return max(max(core.done + core.free) for core in self._cores)

    def _advance(self, core: _Core) -> bool:
        """Run until the core must wait for another; says whether it got anywhere."""
        stack, moved = core.stack, False
        while stack:
            frame = stack[-1]
            body = frame.repeat.body
            at = self._issue(core, body, frame.at)
            if not stack:
                break
            moved, frame.at = moved or at > frame.at, at
            if at == len(body):
                frame.round, frame.at = frame.round + 1, 0
                if frame.round == frame.repeat.count:
                    stack.pop()
                elif frame.round < frame.repeat.count - 1:
                    self._skip(frame)
            elif isinstance(inner := body[at], Repeat):
                frame.at += 1
                stack.append(_Frame(inner))
            else:
                return moved
            moved = True
        return True

    def _issue(self, core: _Core, body: Any, first: int) -> int:
        """Issue tasks up to the next loop or unanswered wait, and say where that is."""
        free, done, flags, costs, spans = (
            core.free,
            core.done,
            self._flags,
            self._costs,
            self._spans,
        )
        for at in range(first, len(body)):
            task = body[at]
            if type(task) is Repeat:
                return at
            kind, pipe = task.kind, _PIPES[task.unit]
            if kind == "cross_wait" and not flags[task.flag]:
                return at
            now = free[0] + task.delay + (1 if kind else costs.issue if pipe else 0)
            if pipe < 0:
                now, pipe = max(now, *done, *free), 0
            queue = core.queues[pipe]
            if len(queue) == queue.maxlen and queue[0] > now:
                now = queue[0]
            free[0] = now
            start = free[pipe] if free[pipe] > now else now
            if not kind:
                cycles, latency = self._prices[id(task)]
                free[pipe] = end = start + cycles
                done[pipe] = max(done[pipe], end + latency)
                if spans is not None and cycles:
                    spans.append(Span(task, start, end))
            elif kind == "set":
                flags[task.flag].append(max(start, done[pipe]) + costs.flag_latency)
            elif kind == "barrier":
                free[pipe] = max(start, done[pipe])
            elif kind == "cross_set":
                self._signal(task, max(start, done[pipe]) + costs.cross_core_latency)
            elif pending := flags[task.flag]:  # a wait with no set is for the checks to report
                free[pipe] = start = max(start, pending.popleft())
            queue.append(start)
        return len(body)

    def _signal(self, task: Task, time: float) -> None:
        number, mode, senders, receivers = task.flag
        self._flags[task.core, mode, number].append(time)
        arrivals = [self._flags[sender, mode, number] for sender in senders]
        if all(arrivals):
            last = max(arrival.popleft() for arrival in arrivals)
            for receiver in receivers:
                self._flags[receiver, number].append(last)

    def _skip(self, frame: _Frame) -> None:
        """If every core stood just here some periods ago, repeat that stretch while it lasts."""
        flags = {flag: tuple(times) for flag, times in self._flags.items() if times}
        now = _Moment(
            [[(f, f.round) for f in core.stack] for core in self._cores],
            [core.free + core.done for core in self._cores],
            flags,
        )
        place = (
            tuple(tuple(f.at for f in core.stack) for core in self._cores),
            frozenset((flag, len(times)) for flag, times in flags.items()),
        )
        history = frame.seen.setdefault(place, [])
        history.append(now)
        if not (periods := _settled(history)):
            return
        then, strides = history[-1 - periods], _strides(history[-2], now)
        if not strides or _strides(then, now) != {f: n * periods for f, n in strides.items()}:
            return
        times = min((f.repeat.count - 1 - f.round) // stride for f, stride in strides.items())
        if times:
            for moved, stride in strides.items():
                moved.round += times * stride
            self._move_on(then, now, times / periods)
            history.clear()

    def _move_on(self, then: _Moment, now: _Moment, times: float) -> None:
        """The slowest pipe sets the pace. Clocks that stood still stay as they are."""
        gains = _gains(then, now)
        shift, count = times * max(map(max, gains)), len(UNITS)
        for core, gained in zip(self._cores, gains):
            for pipe in range(count):
                core.done[pipe] += shift * (gained[count + pipe] > 0)
                if gained[pipe]:
                    core.free[pipe] += shift
                    queue = core.queues[pipe]
                    core.queues[pipe] = deque((time + shift for time in queue), queue.maxlen)
        for flag, pending in now.flags.items():
            old = then.flags[flag]
            self._flags[flag] = deque(time + shift * (time not in old) for time in pending)


class Recorder(Player):
    """Skips nothing, and notes when each task runs until it has `most` for each core.

    The span of a sync task is the time for which it held its pipe up, which may be none. The
    scalar unit's `issue_cycles` get spans of the kind "issue".
    """

    def __init__(
        self, streams: Mapping[int, Repeat], prices: Prices, costs: Costs, most: int
    ) -> None:
        super().__init__(streams, prices, costs)
        self.spans: list[Span] = []
        self._spans, self._left, self.full = self.spans, dict.fromkeys(streams, most), False

    def cycles(self) -> float:
        try:
            return super().cycles()
        except SyncError:
            if not self.full:
                raise
            return math.inf  # a core waits for one that was stopped

    def _skip(self, frame: _Frame) -> None:
        return None

    def _issue(self, core: _Core, body: Any, first: int) -> int:
        for at in range(first, len(body)):
            task = body[at]
            if type(task) is Repeat:
                return at
            if not task.kind and not self._left[core.index]:
                self.full = True
                core.stack.clear()
                break
            pipe = max(_PIPES[task.unit], 0)
            begun, count = core.free[0], len(self.spans)
            issued = begun + issue_cycles(task, self._costs)
            ready = max(issued, core.free[pipe])
            if not super()._issue(core, (task,), 0):
                return at
            if issued > begun:
                issuing = Task(task.op, task.core, "S", kind="issue")
                self.spans.insert(count, Span(issuing, begun, issued))
            if task.kind:
                self.spans.append(Span(task, ready, max(ready, core.free[pipe])))
            else:
                self._left[core.index] -= 1
        return len(body)


def _gains(then: _Moment, now: _Moment) -> list[list[float]]:
    return [[new - old for old, new in zip(*pair)] for pair in zip(then.clocks, now.clocks)]


def _settled(history: list[_Moment]) -> int:
    """How many of the last periods stand for all that follow; 0 while it is too early to tell."""
    now = history[-1]
    if history[2:] and max(map(max, now.clocks)) - max(map(max, history[-2].clocks)) > _LONG_PERIOD:
        return 1
    for periods in _RHYTHMS:
        if len(history) > _WARM_UP + periods:
            gains = [gain for core in _gains(history[-1 - periods], now) for gain in core if gain]
            if not gains or math.isclose(min(gains), max(gains), rel_tol=1e-3):
                return periods
    return _MEASURED * (len(history) > _WARM_UP + _MEASURED)


def _strides(then: _Moment, now: _Moment) -> dict[_Frame, int] | None:
    """How many rounds each core's one loop has gained, if nothing else has changed."""
    found = {}
    for earlier, later in zip(then.rounds, now.rounds):
        inside = False
        for (old, old_round), (new, new_round) in zip(earlier, later):
            if inside:
                if old.repeat is not new.repeat or old_round != new_round:
                    return None
            elif old is not new:
                return None
            elif new_round != old_round:
                found[new], inside = new_round - old_round, True
    return found
