"""DynamicCVPipeline: overlaps the Cube and Vector stages of a loop across its iterations.

A new stage starts wherever data crosses between the cores. Stage `s` then runs `s` iterations
late, under a guard, so any run-time trip count works. A buffer that spans stages rotates through
a slot for each. What the loop carries in memory must stay within one stage.

    for i { C1; V1; C2 }    =>    for t to n + 2 { if .. C1(t); if .. V1(t - 1); if .. C2(t - 2) }
"""

from __future__ import annotations

import math

from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.effects import written_roots
from ...ir.index import Index, expr_of, upper
from ...ir.simplify import simplify
from ..analysis.tasks import Task, clone_from, iterations, tasks_of
from ..context import Context

_MOST_STAGES = 8


def cv_pipeline(function: Op, context: Context) -> None:
    policy = SyncPolicy.of(function)
    by_hand = policy.manual or policy.manual_cross
    if not context.options.cv_pipeline or by_hand or tile.ADJACENT_FLAGS in function.attrs:
        return
    for loop in reversed(function.find("scf.for")):
        tasks = tasks_of(loop)
        if tasks and _assign_stages(loop, tasks):
            _skew(loop, tasks, spare_slot=context.options.multibuffer)
            simplify(function)


def _assign_stages(loop: Op, tasks: list[Task]) -> bool:
    earlier = {task: [t for t in tasks[:at] if t.conflicts(task)] for at, task in enumerate(tasks)}
    carried = [root for root in written_roots(loop.walk()) if not loop.contains(root)]
    groups = [[task for task in tasks if root in task.touches] for root in carried]
    before = None
    while before != (before := [task.stage for task in tasks]):
        for task in tasks:
            task.stage = max(
                [task.stage, *(t.stage + (t.core != task.core) for t in earlier[task])]
            )
        for group in groups:
            latest = max(task.stage for task in group)
            for task in group:
                task.stage = latest
        if max(task.stage for task in tasks) > _MOST_STAGES:  # a recurrence through both cores
            return False
    early = {task for group in groups for task in group}
    for task in tasks:
        if any(t in early or t.core != task.core for t in earlier[task]):
            early.add(task)
    for task in reversed(tasks):  # what only depends on arguments waits until it is needed
        needed = [t.stage - (t.core != task.core) for t in tasks if task in earlier[t]]
        task.stage = min(needed) if needed and task not in early else task.stage
    placed = [
        root.op for root, span in _spans(loop, tasks).items() if root.op and span[0] < span[1]
    ]
    free = not any(op.attrs.keys() & {tile.ADDRESS, tile.BUFFERS, tile.BY_HAND} for op in placed)
    return free and max(task.stage for task in tasks) >= 2 and upper(iterations(loop)) > 1


def _spans(loop: Op, tasks: list[Task]) -> dict[Value, tuple[int, int]]:
    """The first and last stage of each buffer of the body."""
    buffers = [op.result for op in loop.body.ops if op.name == "memref.alloc"]
    stages = {root: [task.stage for task in tasks if root in task.touches] for root in buffers}
    return {root: (min(found), max(found)) for root, found in stages.items() if found}


def _skew(loop: Op, tasks: list[Task], spare_slot: bool) -> None:
    b, count, last = Builder.before(loop), iterations(loop), max(task.stage for task in tasks)
    skewed = b.loop(0, count + last)
    skewed.attrs[tile.LAST_STAGE] = last
    if tile.BLOCK_LOOP in loop.attrs:
        skewed.attrs[tile.PIPELINED_BLOCKS] = loop.attrs[tile.BLOCK_LOOP]
    turn, b = expr_of(skewed.body.args[0]), Builder.at_start(skewed.body)
    shared: dict[Value, tuple[Value, int]] = {}
    for root, (first, end) in _spans(loop, tasks).items():
        if root.op and first < end:
            alloc = b.insert(root.op.clone())
            alloc.attrs |= {
                tile.LEAST_BUFFERS: end - first + 1,
                tile.WANTED_BUFFERS: end - first + 1 + spare_slot,
            }
            shared[root] = alloc.result, first
    for stage, core in sorted({(task.stage, task.core) for task in tasks}):
        number = turn - stage
        inside = b.binary(
            "arith.andi", b.compare("sge", number, 0), b.compare("slt", number, count)
        )
        mapping = {
            root: b.op("memref.cast", [new.type], {tile.LAG: stage - first}, src=new).result
            if stage > first
            else new
            for root, (new, first) in shared.items()
        }
        guard = b.branch(inside)
        guard.attrs[tile.STAGE] = stage
        with b.inside(guard.body):
            mapping |= _iteration(b, loop, number, count)
            for task in tasks:
                if (task.stage, task.core) == (stage, core):
                    clone_from(b, task.op, loop, mapping)
    loop.erase()


def _iteration(b: Builder, loop: Op, number: Index, count: Index) -> dict[Value, Value]:
    """The loop's counter and carried scalars in iteration `number`."""
    if math.isfinite(upper(count)):  # under the guard it has the bounds that it had before
        number = b.below(number, int(upper(count)))
    counter = expr_of(loop["start"]) + number * expr_of(loop["step"])
    first = b.compare("eq", number, 0)
    carried = [
        b.choose(first, *pair) for pair in zip(loop.group("inits"), loop.body.terminator.operands)
    ]
    return dict(zip(loop.body.args, [b.index(counter, loop.body.args[0].element), *carried]))
