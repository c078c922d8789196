"""The scalar unit's arithmetic, which leaves no event. It delays the next instruction."""

from __future__ import annotations

from collections.abc import Iterable

from ...ir.core import Op
from ...ir.effects import is_pure
from ...ir.index import constant_of
from ...target.costs import Costs
from .slices import IDLE

_FREE = ("arith.constant", "arith.index_cast", "arith.bitcast")
_DIVISIONS = ("arith.div", "arith.rem", "arith.floordiv", "arith.ceildiv")
_LOOP_OPS = 3  # to count, compare and jump


def scalar_delays(functions: Iterable[Op], costs: Costs) -> dict[Op, float]:
    """For each instruction, the cycles of the arithmetic since the one before it in its block."""
    delays: dict[Op, float] = {}
    for owner in (op for function in functions for op in function.walk()):
        for block in owner.blocks:
            pending, last = costs.scalar_op * _LOOP_OPS * (owner.name == "scf.for"), None
            for op in block.ops[:-1]:
                if is_pure(op):
                    pending += _cycles(op, costs)
                elif not op.regions and op.name not in IDLE:
                    delays[op], pending, last = pending, 0, op
            if last:
                delays[last] += pending
    return delays


def _cycles(op: Op, costs: Costs) -> float:
    if op.name.startswith("math."):
        return costs.scalar_division
    if op.name.startswith(_DIVISIONS):
        divisor = None if op.result.element.is_float else constant_of(op.operands[1])
        is_shift = divisor and not int(divisor) & int(divisor) - 1
        return costs.scalar_op if is_shift else costs.scalar_division
    return costs.scalar_op * (op.name.startswith("arith.") and op.name not in _FREE)
