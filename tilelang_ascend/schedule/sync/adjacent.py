"""Sync as TileLang's automatic pass places it, so that its kernels take the time that they would.

That pass knows buffers only by name. It puts each set right before its wait, so a pipe waits for
all that the other pipe has been given. And where it loses track, it drains the core.

    load %x; vexp %x; vadd %sum; store    =>    load %x; ...; set[V, MTE2]; wait[V, MTE2]; load %x
"""

from __future__ import annotations

from ...ir import tile
from ...ir.builders import sync
from ...ir.builders.base import Builder
from ...ir.core import Op
from ...ir.effects import is_pure
from ..analysis.loops import loops_around
from .hazards import Hazards
from .ordering import Edge


def is_adjacent(edge: Edge, function: Op) -> bool:
    """Flags inside a library routine, or around the slots of a pipelined loop, stand apart."""
    if tile.ADJACENT_FLAGS not in function.attrs or edge.crosses:
        return False
    in_product = {edge.source[1], edge.target[1]} == {"M", "MTE1"}
    in_product &= edge.after.loc.statement == edge.before.loc.statement
    return not in_product and tile.PIPELINED not in edge.after.block.op.attrs


def drain_cores(hazards: Hazards) -> None:
    """A barrier on all pipes around each branch, and before a scalar operand is read."""
    if tile.ADJACENT_FLAGS not in hazards.function.attrs:
        return
    for op, inside in hazards.inside.items():
        if op.name == "scf.if" and _is_the_authors(op, [access.op for access in inside]):
            places = [Builder.before(op), Builder.after(op)]
        elif op.name == "memref.load" and _feeds_another_pipe(op):
            places = [Builder.before(op)]
        else:
            continue
        for b in places:
            for core in sorted({access.unit[0] for access in inside}):
                b.stamp = {tile.CORE: core}
                sync.barrier(b, "ALL")


def _is_the_authors(branch: Op, inside: list[Op]) -> bool:
    """Not one that a routine has inside it, nor one that is hoisted out of the loops."""
    varies = any(loop.contains(branch["condition"]) for loop in loops_around(branch.block))
    statement = any(op.loc.statement != branch.loc.statement for op in inside)
    return varies and statement and tile.STAGE not in branch.attrs


def _feeds_another_pipe(load: Op) -> bool:
    users = list(load.result.users)
    for user in users:
        if not is_pure(user) and user.name.startswith(("hivm.", "linalg.", "func.call")):
            return True
        users += [u for r in user.results if is_pure(user) for u in r.users if u not in users]
    return False
