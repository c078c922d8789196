"""The meaning of scalar ops. Integers do not wrap here: each op that might leaves a `Check`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..ir.core import Op, Value
from ..ir.dialects.arith import INTEGER_PREDICATES
from ..ir.index import Expr, Index, Node, OpenSize, constant_of
from ..ir.types import I1, Scalar
from .terms import FALSE, TRUE, Check, Claim, Num, Path, Terms, at_most, below, equal, within

DATA = "it depends on data that the kernel loads"
BITS = "it depends on arithmetic that the prover does not follow"
_ZERO, _ONE = Num.of(0), Num.of(1)


def is_integer(value: Value) -> bool:
    return isinstance(value.type, Scalar) and not value.type.is_float


def limits_of(element: Scalar) -> tuple[int, int]:
    low = 0 if element.name.startswith("ui") else -(1 << element.bits - 1)
    return low, low + (1 << element.bits) - 1


class Scalars:
    """`path` is that of the op being run."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.path: Path = ()

    def unknown(self, value: Value, doubt: str, local: bool = True) -> Num | Claim | None:
        """Any value of its type; `None` for a float or a register, which steer nothing."""
        if not is_integer(value):
            return None
        if value.type is I1:
            return self.terms.unknown_claim(doubt, local)
        return Num.of(self.terms.variable(*limits_of(value.element), local, doubt))

    def formula(self, index: Index, sizes: dict[str, Num]) -> Num:
        """`sizes` has each open size over its multiple."""
        if isinstance(index, int):
            return Num.of(index)
        total, terms, (last, factor) = Num.of(index.constant), self.terms, index.terms[-1]
        if isinstance(last, Node) and last.kind == "min0":  # as the builder computes it
            rest = index - Expr(((last, factor),))
            sides = (self.formula(side, sizes) for side in (rest, rest + last.left * factor))
            return (terms.minimum if factor > 0 else terms.maximum)(*sides)
        for atom, factor in index.terms:
            if isinstance(atom, OpenSize):
                total += sizes[atom.name] * factor
                continue
            assert isinstance(atom, Node)
            a, b = self.formula(atom.left, sizes), self.formula(atom.right, sizes)
            if atom.kind in ("div", "mod"):
                total += terms.divide(a, b)[atom.kind == "mod"] * factor
            elif atom.kind == "if_negative":
                total += terms.choose(below(a, 0), b, _ZERO) * factor
            else:
                total += (a * b if atom.kind == "mul" else terms.minimum(a, b)) * factor
        return total

    def run(self, op: Op, operands: list[Any]) -> Num | Claim | None:
        """The result of an `arith`, `math` or `affine` op."""
        name, result = op.name.partition(".")[2], op.result
        if not is_integer(result):
            return None
        if name == "constant":
            number = int(constant_of(result) or 0)
            half = 2 ** (result.element.bits - 1)
            wrapped = Num.of((number + half) % (2 * half) - half)
            return (TRUE if number else FALSE) if result.type is I1 else wrapped
        if not all(isinstance(operand, Num | Claim) for operand in operands):
            return self.unknown(result, "it depends on a floating-point value")
        if name == "select":
            return self.merge(*operands)
        if result.type is I1:
            found = self._truth(op, name, operands)
            return self.unknown(result, BITS) if found is None else self.terms.named(found)
        exact = self._affine(op, operands) if op.name.startswith("affine.") else None
        exact = exact or self._integer(op, name, operands)
        return self.unknown(result, BITS) if exact is None else self._fitted(op, exact)

    def merge(self, test: Claim, a: Any, b: Any) -> Num | Claim | None:
        if isinstance(a, Claim):
            return self.terms.named((test & a) | (~test & b))
        return self.terms.choose(test, a, b) if isinstance(a, Num) else None

    def _checked(self, op: Op, value: Num, claim: Claim, fault: str) -> Num:
        if claim.is_true:
            return value
        return value.checked(frozenset([Check(op, self.path, claim, fault)]))

    def _fitted(self, op: Op, value: Num) -> Num:
        element, value = op.result.element, self.terms.small(value)
        low, high = limits_of(element)
        fault = f"this index arithmetic overflows its {element.bits} bits"
        return self._checked(op, value, within(value, low, high + 1), fault)

    def _unsigned(self, number: Num | Claim, element: Scalar) -> Num:
        if isinstance(number, Claim):
            return self.terms.choose(number, _ONE, _ZERO)
        return self.terms.choose(at_most(0, number), number, number + 2**element.bits)

    def _signed(self, number: Num, element: Scalar) -> Num:
        fits = at_most(number, limits_of(element)[1])
        return self.terms.choose(fits, number, number - 2**element.bits)

    def _truth(self, op: Op, name: str, operands: list[Any]) -> Claim | None:
        a, b = operands[0], operands[-1]
        if name == "cmpi":
            predicate, element = INTEGER_PREDICATES[op.attrs["predicate"]], op["left"].element
            if predicate[0] == "u" or element is I1:
                sign = -1 if predicate[0] == "s" else 1  # as a signed number, true is -1
                a, b = (self._unsigned(side, element) * sign for side in (a, b))
            relations: dict[str, Callable[[], Claim]] = {
                "eq": lambda: equal(a, b),
                "ne": lambda: ~equal(a, b),
                "lt": lambda: below(a, b),
                "le": lambda: at_most(a, b),
                "gt": lambda: below(b, a),
                "ge": lambda: at_most(b, a),
            }
            return relations[predicate[-2:]]()
        if isinstance(a, Num):
            return equal(self.terms.divide(a, Num.of(2))[1], 1) if name == "trunci" else None
        found: dict[str, Claim] = {"andi": a & b, "ori": a | b, "xori": (a & ~b) | (~a & b)}
        return found.get(name)

    def _integer(self, op: Op, name: str, operands: list[Any]) -> Num | None:
        a, b, terms, element = operands[0], operands[-1], self.terms, op.operands[0].element
        if name in ("extui", "index_castui"):
            return self._unsigned(a, element)
        if name in ("extsi", "trunci", "index_cast"):
            return -self._unsigned(a, element) if element is I1 else Num.of(a)
        if name.endswith("ui") and name != "shrui":
            sides = [self._unsigned(side, element) for side in operands]
            found = self._integer(op, name[:-2] + "si", sides)
            return found and self._signed(found, element)
        if name in ("shli", "shrsi", "shrui") and b.constant in range(element.bits):
            scale = Num.of(2**b.constant)
            source = self._unsigned(a, element) if name == "shrui" and b.constant else a
            return Num.of(a) * scale if name == "shli" else terms.divide(source, scale)[0]
        if name == "andi":
            for value, mask in (a, b.constant), (b, a.constant):
                if mask is not None and mask >= 0 and mask & (mask + 1) == 0:
                    return terms.divide(value, Num.of(mask + 1))[1]
                if mask is not None and mask < 0 and ~mask & -mask == 0:
                    return terms.divide(value, Num.of(-mask))[0] * Num.of(-mask)
        if name in ("divsi", "remsi", "floordivsi", "ceildivsi"):
            found = self._division(name, a, b)
            return self._checked(op, found, ~equal(b, 0), "this index arithmetic divides by zero")
        simple: dict[str, Callable[[], Num]] = {
            "addi": lambda: a + b,
            "subi": lambda: a - b,
            "muli": lambda: a * b,
            "minsi": lambda: terms.minimum(a, b),
            "maxsi": lambda: terms.maximum(a, b),
            "absi": lambda: terms.maximum(a, -a),
        }
        return simple[name]() if name in simple else None

    def _division(self, name: str, a: Num, b: Num) -> Num:
        terms = self.terms
        if name == "ceildivsi":
            return -terms.divide(-a, b)[0]
        quotient, rest = terms.divide(a, b)
        if name == "floordivsi" or (a.interval[0] >= 0 and b.interval[0] >= 0):
            return rest if name == "remsi" else quotient
        # Rounding towards zero differs from rounding down where the signs differ.
        differs = ~equal(rest, 0) & ((below(a, 0) & below(0, b)) | (below(0, a) & below(b, 0)))
        if name == "remsi":
            return terms.choose(differs, rest - b, rest)
        return terms.choose(differs, quotient + 1, quotient)

    def _affine(self, op: Op, operands: list[Num]) -> Num:
        mapping, terms = op.attrs["map"], self.terms

        def value(node: Any) -> Num:
            if isinstance(node, int):
                return Num.of(node)
            if len(node) == 2:
                found: Num = operands[node[1] + (mapping.dims if node[0] == "s" else 0)]
                return found
            a, b = value(node[1]), value(node[2])
            if node[0] in "+-*":
                return a * b if node[0] == "*" else a + b if node[0] == "+" else a - b
            return terms.divide(a + b - 1 if node[0] == "ceildiv" else a, b)[node[0] == "mod"]

        pick = terms.maximum if op.name == "affine.max" else terms.minimum
        return functools.reduce(pick, map(value, mapping.results))
