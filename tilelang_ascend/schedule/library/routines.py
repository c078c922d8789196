"""Gives each Vector op and each transfer the operands that a routine of the library takes.

Needs buffers. The routines take one axis or two, of some types, so the other axes become loops.
What no routine does is left to the scalar unit, with a remark.

    vreduce %x : 4x8x64    =>    for %i { vreduce %x[%i] : 8x64 }
"""

from __future__ import annotations

from collections.abc import Sequence

from ...diagnostics import remark
from ...ir import tile
from ...ir.attributes import UNIT
from ...ir.builders.base import Builder
from ...ir.builders.hfusion import TensorBuilder, identity_of
from ...ir.core import Op, Value
from ...ir.elementwise import of_hivm
from ...ir.index import Index, is_multiple, lower, product, round_up
from ...ir.ops import COPY, memory_of, path_of
from ...ir.shapes import largest, placement_of, shape_of
from ...ir.simplify import simplify
from ...ir.types import I1, I64
from ...target.chips import ROW_BYTES, Chip
from ..analysis.views import is_aligned
from ..context import Context
from ..memory.bufferize import allocate
from .scalar_loops import COMBINERS, open_loops, to_scalar_loops

_AXIS_LISTS = ("broadcast", "broadcast_dims", "reduce_dims", "cum_dims")
_AXES = ("flip_axis", "sort_axis", "gather_axis")
_ON_ANY_TYPE = ("and", "or", "xor", "not", "select")
_SORTED_AT_ONCE = 32


def fit_routines(function: Op, context: Context) -> None:
    for op in function.find("hivm.hir.vtranspose"):
        _transpose(op, context.chip)
    for op in function.find("hivm.hir.vbrc"):
        _broadcast_by_axis(op)
    for op in function.body.walk():
        if op.name == COPY and "UB" in path_of(op) and {*path_of(op)} <= {"UB", "GM"}:
            _transfer(op)
        elif _is_vector_op(op) and op.name != "hivm.hir.vtranspose":
            _vector_op(op, context.chip)
    simplify(function)


def _is_vector_op(op: Op) -> bool:
    return op.name.startswith("hivm.hir.v") and memory_of(op["dst"]) == "UB"


def _views(op: Op) -> list[Value]:
    return [value for value in op.operands if value.is_memref]


def _own_axes(op: Op) -> list[int]:
    """Those that `op` does not treat element by element."""
    rank = op["dst"].shaped.rank
    named = [axis for name in _AXIS_LISTS for axis in op.attrs.get(name, ())]
    named += [op.attrs[name] % rank for name in _AXES if name in op.attrs]
    return named + [rank - 1] * (op.name == "hivm.hir.vgather")


def _keep_axes(op: Op, kept: Sequence[int]) -> None:
    """Loop over all other axes, and drop them from the operands."""
    b, shape, rank = TensorBuilder.before(op), shape_of(op["dst"]), op["dst"].shaped.rank
    dropped = [axis for axis in range(rank) if axis not in kept]
    if not dropped:
        return
    at, views = open_loops(b, shape, dropped), {}
    for view in _views(op):
        sizes, place = shape_of(view), placement_of(view)
        offset = sum(at[a] * place.strides[a] for a in dropped if sizes[a] != 1) + place.offset
        strides = [place.strides[axis] for axis in kept]
        strides[-1] = 1 if sizes[kept[-1]] == 1 else strides[-1]
        views[view] = b.reinterpret(view, offset, [sizes[axis] for axis in kept], strides)
    op.set_operands([views.get(value, value) for value in op.operands])
    if b.next_op is not op:
        b.insert(op.detach())
    for name in op.attrs.keys() & _AXIS_LISTS:
        op.attrs[name] = tuple(kept.index(axis) for axis in op.attrs[name] if axis in kept)
        if not op.attrs[name]:
            del op.attrs[name]
    for name in op.attrs.keys() & _AXES:
        op.attrs[name] = kept.index(op.attrs[name] % rank)
    if any(memory_of(view) == "UB" and not is_aligned(view) for view in views.values()):
        op.attrs[tile.UNALIGNED] = UNIT  # the routine then works on the scalar unit


def _merge_rows(op: Op) -> None:
    """Rows that lie end to end in every operand make one call of one axis."""
    b, views, shape = Builder.before(op), _views(op), shape_of(op["dst"])
    dense = all((shape_of(v), placement_of(v).strides) == (shape, (shape[-1], 1)) for v in views)
    if dense and not _own_axes(op):
        flat = {v: b.reinterpret(v, placement_of(v).offset, [product(shape)], [1]) for v in views}
        op.set_operands([flat.get(value, value) for value in op.operands])


def _real_axes(op: Op) -> list[int]:
    shapes, rank = [shape_of(view) for view in _views(op)], op["dst"].shaped.rank
    return [axis for axis in range(rank) if any(shape[axis] != 1 for shape in shapes)]


def _transfer(op: Op) -> None:
    """A store whose elements lie apart in GM needs each in its own 32 bytes of UB. Otherwise the
    routine would write them through the scalar cache, whose lines other cores may share."""
    axes = _real_axes(op) or [op["dst"].shaped.rank - 1]
    apart = any(placement_of(view).strides[axes[-1]] != 1 for view in _views(op))
    if apart and memory_of(op["dst"]) == "GM" and _real_axes(op):
        _keep_axes(op, axes[-1:])
        b, (count,), element = Builder.before(op), shape_of(op["dst"]), op["src"].element
        pitch = ROW_BYTES * 8 // element.bits
        spread = b.reinterpret(allocate(b, (count, pitch), element, "UB"), 0, [count], [pitch])
        b.op(COPY, (), {tile.UNALIGNED: UNIT}, src=op["src"], dst=spread)
        op.set_group("src", [spread])
    else:
        _keep_axes(op, axes[-2:] if apart else axes[-3:])


def _vector_op(op: Op, chip: Chip) -> None:
    if op.name != "hivm.hir.varange":
        own, real = _own_axes(op), _real_axes(op)
        working = [a for a in own if a in real or not op.attrs.keys() & {"broadcast"}]
        others = [axis for axis in real if axis not in working][len(working) - 2 :]
        others = others if len(working) < 2 else []
        _keep_axes(op, sorted({*working, *others}) or [op["dst"].shaped.rank - 1])
        _merge_rows(op)
    if not _has_routine(op, chip):
        what = f"{op.name.rpartition('.')[2]} of {op['dst'].element.numpy}"
        remark(f"Huawei's library has no routine for this {what}: the scalar unit does it", op.loc)
        to_scalar_loops(op)
    elif op.name == "hivm.hir.vreduce":
        _guard_against_nothing(op)
    elif op.name == "hivm.hir.vsort":
        _with_room(op, [1] * (op["dst"].shaped.rank - 1) + [_SORTED_AT_ONCE])


def _has_routine(op: Op, chip: Chip) -> bool:
    name, element = op.name.removeprefix("hivm.hir."), op["dst"].element
    along_rows = _own_axes(op) == [op["dst"].shaped.rank - 1]
    if name == "vsort":
        return True
    if name == "vflip":
        return along_rows and not (element.is_float and element.bits == 8)
    if name in ("vcumsum", "vcumprod"):
        plain = element is not I64 and not op.attrs.get("reverse")
        return plain and (bool(chip.registers) or not along_rows)
    with_index = name == "vreduce" and len(op.group("dst")) == 2
    if chip.registers:  # all else is register code there
        return with_index
    if entry := of_hivm(op):
        if entry.name in ("shl", "shr") and op.group("src")[1].is_memref:
            return False
        divides = entry.name in ("div", "mod") and not element.is_float
        return entry.name in _ON_ANY_TYPE or (element is not I64 and not divides)
    if name == "vreduce":
        return element.is_float if with_index else element is not I64
    if name == "vbrc":
        return not (element.bits == 8 and along_rows and op["dst"].shaped.rank == 2)
    return name != "vgather" or element.bits in (16, 32)


def _guard_against_nothing(op: Op) -> None:
    """A routine leaves its result unwritten if there is nothing to reduce."""
    b, element = Builder.before(op), op["dst"].element
    count = shape_of(op["src"])[op.attrs["reduce_dims"][0]]
    if lower(count) > 0:
        return
    name = COMBINERS[op.case("arith").partition("_")[0]]
    with b.inside(b.branch(b.compare("eq", count, 0)).body):
        inner = TensorBuilder(b.block, b.loc, b.next_op)
        at = open_loops(inner, shape_of(op["dst"]), range(op["dst"].shaped.rank))
        for output, start in zip(op.group("dst"), (identity_of(name, element), 0)):
            inner.store(inner.constant(start, output.element), output, at)


def _broadcast_by_axis(op: Op) -> None:
    """A routine stretches one axis. So the last is stretched in loops over the others."""
    axes = op.attrs.get("broadcast_dims", ())
    if len(axes) > 1:
        plain = [axis for axis in _real_axes(op) if axis not in axes]
        _keep_axes(op, sorted([axes[-1], *plain]))


def _transpose(op: Op, chip: Chip) -> None:
    order, last = op.attrs["permutation"], op["dst"].shaped.rank - 1
    b, source, target = TensorBuilder.before(op), op["src"], op["dst"]
    shape, first = shape_of(target), order[last]
    if chip.registers or first == last or 1 in (shape[first], shape[last]) or target.element is I1:
        turned = b.permuted(source, order)
        attrs = {} if is_aligned(turned) and is_aligned(target) else {tile.UNALIGNED: UNIT}
        b.op(COPY, (), attrs, src=turned, dst=target)
        op.erase()
        return
    op.set_group("src", [b.permuted(source, order)])  # so that both have the same axes
    _keep_axes(op, [first, last])
    op.set_group("src", [Builder.before(op).permuted(op["src"], (1, 0))])
    op.attrs["permutation"] = (1, 0)
    if is_aligned(op["src"]) and is_aligned(op["dst"]):
        op.attrs.pop(tile.UNALIGNED, None)
    _with_room(op, [max(16, ROW_BYTES * 8 // target.element.bits)] * 2)


def _with_room(op: Op, units: list[int]) -> None:
    """The routine writes whole blocks of `units` elements, so it gets a buffer that has them."""
    shape: Sequence[Index] = shape_of(op["dst"])
    if all(map(is_multiple, shape, units)):
        return
    b, after, roomy = Builder.before(op), Builder.after(op), []
    for output in op.group("dst"):
        whole = allocate(
            b, tuple(map(round_up, largest(tuple(shape)), units)), output.element, "UB"
        )
        roomy.append(b.corner(whole, shape))
        after.op(COPY, (), src=roomy[-1], dst=output)
    op.set_group("dst", roomy)
