"""Replaces each allocation with its planned address, in the slot whose turn it is.

%x = alloc {offset 0, 2 slots}    =>    %x = pointer_cast(%runs mod 2 * 4096)
"""

from __future__ import annotations

from ...ir import tile
from ...ir.builders.base import Builder
from ...ir.core import Op
from ...ir.effects import core_of
from ...ir.index import Index, expr_of
from ...ir.ops import memory_of
from ...ir.simplify import simplify
from ...ir.types import I64
from ..analysis.buffers import allocations, slot_bytes
from ..analysis.loops import counter, loops_around
from ..context import Context


def assign_addresses(function: Op, context: Context) -> None:
    for buffer in allocations(function, context.chip).values():
        alloc = buffer.op
        # Where another core writes the buffer, it may do so before this one gets to a first use.
        one_core = len({core_of(user) for user in buffer.users}) == 1
        first_use = buffer.users[0].ancestor_in(alloc.block) if one_core else None
        lagging = [user for user in alloc.result.users if tile.LAG in user.attrs]
        for op in (*lagging, alloc) if tile.OFFSET in alloc.attrs else ():
            _replace(op, alloc, function, context, first_use)
    simplify(function)


def _replace(op: Op, alloc: Op, function: Op, context: Context, first_use: Op | None) -> None:
    b, slots = Builder.before(op), alloc.attrs[tile.BUFFERS]
    b.loc = alloc.loc  # reports name a buffer by it
    address: Index = alloc.attrs[tile.OFFSET]
    if slots > 1 and loops_around(alloc.block):
        runs = expr_of(counter(alloc.block, context)) + -op.attrs.get(tile.LAG, 0) % slots
        slot = b.binary("arith.remsi", b.index(runs), b.constant(slots))
        address += expr_of(slot) * slot_bytes(alloc, context.chip)
    if memory_of(op.result) == "GM":
        block = expr_of(b.op("hivm.hir.get_block_idx", [I64]).result)
        if tile.DOUBLED in alloc.attrs:
            core = expr_of(b.op("hivm.hir.get_sub_block_idx", [I64]).result)
            address += core * (slot_bytes(alloc, context.chip) // 2)
        shift = b.index(block * function.attrs[tile.WORKSPACE_BYTES] + address)
        new = b.op("memref.view", [op.result.type], src=function.body.args[0], shift=shift)
    else:
        start = b.index(address, I64)
        new = b.op("hivm.hir.pointer_cast", [op.result.type], addresses=start)
        if first_use and tile.BY_HAND in alloc.attrs:
            _mark_unwritten(alloc, new, first_use)
    op.replace_with(new.result)


def _mark_unwritten(alloc: Op, cast: Op, first_use: Op) -> None:
    """Until its first use, a buffer's bytes may be another's. At an address that the author chose
    it may be meant to see that other's data, but never what the block before left on its core."""
    attrs = {tile.BY_HAND: alloc.attrs[tile.BY_HAND]}
    if tile.ADDRESS not in alloc.attrs:
        b, start = Builder.before(first_use), cast["addresses"]
    elif loop := next((x for x in alloc.ancestors() if tile.BLOCK_LOOP in x.attrs), None):
        b = Builder.at_start(loop.body)
        b.loc, start = alloc.loc, b.index(alloc.attrs[tile.OFFSET], I64)
    else:
        return
    b.op(cast.name, [cast.result.type], attrs, addresses=start)
