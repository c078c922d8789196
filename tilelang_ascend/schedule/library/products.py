"""Leaves a product's operands in L1, for the library's `mmadL1`, which feeds L0A and L0B itself."""

from __future__ import annotations

from ...errors import CompileError
from ...ir import tile
from ...ir.builders import sync
from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.index import round_up
from ...ir.ops import MATMUL, PIN
from ...ir.shapes import largest, root_of, shape_of
from ...ir.simplify import simplify
from ...ir.types import ADDRESS_SPACES
from ...target.chips import ROW_BYTES
from ..analysis.views import relocate
from ..context import Context


def refuse_l0_operands(function: Op, context: Context) -> None:
    for op in function.find(PIN, "memref.alloc"):
        for memory in ("L0A", "L0B"):
            pinned = op.case("memory_space") == ADDRESS_SPACES[memory]
            if pinned or (op.result.is_memref and op.result.memref.memory == memory):
                raise CompileError(
                    f"the route `hivm` cannot keep this {'pin to' if pinned else 'buffer in'} "
                    f"{memory}: Huawei's routine for a product fills L0A and L0B itself. Use L1 "
                    "here, or take the route `pto`.",
                    op.loc,
                )


def fit_products(function: Op, context: Context) -> None:
    """On buffers. For 8-bit operands the routine reads and writes blocks of 32 x 32."""
    products = function.find(MATMUL)
    for op in products:
        for side in ("a", "b", "dst") if op["a"].element.bits <= 8 else ():
            _enlarge(root_of(op[side]), op)
    simplify(function)


def _enlarge(buffer: Value, product: Op) -> None:
    alloc, shape = buffer.op, largest(shape_of(buffer))
    whole = (*shape[:-2], *(round_up(size, ROW_BYTES) for size in shape[-2:]))
    if alloc is None or whole == shape:
        return
    if tile.BY_HAND in alloc.attrs and tile.ADDRESS in alloc.attrs:
        raise CompileError(
            "the route `hivm` cannot keep this buffer at its address: Huawei's routine for an "
            f"8-bit product needs its sides to be multiples of {ROW_BYTES}",
            alloc.loc,
            product.loc,
        )
    b = Builder.before(alloc)
    relocate(
        buffer, b.corner(b.alloc(whole, buffer.element, buffer.memref.memory, alloc.attrs), shape)
    )
    alloc.erase()


def prime_products(function: Op, context: Context) -> None:
    """On the 950 the routine expects the flags of L0's two halves to be set, and leaves them so."""
    if not (context.chip.product_keeps_turn and function.find(MATMUL)):
        return
    for b, action in (
        (Builder.at_start(function.body), "set"),
        (Builder.before(function.body.terminator), "wait"),
    ):
        for half in (0, 1):
            sync.flag(b, action, "M", "MTE1", half)
