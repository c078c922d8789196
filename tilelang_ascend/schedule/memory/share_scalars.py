"""Passes a scalar from UB to the Cube core, which cannot read UB, where it steers Cube work.

All three cores meet before and after reading it from the workspace.

    %n = memref.load %ub    =>    copy to GM; meet; %n = memref.load %gm; meet
"""

from __future__ import annotations

from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.attributes import UNIT
from ...ir.builders import sync
from ...ir.builders.hivm import HivmBuilder
from ...ir.core import Op
from ...ir.effects import core_of, written_roots
from ...ir.index import expr_of
from ...ir.ops import memory_of
from ...ir.shapes import root_of
from ...ir.simplify import live_ops
from ...ir.types import I32
from ..context import Context
from .bufferize import allocate, copy

MEETING_FLAG = 14


def share_scalars(function: Op, context: Context) -> None:
    _assign_barriers(function)
    needed, _ = live_ops(function, lambda op: core_of(op) == "cube")
    # The second Vector core follows the Cube's path, and cannot see what the first has written.
    own = written_roots(op for op in function.walk() if core_of(op) == "vector")
    own = {root for root in own if root.op is None and not SyncPolicy.of(function).manual_cross}
    for op in function.find("memref.load"):
        if op in needed and (memory_of(op["src"]) == "UB" or root_of(op["src"]) in own):
            _share(op)
            return share_scalars(function, context)
    return None


def _assign_barriers(function: Op) -> None:
    """A barrier among Vector work alone is not the Cube's, which could not follow the branch."""
    for barrier in function.find("hivm.hir.pipe_barrier"):
        if not core_of(barrier):
            around = (
                {core_of(op) for op in outer.walk()} - {None} for outer in barrier.ancestors()
            )
            if next(filter(None, around), None) == {"vector"}:
                barrier.attrs[tile.CORE] = "vector"


def _share(load: Op) -> None:
    b, element = HivmBuilder.before(load), load.result.element
    value = b.load(load["src"], [expr_of(index) for index in load.group("indices")])
    value = b.convert("arith.extui", value, I32) if element.bits == 1 else value
    staged, shared = (allocate(b, (1,), value.element, memory) for memory in ("UB", "GM"))
    assert shared.op
    shared.op.attrs[tile.SYNCED] = UNIT
    b.op("hivm.hir.vbrc", src=value, dst=staged)
    copy(b, staged, shared)
    _meet(b)
    found = b.cast(b.load(shared, [0]), element)
    _meet(b)
    load.replace_with(found)


def _meet(b: HivmBuilder) -> None:
    sync.cross_flag(b, "set", "vector", "MTE3", "S", MEETING_FLAG)
    sync.cross_flag(b, "wait", "cube", "MTE3", "S", MEETING_FLAG)
    sync.cross_flag(b, "set", "cube", "MTE2", "S", MEETING_FLAG)
    sync.cross_flag(b, "wait", "vector", "MTE2", "S", MEETING_FLAG)
