"""Reads MLIR text, in custom or generic form, into ops."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ...errors import CompileError, Location
from .. import tile
from ..attributes import Opaque
from ..core import Block, Op, Value
from ..registry import OPS
from ..types import Function, Type
from .scanner import ALIAS, STRING, WORD, Scanner

_VALUE = re.compile(r"%[\w$.-]+")
_USE = re.compile(r"%[\w$.-]+(?:#[0-9]{1,9})?")
_LABEL = re.compile(r"\^[\w$.-]+")
_SHORT_NAMES = {"module": "builtin.module", "return": "func.return", "call": "func.call"}

Parameter = tuple[str, Type]


class Parser(Scanner):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.located: list[tuple[Op, int]] = []  # each op with where its `loc` is written
        self._jumps: dict[Op, list[str]] = {}
        self._scopes: list[dict[str, list[Value]]] = [{}]

    def whole_file(self) -> tuple[Block, dict[str, str]]:
        top = Block()
        blobs: dict[str, str] = {}
        while self.position < len(self.text):
            if name := self.match(ALIAS):
                self.expect("=")
                self.alias_positions[name] = self.position
                self.aliases[name] = self.attribute()
            elif self.accept("{-#"):
                if not self.peek("#-}"):
                    self.separated(lambda: self._resource(blobs))
                self.expect("#-}")
            else:
                top.append(self.op())
        return top, blobs

    def _resource(self, blobs: dict[str, str]) -> None:
        name = self.name()
        self.expect(":")
        if self.peek("{"):
            self.enclosed("{}", lambda: self._resource(blobs))
        elif not (self.accept("true") or self.accept("false")):
            text = self.take(STRING, "a string")[1:-1]
            blobs |= {name: text} if text.startswith("0x") else {}

    def value(self) -> Value:
        start = self.position
        name, _, number = self.take(_USE, "a value").partition("#")
        for scope in reversed(self._scopes):
            if name in scope and int(number or 0) < len(scope[name]):
                return scope[name][int(number or 0)]
        self.position = start
        self.fail(f"`{name}` is used but not defined")

    def new_name(self) -> str:
        return self.take(_VALUE, "a value name")

    def parameter(self) -> Parameter:
        name = self.new_name()
        self.expect(":")
        parameter = name, self.type()
        self.skip_location()
        return parameter

    def skip_location(self) -> None:
        if self.accept("loc"):
            self.balanced()

    def optional_dictionary(self) -> dict[str, Any]:
        return self.dictionary() if self.peek("{") else {}

    def check_types(self, values: Sequence[Value], types: Sequence[Type]) -> None:
        if len(values) != len(types):
            self.fail(f"{len(values)} values are given {len(types)} types")
        for value, type_ in zip(values, types):
            if value.type != type_:
                self.fail(f"a value of type {value.type} is used as {type_}")

    def region(self, parameters: Sequence[Parameter] = ()) -> list[Block]:
        self.expect("{")
        self._scopes.append({})
        blocks: list[Block] = []
        labels: dict[str, int] = {}
        with self.nested():
            if parameters or not (self.peek("}") or self.peek("^")):
                blocks.append(self._block(parameters))
            while label := self.match(_LABEL):
                labels[label] = len(blocks)
                parameters = self.enclosed("()", self.parameter) if self.peek("(") else []
                self.expect(":")
                blocks.append(self._block(parameters))
        self._scopes.pop()
        for op in (op for block in blocks for op in block.ops if op in self._jumps):
            if missing := [label for label in self._jumps[op] if label not in labels]:
                raise CompileError(f"malformed MLIR: `{missing[0]}` is not defined", op.loc)
            op.attrs[tile.SUCCESSORS] = tuple(labels[label] for label in self._jumps[op])
        self.expect("}")
        return blocks

    def _block(self, parameters: Sequence[Parameter]) -> Block:
        block = Block(type_ for _, type_ in parameters)
        for (name, _), arg in zip(parameters, block.args):
            self._bind(name, [arg])
        while not (self.peek("}") or self.peek("^")):
            block.append(self.op())
        return block

    def _bind(self, name: str, values: list[Value]) -> None:
        if name in self._scopes[-1]:
            self.fail(f"`{name}` is defined twice")
        self._scopes[-1][name] = values

    def op(self) -> Op:
        def result() -> tuple[str, int]:
            return self.new_name(), self.integer() if self.accept(":") else 1

        loc = self.location()
        results = []
        if self.peek("%"):
            results = self.separated(result)
            self.expect("=")
        op = self._generic(loc) if self.peek('"') else self._custom(loc)
        if self.accept("loc"):
            self.located.append((op, self.position))
            self.balanced()
        if results and sum(count for _, count in results) != len(op.results):
            raise CompileError(f"malformed MLIR: {op.name} has {len(op.results)} results", loc)
        remaining = op.results
        for name, count in results:
            self._bind(name, remaining[:count])
            remaining = remaining[count:]
        return op

    def _custom(self, loc: Location) -> Op:
        name = self.take(WORD, "an op")
        name = _SHORT_NAMES.get(name, name)
        if "." not in name:
            raise CompileError(f"malformed MLIR: expected an op, not `{name}`", loc)
        if name not in OPS:
            raise CompileError(f"the op `{name}` is not supported", loc)
        op: Op = OPS[name].syntax.parse(self, name, loc)
        op.attrs.pop("operandSegmentSizes", None)  # the syntax has said it already
        return op

    def _generic(self, loc: Location) -> Op:
        name = self.string()
        operands = self.enclosed("()", self.value)
        jumps = self.enclosed("[]", lambda: self.take(_LABEL, "a block")) if self.peek("[") else []
        properties = {}
        if self.accept("<"):
            properties = self.dictionary()
            self.expect(">")
        regions = self.enclosed("()", self.region) if self.peek("(") else []
        attrs = self.optional_dictionary() | properties
        self.expect(":")
        signature = self.type()
        if not isinstance(signature, Function):
            self.fail("expected a function type")
        self.check_types(operands, signature.inputs)
        op = Op(name, loc, [operands], signature.results, attrs, regions)
        op.properties = frozenset(properties)
        self._jumps |= {op: jumps} if jumps else {}
        if name in OPS:
            op.segments = _segments(op)
        return op


def _segments(op: Op) -> list[int]:
    """How a generic op's operands fall into the groups of its definition."""
    groups = op.definition.groups
    spelled = op.attrs.pop("operandSegmentSizes", None)
    if isinstance(spelled, Opaque):
        sizes = [int(size) for size in re.findall(r"[0-9]{1,9}", spelled.text.partition(":")[2])]
        sizes += [0] * (len(groups) - len(sizes))
    else:
        sizes = [0 if group[-1] in "*?" else 1 for group in groups]
        open_ended = [index for index, size in enumerate(sizes) if not size]
        sharing = open_ended if op.definition.sized is False else open_ended[:1]
        rest = max(len(op.operands) - sum(sizes), 0)
        sizes = [rest // len(sharing) if at in sharing else size for at, size in enumerate(sizes)]
    if sum(sizes) != len(op.operands):
        raise CompileError(f"malformed MLIR: wrong number of operands for {op.name}", op.loc)
    return sizes
