"""Questions about loops, and counters threaded through them."""

from __future__ import annotations

import math

from ...ir import tile
from ...ir.builders.base import Builder
from ...ir.core import Block, Op, Value
from ...ir.index import ceil_div, expr_of, lower, upper
from ...ir.ops import LOOPS, ForLoop
from ...ir.types import INDEX
from ..context import Context


def loops_around(block: Block) -> list[Op]:
    """Innermost first."""
    return [op for op in block.op.ancestors() if op.name in LOOPS]


def trip_counts(loop: Op) -> tuple[int, float]:
    """The least and the most iterations."""
    if loop.name != "scf.for":
        return 0, math.inf
    start, stop, step = map(expr_of, ForLoop.of(loop).bounds)
    count = ceil_div(stop - start, step)
    sure = tile.BLOCK_LOOP in loop.attrs or lower(stop - start) > 0
    return int(max(lower(count), sure)), upper(count)


def always_runs(loop: Op) -> bool:
    return trip_counts(loop)[0] > 0


def carry(loop: Op, init: Value) -> tuple[Value, Value]:
    """Add a carried value that the body hands on unchanged; returns it inside and after."""
    loop.set_group("inits", [*loop.group("inits"), init])
    for block in loop.blocks:
        inside = block.add_arg(init.type)
        block.terminator.set_group("values", [*block.terminator.group("values"), inside])
    return inside, loop.add_result(init.type)


def set_last_yield(block: Block, value: Value) -> None:
    block.terminator.set_group("values", [*block.terminator.operands[:-1], value])


def with_else(branch: Op) -> Op:
    if not branch.regions[1]:
        block = Block()
        block.parent = branch
        block.append(Op("scf.yield", branch.loc, [[]]))
        branch.regions[1].append(block)
    return branch


def counter(block: Block, context: Context) -> Value:
    """How many times `block` has run before, over the whole launch."""
    if block not in context.counters:
        chain = [block]
        while chain[-1].op.name != "func.func":
            chain.append(chain[-1].op.block)
        value = Builder.at_start(chain[-1]).constant(0)
        context.counters[block], context.totals[block] = _thread(chain[-2::-1], value)
    return context.counters[block]


def _thread(path: list[Block], value: Value) -> tuple[Value, Value]:
    """Pass `value` down `path` and one more back up; returns it at the bottom and after."""
    block, op = path[0], path[0].op
    if op.name in LOOPS:
        inside, after = carry(op, value)
    else:
        for side in with_else(op).blocks:
            side.terminator.set_group("values", [*side.terminator.operands, value])
        inside, after = value, op.add_result(INDEX)
    if path[1:]:
        inside, following = _thread(path[1:], inside)
    else:
        following = Builder.before(block.terminator).index(expr_of(inside) + 1)
    set_last_yield(block, following)
    return inside, after
