"""Reads a tensor at positions that are themselves tensors, a row at a time where it can."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from ...ir import tile
from ...ir.attributes import UNIT
from ...ir.core import Value
from ...ir.index import Index, constant_of, expr_of
from ...ir.shapes import shape_of
from ...ir.types import I1, I8
from .iteration import Field, Space


def _is_count(field: Field) -> bool:
    """Whether `field` holds 0, 1, 2 and so on along its one axis."""
    widened = field.value.defined_by("hfusion.cast")
    op = (widened["src"] if widened else field.value).defined_by("hfusion.arange")
    wide = field.value.element.bits >= 32
    return bool(op and wide and [*map(constant_of, op.operands[:-1])] == [0, 1])


def gather(space: Space, source: Value, positions: Sequence[Field]) -> Field:
    """`source[positions]`, with a position for each dimension."""
    b, used = space.b, [axis for field in positions for axis in field.axes]
    if not used:
        return Field(b.extract(source, [expr_of(field.value) for field in positions]))
    direct = [_is_count(field) and used.count(field.axes[0]) == 1 for field in positions]
    row = [field.axes[0] for field, whole in zip(positions, direct) if whole]
    outer = sorted({*used} - {*row})
    sizes = [space.sizes[f.axes[0]] if whole else 1 for f, whole in zip(positions, direct)]

    axes, stored = (*outer, *row), I8 if source.element is I1 else source.element

    def starts(at: dict[int, Index]) -> list[Index]:
        def start(field: Field) -> Index:
            value = field.value
            return expr_of(b.extract(value, [at[a] for a in field.axes]) if field.axes else value)

        return [0 if whole else start(field) for field, whole in zip(positions, direct)]

    if not outer:
        return Field(b.reshape(b.slice(source, starts({}), sizes), space.shape(row)), axes)
    # The form that the tracer gives `table[indices]`, which the auto-scheduler knows how to tile.
    table, rows = (b.alloc(shape, stored, "UB") for shape in (shape_of(source), space.shape(axes)))
    b.write(b.cast(source, stored), table)
    with ExitStack() as loops:
        at: dict[int, Index] = {}
        for axis in outer:
            loop = b.loop(0, space.sizes[axis])
            loop.attrs[tile.THREADS] = UNIT
            loops.enter_context(b.inside(loop.body))
            at[axis] = expr_of(loop.body.args[0])
        if row:
            points = [axis for axis, whole in enumerate(direct) if not whole]
            here = [*at.values(), *[0] * len(row)], (1,) * len(outer) + space.shape(row)
            part = b.subview(table, starts(at), sizes, drop=points)
            b.copy(part, b.subview(rows, *here, drop=range(len(outer))))
        else:
            b.store(b.load(table, starts(at)), rows, list(at.values()))
    return Field(b.cast(b.read(rows), source.element), axes)
