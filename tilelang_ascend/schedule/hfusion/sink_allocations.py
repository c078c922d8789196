"""Moves allocations into the loops that use them, so that they can share memory there.

TileLang declares every buffer at the top of the kernel, which would keep it alive over whole loops.
A buffer is taken to be new in each iteration if that starts by writing it. Should the rest of the
iteration read bytes from an earlier one after all, the check for unwritten memory says so.
"""

from __future__ import annotations

from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.core import Op, Value
from ...ir.effects import accesses
from ...ir.index import constant_of
from ...ir.ops import MATMUL, VIEWS
from ...ir.shapes import root_of
from ..context import Context


def _first_touch(op: Op, buffer: Value) -> str | None:
    """Whether `op` starts with a "write" that is sure to happen, or with some "other" access."""
    if op.name == "scf.if":
        sides = [_first_in(block.ops, buffer) for block in op.blocks]
        return "write" if sides == ["write"] * 2 else "other" if "other" in sides else None
    if op.regions:
        return _first_in([inner for block in op.blocks for inner in block.ops], buffer)
    if op.name == "bufferization.to_tensor":
        restarts = all(
            u.name == MATMUL and u["dst"] is op.result and constant_of(u["init"]) != 0
            for u in op.result.users
        )
        return "other" if root_of(op["src"]) is buffer and not restarts else None
    found = [writes for view, writes in accesses(op) if root_of(view) is buffer]
    return None if not found else "write" if all(found) else "other"


def _first_in(ops: list[Op], buffer: Value) -> str | None:
    return next(filter(None, (_first_touch(op, buffer) for op in ops)), None)


def _views_and_accesses(buffer: Value) -> tuple[list[Op], list[Op]]:
    """The views of `buffer`, each after its source, and the other ops that use it or them."""
    views: list[Op] = []
    others: list[Op] = []
    for user in buffer.users:
        if user.name in VIEWS:
            deeper, users = _views_and_accesses(user.result)
            views += [user, *deeper]
            others += users
        else:
            others.append(user)
    return views, others


def sink_allocations(function: Op, context: Context) -> None:
    if not SyncPolicy.of(function).shared_buffers:
        return
    for alloc in function.find("memref.alloc"):
        views, users = _views_and_accesses(alloc.result)
        if tile.BY_HAND not in alloc.attrs or tile.ADDRESS in alloc.attrs or not users:
            continue
        for outer in users[0].ancestors():
            block = next((b for b in outer.blocks if all(u.ancestor_in(b) for u in users)), None)
            if block is alloc.block:
                break
            if block and _first_in(block.ops, alloc.result) == "write":
                first = block.ops[0]
                for op in (alloc, *(view for view in views if not view.ancestor_in(block))):
                    op.move_before(first)
                break
