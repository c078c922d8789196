"""Expands the HFusion ops whose types a chip's Vector unit lacks into ops that it has.

A sort takes only floats. Narrow types are sorted as floats that hold them exactly, and wide
integers digit by digit, the lowest first, which works because each pass is stable:

    sort %x : i32    =>    %p = argsort(%x & 0x3fffff); %q = argsort(gather(%x, %p) >> 22); ...

A chip without registers multiplies 64-bit integers on its scalar unit. So a product of two 32-bit
numbers, of which only the halves are used, is put together from 16-bit digits.

A product of int4 arrives as one of int8, and is narrowed again where the Cube has int4.
"""

from __future__ import annotations

from ...diagnostics import remark
from ...ir import tile
from ...ir.builders.decompose import bitcast, filler, uniform
from ...ir.builders.hfusion import TensorBuilder
from ...ir.builders.packing import as_four_bits, is_unpacked
from ...ir.core import Op, Value
from ...ir.shapes import shape_of
from ...ir.simplify import simplify
from ...ir.types import F16, F32, I4, I8, I16, I32, I64
from ...target.chips import GATHER_TYPES, SORT_TYPES, Chip, where_to_find
from ..context import Context

_DIGIT_BITS = 22  # float32 holds these exactly, and three make an int64


def expand_ops(function: Op, context: Context) -> None:
    changed = expand_rearrangements(function)
    for op in () if context.chip.registers else function.find("hfusion.cast"):
        if half := _half_of_product(op):
            op.replace_with(half)
            changed = True
    for op in function.find("linalg.matmul"):
        if all(map(is_unpacked, op.group("src"))):
            changed |= _narrow_product(op, context.chip)
    if changed:
        simplify(function)


def _narrow_product(op: Op, chip: Chip) -> bool:
    if I4 not in chip.matmul_types:
        others = where_to_find(lambda other: I4 in other.matmul_types)
        remark(f"widened to int8, since the Cube of {chip.name} has no int4{others}", op.loc)
        return False
    op.set_group("src", [as_four_bits(TensorBuilder.before(op), x) for x in op.group("src")])
    return True


def expand_rearrangements(function: Op) -> bool:
    """Give each sort, gather and flip a type that every chip takes. Says whether there were any."""
    ops = function.find("hfusion.sort", "hfusion.gather", "hfusion.flip")
    for op in ops:
        b, source = TensorBuilder.before(op), op["src"]
        if op.name == "hfusion.sort" and source.element not in SORT_TYPES:
            found = _sort(b, source, op.attrs["sort_axis"], op.attrs["descending"])
            op.replace_with(*found[: len(op.results)])
        elif op.name == "hfusion.gather" and source.element not in GATHER_TYPES:
            table, positions = op.group("src")
            op.replace_with(
                _gather(b, table, positions, op.attrs["axis"], tile.CHECKED in op.attrs)
            )
        elif op.name == "hfusion.gather" and op.group("src")[1].element is not I32:
            op.set_group("src", [source, b.cast(op.group("src")[1], I32)])
        elif op.name == "hfusion.flip" and source.element.is_float and source.element.bits == 8:
            flipped = b.flip(bitcast(b, source, I8), op.attrs["flip_axis"])
            op.replace_with(bitcast(b, flipped, source.element))
    return bool(ops)


def _sort(b: TensorBuilder, keys: Value, axis: int, descending: bool) -> list[Value]:
    element = keys.element
    if element.bits <= 16:
        exact = b.cast(keys, F16 if element is I8 else F32)
        ordered, positions = b.sort(exact, axis, descending, indices=True)
        return [b.cast(ordered, element), positions]
    order = None
    for shift in range(0, element.bits, _DIGIT_BITS):
        digit = b.with_number("shr", keys, shift) if shift else keys
        digit = b.cast(digit, I32)
        if shift + _DIGIT_BITS < element.bits:  # only the highest digit has a sign
            digit = b.with_number("and", digit, 2**_DIGIT_BITS - 1)
        digit = b.gather(digit, order, axis) if order else digit
        step = b.sort(b.cast(digit, F32), axis, descending, indices=True)[1]
        order = b.gather(order, step, axis) if order else step
    assert order
    return [_gather(b, keys, order, axis, checked=False), order]


def _gather(b: TensorBuilder, table: Value, positions: Value, axis: int, checked: bool) -> Value:
    def take(part: Value) -> Value:
        return b.gather(part, b.cast(positions, I32), axis, checked)

    if table.element is I64:
        low, high = (take(b.cast(part, I32)) for part in (table, b.with_number("shr", table, 32)))
        return b.apply(
            "or", b.with_number("shl", b.cast(high, I64), 32), b.cast(low, I64, unsigned=True)
        )
    if table.element in GATHER_TYPES:
        return take(table)
    return bitcast(b, b.cast(take(b.cast(bitcast(b, table, I8), I16)), I8), table.element)


def _operands(value: Value, function: str) -> tuple[Value, ...]:
    op = value.defined_by("linalg.elemwise_binary", "hfusion.elemwise_binary")
    return op.group("src") if op and op.case("fun") == function else ()


def _as_word(b: TensorBuilder, wide: Value, model: Value) -> Value | None:
    """The unsigned 32-bit tensor that `wide` extends."""
    scalar = filler(wide)
    known = uniform(wide)
    if known is not None:
        return b.like(known, model) if 0 <= known < 2**32 else None
    if scalar and (op := scalar.defined_by("arith.extui")) and op["src"].element is I32:
        return b.fill(op["src"], shape_of(model))
    op = wide.defined_by("hfusion.cast")
    extends = op and op.case("cast") == "cast_unsigned" and op["src"].element is I32
    return op["src"] if op and extends else None


def _half_of_product(cast: Op) -> Value | None:
    source, b = cast["src"], TensorBuilder.before(cast)
    if (source.element, cast["dst"].element) != (I64, I32) or not source.is_tensor:
        return None
    shift = _operands(source, "shrsi")
    high = bool(shift) and uniform(shift[1]) == 32
    words = [_as_word(b, x, cast.result) for x in _operands(shift[0] if high else source, "mul")]
    if not words or words[0] is None or words[1] is None:
        return None
    return _high_word(b, words[0], words[1]) if high else b.apply("mul", words[0], words[1])


def _high_word(b: TensorBuilder, x: Value, y: Value) -> Value:
    """Long multiplication. No partial sum exceeds 32 bits."""

    def low(word: Value) -> Value:
        known = uniform(word)
        return (
            b.with_number("and", word, 0xFFFF)
            if known is None
            else b.like(int(known) & 0xFFFF, word)
        )

    def high(word: Value) -> Value:
        known = uniform(word)
        return low(
            b.with_number("shr", word, 16) if known is None else b.like(int(known) >> 16, word)
        )

    x0, x1, y0, y1 = low(x), high(x), low(y), high(y)
    first = b.apply("add", b.apply("mul", x1, y0), high(b.apply("mul", x0, y0)))
    second = b.apply("add", b.apply("mul", x0, y1), low(first))
    return b.apply("add", b.apply("add", b.apply("mul", x1, y1), high(first)), high(second))
