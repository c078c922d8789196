"""Transfers between GM and UB, as `TLOAD` and `TSTORE` can make them.

They move rows that are contiguous in GM, and each row takes whole blocks of UB. So elements that
lie apart in GM get a block each in a staging tile, which the scalar unit packs.

    copy %gm[::2] -> %x    =>    copy %gm[::2] -> %wide[:, 0]; copy %wide[:, 0] -> %x
"""

from __future__ import annotations

from ...errors import CompileError
from ...ir import tile
from ...ir.attributes import UNIT
from ...ir.builders.base import Builder
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.index import Index, expr_of, is_multiple, minimum, upper
from ...ir.ops import COPY, memory_of
from ...ir.shapes import placement_of, shape_of
from ..library.scalar_loops import open_loops
from ..memory.bufferize import allocate
from .forms import Axis, TileForm, axes_of, block_elements, starts_on_a_block, tile_form
from .padding import owns_padding

_STAGED_ELEMENTS = 128


def transfer_form(in_ub: Value, in_gm: Value) -> TileForm | None:
    views = [in_ub, in_gm]
    axes = axes_of(shape_of(in_ub), views)
    if axes and axes[-1].strides != (1, 1):
        axes.append(Axis(1, (1, 1)))  # each element is a row
    return tile_form(axes, views)


def fit_transfer(op: Op) -> list[Op]:
    """Returns the copies within UB that it adds."""
    loads = memory_of(op["dst"]) == "UB"
    in_ub, in_gm = (op["dst"], op["src"]) if loads else (op["src"], op["dst"])
    kind, element = op.attrs.get(tile.ATOMIC), in_ub.element
    if kind and (kind != "add" or element.bits > 32):
        raise CompileError(f"PTO has no store with the atomic `{kind}` of {element.numpy}", op.loc)
    if element.bits < 8 and not _in_whole_bytes(in_ub, in_gm, loads):
        raise CompileError(f"PTO moves {element.numpy} only in rows of whole bytes", op.loc)
    direct = transfer_form(in_ub, in_gm) and starts_on_a_block(in_ub)
    if direct and (not loads or owns_padding(in_ub)):
        return []
    b = TensorBuilder.before(op)
    staging = allocate(b, shape_of(in_ub), element, "UB")
    if not transfer_form(staging, in_gm):
        in_ub, in_gm = _in_pieces(b, in_ub, in_gm)
        wide = allocate(b, (shape_of(in_ub)[0], block_elements(in_ub)), element, "UB")
        staging = b.subview(wide, [0, 0], [shape_of(in_ub)[0], 1], drop=[1])
    steps = [(in_gm, staging), (staging, in_ub)] if loads else [(in_ub, staging), (staging, in_gm)]
    copies = [_copy(b, source, target, op) for source, target in steps]
    op.erase()
    return [copies[loads]]


def _in_whole_bytes(in_ub: Value, in_gm: Value, loads: bool) -> bool:
    """A load may take in the rest of its last byte."""
    *outer, row = axes_of(shape_of(in_gm), [in_gm]) or [Axis(1, (1,))]
    counts = [placement_of(in_gm).offset, *(axis.strides[0] for axis in outer)]
    counts += [] if loads else [row.size]
    per_byte = 8 // in_gm.element.bits
    direct = row.strides == (1,) and starts_on_a_block(in_ub)
    return direct and all(is_multiple(count, per_byte) for count in counts)


def _copy(b: Builder, source: Value, target: Value, model: Op) -> Op:
    inside_ub = memory_of(source) == memory_of(target)
    attrs = {tile.UNALIGNED: UNIT} if inside_ub else dict(model.attrs)
    return b.op(COPY, (), attrs, src=source, dst=target)


def _in_pieces(b: TensorBuilder, *views: Value) -> list[Value]:
    """Open loops over all but a short run of the last axis, and give that run of each view."""
    shape = shape_of(views[0])
    last = max(axis for axis, size in enumerate(shape) if size != 1)
    others = [axis for axis in range(len(shape)) if axis != last]
    at = open_loops(b, shape, others)
    sizes: list[Index] = [1 if axis in others else size for axis, size in enumerate(shape)]
    if upper(shape[last]) > _STAGED_ELEMENTS:
        body = b.loop(0, shape[last], _STAGED_ELEMENTS).body
        b.block, b.next_op, at[last] = body, body.terminator, expr_of(body.args[0])
        sizes[last] = minimum(_STAGED_ELEMENTS, shape[last] - at[last])
    return [b.subview(view, at, sizes, drop=others) for view in views]
