"""Reads SSA values back as forms. Each is read once, until an operand behind it is replaced."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .. import abi, tile
from ..attributes import Number
from ..core import Block, Op, Value
from ..dialects.arith import INTEGER_PREDICATES
from ..types import I1, INDEX, Scalar
from .algebra import (
    Expr,
    Facts,
    Index,
    OpenSize,
    atom_form,
    depth_of,
    if_negative,
    is_multiple,
    lower,
    maximum,
    minimum,
    upper,
)
from .formulas import Formula, index_of

Limits = tuple[Index | None, Index | None]

# A larger form is kept as its SSA value, with its bounds. So no query meets a long chain.
_DEEPEST, _MOST_TERMS = 12, 24

READERS: dict[str, Callable[..., Index | None]] = {
    "arith.addi": lambda a, b: a + b,
    "arith.subi": lambda a, b: a - b,
    "arith.muli": lambda a, b: a * b,
    "arith.minsi": minimum,
    "arith.maxsi": maximum,
    "arith.floordivsi": lambda a, b: a // b if b != 0 else None,
    "arith.divsi": lambda a, b: a // b if _are_natural(a, b) else None,
    "arith.remsi": lambda a, b: a % b if _are_natural(a, b) else None,
    "arith.index_cast": lambda a: a,
    "arith.extsi": lambda a: a,
    "arith.trunci": lambda a: a,
}
_ONLY_BOUNDED = ("arith.select", "arith.andi", "arith.shrsi", "arith.extui")
_MAY_WRAP = ("arith.addi", "arith.subi", "arith.muli", "arith.trunci", "arith.index_cast")


def _are_natural(a: Index, b: Index) -> bool:
    return lower(a) >= 0 and lower(b) >= 0 and b != 0


def is_too_deep(index: Index) -> bool:
    wide = isinstance(index, Expr) and len(index.terms) > _MOST_TERMS
    return wide or depth_of(index) > _DEEPEST


def constant_of(value: Value) -> int | float | None:
    op = value.defined_by("arith.constant")
    found = op.attrs["value"] if op else None
    return found.value if isinstance(found, Number) else found if isinstance(found, int) else None


def size_arguments(op: Op) -> dict[OpenSize, Value]:
    """The open sizes of the function that `op` is, or is in, and the arguments that hold them."""
    function = next((outer for outer in op.ancestors() if outer.name == "func.func"), None)
    if function is None:
        return {}
    pairs = zip(function.body.args, abi.argument_attrs(function))
    return {_declared(attrs[tile.SIZE]): value for value, attrs in pairs if tile.SIZE in attrs}


def _declared(fields: dict[str, Any]) -> OpenSize:
    return OpenSize(
        fields["name"], fields["min"], fields.get("max"), fields["multiple_of"], fields["typical"]
    )


def read_formula(formula: Formula, op: Op) -> Index:
    """For an attribute of `op`, which is a function or stands in one."""
    return formula if isinstance(formula, int) else _parsed(formula, tuple(size_arguments(op)))


@functools.lru_cache(maxsize=256)
def _parsed(formula: str, sizes: tuple[OpenSize, ...]) -> Index:
    return index_of(formula, sizes)


def expr_of(value: Value | int) -> Index:
    """An integer value as an `Index`. Narrow arithmetic may wrap, so it only gives bounds."""
    if isinstance(value, int):
        return value
    pending = [value]
    while pending:
        last = pending[-1]
        if last.form is not None:
            pending.pop()
        elif unread := [source for source in _sources(last) if source.form is None]:
            pending += unread
        else:
            last.form = _read(last)
    form: Index = value.form
    return form


def _sources(value: Value) -> Sequence[Value]:
    """What must be read before `value`. Recursion would be as deep as the kernel is long."""
    if op := value.op:
        read = op.name in READERS or op.name in _ONLY_BOUNDED
        if tile.BELOW in op.attrs or not read or not _is_integer(value):
            return ()
        return op.operands[op.name == "arith.select" :]
    loop = value.block.parent
    counts = loop and loop.name == "scf.for" and value is loop.body.args[0]
    return loop.operands[:3] if loop and counts else ()


def _is_integer(value: Value) -> bool:
    return isinstance(value.type, Scalar) and not value.type.is_float and value.type is not I1


def _read(value: Value) -> Index:
    op = value.op
    if op is None:
        return _argument(value, value.block)
    if op.name == "arith.constant":
        return int(constant_of(value) or 0)
    if tile.BELOW in op.attrs:
        return _opaque(value, (0, read_formula(op.attrs[tile.BELOW], op) - 1))
    found = _exact(op) if _is_integer(value) else None
    if found is None:
        return _opaque(value, _limits(op) if _is_integer(value) else (None, None))
    if value.type is INDEX and not is_too_deep(found):
        return found
    low, high, half = lower(found), upper(found), 2 ** (value.element.bits - 1)
    wraps = value.type is not INDEX and op.name in _MAY_WRAP and not -half <= low <= high < half
    return _opaque(value, (None, None) if wraps else _numbers(low, high))


def _opaque(value: Value, limits: Limits) -> Index:
    least, most = limits
    if _is_integer(value) and value.element.bits <= 16:  # no buffer holds a wider type's range
        unsigned, count = value.element.name.startswith("u"), 2**value.element.bits
        least = -count // 2 if least is None else least
        most = (count if unsigned else count // 2) - 1 if most is None else most
    value.facts = Facts(value, (least, most))
    return atom_form(value)


def _numbers(low: float, high: float) -> Limits:
    return None if low == -math.inf else int(low), None if high == math.inf else int(high)


def _argument(value: Value, block: Block) -> Index:
    op = block.parent
    if op and op.name == "scf.for" and value is block.args[0]:
        start, stop, step = (bound.form for bound in op.operands[:3])
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and step > 0:
            return _opaque(value, (start, max(start, start + (stop - start - 1) // step * step)))
        even = isinstance(step, int) and step > 0 and is_multiple(stop - start, step)
        return _opaque(value, (start, stop - (step if even else 1)))
    if op and tile.GRID in op.attrs and value in (ids := abi.KernelSignature(op).block_ids):
        extent = read_formula(op.attrs[tile.GRID][ids.index(value)], op)
        return _opaque(value, (0, extent - 1 if extent != 0 else 0))
    if op and op.name == "func.func":
        for size, argument in size_arguments(op).items():
            if argument is value:
                return size.index
    return _opaque(value, (None, None))


def _exact(op: Op) -> Index | None:
    """The result as a form of the operands, unless it wraps."""
    if op.name == "arith.select" and constant_of(op["right"]) == 0:
        test = op["condition"].defined_by("arith.cmpi")
        below = test and INTEGER_PREDICATES[test.attrs["predicate"]] == "slt"
        if test and below and test["left"].type is INDEX and constant_of(test["right"]) == 0:
            expr_of(op["condition"])  # so that a change behind it is noticed
            return if_negative(expr_of(test["left"]), op["left"].form)
    if op.name not in READERS or not all(map(_is_integer, op.operands)):
        return None
    if op.result.type is INDEX and (division := _floored_remainder(op)):
        left, right = map(expr_of, division.operands)
        return left % right if right != 0 else None
    return READERS[op.name](*(operand.form for operand in op.operands))


def _floored_remainder(op: Op) -> Op | None:
    """For `a - a // b * b`, which is how a remainder that may be negative is built: `a // b`."""
    times = op.operands[1].defined_by("arith.muli") if op.name == "arith.subi" else None
    division = times.operands[0].defined_by("arith.floordivsi") if times else None
    same = times and division and division.operands == (op.operands[0], times.operands[1])
    return division if same else None


def _limits(op: Op) -> Limits:
    """Of a result that has no form."""
    if op.name == "hivm.hir.get_sub_block_idx":
        return 0, abi.SUB_BLOCKS - 1
    if op.name == "hivm.hir.get_block_idx":
        return 0, None
    if op.name not in (*_ONLY_BOUNDED, "arith.divsi", "arith.remsi"):
        return None, None
    sides = [(lower(value.form), upper(value.form)) for value in _sources(op.result)]
    (low, high), (least, most) = sides[0], sides[-1]
    if op.name == "arith.select":
        return _numbers(min(low, least), max(high, most))
    if op.name == "arith.extui":
        return _numbers(0, min(high if low >= 0 else math.inf, 2 ** op["src"].element.bits - 1))
    if op.name == "arith.andi":
        masks = [end for start, end in sides if start >= 0]
        return _numbers(0, min(masks)) if masks else (None, None)
    if least < 0:
        return None, None
    if op.name == "arith.remsi":
        return _numbers(max(min(low, 0), 1 - most), min(max(high, 0), most - 1))
    divisor = 2 ** min(int(least), 64) if op.name == "arith.shrsi" else max(int(least), 1)
    low, high = (end if math.isinf(end) else end // divisor for end in (low, high))
    return _numbers(min(low, 0), max(high, 0))
