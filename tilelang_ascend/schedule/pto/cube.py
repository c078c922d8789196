"""Holds the Cube's buffers and transfers to what `TLOAD`, `TEXTRACT` and `TSTORE` can do."""

from __future__ import annotations

from collections import defaultdict

from ...errors import CompileError
from ...ir import tile
from ...ir.attributes import UNIT
from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.effects import accesses
from ...ir.index import Index, ceil_div, round_up
from ...ir.ops import COPY, memory_of, path_of
from ...ir.shapes import largest, placement_of, root_of, shape_of, window_of
from ...ir.types import CUBE_MEMORIES, F32
from ...target.chips import FRACTAL_ROWS, fractal_columns
from ..analysis.views import relocate
from ..context import Context

# The axis along which fractals follow each other, whose true length so sets the stride.
_PACKED_AXIS = {"L0A": -1, "L0B": -1, "L0C": -2}


def square_side(view: Value) -> int:
    """PTO transposes squares: of two fractals, unless the type has two bytes."""
    return max(FRACTAL_ROWS, fractal_columns("L1", view.element))


def pad_l1(function: Op, context: Context) -> None:
    for op in function.find("memref.alloc"):
        if memory_of(op.result) == "L1":
            _pad_to_squares(op.result)


def fit_cube(function: Op, context: Context) -> None:
    in_l0: dict[Value, list[tuple[Op, Value]]] = defaultdict(list)
    squared: dict[Value, None] = {}
    for op in function.body.walk():
        views = [view for view, _ in accesses(op)]
        if not any(memory_of(view) in CUBE_MEMORIES for view in views):
            continue
        if lack := _lack(op):
            raise CompileError(f"the route `pto` cannot keep this line: {lack}", op.loc)
        for view in (view for view in views if memory_of(view) in _PACKED_AXIS):
            in_l0[root_of(view)].append((op, view))
        if op.name == COPY and path_of(op)[0] == "L1":
            transposes = (path_of(op)[1] == "L0A") == (tile.TRANSPOSE in op.attrs)
            if transposes or op["src"].element is F32:
                squared[root_of(op["dst"])] = None
    for root, uses in in_l0.items():
        _require_packed(root, _without_short_stores(root, uses))
    for root in squared:
        _pad_to_squares(root)


def _lack(op: Op) -> str:
    if op.name == "hivm.hir.vbrc":
        whole = not any(window_of(op["dst"]).starts)
        return "" if whole and not op["src"].is_memref else "PTO fills only a whole tile of L1"
    if op.name != COPY:
        return ""
    source, target = path_of(op)
    for side in (op[name] for name in ("src", "dst") if memory_of(op[name]) == "GM"):
        if tile.TRANSPOSE in op.attrs or (
            placement_of(side).strides[-1] != 1 and shape_of(side)[-1] != 1
        ):
            return f"a matrix goes from {source} to {target} only by rows that are contiguous in GM"
    if op.attrs.get(tile.ATOMIC, "add") != "add":
        return f"PTO has no store with the atomic `{op.attrs[tile.ATOMIC]}`"
    return ""


def _without_short_stores(root: Value, uses: list[tuple[Op, Value]]) -> list[tuple[Op, Value]]:
    """Marks the stores that take a constant height as their stride, as at a ragged edge."""
    height = shape_of(root)[-2]
    if memory_of(root) != "L0C" or not isinstance(height, int):
        return uses
    if any(op.name != COPY and shape_of(view)[-2] != height for op, view in uses):
        return uses
    others = []
    for op, view in uses:
        if op.name == COPY and shape_of(view)[-2] != height and window_of(view).starts[-2] == 0:
            op.attrs[tile.TOP_ROWS] = UNIT
        else:
            others.append((op, view))
    return others


def _require_packed(root: Value, uses: list[tuple[Op, Value]]) -> None:
    """L0 has no strides: all that use a buffer must agree on the length of its packed axis."""
    memory = memory_of(root)
    axis = _PACKED_AXIS[memory]
    unit = fractal_columns(memory, root.element) if memory == "L0A" else FRACTAL_ROWS
    whole = ceil_div(shape_of(root)[axis], unit)
    lengths: set[Index] = set()
    for op, view in uses:
        starts = window_of(view).starts
        lengths.add(ceil_div(shape_of(view)[axis], unit))
        lengths |= {whole} if any(start != 0 for start in starts[-2:]) else set()
        if len(lengths) > 1 or starts[axis] != 0:
            raise CompileError(
                f"{memory} has no strides, so on a device a tile there is packed by its true size. "
                f"This line uses one with another {'height' if axis == -2 else 'width'} than it "
                "was given. Copy the part that you need into a tile of its own.",
                op.loc,
            )


def _pad_to_squares(root: Value) -> None:
    shape, side = largest(shape_of(root)), square_side(root)
    padded = (*shape[:-2], *(round_up(size, side) for size in shape[-2:]))
    if root.op and padded != shape:
        b = Builder.before(root.op)
        larger = b.alloc(padded, root.element, memory_of(root), dict(root.op.attrs))
        relocate(root, b.corner(larger, shape))
