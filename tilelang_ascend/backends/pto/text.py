"""C++ text with holes for scalar values, and the spelling of types, constants and names."""

from __future__ import annotations

import math
import re

import numpy as np

from ...errors import CompileError
from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.index import Index
from ...ir.types import BF16, F16, F32, I1, I4, INDEX, Scalar

VERBATIM = "emitc.verbatim"  # `text`, in which `$0` stands for the first operand
HOLE = re.compile(r"\$(\d+)")
HALVES = {F16: "f16", BF16: "bf16"}  # the prelude's names for the floats that are held as `float`


class Text:
    """Collects the values that some C++ refers to. Indices are computed at `b`."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self._operands: list[Value] = []

    def __call__(self, item: Index | Value) -> str:
        if isinstance(item, int):
            return str(item)
        self._operands.append(item if isinstance(item, Value) else self.b.index(item))
        return f"${len(self._operands) - 1}"

    def emit(self, *lines: str, result: Scalar | None = None) -> Op:
        types, attrs = [result] if result else [], {"text": "\n".join(lines)}
        op = self.b.insert(Op(VERBATIM, self.b.loc, [self._operands], types, attrs))
        self._operands = []
        return op


def element_type(element: Scalar) -> str:
    """In a tile or an array."""
    names = {F32: "float", F16: "half", BF16: "bfloat16_t", INDEX: "int64_t"}
    names |= {I1: "uint8_t", I4: "int8_t"}  # as the bytes that they are packed in
    if element in names:
        return names[element]
    if element.is_float:
        raise CompileError(f"the route `pto` has no {element.numpy} type")
    return f"{element.numpy.name}_t"


def scalar_type(element: Scalar) -> str:
    """In a variable."""
    return "bool" if element is I1 else "float" if element in HALVES else element_type(element)


def stored_type(element: Scalar) -> str:
    """As the scalar unit loads and stores it."""
    return "uint16_t" if element in HALVES else element_type(element)


def from_stored(text: str, element: Scalar) -> str:
    return f"{HALVES[element]}_value({text})" if element in HALVES else text


def to_stored(text: str, element: Scalar) -> str:
    return f"{HALVES[element]}_bits({text})" if element in HALVES else text


def literal(number: float, element: Scalar) -> str:
    if element is I1:
        return "true" if number else "false"
    if not element.is_float:
        return "INT64_MIN" if number == -(2**63) else str(int(number))
    if math.isnan(number):
        return '__builtin_nanf("")'
    if math.isinf(number):
        return "-" * (number < 0) + "__builtin_inff()"
    return f"{np.float32(number)}f"


def identifier(name: str) -> str:
    """Words of ASCII. The caller adds what keeps it apart from C++'s and PTO's own names."""
    words = "_".join(re.findall(r"[A-Za-z0-9]+", name))
    return words if words[:1].isalpha() else f"x{words}"


def comment(text: str) -> str:
    """On one line, which no backslash or trigraph may join to the next."""
    plain = "".join(character if character.isprintable() else " " for character in text)
    return "// " + plain.strip().rstrip("\\ ").replace("??/", "? ?/")
