"""Linear forms and their bounds. The two depend on each other: `min(a, b)` is `a` if a <= b.

`min` and `max` are linear in one node, `min0(x)`, the smaller of x and 0. A bound is found by
replacing atoms with what limits them, the deepest first, until the rest no longer share a variable:

    upper(min(i + 64, n) - i) = upper(64 + min0(n - i - 64)) = 64
    lower(n - 64 * i), for i < (n + 63) // 64:  n - 64 * ((n + 63) // 64 - 1) >= n - (n + 63) + 64

Each query makes a bounded number of replacements, and answers are kept, so a kernel's cost is
linear in its length.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any, Union

from ..core import Value

_REPLACEMENTS = 6  # in a row, within one query
_WIDEST = 2**63  # a bound beyond this says nothing about a machine's integer


class Facts:
    """What is known of an SSA value. `limits` are its least and its most, which may be symbolic."""

    def __init__(
        self, value: Value, limits: tuple[Index | None, Index | None] = (None, None)
    ) -> None:
        least, most = limits
        self.is_limited = None not in limits
        self.interval = _clamped(
            -math.inf if least is None else lower(least), math.inf if most is None else upper(most)
        )
        self.limits = [x if x is not None and depth_of(x) < _REPLACEMENTS else None for x in limits]
        symbolic = [limit for limit in self.limits if isinstance(limit, Expr)]
        self.depth: int = max((depth_of(limit) + 1 for limit in symbolic), default=0)
        self.variables: frozenset[Variable] = frozenset([value]).union(*map(_variables, symbolic))
        self.order = (1, value.serial)
        self.newest: Value | None = value
        self.memo: dict[Any, Any] = {}  # the nodes and bounds of forms whose newest value this is


@dataclass(frozen=True)
class OpenSize:
    """A size that a launch supplies. `typical` is the value that tiles are tuned for.

    As an atom it stands for the size over its `multiple`, so that forms show what divides them.
    """

    name: str
    least: int = 0
    most: int | None = None
    multiple: int = 1
    typical: int = 0

    depth = 0
    newest = None

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenSize, astuple(self)

    @property
    def index(self) -> Expr:
        return Expr(((self, self.multiple),))

    @property
    def order(self) -> tuple[int, str]:
        return 0, self.name

    @cached_property
    def variables(self) -> frozenset[Variable]:
        return frozenset([self])

    @cached_property
    def interval(self) -> tuple[float, float]:
        most = math.inf if self.most is None else self.most // self.multiple
        return -(-self.least // self.multiple), most


class Node:
    """`kind` is `min0`, `mul`, `div`, `mod`, or `if_negative`: `right` if `left` < 0, or else 0."""

    def __init__(self, kind: str, left: Index, right: Index) -> None:
        self.kind, self.left, self.right = kind, left, right
        self.depth: int = 1 + max(depth_of(left), depth_of(right))
        self.variables: frozenset[Variable] = _variables(left) | _variables(right)
        self.order: tuple[Any, ...] = (2, kind, _order(left), _order(right))
        self.newest: Value | None = _newest(left, right)
        self._hash = hash((kind, left, right))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Node)
            and self._hash == other._hash
            and (self.kind, self.left, self.right) == (other.kind, other.left, other.right)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, (self.kind, self.left, self.right)  # another process hashes otherwise

    def __repr__(self) -> str:
        return f"{self.kind}({self.left}, {self.right})"

    @cached_property
    def interval(self) -> tuple[float, float]:
        low, high, least, most = (f(x) for x in (self.left, self.right) for f in (lower, upper))
        if self.kind == "min0":
            return min(low, 0), min(high, 0)
        if self.kind == "if_negative":
            return min(least, 0), max(most, 0)
        if self.kind == "mul":
            corners = [a * b if a and b else 0 for a in (low, high) for b in (least, most)]
            return _clamped(min(corners), max(corners))
        if least < 0 or most <= 0:
            return -math.inf, math.inf
        if self.kind == "mod":
            return 0, min(most - 1, high if low >= 0 else math.inf)
        ends = [_floor_div(a, b) for a in (low, high) for b in (max(least, 1), most)]
        return min(ends), max(ends)


Variable = Value | OpenSize
Atom = Value | OpenSize | Node


@dataclass(frozen=True, slots=True)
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
            return _multiplied(left + right) * (a * b)
        terms = tuple([(atom, factor * other) for atom, factor in self.terms])
        return Expr(terms, self.constant * other) if other else 0

    __rmul__ = __mul__

    def __floordiv__(self, other: Index) -> Index:
        return _divide("div", self, other)

    def __mod__(self, other: Index) -> Index:
        return _divide("mod", self, other)

    def __rfloordiv__(self, other: int) -> Index:
        return _divide("div", other, self)

    def __rmod__(self, other: int) -> Index:
        return _divide("mod", other, self)


Index = Union[int, Expr]  # noqa: UP007  (`Node` refers to it before `Expr` exists)
Shape = tuple[Index, ...]


def atom_form(atom: Atom) -> Expr:
    return Expr(((atom, 1),))


def _about(atom: Atom) -> Facts | OpenSize | Node:
    if not isinstance(atom, Value):
        return atom
    if atom.facts is None:
        atom.facts = Facts(atom)
    facts: Facts = atom.facts
    return facts


def _terms(index: Index) -> tuple[tuple[Atom, int], ...]:
    return () if isinstance(index, int) else index.terms


def depth_of(index: Index) -> int:
    return max((_about(atom).depth for atom, _ in _terms(index)), default=0)


def _variables(index: Index) -> frozenset[Variable]:
    """What `index` is made of, and what limits that in turn."""
    return frozenset().union(*(_about(atom).variables for atom, _ in _terms(index)))


def _newest(*indices: Index) -> Value | None:
    values = [value for x in indices for atom, _ in _terms(x) if (value := _about(atom).newest)]
    return max(values, key=lambda value: value.serial, default=None)


def _memo(*indices: Index) -> dict[Any, Any]:
    """It lives on an SSA value, and so no longer than the IR that it speaks of."""
    home = _newest(*indices)
    return home.facts.memo if home else {}


def _order(index: Index) -> tuple[Any, ...]:
    if isinstance(index, int):
        return 0, index
    return 1, tuple((_about(atom).order, factor) for atom, factor in index.terms), index.constant


def _form(terms: dict[Atom, int], constant: int) -> Index:
    kept = [term for term in terms.items() if term[1]]
    if len(kept) > 1:
        kept.sort(key=lambda term: _about(term[0]).order)
    return Expr(tuple(kept), constant) if kept else constant


def _node(kind: str, left: Index, right: Index = 0) -> Expr:
    """Equal nodes are one object, so that comparing two deep forms stops at their top."""
    memo, key = _memo(left, right), (kind, left, right)
    if key not in memo:
        memo[key] = Node(kind, left, right)
    return atom_form(memo[key])


def _primitive(index: Expr) -> tuple[int, Expr]:
    """The greatest common divisor, and what is left."""
    number = math.gcd(index.constant, *(factor for _, factor in index.terms))
    terms = tuple((atom, factor // number) for atom, factor in index.terms)
    return number, Expr(terms, index.constant // number)


def _factors(index: Index) -> tuple[int, list[Expr]]:
    """A number and factors that cannot be split, so that a product's order does not matter."""
    if isinstance(index, int):
        return index, []
    (atom, factor), *others = index.terms
    if not others and not index.constant and isinstance(atom, Node) and atom.kind == "mul":
        return factor, _factors(atom.left)[1] + _factors(atom.right)[1]
    number, rest = _primitive(index)
    return number, [rest]


def _multiplied(factors: list[Expr]) -> Index:
    total: Index = 1
    for at, factor in enumerate(sorted(factors, key=_order)):
        total = _node("mul", total, factor) if at else factor
    return total


def quotient(a: Index, b: Index) -> Index | None:
    """`a / b`, if `b` is among the factors of `a`."""
    (number, factors), (divisor, needed) = _factors(a), _factors(b)
    if not divisor or number % divisor:
        return None
    for factor in needed if number else ():
        if factor not in factors:
            return None
        factors.remove(factor)
    return _multiplied(factors) * (number // divisor)


def _divide(kind: str, a: Index, b: Index) -> Index:
    """Python's `//` or `%`. Multiples of `b` are taken out first."""
    if isinstance(b, int) and b <= 0:
        return _node(kind, a, b)
    if (whole := quotient(a, b)) is not None:
        return whole if kind == "div" else 0
    whole, rest = 0, a
    for term in (Expr((term,)) for term in _terms(a)):
        if (part := quotient(term, b)) is not None:
            whole, rest = whole + part, rest - term
    if isinstance(b, int):
        low, high = _floor_div(lower(rest), b), _floor_div(upper(rest), b)
        if low == high:
            return whole + int(low) if kind == "div" else rest - int(low) * b
    elif rest == 0 or (lower(rest) >= 0 and upper(rest - b) < 0):
        return whole if kind == "div" else rest
    elif lower(rest) < 0 <= lower(a):
        whole, rest = 0, a  # a dividend of known sign is cheaper
    return _node(kind, rest, b) + (whole if kind == "div" else 0)


def minimum(a: Index, b: Index) -> Index:
    gap = b - a
    if lower(gap) >= 0:
        return a
    if upper(gap) <= 0:
        return b
    assert isinstance(gap, Expr)
    number, rest = _primitive(gap)
    if gap.terms[0][1] < 0:
        return a + _node("min0", rest) * number
    return b + _node("min0", -rest) * number


def maximum(a: Index, b: Index) -> Index:
    return a + b - minimum(a, b)


def if_negative(test: Index, then: Index) -> Index:
    """`then` where `test` is negative, and otherwise 0."""
    if then == 0 or lower(test) >= 0:
        return 0
    return then if upper(test) < 0 else _node("if_negative", test, then)


def wrapped(index: Index, extent: Index) -> Index:
    """A position, counted from the end if it is negative."""
    return index + if_negative(index, extent)


def ceil_div(a: Index, b: Index) -> Index:
    return (a + b - 1) // b


def round_up(a: int, multiple: int) -> int:
    return -(-a // multiple) * multiple


def product(sizes: Iterable[Index]) -> Index:
    total: Index = 1
    for size in sizes:
        total = total * size
    return total


def is_multiple(index: Index, of: int) -> bool:
    if isinstance(index, int):
        return index % of == 0
    return index.constant % of == 0 and all(factor % of == 0 for _, factor in index.terms)


def _atoms(index: Index, seen: dict[Atom, None]) -> dict[Atom, None]:
    for atom, _ in _terms(index):
        if atom not in seen:
            seen[atom] = None
            if isinstance(atom, Node):
                _atoms(atom.right, _atoms(atom.left, seen))
    return seen


def leaves(index: Index) -> list[Value]:
    """The SSA values that `index` depends on, besides those that hold open sizes."""
    return [atom for atom in _atoms(index, {}) if isinstance(atom, Value)]


def follows_sizes(index: Index) -> bool:
    """Whether bounds on the open sizes would bound `index`, as they do a counter's."""
    return all(
        isinstance(variable, OpenSize) or variable.facts.is_limited
        for variable in _variables(index)
    )


def open_sizes(index: Index) -> list[OpenSize]:
    return [atom for atom in _atoms(index, {}) if isinstance(atom, OpenSize)]


_REBUILD: dict[str, Callable[[Index, Index], Index]] = {
    "min0": minimum,
    "if_negative": if_negative,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a // b,
    "mod": lambda a, b: a % b,
}


def substitute(index: Index, replacement: Callable[[Variable], Index | None]) -> Index:
    """`index`, with each variable replaced unless the replacement is `None`."""
    known: dict[Atom, Index] = {}

    def rebuilt(part: Index) -> Index:
        if isinstance(part, int):
            return part
        for atom in (atom for atom, _ in part.terms if atom not in known):
            if isinstance(atom, Node):
                known[atom] = _REBUILD[atom.kind](rebuilt(atom.left), rebuilt(atom.right))
            else:
                found = replacement(atom)
                known[atom] = atom_form(atom) if found is None else found
        return part.constant + sum(known[atom] * factor for atom, factor in part.terms)

    return rebuilt(index)


def lower(index: Index, given: Sequence[Index] = ()) -> float:
    return -upper(-index, given)


def upper(index: Index, given: Sequence[Index] = ()) -> float:
    """No run gives `index` a larger value than this; infinite where nothing is known.

    `given` are forms that are known not to be negative.
    """
    if isinstance(index, int):
        return index
    facts: list[Expr] = []
    for _ in range(2 if given else 0):  # those that touch `index`, and those that touch these
        variables = _variables(index).union(*map(_variables, facts))
        facts = [fact for fact in given if isinstance(fact, Expr) and _variables(fact) & variables]
    return _upper(index, _REPLACEMENTS, tuple(facts[:_REPLACEMENTS]))


def _upper(index: Index, budget: int, given: tuple[Expr, ...]) -> float:
    if isinstance(index, int):
        return index
    best = index.constant + sum([f * _about(atom).interval[f > 0] for atom, f in index.terms])
    if not budget or (len(index.terms) == 1 and not given):
        return best
    memo, key = _memo(index), (index.terms, budget, given)
    if key not in memo:
        for divisor, cases, unused in _weakenings(index, given):
            worst = -math.inf
            for case in cases:
                worst = max(worst, _floor_div(_upper(case, budget - 1, unused), divisor))
                if worst >= best:
                    break
            best = min(best, worst)
        memo[key] = best - index.constant
    found: float = memo[key] + index.constant
    return found


def _weakenings(
    index: Expr, given: tuple[Expr, ...]
) -> Iterator[tuple[int, list[Index], tuple[Expr, ...]]]:
    """Each is a number, cases, and the facts left to use: `index` times the number is at most the
    largest of the cases."""
    known = [_about(atom).variables for atom, _ in index.terms]
    tied = [
        (_about(atom).depth, factor < 0, at)
        for at, (atom, factor) in enumerate(index.terms)
        if _about(atom).depth
        and (given or any(known[at] & other for other in known[:at] + known[at + 1 :]))
    ]
    for *_, at in sorted(tied, reverse=True):
        atom, factor = index.terms[at]
        rest = Expr(index.terms[:at] + index.terms[at + 1 :], index.constant)
        if found := list(_without(atom, factor, rest if rest.terms else rest.constant)):
            yield from ((number, cases, given) for number, cases in found)
            break
    factors = dict(index.terms)
    for at, fact in enumerate(given):
        for atom, factor in fact.terms:
            if factor * factors.get(atom, 0) < 0:
                cancelled = index * abs(factor) + fact * abs(factors[atom])
                yield abs(factor), [cancelled], given[:at] + given[at + 1 :]
                break


def _without(atom: Atom, factor: int, rest: Index) -> Iterator[tuple[int, list[Index]]]:
    """The weakenings of `rest + factor * atom` that replace `atom`."""
    if isinstance(atom, Value):
        if isinstance(limit := atom.facts.limits[factor > 0], Expr):
            yield 1, [rest + limit * factor]
        return
    assert isinstance(atom, Node)
    left, right = atom.left, atom.right
    if atom.kind == "min0" and factor > 0:
        yield from ((1, [rest]), (1, [rest + left * factor]))
    elif atom.kind in ("min0", "if_negative"):
        yield 1, [rest, rest + (left if atom.kind == "min0" else right) * factor]
    elif atom.kind != "mul" and lower(right) >= 0 and right != 0:
        if atom.kind == "div" and isinstance(right, int):
            yield right, [rest * right + (left if factor > 0 else left - right + 1) * factor]
        elif factor > 0 and lower(left) >= 0:
            yield 1, [rest + left * factor]
        if atom.kind == "mod" and factor > 0:
            yield 1, [rest + (right - 1) * factor]
        elif math.isfinite(end := atom.interval[factor > 0]):
            yield 1, [rest + int(end) * factor]


def _floor_div(a: float, b: float) -> float:
    if a in (math.inf, -math.inf):
        return a
    return -(a < 0) if b == math.inf else a // b


def _clamped(low: float, high: float) -> tuple[float, float]:
    return (
        -math.inf if low < -_WIDEST else min(low, _WIDEST),
        math.inf if high > _WIDEST else max(high, -_WIDEST),
    )
