"""What a vector function costs, from how often each of its ops ran."""

from __future__ import annotations

import math
from collections import Counter

from ...ir.core import Op
from ...ir.elementwise import ELEMENTWISE
from ...ir.ops import MASKS
from ...ir.types import Vector
from ...target.chips import Chip
from ...target.costs import costs_of
from ..machine.work import Work

_LOADS, _STORES = (
    ("vector.transfer_read", "vector.gather", "memref.load"),
    ("vector.transfer_write", "memref.store"),
)
_ROUTINES = {
    spelled: entry.cost
    for entry in ELEMENTWISE.values()
    for spelled in (entry.on_floats, entry.on_integers)
    if entry.name != "xor"
}
_HALF_RATE = ("arith.addi", "arith.subi", "arith.muli")


def routine_of(op: Op) -> tuple[int, int]:
    """How many simple and how many slow instructions an op stands for."""
    return _ROUTINES.get(op.name, (1, 0))


def work_of(executed: Counter[Op], payload: Counter[Op], chip: Chip) -> Work:
    """Loads, stores and arithmetic have their own issue slots, so the busiest sets the time."""
    costs, simple_cycles, slow_cycles = costs_of(chip), 0, 0.0
    for op, times in executed.items():
        if op.name not in (*_LOADS, *_STORES) and op.name not in MASKS:
            type_ = op.result.type
            lanes = math.prod(n or 0 for n in type_.shape) if isinstance(type_, Vector) else 1
            simple, slow = routine_of(op)
            simple *= 1 + (op.name in _HALF_RATE)
            simple_cycles += times * simple
            slow_cycles += times * slow * lanes / costs.slow_elements_per_cycle
    arithmetic = max(slow_cycles, (simple_cycles + slow_cycles) / costs.issue_width)
    moved = [
        (
            path,
            -(-sum(bits for op, bits in payload.items() if op.name in names) // 8),
            sum(executed[op] for op in payload if op.name in names),
        )
        for path, names in ((("UB", "REG"), _LOADS), (("REG", "UB"), _STORES))
    ]
    busiest = max(arithmetic, *(count for _, _, count in moved))
    return Work(costs.vector_start + busiest, [entry for entry in moved if entry[1]])
