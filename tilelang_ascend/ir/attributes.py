"""MLIR attributes.

Python values stand for the common ones: `bool`, `int` (i64), `str`, `list` (array), `dict`,
`tuple` of ints (`array<i64>`) and types. The classes below cover the rest.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .types import Scalar, Type

DYNAMIC = -(2**63)  # how MLIR marks a run-time entry in a static list


@dataclass(frozen=True)
class Unit:
    def __str__(self) -> str:
        return "unit"


UNIT = Unit()


@dataclass(frozen=True, eq=False)
class Number:
    value: int | float
    type: Scalar

    def literal(self) -> str:
        if not self.type.is_float:
            return str(int(self.value))
        if math.isfinite(self.value):
            short = f"{self.value:.6e}"
            exact = self.type.numpy.type(float(short)) == self.value
            return short if exact else f"{self.value:.17e}"
        bits = np.array(self.value, self.type.numpy).view(f"u{self.type.numpy.itemsize}")
        return f"0x{int(bits):0{self.type.bits // 4}X}"

    def __str__(self) -> str:
        return f"{self.literal()} : {self.type}"

    # By spelling, so that NaN equals itself and 0.0 differs from -0.0.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Number) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[str, str]:
        return repr(self.value), self.type.name


@dataclass(frozen=True)
class Enum:
    """`#dialect.kind<case>`."""

    kind: str
    case: str

    def __str__(self) -> str:
        return f"#{self.kind}<{self.case}>"


@dataclass(frozen=True)
class Symbol:
    name: str

    def __str__(self) -> str:
        return "@" + bare_or_quoted(self.name)


@dataclass(frozen=True)
class Dense:
    """`dense<...> : type`, with the literal kept as written."""

    literal: str
    type: Type

    def __str__(self) -> str:
        return f"{self.literal} : {self.type}"


@dataclass(frozen=True)
class AffineMap:
    """Results are nested tuples: an int, `("d", i)`, `("s", i)` or `(operator, left, right)`."""

    dims: int
    symbols: int
    results: tuple[Any, ...]

    def __str__(self) -> str:
        dims = ", ".join(f"d{i}" for i in range(self.dims))
        symbols = ", ".join(f"s{i}" for i in range(self.symbols))
        results = ", ".join(map(affine_text, self.results))
        return f"affine_map<({dims}){f'[{symbols}]' if symbols else ''} -> ({results})>"

    def apply(self, operands: list[Any]) -> list[Any]:
        """Evaluate on anything with Python's integer operators."""
        return [self._evaluate(result, operands) for result in self.results]

    def _evaluate(self, node: Any, operands: list[Any]) -> Any:
        if isinstance(node, int):
            return node
        if len(node) == 2:
            return operands[node[1] + (self.dims if node[0] == "s" else 0)]
        left, right = self._evaluate(node[1], operands), self._evaluate(node[2], operands)
        return _AFFINE_OPERATORS[node[0]](left, right)


_AFFINE_OPERATORS = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "floordiv": lambda a, b: a // b,
    "ceildiv": lambda a, b: (a + b - 1) // b,
    "mod": lambda a, b: a % b,
}


def affine_text(
    node: Any, leaf: Callable[[str, int], str] = "{}{}".format, nested: bool = False
) -> str:
    if isinstance(node, int):
        return str(node)
    if len(node) == 2:
        return leaf(*node)
    text = f"{affine_text(node[1], leaf, True)} {node[0]} {affine_text(node[2], leaf, True)}"
    return f"({text})" if nested else text


@dataclass(frozen=True)
class Opaque:
    """An attribute that we carry as text and do not interpret."""

    text: str

    def __str__(self) -> str:
        return self.text


def quoted(text: str) -> str:
    data = text.encode("utf-8", "surrogateescape")
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data)
    return '"' + "".join(plain) + '"'


def bare_or_quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$.]*", name) else quoted(name)


def attribute_text(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return f"{value} : i64"
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, tuple):
        return f"array<i64{': ' if value else ''}{', '.join(map(str, value))}>"
    if isinstance(value, list):
        items = (str(item) if type(item) is int else attribute_text(item) for item in value)
        return f"[{', '.join(items)}]"
    if isinstance(value, dict):
        return dictionary_text(value)
    return str(value)


def dictionary_text(attributes: dict[str, Any]) -> str:
    entries = (
        bare_or_quoted(name) + ("" if value == UNIT else f" = {attribute_text(value)}")
        for name, value in sorted(attributes.items())
    )
    return "{" + ", ".join(entries) + "}"
