"""Control flow for threads in step. A mask picks the threads on each path, which then run as a
shorter array; a warp pays for every path that any of its threads takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...errors import CheckError, CompileError
from ...ir import tile
from ...ir.core import Block, Op, Value
from ...ir.index import constant_of
from ...ir.numerics import Array
from ..checks.taint import mark_steps
from ..machine.decoder import RULES, Decoder
from ..ops.control import MOST_WHILE_ITERATIONS, trip_count
from ..simd.work import routine_of
from .memory import ThreadMemory
from .state import ThreadGroup

_MOST_THREADS = 2**26
Threads = ThreadGroup[ThreadMemory]


class _Results:
    """Collects the values with which threads leave a loop or a branch."""

    def __init__(self, threads: Threads, slots: list[int]) -> None:
        self.threads, self.slots = threads, slots
        self.values: list[Any] = [None] * len(slots)

    def add(self, which: Array | None, values: list[Any]) -> None:
        for at, value in enumerate(values):
            if which is not None and self.values[at] is None:
                self.values[at] = np.zeros(self.threads.count, np.asarray(value).dtype)
            if which is None:
                self.values[at] = value
            else:
                self.values[at][which] = value

    def finish(self) -> None:
        _set(self.threads, self.slots, self.values)


def _get(threads: Threads, slots: Sequence[int]) -> list[Any]:
    return [threads.values[slot] for slot in slots]


def _set(threads: Threads, slots: Sequence[int], values: list[Any]) -> None:
    for slot, value in zip(slots, values):
        threads.values[slot] = value


Run = Callable[[Threads], None]


def block_of(decoder: Decoder, block: Block) -> Run:
    steps: list[Any] = []
    cost = 1.0  # the branch at its end
    for op in block.ops[:-1]:
        before, after = mark_steps(decoder, op) if decoder.marks else ([], [])
        steps += before
        if op.name in _RULES:
            steps.append(_RULES[op.name](decoder, op))
        elif op.name == "cf.assert":
            steps.append(_given_data(RULES[op.name](decoder, op)))
        elif op.name in RULES and op.definition.pure and not op.name.startswith("hivm."):
            steps.append(RULES[op.name](decoder, op))
        else:
            raise CompileError(f"the emulator cannot run `{op.name}` in a thread function", op.loc)
        steps += after
        simple, slow = routine_of(op)
        cost += (simple + 2 * slow) * (op.name != "arith.constant")
    steps = list(filter(None, steps))

    def run(threads: Threads) -> None:
        threads.machine.instructions += cost * threads.warps
        for step in steps:
            step(threads)

    return run


def _given_data(step: Any) -> Run:
    """An estimate runs the threads on made-up values, of which nothing can be asserted."""
    return lambda threads: step(threads) if threads.machine.has_data else None


def _used_in(decoder: Decoder, op: Op) -> list[int]:
    """The slots of the values from outside that the op and its regions use."""
    if any(result.is_memref for result in op.results):
        raise CompileError("the emulator's threads cannot choose between buffers", op.loc)
    ops = op.walk()
    used: dict[Value, None] = {
        v: None for inner in ops for v in inner.operands if not op.contains(v)
    }
    return decoder.all_slots(list(used))


def _branch(decoder: Decoder, op: Op) -> Run:
    condition, used = decoder.slot(op["condition"]), _used_in(decoder, op)
    results = decoder.all_slots(op.results)
    sides = [(block_of(decoder, b), decoder.all_slots(b.terminator.operands)) for b in op.blocks]

    def run(threads: Threads) -> None:
        test, found = threads.values[condition], _Results(threads, results)
        for (body, yielded), mask in zip(sides, (test, np.logical_not(test))):
            taking, which = threads.where(mask, used)
            if taking:
                body(taking)
                found.add(which, _get(taking, yielded))
        found.finish()

    return run


class _Leaving:
    """The threads that are still in a loop."""

    def __init__(self, threads: Threads, results: list[int], kept: list[int]) -> None:
        self.inside, self.kept, self.results = threads, kept, _Results(threads, results)
        self.positions: Array | None = None

    def keep(self, going: Any, leaving_with: list[int]) -> bool:
        """Returns whether any thread goes on."""
        staying, which = self.inside.where(going, self.kept)
        if staying is self.inside:
            return True
        if which is not None and self.positions is None:
            self.positions = np.arange(self.inside.count)
        self.results.add(self.positions, _get(self.inside, leaving_with))
        if staying is None or self.positions is None:
            self.results.finish()
            return False
        self.inside, self.positions = staying, self.positions[which]
        return True


def _for(decoder: Decoder, op: Op) -> Run:
    if tile.THREADS in op.attrs and not op.results:
        return _fork(decoder, op)
    bounds, counter = [decoder.slot(v) for v in op.operands[:3]], decoder.slot(op.body.args[0])
    inits, carried, yielded, results = map(
        decoder.all_slots,
        (op.group("inits"), op.body.args[1:], op.body.terminator.operands, op.results),
    )
    body, kept = block_of(decoder, op.body), [*_used_in(decoder, op), *carried, counter]

    def run(threads: Threads) -> None:
        trip_count(op, *_get(threads, bounds))
        _set(threads, [counter, *carried], _get(threads, [bounds[0], *inits]))
        loop = _Leaving(threads, results, kept)
        while loop.keep(loop.inside.values[counter] < loop.inside.values[bounds[1]], carried):
            body(loop.inside)
            values = loop.inside.values
            _set(loop.inside, carried, _get(loop.inside, yielded))
            values[counter] = values[counter] + values[bounds[2]]

    return run


def _while(decoder: Decoder, op: Op) -> Run:
    before, after = op.blocks
    condition = decoder.slot(before.terminator.operands[0])
    lists = (op.operands, before.args, before.terminator.operands[1:], after.args)
    inits, tested, passed, carried = map(decoder.all_slots, lists)
    yielded, results = map(decoder.all_slots, (after.terminator.operands, op.results))
    test, body = block_of(decoder, before), block_of(decoder, after)
    kept = [*_used_in(decoder, op), *carried]

    def run(threads: Threads) -> None:
        _set(threads, tested, _get(threads, inits))
        loop = _Leaving(threads, results, kept)
        for _ in range(MOST_WHILE_ITERATIONS):
            test(loop.inside)
            _set(loop.inside, carried, _get(loop.inside, passed))
            threads.machine.require_written(loop.inside, condition, op, "a loop's condition")
            if not loop.keep(loop.inside.values[condition], carried):
                return
            body(loop.inside)
            _set(loop.inside, tested, _get(loop.inside, yielded))
        raise CheckError(
            f"this loop is still running after {MOST_WHILE_ITERATIONS:,} iterations", op.loc
        )

    return run


def _fork(decoder: Decoder, op: Op) -> Run:
    """Each iteration is a thread. All of them have ended before the code after the loop runs."""
    bounds, counter = [decoder.slot(v) for v in op.operands[:3]], decoder.slot(op.body.args[0])
    body, used = block_of(decoder, op.body), _used_in(decoder, op)
    copy_rows = _row_copy(decoder, op)

    def run(parents: Threads) -> None:
        memory = parents.machine
        trips = np.broadcast_to(
            np.maximum(trip_count(op, *_get(parents, bounds)), 0), parents.count
        )
        if trips.sum() > _MOST_THREADS:
            raise CheckError(f"this loop starts more than {_MOST_THREADS:,} threads", op.loc)
        if copy_rows and 0 < trips.min() == trips.max() and copy_rows(parents, int(trips[0])):
            return
        parent = np.repeat(np.arange(parents.count), trips)
        if not len(parent):
            return
        threads, serial = parents.pick(parent, used), np.arange(len(parent))
        number = serial - (np.cumsum(trips) - trips)[parent]
        first = (np.cumsum(threads.population) - threads.population)[threads.block]
        threads.warp = first + (serial - first) // memory.warp_size
        threads.ids.append(serial)
        threads.values[counter] = threads.values[bounds[0]] + number * threads.values[bounds[2]]
        touched = len(memory.touches)
        body(threads)
        memory.join(touched, parent, number, len(parents.ids))

    return run


def _row_copy(decoder: Decoder, loop: Op) -> Callable[[Threads, int], bool] | None:
    """A shorter way to run a loop whose threads each copy one element of a row."""
    ops, counter = loop.body.ops[:-1], loop.body.args[0]
    if [op.name for op in ops] != ["memref.load", "memref.store"]:
        return None
    plain = (constant_of(loop["start"]), constant_of(loop["step"])) == (0, 1)
    if (
        not plain
        or ops[1]["value"] is not ops[0].result
        or ops[0].result in ops[1].group("indices")
    ):
        return None
    if any(op.group("indices").count(counter) != 1 for op in ops):
        return None
    sides = [
        (
            op,
            decoder.slot(op[group]),
            decoder.all_slots(indices := op.group("indices")),
            indices.index(counter),
        )
        for op, group in zip(ops, ("src", "dst"))
    ]
    position = decoder.slot(counter)

    def run(parents: Threads, length: int) -> bool:
        memory, parents.values[position] = parents.machine, 0
        found = [(op, parents.values[ref], _get(parents, at), axis) for op, ref, at, axis in sides]
        done = memory.copy_rows(parents, found, length)
        warps = -(-parents.population * length // memory.warp_size)
        memory.instructions += done * len(loop.body.ops) * warps
        return done

    return None if decoder.marks else run


def _access(decoder: Decoder, op: Op) -> Run:
    loads = op.name == "memref.load"
    memref, indices = decoder.slot(op["src" if loads else "dst"]), op.group("indices")
    at, results = [decoder.slot(index) for index in indices], decoder.all_slots(op.results)
    given = decoder.all_slots(op.group("value"))
    if op.name == "memref.atomic_rmw" and op.result.users:
        raise CompileError("the emulator cannot use what an atomic update returns", op.loc)

    def run(threads: Threads) -> None:
        place = op, threads, threads.values[memref], _get(threads, at)
        if loads:
            _set(threads, results, threads.machine.load(*place))
        else:
            threads.machine.store(*place, *_get(threads, given))

    return run


_RULES = {
    "scf.if": _branch,
    "scf.for": _for,
    "scf.while": _while,
    **dict.fromkeys(["memref.load", "memref.store", "memref.atomic_rmw"], _access),
}
