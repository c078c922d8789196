"""Rebuilds a function op by op, in the few ops that `ir/hfusion.py` builds.

Types come from the new operands and never from the text, so a dynamic size turns static as soon
as the arguments' shapes are known.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from ...errors import CompileError, TileError, locate
from ...ir import abi, tile
from ...ir.attributes import UNIT
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Block, Op, Value
from ...ir.dense import dense_of
from ...ir.index import Index, Shape, expr_of
from ...ir.numerics import Array
from ...ir.registry import OPS, Registry
from ...ir.shapes import root_of, shape_of
from ...ir.sizes import as_attribute, require_in
from ...ir.text.formats import mixed
from ...ir.types import (
    F64,
    I1,
    I8,
    I64,
    INDEX,
    SCALARS,
    MemRef,
    OpaqueType,
    Scalar,
    Type,
    element_of,
    row_major,
)

MAX_OPS = 200_000  # after calls are inlined and short loops unrolled

Rule = Callable[["Translator", Op], Value | Sequence[Value] | None]
# A rule gives the new values of an op's results, or `None` to copy the op as it is.
RULES: Registry[Rule] = Registry()
rule = RULES.register


def signless(element: Scalar) -> Scalar:
    return SCALARS[element.name[1:]] if element.has_sign else element


def tile_element(type_: Type) -> Scalar:
    """The type in which a tensor holds elements of `type_`."""
    element = signless(element_of(type_))
    if element is F64:
        raise CompileError("the chips have no float64; pass and return f32")
    return I64 if element is INDEX else element


def agree(b: TensorBuilder, shape: Sequence[Index], other: Sequence[Index]) -> bool:
    """Whether two shapes can be equal. Where open sizes decide that, the launch checks it."""
    for size, wanted in zip(shape, other):
        require_in(b.block, size, "==", wanted)
    gaps = [size - wanted for size, wanted in zip(shape, other)]
    return len(shape) == len(other) and not any(isinstance(gap, int) and gap for gap in gaps)


@dataclass
class _Write:
    view: Value
    value: Value
    op: Op | None  # `None` once something may have read it


class Translator:
    """`t[value]` is what a value of the old function has become; `t.b` builds the new one."""

    def __init__(self, module: Op, function: Op) -> None:
        self.module = module
        self.function = function
        self.b = TensorBuilder(function.body, function.loc)
        self.values: dict[Value, Value] = {}
        self.calls: list[Op] = []
        self.truth_buffers: set[Value] = set()  # roots that keep an i1 in each byte
        self.supplied: set[Value] = set()  # arguments added for buffers and constants
        self._writes: dict[Value, _Write] = {}
        self._count = 0

    @property
    def is_whole(self) -> bool:
        return tile.WHOLE in self.function.attrs

    def __getitem__(self, value: Value) -> Value:
        return self.values[value]

    def all(self, values: Sequence[Value]) -> list[Value]:
        return [self.values[value] for value in values]

    def index(self, value: Value | int) -> Index:
        return value if isinstance(value, int) else expr_of(self.values[value])

    def indices(self, values: Sequence[Value | int]) -> Shape:
        return tuple(map(self.index, values))

    def index_list(self, op: Op, name: str) -> Shape:
        return self.indices(mixed(op, name))

    def block(self, block: Block, args: Sequence[Value]) -> list[Value]:
        """Translate `block` at the insertion point, and give what it yields."""
        self.values.update(zip(block.args, args, strict=True))
        for op in block.ops[:-1]:
            self.op(op)
        return self.all(block.terminator.operands)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        self._writes.clear()
        with self.b.inside(block):
            yield
        self._writes.clear()

    @contextmanager
    def at(self, op: Op) -> Iterator[None]:
        """What is built, and what goes wrong, in here belongs to `op`."""
        self._count += 1
        if self._count > MAX_OPS:
            raise CompileError(f"this function expands to more than {MAX_OPS:,} ops", op.loc)
        saved = self.b.loc, self.b.stamp
        self.b.loc = op.loc
        self.b.stamp = {tile.CORE: op.attrs[tile.CORE]} if tile.CORE in op.attrs else self.b.stamp
        try:
            yield
        except TileError as error:
            raise locate(error, op.loc) from None
        except (
            ArithmeticError,
            AssertionError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            raise CompileError(
                f"malformed MLIR: the operands, attributes and results of {op.name} do not fit "
                "together",
                op.loc,
            ) from error
        self.b.loc, self.b.stamp = saved

    def op(self, op: Op) -> None:
        with self.at(op):
            if op.name not in RULES:
                raise CompileError(f"the op `{op.name}` is not supported")
            for value in op.results:
                if isinstance(value.type, OpaqueType):
                    raise CompileError(f"the type {value.type} is not supported")
            results = RULES[op.name](self, op)
            if results is None:
                results = self.copy(op).results
            results = [results] if isinstance(results, Value) else results
            for old, new in zip(op.results, results, strict=True):
                _check_shape(self.b, op, old, new)
                self.values[old] = new

    def forget_writes(self) -> None:
        """Call this on touching memory other than through `read` and `write`."""
        self._writes.clear()

    def copy(self, op: Op) -> Op:
        for value in self.all(op.operands):
            if value.is_memref and not (op.name in OPS and op.definition.pure and op.results):
                self._writes.clear()
        return self.b.insert(op.clone({value: self[value] for value in op.operands}))

    def read(self, source: Value) -> Value:
        """A new tensor, scalar or memref, as a value."""
        if not source.is_memref:
            return source
        root = root_of(source)
        if last := self._writes.get(root):
            if last.view is source:
                return last.value
            last.op = None
        if root.defined_by("memref.alloc") and not self.is_whole:
            return self.b.to_tensor(source)
        value = self.b.read(source)
        return self.b.cast(value, I1) if root in self.truth_buffers else value

    def write(self, value: Value, view: Value, atomic: str = "") -> None:
        root = root_of(view)
        last = self._writes.pop(root, None)
        if last and last.view is view and last.op and not atomic:
            last.op.erase()
        op = self.b.write(self.b.cast(value, view.element), view, atomic)
        if self.is_whole and not atomic:
            self._writes[root] = _Write(view, value, op)

    def deliver(self, op: Op, results: Sequence[Value]) -> list[Value]:
        """The results of an op in destination style, which on memrefs are written instead."""
        for result, target in zip(results, self.all(op.group("dst")), strict=True):
            if not agree(self.b, shape_of(result), shape_of(target)):
                raise CompileError(
                    f"{op.name} gives {result.type}, but its output is {target.type}"
                )
            if target.is_memref:
                self.write(result, target)
        return list(results) if op.results else []

    def add_argument(self, type_: Type, attrs: dict[str, Any]) -> Value:
        return abi.KernelSignature(self.function).add_argument(type_, attrs)

    def add_array(
        self, shape: Shape, element: Scalar, attrs: dict[str, Any], strides: Shape | None = None
    ) -> Value:
        """A new argument in GM, and a view of all of it."""
        strides = strides or row_major(shape)
        attrs = attrs | {tile.SHAPE: as_attribute(shape), tile.STRIDES: as_attribute(strides)}
        if element.numpy.kind in "ub":
            attrs[tile.DTYPE] = element.numpy.name
        stored = I8 if element is I1 else tile_element(element)
        root = self.add_argument(MemRef((None,), stored), attrs)
        if tile.SCRATCH in attrs or tile.DATA in attrs:
            self.supplied.add(root)
        if element is I1:
            self.truth_buffers.add(root)
        return self.b.reinterpret(root, 0, shape, strides)

    def add_scratch(self, shape: Shape, element: Scalar) -> Value:
        name = f"the buffer of line {self.b.loc.line}"
        return self.add_array(shape, element, {tile.NAME: name, tile.SCRATCH: UNIT})

    def add_constant(self, data: Array, element: Scalar) -> Value:
        attrs = {tile.NAME: f"the constant of line {self.b.loc.line}", tile.DATA: dense_of(data)}
        return self.add_array(data.shape, element, attrs)


def _check_shape(b: TensorBuilder, op: Op, old: Value, new: Value) -> None:
    if old.is_tensor or old.is_memref:
        wanted, found = old.shaped.shape, new.shaped.shape
        fits = all(x == y or None in (x, y) for x, y in zip(wanted, found))
        if fits and None in found and tile.WHOLE in b.block.op.attrs:
            agree(b, shape_of(new), [x if n is None else n for n, x in zip(wanted, shape_of(new))])
        if not fits or len(wanted) != len(found):
            given = replace(old.shaped, shape=found)
            raise CompileError(f"{op.name} gives {given} here, but is declared to give {old.type}")
