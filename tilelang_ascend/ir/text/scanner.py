"""Reads MLIR's tokens, types and attributes."""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

import numpy as np

from ...errors import CompileError, Location
from .. import types
from ..attributes import UNIT, AffineMap, Dense, Enum, Number, Opaque, Symbol
from ..types import Type

MAX_CHARACTERS = 256 * 2**20
MAX_NESTING = 100
_MOST_AFFINE_TERMS = 100

_T = TypeVar("_T")
_SPACE = re.compile(r"(?:\s+|//[^\n]*)*")
WORD = re.compile(r"[A-Za-z_][\w$.]*")
STRING = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"')
INTEGER = re.compile(r"-?(?:0x[0-9A-Fa-f]{1,64}|[0-9]{1,64})")
_NUMBER = re.compile(r"-?(?:0x[0-9A-Fa-f]{1,64}|[0-9]{1,64}(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?)?)")
_DIMENSION = re.compile(r"(?:\?|[0-9]{1,18})\s*x")
ALIAS = re.compile(r"[#!][\w$.]+")
_BRACKETS = re.compile(STRING.pattern + r"|->|>=|<=|[<>(){}\[\]]")
_ESCAPES = {b"n": b"\n", b"t": b"\t"}
_MEMORIES = {space: memory for memory, space in types.ADDRESS_SPACES.items()}


class Scanner:
    def __init__(self, text: str, file: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise CompileError(f"{file} is longer than {MAX_CHARACTERS:,} characters of MLIR")
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.file = file
        self.aliases: dict[str, Any] = {}
        self.alias_positions: dict[str, int] = {}
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", self.text))]
        self._depth = 0
        self.position = 0
        self.advance(0)

    def advance(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        assert space
        self.position = space.end()

    def location(self) -> Location:
        line = bisect.bisect_right(self._line_starts, self.position)
        start = self._line_starts[line - 1]
        column = self.position - start
        text = self.text[start : start + 400].split("\n", 1)[0]
        return Location(self.file, line, column, column + 1, text, statement=line)

    def fail(self, message: str) -> NoReturn:
        raise CompileError(f"malformed MLIR: {message}", self.location())

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            self.fail(f"nested more than {MAX_NESTING} levels deep")
        yield
        self._depth -= 1

    def peek(self, token: str) -> bool:
        if not self.text.startswith(token, self.position):
            return False
        end = self.position + len(token)
        return not (token[-1].isalnum() and re.match(r"[\w$.]", self.text[end : end + 1]))

    def accept(self, token: str) -> bool:
        found = self.peek(token)
        if found:
            self.advance(self.position + len(token))
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.fail(f"expected `{token}`")

    def match(self, pattern: re.Pattern[str]) -> str | None:
        found = pattern.match(self.text, self.position)
        if not found:
            return None
        self.advance(found.end())
        return found.group()

    def take(self, pattern: re.Pattern[str], what: str) -> str:
        return self.match(pattern) or self.fail(f"expected {what}")

    def separated(self, item: Callable[[], _T]) -> list[_T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, brackets: str, item: Callable[[], _T]) -> list[_T]:
        self.expect(brackets[0])
        with self.nested():
            items = [] if self.peek(brackets[1]) else self.separated(item)
        self.expect(brackets[1])
        return items

    def balanced(self) -> str:
        """The text from the bracket under the cursor to its partner."""
        start, depth = self.position, 0
        if not self.text.startswith(("<", "(", "{", "["), start):
            self.fail("expected an opening bracket")
        for token in _BRACKETS.finditer(self.text, start):
            if len(token.group()) == 1:
                depth += 1 if token.group() in "<({[" else -1
            if depth <= 0:
                self.advance(token.end())
                return self.text[start : token.end()]
        self.fail("this bracket is never closed")

    def integer(self) -> int:
        text = self.take(INTEGER, "an integer")
        return int(text, 16 if "x" in text else 10)

    def string(self) -> str:
        def unescape(match: re.Match[bytes]) -> bytes:
            code = match.group(1)
            return bytes([int(code, 16)]) if len(code) == 2 else _ESCAPES.get(code, code)

        data = self.take(STRING, "a string")[1:-1].encode("utf-8", "surrogateescape")
        return re.sub(rb"\\([0-9A-Fa-f]{2}|.)", unescape, data).decode("utf-8", "surrogateescape")

    def name(self) -> str:
        return self.string() if self.peek('"') else self.take(WORD, "a name")

    def symbol(self) -> str:
        self.expect("@")
        return self.name()

    def _alias_or_text(self) -> Any:
        name = self.take(ALIAS, "a name")
        if self.peek("<") and "." in name:
            return name + self.balanced()
        if name in self.aliases:
            return self.aliases[name]
        return name if "." in name else self.fail(f"`{name}` is not defined")

    def type(self) -> Type:
        if self.peek("("):
            inputs = self.enclosed("()", self.type)
            self.expect("->")
            return types.Function(tuple(inputs), tuple(self.result_types()))
        if self.peek("!"):
            found = self._alias_or_text()
            return found if isinstance(found, Type) else types.OpaqueType(found)
        word = self.take(WORD, "a type")
        if word in types.SCALARS:
            return types.SCALARS[word]
        if word in ("tensor", "memref", "vector"):
            return self._shaped(word)
        if word in ("complex", "tuple"):
            return types.OpaqueType(word + self.balanced())
        if re.fullmatch(r"[su]?i\d+|f\d\w*|tf32|none", word):
            return types.OpaqueType(word)
        self.fail(f"`{word}` is not a type")

    def result_types(self) -> list[Type]:
        return self.enclosed("()", self.type) if self.peek("(") else [self.type()]

    def _shaped(self, kind: str) -> Type:
        start = self.position
        self.expect("<")
        sizes: list[int | None] = []
        while size := self.match(_DIMENSION):
            sizes.append(None if size[0] == "?" else int(size[:-1]))
        with self.nested():
            element = None if self.peek("*") or self.peek("[") else self.type()
        if not isinstance(element, types.Scalar) or (kind != "memref" and not self.peek(">")):
            self.position = start
            return types.OpaqueType(kind + self.balanced())
        layout = memory = None
        while self.accept(","):
            extra = self.attribute()
            if isinstance(extra, types.Strided | AffineMap):
                layout = extra
            elif isinstance(extra, Enum) and extra.case in _MEMORIES:
                memory = _MEMORIES[extra.case]
            else:
                memory = str(extra)
        if isinstance(layout, types.Strided) and len(layout.strides) != len(sizes):
            self.fail("a memref needs one stride for each dimension")
        self.expect(">")
        if kind == "memref":
            return types.MemRef(tuple(sizes), element, layout, memory)
        return (types.Tensor if kind == "tensor" else types.Vector)(tuple(sizes), element)

    def dictionary(self) -> dict[str, Any]:
        def entry() -> tuple[str, Any]:
            return self.name(), self.attribute() if self.accept("=") else UNIT

        return dict(self.enclosed("{}", entry))

    def attribute(self) -> Any:
        with self.nested():
            return self._attribute()

    def _attribute(self) -> Any:
        for word, value in (("true", True), ("false", False), ("unit", UNIT)):
            if self.accept(word):
                return value
        if self.peek('"'):
            return self.string()
        if self.peek("["):
            return self.enclosed("[]", self.attribute)
        if self.peek("{"):
            return self.dictionary()
        if self.peek("@"):
            return Symbol(self.symbol())
        if self.peek("#"):
            return self._dialect_attribute()
        if number := self.match(_NUMBER):
            return self._number(number)
        if self.accept("array"):
            return self._array()
        if self.accept("strided"):
            return self._strided()
        if self.accept("affine_map"):
            return self._affine_map()
        for word in ("dense", "dense_resource", "sparse"):
            if self.accept(word):
                literal = word + self.balanced()
                self.expect(":")
                return Dense(literal, self.type())
        for word in ("affine_set", "loc"):
            if self.accept(word):
                return Opaque(word + self.balanced())
        return self.type()

    def _dialect_attribute(self) -> Any:
        named = ALIAS.match(self.text, self.position)
        found = self._alias_or_text()
        if named and named.group() in self.aliases:
            return found
        enum = re.fullmatch(r"#([\w.]+)<(\w+)>", found)
        return Enum(enum[1], enum[2]) if enum else Opaque(found)

    def _number(self, text: str) -> Any:
        type_ = self.type() if self.accept(":") else types.F64 if "." in text else types.I64
        if not isinstance(type_, types.Scalar):
            return Opaque(f"{text} : {type_}")
        if "." in text and not type_.is_float:
            self.fail(f"{text} is not a value of type {type_}")
        if type_.is_float:
            return Number(self._float(text, type_), type_)
        value = int(text, 16 if "x" in text else 10)
        if not -(2 ** (type_.bits - 1)) <= value < 2**type_.bits:
            self.fail(f"{text} does not fit type {type_}")
        if type_ is types.I1:
            return bool(value)
        return value if type_ is types.I64 else Number(value, type_)

    def _float(self, text: str, type_: types.Scalar) -> float:
        with np.errstate(all="ignore"):
            if "x" not in text:
                return float(type_.numpy.type(float(text)))
            if not 0 <= int(text, 16) < 2**type_.bits:
                self.fail(f"{text} does not fit type {type_}")
            return float(np.array(int(text, 16), f"u{type_.numpy.itemsize}").view(type_.numpy))

    def _array(self) -> Any:
        start = self.position
        self.expect("<")
        if not self.accept("i64"):
            self.position = start
            return Opaque("array" + self.balanced())
        values = self.separated(self.integer) if self.accept(":") else []
        self.expect(">")
        return tuple(values)

    def _strided(self) -> types.Strided:
        def size() -> int | None:
            return None if self.accept("?") else self.integer()

        self.expect("<")
        strides = self.enclosed("[]", size)
        offset: int | None = 0
        if self.accept(","):
            self.expect("offset")
            self.expect(":")
            offset = size()
        self.expect(">")
        return types.Strided(tuple(strides), offset)

    def _affine_map(self) -> AffineMap:
        self.expect("<")
        dims = self.enclosed("()", self.name)
        symbols = self.enclosed("[]", self.name) if self.peek("[") else []
        names = {name: ("d", i) for i, name in enumerate(dims)}
        names |= {name: ("s", i) for i, name in enumerate(symbols)}

        def leaf() -> Any:
            return names.get(self.name()) or self.fail("unknown name in an affine map")

        self.expect("->")
        results = self.enclosed("()", lambda: self.affine_expression(leaf))
        self.expect(">")
        return AffineMap(len(dims), len(symbols), tuple(results))

    def affine_expression(self, leaf: Callable[[], Any]) -> Any:
        terms = 0

        def chain(operators: tuple[str, ...], operand: Callable[[], Any]) -> Any:
            node = operand()
            while operator := next((token for token in operators if self.accept(token)), None):
                node = (operator, node, operand())
            return node

        def atom() -> Any:
            nonlocal terms
            terms += 1
            if terms > _MOST_AFFINE_TERMS:
                self.fail(f"an affine expression has more than {_MOST_AFFINE_TERMS} terms")
            if INTEGER.match(self.text, self.position):
                return self.integer()
            with self.nested():
                if self.accept("-"):
                    return ("*", atom(), -1)
                if not self.accept("("):
                    return leaf()
                node = total()
                self.expect(")")
                return node

        def total() -> Any:
            return chain(("+", "-"), lambda: chain(("*", "floordiv", "ceildiv", "mod"), atom))

        return total()
