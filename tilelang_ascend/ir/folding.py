"""Scalar ops whose results are known at compile time: for the tracer, loaded MLIR and passes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from .builders.base import Builder
from .core import Op, Value
from .dialects.arith import INTEGER_PREDICATES
from .index import Index, constant_of, expr_of, lower, upper
from .types import I1, INDEX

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
    **dict.fromkeys(("divsi", "divui"), operator.floordiv),
    **dict.fromkeys(("remsi", "remui"), operator.mod),
    **dict.fromkeys(("ceildivsi", "ceildivui"), lambda x, y: -(-x // y)),
    **dict.fromkeys(("index_castui", "extui", "uitofp"), lambda x: x),
    "divf": operator.truediv,
    "sqrt": math.sqrt,
    "minui": min,
    "maxui": max,
}


def fold(op: Op, operands: Sequence[Value] = (), b: Builder | None = None) -> Value | None:
    """What `op` gives, or would give on other `operands`. `b` builds it, by default before `op`."""
    operands = operands or op.operands
    if not operands or not op.name.startswith(("arith.", "math.")):
        return None
    if op.name == "arith.select":
        choice = constant_of(operands[0])
        return None if choice is None else operands[1 if choice else 2]
    number = _number(op, operands)
    return None if number is None else (b or Builder.before(op)).constant(number, op.result.element)


def compare(predicate: str, left: Index, right: Index) -> bool | None:
    """The outcome of a signed comparison, where the bounds of its sides decide it."""
    low, high = lower(left - right), upper(left - right)
    always, never = {
        "eq": (low == high == 0, low > 0 or high < 0),
        "ne": (low > 0 or high < 0, low == high == 0),
        "slt": (high < 0, low >= 0),
        "sle": (high <= 0, low > 0),
        "sgt": (low > 0, high <= 0),
        "sge": (low >= 0, high < 0),
    }.get(predicate, (False, False))
    return True if always else False if never else None


def _number(op: Op, operands: Sequence[Value]) -> Any:
    kind = op.name.partition(".")[2]
    known: list[Any] = [constant_of(value) for value in operands]
    if kind == "cmpi" and None in known and operands[0].type is INDEX:
        return compare(INTEGER_PREDICATES[op.attrs["predicate"]], *map(expr_of, operands))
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
    if kind == "floordivsi" and known[1]:
        function = operator.floordiv
    return function(*known) if function else None
