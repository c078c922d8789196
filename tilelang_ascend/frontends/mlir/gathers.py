"""Reads a tensor at positions that are themselves tensors, a row at a time where it can."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir.core import Value
from ...ir.index import Index, constant_of, expr_of
from ...ir.shapes import shape_of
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

    def part(at: dict[int, Index]) -> Value:
        def start(field: Field) -> Index:
            value = field.value
            return expr_of(b.extract(value, [at[a] for a in field.axes]) if field.axes else value)

        starts = [0 if whole else start(field) for field, whole in zip(positions, direct)]
        return b.reshape(b.slice(source, starts, sizes), (1,) * len(outer) + space.shape(row))

    def rows(at: dict[int, Index], result: Value) -> Value:
        if len(at) == len(outer):
            return b.update(result, part(at), [*at.values(), *[0] * len(row)])
        axis = outer[len(at)]
        loop = b.loop(0, shape_of(result)[len(at)], 1, [result])
        with b.inside(loop.body):
            inner = rows(at | {axis: expr_of(loop.body.args[0])}, loop.body.args[1])
        loop.body.terminator.set_group("values", [inner])
        return loop.result

    axes = (*outer, *row)
    return Field(rows({}, b.empty(space.shape(axes), source.element)) if outer else part({}), axes)
