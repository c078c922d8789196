"""Gives a function two versions: one for the sizes at which some loops all run, and a general one.

for %block { for %k = 0 to %n {...} }
=>  if %n > 0 { for %block { for %k = 0 to max(%n, 1) {...} } } else { as it was }
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.index import Index, expr_of, maximum, minimum
from ...ir.simplify import simplify


def length_of(loop: Op) -> Index:
    return expr_of(loop["stop"]) - expr_of(loop["start"])


def unswitch(function: Op, loops: Sequence[Op]) -> list[Op]:
    """The length of each of `loops` is a form of open sizes. Gives the loops that now never run."""
    never_run = list(loops) if len({*map(length_of, loops)}) == 1 else []
    work, b = function.body.ops[:-1], Builder.before(function.body.terminator)
    shortest = functools.reduce(minimum, map(length_of, loops))
    choice = b.branch(b.compare("sgt", shortest, 0), otherwise=True)
    copies: dict[Value, Value] = {}
    for op in work:
        Builder.before(choice.body.terminator).insert(op.clone(copies))
        op.move_before(choice.blocks[1].terminator)
    for loop in (copies[loop.body.args[0]].block.op for loop in loops):
        stop = expr_of(loop["start"]) + maximum(length_of(loop), 1)
        loop.set_group("stop", [Builder.before(loop).index(stop, loop["stop"].element)])
    simplify(function)
    return never_run
