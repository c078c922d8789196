"""Branches, loops and calls. Lanes that disagree take each path in turn, and meet again after."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...errors import AccessError, CheckError, CompileError
from ...ir import abi, tile
from ...ir.core import Op, Value
from ...ir.ops import SET_UP
from ...target.launch import is_block_loop
from ..checks.threads import Threads
from ..machine.core import Core
from ..machine.decoder import Decoder, Step, Suspends, decodes
from ..machine.log import NO_TURN

MOST_WHILE_ITERATIONS = 2**21  # so that a loop which never ends is reported within a minute
MOST_FOR_ITERATIONS = 2**24


@decodes("scf.if")
def _branch(decoder: Decoder, op: Op) -> Suspends:
    condition, results = decoder.slot(op["condition"]), decoder.all_slots(op.results)
    sides = [(decoder.block(b), decoder.all_slots(b.terminator.operands)) for b in op.blocks]

    def run(core: Core) -> Iterator[Any]:
        test, outer = core.values[condition], core.active
        if type(test) is not np.ndarray:
            for steps, yielded in sides[:1] if test else sides[1:]:
                yield from steps.run(core)
                for result, source in zip(results, yielded):
                    core.values[result] = core.values[source]
            return
        for result in results:
            core.values[result] = None
        for (steps, yielded), lanes in zip(sides, (core.where(test), core.where(~test))):
            if len(lanes):
                core.activate(lanes)
                yield from steps.run(core)
                core.assign(results, yielded)
        core.activate(outer)

    def run_stage(core: Core) -> Iterator[Any]:
        """Stage `s` of a pipelined loop works on the logical block of `s` turns ago."""
        core.turn = core.values[turn] - op.attrs[tile.STAGE]
        yield from run(core)
        core.turn = NO_TURN

    loop = next((outer for outer in op.ancestors() if outer.name == "scf.for"), None)
    if tile.STAGE in op.attrs and loop and tile.PIPELINED_BLOCKS in loop.attrs:
        turn = decoder.slot(loop.body.args[0])
        return Suspends(run_stage)
    return Suspends(run)


def _copy(core: Core, targets: list[int], sources: list[int]) -> None:
    values = core.values
    for target, value in zip(targets, [values[source] for source in sources]):
        values[target] = value


def trip_count(
    loop: Op, start: Any, stop: Any, step: Any, active: Callable[[Any], Any] = lambda x: x
) -> Any:
    """Of numbers or of arrays, in which `active` picks the entries that count."""
    if _largest(active(-step)) >= 0:
        raise CheckError("this loop's step is not positive, so it would never end", loop.loc)
    trips = -((start - stop) // (np.maximum(step, 1) if type(step) is np.ndarray else max(step, 1)))
    if (most := _largest(active(trips))) > MOST_FOR_ITERATIONS:
        raise CheckError(
            f"this loop would run {most:,} times; the limit is {MOST_FOR_ITERATIONS:,}", loop.loc
        )
    return trips


def _largest(numbers: Any) -> int:
    return int(numbers.max(initial=-1) if type(numbers) is np.ndarray else numbers)


@decodes("scf.for")
def _for(decoder: Decoder, op: Op) -> Suspends:
    bounds, counter = (
        [decoder.slot(value) for value in op.operands[:3]],
        decoder.slot(op.body.args[0]),
    )
    inits, carried, yielded, results = map(
        decoder.all_slots,
        (op.group("inits"), op.body.args[1:], op.body.terminator.operands, op.results),
    )
    body = decoder.block(op.body)
    outermost = op.block.op.name == "func.func" and not decoder.calling
    over_blocks = is_block_loop(op)
    shared = [decoder.slot(v) for v in _outer_memrefs(op)] if tile.THREADS in op.attrs else None

    def run(core: Core) -> Iterator[Any]:
        values, outer = core.values, core.active
        start, stop, step = (values[slot] for slot in bounds)
        counts = trip_count(op, start, stop, step, core.own)
        own = core.own(counts)
        least, most = (int(own.min()), int(own.max())) if type(own) is np.ndarray else (own, own)
        _copy(core, carried, inits)
        machine = core.machine
        threads = (
            Threads(core) if shared and most > 1 and machine.settings.findings.enabled else None
        )
        for number in range(most):
            values[counter] = start + number * step
            if outermost:
                machine.advance(number / most)
            if over_blocks:
                core.turn = number
            if number >= least:
                core.activate(core.where(counts > number))
            yield from body.run(core)
            (_copy if number < least else Core.assign)(core, carried, yielded)
            if threads:
                threads.end_thread()
            machine.pass_on_log()
        core.activate(outer)
        if threads and shared:
            threads.join([values[slot] for slot in shared])
        if over_blocks:
            core.turn = NO_TURN
        _copy(core, results, carried)

    return Suspends(run)


def _outer_memrefs(loop: Op) -> list[Value]:
    """Those that the loop's body uses and does not allocate. It allocates in the workspace too."""
    used = dict.fromkeys(x for op in loop.body.walk() for x in op.operands if x.is_memref)
    carved = {view["src"] for view in loop.find("memref.view")}
    return [x for x in used if not loop.contains(x) and x not in carved]


@decodes("scf.while")
def _while(decoder: Decoder, op: Op) -> Suspends:
    before, after = op.blocks
    condition = decoder.slot(before.terminator.operands[0])
    inits, tested, passed, carried, yielded, results = map(
        decoder.all_slots,
        (
            op.operands,
            before.args,
            before.terminator.operands[1:],
            after.args,
            after.terminator.operands,
            op.results,
        ),
    )
    test, body = decoder.block(before), decoder.block(after)

    def run(core: Core) -> Iterator[Any]:
        outer = core.active
        _copy(core, tested, inits)
        for result in results:
            core.values[result] = None
        for _ in range(MOST_WHILE_ITERATIONS):
            yield from test.run(core)
            core.assign(results, passed)
            core.machine.require_written(core, condition, op, "a loop's condition")
            going = core.values[condition]
            if type(going) is np.ndarray and len(lanes := core.where(going)):
                core.activate(lanes)
            elif type(going) is np.ndarray or not going:
                core.activate(outer)
                return
            _copy(core, carried, passed)
            yield from body.run(core)
            _copy(core, tested, yielded)
            core.machine.pass_on_log()
        raise CheckError(
            f"this loop is still running after {MOST_WHILE_ITERATIONS:,} iterations", op.loc
        )

    return Suspends(run)


def call(decoder: Decoder, op: Op) -> Step | Suspends:
    name = op.attrs["callee"].name
    callee = abi.function_named(decoder.module, name)
    if callee is None or name in decoder.calling:
        raise CompileError(f"the emulator cannot call `{name}`: it has no body, or calls itself")
    decoder.calling.append(name)
    body = decoder.block(callee.body)
    decoder.calling.pop()
    given, parameters, returned, results = map(
        decoder.all_slots,
        (op.operands, callee.body.args, callee.body.terminator.operands, op.results),
    )

    def run(core: Core) -> Iterator[Any]:
        _copy(core, parameters, given)
        yield from body.run(core)
        _copy(core, results, returned)

    return Suspends(run)


@decodes("cf.assert")
def _assert(decoder: Decoder, op: Op) -> Step:
    condition = decoder.slot(op["condition"])
    kind = CompileError if tile.SHAPE_CHECK in op.attrs else CheckError

    def step(core: Core) -> None:
        if np.all(core.own(core.values[condition])):
            return
        if tile.FINDING not in op.attrs:
            raise kind(op.attrs["msg"], op.loc)
        if (findings := core.machine.settings.findings).enabled:
            findings.add(AccessError(op.attrs["msg"], op.loc), op.attrs["msg"])

    return step


@decodes("annotation.mark", "memref.dealloc")
@decodes(*SET_UP)
def _nothing(decoder: Decoder, op: Op) -> None:
    return None
