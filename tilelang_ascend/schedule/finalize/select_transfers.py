"""Chooses the instruction for each copy, and lays the Cube's matrices out in fractals.

Until here a Cube buffer was a padded row-major matrix. HIVM has no op for the paths into L0, nor
one that takes a ragged window, so those copies are the custom op `copy_window`. The scales of a
product stay row-major, since their own fractals are only two elements wide.

    copy %gm, %l1 : 128x64    =>    nd2nz %gm, %l1 : 4x8x16x16
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from ...errors import CompileError
from ...ir import tile
from ...ir.attributes import UNIT, Enum
from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.effects import core_of
from ...ir.index import Index, Shape, is_multiple
from ...ir.ops import COPY, MATMULS, SCALES, memory_of
from ...ir.shapes import root_of, shape_of, window_of
from ...ir.simplify import simplify
from ...ir.types import BF16, CUBE_MEMORIES, F16, F32, I4, MemRef
from ...target.chips import Chip, fractal_shape
from ...target.pipes import pipe_of
from ..context import Context

_MODES: dict[str, dict[str, Any]] = {
    "nd2nz": {"dst_continuous": UNIT},
    "fixpipe": {"dma_mode": Enum("hivm.dma_mode", "nz2nd")},
}


@dataclass(frozen=True)
class _Window:
    """A matrix, or a fractal buffer with the row and column at which the matrix starts."""

    buffer: Value
    row: Index = 0
    column: Index = 0


def select_transfers(function: Op, context: Context) -> None:
    chip, ops = context.chip, function.find(COPY, *MATMULS, "hivm.hir.vbrc")
    shapes = {op: shape_of(op["src"]) for op in ops if op.name == COPY}
    scales = {root_of(view) for op in ops for group in SCALES for view in op.group(group)}
    # Where each view starts is read while the buffers are still matrices.
    corners = {
        (op, group): (op[group], ()) if root_of(op[group]) in scales else _corner(op[group], op)
        for op in ops
        for group in ("src", "a", "b", "dst")
        if op.group(group) and op[group].is_memref
    }
    for op in function.find("memref.alloc", "memref.cast"):
        if memory_of(op.result) in CUBE_MEMORIES and root_of(op.result) not in scales:
            op.result.type = _fractal_type(op.result.memref, chip)
    windows = {key: _window(Builder.before(key[0]), *corner) for key, corner in corners.items()}
    for op in ops:
        b = Builder.before(op)
        if op.name == COPY:
            _select(b, op, windows[op, "src"], windows[op, "dst"], shapes[op], chip)
            op.erase()
            continue
        for group in ("a", "b", "dst"):
            if op.group(group) and memory_of(op[group]) in CUBE_MEMORIES:
                view = _from_corner(b, windows[op, group], chip)
                if view is None:
                    raise CompileError(
                        "this part of a Cube buffer does not start at a fractal's corner", op.loc
                    )
                op.set_group(group, [view])
    simplify(function)


def _fractal_type(matrix: MemRef, chip: Chip) -> MemRef:
    *lead, rows, columns = (size or 0 for size in matrix.shape)
    layout = chip.layouts[matrix.memory or ""]
    tall, wide = fractal_shape(matrix.memory or "", layout, matrix.element)
    outer = (rows // tall, columns // wide)[:: -1 if layout[1] == "N" else 1]
    return replace(matrix, shape=(*lead, *outer, *(tall, wide)[:: -1 if layout[0] == "n" else 1]))


def _corner(view: Value, op: Op) -> tuple[Value, Shape]:
    """For a Cube buffer's view, the whole buffer and the view's start in it."""
    if memory_of(view) not in CUBE_MEMORIES:
        return view, ()
    view, starts, _, axes = window_of(view)
    rank = view.shaped.rank
    if axes != [rank - 2, rank - 1] or not view.defined_by("memref.alloc", "memref.cast"):
        raise CompileError(
            f"a part of a buffer in {memory_of(view)} must be a block of rows and columns", op.loc
        )
    return view, starts


def _window(b: Builder, buffer: Value, starts: Shape) -> _Window:
    if not starts:
        return _Window(buffer)
    lead = len(starts) - 2
    sizes = (*[1] * lead, *shape_of(buffer)[-4:])
    matrix = b.subview(buffer, [*starts[:-2], 0, 0, 0, 0], sizes, drop=range(lead))
    return _Window(matrix, *starts[-2:])


def _from_corner(b: Builder, window: _Window, chip: Chip) -> Value | None:
    """The fractals from the window's start on, if it starts with a whole one."""
    buffer, memory = window.buffer, memory_of(window.buffer)
    if window.row == window.column == 0:
        return buffer
    layout = chip.layouts[memory]
    tall, wide = fractal_shape(memory, layout, buffer.element)
    if not (is_multiple(window.row, tall) and is_multiple(window.column, wide)):
        return None
    starts = [*(window.row // tall, window.column // wide)[:: -1 if layout[1] == "N" else 1], 0, 0]
    sizes = [size - start for size, start in zip(shape_of(buffer), starts)]
    return b.subview(buffer, starts, sizes)


def _select(
    b: Builder, op: Op, source: _Window, target: _Window, shape: tuple[Index, ...], chip: Chip
) -> None:
    path = memory_of(source.buffer), memory_of(target.buffer)
    plain = {("GM", "UB"): "load", ("UB", "GM"): "store", ("UB", "UB"): "copy"}
    kept = tile.UNALIGNED, tile.SUB_BLOCK, tile.TRANSPOSE, tile.TOP_ROWS
    attrs: dict[str, Any] = {name: op.attrs[name] for name in kept if name in op.attrs}
    if tile.ATOMIC in op.attrs:
        attrs["atomic_kind"] = Enum("hivm.atomic_kind", op.attrs[tile.ATOMIC])
    if path in plain and source.buffer.element is I4:
        attrs |= tile.COPY_PACKED.attributes("vector", pipe_of(op, chip))
        b.op("hivm.hir.custom", (), attrs, src=source.buffer, dst=target.buffer)
        return
    if path in plain:
        b.op(f"hivm.hir.{plain[path]}", (), attrs, src=source.buffer, dst=target.buffer)
        return
    if len(shape) != 2:
        raise CompileError(
            f"a copy from {path[0]} to {path[1]} moves a matrix, not {len(shape)} axes", op.loc
        )
    if path[0] == "L0C":
        attrs |= _fixpipe_attrs(op)
    name = {
        ("GM", "L1"): "nd2nz",
        ("L1", "GM"): "nz2nd",
        ("L0C", "GM"): "fixpipe",
        ("L0C", "UB"): "fixpipe",
    }.get(path)
    views = [_from_corner(b, side, chip) for side in (source, target)] if name else []
    if name and views[0] and views[1] and tile.TRANSPOSE not in attrs:
        attrs |= _MODES.get(name, {})
        b.op(f"hivm.hir.{name}", (), attrs, src=views[0], dst=views[1])
        return
    attrs |= tile.COPY_WINDOW.attributes(core_of(op) or "cube", pipe_of(op, chip))
    numbers = b.indices([source.row, source.column, target.row, target.column, *shape])
    b.op("hivm.hir.custom", (), attrs, src=[source.buffer, *numbers], dst=target.buffer)


def _fixpipe_attrs(op: Op) -> dict[str, Any]:
    source, target, attrs = op["src"].element, op["dst"].element, {}
    if source is not target:
        if source is not F32 or target not in (F16, BF16):
            raise CompileError(f"fixpipe cannot convert {source.numpy} to {target.numpy}", op.loc)
        attrs["pre_quant"] = Enum("hivm.fixpipe_pre_quant_mode", f"F322{target.name.upper()}")
    if tile.RELU in op.attrs:
        attrs["pre_relu"] = Enum("hivm.fixpipe_pre_relu_mode", "NORMAL_RELU")
    if tile.DUAL in op.attrs:
        attrs["dual_dst_mode"] = Enum("hivm.fixpipe_dual_dst_mode", "ROW_SPLIT")
    return attrs
