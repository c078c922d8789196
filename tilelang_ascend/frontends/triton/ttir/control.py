"""Leaves one function of one block, whose control flow is all `scf`.

An early `return` reaches us as jumps between blocks. They form no cycle, since Triton allows no
`return` in a loop. The sides of each jump become the sides of an `scf.if`, up to where they meet:

    cond_br %c, ^exit, ^rest; ^exit: return; ^rest: A; return    =>    if %c {} else { A }
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from ....ir import tile
from ....ir.builders.base import Builder
from ....ir.core import Block, Op, Value
from ....ir.index import constant_of
from ....ir.simplify import incoming_values
from .parsing import numbers

_EXIT = -1


def single_function(module: Op) -> Op:
    functions = {op.attrs["sym_name"]: op for op in module.find("tt.func")}
    for function in functions.values():
        if len(function.blocks) > 1:
            _structure(function)
    kernel = next(f for f in functions.values() if f.attrs.get("sym_visibility") != "private")
    while calls := kernel.find("tt.call"):
        for call in calls:
            body, b = functions[call.attrs["callee"].name].body, Builder.before(call)
            values = dict(zip(body.args, call.operands))
            for op in body.ops[:-1]:
                b.insert(op.clone(values))
            call.replace_with(*(values[value] for value in body.terminator.operands))
    for loop in kernel.find("scf.while"):
        _forward_everything(loop)
    return kernel


def _forward_everything(loop: Op) -> None:
    """Triton's test passes on only the carried values that are used. Our passes pair them all."""
    before, after = loop.blocks
    forwarded, old = before.terminator.group("values"), (after.args, loop.results)
    after.args = [Value(arg.type, after) for arg in before.args]
    loop.results = [Value(arg.type, loop) for arg in before.args]
    for values, new in zip(old, (after.args, loop.results)):
        renamed = dict(zip(before.args, new))
        for value, source in zip(values, forwarded):
            value.replace_with(renamed.get(source, source))
    before.terminator.set_group("values", before.args)


def _structure(function: Op) -> None:
    blocks = function.blocks

    def successors(at: int) -> Sequence[int]:
        return blocks[at].terminator.attrs.get(tile.SUCCESSORS) or (_EXIT,)

    @cache
    def post_dominators(at: int) -> tuple[int, ...]:
        """Nearest first, without the block itself."""
        if at == _EXIT:
            return ()
        first, *others = ((after, *post_dominators(after)) for after in successors(at))
        return tuple(block for block in first if all(block in path for path in others))

    def copy(at: int, passed: Sequence[Value], stop: int, b: Builder) -> Sequence[Value]:
        """The path from `at` up to `stop`, and the values that it passes there."""
        while at != stop:
            values.update(zip(blocks[at].args, passed))
            for op in blocks[at].ops[:-1]:
                b.insert(op.clone(values))
            end = blocks[at].terminator
            passed = [values[value] for value in end.operands]
            if end.name == "cf.cond_br":
                b.loc, split = end.loc, 1 + numbers(end, "operandSegmentSizes")[1]
                branch, join = b.branch(passed[0], otherwise=True), post_dominators(at)[0]
                sides = zip(branch.blocks, successors(at), (passed[1:split], passed[split:]))
                for side, target, given in sides:
                    with b.inside(side):
                        side.terminator.set_group("values", copy(target, given, join, b))
                passed = [branch.add_result(x.type) for x in branch.body.terminator.operands]
            at = post_dominators(at)[0]
        return passed

    values: dict[Value, Value] = {}
    body = Block(arg.type for arg in blocks[0].args)
    results = copy(0, body.args, _EXIT, Builder(body, function.loc))
    body.append(Op("tt.return", function.loc, [results]))
    body.parent, function.regions = function, [[body]]


def merged_values(op: Op) -> list[Value]:
    """The results and block arguments of an `scf` op, but for a loop's counter."""
    return [*op.results, *(x for block in op.blocks for x in block.args[op.name == "scf.for" :])]


def sources_of(value: Value) -> list[Value]:
    """What `value` may be a copy of, through loops and branches."""
    seen, work, found = {value}, [value], []
    while work:
        incoming = incoming_values(current := work.pop())
        found += [] if incoming else [current]
        work += [x for x in dict.fromkeys(incoming) if x not in seen]
        seen.update(incoming)
    return found


def drop_unchanged_values(function: Op) -> None:
    """Let the users of a carried value that never changes, such as a stride, see its source."""
    for op in function.find("scf.for", "scf.while", "scf.if"):
        for value in merged_values(op):
            first, *others = sources_of(value)
            known = constant_of(first) if not first.element.is_float else None
            if known is not None and all(constant_of(other) == known for other in others):
                value.replace_with(Builder.before(op).constant(known, first.element))
            elif not others:
                value.replace_with(first)
