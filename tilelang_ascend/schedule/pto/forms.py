"""How an op on views of any rank becomes loops around an op on tiles.

A PTO tile has two axes. Its columns are contiguous, and in UB each row starts on 32 bytes.

    vmul 4x64x128, 4x64x1    =>    256 rows of 128 columns, by a column
    vmul 4x64x128, 4x1x128   =>    4 times: 64 rows of 128 columns, by a row
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ...ir.core import Value
from ...ir.index import Index, Shape, is_multiple, upper
from ...ir.ops import memory_of
from ...ir.shapes import placement_of, shape_of
from ...target.chips import ROW_BYTES

_MOST_ROWS = 4095  # of one transfer


class Role(Enum):
    FULL = auto()
    ROW = auto()  # one row, which stands for each
    COLUMN = auto()


@dataclass(frozen=True)
class Axis:
    """`strides` has one for each view, in elements. It is 0 where a view is broadcast."""

    size: Index
    strides: tuple[Index, ...]


@dataclass(frozen=True)
class TileForm:
    loops: tuple[Axis, ...]
    rows: Axis | None
    columns: Axis

    def role(self, view: int) -> Role:
        if self.columns.strides[view] == 0:
            return Role.COLUMN
        return Role.ROW if self.rows and self.rows.strides[view] == 0 else Role.FULL

    @property
    def roles(self) -> list[Role]:
        return [self.role(view) for view in range(len(self.columns.strides))]


def block_elements(view: Value) -> int:
    return ROW_BYTES * 8 // view.element.bits


def starts_on_a_block(view: Value) -> bool:
    return memory_of(view) != "UB" or is_multiple(placement_of(view).offset, block_elements(view))


def axes_of(shape: Shape, views: Sequence[Value]) -> list[Axis]:
    """Those of `shape` that are longer than 1."""
    steps = [
        [0 if size == 1 else step for size, step in zip(shape_of(v), placement_of(v).strides)]
        for v in views
    ]
    return [Axis(size, tuple(own)) for size, *own in zip(shape, *steps) if size != 1]


def tile_form(
    axes: Sequence[Axis], views: Sequence[Value], one_row: bool = False
) -> TileForm | None:
    """The form with the fewest loops, if there is one."""
    axes = axes or [Axis(1, (1,) * len(views))]
    found = []
    for *outer, columns in ([*_merged(axes[:-1]), axes[-1]], _merged(axes)):
        if outer and not one_row and _can_be_rows(outer[-1], columns, views):
            found.append(TileForm(tuple(outer[:-1]), outer[-1], columns))
        found.append(TileForm(tuple(outer), None, columns))
    legal = (form for form in found if _is_legal(form, views))
    return min(legal, key=lambda form: len(form.loops), default=None)


def _merged(axes: Sequence[Axis]) -> list[Axis]:
    found: list[Axis] = []
    for axis in axes:
        if found and found[-1].strides == tuple(axis.size * step for step in axis.strides):
            axis = Axis(found.pop().size * axis.size, axis.strides)
        found.append(axis)
    return found


def _can_be_rows(rows: Axis, columns: Axis, views: Sequence[Value]) -> bool:
    def fits(view: Value, row_step: Index, column_step: Index) -> bool:
        if memory_of(view) != "UB":
            return upper(rows.size) <= _MOST_ROWS
        if column_step == 0:
            return row_step == 1
        if not isinstance(row_step, int) or row_step % block_elements(view):
            return False
        return row_step == 0 or row_step >= upper(columns.size)

    return all(map(fits, views, rows.strides, columns.strides))


def _is_legal(form: TileForm, views: Sequence[Value]) -> bool:
    return set(form.columns.strides) <= {0, 1} and all(
        is_multiple(step, block_elements(view))
        for axis in form.loops
        for view, step in zip(views, axis.strides)
        if memory_of(view) == "UB"
    )
