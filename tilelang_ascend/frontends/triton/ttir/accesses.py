"""Loads, stores and atomics, as transfers. A lane that is masked off touches no memory.

    load (%rows[:, None] * 64 + arange(64)), mask = arange(64) < %n
        =>    fill %tile; for %r { copy %x[%rows[%r] * 64 :][: %n], %tile[%r, : %n] }

Where `Lanes` had to assume something, the transfer is guarded by that, and the other side of the
guard does without assumptions.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from ....ir import abi
from ....ir.builders.decompose import bitcast
from ....ir.core import Block, Op, Value
from ....ir.index import Index, expr_of
from ....ir.shapes import shape_of
from ....ir.types import I64, MemRef, Scalar, is_one_to_one
from .arithmetic import Sizes, Tiles
from .induction import uniform_scalar
from .lanes import Irregular, Lanes, Linear
from .offsets import ATOMIC, HEAP, LOAD, STORE, SWAP, roots_of
from .parsing import number, shape, uniform_number
from .windows import Window

# By the numbers of Triton's `RMWOp`.
_ATOMICS = dict(enumerate("and or xor add add max min umax umin xchg".split(), 1))  # noqa: SIM905

# It is given a view of GM, and the lane of the tile at which that starts.
Transfer = Callable[[Value, Sequence[Index]], None]


@dataclass(frozen=True)
class _Access:
    b: Tiles
    memory: Value
    offset: Value
    mask: Value
    transfer: Transfer
    kind: str  # the op's name

    @property
    def sizes(self) -> Sizes:
        return shape(self.offset)

    def build(self, fixed: dict[int, Index], speculate: bool = True) -> None:
        b, fixed = self.b, dict(fixed)
        with ExitStack() as nest:
            for axis in self._irregular_axes(fixed, speculate):
                around = Window(Lanes(b, self.sizes, fixed, False), self.mask, exact=False)
                first, count = (numbers[axis] for numbers in around.ranges())
                nest.enter_context(_where(b, around.conditions))
                body = b.loop(first, first + count).body
                nest.enter_context(b.inside(body))
                fixed[axis] = expr_of(body.args[0])
            lanes = Lanes(b, self.sizes, fixed, speculate)
            offset, window = self._analyse(lanes)
            nest.enter_context(_where(b, window.conditions))
            if lanes.assumed:
                guard = b.branch(_all(b, lanes.assumed), otherwise=True)
                with b.inside(guard.blocks[1]):
                    self.build(fixed, speculate=False)
                nest.enter_context(b.inside(guard.body))
            self._transfer(offset, *window.ranges())

    def _irregular_axes(self, fixed: dict[int, Index], speculate: bool) -> list[int]:
        """Found by trials, in a block that is thrown away."""
        scratch, axes = Block([I64] * len(self.sizes)), list[int]()
        while True:
            more = {axis: expr_of(scratch.args[axis]) for axis in axes}
            try:
                self._analyse(
                    Lanes(Tiles(scratch, self.b.loc), self.sizes, fixed | more, speculate)
                )
                break
            except Irregular as irregular:
                axes.append(irregular.axis)
        for op in list(scratch.ops):
            op.erase()
        return sorted(axes)

    def _analyse(self, lanes: Lanes) -> tuple[Linear, Window]:
        offset = lanes.linear(self.offset, lanes.place)
        known = {axis: s for axis, s in offset.strides if isinstance(s, int)}
        free = [axis for at in lanes.place for axis in at.axes]
        if backwards := [axis for axis, stride in known.items() if stride < 0]:
            raise Irregular(backwards)
        if self.kind != LOAD:  # lanes that share an address take turns
            if repeated := set(free) - set(offset.axes):
                raise Irregular(repeated)
            if not is_one_to_one(tuple(self.sizes[a] for a in known), tuple(known.values())):
                raise Irregular(known)
        if self.kind in (ATOMIC, SWAP) and len(known) < len(offset.strides):
            span: Index = 1
            for axis, stride in reversed(offset.strides):
                lanes.assume_not_negative(Linear(stride - span), offset.axes)
                span += stride * (self.sizes[axis] - 1)
        return offset, Window(lanes, self.mask)

    def _transfer(self, offset: Linear, firsts: list[Index], counts: list[Index]) -> None:
        if 0 in counts:
            return
        given = dict(offset.strides)
        start = offset.start + sum(firsts[axis] * stride for axis, stride in given.items())
        strides: list[Index] = []
        for axis in reversed(range(len(counts))):
            inner = strides[0] * self.sizes[axis + 1] if strides else 1
            strides.insert(0, given.get(axis, inner if counts[axis] == 1 else 0))
        self.transfer(self.b.reinterpret(self.memory, start, counts or [1], strides or [1]), firsts)


def _all(b: Tiles, conditions: Sequence[Value]) -> Value:
    return functools.reduce(functools.partial(b.binary, "arith.andi"), conditions)


@contextmanager
def _where(b: Tiles, conditions: Sequence[Value]) -> Iterator[None]:
    if conditions:
        with b.inside(b.branch(_all(b, conditions)).body):
            yield
    else:
        yield


class Memory:
    def __init__(self, function: Op) -> None:
        self._arguments = abi.KernelSignature(function).arguments
        self._b = Tiles.at_start(function.body)
        self._views: dict[tuple[int, Scalar], Value] = {}

    def _root(self, position: int, element: Scalar, any_type: bool) -> Value:
        """With `any_type`, it may hold other elements of the same size."""
        type_ = MemRef((None,), element)
        argument = None if position == HEAP else self._arguments[position]
        if argument and argument.element.bits == element.bits:  # noqa: SIM102
            if any_type or argument.element is element:
                return argument
        if (position, element) not in self._views:
            if argument:
                cast = Op("builtin.unrealized_conversion_cast", self._b.loc, [[argument]], [type_])
                self._b.insert(cast)
            else:
                zero = self._b.constant(0, I64)
                cast = self._b.op("hivm.hir.pointer_cast", [type_], addresses=zero)
            self._views[position, element] = cast.result
        return self._views[position, element]

    def lower(self, op: Op) -> None:
        """A pointer that may have several roots makes an access to each, under its own mask."""
        b, (root, offset, mask, *values) = Tiles.before(op), op.operands
        element, roots = (op.results or values)[0].element, roots_of(root)
        result = values[0] if op.name == LOAD and values else None
        for position in roots:
            memory = self._root(position, element, op.name in (LOAD, STORE))
            on = mask
            if roots[1:]:
                on = b.binary("arith.andi", mask, b.test("eq", root, b.spread(position, root)))
            result = _lower(b, op, memory, offset, on, result)
        op.replace_with(*filter(None, [result]))


def _as_type(b: Tiles, value: Value, element: Scalar) -> Value:
    return value if value.element is element else bitcast(b, value, element)


def _lower(
    b: Tiles, op: Op, memory: Value, offset: Value, mask: Value, other: Value | None
) -> Value | None:
    """What the op reads, with `other` in the lanes that are off."""
    values = [] if op.name == LOAD else [_as_type(b, x, memory.element) for x in op.operands[3:]]
    if not offset.is_tensor:
        return _lower_scalar(b, op, memory, expr_of(offset), mask, values, other)
    is_read = bool(op.results and op.result.users)
    if op.name == LOAD and not is_read:
        return None
    other = None if uniform_number(mask) else other
    padding = other and uniform_scalar(b, other)
    tile = b.alloc(shape(offset), memory.element, None) if is_read else None
    if tile and (other or op.name != LOAD):
        filler = _as_type(b, padding, memory.element) if padding else b.constant(0, memory.element)
        b.op("linalg.fill", src=filler, dst=tile)

    def transfer(view: Value, firsts: Sequence[Index]) -> None:
        counts = shape_of(view)
        is_lane = {*counts} == {1} and counts != shape(offset)
        if tile and is_lane:
            b.store(b.load(view, [0] * len(counts)), tile, firsts)
        elif tile:
            b.copy(view, b.subview(tile, firsts, counts))
        if is_lane:
            _write(b, op, view, [b.fill(b.extract(x, firsts), counts) for x in values])
        else:
            _write(b, op, view, [b.slice(x, firsts, counts) for x in values])

    _Access(b, memory, offset, mask, transfer, op.name).build({})
    if not tile:
        return None
    loaded = _as_type(b, b.to_tensor(tile), op.result.element)
    return b.choose(mask, loaded, other) if other and not padding else loaded


def _write(b: Tiles, op: Op, view: Value, values: Sequence[Value]) -> None:
    if op.name == SWAP:
        b.op("hfusion.atomic_cas", src=values, dst=view)
    elif op.name != LOAD:
        b.write(values[0], view, _ATOMICS[number(op, "atomic_rmw_op")] if op.name == ATOMIC else "")


def _lower_scalar(
    b: Tiles,
    op: Op,
    memory: Value,
    offset: Index,
    mask: Value,
    values: Sequence[Value],
    other: Value | None,
) -> Value | None:
    def access() -> Value | None:
        view, is_read = b.reinterpret(memory, offset, [1], [1]), op.results and op.result.users
        old = _as_type(b, b.load(view, [0]), op.result.element) if is_read else None
        _write(b, op, view, [b.fill(x, (1,)) for x in values])
        return old

    if uniform_number(mask):
        return access()
    branch = b.branch(mask, otherwise=True)
    with b.inside(branch.body):
        old = access()
    if not old:
        return None
    with b.inside(branch.blocks[1]):
        sides = old, other or b.constant(0, old.element)
    for block, value in zip(branch.blocks, sides):
        block.terminator.set_group("values", [value])
    return branch.add_result(old.type)
