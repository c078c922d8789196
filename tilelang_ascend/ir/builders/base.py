"""Creates ops at an insertion point, each with the current source location."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from ...errors import Location
from .. import (
    dialects,  # noqa: F401  (fills the op table)
    tile,
)
from ..attributes import DYNAMIC, UNIT, Number
from ..core import Block, Op, Value
from ..dialects.arith import INTEGER_PREDICATES
from ..index import (
    Expr,
    Index,
    Node,
    OpenSize,
    Shape,
    expr_of,
    formula_of,
    lower,
    size_arguments,
    upper,
)
from ..registry import OPS
from ..shapes import placement_of, root_of, shape_of
from ..types import I1, I64, INDEX, Dims, MemRef, Scalar, Strided, Tensor, Type

_B = TypeVar("_B", bound="Builder")


def static(shape: Sequence[Index]) -> Dims:
    return tuple(size if isinstance(size, int) else None for size in shape)


class Builder:
    def __init__(self, block: Block, loc: Location, before: Op | None = None) -> None:
        self.block = block
        self.loc = loc
        self.next_op = before
        self.stamp: dict[str, Any] = {}  # attributes for every op that has an effect

    @classmethod
    def before(cls: type[_B], op: Op) -> _B:
        builder = cls(op.block, op.loc, op)
        builder.stamp = {tile.CORE: op.attrs[tile.CORE]} if tile.CORE in op.attrs else {}
        return builder

    @classmethod
    def after(cls: type[_B], op: Op) -> _B:
        builder = cls.before(op)
        following = op.block.ops[op.block.ops.index(op) + 1 :][:1]
        builder.next_op = following[0] if following else None
        return builder

    @classmethod
    def at_start(cls: type[_B], block: Block) -> _B:
        return cls(block, block.op.loc, block.ops[0] if block.ops else None)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Build at the end of `block`, before its `scf.yield` if it has one."""
        saved = self.block, self.next_op
        ended = block.ops and block.terminator.name == "scf.yield"
        self.block, self.next_op = block, block.terminator if ended else None
        try:
            yield
        finally:
            self.block, self.next_op = saved

    def insert(self, op: Op) -> Op:
        ops = self.block.ops
        return self.block.insert(ops.index(self.next_op) if self.next_op else len(ops), op)

    def op(
        self,
        name: str,
        types: Sequence[Type] = (),
        attrs: dict[str, Any] | None = None,
        regions: Sequence[Sequence[Block]] = (),
        **groups: Value | Sequence[Value],
    ) -> Op:
        definition = OPS[name]
        given = [groups.pop(group, ()) for group in definition.positions]
        assert not groups, f"{name} has no operands called {list(groups)}"
        operands = [[group] if isinstance(group, Value) else group for group in given]
        if self.stamp and (definition.reads or definition.writes or not definition.pure):
            attrs = self.stamp | (attrs or {})
        return self.insert(Op(name, self.loc, operands, types, attrs, regions))

    def constant(self, value: Any, type_: Scalar = INDEX) -> Value:
        attribute: Any
        if type_ is I1:
            attribute = bool(value)
        elif type_.is_float:
            with np.errstate(all="ignore"):
                attribute = Number(float(type_.numpy.type(float(value))), type_)
        else:
            half = 2 ** (type_.bits - 1)
            wrapped = (int(value) + half) % (2 * half) - half
            attribute = wrapped if type_ is I64 else Number(wrapped, type_)
        return self.op("arith.constant", [type_], {"value": attribute}).result

    def binary(self, name: str, left: Value, right: Value) -> Value:
        return self.op(name, [left.type], left=left, right=right).result

    def convert(self, name: str, value: Value, type_: Type) -> Value:
        return self.op(name, [type_], src=value).result

    def compare(self, predicate: str, left: Index | Value, right: Index | Value) -> Value:
        a, b = (side if isinstance(side, Value) else self.index(side) for side in (left, right))
        attrs = {"predicate": INTEGER_PREDICATES.index(predicate)}
        return self.op("arith.cmpi", [I1], attrs, left=a, right=b).result

    def choose(self, condition: Value, left: Value, right: Value) -> Value:
        operands = {"condition": condition, "left": left, "right": right}
        return self.op("arith.select", [left.type], None, (), **operands).result

    def index(self, index: Index, type_: Scalar = INDEX) -> Value:
        """Compute `index` here."""
        if isinstance(index, int):
            return self.constant(index, type_)
        value = self._computed(index, {})
        return value if type_ is INDEX else self.convert("arith.index_cast", value, type_)

    def _computed(self, index: Index, done: dict[Index, Value]) -> Value:
        """`done` holds the parts that are built, which a form may use many times over."""
        if index not in done:
            done[index] = self.constant(index) if isinstance(index, int) else self._sum(index, done)
        return done[index]

    def _sum(self, index: Expr, done: dict[Index, Value]) -> Value:
        last, factor = index.terms[-1]
        if isinstance(last, Node) and last.kind == "min0":
            rest = index - Expr(((last, factor),))
            sides = (self._computed(side, done) for side in (rest, rest + last.left * factor))
            return self.binary("arith.minsi" if factor > 0 else "arith.maxsi", *sides)
        total = None
        for atom, factor in index.terms:
            if isinstance(atom, Node):
                bare = Expr(((atom, 1),))
                term = done[bare] = done.get(bare) or self._node(atom, done)
            else:
                term = size_arguments(self.block.op)[atom] if isinstance(atom, OpenSize) else atom
            if term.type is not INDEX:
                term = self.convert("arith.index_cast", term, INDEX)
            if isinstance(atom, OpenSize) and factor % atom.multiple:
                term = self.binary("arith.divsi", term, self.constant(atom.multiple))
            elif isinstance(atom, OpenSize):
                factor //= atom.multiple
            if factor != 1:
                term = self.binary("arith.muli", term, self.constant(factor))
            total = self.binary("arith.addi", total, term) if total else term
        assert total
        if index.constant:
            total = self.binary("arith.addi", total, self.constant(index.constant))
        return total

    def _node(self, node: Node, done: dict[Index, Value]) -> Value:
        left, right = self._computed(node.left, done), self._computed(node.right, done)
        if node.kind in ("min0", "mul"):
            return self.binary("arith.muli" if node.kind == "mul" else "arith.minsi", left, right)
        if node.kind == "if_negative":
            zero = self._computed(0, done)
            return self.choose(self.compare("slt", left, zero), right, zero)
        if lower(node.left) >= 0 and lower(node.right) >= 0:
            return self.binary("arith.divsi" if node.kind == "div" else "arith.remsi", left, right)
        quotient = self.binary("arith.floordivsi", left, right)
        if node.kind == "div":
            return quotient
        return self.binary("arith.subi", left, self.binary("arith.muli", quotient, right))

    def below(self, index: Index, limit: Index) -> Index:
        """`index`, which the caller knows to lie from 0 up to `limit`, with those bounds.

        `limit` is a number, or a form of open sizes.
        """
        if lower(index) >= 0 and upper(index - limit) < 0:
            return index
        return self.named(index, limit)

    def named(self, index: Index, limit: Index) -> Index:
        """As `below`, but always one value, whose making later forms do not repeat."""
        attrs = {tile.BELOW: formula_of(limit)}
        return expr_of(self.op("arith.index_cast", [I64], attrs, src=self.index(index)).result)

    def indices(self, indices: Sequence[Index]) -> list[Value]:
        return [self.index(index) for index in indices]

    def dynamic(self, indices: Sequence[Index]) -> list[Value]:
        return [self.index(index) for index in indices if not isinstance(index, int)]

    def mixed_op(
        self,
        name: str,
        type_: Type,
        lists: dict[str, Sequence[Index]],
        attrs: dict[str, Any] | None = None,
        **operands: Value,
    ) -> Value:
        """An op whose `lists` are stored partly as attributes and partly as operands."""
        attrs = (attrs or {}) | {
            f"static_{key}": tuple(item if isinstance(item, int) else DYNAMIC for item in items)
            for key, items in lists.items()
        }
        groups = {key: self.dynamic(items) for key, items in lists.items()}
        return self.op(name, [type_], attrs, (), **groups, **operands).result

    def alloc(
        self, shape: Shape, element: Scalar, memory: str | None, attrs: dict[str, Any] | None = None
    ) -> Value:
        type_ = MemRef(static(shape), element, None, memory)
        return self.op("memref.alloc", [type_], attrs, sizes=self.dynamic(shape)).result

    def subview(
        self,
        source: Value,
        offsets: Sequence[Index],
        sizes: Sequence[Index],
        steps: Sequence[int] | None = None,
        drop: Sequence[int] = (),
    ) -> Value:
        """A window of a memref, without the unit axes in `drop`."""
        steps = steps or (1,) * len(sizes)
        if not drop and not any(offsets) and tuple(sizes) == shape_of(source) and {*steps} <= {1}:
            return source
        type_, layout = source.memref, source.memref.strided
        offset = layout.offset
        for start, stride in zip(offsets, layout.strides):
            if isinstance(start, int) and stride is not None and offset is not None:
                offset += start * stride
            elif start != 0:
                offset = None
        kept = [axis for axis in range(len(sizes)) if axis not in drop]
        strides = tuple(s if (s := layout.strides[a]) is None else s * steps[a] for a in kept)
        shape = static([sizes[axis] for axis in kept])
        result = MemRef(shape, type_.element, Strided(strides, offset), type_.memory)
        lists = {"offsets": offsets, "sizes": sizes, "strides": steps}
        return self.mixed_op("memref.subview", result, lists, src=source)

    def corner(self, source: Value, sizes: Sequence[Index]) -> Value:
        return self.subview(source, [0] * len(sizes), sizes)

    def reinterpret(
        self, source: Value, offset: Index, sizes: Sequence[Index], strides: Sequence[Index]
    ) -> Value:
        """A view placed by its `offset` and `strides` in the root of `source`."""
        while source.defined_by("memref.subview", "memref.reinterpret_cast"):
            source = source.owner["src"]  # type: ignore[index]
        layout = Strided(static(strides), static([offset])[0])
        result = MemRef(static(sizes), source.element, layout, source.memref.memory)
        lists = {"offsets": [offset], "sizes": sizes, "strides": strides}
        return self.mixed_op("memref.reinterpret_cast", result, lists, src=source)

    def permuted(self, source: Value, order: Sequence[int]) -> Value:
        """The same bytes with their axes in another order."""
        place, shape = placement_of(source), shape_of(source)
        sizes, strides = [shape[a] for a in order], [place.strides[a] for a in order]
        return self.reinterpret(source, place.offset, sizes, strides)

    def with_unit_axes(self, source: Value, shape: Shape) -> Value | None:
        """`source` seen with `shape`, if that only adds and drops axes of size 1."""
        place, old = placement_of(source), shape_of(source)
        if [size for size in old if size != 1] != [size for size in shape if size != 1]:
            return None
        kept = [stride for size, stride in zip(old, place.strides) if size != 1]
        strides: list[Index] = []
        inner: Index = 1
        for size in reversed(shape):
            strides.insert(0, inner if size == 1 else kept.pop())
            inner = strides[0] * size if isinstance(size, int) else strides[0]
        return self.reinterpret(source, place.offset, shape, strides)

    def copy(self, source: Value, destination: Value, attrs: dict[str, Any] | None = None) -> Op:
        return self.op("memref.copy", (), attrs, src=source, dst=destination)

    def to_tensor(self, source: Value) -> Value:
        type_ = Tensor(source.shaped.shape, source.element)
        private = root_of(source).memref.memory is None and source.defined_by("memref.alloc")
        attrs = {"restrict": UNIT, "writable": UNIT} if private else {}
        return self.op("bufferization.to_tensor", [type_], attrs, src=source).result

    def load(self, source: Value, indices: Sequence[Index]) -> Value:
        at = self.indices(indices)
        return self.op("memref.load", [source.element], src=source, indices=at).result

    def store(self, value: Value, destination: Value, indices: Sequence[Index]) -> Op:
        return self.op("memref.store", value=value, dst=destination, indices=self.indices(indices))

    def loop(self, start: Index, stop: Index, step: Index = 1, inits: Sequence[Value] = ()) -> Op:
        """An `scf.for` whose body yields its arguments until the caller says otherwise."""
        body = Block([INDEX, *(value.type for value in inits)])
        body.append(Op("scf.yield", self.loc, [body.args[1:]]))
        bounds = dict(zip(("start", "stop", "step"), self.indices([start, stop, step])))
        return self.op("scf.for", [v.type for v in inits], None, [[body]], inits=inits, **bounds)

    def branch(self, condition: Value, otherwise: bool = False) -> Op:
        """An `scf.if` with empty blocks and no results."""
        regions = [[Block()], [Block()] if otherwise else []]
        for region in regions:
            for block in region:
                block.append(Op("scf.yield", self.loc, [[]]))
        return self.op("scf.if", (), None, regions, condition=condition)
