"""What the passes after bufferization know about each allocation."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from ...ir import abi
from ...ir.core import Op, Value
from ...ir.dialects.memref import VIEWS
from ...ir.effects import accesses, memory_of
from ...ir.index import round_up
from ...ir.shapes import root_of
from ...target.chips import Chip

WANTED = "tile.wanted_buffers"  # slots that the planner may cut down; `abi.BUFFERS` it may not
OFFSET = "tile.offset"  # the planned address of the first slot
DOUBLED = "tile.doubled"  # on workspace: each slot has a half for each Vector core
LAG = "tile.lag"  # on a cast of an allocation: the slot of that many rotations ago


@dataclass(eq=False)
class Allocation:
    op: Op
    size: int  # of one slot, aligned
    users: list[Op] = field(default_factory=list)

    @property
    def memory(self) -> str:
        return memory_of(self.op.result)

    @property
    def slots(self) -> int:
        return int(self.op.attrs.get(abi.BUFFERS) or self.op.attrs.get(WANTED, 1))


def slot_bytes(alloc: Op, chip: Chip) -> int:
    type_, memory = alloc.result.memref, memory_of(alloc.result)
    bits = math.prod(size or 0 for size in type_.shape) * type_.element.bits
    size = round_up(-(-bits // 8), 512 if memory == "GM" else chip.alignment(memory))
    return size * (2 if DOUBLED in alloc.attrs else 1)


def allocations(function: Op, chip: Chip) -> dict[Value, Allocation]:
    found = {
        op.result: Allocation(op, slot_bytes(op, chip)) for op in function.find("memref.alloc")
    }
    for op in function.body.walk():
        for view, _ in accesses(op):
            if (root := root_of(view)) in found:
                found[root].users.append(op)
    return found


def lag_of(view: Value) -> int:
    while op := view.defined_by(*VIEWS, "hivm.hir.bitcast"):
        if LAG in op.attrs:
            return int(op.attrs[LAG])
        view = op["src"]
    return 0
