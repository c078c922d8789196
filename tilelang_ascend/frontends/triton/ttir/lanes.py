"""Reads a tile of integers as a linear function of the lane, for one piece of an access.

Some axes of the access are fixed, by loops around the piece, and the others are free. A value
that is not linear in the free axes raises `Irregular`, and the caller fixes more of them. So
`rows[:, None] * 64 + arange(64)` is irregular in axis 0; with that fixed at `r` it is
`rows[r] * 64 + lane`, which is one DMA.

A remainder or a clamp is linear as long as it does not take effect within the tile. With
`speculate`, such a condition is added to `assumed`, and the caller tests it at run time.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ....ir.core import Op, Value
from ....ir.index import Index, expr_of, lower, maximum, minimum, upper
from ....ir.types import I1, I16, row_major
from .arithmetic import Sizes, Tiles
from .offsets import MOVES
from .parsing import number, numbers, shape, uniform_number

# The scalar unit has these, so a lane of their result needs no tile.
_ON_SCALARS = {
    f"arith.{name}"
    for name in """addi subi muli divsi divui remsi remui andi ori xori shli shrsi shrui minsi maxsi
    cmpi select extsi extui trunci""".split()  # noqa: SIM905
}


class Irregular(Exception):
    """Fixing one of `axes` is needed to go on."""

    def __init__(self, axes: Iterable[int]) -> None:
        self.axis = min(axes)  # the last axis is the likeliest to be contiguous


@dataclass(frozen=True)
class Linear:
    """`start`, plus a stride times the position on each axis in `strides`."""

    start: Index
    strides: tuple[tuple[int, Index], ...] = ()

    @property
    def axes(self) -> list[int]:
        return [axis for axis, _ in self.strides]

    def __add__(self, other: Linear) -> Linear:
        strides = dict(self.strides)
        for axis, stride in other.strides:
            strides[axis] = strides.get(axis, 0) + stride
        kept = tuple((axis, strides[axis]) for axis in sorted(strides) if strides[axis] != 0)
        return Linear(self.start + other.start, kept)

    def __mul__(self, factor: Index) -> Linear:
        strides = tuple((axis, stride * factor) for axis, stride in self.strides if factor != 0)
        return Linear(self.start * factor, strides)

    def __sub__(self, other: Linear) -> Linear:
        return self + other * -1


Place = tuple[Linear, ...]  # a position on each axis of a value


class Lanes:
    """What it builds stands at `b`'s insertion point, so it serves one block."""

    def __init__(self, b: Tiles, sizes: Sizes, fixed: dict[int, Index], speculate: bool) -> None:
        self.b, self.sizes, self.speculate = b, sizes, speculate
        self.place = tuple(
            Linear(fixed.get(axis, 0), ((axis, 1),) if axis not in fixed and size > 1 else ())
            for axis, size in enumerate(sizes)
        )
        self.assumed: list[Value] = []
        self._scalars: dict[tuple[Value, Place], Value] = {}
        self._linears: dict[tuple[Value, Place], Linear] = {}

    def least(self, form: Linear) -> Index:
        ends = (minimum(0, stride * (self.sizes[axis] - 1)) for axis, stride in form.strides)
        return form.start + sum(ends)

    def assume_not_negative(self, form: Linear, axes: Iterable[int]) -> None:
        """In every lane; or else `axes` are irregular."""
        least = self.least(form)
        if lower(least) >= 0:
            return
        if not self.speculate or upper(least) < 0:
            raise Irregular(axes)
        self.assumed.append(self.b.compare("sge", least, 0))

    def source_place(self, op: Op, at: Place) -> Place:
        """Where the lane `at` of the result of one of `MOVES` comes from."""
        old, new = shape(op.operands[0]), shape(op.result)
        if op.name == "tt.trans":
            order = numbers(op, "order")
            return tuple(at[order.index(axis)] for axis in range(len(at)))
        if op.name in ("tt.splat", "tt.broadcast"):
            return tuple(Linear(0) if size == 1 else i for size, i in zip(old, at))
        return _reshaped(at, new, old)

    def scalar(self, value: Value, at: Place) -> Value:
        """The number that `value` has in all the lanes `at`."""
        if not value.is_tensor:
            return value
        if (value, at) not in self._scalars:
            self._scalars[value, at] = self._scalar(value, at)
        return self._scalars[value, at]

    def _scalar(self, value: Value, at: Place) -> Value:
        b, op = self.b, value.op
        if (known := uniform_number(value)) is not None:
            return b.constant(known, value.element)
        if op and op.name in MOVES:
            return self.scalar(op.operands[0], self.source_place(op, at))
        if op and op.name in _ON_SCALARS:
            result = b.insert(op.clone({x: self.scalar(x, at) for x in op.operands})).result
            result.type = value.element
            return result
        if axes := [axis for position in at for axis in position.axes]:
            raise Irregular(axes)
        if op and op.name == "tt.make_range":
            return b.index(at[0].start + number(op, "start"), value.element)
        lane = b.extract(as_numbers(value), [position.start for position in at])
        return b.cast(lane, value.element)

    def linear(self, value: Value, at: Place) -> Linear:
        """Offsets are taken not to wrap in 32 bits or more, as a device's are."""
        if (value, at) not in self._linears:
            op = value.op if value.is_tensor and value.element.bits >= 32 else None
            found = self._linear(op, at) if op else None
            self._linears[value, at] = found or Linear(self._index(self.scalar(value, at)))
        return self._linears[value, at]

    def _index(self, scalar: Value) -> Index:
        while op := scalar.defined_by("arith.extsi"):
            scalar = op["src"]
        return expr_of(scalar)

    def _linear(self, op: Op, at: Place) -> Linear | None:
        if op.name in MOVES:
            return self.linear(op.operands[0], self.source_place(op, at))
        if op.name == "tt.make_range":
            return at[0] + Linear(number(op, "start"))
        if op.name in ("arith.extsi", "arith.trunci", "arith.extui"):
            return self._converted(op, at)
        if op.name == "arith.select":
            return self._selected(op, at)
        kind = op.name.removeprefix("arith.")
        if kind not in ("addi", "subi", "muli", "shli", "divsi", "remsi", "minsi", "maxsi"):
            return None
        left, right = (self.linear(x, at) for x in op.operands)
        if kind in ("addi", "subi"):
            return left + right if kind == "addi" else left - right
        if not (left.strides or right.strides):
            return None
        if kind in ("minsi", "maxsi"):
            return self._clamped(left, right, is_minimum=kind == "minsi")
        if kind == "muli" and not left.strides:
            left, right = right, left
        if right.strides or (kind == "shli" and not isinstance(right.start, int)):
            raise Irregular(left.axes + right.axes)
        if kind in ("muli", "shli"):
            return left * (2**right.start if kind == "shli" else right.start)  # type: ignore[operator]
        quotient = self._quotient(left, right.start)
        return quotient if kind == "divsi" else left - quotient * right.start

    def _converted(self, op: Op, at: Place) -> Linear | None:
        if op["src"].element.bits < 32:
            return None
        source = self.linear(op["src"], at)
        if op.name != "arith.extsi" and not source.strides:
            return None
        if op.name == "arith.extui":
            self.assume_not_negative(source, source.axes)
        return source

    def _quotient(self, form: Linear, divisor: Index) -> Linear:
        """What is left of each stride, over whole multiples of the divisor, must not add up."""
        self.assume_not_negative(Linear(divisor - 1), form.axes)
        divisor = maximum(divisor, 1)
        whole = Linear(0, tuple((a, s // divisor) for a, s in form.strides if s % divisor == 0))
        rest = form - whole * divisor
        spans = [abs(s) * (self.sizes[a] - 1) for a, s in rest.strides if isinstance(s, int)]
        if sum(spans) >= upper(divisor):
            raise Irregular(rest.axes)
        first = self.least(rest) // divisor
        self.assume_not_negative(form, form.axes)
        self.assume_not_negative(Linear((first + 1) * divisor - 1) - rest, form.axes)
        return whole + Linear(first)

    def _clamped(self, left: Linear, right: Linear, is_minimum: bool) -> Linear:
        moving, limit = (left, right) if left.strides else (right, left)
        self.assume_not_negative(limit - moving if is_minimum else moving - limit, moving.axes)
        return moving

    def _selected(self, op: Op, at: Place) -> Linear:
        """`where(mask, offset, 0)` is the offset where the whole mask holds."""
        try:
            condition = self.scalar(op["condition"], at)
        except Irregular:
            if not self.speculate or uniform_number(op["right"]) is None:
                raise
            taken = self.linear(op["left"], at)
            self.assume_all(op["condition"])
            return taken
        left, right = (self.linear(op[side], at) for side in ("left", "right"))

        def either(a: Index, b: Index) -> Index:
            return a if a == b else expr_of(self.b.choose(condition, *self.b.indices([a, b])))

        sides = dict(left.strides), dict(right.strides)
        axes = sorted(sides[0].keys() | sides[1].keys())
        strides = tuple((axis, either(*(side.get(axis, 0) for side in sides))) for axis in axes)
        return Linear(either(left.start, right.start), strides)

    def assume_all(self, mask: Value) -> None:
        b = self.b
        while op := mask.defined_by("tt.broadcast", "tt.expand_dims"):
            mask = op.operands[0]
        every = b.extract(b.reduce(as_numbers(mask), "min", range(mask.shaped.rank)), [])
        self.assumed.append(b.cast(every, I1))


def as_numbers(tile: Value) -> Value:
    """A mask has a bit for each lane, and cannot be read lane by lane. This stands by its op."""
    if tile.element is not I1:
        return tile
    for user in tile.users:
        if user.name == "hfusion.cast" and user.block is tile.block:
            return user.result
    return (Tiles.after(tile.op) if tile.op else Tiles.at_start(tile.block)).cast(tile, I16)


def _reshaped(at: Place, new: Sizes, old: Sizes) -> Place:
    """Axes that were split are joined again. A position on axes that were joined must be fixed."""
    found: list[Linear] = []
    while len(found) < len(old):
        rest = old[len(found) :]
        if rest[0] == 1:
            found.append(Linear(0))
            continue
        count, taken = next(
            (i, j)
            for i in range(1, len(rest) + 1)
            for j in range(1, len(new) + 1)
            if math.prod(rest[:i]) == math.prod(new[:j])
        )
        flat = sum((i * s for i, s in zip(at, row_major(new[:taken]))), Linear(0))
        if count > 1 and flat.strides:
            raise Irregular(flat.axes)
        pieces = zip(rest, row_major(rest[:count]))
        found += [flat] if count == 1 else [Linear(flat.start // s % n) for n, s in pieces]
        at, new = at[taken:], new[taken:]
    return tuple(found)
