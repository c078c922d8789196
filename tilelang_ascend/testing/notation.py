"""Reads signatures such as `"v d, n: int32 < v -> n d"`."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass

from ..errors import TileError
from ..ir.numerics import DType
from ..lang.dtypes import as_dtype

_NAME = r"[A-Za-z_]\w*"
_SIZE = rf"(?:{_NAME}|\d+)(?:(?:[-+*]|//)(?:{_NAME}|\d+))*"
_ARGUMENT = re.compile(
    rf"(?P<axes>{_SIZE}(?:\s+{_SIZE})*|\(\))\s*(?::\s*(?P<dtype>\w+))?\s*(?:<\s*(?P<below>{_SIZE}))?"
    rf"\s*(?:=\s*(?P<rule>offsets|lengths|distinct)\((?P<limit>{_SIZE})\))?"
    r"\s*(?:=\s*(?P<start>-?(?:\d+\.?\d*|inf)))?\s*(?P<updated>!)?"
)
SCALARS = ("float", "int")


@dataclass(frozen=True)
class Argument:
    """`scalar` is "float" or "int" for a Python number. An output may have a `start` value.

    Integers with a `limit` follow a `rule`: "below", "offsets", "lengths" or "distinct".
    """

    axes: tuple[str, ...]
    dtype: DType | None
    rule: str
    limit: str | None
    start: float | None
    scalar: str | None
    read: bool
    written: bool

    def shape(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(size_of(axis, sizes) for axis in self.axes)


def size_of(text: str, sizes: Mapping[str, int]) -> int:
    total = 0
    for sign, product in re.findall(r"([-+]?)([^-+]+)", text):
        value = 1
        for symbol, word in re.findall(r"(\*|//|)(\w+)", product):
            factor = int(word) if word.isdigit() else sizes[word]
            step = operator.floordiv if symbol == "//" else operator.mul
            value = step(value, factor) if factor else 0
        total += -value if sign == "-" else value
    return max(total, 0)


@functools.lru_cache(maxsize=64)
def parse(signature: str) -> tuple[Argument, ...]:
    sides = signature.split("->")
    if len(sides) > 2:
        raise TileError(f"the signature {signature!r} has more than one `->`")
    found = tuple(
        _argument(text.strip(), output, signature)
        for output, side in zip((False, True), sides)
        for text in (side.split(",") if side.strip() else ())
    )
    if not any(argument.written for argument in found):
        raise TileError(
            f"the signature {signature!r} has no output. Put outputs after `->`, "
            "and `!` after an input that the kernel updates."
        )
    return found


def _argument(text: str, output: bool, signature: str) -> Argument:
    match = _ARGUMENT.fullmatch(text)
    wrong = ("below", "rule", "updated") if output else ("start",)
    if not match or any(match[part] for part in wrong) or (output and match["axes"] in SCALARS):
        raise TileError(
            f"cannot read {text!r} in the signature {signature!r}. An input is like `m n`, "
            "`m 64: float16`, `n: int32 < m`, `g+1 = offsets(m)`, `m n!` or `float`; an output is "
            "like `m n` or `n = 0`."
        )
    scalar = match["axes"] if match["axes"] in SCALARS else None
    axes = () if scalar or match["axes"] == "()" else tuple(match["axes"].split())
    rule, limit = match["rule"] or "below", match["limit"] or match["below"]
    if (match["rule"] and (match["below"] or scalar)) or (rule == "offsets" and len(axes) != 1):
        raise TileError(f"in {text!r}, `{rule}` does not suit the argument; offsets have one axis")
    dtype = match["dtype"] or ("int32" if limit else None)
    start = float(match["start"]) if match["start"] else None
    written = output or bool(match["updated"])
    element = as_dtype(dtype) if dtype else None
    return Argument(axes, element, rule, limit, start, scalar, not output, written)


def axis_names(signature: str) -> list[str]:
    texts = [text for a in parse(signature) for text in (*a.axes, a.limit or "")]
    return list(dict.fromkeys(name for text in texts for name in re.findall(_NAME, text)))
