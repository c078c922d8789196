"""MultiBuffer: asks for a slot for each pipe that a buffer in a loop passes through.

While one pipe works on a slot, the pipe before it fills the next. The planner grants what fits.

    for { %x = alloc; load %x; vexp %x }    =>    for { %x = alloc {2 slots}; ... }
"""

from __future__ import annotations

from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.core import Op
from ...ir.effects import core_of
from ...target.pipes import pipe_of
from ..analysis.buffers import allocations
from ..analysis.loops import loops_around
from ..context import Context

_MOST_SLOTS = 3


def multibuffer(function: Op, context: Context) -> None:
    if not context.options.multibuffer:
        return
    for buffer in allocations(function, context.chip).values():
        attrs = buffer.op.attrs
        placed = attrs.keys() & {tile.BUFFERS, tile.ADDRESS, tile.BY_HAND}
        # Under manual sync the author's flags assume one slot for all but the Cube's own feed.
        ours = not SyncPolicy.of(function).manual or buffer.memory in ("L0A", "L0B")
        if loops_around(buffer.op.block) and ours and not placed:
            units = {(core_of(op), pipe_of(op, context.chip)) for op in buffer.users}
            pipes = [pipe for _, pipe in units]
            if len(units) > 1 and set(pipes) - {"S", "V"} and all(core for core, _ in units):
                attrs[tile.WANTED_BUFFERS] = max(
                    attrs.get(tile.WANTED_BUFFERS, 1), min(len(units), _MOST_SLOTS)
                )
