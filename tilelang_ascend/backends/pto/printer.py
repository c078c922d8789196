"""Prints the body of a function that `statements` has left with only scalars, loops and text."""

from __future__ import annotations

import itertools
import os
import re

from ...errors import CompileError, TileError, locate
from ...ir.core import Block, Op, Value
from ...ir.index import constant_of
from ...ir.ops import ForLoop
from .scalars import expression
from .text import HOLE, VERBATIM, comment, literal, scalar_type

_LONGEST_INLINED = 60  # characters
_ATOM = re.compile(r"[\w.]+(<[\w, ]+>)?(\((?:[^()]|\([^()]*\))*\))?")


class BodyPrinter:
    def __init__(self, names: dict[Value, str]) -> None:
        """`names` are those of the function's arguments."""
        self.lines: list[str] = []
        self._text = dict(names)
        self._numbers = itertools.count()
        self._depth = 1
        self._quoted: tuple[str, int] | None = None

    def _add(self, text: str) -> None:
        self.lines += ["  " * self._depth + line for line in text.split("\n")]

    def _name(self, value: Value, prefix: str = "v") -> str:
        self._text[value] = f"{prefix}{next(self._numbers)}"
        return self._text[value]

    def _filled(self, template: str, op: Op) -> str:
        def fill(hole: re.Match[str]) -> str:
            text = self._text[op.operands[int(hole[1])]]
            before, after = template[: hole.start()], template[hole.end() :]
            alone = (not before or before.endswith(("(", ", "))) and after[:1] in ("", ",", ")")
            return text if alone or _ATOM.fullmatch(text) else f"({text})"

        return HOLE.sub(fill, template)

    def _quote(self, op: Op) -> None:
        """The kernel's line, where it changes."""
        if op.loc.source and self._quoted != (op.loc.file, op.loc.line):
            self._quoted = op.loc.file, op.loc.line
            place = f"{os.path.basename(op.loc.file)}:{op.loc.line}"
            self._add(comment(f"{place}: {op.loc.source.strip()}"))

    def block(self, block: Block) -> None:
        for op in block.ops[:-1]:
            try:
                self._op(op)
            except TileError as error:
                raise locate(error, op.loc) from None

    def _op(self, op: Op) -> None:
        if any(result.is_memref for result in op.results):
            raise CompileError("the route `pto` cannot choose between buffers at run time")
        if op.name == "arith.constant":
            number = constant_of(op.result)
            assert number is not None
            self._text[op.result] = literal(number, op.result.element)
        elif op.regions:
            self._quote(op)
            {"scf.for": self._for, "scf.if": self._if, "scf.while": self._while}[op.name](op)
        elif op.name == VERBATIM and not op.results:
            self._quote(op)
            self._add(self._filled(op.attrs["text"], op))
        else:
            self._define(op)

    def _define(self, op: Op) -> None:
        reads = op.name == VERBATIM
        text = self._filled(op.attrs["text"] if reads else expression(op), op)
        users = list(op.result.users)
        once = len(users) == 1 and users[0].operands.count(op.result) == 1
        near = once and users[0].block is op.block and not users[0].name.startswith("scf.")
        if not reads and (text.isidentifier() or (near and len(text) <= _LONGEST_INLINED)):
            self._text[op.result] = text
        else:
            self._add(f"const {scalar_type(op.result.element)} {self._name(op.result)} = {text};")

    def _declare(self, variables: list[Value], inits: tuple[Value, ...] = ()) -> None:
        for variable, init in itertools.zip_longest(variables, inits):
            start = f" = {self._text[init]}" if init else ""
            self._add(f"{scalar_type(variable.element)} {self._name(variable)}{start};")

    def _assign(self, variables: list[Value], values: tuple[Value, ...]) -> None:
        """All at once: a value may be another of the variables."""
        pairs = [(self._text[to], self._text[value]) for to, value in zip(variables, values)]
        pairs = [(to, value) for to, value in pairs if to != value]
        targets = {to for to, _ in pairs}
        for old in dict.fromkeys(value for _, value in pairs if value in targets):
            self._add(f"const auto old_{old} = {old};")
        for to, value in pairs:
            self._add(f"{to} = {'old_' * (value in targets)}{value};")

    def _inside(self, block: Block, variables: list[Value]) -> None:
        self._depth += 1
        self.block(block)
        self._assign(variables, block.terminator.group("values"))
        self._depth -= 1

    def _for(self, op: Op) -> None:
        loop = ForLoop.of(op)
        self._declare(op.results, loop.inits)
        self._text |= {inner: self._text[result] for inner, result in zip(loop.carried, op.results)}
        start, stop, step = (self._text[bound] for bound in loop.bounds)
        i, type_ = self._name(loop.counter, "i"), scalar_type(loop.counter.element)
        self._add(f"for ({type_} {i} = {start}; {i} < {stop}; {i} += {step}) {{")
        self._inside(op.body, op.results)
        self._add("}")

    def _if(self, op: Op) -> None:
        self._declare(op.results)
        for block, opening in zip(
            op.blocks, (f"if ({self._text[op['condition']]}) {{", "} else {")
        ):
            if block is op.body or op.results or block.ops[1:]:
                self._add(opening)
                self._inside(block, op.results)
        self._add("}")

    def _while(self, op: Op) -> None:
        before, after = op.blocks
        self._declare(before.args, op.operands)
        self._declare(op.results)
        self._text |= {inner: self._text[result] for inner, result in zip(after.args, op.results)}
        self._add("while (true) {")
        self._inside(before, op.results)
        self._add(f"  if (!{self._text[before.terminator['condition']]}) break;")
        self._inside(after, before.args)
        self._add("}")
