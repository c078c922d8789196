"""Reading and writing through subscripts, gathers and scatters included."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from ..errors import CompileError
from ..ir import tile
from ..ir.attributes import UNIT
from ..ir.core import Value
from ..ir.effects import has_effect
from ..ir.index import Index, Shape, expr_of, lower, minimum, upper
from ..ir.shapes import shape_of
from ..ir.types import I4, I8, scalar_for
from ..lang import dtypes
from .coercion import aligned, fit, read, require_bytes, scalar_of, to_dtype
from .narrow_types import packed_order
from .subscripts import Selection, position, select
from .values import Array, Buffer, Tile, builder

Selections = Sequence[Selection | None]
_LOOK_BACK = 32  # ops


def _axes(selections: Selections) -> list[Selection]:
    return [selection for selection in selections if selection]


def _result_shape(selections: Selections) -> Shape:
    return tuple(s.size if s else 1 for s in selections if not (s and s.point))


def _is_irregular(selections: Selections) -> bool:
    return any(axis.positions for axis in _axes(selections))


def _window(axes: list[Selection]) -> tuple[list[Index], list[Index], list[int]]:
    return [a.start for a in axes], [a.size for a in axes], [a.step for a in axes]


def view(buffer: Buffer, selections: Selections) -> Buffer:
    """The selected part of a buffer. One element keeps its last axis, so that it can be copied."""
    axes = _axes(selections)
    points = [at for at, axis in enumerate(axes) if axis.point]
    drop = points[:-1] if len(points) == len(axes) else points
    return Buffer(builder().subview(buffer.value, *_window(axes), drop), buffer.dtype)


def _load(source: Value, indices: list[Index]) -> Value:
    """Reuses a load of the same element, so that `X[S[i] : S[i] + 16]` has a known length."""
    b = builder()
    earlier = b.block.ops[: b.block.ops.index(b.next_op)] if b.next_op else b.block.ops
    for op in reversed(earlier[-_LOOK_BACK:]):
        if op.regions or has_effect(op):
            break
        same_buffer = op.name == "memref.load" and op["src"] is source
        if same_buffer and list(map(expr_of, op.group("indices"))) == indices:
            return op.result
    return b.load(source, indices)


def getitem(array: Array, subscript: Any) -> Tile:
    b, selections = builder(), select(array.dims, subscript)
    axes, shape = _axes(selections), _result_shape(selections)
    if _is_irregular(selections):
        return _gather(array, selections)
    one_element = all(axis.point for axis in axes)
    if isinstance(array, Buffer):
        if one_element:
            require_bytes(array)
            value = b.cast(_load(array.value, _window(axes)[0]), scalar_for(array.dtype))
        else:
            value = read(view(array, selections)).value
    elif not array.value.is_tensor:
        value = array.value
    elif one_element:
        value = b.extract(array.value, _window(axes)[0])
    else:
        value = b.slice(array.value, *_window(axes))
    if shape:
        value = b.reshape(value, shape) if value.is_tensor else b.fill(value, shape)
    tile = Tile(value, array.dtype)
    source: Callable[[], Buffer] | None = getattr(array, "origin", None)
    if isinstance(array, Buffer):
        tile.origin = lambda: view(array, selections)
    elif source and None not in selections:
        tile.origin = lambda: view(source(), selections)
    return tile


def setitem(array: Array, subscript: Any, given: Any, atomic: str = "") -> None:
    b, selections = builder(), select(array.dims, subscript)
    value = to_dtype(given, array.dtype)
    if isinstance(array, Buffer):
        array.note_write()
    if _is_irregular(selections):
        _scatter(array, selections, value, atomic)
    elif isinstance(array, Buffer):
        shape = _result_shape(selections)
        _write(array, _axes(selections), fit(value, shape) if shape else value, atomic)
    elif isinstance(array, Tile) and array.value.is_tensor:
        starts, sizes, steps = _window(_axes(selections))
        part = b.reshape(fit(value, _result_shape(selections)), tuple(sizes))
        whole = tuple(sizes) == array.dims
        array.change(part if whole else b.update(array.value, part, starts, steps))
    else:
        raise CompileError("a scalar cannot be assigned through a subscript")


def _write(buffer: Buffer, axes: list[Selection], value: Value, atomic: str) -> None:
    b = builder()
    element = buffer.value.element
    by_scalar = not atomic and (not value.is_tensor or buffer.memory != "GM" or not axes)
    if all(axis.point for axis in axes):
        require_bytes(buffer)
        if by_scalar:
            b.store(scalar_of(b.cast(value, element)), buffer.value, _window(axes)[0])
            return
    target = view(buffer, axes).value
    value = value if element is I4 else b.cast(value, element)  # four bits are packed last
    shape, order = shape_of(target), packed_order(target)
    value = b.reshape(value, shape) if value.is_tensor else b.fill(value, shape)
    if element is I4:
        require_whole_bytes(buffer, axes)
    target = target if order == sorted(order) else b.permuted(target, order)
    b.write(b.cast(b.transpose(value, order), element), target, atomic)


def require_whole_bytes(buffer: Buffer, axes: list[Selection]) -> None:
    """A row of odd length would spoil the element after it, unless that is padding."""
    b, along = builder(), packed_order(buffer.value)[-1]
    part = axes[along]
    spoilt = minimum(part.size % 2, buffer.dims[along] - part.start - part.size)
    message = f"{buffer.dtype} is written in whole bytes: write an even number along each row"
    if lower(spoilt) > 0:
        raise CompileError(message)
    if upper(spoilt) > 0:
        attrs = {"msg": message, tile.SHAPE_CHECK: True}
        b.op("cf.assert", (), attrs, condition=b.compare("sle", spoilt, 0))


class _Irregular:
    """A subscript with index tiles, done as a loop that moves one row or element at a time.

    The data is arranged with the index tiles' axes first; `order` gives NumPy's arrangement.
    """

    def __init__(self, buffer: Buffer, selections: Selections) -> None:
        self.buffer, self.axes = buffer, _axes(selections)
        tiles = [axis for axis in self.axes if axis.positions]
        if len(tiles) > 1 and any(axis.reversed for axis in tiles):
            raise CompileError("a negative step cannot share a subscript with another, or a tile")
        self.positions = aligned([axis.positions for axis in tiles if axis.positions])
        self.outer = shape_of(self.positions[0])
        joins = [
            bool(s and (s.positions or (s.point and not tiles[0].reversed))) for s in selections
        ]
        first, last = joins.index(True), len(joins) - joins[::-1].index(True)
        rest = [s for s, joined in zip(selections, joins) if not joined]
        before = len(_result_shape(selections[:first])) if all(joins[first:last]) else 0
        self.shape = self.outer + _result_shape(rest)
        self.row = tuple(size for size in _result_shape(rest) if size != 1)
        inner = list(range(len(self.outer), len(self.shape)))
        self.order = inner[:before] + list(range(len(self.outer))) + inner[before:]

    @contextmanager
    def each(self, independent: bool) -> Iterator[tuple[list[Index], list[Selection]]]:
        """Inside the loops: their counters, and the buffer's part for this iteration."""
        b, counters = builder(), []
        with ExitStack() as loops:
            for size in self.outer:
                loop = b.loop(0, size)
                loop.attrs |= {tile.THREADS if independent else tile.SCATTER: UNIT}
                loops.enter_context(b.inside(loop.body))
                counters.append(expr_of(loop.body.args[0]))
            found = iter([expr_of(b.extract(tile, counters)) for tile in self.positions])
            yield counters, [
                Selection(position(next(found), extent), point=True)
                if axis.positions
                else Selection(axis.start, axis.size, axis.step, point=axis.size == 1)
                for axis, extent in zip(self.axes, self.buffer.dims)
            ]  # fmt: skip


def _addressable(array: Array) -> Buffer:
    if isinstance(array, Buffer):
        return array
    b, element = builder(), I8 if array.dtype == dtypes.bool_ else array.value.element
    copy = b.alloc(array.dims, element, "UB")
    b.write(b.cast(array.value, element), copy)
    return Buffer(copy, array.dtype)


def _gather(array: Array, selections: Selections) -> Tile:
    b, source = builder(), _addressable(array)
    plan = _Irregular(source, selections)
    rows = b.alloc(plan.outer + plan.row, source.value.element, "UB")
    with plan.each(independent=True) as (counters, axes):
        if plan.row:
            here = [Selection(counter, point=True) for counter in counters]
            here += [Selection(0, size) for size in plan.row]
            b.copy(view(source, axes).value, view(Buffer(rows, array.dtype), here).value)
        else:
            require_bytes(source)
            b.store(b.load(source.value, _window(axes)[0]), rows, counters)
    value = b.reshape(read(Buffer(rows, array.dtype)).value, plan.shape)
    return Tile(b.transpose(value, plan.order), array.dtype)


def _scatter(array: Array, selections: Selections, value: Value, atomic: str) -> None:
    b, target = builder(), _addressable(array)
    plan = _Irregular(target, selections)
    if value.is_tensor:
        value = fit(value, tuple(plan.shape[axis] for axis in plan.order))
        inverse = sorted(range(len(plan.order)), key=plan.order.__getitem__)
        value = b.reshape(b.transpose(value, inverse), plan.outer + plan.row)
    # Repeated indices keep the last value, so a plain scatter runs in order.
    with plan.each(independent=bool(atomic)) as (counters, axes):
        if value.is_tensor and plan.row:
            starts = counters + [0] * len(plan.row)
            value = b.slice(value, starts, (1,) * len(counters) + plan.row)
        elif value.is_tensor:
            value = b.extract(value, counters)
        _write(target, axes, value, atomic)
    if isinstance(array, Tile):
        array.change(read(target).value)
