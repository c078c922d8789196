"""Replays one block's flags on its pipes, giving each access a vector clock.

Pipes are queues: a wait holds up its own pipe, or on the scalar pipe the whole core, and the
others go on. What is still held up at the end is a deadlock.
"""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from typing import Any

import numpy as np

from ...errors import SyncError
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
from ..machine.log import Event, Instruction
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


def _join(a: Clock, b: Clock) -> Clock:
    """The larger of each pair of components: subtracting leaves a top bit set where `a` is."""
    larger = (a | _TOP_BITS) - b & _TOP_BITS
    return b ^ (a ^ b) & larger - (larger >> _BITS - 1)


def _time(clock: Clock, component: int) -> int:
    return clock >> _BITS * component & _FIELD


def _with(clock: Clock, component: int, time: int) -> Clock:
    return clock ^ (_time(clock, component) ^ time) << _BITS * component


def unpacked(clocks: list[Clock]) -> Array:
    """A row for each clock, and a column for each component."""
    data = b"".join([clock.to_bytes(WIDTH * _BITS // 8, "little") for clock in clocks])
    return np.frombuffer(data, "<i4").reshape(-1, WIDTH)


class Timeline:
    """`stamps[i]` is event `i`'s unit, its time there, its clock and whether its pipe keeps it in
    order. `arrivals` holds the block's clock at each barrier over all blocks."""

    def __init__(self, chip: Chip, cores: tuple[int, ...], findings: Findings) -> None:
        self.chip, self.cores, self.findings = chip, cores, findings
        self.clocks: list[Clock] = [0]
        self.current = [0] * len(UNITS)  # positions in `clocks`
        self.times = [0] * len(UNITS)
        self.stamps: dict[int, tuple[int, int, int, bool]] = {}
        self.arrivals: list[list[Clock]] = [[] for _ in range(MEETINGS)]
        self.tokens: dict[Any, deque[tuple[Clock, Event]]] = defaultdict(deque)
        self.taken: dict[Any, list[tuple[int, int]]] = defaultdict(list)
        self.queues: dict[int, deque[tuple[int, Event]]] = {}
        self.stalled: dict[int, deque[tuple[int, Event]]] = {}
        self._units: dict[tuple[Instruction, int, bool], int] = {}
        self._legal: set[tuple[Instruction, int, int]] = set()

    def add(self, number: int, event: Event) -> None:
        if event.core in self.stalled:
            self.stalled[event.core].append((number, event))
        else:
            self._issue(number, event)
        if (self.queues or self.stalled) and event.instruction.kind in ("set", "cross_set"):
            self._resume()

    def _unit(self, event: Event) -> int:
        instruction = event.instruction
        pipe = instruction.target if instruction.kind == "wait" else instruction.pipe
        if pipe == "S" and not event.outs and instruction.bind:
            pipe = "read"
        return UNIT_NUMBER[event.core, {"ALL": "S", "SIMT": "V"}.get(pipe, pipe)]

    def _issue(self, number: int, event: Event) -> None:
        key = event.instruction, event.core, not event.outs
        if (unit := self._units.get(key)) is None:
            unit = self._units[key] = self._unit(event)
        if unit in self.queues or not self._try(number, event, unit):
            if UNITS[unit][1] == "S":
                self.stalled[event.core] = deque([(number, event)])
            else:
                self.queues.setdefault(unit, deque()).append((number, event))

    def _resume(self) -> None:
        moved = True
        while moved:
            moved = False
            for unit, queue in list(self.queues.items()):
                while queue and self._try(*queue[0], unit):
                    moved = bool(queue.popleft())
                if not queue:
                    del self.queues[unit]
            for core, backlog in list(self.stalled.items()):
                if self._try(*backlog[0], self._unit(backlog[0][1])):
                    moved = bool(backlog.popleft())
                    del self.stalled[core]
                    while backlog and core not in self.stalled:
                        self._issue(*backlog.popleft())
                    self.stalled.get(core, backlog).extend(list(backlog))

    def _try(self, number: int, event: Event, unit: int) -> bool:
        """Carry out `event` unless it has to wait."""
        instruction = event.instruction
        if instruction.bind:
            self.times[unit] += 1
            self.stamps[number] = unit, self.times[unit], self.current[unit], self._in_order(event)
            return True
        if (instruction, event.core, event.ins[0]) not in self._legal:
            self._check_legal(event)
        if instruction.pipe == "ALL" and not self._drain(event.core):
            return False
        if instruction.kind == "barrier":
            self._learn(unit, self._completed(unit))
        elif instruction.kind == "set":
            self._set(event, unit)
        elif instruction.kind == "cross_set":
            self._cross_set(event, unit)
        else:
            return self._wait(event, unit)
        return True

    def _in_order(self, event: Event) -> bool:
        pipe = event.instruction.pipe
        if pipe == "M" and len(event.ins) > 2:
            rows, columns = event.outs[0].sizes
            return bool(-(-rows // 16) * -(-columns // 16) >= SMALL_PRODUCT)
        return pipe not in self.chip.unordered_pipes

    def _completed(self, unit: int) -> Clock:
        clock = _with(self.clocks[self.current[unit]], unit, self.times[unit])
        reads = UNIT_NUMBER[UNITS[unit][0], "read"]
        return _with(clock, reads, self.times[reads]) if self.times[reads] else clock

    def _units_of(self, core: int) -> list[int]:
        return [
            UNIT_NUMBER[core, pipe]
            for pipe in (*CORE_PIPES["cube" if core == CUBE else "vector"], "read")
        ]

    def _learn(self, unit: int, clock: Clock, whole_core: bool = False) -> None:
        for told in self._units_of(UNITS[unit][0]) if whole_core else (unit,):
            self.clocks.append(_join(self.clocks[self.current[told]], clock))
            self.current[told] = len(self.clocks) - 1

    def _drain(self, core: int) -> bool:
        units = self._units_of(core)
        if any(unit in self.queues for unit in units):
            return False
        everything = functools.reduce(_join, map(self._completed, units))
        self._learn(units[0], everything, whole_core=True)
        return True

    def _key(self, event: Event) -> tuple[Any, ...]:
        instruction = event.instruction
        if instruction.kind == "cross_wait":
            return event.core, event.ins[0]
        return event.core, instruction.pipe, instruction.target, event.ins[0]

    def _set(self, event: Event, unit: int) -> None:
        tokens = self.tokens[self._key(event)]
        waiting = UNIT_NUMBER[event.core, event.instruction.target] in self.queues
        if tokens and not waiting:
            self.findings.add(
                SyncError(
                    f"a flag is set twice: {_name(event)} is still set from the first line when "
                    "the "
                    "second sets it. A flag is one bit, so wait for it in between or use another "
                    "id.",
                    tokens[-1][1].instruction.op.loc,
                    event.instruction.op.loc,
                )
            )
        tokens.append((self._completed(unit), event))

    def _wait(self, event: Event, unit: int) -> bool:
        key = self._key(event)
        if not self.tokens[key]:
            return False
        self._learn(unit, self.tokens[key].popleft()[0], whole_core=UNITS[unit][1] == "S")
        if event.instruction.kind == "cross_wait":  # so that later sets can be placed after it
            reads = UNIT_NUMBER[event.core, "read"]
            self.times[reads] += 1
            self.taken[key].append((reads, self.times[reads]))
        return True

    def _cross_set(self, event: Event, unit: int) -> None:
        mode, (flag,) = event.instruction.target, event.ins
        senders, receivers = parties(mode, event.core, self.cores)
        self.tokens["arrived", event.core, mode, flag].append((self._completed(unit), event))
        arrived = [self.tokens["arrived", sender, mode, flag] for sender in senders]
        if not all(arrived):
            return
        clock = arrived[0].popleft()[0]
        for queue in arrived[1:]:
            clock = _join(clock, queue.popleft()[0])
        if mode in ("all", "everyone"):
            kind = 2 if mode == "everyone" else int(event.core != CUBE)
            self.arrivals[kind].append(clock)
            clock = _with(clock, len(UNITS) + kind, len(self.arrivals[kind]))
        for receiver in receivers if mode == "pair" else ():
            self._check_overflow(event, clock, (receiver, flag))
        for receiver in receivers:
            self.tokens[receiver, flag].append((clock, event))

    def _check_overflow(self, event: Event, clock: Clock, key: tuple[int, int]) -> None:
        taken = self.taken[key]
        needed = len(taken) + len(self.tokens[key]) - CROSS_CORE_COUNT
        if needed >= 0 and (
            needed >= len(taken) or _time(clock, taken[needed][0]) < taken[needed][1]
        ):
            self.findings.add(
                SyncError(
                    f"counter overflow: cross-core flag {key[1]} can be set more than "
                    f"{CROSS_CORE_COUNT} times "
                    f"before {CORE_NAMES[key[0]]} waits for it. Make the sender wait for an "
                    "answer.",
                    event.instruction.op.loc,
                )
            )

    def _check_legal(self, event: Event) -> None:
        instruction, (flag,) = event.instruction, event.ins
        self._legal.add((instruction, event.core, flag))
        core, problem = "cube" if event.core == CUBE else "vector", ""
        if instruction.kind in ("set", "wait"):
            if not self.chip.has_flag(core, instruction.pipe, instruction.target):
                problem = (
                    f"no such flag: {CORE_NAMES[event.core]} of {self.chip.name} has none from "
                    f"{instruction.pipe} to {instruction.target}"
                )
            elif not 0 <= flag < EVENT_IDS and instruction.op.name.endswith("_flag"):
                problem = f"id out of range: event id {flag} is not from 0 to {EVENT_IDS - 1}"
        elif instruction.op.name.startswith("hivm.hir.sync_block_"):
            if not 0 <= flag < CROSS_CORE_IDS:
                problem = (
                    f"id out of range: cross-core flag {flag} is not from 0 to {CROSS_CORE_IDS - 1}"
                )
            elif (
                instruction.kind == "cross_set"
                and instruction.pipe in ("S", "ALL")
                and self.chip.cross_wait_stalls_core
            ):
                problem = (
                    f"no such flag: a cross-core flag cannot follow pipe {instruction.pipe} on "
                    f"{self.chip.name}"
                )
        if problem:
            self.findings.add(SyncError(problem, instruction.op.loc))

    def finish(self, block: int, complete: bool) -> None:
        """Report what is still waiting; or, if the block ended, what is still set."""
        heads = [queue[0][1] for queue in (*self.queues.values(), *self.stalled.values())]
        waits = [event for event in heads if event.instruction.kind == "wait"] or heads
        if waits and (complete or self.stalled):
            lines = [
                f"pipe {e.instruction.target or e.instruction.pipe} of {CORE_NAMES[e.core]} waits "
                f"for {_name(e)}"
                for e in waits
            ]
            message = (
                f"deadlock: in block {block}, {'; '.join(lines)}; and no set_flag can reach it. "
                "Every wait_flag needs its own set_flag."
            )
            self.findings.add(
                SyncError(message, *dict.fromkeys(event.instruction.op.loc for event in waits))
            )
        for tokens in self.tokens.values() if complete and not waits else ():
            if tokens and tokens[0][1].ins[0] != BARRIER_ID:
                event = tokens[0][1]
                self.findings.add(
                    SyncError(
                        f"a flag is left set: nothing waits for {_name(event)} before block "
                        f"{block} ends, so it "
                        "would disturb the next kernel. Add a wait for it, or remove this set.",
                        event.instruction.op.loc,
                    )
                )


def _name(event: Event) -> str:
    instruction = event.instruction
    if instruction.kind in ("set", "wait"):
        return f"flag {event.ins[0]} from {instruction.pipe} to {instruction.target}"
    return f"cross-core flag {event.ins[0]}"
