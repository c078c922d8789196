"""The HFusion that Huawei's compiler is given: static tiles, with sums folded into products.

Triton hands it `dot(a, b, acc)`. It keeps that sum in L0C, but sends a separate add through the
Vector cores, so it must get the same from us.

    %p = matmul %a, %b outs(zeros); add %acc, %p    =>    matmul %a, %b outs(%acc)
"""

from __future__ import annotations

from ...errors import CompileError
from ...ir import abi, tile
from ...ir.core import Op, Value
from ...ir.index import constant_of
from ...ir.ops import CROSS_CORE_OPS, IN_CORE_SYNC, PIN
from ...ir.simplify import simplify
from .pad_tiles import pad_tiles


def for_vendor(module: Op) -> Op:
    if placed := placed_by_hand(module):
        raise CompileError(
            "Huawei's compiler chooses memories, addresses and flags itself, so it would ignore "
            "this. Remove it, or use the default backend.",
            placed.loc,
        )
    module = pad_tiles(module)
    for function in abi.functions(module):
        for op in function.find("linalg.elemwise_binary"):
            if op.case("fun") == "add":
                _fold(op)
        simplify(function)
    return module


def placed_by_hand(module: Op) -> Op | None:
    """The first pin, allocation, flag or core scope that the kernel's author wrote."""
    for op in module.walk():
        marks = {tile.BY_HAND, tile.CORE} & op.attrs.keys()
        if marks or op.name in (PIN, *IN_CORE_SYNC, *CROSS_CORE_OPS):
            return op
    return None


def _fold(add: Op) -> None:
    for total, value in (add.group("src"), add.group("src")[::-1]):
        product = value.defined_by("linalg.matmul")
        fits = total.type == value.type and total is not value and len(value.users) == 1
        if product and fits and product.block is add.block and _is_zero(product["dst"]):
            product.move_before(add)
            product.set_group("dst", [total])
            add.replace_with(value)
            return


def _is_zero(value: Value) -> bool:
    fill = value.defined_by("linalg.fill")
    return fill is not None and constant_of(fill["src"]) == 0
