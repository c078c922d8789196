"""Takes HIVM on memrefs through the passes that it still lacks: planning, sync, or neither."""

from __future__ import annotations

import functools
from typing import Any

from ..errors import CompileError, locate
from ..ir import abi, tile
from ..ir.attributes import UNIT, Enum
from ..ir.builders.base import Builder
from ..ir.core import Op
from ..ir.effects import cores_of
from ..ir.index import constant_of, expr_of, maximum, minimum
from ..ir.ops import COPY, IN_CORE_SYNC, MATMUL
from ..ir.shapes import largest, root_of, shape_of
from ..ir.types import CUBE_MEMORIES, I64, row_major
from ..options import Options
from ..target.chips import Chip
from ..target.launch import declared_workspace
from .analysis.views import relocate, set_memory
from .context import Context
from .finalize.assign_addresses import assign_addresses
from .finalize.select_transfers import select_transfers
from .finalize.split_cores import split_cores
from .memory.bufferize import allocate
from .memory.plan_memory import plan_memory
from .memory.tile_k_to_l0 import tile_k_to_l0
from .sync.insert_sync import insert_sync

_COPIES: dict[tuple[str | None, str | None], str] = {
    ("GM", "UB"): "hivm.hir.load",
    ("UB", "GM"): "hivm.hir.store",
    ("UB", "UB"): "hivm.hir.copy",
}
_CUBE_TRANSFERS = ("hivm.hir.nd2nz", "hivm.hir.fixpipe", "hivm.hir.load", "hivm.hir.copy")


def complete(function: Op, chip: Chip, options: Options) -> None:
    """A function with any flag or barrier of its own gets no more, so that its faults show."""
    unplanned, synchronised = function.find("memref.alloc"), function.find(*IN_CORE_SYNC)
    for op in function.find("annotation.mark", "memref.dealloc") if unplanned else ():
        op.erase()
    _place_workspace(function)
    if synchronised and not unplanned:
        return
    _infer_memories(function)
    _bound_sizes(function)
    context = Context(chip, options)
    if synchronised:
        function.attrs[tile.MANUAL_SYNC] = UNIT  # its flags know nothing of reused addresses
    else:
        _pin_addresses(function)
    if abi.PART_OF_MIX in function.attrs or function.find("hivm.hir.sync_block_set"):
        function.attrs[tile.MANUAL_CROSS_SYNC] = UNIT
    matrices = _to_matrices(function, chip)
    if matrices:
        tile_k_to_l0(function, context)
    plan_memory(function, context)
    del function.attrs[tile.WORKSPACE_BYTES]  # the file's own declaration stands
    if not synchronised:
        insert_sync(function, context)
        for op in function.find(MATMUL) if not matrices else ():
            _fence(op)
    if matrices:
        select_transfers(function, context)
    assign_addresses(function, context)
    if abi.PART_OF_MIX not in function.attrs and len(cores_of(function)) == 2:
        split_cores(function, context)
        for part in context.parts:
            Builder.before(function).insert(part)
        function.erase()


def _infer_memories(function: Op) -> None:
    for argument in function.body.args:
        if argument.is_memref and argument.memref.memory is None:
            set_memory(argument, "GM")
    abi.update_signature(function)
    cube = {
        root_of(op[group]): memory
        for op in function.find(MATMUL)
        for group, memory in (("a", "L1"), ("b", "L1"), ("dst", "L0C"))
    }
    for op in function.find("memref.alloc"):
        type_ = op.result.memref
        if type_.memory == "GM":
            raise CompileError(
                "a kernel cannot allocate GM; pass the buffer as an argument", op.loc
            )
        if type_.memory is None:
            set_memory(op.result, cube.get(op.result, "UB"))
    for op in function.find("memref.copy", "hivm.hir.copy"):
        path = op["src"].memref.memory, op["dst"].memref.memory
        if path in _COPIES and len(op.operands) == 2:
            Builder.before(op).op(_COPIES[path], src=op["src"], dst=op["dst"])
            op.erase()


def _place_workspace(function: Op) -> None:
    """Each block has a share of the workspace, in which the vendor has planned the offsets."""
    for op in function.find("memref_ext.alloc_workspace"):
        if not op.group("src") or len(op.group("offsets")) != 1:
            raise CompileError("this part of the workspace needs a source and one offset", op.loc)
        b, kernel = Builder.before(op), abi.kernel_name(function)
        block = expr_of(b.op("hivm.hir.get_block_idx", [I64]).result)
        start = block * declared_workspace(function.block.op, kernel) + expr_of(op["offsets"])
        operands: dict[str, Any] = {
            "src": op["src"],
            "shift": b.index(start),
            "sizes": op.group("sizes"),
        }
        view = b.op("memref.view", [op.result.type], None, (), **operands).result
        op.replace_with(view)
        set_memory(view, "GM")


def _bound_sizes(function: Op) -> None:
    """A buffer of a run-time size gets room for the largest that it can be."""
    for op in function.find("affine.apply", "affine.min", "affine.max"):
        results = op.attrs["map"].apply([expr_of(value) for value in op.operands])
        pick = maximum if op.name == "affine.max" else minimum
        op.replace_with(Builder.before(op).index(functools.reduce(pick, results)))
    for op in function.find("memref.alloc"):
        old, b, shape = op.result, Builder.before(op), shape_of(op.result)
        try:
            op.attrs[tile.TILE_SHAPE] = most = largest(shape)
        except CompileError as error:
            raise locate(error, op.loc) from None
        if None in old.memref.shape:
            whole = b.alloc(most, old.element, old.memref.memory, dict(op.attrs))
            op.replace_with(b.reinterpret(whole, 0, shape, row_major(most)))


def _pin_addresses(function: Op) -> None:
    """Sync insertion reasons about allocations, so give it those, at the planned addresses."""
    for op in function.find("hivm.hir.pointer_cast"):
        addresses, type_ = [*map(constant_of, op.group("addresses"))], op.result.memref
        if len(addresses) != 1 or addresses[0] is None or None in type_.shape:
            raise CompileError(
                "flags can only be added for a buffer at one constant address and of a known size",
                op.loc,
            )
        attrs = {tile.ADDRESS: addresses[0], tile.BY_HAND: UNIT, tile.TILE_SHAPE: type_.shape}
        op.replace_with(Builder.before(op).op("memref.alloc", [type_], attrs).result)


def _to_matrices(function: Op, chip: Chip) -> bool:
    """If the Cube's buffers are not in fractals yet, put them in the form that our passes take."""
    buffers = [
        op for op in function.find("memref.alloc") if op.result.memref.memory in CUBE_MEMORIES
    ]
    if not buffers or any(op.result.memref.rank != 2 for op in buffers):
        return False
    for op in function.find(*_CUBE_TRANSFERS):
        if {op[side].memref.memory for side in ("src", "dst")} & {*CUBE_MEMORIES}:
            attrs = {tile.RELU: UNIT} if op.case("pre_relu") == "NORMAL_RELU" else {}
            Builder.before(op).op(COPY, (), attrs, src=op["src"], dst=op["dst"])
            op.erase()
    for op in buffers:
        old = op.result
        new = allocate(
            Builder.before(op), shape_of(old), old.element, old.memref.memory or "", op.attrs
        )
        relocate(old, new)
        op.erase()
    return True


def _fence(product: Op) -> None:
    """The vendor's product spans two pipes, which flags around it cannot tell apart."""
    for b in (Builder.before(product), Builder.after(product)):
        b.op("hivm.hir.pipe_barrier", (), {"pipe": Enum("hivm.pipe", "PIPE_ALL")})
