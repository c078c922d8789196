"""Replays one block's flags on its pipes, giving each access a vector clock.

Pipes are queues: a wait holds up its own pipe, or on the scalar pipe the whole core, and the
others go on. What is still held up at the end is a deadlock.
"""

from __future__ import annotations

import copy
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ...errors import DeviceWarning, SyncError
from ...ir import tile
from ...ir.builders.sync import PIPES
from ...ir.numerics import Array
from ...target.chips import (
    CORE_PIPES,
    CROSS_CORE_COUNT,
    CROSS_CORE_IDS,
    EVENT_IDS,
    SMALL_PRODUCT,
    Chip,
)
from ...target.launch import CORE_NAMES, CUBE
from ..machine.counters import parties
from ..machine.log import Event
from ..ops.flags import BARRIER_ID
from .findings import Findings

Clock = int  # its components side by side, so that a join is a few operations on one number
# A scalar read is over before its core issues anything more, so it has a component of its own.
UNITS = [(core, pipe) for core in range(3) for pipe in (*PIPES, "read")]
UNIT_NUMBER = {unit: number for number, unit in enumerate(UNITS)}
MEETINGS = 3  # components that count barriers over all Cube cores, all Vector cores, or both
WIDTH = len(UNITS) + MEETINGS
_BITS = 32
_FIELD = (1 << _BITS) - 1
_TOP_BITS = sum(1 << _BITS * (component + 1) - 1 for component in range(WIDTH))
_READS = [UNIT_NUMBER[core, "read"] for core, _ in UNITS]
_OTHERS = [~(_FIELD << _BITS * unit | _FIELD << _BITS * own) for unit, own in enumerate(_READS)]
_UNITS_OF = [
    [UNIT_NUMBER[core, p] for p in (*CORE_PIPES["cube" if core == CUBE else "vector"], "read")]
    for core in range(3)
]
_UNLISTED_PIPE = (
    "this cross-core flag follows pipe S, which the manual does not list for this chip, though "
    "Huawei's compiler emits it"
)
_WORKING_EVENT_IDS = 11  # TileLang's own examples run on devices with ids up to 10
_UNLISTED_ID = (
    f"this event id is above {EVENT_IDS - 1}, the last that the manual lists, though kernels with "
    f"ids up to {_WORKING_EVENT_IDS - 1} are known to run"
)
_SYNC_ALL_IDS = range(11, 15)  # that Ascend C's `SyncAll` uses: see `CrossCoreSetFlag_ISASI.md`


def _join(a: Clock, b: Clock) -> Clock:
    """The larger of each pair of components: subtracting leaves a top bit set where `a` is."""
    larger = (a | _TOP_BITS) - b & _TOP_BITS
    return b ^ (a ^ b) & larger - (larger >> _BITS - 1)


def _time(clock: Clock, component: int) -> int:
    return clock >> _BITS * component & _FIELD


def _with(clock: Clock, component: int, time: int) -> Clock:
    return clock ^ (_time(clock, component) ^ time) << _BITS * component


def unpacked(clocks: Iterable[Clock]) -> Array:
    """A row for each clock, and a column for each component."""
    data = b"".join([clock.to_bytes(WIDTH * _BITS // 8, "little") for clock in clocks])
    return np.frombuffer(data, "<i4").reshape(-1, WIDTH)


class Step(NamedTuple):
    """An event as a timeline takes it. `act` is `None` for an access; for any other event it
    carries that out, or returns false if it has to wait. `flag` names what is set or awaited."""

    act: Callable[[Timeline, Step], bool] | None
    unit: int
    flag: Any
    event: Event
    fault: str = ""  # why the chip has no such flag


def unit_of(event: Event) -> int:
    instruction = event.instruction
    pipe = instruction.target if instruction.kind == "wait" else instruction.pipe
    if pipe == "S" and not event.outs and instruction.bind:
        pipe = "read"
    return UNIT_NUMBER[event.core, "S" if pipe == "ALL" else "V" if pipe == "SIMT" else pipe]


def is_in_order(event: Event, chip: Chip) -> bool:
    """Whether its pipe finishes what came before it first."""
    pipe = event.instruction.pipe
    if pipe == "M" and len(event.ins) > 2:
        rows, columns = event.outs[0].sizes
        return bool(-(-rows // 16) * -(-columns // 16) >= SMALL_PRODUCT)
    return pipe not in chip.unordered_pipes


def step_of(event: Event, chip: Chip) -> Step:
    instruction, unit = event.instruction, unit_of(event)
    if instruction.bind:
        return Step(None, unit, None, event)
    flag: Any = event.core, instruction.pipe, instruction.target, event.ins[0]
    if instruction.kind == "cross_wait":
        flag = event.core, event.ins[0]
    act = Timeline.after_drain if instruction.pipe == "ALL" else _ACTS[instruction.kind]
    return Step(act, unit, flag, event, _fault(event, chip))


class Timeline:
    """`run` adds to `stamps` the number of each access, its time on its unit, and its clock.
    `arrivals` holds the block's clock at each barrier over all blocks."""

    def __init__(self, cores: tuple[int, ...], findings: Findings) -> None:
        self.cores, self.findings = cores, findings
        self.known: list[Clock] = [0] * len(UNITS)  # what is complete when each unit goes on
        self.times = [0] * len(UNITS)
        self.drained = [0] * len(UNITS)  # the times when their core last waited for all its pipes
        self.stamps: list[int] = []
        self.arrivals: list[list[Clock]] = [[] for _ in range(MEETINGS)]
        self.tokens: dict[Any, list[tuple[Clock, Event]]] = defaultdict(list)
        self.taken: dict[Any, tuple[int, ...]] = {}  # the times of a counter's latest waits
        self.queues: dict[int, deque[tuple[int, Step]]] = {}
        self.stalled: dict[int, deque[tuple[int, Step]]] = {}

    @property
    def is_waiting(self) -> bool:
        return bool(self.queues or self.stalled)

    def fork(self) -> Timeline:
        """A copy with no stamps, of a timeline that is not waiting."""
        twin = copy.copy(self)
        twin.known, twin.times, twin.taken = list(self.known), list(self.times), dict(self.taken)
        twin.drained, twin.stamps, twin.queues, twin.stalled = list(self.drained), [], {}, {}
        twin.arrivals = list(map(list, self.arrivals))
        twin.tokens = defaultdict(list, {flag: list(held) for flag, held in self.tokens.items()})
        return twin

    def run(self, numbers: Iterable[int], steps: Iterable[Step]) -> None:
        queues, stalled, times, known = self.queues, self.stalled, self.times, self.known
        stamps = self.stamps
        for number, step in zip(numbers, steps):
            act, unit, _, event, fault = step
            if fault:
                self._refuse(event, fault)
            if queues or stalled:
                self._add_while_waiting(number, step)
            elif act is None:
                times[unit] += 1
                stamps += number, times[unit], known[unit]
            elif not act(self, step):
                self._hold(number, step)

    def _refuse(self, event: Event, fault: str) -> None:
        op = event.instruction.op
        if fault in (_UNLISTED_PIPE, _UNLISTED_ID):
            self.findings.warn(DeviceWarning(fault, op.loc), "no such flag")
        else:
            self.findings.add(SyncError(fault, op.loc), "no such flag")

    def _add_while_waiting(self, number: int, step: Step) -> None:
        if step.event.core in self.stalled:
            self.stalled[step.event.core].append((number, step))
        else:
            self._issue(number, step)
        if step.event.instruction.kind in ("set", "cross_set"):
            self._resume()

    def _issue(self, number: int, step: Step) -> None:
        if step.unit in self.queues or not self._try(number, step):
            self._hold(number, step)

    def _hold(self, number: int, step: Step) -> None:
        if UNITS[step.unit][1] == "S":
            self.stalled[step.event.core] = deque([(number, step)])
        else:
            self.queues.setdefault(step.unit, deque()).append((number, step))

    def _resume(self) -> None:
        moved = True
        while moved:
            moved = False
            for unit, queue in list(self.queues.items()):
                while queue and self._try(*queue[0]):
                    moved = bool(queue.popleft())
                if not queue:
                    del self.queues[unit]
            for core, backlog in list(self.stalled.items()):
                if self._try(*backlog[0]):
                    moved = bool(backlog.popleft())
                    del self.stalled[core]
                    while backlog and core not in self.stalled:
                        self._issue(*backlog.popleft())
                    self.stalled.get(core, backlog).extend(list(backlog))

    def _try(self, number: int, step: Step) -> bool:
        if step.act:
            return step.act(self, step)
        self.times[step.unit] += 1
        self.stamps += number, self.times[step.unit], self.known[step.unit]
        return True

    def _completed(self, unit: int) -> Clock:
        reads, times = _READS[unit], self.times
        own = times[unit] << _BITS * unit | times[reads] << _BITS * reads
        return self.known[unit] & _OTHERS[unit] | own

    def after_drain(self, step: Step) -> bool:
        """The step of pipe ALL, which first waits for every pipe of its core."""
        units, known = _UNITS_OF[step.event.core], self.known
        if self.queues and any(unit in self.queues for unit in units):
            return False
        everything = first = known[units[0]]
        for unit in units:
            if known[unit] is not first:
                everything = _join(everything, known[unit])
        for unit in units:
            if self.times[unit] != self.drained[unit]:
                everything = _with(everything, unit, self.times[unit])
                self.drained[unit] = self.times[unit]
        for unit in units:
            known[unit] = everything
        kind = step.event.instruction.kind
        return kind == "barrier" or _ACTS[kind](self, step)

    def barrier(self, step: Step) -> bool:
        self.known[step.unit] = self._completed(step.unit)
        return True

    def set(self, step: Step) -> bool:
        _, unit, flag, event, _ = step
        tokens = self.tokens[flag]
        if tokens and UNIT_NUMBER[event.core, event.instruction.target] not in self.queues:
            message = (
                f"a flag is set twice: {_name(event)} is still set from the first line when the "
                "second sets it. A flag is one bit, so wait for it in between or use another id."
            )
            lines = tokens[-1][1].instruction.op.loc, event.instruction.op.loc
            self.findings.add(SyncError(message, *lines), "set twice")
        tokens.append((self._completed(unit), event))
        return True

    def wait(self, step: Step) -> bool:
        _, unit, flag, event, _ = step
        if not (tokens := self.tokens[flag]):
            return False
        clock, known = tokens.pop(0)[0], self.known
        for told in _UNITS_OF[event.core] if UNITS[unit][1] == "S" else (unit,):
            known[told] = _join(known[told], clock)
        return True

    def cross_wait(self, step: Step) -> bool:
        if not self.wait(step):
            return False
        reads = _READS[step.unit]
        self.times[reads] += 1  # so that later sets can be placed after it
        latest = *self.taken.get(step.flag, ()), self.times[reads]
        self.taken[step.flag] = latest[-CROSS_CORE_COUNT:]
        return True

    def cross_set(self, step: Step) -> bool:
        event = step.event
        mode, (flag,) = event.instruction.target, event.ins
        senders, receivers = parties(mode, event.core, self.cores)
        self.tokens["arrived", event.core, mode, flag].append((self._completed(step.unit), event))
        arrived = [self.tokens["arrived", sender, mode, flag] for sender in senders]
        if not all(arrived):
            return True
        clock = arrived[0].pop(0)[0]
        for queue in arrived[1:]:
            clock = _join(clock, queue.pop(0)[0])
        if mode in ("all", "everyone"):
            kind = 2 if mode == "everyone" else int(event.core != CUBE)
            self.arrivals[kind].append(clock)
            clock = _with(clock, len(UNITS) + kind, len(self.arrivals[kind]))
        if flag == BARRIER_ID and tile.VERBATIM in event.instruction.op.attrs:
            self._check_sync_all(event)
        for receiver in receivers if mode == "pair" else ():
            self._check_overflow(event, clock, receiver, flag)
        for receiver in receivers:
            self.tokens[receiver, flag].append((clock, event))
        return True

    def _check_sync_all(self, barrier: Event) -> None:
        for tokens in self.tokens.values():
            for _, event in tokens[:1]:
                op, pending = event.instruction.op, event.instruction.kind == "cross_set"
                if pending and event.ins[0] in _SYNC_ALL_IDS and tile.VERBATIM in op.attrs:
                    message = (
                        f"{_name(event)} is still set at a barrier over all blocks, which uses "
                        f"the ids {_SYNC_ALL_IDS[0]} to {_SYNC_ALL_IDS[-1]} itself. Use a lower id."
                    )
                    lines = op.loc, barrier.instruction.op.loc
                    self.findings.add(SyncError(message, *lines), "taken id")

    def _check_overflow(self, event: Event, clock: Clock, receiver: int, flag: int) -> None:
        """The wait that takes the set of a full counter ago must come before this set."""
        taken = self.taken.get((receiver, flag), ())
        back = CROSS_CORE_COUNT - len(self.tokens[receiver, flag])
        seen = _time(clock, UNIT_NUMBER[receiver, "read"])
        if back <= 0 or (back <= len(taken) and seen < taken[-back]):
            message = (
                f"counter overflow: cross-core flag {flag} can be set more than {CROSS_CORE_COUNT} "
                f"times before {CORE_NAMES[receiver]} waits for it. Make the sender wait for an "
                "answer."
            )
            self.findings.add(SyncError(message, event.instruction.op.loc), "overflow")

    def finish(self, block: int, complete: bool) -> None:
        """Report what is still waiting; or, if the block ended, what is still set."""
        heads = [queue[0][1].event for queue in (*self.queues.values(), *self.stalled.values())]
        waits = [event for event in heads if event.instruction.kind == "wait"] or heads
        if waits and (complete or self.stalled):
            lines = "; ".join(map(_waiter, waits))
            message = (
                f"deadlock: in block {block}, {lines}; and no set_flag can reach it. "
                "Every wait_flag needs its own set_flag."
            )
            places = dict.fromkeys(event.instruction.op.loc for event in waits)
            self.findings.add(SyncError(message, *places), "deadlock")
        for tokens in self.tokens.values() if complete and not waits else ():
            if tokens and (event := tokens[0][1]).ins[0] != BARRIER_ID:
                message = (
                    f"a flag is left set: nothing waits for {_name(event)} before block {block} "
                    "ends, so it would disturb the next kernel. Add a wait for it, or remove "
                    "this set."
                )
                self.findings.add(SyncError(message, event.instruction.op.loc), "left set")


_ACTS: dict[str, Callable[[Timeline, Step], bool]] = {
    "barrier": Timeline.barrier,
    "set": Timeline.set,
    "wait": Timeline.wait,
    "cross_set": Timeline.cross_set,
    "cross_wait": Timeline.cross_wait,
}


def _fault(event: Event, chip: Chip) -> str:
    instruction, (flag,) = event.instruction, event.ins
    pipe, target = instruction.pipe, instruction.target
    if instruction.kind in ("set", "wait"):
        if not chip.has_flag("cube" if event.core == CUBE else "vector", pipe, target):
            core = f"{CORE_NAMES[event.core]} of {chip.name}"
            return f"no such flag: {core} has none from {pipe} to {target}"
        if EVENT_IDS <= flag < _WORKING_EVENT_IDS and tile.VERBATIM in instruction.op.attrs:
            return _UNLISTED_ID
        if not 0 <= flag < EVENT_IDS and instruction.op.name.endswith("_flag"):
            return f"id out of range: event id {flag} is not from 0 to {EVENT_IDS - 1}"
    elif instruction.op.name.startswith("hivm.hir.sync_block_"):
        if not 0 <= flag < CROSS_CORE_IDS:
            return f"id out of range: cross-core flag {flag} is not from 0 to {CROSS_CORE_IDS - 1}"
        if instruction.kind == "cross_set" and pipe in ("S", "ALL") and chip.cross_wait_stalls_core:
            if pipe == "S" and instruction.op.group("ffts"):  # only the vendor's code has that
                return _UNLISTED_PIPE
            return f"no such flag: a cross-core flag cannot follow pipe {pipe} on {chip.name}"
    return ""


def _waiter(event: Event) -> str:
    pipe = event.instruction.target or event.instruction.pipe
    return f"pipe {pipe} of {CORE_NAMES[event.core]} waits for {_name(event)}"


def _name(event: Event) -> str:
    instruction = event.instruction
    if instruction.kind in ("set", "wait"):
        return f"flag {event.ins[0]} from {instruction.pipe} to {instruction.target}"
    return f"cross-core flag {event.ins[0]}"
