"""Vector ops, and transfers between GM and UB, as calls of PTO."""

from __future__ import annotations

from dataclasses import replace

from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.index import Index, ceil_div, minimum, round_up, upper
from ...ir.ops import memory_of
from ...ir.shapes import largest, shape_of
from ...ir.types import F16, F32, I1, I4, I8, I16, I32, I64
from ...schedule.pto.forms import Role, TileForm
from ...schedule.pto.instructions import Instruction, instruction_for
from ...schedule.pto.transfers import transfer_form
from ...target.chips import ROW_BYTES
from .addresses import address
from .calls import declare, emit_call, enter_loop, in_global_memory, rows_at_once, store
from .text import Text, element_type, to_stored

_NAMES = ("dst", "a", "b", "c")
_WORD = "uint16_t"
_NIBBLES = "int4b_t"  # such a tile has its stride in bytes, and its length in elements
_REPEAT = 128  # elements of float16
_LONGEST_GAP = 2**31 - 1  # bytes between rows in GM, which PTO holds in 32 bits
_EXACT_CASTS = {(I4, F16), (I8, F16), (I16, F32), (I32, I64), (I32, I16)}


def _open_loops(b: Builder, form: TileForm) -> list[Index]:
    """How many elements each view has moved on."""
    offsets: list[Index] = [0] * len(form.roles)
    for axis in form.loops:
        counter = enter_loop(b, axis.size)
        offsets = [offset + counter * step for offset, step in zip(offsets, axis.strides)]
    return offsets


def _tile(
    text: Text, name: str, view: Value, form: TileForm, number: int, offset: Index, type_: str
) -> str:
    bits = 16 if type_ == _WORD else max(view.element.bits, 8)
    block, at = ROW_BYTES * 8 // bits, address(text, view, offset)
    role = form.role(number)
    rows = form.rows.size if form.rows and role is not Role.ROW else 1
    (most_rows,) = largest((rows,))
    if role is Role.COLUMN:
        return declare(text, f"UbColumn<{type_}, {round_up(most_rows, block)}>", name, rows, 1, at)
    stride = round_up(largest((form.columns.size,))[0], ROW_BYTES * 8 // view.element.bits)
    if form.rows and role is Role.FULL:
        (stride,) = largest((form.rows.strides[number],))
    columns = ceil_div(form.columns.size * view.element.bits, bits)
    columns = form.columns.size if type_ == _NIBBLES else columns
    kind = f"Ub<{type_}, {most_rows}, {stride * view.element.bits // bits}>"
    return declare(text, kind, name, rows, columns, at)


def _type(view: Value, found: Instruction) -> str:
    if found.on_words:
        return _WORD
    return _NIBBLES if view.element is I4 else element_type(view.element)


def _sizes(form: TileForm) -> list[Index]:
    return [axis.size for axis in (form.rows, form.columns) if axis]


def vector_call(b: Builder, op: Op) -> None:
    found = instruction_for(op)
    assert found, f"`{op.name}` was left with no instruction"
    offsets, text = _open_loops(b, found.form), Text(b)
    if found.name == "TCVT" and I4 in (view.element for view in found.views):
        # PTO steps along a row of int4 as if each took a byte, so it gets one repeat at a time.
        length = found.form.columns.size
        first = enter_loop(b, length, _REPEAT) if upper(length) > _REPEAT else 0
        part = replace(found.form.columns, size=minimum(length - first, _REPEAT))
        found = replace(found, form=replace(found.form, columns=part))
        offsets = [offset + first for offset in offsets]
    names = list(_NAMES[: len(found.views)])
    lines = [
        _tile(text, name, view, found.form, number, offsets[number], _type(view, found))
        for number, (name, view) in enumerate(zip(names, found.views))
    ]
    names += names[-1:] * found.twice
    for scratch in op.group("temp"):
        rows, columns = largest(shape_of(scratch))
        type_ = f"Ub<{element_type(scratch.element)}, {rows}, {columns}>"
        lines.append(declare(text, type_, "scratch", rows, columns, address(text, scratch)))
        names.append("scratch")
    lines.append(f"{found.name}({', '.join(names + _settings(text, op, found))});")
    if found.scratch and found.form.loops:
        lines.append("pipe_barrier(PIPE_V);  // the next round writes the same scratch")
    emit_call(text, _sizes(found.form), lines)


def _settings(text: Text, op: Op, found: Instruction) -> list[str]:
    settings = [_scalar(text, found.scalar, found.on_words)] if found.scalar else []
    if op.name == "hivm.hir.vcmp":
        settings.append(f"CmpMode::{op.case('compare_mode', 'eq').upper()}")
    if op.name == "hivm.hir.vcast":
        source, to = op["src"].element, op["dst"].element
        exact = (source, to) in _EXACT_CASTS or (to is F32 and source.bits == 16)
        mode = "NONE" if exact else op.case("round_mode", "rint").upper()
        settings.append(f"RoundMode::CAST_{mode}")
        settings += [] if to.is_float else ["SaturationMode::ON"]
    return settings


def _scalar(text: Text, value: Value, as_word: bool) -> str:
    element, number = value.element, text(value)
    if not as_word:
        return f"{element_type(element)}({number})"
    if element is I1:
        return f"uint16_t({number} ? 0xFFFF : 0)"
    doubled = f"uint8_t({number}) * 0x0101" if element.bits == 8 else to_stored(number, element)
    return f"uint16_t({doubled})"


def transfer_call(b: Builder, op: Op) -> None:
    loads = memory_of(op["dst"]) == "UB"
    in_ub, in_gm = (op["dst"], op["src"]) if loads else (op["src"], op["dst"])
    form = transfer_form(in_ub, in_gm)
    assert form, "this transfer was left with no instruction"
    offsets, text, columns = _open_loops(b, form), Text(b), form.columns.size
    rows, stride = (form.rows.size, form.rows.strides[1]) if form.rows else (1, columns)
    if form.rows:
        longest = _LONGEST_GAP * 8 // in_gm.element.bits
        first, rows = rows_at_once(b, rows, columns, stride, longest)
        offsets = [offset + first * step for offset, step in zip(offsets, form.rows.strides)]
    type_, start = element_type(in_gm.element), address(text, in_gm, offsets[1])
    per_byte = max(8 // in_gm.element.bits, 1)
    width, stride = ceil_div(columns, per_byte), stride // per_byte
    lines = [_tile(text, "ub", in_ub, form, 0, offsets[0], type_)]
    lines += [f"ub.SetValidRow({text(rows)});"] if form.rows and rows != form.rows.size else []
    lines.append(in_global_memory(text, type_, start, rows, width, stride))
    lines.append("TLOAD(ub, global);" if loads else store(op, "ub"))
    emit_call(text, [rows, columns], lines)
