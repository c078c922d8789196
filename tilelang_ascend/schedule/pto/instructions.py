"""Which one instruction of PTO does what a Vector op does, within the rules of A2.

The rules are those of `npu/a2a3` in PTO's headers. Some of its instructions are never chosen:
`TDIVS` and `TRECIP` are inexact or wrong in place, and `TROWEXPAND` stalls at every row.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...ir.core import Op, Value
from ...ir.elementwise import COMPARISONS, of_hivm
from ...ir.index import constant_of, is_multiple, round_up, upper
from ...ir.ops import COPY
from ...ir.shapes import shape_of
from ...ir.types import BF16, F16, F32, I4, I8, I16, I32, I64
from ...target.chips import ROW_BYTES
from .forms import Role, TileForm, axes_of, block_elements, tile_form

NUMBERS = (F32, F16, I32, I16)
COMMUTATIVE = ("add", "mul", "max", "min", "and", "or")
_ARITHMETIC = ("add", "sub", "mul", "div", "max", "min")
_OF_FLOATS = ("exp", "log", "sqrt", "abs", "relu")
_ON_BITS = ("and", "or", "not")
_CASTS = {
    F32: (F32, F16, BF16, I64, I32, I16),
    F16: (F32, I32, I16, I8, I4),
    BF16: (F32, I32),
    I64: (F32,),
    I32: (F32, I64, I16),
    I16: (F32, F16),
    I8: (F16,),
    I4: (F16,),
}
_REPEAT_BYTES = 256
_LONGEST_STRIDE = 255  # blocks; beyond it, PTO mishandles tiles whose strides differ
_EXPANDED_ROWS = 256  # that a row broadcast spreads into its scratch at once


@dataclass(frozen=True)
class Instruction:
    """`views` are those of `form`, the result first. `scalar` follows them in the call."""

    name: str
    views: tuple[Value, ...]
    form: TileForm
    scalar: Value | None = None
    twice: bool = False  # the last view is passed twice
    on_words: bool = False  # it only moves bits, so any type is passed as uint16
    overruns: bool = False  # it may write on to the end of a row's last 32 bytes
    scratch: tuple[int, int] | None = None  # rows and columns, of the last view's type


def instruction_for(op: Op) -> Instruction | None:
    if op.attrs.get("transpose") or op.attrs.get("unsigned_src") or op.group("dst")[1:]:
        return None
    if op.attrs.get("is_signed") is False or op.case("cast") == "cast_unsigned":
        return None
    if op.name == "hivm.hir.vreduce":
        return _reduction(op)
    sources = op.group("src")
    views = (op["dst"], *(source for source in sources if source.is_memref))
    scalars = [source for source in sources if not source.is_memref]
    if len(scalars) > 1 or (scalars and sources[-1].is_memref):
        return None
    axes = axes_of(shape_of(views[0]), views) if _same_rank(views) else None
    form = None if axes is None else tile_form(axes, views)
    if axes and form and _has_uneven_long_rows(form, views):
        form = tile_form(axes, views, one_row=True)
    if form is None:
        return None
    found = Instruction("", views, form, scalars[0] if scalars else None)
    if op.name in (COPY, "hivm.hir.copy", "hivm.hir.vbrc"):
        return _move(found)
    if op.name == "hivm.hir.vcast":
        return _cast(op, found)
    entry = of_hivm(op)
    return _elementwise(entry.name, found) if entry else None


def _same_rank(views: tuple[Value, ...]) -> bool:
    return len({view.shaped.rank for view in views}) == 1


def _has_uneven_long_rows(form: TileForm, views: tuple[Value, ...]) -> bool:
    if form.rows is None or set(form.roles) != {Role.FULL}:
        return False
    blocks = {upper(step) / block_elements(view) for step, view in zip(form.rows.strides, views)}
    return len(set(form.rows.strides)) > 1 and max(blocks) > _LONGEST_STRIDE


def _in_words(found: Instruction) -> Instruction:
    whole = is_multiple(found.form.columns.size * found.views[0].element.bits, 16)
    return replace(found, on_words=True, overruns=found.overruns or not whole)


def _move(found: Instruction) -> Instruction | None:
    bits = found.views[0].element.bits
    if found.scalar:
        if bits == 64 and constant_of(found.scalar) not in (0, -1):
            return None
        found = replace(found, name="TEXPANDS")
        return found if found.views[0].element in NUMBERS or bits == 32 else _in_words(found)
    form, role = found.form, found.form.role(1)
    if role is Role.COLUMN:
        return None
    alike = form.rows is None or len(set(form.rows.strides)) == 1
    in_blocks = is_multiple(form.columns.size, block_elements(found.views[0]))
    if role is Role.FULL and not (alike and in_blocks):  # `TMOV` needs both
        return _in_words(replace(found, name="TOR", twice=True))
    found = replace(found, name="TMOV" if role is Role.FULL else "TCOLEXPAND", overruns=True)
    return found if bits in (16, 32) else _in_words(found)


def _cast(op: Op, found: Instruction) -> Instruction | None:
    """The instruction saturates. Integers that are narrowed with another mode are known to fit."""
    if op.case("round_mode") == "truncwithoverflow" or set(found.form.roles) != {Role.FULL}:
        return None
    known = op["dst"].element in _CASTS.get(op["src"].element, ())
    return replace(found, name="TCVT") if known else None


def _elementwise(name: str, found: Instruction) -> Instruction | None:
    element, roles, scalar = found.views[-1].element, found.form.roles, found.scalar
    plain, word = set(roles) == {Role.FULL}, name.upper()
    if name in _ARITHMETIC and element in NUMBERS and (element.is_float or name != "div"):
        if plain:
            exact = not (scalar and name == "div")
            return replace(found, name=f"T{word}{'S' * bool(scalar)}") if exact else None
        if roles[1:] == [Role.FULL, Role.ROW]:
            return replace(found, name=f"TCOLEXPAND{word}")
        if roles[1:] == [Role.FULL, Role.COLUMN]:
            rows = min(round_up(_most_rows(found.form), 8), _EXPANDED_ROWS)
            scratch = rows, block_elements(found.views[0])
            return replace(found, name=f"TROWEXPAND{word}", scratch=scratch)
    if not plain:
        return None
    if name in _OF_FLOATS and element in (F32, F16):
        return replace(found, name=f"T{word}")
    if name in _ON_BITS and not scalar:
        return _in_words(replace(found, name=f"T{word}"))
    if name in ("shl", "shr") and scalar and element in (I32, I16):
        widened = scalar.defined_by("arith.extsi")
        count = constant_of(widened["src"] if widened else scalar)
        in_range = count is not None and 0 <= count < element.bits
        return replace(found, name=f"T{word}S") if in_range else None
    if name in COMPARISONS and (element in (F32, F16) or (element is I32 and name in ("eq", "ne"))):
        return replace(found, name="TCMPS" if scalar else "TCMP", overruns=True)
    if name == "select" and not scalar and element.bits in (16, 32):
        target, _, *sources = found.form.rows.strides if found.form.rows else (0, 0)
        scratch = 1, block_elements(found.views[0])
        return replace(found, name="TSEL", scratch=scratch) if {*sources} <= {target} else None
    return None


def _most_rows(form: TileForm) -> int:
    return max(int(upper(form.rows.size)), 1) if form.rows else 1


def _reduction(op: Op) -> Instruction | None:
    kind, views = op.case("arith"), (op["dst"], op["src"])
    axes = axes_of(shape_of(op["src"]), views)
    reduced = [axis for axis in axes if axis.strides[0] == 0]
    if kind not in ("sum", "max", "min") or op["src"].element not in NUMBERS or not reduced:
        return None
    if axes[-1] not in reduced:  # the reduced axis becomes the rows
        axes = [*(axis for axis in axes[:-1] if axis not in reduced), *reduced, axes[-1]]
    form = tile_form(axes, views)
    if form is None or any(axis.strides[0] == 0 for axis in form.loops):
        return None
    if form.role(0) is Role.ROW:
        return Instruction(f"TCOL{kind.upper()}", views, form, overruns=True)
    # Long rows are folded in the scratch: by pairs of repeats for a sum, else into one repeat.
    element = op["src"].element
    repeat, longest = _REPEAT_BYTES * 8 // element.bits, int(upper(form.columns.size))
    scratch = _most_rows(form), repeat * (max(longest // repeat // 2, 1) if kind == "sum" else 1)
    if longest <= repeat or not element.is_float:
        scratch = 1, ROW_BYTES * 8 // element.bits
    return Instruction(f"TROW{kind.upper()}", views, form, scratch=scratch)
