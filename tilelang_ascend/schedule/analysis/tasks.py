"""A loop's body as a list of tasks, which the pipelining passes put in another order."""

from __future__ import annotations

from dataclasses import dataclass

from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.effects import accesses, core_of, has_effect, written_roots
from ...ir.index import Index, ceil_div, expr_of
from ...ir.ops import ForLoop
from ...ir.shapes import root_of


@dataclass(eq=False)
class Task:
    """An op of the loop's body that one core executes."""

    op: Op
    core: str
    touches: set[Value]
    writes: set[Value]
    stage: int = 0

    def conflicts(self, other: Task) -> bool:
        return bool(self.writes & other.touches or self.touches & other.writes)


def tasks_of(loop: Op) -> list[Task] | None:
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
        tasks.append(Task(op, core, touches, written_roots(inside)))
    return tasks


def iterations(loop: Op) -> Index:
    start, stop, step = map(expr_of, ForLoop.of(loop).bounds)
    return ceil_div(stop - start, step)


def clone_from(b: Builder, op: Op, loop: Op, mapping: dict[Value, Value]) -> None:
    """Copy `op` into a stage, after whatever it needs from the loop's body."""
    for operand in (value for inner in op.walk() for value in inner.operands):
        if operand not in mapping and operand.op and operand.block is loop.body:
            clone_from(b, operand.op, loop, mapping)
    b.insert(op.clone(mapping))
