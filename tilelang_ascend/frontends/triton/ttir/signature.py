"""Gives a Triton function the arguments of a tile-level kernel."""

from __future__ import annotations

from ....errors import TileError, locate
from ....ir import abi, tile
from ....ir.builders.base import Builder
from ....ir.core import Op
from ....ir.types import MemRef
from .offsets import POINTER_TO, root_number
from .parsing import number, pointer_type


def to_kernel(function: Op) -> Op:
    """A pointer argument becomes a memref, and an op that points at its start."""
    kernel = abi.new_kernel(function.attrs["sym_name"], [], (1, 1, 1), function.loc)
    del kernel.attrs[tile.GRID]  # it is not known yet, and would bound the block ids
    signature, b = abi.KernelSignature(kernel), Builder(kernel.body, function.loc)
    for position, old in enumerate(function.body.args):
        try:
            pointer = pointer_type(old.type)
        except TileError as error:
            raise locate(error, function.loc) from None
        new = signature.add_argument(MemRef((None,), pointer.element) if pointer else old.type, {})
        if pointer:
            new = b.insert(Op(POINTER_TO, b.loc, [[root_number(b, position)]], [old.type])).result
        old.replace_with(new)
    for op in function.body.ops[:-1]:
        kernel.body.append(op.detach())
    b.op("func.return")
    for op in kernel.find("tt.get_program_id"):
        op.replace_with(signature.block_ids[number(op, "axis")])
    for op in kernel.find("tt.get_num_programs"):
        op.replace_with(signature.grid_sizes[number(op, "axis")])
    return kernel
