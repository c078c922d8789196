"""The HFusion that Huawei's compiler is given: static tiles, in the forms that Triton gives it.

It fails on some other forms, and is slow on others. Triton hands it `dot(a, b, acc)`, for one: it
keeps that sum in L0C, but sends a separate add through the Vector cores.

    %p = matmul %a, %b outs(zeros); add %acc, %p    =>    matmul %a, %b outs(%acc)
"""

from __future__ import annotations

from ...diagnostics import remark
from ...errors import CompileError
from ...ir import abi, tile
from ...ir.core import Op, Value
from ...ir.index import constant_of
from ...ir.ops import CROSS_CORE_OPS, IN_CORE_SYNC, PIN
from ...ir.simplify import simplify
from ...ir.types import ADDRESS_SPACES, I4
from ...target.chips import Chip
from .exact_arithmetic import exact_arithmetic, lift_scalar_functions
from .expand_ops import expand_rearrangements
from .pad_tiles import pad_tiles
from .sort_by_keys import sort_by_keys
from .vendor_faults import (
    rewrite_buffers,
    rewrite_carried_tiles,
    rewrite_positions,
    rewrite_spread_elements,
)


def for_vendor(module: Op, chip: Chip) -> Op:
    if placed := placed_by_hand(module):
        raise CompileError(
            "Huawei's compiler chooses memories, addresses and flags itself, so it would ignore "
            f"this {_kind_of(placed)}. Remove it, or use the default backend and the route `pto` "
            "or `hivm`.",
            placed.loc,
        )
    _require_known_types(module)
    module = module.clone()
    for function in abi.functions(module):
        expand_rearrangements(function)
        if chip.registers:
            sort_by_keys(function)
        lift_scalar_functions(function)
        rewrite_carried_tiles(function, fuses=bool(chip.registers))  # it adds arithmetic
        exact_arithmetic(function, chip)
        rewrite_buffers(function)
        simplify(function)
    module = pad_tiles(module, by_select=bool(chip.registers))
    for function in abi.functions(module):
        for op in function.find("linalg.elemwise_binary"):
            if op.case("fun") == "add":
                _fold(op)
        if chip.registers:
            rewrite_positions(function)
        else:
            rewrite_spread_elements(function)
        simplify(function)
    return module


def _require_known_types(module: Op) -> None:
    for op in module.walk():
        if op.name == "hfusion.matmul_mx":
            raise CompileError(
                "the route `hfusion` cannot keep tile.scaled_matmul: Huawei's compiler lays the "
                "scales out with an op that the emulator cannot check. Use the default backend.",
                op.loc,
            )
    for op in module.find("hfusion.cast", "memref.copy"):
        if any(value.element is I4 for value in op.operands):
            raise CompileError(
                "the route `hfusion` cannot keep four-bit arrays, which Huawei's compiler cannot "
                "load. Pass the packed bytes as uint8, and use .view(tile.int4) on their tiles.",
                op.loc,
            )


def without_debugging(module: Op) -> Op:
    """On a device these need a buffer and a reader on the host, which no launcher of ours has."""
    module = module.clone()
    found = module.find("cf.assert", "hfusion.assert", "hfusion.print", "hivm.hir.debug")
    for op in found:
        if tile.SHAPE_CHECK not in op.attrs:
            remark("this print or assertion runs only on the emulator", op.loc)
        op.erase()
    for function in abi.functions(module) if found else ():
        simplify(function)
    return module


def placed_by_hand(module: Op) -> Op | None:
    """The first pin, allocation, flag or core scope that the kernel's author wrote."""
    for op in module.walk():
        marks = {tile.BY_HAND, tile.CORE} & op.attrs.keys()
        if marks or op.name in (PIN, *IN_CORE_SYNC, *CROSS_CORE_OPS):
            return op
    return None


def _kind_of(placed: Op) -> str:
    if placed.name == PIN:
        memories = {space: memory for memory, space in ADDRESS_SPACES.items()}
        return f"pin to {memories[placed.case('memory_space')]}"
    if placed.name == "memref.alloc":
        return f"buffer in {placed.result.memref.memory}"
    return "flag or barrier" if placed.name in (*IN_CORE_SYNC, *CROSS_CORE_OPS) else "by-hand code"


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
