"""Sync instructions. Only cross-core waits affect execution; the checks judge the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...errors import CompileError
from ...ir.builders.sync import CROSS_MODES, PIPES
from ...ir.core import Op
from ...ir.effects import pipe_in
from ..machine.core import Core
from ..machine.decoder import Decoder, Step, Suspends, decodes
from ..machine.log import Event, Instruction, Kind

_MODES = {spelled: mode for mode, spelled in CROSS_MODES.items()}
_MEETINGS = {"ALL_CUBE": "all", "ALL_VECTOR": "all", "ALL": "everyone", "ALL_SUB_VECTOR": "vectors"}
BARRIER_ID = -1  # the counter of `sync_block`, apart from those that programs name


def _pipe(op: Op, name: str, *more: str) -> str:
    pipe = pipe_in(op, name)
    if pipe not in (*PIPES, *more):
        raise CompileError(f"PIPE_{pipe} cannot be used here")
    return pipe


def _id_slot(decoder: Decoder, op: Op, name: str) -> int:
    if op.group(name):
        return decoder.slot(op[name])
    static = op.attrs[f"static_{name}"]
    number = (
        static.case.removeprefix("EVENT_ID")
        if hasattr(static, "case")
        else getattr(static, "value", static)
    )
    return decoder.constant(int(number))


def each_id(core: Core, number: Any) -> Iterator[int]:
    """Activate in turn the lanes that name the same flag."""
    if type(number) is not np.ndarray:
        yield number
        return
    for _ in core.agreeing([number]):
        yield number.item(0 if core.active is None else core.active.item(0))


def event_of(core: Core, instruction: Instruction, number: int) -> Event:
    known, key = core.machine.known, (instruction, core.index, core.lanes, number)
    if (event := known.get(key)) is None:
        event = known[key] = Event(instruction, core.index, core.lanes, (number,), ())
    return event


def logging(instruction: Instruction, slot: int) -> Step:
    counted = instruction.kind == "cross_set"

    def step(core: Core) -> None:
        given = core.values[slot]
        for number in each_id(core, given) if type(given) is np.ndarray else (given,):
            event = event_of(core, instruction, number)
            core.machine.chunk.events.append(event)
            if counted:
                core.machine.counters.set(event)

    return step


def _waiting(instruction: Instruction, slot: int) -> Callable[[Core], Iterator[Any]]:
    def run(core: Core) -> Iterator[Any]:
        for number in each_id(core, core.values[slot]):
            event = event_of(core, instruction, number)
            while not core.machine.counters.take(event):
                core.waiting = event
                yield
            core.machine.chunk.events.append(event)

    return run


@decodes("hivm.hir.set_flag", "hivm.hir.wait_flag")
def _flag(decoder: Decoder, op: Op) -> Step:
    kind: Kind = "set" if op.name == "hivm.hir.set_flag" else "wait"
    instruction = Instruction(op, _pipe(op, "set_pipe"), kind=kind, target=_pipe(op, "wait_pipe"))
    return logging(instruction, _id_slot(decoder, op, "event_id"))


@decodes("hivm.hir.pipe_barrier")
def _barrier(decoder: Decoder, op: Op) -> Step:
    return logging(Instruction(op, _pipe(op, "pipe", "ALL"), kind="barrier"), decoder.constant(0))


@decodes("hivm.hir.sync_block_set")
def _cross_set(decoder: Decoder, op: Op) -> Step:
    mode = _MODES[op.case("tsync_instr_mode", CROSS_MODES["pair"])]
    instruction = Instruction(op, _pipe(op, "tpipe", "ALL"), kind="cross_set", target=mode)
    return logging(instruction, _id_slot(decoder, op, "flag_id"))


@decodes("hivm.hir.sync_block_wait")
def _cross_wait(decoder: Decoder, op: Op) -> Suspends:
    pipe = _pipe(op, "pipe", "ALL")
    stalled = "S" if decoder.chip.cross_wait_stalls_core or pipe == "ALL" else pipe
    return Suspends(
        _waiting(Instruction(op, stalled, kind="cross_wait"), _id_slot(decoder, op, "flag_id"))
    )


@decodes("hivm.hir.sync_block")
def _meeting(decoder: Decoder, op: Op) -> Suspends:
    mode, slot = _MEETINGS.get(op.case("sync_block_mode")), decoder.constant(BARRIER_ID)
    drain = logging(Instruction(op, "ALL", kind="barrier"), slot)
    arrive = logging(Instruction(op, "MTE2", kind="cross_set", target=mode or ""), slot)
    wait = _waiting(Instruction(op, "S", kind="cross_wait"), slot)

    def run(core: Core) -> Iterator[Any]:
        drain(core)
        if mode:
            arrive(core)
            yield from wait(core)

    return Suspends(run)


def meets_all_blocks(function: Op) -> Op | None:
    """An op of `function` that waits for every block, if there is one."""
    for op in function.find("hivm.hir.sync_block", "hivm.hir.sync_block_set"):
        mode = _MEETINGS.get(op.case("sync_block_mode")) or _MODES.get(op.case("tsync_instr_mode"))
        if mode in ("all", "everyone"):
            return op
    return None
