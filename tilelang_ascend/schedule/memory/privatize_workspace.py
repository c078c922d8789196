"""Gives each Vector core its own copy of workspace that the Vector cores write and read back.

Only the first core writes GM outside `tile.vector_cores`, and inside it their tiles differ.

    copy %x, %gm; copy %gm, %y    =>    on each core { copy %x, %gm[core] }; copy %gm[core], %y
"""

from __future__ import annotations

from ...ir import tile
from ...ir.attributes import UNIT
from ...ir.builders.base import Builder
from ...ir.core import Op
from ...ir.effects import core_of, written_roots
from ...ir.types import I1
from ..analysis.buffers import allocations
from ..context import Context


def privatize_workspace(function: Op, context: Context) -> None:
    if not any(tile.EACH_VECTOR_CORE in op.attrs for op in function.find("scf.if")):
        return
    for root, buffer in allocations(function, context.chip).items():
        users = [op for op in buffer.users if core_of(op) == "vector"]
        writers = [op for op in users if root in written_roots([op])]
        if (
            buffer.memory != "GM"
            or tile.BY_HAND in buffer.op.attrs
            or not 0 < len(writers) < len(users)
        ):
            continue
        buffer.op.attrs[tile.DOUBLED] = UNIT
        for op in writers:
            b = Builder.before(op)
            both = b.branch(b.constant(True, I1))
            both.attrs[tile.EACH_VECTOR_CORE] = UNIT
            op.move_before(both.body.terminator)
