"""Runs a call to a thread function, and logs what it cost and which bytes it touched."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...errors import CompileError
from ...ir.core import Op
from ...ir.numerics import Array
from ...ir.types import I8
from ...target.costs import costs_of
from ..checks.footprints import expand
from ..checks.stores import Stored
from ..machine.core import Core
from ..machine.decoder import Decoder, Step
from ..machine.forms import ATOMIC, READ, WRITE
from ..machine.log import Event, with_form
from ..machine.refs import Access, BlockBatch, Space
from ..machine.work import CostedInstruction, Work
from .memory import ThreadMemory
from .races import Touch
from .threads import Threads, block_of

_BLOCK_SHIFT = 44  # keys hold a block above an address


def threads_call(decoder: Decoder, op: Op, function: Op) -> Step:
    if op.results:
        raise CompileError("the emulator cannot run a thread function that returns a value")
    simt, own = decoder.chip.simt, Decoder(decoder.module, decoder.chip, decoder.mark_steps)
    assert simt
    given, parameters = decoder.all_slots(op.operands), own.all_slots(function.body.args)
    body = block_of(own, function.body)
    whole = CostedInstruction(op, "SIMT", _unbound, work=lambda event: event.ins[0])
    # The checks see each access of the function on its own, so that they can quote its line.
    parts = {
        access: CostedInstruction(
            access, "SIMT", _unbound, atomic=np.add if access.name == "memref.atomic_rmw" else None
        )
        for access in function.find("memref.load", "memref.store", "memref.atomic_rmw")
    }

    def step(core: Core) -> None:
        core.machine.depends_on_data(op)
        memory, values = ThreadMemory(core, simt.warp_size), list(own.initial)
        for parameter, slot in zip(parameters, given):
            values[parameter] = core.own(core.values[slot])
        blocks = np.arange(core.lanes.count)
        body(Threads(memory, values, blocks, blocks, []))
        events = core.machine.chunk.events
        for which, work in _work(memory):
            events.append(with_form(Event(whole, core.index, _some(core, which), [work], [])))
        stores = core.machine.settings.stores
        for event, touches in _footprints(core, memory.touches, parts) if memory.has_data else ():
            if stores and touches[0].kind == WRITE:
                blocks = core.machine.chunk.first + core.lanes.ids
                stores.add(core.machine.position, partial(_stored, touches, blocks))
            events.append(with_form(event))

    return step


def _stored(touches: list[Touch], blocks: Array, block: int) -> Stored:
    own = [(touch, blocks[touch.block] == block) for touch in touches]
    rows = [touch.values[picked] for touch, picked in own if touch.values is not None]
    return np.concatenate([touch.address[picked] for touch, picked in own]), np.concatenate(rows)


def _unbound(*operands: Any) -> tuple[list[Any], list[Any]]:
    """Threads have made their accesses by the time that those are logged."""
    raise AssertionError("a thread function's events are not issued")


def _some(core: Core, which: Array) -> BlockBatch:
    return core.lanes if len(which) == core.lanes.count else BlockBatch(core.lanes.ids[which])


def _work(memory: ThreadMemory) -> Iterator[tuple[Array, Work]]:
    """For each group of blocks that moved the same amounts: the time of its slowest."""
    launch, count = memory.machine.launch, memory.core.lanes.count
    chip, costs = launch.chip, costs_of(launch.chip)
    assert chip.simt
    line, none = chip.simt.line_bytes, np.zeros(count, np.int64)
    payload, requests, ports = np.zeros((2, count), np.int64), np.zeros((2, count), np.int64), none
    lines: dict[Space, list[Array]] = defaultdict(list)
    for touch in memory.touches:
        at, block = touch.address // line, touch.block
        # A warp makes one request for each line. Its atomic updates go one at a time.
        asks = touch.leaders | (np.diff(at, prepend=-1) != 0)
        at, block, last = at[asks], block[asks], (touch.address[asks] + touch.size - 1) // line
        row, at = expand(at, last - at + 1)
        block = block[row]
        asked = memory.per_block(block)
        ports = ports + (memory.per_block(touch.block) if touch.kind == ATOMIC else asked)
        if isinstance(touch.space, int):
            payload[int(touch.kind != READ)] += memory.per_block(touch.block) * touch.size
            requests[int(touch.kind != READ)] += asked
            lines[touch.space].append(block << _BLOCK_SHIFT | at % 2**_BLOCK_SHIFT)
    distinct = sum(
        (memory.per_block(_distinct(np.concatenate(k)) >> _BLOCK_SHIFT) for k in lines.values()),
        none,
    )
    # Each line is fetched once, and again in the measure that the lines outgrow the cache.
    held = np.minimum(chip.simt.cache_bytes / line / np.maximum(distinct, 1), 1)
    fetched = distinct + (requests.sum(0) - distinct) * (1 - held)
    sharers = min(launch.blocks, launch.resident) * chip.megahertz * 1e6
    rate = min(costs.bytes_per_cycle["GM", "UB"], costs.hbm_bytes_per_second / sharers)
    busiest = np.maximum.reduce(
        [memory.instructions / chip.simt.schedulers, ports, fetched * line / rate]
    )
    cycles = costs.vector_start + costs.hbm_latency * (distinct > 0) + busiest
    _, groups = np.unique(np.vstack([payload, requests]), axis=1, return_inverse=True)
    for group in range(int(groups.max()) + 1):
        which = np.flatnonzero(groups.ravel() == group)
        moved = zip(
            (("GM", "UB"), ("UB", "GM")),
            payload[:, which[0]].tolist(),
            requests[:, which[0]].tolist(),
        )
        yield which, Work(float(cycles[which].max()), [entry for entry in moved if entry[1]])


def _distinct(keys: Array) -> Array:
    keys = np.sort(keys)
    return np.compress(np.diff(keys, prepend=-1) != 0, keys)


def _footprints(
    core: Core, touches: list[Touch], parts: dict[Op, Any]
) -> Iterator[tuple[Event, list[Touch]]]:
    """The bytes that each access touched, as contiguous runs: an event for each length of run."""
    by_op: dict[tuple[Op, Space, int], list[Touch]] = defaultdict(list)
    for touch in touches:
        if len(touch.address) and (touch.kind != READ or _may_change(core, touch.space)):
            by_op[touch.op, touch.space, touch.size].append(touch)
    for (op, space, size), found in by_op.items():
        keys = np.concatenate([touch.block << _BLOCK_SHIFT | touch.address for touch in found])
        keys = keys if (keys[1:] >= keys[:-1]).all() else np.sort(keys)
        begins = np.flatnonzero(np.diff(keys, prepend=keys[0] - 2**40) > size)
        lengths = keys[np.append(begins[1:], len(keys)) - 1] + size - keys[begins]
        for length in np.unique(lengths).tolist():
            which, accesses = _runs(space, keys[begins[lengths == length]], length)
            sides = (accesses, []) if found[0].kind == READ else ([], accesses)
            yield Event(parts[op], core.index, _some(core, which), *sides, turn=core.turn), found


def _may_change(core: Core, space: Space) -> bool:
    return isinstance(space, str) or space in core.machine.catalogue.watched


def _runs(space: Space, keys: Array, length: int) -> tuple[Array, list[Access]]:
    """The blocks that have such runs, and the runs. A block with fewer repeats its last one."""
    which, first, counts = np.unique(keys >> _BLOCK_SHIFT, return_index=True, return_counts=True)
    picks = first + np.minimum(np.arange(counts.max())[:, None], counts - 1)
    starts = keys[picks] % 2**_BLOCK_SHIFT
    steps = np.diff(starts, axis=0)
    sizes, strides = [length], [1]
    if steps.size and steps.flat[0] and (steps == steps.flat[0]).all():
        starts, sizes, strides = starts[:1], [len(starts), length], [int(steps.flat[0]), 1]
    shared = (starts == starts[:, :1]).all(1)
    return which, [
        Access(space, int(start[0]) if same else start, tuple(sizes), tuple(strides), I8)
        for start, same in zip(starts, shared)
    ]
