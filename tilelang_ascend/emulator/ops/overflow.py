"""Index arithmetic that leaves 64 bits: a device wraps there, and Python does not."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import AccessError
from ...ir.core import Op, Value
from ...ir.index import constant_of, expr_of, leaves, lower, upper
from ...ir.types import INDEX
from ..machine.core import Core
from ..machine.decoder import Decoder, Step

_LIMIT = 2**63
_GROWING = ("arith.addi", "arith.subi", "arith.muli")
_MODULAR = (*_GROWING, "arith.xori", "arith.ori")  # low bits depend on low bits alone


def can_overflow(op: Op) -> bool:
    if op.name not in _GROWING or op.result.type is not INDEX:
        return False
    return not _fits(op.result) and not _only_low_bits_count(op.result)


def _fits(value: Value) -> bool:
    index = expr_of(value)
    size = max(-lower(index), upper(index))
    return size < _LIMIT or (size == math.inf and all(map(_is_small, leaves(index))))


def _is_small(value: Value) -> bool:
    """A block's number or a remainder: it has no bound here, but the launch gives it one."""
    if remainder := value.defined_by("arith.remsi"):
        return _fits(remainder.operands[1])
    loop = None if value.op else value.block.op
    if loop and loop.name == "scf.for" and value is loop.body.args[0]:
        return all(map(_fits, loop.operands[:2]))
    return bool(value.op and value.op.name.startswith("hivm.hir.get_"))


def _only_low_bits_count(value: Value) -> bool:
    """As in a hash: `(h * 6364136223846793005 + 1) % 2**32` is right even though it wraps."""
    values = [value]
    for user in (user for reached in values for user in reached.users):
        constant = next((c for c in map(constant_of, user.operands) if c is not None), -1)
        if user.name in _MODULAR or user.name == "arith.index_cast":
            is_exact = user.result.element.bits < 64 or _fits(user.result)
            values += [] if is_exact or user.result in values else [user.result]
        elif user.name == "arith.floordivsi" and constant > 0 and int(constant).bit_count() == 1:
            # A remainder is built as `a - a // b * b`.
            if not all(times.name == "arith.muli" for times in user.result.users):
                return False
        elif user.name != "arith.andi" or constant < 0:
            return False
    return True


def checking(decoder: Decoder, op: Op, function: Callable[[Any, Any], Any]) -> Step:
    result, left, right = map(decoder.slot, (op.result, *op.operands))

    def step(core: Core) -> None:
        values = core.values
        value = values[result] = function(a := values[left], b := values[right])
        if type(value) is int and -_LIMIT <= value < _LIMIT:
            return
        # An array has wrapped already, so it is worked again in floats.
        error = math.inf if type(value) is int else abs(function(a * 1.0, b) - value)
        # Register code and threads have no idle blocks, whose values would be stale.
        if np.any((core.own(error) if isinstance(core, Core) else error) > _LIMIT):
            raise AccessError("this int does not fit the 64 bits that it has on a device", op.loc)

    return step
