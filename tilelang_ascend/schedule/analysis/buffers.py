"""What the passes after bufferization know about each allocation."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from ...ir import tile
from ...ir.core import Op, Value
from ...ir.effects import accesses
from ...ir.index import round_up
from ...ir.ops import VIEWS, memory_of
from ...ir.shapes import root_of
from ...target.chips import Chip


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
        return int(self.op.attrs.get(tile.BUFFERS) or self.op.attrs.get(tile.WANTED_BUFFERS, 1))


def slot_bytes(alloc: Op, chip: Chip) -> int:
    type_, memory = alloc.result.memref, memory_of(alloc.result)
    bits = math.prod(size or 0 for size in type_.shape) * type_.element.bits
    size = round_up(-(-bits // 8), 512 if memory == "GM" else chip.alignment(memory))
    return size * (2 if tile.DOUBLED in alloc.attrs else 1)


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
        if tile.LAG in op.attrs:
            return int(op.attrs[tile.LAG])
        view = op["src"]
    return 0
