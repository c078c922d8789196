"""SSA values, ops, blocks and regions."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..errors import Location
from .attributes import Enum
from .registry import GROUP_NAMES, OPS, OpDef
from .types import MemRef, Scalar, Shaped, Tensor, Type, element_of

_SERIALS = itertools.count()


class Value:
    """An op's result or a block's argument."""

    __slots__ = ("facts", "form", "owner", "serial", "type", "users")

    def __init__(self, type_: Type, owner: Op | Block) -> None:
        self.type = type_
        self.owner = owner
        self.users: dict[Op, None] = {}  # a dict keeps the order reproducible
        self.serial = next(_SERIALS)  # orders values by age
        # What `index.expr_of` has read. The facts stay true: a pass that changes what a value can
        # be makes a new one. The form names other values, so it goes when one is replaced.
        self.form: Any = None
        self.facts: Any = None

    @property
    def op(self) -> Op | None:
        return self.owner if isinstance(self.owner, Op) else None

    @property
    def block(self) -> Block:
        return self.owner.block if isinstance(self.owner, Op) else self.owner

    @property
    def element(self) -> Scalar:
        return element_of(self.type)

    @property
    def shaped(self) -> Shaped:
        assert isinstance(self.type, Shaped), self.type
        return self.type

    @property
    def memref(self) -> MemRef:
        assert isinstance(self.type, MemRef), self.type
        return self.type

    @property
    def is_tensor(self) -> bool:
        return isinstance(self.type, Tensor)

    @property
    def is_memref(self) -> bool:
        return isinstance(self.type, MemRef)

    def defined_by(self, *names: str) -> Op | None:
        owner = self.owner
        return owner if isinstance(owner, Op) and owner.name in names else None

    def replace_with(self, other: Value) -> None:
        for user in list(self.users):
            user.replace_operand(self, other)


class Op:
    """One operation. `segments` gives the length of each operand group of its definition."""

    __slots__ = (
        "attrs", "loc", "name", "operands", "parent", "properties", "regions", "results",
        "segments",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        loc: Location,
        groups: Sequence[Sequence[Value]] = (),
        types: Sequence[Type] = (),
        attrs: dict[str, Any] | None = None,
        regions: Sequence[Sequence[Block]] = (),
    ) -> None:
        self.name = name
        self.loc = loc
        self.attrs = attrs or {}
        self.properties: frozenset[str] = frozenset()  # names written as `<{...}>`
        self.parent: Block | None = None
        self.results = [Value(type_, self) for type_ in types]
        self.regions = list(map(list, regions))
        for block in self.blocks if regions else ():
            block.parent = self
        self.segments = list(map(len, groups))
        self.operands: tuple[Value, ...] = tuple(itertools.chain(*groups))
        for value in self.operands:
            value.users[self] = None

    @property
    def definition(self) -> OpDef:
        return OPS[self.name]

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def block(self) -> Block:
        assert self.parent, f"{self.name} is in no block"
        return self.parent

    @property
    def blocks(self) -> list[Block]:
        return [block for region in self.regions for block in region]

    @property
    def body(self) -> Block:
        return self.regions[0][0]

    def group(self, name: str) -> tuple[Value, ...]:
        """The operands of one named group; none if the op has no such group."""
        index = OPS[self.name].positions.get(name)
        if index is None:
            assert name in GROUP_NAMES, f"no op has operands called `{name}`"
            return ()
        start = sum(self.segments[:index])
        return self.operands[start : start + self.segments[index]]

    def __getitem__(self, name: str) -> Value:
        return self.group(name)[0]

    def case(self, name: str, default: str = "") -> str:
        """The case of an enum attribute."""
        value = self.attrs.get(name)
        return value.case if isinstance(value, Enum) else default

    def set_operands(self, values: Iterable[Value]) -> None:
        values = tuple(values)
        for value in self.operands:
            value.users.pop(self, None)
        if self.operands:
            self._forget_forms()
        self.operands = values
        for value in values:
            value.users[self] = None

    def _forget_forms(self) -> None:
        stale = [self]
        while stale:
            for result in stale.pop().results:
                if result.form is not None:
                    result.form = None
                    stale += result.users

    def set_group(self, name: str, values: Sequence[Value]) -> None:
        index = self.definition.positions[name]
        start = sum(self.segments[:index])
        rest = self.operands[start + self.segments[index] :]
        self.segments[index] = len(values)
        self.set_operands((*self.operands[:start], *values, *rest))

    def replace_operand(self, old: Value, new: Value) -> None:
        self.set_operands([new if value is old else value for value in self.operands])

    def add_result(self, type_: Type) -> Value:
        self.results.append(Value(type_, self))
        return self.results[-1]

    def detach(self) -> Op:
        if self.parent:
            self.parent.ops.remove(self)
            self.parent = None
        return self

    def erase(self) -> None:
        self.detach()
        for op in self.walk():
            op.set_operands(())

    def replace_with(self, *values: Value) -> None:
        for result, value in zip(self.results, values):
            result.replace_with(value)
        self.erase()

    def move_before(self, other: Op) -> None:
        self.detach()
        other.block.insert(other.block.ops.index(other), self)

    def walk(self) -> list[Op]:
        """This op and all inside it, in program order. The list is safe to edit under."""
        found = [self]
        for region in self.regions:
            for block in region:
                found += block.walk()
        return found

    def find(self, *names: str) -> list[Op]:
        return [op for op in self.walk() if op.name in names]

    def ancestors(self) -> Iterator[Op]:
        """This op, then each op around it."""
        op: Op | None = self
        while op:
            yield op
            op = op.parent.parent if op.parent else None

    def ancestor_in(self, block: Block) -> Op | None:
        return next((op for op in self.ancestors() if op.parent is block), None)

    def contains(self, value: Value) -> bool:
        """Whether `value` is defined in one of this op's regions."""
        around = value.block.parent
        return around is not None and self in around.ancestors()

    def clone(self, mapping: dict[Value, Value] | None = None) -> Op:
        """A deep copy. `mapping` renames operands, and learns the copy's values."""
        mapping = {} if mapping is None else mapping
        regions = [[block.clone(mapping) for block in region] for region in self.regions]
        operands = [mapping.get(value, value) for value in self.operands]
        types = [result.type for result in self.results]
        copy = Op(self.name, self.loc, [operands], types, dict(self.attrs), regions)
        copy.segments, copy.properties = list(self.segments), self.properties
        mapping.update(zip(self.results, copy.results))
        return copy


class Block:
    __slots__ = ("args", "ops", "parent")

    def __init__(self, types: Iterable[Type] = ()) -> None:
        self.args = [Value(type_, self) for type_ in types]
        self.ops: list[Op] = []
        self.parent: Op | None = None

    @property
    def terminator(self) -> Op:
        return self.ops[-1]

    @property
    def op(self) -> Op:
        assert self.parent, "the block is in no op"
        return self.parent

    def add_arg(self, type_: Type) -> Value:
        self.args.append(Value(type_, self))
        return self.args[-1]

    def insert(self, position: int, op: Op) -> Op:
        op.parent = self
        self.ops.insert(position, op)
        return op

    def append(self, op: Op) -> Op:
        op.parent = self
        self.ops.append(op)
        return op

    def walk(self) -> list[Op]:
        found: list[Op] = []
        for op in self.ops:
            if op.regions:
                found += op.walk()
            else:
                found.append(op)
        return found

    def clone(self, mapping: dict[Value, Value]) -> Block:
        copy = Block(arg.type for arg in self.args)
        mapping.update(zip(self.args, copy.args))
        for op in self.ops:
            copy.append(op.clone(mapping))
        return copy
