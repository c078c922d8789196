"""Replaces each allocation with its planned address, in the slot whose turn it is.

%x = alloc {offset 0, 2 slots}    =>    %x = pointer_cast(%runs mod 2 * 4096)
"""

from __future__ import annotations

from ..ir import abi
from ..ir.builder import Builder
from ..ir.core import Op
from ..ir.index import Index, expr_of
from ..ir.simplify import simplify
from ..ir.types import I64
from .buffers import LAG, OFFSET, slot_bytes
from .context import Context
from .effects import memory_of
from .loops import counter, loops_around


def assign_addresses(function: Op, context: Context) -> None:
    for alloc in function.find("memref.alloc"):
        lagging = [user for user in alloc.result.users if LAG in user.attrs]
        for op in (*lagging, alloc) if OFFSET in alloc.attrs else ():
            _replace(op, alloc, function, context)
    simplify(function)


def _replace(op: Op, alloc: Op, function: Op, context: Context) -> None:
    b, slots = Builder.before(op), alloc.attrs[abi.BUFFERS]
    address: Index = alloc.attrs[OFFSET]
    if slots > 1 and loops_around(alloc.block):
        runs = expr_of(counter(alloc.block, context)) + -op.attrs.get(LAG, 0) % slots
        slot = b.binary("arith.remsi", b.index(runs), b.constant(slots))
        address += expr_of(slot) * slot_bytes(alloc, context.chip)
    if memory_of(op.result) == "GM":
        block = expr_of(b.op("hivm.hir.get_block_idx", [I64]).result)
        shift = b.index(block * function.attrs[abi.WORKSPACE_BYTES] + address)
        new = b.op("memref.view", [op.result.type], src=function.body.args[0], shift=shift)
    else:
        attrs = (
            {abi.BY_HAND: alloc.attrs[abi.BY_HAND]}
            if abi.BY_HAND in alloc.attrs and abi.ADDRESS not in alloc.attrs
            else {}
        )
        new = b.op(
            "hivm.hir.pointer_cast", [op.result.type], attrs, addresses=b.index(address, I64)
        )
    op.replace_with(new.result)
