"""Writes ops as MLIR text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import tile
from ..attributes import Opaque, dictionary_text, quoted
from ..core import Block, Op, Value
from ..registry import OPS
from ..types import Function

_WRITTEN_APART = (tile.RESOURCES, tile.SUCCESSORS)


Implicit = Callable[[Op], tuple[dict[str, Any], list[list[Block]]]]


class Printer:
    """`implicit` gives the attributes and regions that only an op's generic form spells out."""

    def __init__(self, generic: bool, locations: bool, implicit: Implicit) -> None:
        self._implicit = implicit
        self._generic = generic
        self._locations = locations
        self._names: dict[Value, str] = {}
        self._results = self._arguments = 0
        self._indent = ""

    def value(self, value: Value) -> str:
        if value not in self._names:  # results are named by `op`, so this is a block argument
            self._names[value] = f"%arg{self._arguments}"
            self._arguments += 1
        return self._names[value]

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.value, values))

    @staticmethod
    def types(values: Iterable[Value]) -> str:
        return ", ".join(str(value.type) for value in values)

    def parameters(self, block: Block) -> str:
        return ", ".join(f"{self.value(arg)}: {arg.type}" for arg in block.args)

    @staticmethod
    def dictionary(op: Op, without: Iterable[str] = (), prefix: str = " ") -> str:
        rest = {name: value for name, value in op.attrs.items() if name not in without}
        rest.pop(tile.RESOURCES, None)
        return prefix + dictionary_text(rest) if rest else ""

    def region(self, blocks: Sequence[Block], header: bool = False, elide: str = "") -> str:
        """`header` spells the entry block's arguments; a bare terminator `elide` is left out."""
        outer = self._indent
        self._indent += "  "
        lines = ["{"]
        for number, block in enumerate(blocks):
            if number or (header and (block.args or not block.ops)):
                parameters = f"({self.parameters(block)})" if block.args else ""
                lines.append(f"{outer}^bb{number}{parameters}:")
            for op in block.ops:
                if op.name != elide or op.operands or op.attrs:
                    lines.append(self._indent + self.op(op))
        self._indent = outer
        return "\n".join([*lines, outer + "}"])

    def op(self, op: Op) -> str:
        if op.name == "func.func":
            self._results = self._arguments = 0
        results = ""
        if op.results:
            name, many = f"%{self._results}", len(op.results) > 1
            self._results += 1
            for number, result in enumerate(op.results):
                self._names[result] = f"{name}#{number}" if many else name
            results = f"{name}:{len(op.results)} = " if many else f"{name} = "
        if self._generic or op.name not in OPS or any(op.segments[len(op.definition.groups) :]):
            text = self._generic_form(op)
        else:
            text = op.definition.syntax.print(self, op)
        if self._locations:
            text += f" loc({quoted(op.loc.file)}:{op.loc.line}:{op.loc.column + 1})"
        return results + text

    def _generic_form(self, op: Op) -> str:
        attrs = {name: value for name, value in op.attrs.items() if name not in _WRITTEN_APART}
        unsaid, regions = self._implicit(op)
        attrs, inherent = unsaid | attrs, op.properties
        if op.name in OPS and op.definition.has_segment_sizes:
            sizes = ", ".join(map(str, op.segments))
            attrs["operandSegmentSizes"] = Opaque(f"array<i32: {sizes}>")
            inherent |= {"operandSegmentSizes"} if inherent else set()
        text = f"{quoted(op.name)}({self.values(op.operands)})"
        if isinstance(jumps := op.attrs.get(tile.SUCCESSORS), tuple):
            text += f"[{', '.join(f'^bb{number}' for number in jumps)}]"
        # With no `<{...}>`, MLIR finds the inherent attributes among the others.
        if properties := {name: attrs.pop(name) for name in inherent if name in attrs}:
            text += f" <{dictionary_text(properties)}>"
        if regions:
            text += f" ({', '.join(self.region(region, header=True) for region in regions)})"
        inputs = tuple(value.type for value in op.operands)
        text += f" {dictionary_text(attrs)}" if attrs else ""
        return f"{text} : {Function(inputs, tuple(value.type for value in op.results))}"
