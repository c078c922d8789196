"""AutoBlockify: a core loops over its share of the logical blocks.

The loop lets one block's loads overlap the work of the block before. Blocks that run at the same
time form a compact patch of a two-dimensional grid, so they share rows and columns in L2.
Afterwards the function takes the workspace and the user's arguments, and nothing else.

    func(..., %px)    =>    for %block = get_block_idx to 4096 step 48 { %px = ... }
"""

from __future__ import annotations

from ...ir import abi, tile
from ...ir.abi import SyncPolicy
from ...ir.attributes import UNIT, Enum
from ...ir.builders.base import Builder
from ...ir.core import Op
from ...ir.effects import uses_both_vector_cores, uses_cube
from ...ir.index import Index, Shape, expr_of, formula_of, minimum, product, upper
from ...ir.simplify import simplify
from ...ir.sizes import grid_of, limit_blocks
from ...ir.types import I32, I64
from ..context import Context

_PATCH_ROWS = 8
_BY_HAND_SYNC = ("hivm.hir.sync_block", "hivm.hir.sync_block_set")


def blockify(function: Op, context: Context) -> None:
    signature, body = abi.KernelSignature(function), function.body
    grid = grid_of(function)
    total, cube = product(grid), uses_cube(function)
    if not isinstance(total, int):
        limit_blocks(function, total)
    paired = cube or uses_both_vector_cores(function)
    cores = context.chip.cube_cores if paired else context.chip.vector_cores
    by_hand = SyncPolicy.of(function).manual or function.find(*_BY_HAND_SYNC)
    looped = context.options.blockify and upper(total) > cores and not by_hand
    work, b = body.ops[:-1], Builder.at_start(body)
    blocks = minimum(total, cores) if looped else total
    attrs = {tile.BELOW: cores if looped else formula_of(total or 1)}
    number = expr_of(b.op("hivm.hir.get_block_idx", [I64], attrs).result)
    if looped:
        loop = b.loop(number, total, cores)
        loop.attrs[tile.BLOCK_LOOP] = UNIT
        for op in work:
            op.move_before(loop.body.terminator)
        b, number = Builder.at_start(loop.body), expr_of(loop.body.args[0])
    ids = _coordinates(number, grid, in_patches=looped and cube) if total else [0, 0, 0]
    for extent, size, argument, position in zip(
        grid, signature.grid_sizes, signature.block_ids, ids
    ):
        size.replace_with(b.index(extent, I32))
        attrs = {tile.BELOW: formula_of(extent or 1)}
        argument.replace_with(b.op("arith.index_cast", [I32], attrs, src=b.index(position)).result)
    declared = [attrs for _, attrs in signature.declarations]
    body.args = [signature.workspace, *signature.arguments]
    workspace = {abi.ROLE: Enum(abi.ROLE, "workspace")}
    function.attrs = {
        **tile.own_attributes(function.attrs),
        **{key: function.attrs[key] for key in ("sym_name", "function_type")},
        "arg_attrs": [workspace, *declared],
        tile.BLOCKS: formula_of(blocks),
    }
    del function.attrs[tile.GRID]
    abi.update_signature(function)
    simplify(function)


def _coordinates(number: Index, grid: Shape, in_patches: bool) -> list[Index]:
    rows, columns, depth = grid
    if in_patches and depth == 1 and upper(rows) > _PATCH_ROWS and upper(columns) > 3 * _PATCH_ROWS:
        band, rest = number // (_PATCH_ROWS * columns), number % (_PATCH_ROWS * columns)
        height = minimum(_PATCH_ROWS, rows - band * _PATCH_ROWS)
        return [band * _PATCH_ROWS + rest % height, rest // height, 0]
    return [number // (columns * depth), number // depth % columns, number % depth]
