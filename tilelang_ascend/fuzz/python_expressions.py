"""Draws expressions of everyday Python: ints, floats, bools, NumPy scalars and tiles of four.

A Python float is float32 in a kernel. So the floats here are small multiples of a power of two,
which both widths hold exactly, and an inexact op only comes last, where both round alike.
"""

from __future__ import annotations

import random
import re
from collections.abc import Sequence
from typing import TypeVar

from . import outside

_T = TypeVar("_T")

# `{kind}` stands for an expression of that kind, `{k}` for a position, and `{<}` for a comparison.
_LEAVES = {
    "int": ["n", "m", "b", "b", "int(N[b, {k}])", "{digit}", "{digit}"],
    "float": ["s", "s", "0.5", "-1.25", "2.0", "float(N[b, {k}])"],
    "bool": ["flag", "True", "False", "(n > {digit})", "(b == 1)"],
    "int32": ["N[b, {k}]", "N[{k}, b]"],
    "float32": ["F[b, {k}]", "F[{k}, b]"],  # with NaN and infinity
    "ints": ["N[b].copy()", "(N[{k}] * 1)"],
    "floats": ["F[b].copy()", "(F[{k}] * 1)"],
    "bytes": ["U[b].copy()"],
}
_FORMS = {
    "int": [
        "({int} + {int})", "({int} - {int})", "({int} * {int} % 23)", "({int} // {divisor})",
        "({int} % {divisor})", "(-{int})", "(~{int})", "abs({int})", "max({int}, {int})",
        "min({int}, {int}, {digit})", "({int} if {bool} else {int})", "({int} and {int})",
        "({int} or {int})", "({int} & {int})", "({int} | {int})", "({int} ^ {int})",
        "({int} % 5 << {int} % 4)", "({int} >> {int} % 70)", "({int} ** 2 % 23)",
        "(({int} % 5 - 2) ** ({int} % 4))", "int({float})", "round({float})",
        "math.floor({float})", "math.ceil({int} / {divisor})", "int({int} / {divisor})",
        "({bool} + {bool})", "(-{bool})", "({bool} * {int})", "divmod({int}, -3)[{bit}]",
        "sum([{int}, {bool}])", "sum({int} + j for j in range(2))", "max([{int}, {int}])",
        "({int}, {int})[{bit}]", "dict(p={int}, q=1)['p']", "int({int32})",
        "(lambda v, w=2: v - w if v > w else w)({int})", "int(tile.maximum({int}, {int}))",
    ],
    "float": [
        "({float} + {float})", "({float} - {int})", "({float} * 0.5)", "(-{float})",
        "abs({float})", "max({float}, {float})", "(min({float}, {int}) * 1.0)", "({int} / 4)",
        "({float} // 0.75)", "({float} % -1.5)", "({float} if {bool} else {float})",
        "(2.0 ** ({int} % 4 - 2))", "float({int})", "({bool} * 1.5)", "({float} or 0.25)",
    ],
    "bool": [
        "({int} {<} {int})", "({int} {<} {int})", "({float} {<} {float})", "({int} {<} {float})",
        "({int} {<} {int} {<} {int})", "(not {int})", "(not {bool})", "({bool} and {bool})",
        "({bool} or {bool})", "({bool} ^ {bool})", "({bool} & {bool})", "({bool} is True)",
        "({bool} is not {bool})", "({int} is None)", "({int} in (1, {int}, -2))",
        "({int} not in {{0, 3}})", "({int} in range(-2, 9, 3))", "({float} in [0.5, 1])",
        "(({int}, {bool}) == (1, True))", "any([{bool}, {int}])", "all(j < {int} for j in (0, 2))",
        "bool({float})", "bool({float32} {<} {float32})", "bool({int32} {<} {far})",
        "bool(U[b, {k}] {<} {far})", "({int} {<} {far})", "math.isnan({float32})",
        "isinstance({int}, int)", "isinstance({bool}, float)", "({int} in N[b])",
    ],
    "int32": [
        "({int32} + {int})", "({int32} * 1234567891)", "({int32} // {int})", "({int32} % {int32})",
        "({int32} // 3)", "({int32} % 4)", "(-{int32})", "({int32} ^ {int32})", "{ints}[{k}]",
        "max({int32}, {int32})", "({int32} if {bool} else {int32})", "({int32} + {bool})",
    ],
    "float32": [
        "({float32} * {float})", "({int} - {float32})", "({float32} / {float32})",
        "max({float32}, {float32})", "min({float32}, {float32})", "{floats}[{k}]",
        "({float32} if {bool} else {float32})", "abs({float32})",
    ],
    "ints": [
        "({ints} + {int})", "({ints} * {int32})", "({ints} - {ints})", "(+{ints})",
        "({ints} if {bool} else {ints})", "tile.where({ints} {<} {int}, {ints}, {digit})",
    ],
    "floats": [
        "({floats} * {float})", "({floats} + {int})", "({floats} - {floats})",
        "({floats} * {bool})",
        "({floats} if {bool} else {floats})", "tile.maximum({floats}, {float32})",
    ],
    "bytes": ["({bytes} + {int} % 200)", "({bytes} * 3)", "({bytes} + {int})"],
    # What is stored at once, and so may be inexact, or of either type.
    "real": [
        "{float}", "{float32}", "({float} * {float})", "({float} / {divisor})",
        "({int} / {divisor})",
        "max({float}, {float32})", "min({float32}, {int})", "math.sqrt(abs({float}))",
        "({divisor} ** -1)", "({float} if {bool} else {int})", "({float} / {float})",
    ],
    "row": [
        "{floats}", "({bytes} {<} {far})", "({bytes} {<} {int} * 60)", "({ints} {<} {far})",
        "({ints} {<} {float})", "{bytes}",
    ],
}  # fmt: skip
_WORDS = {
    "k": ["0", "1", "2", "-1"],
    "bit": ["0", "1"],
    "digit": ["0", "1", "2", "3", "7", "(-1)", "(-4)"],
    "<": ["<", "<=", ">", ">=", "==", "!="],
    "far": ["256", "-1", "2.5", "255", "2 ** 31", "-(2 ** 70)", "math.inf", "math.nan"],
}
_OUTSIDE = {"int": outside.INTS, "float": outside.FLOATS, "bool": outside.BOOLS}
_HOLE = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")


class PythonExpressions:
    """`terms` lists, by kind, the variables, items and calls that are in scope, as templates."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(f"python {seed}")
        self.terms: list[tuple[str, str]] = []

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, options: Sequence[_T]) -> _T:
        return self.random.choice(options)

    def known(self, kind: str) -> list[str]:
        return [text for text, its_kind in self.terms if its_kind == kind]

    def filled(self, template: str, depth: int) -> str:
        def hole(match: re.Match[str]) -> str:
            if match[1] is None:
                return match[0][0]
            return self.expression(match[1] or "int", self.pick([depth, 0]))

        return _HOLE.sub(hole, template)

    def expression(self, kind: str, depth: int) -> str:
        if kind in _WORDS:
            return self.pick(_WORDS[kind])
        if kind == "divisor":  # now and then it is zero, and the kernel must fail as Python does
            return self.filled(
                self.pick(["3", "(-2)", "({int} or 4)", "({int} or -1)", "{int}"]), 0
            )
        if depth > 0 or kind not in _LEAVES:
            return self.filled(self.pick(_FORMS[kind]), depth - 1)
        if (known := self.known(kind)) and self.chance(0.65):
            return self.filled(self.pick(known[-4:]), 0)
        if kind in _OUTSIDE and self.chance(0.2):
            return self.filled(self.pick(list(_OUTSIDE[kind])), 0)
        return self.filled(self.pick(_LEAVES[kind]), 0)
