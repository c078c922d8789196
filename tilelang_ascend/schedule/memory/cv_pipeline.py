"""DynamicCVPipeline: overlaps the Cube and Vector stages of a loop across its iterations.

A new stage starts wherever data crosses between the cores. Stage `s` then runs `s` iterations
late, under a guard, so any run-time trip count works. A buffer that spans stages rotates through
a slot for each. What the loop carries in memory must stay within one stage.

    for i { C1; V1; C2 }    =>    for t to n + 2 { if .. C1(t); if .. V1(t - 1); if .. C2(t - 2) }
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.effects import accesses, core_of, has_effect, written_roots
from ...ir.index import Index, ceil_div, expr_of, upper
from ...ir.ops import ForLoop
from ...ir.shapes import root_of
from ...ir.simplify import simplify
from ..context import Context

_MOST_STAGES = 8


@dataclass(eq=False)
class _Task:
    """An op of the loop's body that one core executes."""

    op: Op
    core: str
    touches: set[Value]
    writes: set[Value]
    stage: int = 0

    def conflicts(self, other: _Task) -> bool:
        return bool(self.writes & other.touches or self.touches & other.writes)


def cv_pipeline(function: Op, context: Context) -> None:
    policy = SyncPolicy.of(function)
    by_hand = policy.manual or policy.manual_cross
    if not context.options.cv_pipeline or by_hand:
        return
    for loop in reversed(function.find("scf.for")):
        tasks = _tasks(loop)
        if tasks and _assign_stages(loop, tasks):
            _skew(loop, tasks, spare_slot=context.options.multibuffer)
            simplify(function)


def _tasks(loop: Op) -> list[_Task] | None:
    """`None` unless all else in the body can be computed again in each stage."""
    if any(map(loop.contains, loop.body.terminator.operands)) or any(r.users for r in loop.results):
        return None
    tasks, written = [], written_roots(loop.walk())
    for op in loop.body.ops[:-1]:
        inside = op.walk()
        touches = {root_of(view) for inner in inside for view, _ in accesses(inner)}
        effects = [inner for inner in inside if has_effect(inner) and inner.name != "cf.assert"]
        if not effects and op.name != "cf.assert":
            if touches & written:
                return None
            continue
        cores = {core_of(inner) for inner in effects} or {"vector"}
        core = cores.pop()
        if cores or not core or op.results or not all(map(accesses, effects)):
            return None
        tasks.append(_Task(op, core, touches, written_roots(inside)))
    return tasks


def _assign_stages(loop: Op, tasks: list[_Task]) -> bool:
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
    return free and max(task.stage for task in tasks) >= 2 and upper(_count(loop)) > 1


def _count(loop: Op) -> Index:
    start, stop, step = map(expr_of, ForLoop.of(loop).bounds)
    return ceil_div(stop - start, step)


def _spans(loop: Op, tasks: list[_Task]) -> dict[Value, tuple[int, int]]:
    """The first and last stage of each buffer of the body."""
    buffers = [op.result for op in loop.body.ops if op.name == "memref.alloc"]
    stages = {root: [task.stage for task in tasks if root in task.touches] for root in buffers}
    return {root: (min(found), max(found)) for root, found in stages.items() if found}


def _skew(loop: Op, tasks: list[_Task], spare_slot: bool) -> None:
    b, count, last = Builder.before(loop), _count(loop), max(task.stage for task in tasks)
    skewed = b.loop(0, count + last)
    skewed.attrs[tile.LAST_STAGE] = last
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
                    _clone(b, task.op, loop, mapping)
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


def _clone(b: Builder, op: Op, loop: Op, mapping: dict[Value, Value]) -> None:
    """Copy `op` into a stage, after whatever it needs from the loop's body."""
    for operand in (value for inner in op.walk() for value in inner.operands):
        if operand not in mapping and operand.op and operand.block is loop.body:
            _clone(b, operand.op, loop, mapping)
    b.insert(op.clone(mapping))
