"""Symbolic integers, for the offsets and sizes of tiles.

An `Index` is an int or a linear form over SSA values and a few non-linear nodes. Forms are
canonical, so equal sizes compare equal however they were written, and they have bounds, which
decide how much memory a tile of run-time size needs.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Union

from . import abi, tile
from .attributes import Number
from .core import Block, Op, Value
from .types import INDEX

_SPLIT_DEPTH = 5  # how many `min`s and loop counters `upper` reasons about by cases


@dataclass(frozen=True)
class Node:
    """`kind` is `min0` (the smaller of `left` and 0), `mul`, `div` or `mod`."""

    kind: str
    left: Index
    right: Index = 0


Atom = Value | Node


def _order(item: Any) -> Any:
    if isinstance(item, Value):
        return (1, item.serial)
    if isinstance(item, Node):
        return (2, item.kind, _order(item.left), _order(item.right))
    if isinstance(item, Expr):
        return (3, tuple((_order(atom), factor) for atom, factor in item.terms), item.constant)
    return (0, item)


@dataclass(frozen=True)
class Expr:
    terms: tuple[tuple[Atom, int], ...]
    constant: int = 0

    def __add__(self, other: Index) -> Index:
        if isinstance(other, int):
            return Expr(self.terms, self.constant + other)
        terms = dict(self.terms)
        for atom, factor in other.terms:
            terms[atom] = terms.get(atom, 0) + factor
        return _form(terms, self.constant + other.constant)

    __radd__ = __add__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index) -> Index:
        return self + -other

    def __rsub__(self, other: int) -> Index:
        return -self + other

    def __mul__(self, other: Index) -> Index:
        if not isinstance(other, int):
            (a, left), (b, right) = _factors(self), _factors(other)
            first, *rest = sorted(left + right, key=_order)
            for factor in rest:
                first = _atom(Node("mul", first, factor))
            return first * (a * b)
        terms = tuple((atom, factor * other) for atom, factor in self.terms)
        return Expr(terms, self.constant * other) if other else 0

    __rmul__ = __mul__

    def __floordiv__(self, other: Index) -> Index:
        return self._divmod(other)[0]

    def __mod__(self, other: Index) -> Index:
        return self._divmod(other)[1]

    def __rfloordiv__(self, other: int) -> Index:
        return _atom(Node("div", other, self))

    def __rmod__(self, other: int) -> Index:
        return _atom(Node("mod", other, self))

    def _divmod(self, other: Index) -> tuple[Index, Index]:
        if not isinstance(other, int) or other <= 0:
            return _atom(Node("div", self, other)), _atom(Node("mod", self, other))
        whole = _form({a: f // other for a, f in self.terms if f % other == 0}, 0)
        rest = self - whole * other
        low, high = lower(rest), upper(rest)
        if math.isfinite(low) and math.isfinite(high) and low // other == high // other:
            return whole + int(low // other), rest - int(low // other) * other
        return whole + _atom(Node("div", rest, other)), _atom(Node("mod", rest, other))


Index = Union[int, Expr]  # noqa: UP007  (`Node` refers to it before `Expr` exists)
Shape = tuple[Index, ...]


def _atom(atom: Atom) -> Expr:
    return Expr(((atom, 1),))


def _factors(index: Index) -> tuple[int, list[Expr]]:
    """A number and factors that cannot be split, so that a product's order does not matter."""
    assert isinstance(index, Expr)
    number = math.gcd(index.constant, *(factor for _, factor in index.terms))
    atom = index.terms[0][0]
    if len(index.terms) == 1 and not index.constant and getattr(atom, "kind", "") == "mul":
        assert isinstance(atom, Node)
        return index.terms[0][1], _factors(atom.left)[1] + _factors(atom.right)[1]
    terms = tuple((atom, factor // number) for atom, factor in index.terms)
    return number, [Expr(terms, index.constant // number)]


def _form(terms: dict[Atom, int], constant: int) -> Index:
    kept = [term for term in terms.items() if term[1]]
    if len(kept) > 1:
        kept.sort(key=lambda term: _order(term[0]))
    return Expr(tuple(kept), constant) if kept else constant


def minimum(a: Index, b: Index) -> Index:
    gap = b - a
    if lower(gap) >= 0:
        return a
    if upper(gap) <= 0:
        return b
    assert isinstance(gap, Expr)
    return a + _atom(Node("min0", gap)) if gap.terms[0][1] < 0 else b + _atom(Node("min0", -gap))


def maximum(a: Index, b: Index) -> Index:
    return a + b - minimum(a, b)


def ceil_div(a: Index, b: Index) -> Index:
    return (a + b - 1) // b


def round_up(a: int, multiple: int) -> int:
    return -(-a // multiple) * multiple


def product(sizes: Any) -> Index:
    total: Index = 1
    for size in sizes:
        total = total * size
    return total


def is_multiple(index: Index, of: int) -> bool:
    if isinstance(index, int):
        return index % of == 0
    return index.constant % of == 0 and all(
        factor % of == 0
        or (isinstance(atom, Node) and atom.kind == "min0" and is_multiple(atom.left * factor, of))
        for atom, factor in index.terms
    )


def leaves(index: Index) -> list[Value]:
    """The SSA values that `index` depends on."""
    found: list[Value] = []
    for atom, _ in index.terms if isinstance(index, Expr) else ():
        found += [atom] if isinstance(atom, Value) else leaves(atom.left) + leaves(atom.right)
    return found


def lower(index: Index, depth: int = _SPLIT_DEPTH) -> float:
    return -upper(-index, depth)


def upper(index: Index, depth: int = _SPLIT_DEPTH) -> float:
    """No run gives `index` a larger value than this; infinite where nothing is known."""
    if isinstance(index, int):
        return index
    # Outer nodes first: their cases cancel the inner ones.
    for atom, factor in sorted(index.terms, key=_nesting)[::-1] if depth else ():
        rest = index - Expr(((atom, factor),))
        if isinstance(atom, Node) and atom.kind == "min0":
            cases = upper(rest, depth - 1), upper(rest + atom.left * factor, depth - 1)
            return min(cases) if factor > 0 else max(cases)
        limits = _counter_limits(atom) if isinstance(atom, Value) else None
        if limits and not isinstance(limits[factor > 0], int):
            return upper(rest + limits[factor > 0] * factor, depth - 1)
    return index.constant + sum(f * _interval(atom)[f > 0] for atom, f in index.terms)


def _nesting(term: tuple[Atom, int]) -> int:
    inner = term[0].left if isinstance(term[0], Node) else 0
    return 1 + max(map(_nesting, inner.terms)) if isinstance(inner, Expr) else 0


def _counter_limits(value: Value) -> tuple[Index, Index] | None:
    block = value.owner
    if not isinstance(block, Block) or not block.parent:
        return None
    op = block.parent
    if op.name == "scf.for" and value is block.args[0]:
        start, stop, step = map(expr_of, (op["start"], op["stop"], op["step"]))
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and step > 0:
            return start, max(start, start + (stop - start - 1) // step * step)
        return start, stop - 1
    if tile.GRID in op.attrs and value in (ids := abi.KernelSignature(op).block_ids):
        return 0, max(op.attrs[tile.GRID][ids.index(value)] - 1, 0)
    return None


def _interval(atom: Atom) -> tuple[float, float]:
    if isinstance(atom, Value):
        if limits := _counter_limits(atom):
            return lower(limits[0], 0), upper(limits[1], 0)
        if atom.op and tile.BELOW in atom.op.attrs:
            return 0, atom.op.attrs[tile.BELOW] - 1
        if atom.defined_by("hivm.hir.get_sub_block_idx"):
            return 0, abi.SUB_BLOCKS - 1
        if op := atom.defined_by("arith.select"):
            sides = [expr_of(side) for side in op.operands[1:]]
            return min(lower(side, 0) for side in sides), max(upper(side, 0) for side in sides)
        return (0, math.inf) if atom.defined_by("hivm.hir.get_block_idx") else (-math.inf, math.inf)
    low, high = lower(atom.left, 2), upper(atom.left, 2)
    least, most = lower(atom.right, 2), upper(atom.right, 2)
    if atom.kind == "min0":
        return min(low, 0), min(high, 0)
    if atom.kind == "mul":
        corners = [a * b if a and b else 0 for a in (low, high) for b in (least, most)]
        return min(corners), max(corners)
    if least <= 0:
        return -math.inf, math.inf
    if atom.kind == "mod":
        return 0, most - 1
    ends = [a // b if math.isfinite(a) else a for a in (low, high) for b in (least, most)]
    return min(ends), max(ends)


def constant_of(value: Value) -> int | float | None:
    op = value.defined_by("arith.constant")
    found = op.attrs["value"] if op else None
    return found.value if isinstance(found, Number) else found if isinstance(found, int) else None


_READERS: dict[str, Any] = {
    "arith.addi": lambda a, b: a + b,
    "arith.subi": lambda a, b: a - b,
    "arith.muli": lambda a, b: a * b,
    "arith.minsi": minimum,
    "arith.maxsi": maximum,
    "arith.floordivsi": lambda a, b: a // b if b != 0 else None,
    "arith.divsi": lambda a, b: a // b if lower(a) >= 0 and lower(b) > 0 else None,
    "arith.remsi": lambda a, b: a % b if lower(a) >= 0 and lower(b) > 0 else None,
}
_DEEPEST_READ = 40


def _floored_remainder(op: Op) -> Op | None:
    """For `a - a // b * b`, which is how a remainder that may be negative is built: `a // b`."""
    times = op.operands[1].defined_by("arith.muli") if op.name == "arith.subi" else None
    division = times.operands[0].defined_by("arith.floordivsi") if times else None
    same = times and division and division.operands == (op.operands[0], times.operands[1])
    return division if same else None


def without_wrapping(index: Index, depth: int = _SPLIT_DEPTH) -> Index:
    """`index`, if the 32- and 64-bit arithmetic that `expr_of` leaves opaque does not wrap."""
    if isinstance(index, int) or not depth:
        return index
    total: Index = index.constant
    for atom, factor in index.terms:
        term: Index = _atom(atom)
        op = (
            atom.defined_by("arith.addi", "arith.subi", "arith.muli")
            if isinstance(atom, Value)
            else None
        )
        if op and op.result.element.bits >= 32:
            term = _READERS[op.name](
                *(without_wrapping(expr_of(v), depth - 1) for v in op.operands)
            )
        total = total + term * factor
    return total


def expr_of(value: Value | int, memo: dict[Value, Index] | None = None, depth: int = 0) -> Index:
    """Read an integer value back as an `Index`. Narrow arithmetic may wrap, so it stays opaque."""
    if isinstance(value, int):
        return value
    op = value.op
    if op is None or depth > _DEEPEST_READ or tile.BELOW in op.attrs:
        return _atom(value)
    if op.name == "arith.constant":
        return int(constant_of(value) or 0)
    memo = {} if memo is None else memo
    if value not in memo:
        found = None
        if value.type is INDEX and op.name == "arith.index_cast":
            found = expr_of(op.operands[0], memo, depth + 1)
        elif value.type is INDEX and (division := _floored_remainder(op)):
            left, right = (expr_of(v, memo, depth + 1) for v in division.operands)
            found = left % right if right != 0 else None
        elif value.type is INDEX and op.name in _READERS:
            found = _READERS[op.name](*(expr_of(v, memo, depth + 1) for v in op.operands))
        memo[value] = _atom(value) if found is None else found
    return memo[value]
