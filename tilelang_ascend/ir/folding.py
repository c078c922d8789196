"""Scalar arithmetic on constants, so that sizes which follow from the arguments become static."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.dialects.arith import INTEGER_PREDICATES
from ...ir.index import constant_of
from ...ir.types import I1

_ON_ANY: dict[str, Callable[..., Any]] = {
    **{f"{name}{kind}": getattr(operator, name) for name in ("add", "sub", "mul") for kind in "if"},
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "negf": operator.neg,
    "minsi": min,
    "maxsi": max,
    **dict.fromkeys(("index_cast", "extsi", "extf", "truncf", "sitofp"), lambda x: x),
}
# Signed and unsigned forms agree on these operands.
_ON_POSITIVE: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("divsi", "divui", "floordivsi"), operator.floordiv),
    **dict.fromkeys(("remsi", "remui"), operator.mod),
    **dict.fromkeys(("ceildivsi", "ceildivui"), lambda x, y: -(-x // y)),
    **dict.fromkeys(("index_castui", "extui", "uitofp"), lambda x: x),
    "divf": operator.truediv,
    "sqrt": math.sqrt,
    "minui": min,
    "maxui": max,
}


def fold(b: Builder, op: Op, operands: Sequence[Value]) -> Value | None:
    kind = op.name.partition(".")[2]
    known: list[Any] = [constant_of(value) for value in operands]
    if kind == "select" and known[0] is not None:
        return operands[1 if known[0] else 2]
    if None in known or (operands[0].type is I1 and kind not in ("andi", "ori", "xori")):
        return None
    positive = all(number >= 0 for number in known) and known[-1] > 0
    function = _ON_ANY.get(kind) or (_ON_POSITIVE.get(kind) if positive else None)
    if kind == "trunci" and op.result.type is not I1:
        function = int
    if kind == "cmpi":
        predicate = INTEGER_PREDICATES[op.attrs["predicate"]]
        if predicate[0] != "u" or min(known) >= 0:
            function = getattr(operator, predicate[-2:])
    return b.constant(function(*known), op.result.element) if function else None
