"""Loads a product's operands from L1 into L0A and L0B, cutting K so that two pieces fit.

Scales stay in L1. On a device they ride along with their operand, into buffers beside L0.

mmad %a_l1, %b_l1    =>    for %k { copy to L0A; copy to L0B; mmad %a_l0, %b_l0 }
"""

from __future__ import annotations

from collections import Counter

from ...errors import CompileError
from ...ir import tile
from ...ir.attributes import UNIT
from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.index import Index, ceil_div, expr_of, lower, maximum, minimum, round_up, upper
from ...ir.numerics import SCALE_GROUP
from ...ir.ops import COPY, MATMULS, SCALED_MATMUL, SCALES, memory_of
from ...ir.simplify import simplify
from ...target.chips import FRACTAL_ROWS, Chip, fractal_columns
from ..analysis.loops import loops_around
from ..analysis.packing import line_axis, require_packed
from ..context import Context
from .bufferize import allocate

_LONGEST_K = 4080  # an instruction takes up to 4095
_SIDES = {"a": ("L0A", "m"), "b": ("L0B", "n")}


def tile_k_to_l0(function: Op, context: Context) -> None:
    products = function.find(*MATMULS)
    for op in products:
        require_packed(op, context.chip)
    nests = {op: loops_around(op.block) for op in products}
    innermost, outermost = (
        Counter(loops[at] for loops in nests.values() if loops) for at in (0, -1)
    )
    for op, loops in nests.items():
        b, depth = Builder.before(op), expr_of(op["k"])
        piece = _piece(op, context.chip, 2)
        # Products that alternate fill L0 in turn. One that repeats needs two slots of its own.
        if (
            loops
            and outermost[loops[-1]] > 1
            and (upper(depth) > piece or innermost[loops[0]] == 1)
        ):
            piece = _piece(op, context.chip, 4)
        if upper(depth) <= piece:
            _load_operands(b, op, 0, depth)
            continue
        loop = b.loop(0, ceil_div(depth if lower(depth) > 0 else maximum(depth, 1), piece))
        op.move_before(loop.body.terminator)
        b, start = Builder.before(op), expr_of(loop.body.args[0]) * piece
        op.set_group("init", [b.binary("arith.andi", op["init"], b.compare("eq", start, 0))])
        op.attrs[tile.CUT] = UNIT
        _load_operands(b, op, start, minimum(piece, depth - start))
    simplify(function)


def _piece(op: Op, chip: Chip, slots: int) -> int:
    element = op["a"].element
    unit, most = max(fractal_columns("L1", element), FRACTAL_ROWS), _LONGEST_K
    if op.name == SCALED_MATMUL:
        unit = 2 * SCALE_GROUP  # the Cube takes scales in pairs
    for side, (memory, size) in _SIDES.items():
        if memory_of(op[side]) == memory and line_axis(memory, chip) == (-1 if side == "a" else -2):
            return _LONGEST_K  # a piece of K would lie there with gaps
        if memory_of(op[side]) == "L1":
            across = round_up(max(int(min(upper(expr_of(op[size])), 2**31)), 1), unit)
            most = min(most, chip.capacity[memory] // slots // (across * element.bits // 8))
    return max(most // unit, 1) * unit


def _load_operands(b: Builder, op: Op, start: Index, depth: Index) -> None:
    for side, (memory, size) in _SIDES.items():
        operand: Value = op[side]
        order, flipped = 1 if side == "a" else -1, op.attrs.pop(f"{side}_transpose", None)
        offsets, sizes = [0, start][::order], [expr_of(op[size]), depth][::order]
        stored = -1 if flipped else 1
        window = b.subview(operand, offsets[::stored], sizes[::stored])
        if memory_of(operand) == "L1":
            target = allocate(b, tuple(sizes), operand.element, memory)
            b.op(COPY, (), {tile.TRANSPOSE: UNIT} if flipped else {}, src=window, dst=target)
            window = target
        elif flipped or memory_of(operand) != memory:
            raise CompileError(
                f"the Cube takes this operand from {memory} as it lies there, but it is "
                f"{'transposed' if flipped else 'in ' + memory_of(operand)}. "
                "Transpose a tile on its way from L1, and pin each operand to its own side.",
                op.loc,
            )
        op.set_group(side, [window])
    for scale, size, order in zip(filter(op.group, SCALES), "mn", (1, -1)):
        offsets, sizes = (
            [0, start // SCALE_GROUP],
            [expr_of(op[size]), ceil_div(depth, SCALE_GROUP)],
        )
        op.set_group(scale, [b.subview(op[scale], offsets[::order], sizes[::order])])
    op.set_group("k", [b.index(depth)])
