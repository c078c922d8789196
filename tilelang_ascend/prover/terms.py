"""Symbolic integers and claims about them, written as SMT-LIB.

An integer is a polynomial over atoms. An atom is a variable, or the result of what polynomials
cannot say, such as `min` or a quotient. Its `definition` can be met whatever the other atoms are,
so adding one to a query never rules a run out. Its interval only holds where the kernel computes
it, and settles the easy claims without the solver.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..ir.core import Op

LOCAL = "@"  # ends the name of what differs between blocks; a query on two blocks renames it
_MOST_MONOMIALS = 48


@dataclass(frozen=True)
class Claim:
    """`checks` are those of the arithmetic behind it, which is exact only if they hold."""

    text: str
    atoms: frozenset[Atom] = frozenset()
    checks: frozenset[Check] = frozenset()

    def __invert__(self) -> Claim:
        flipped = {"true": "false", "false": "true"}.get(self.text, f"(not {self.text})")
        flipped = self.text[5:-1] if self.text.startswith("(not ") else flipped
        return Claim(flipped, self.atoms, self.checks)

    def __and__(self, other: Claim) -> Claim:
        return all_of([self, other])

    def __or__(self, other: Claim) -> Claim:
        return any_of([self, other])

    @property
    def is_true(self) -> bool:
        return self.text == "true"

    @property
    def is_false(self) -> bool:
        return self.text == "false"


TRUE, FALSE = Claim("true"), Claim("false")
Path = tuple[Claim, ...]  # the conditions under which a place is reached, outermost first


def _joined(word: str, neutral: str, claims: Iterable[Claim]) -> Claim:
    claims = list(claims)
    checks = frozenset[Check]().union(*(claim.checks for claim in claims))
    texts = list(dict.fromkeys(claim.text for claim in claims if claim.text != neutral))
    if decisive := {"true", "false"}.intersection(texts):
        return Claim(decisive.pop(), checks=checks)
    text = f"({word} {' '.join(texts)})" if texts[1:] else texts[0] if texts else neutral
    return Claim(text, frozenset[Atom]().union(*(claim.atoms for claim in claims)), checks)


def all_of(claims: Iterable[Claim]) -> Claim:
    return _joined("and", "true", claims)


def any_of(claims: Iterable[Claim]) -> Claim:
    return _joined("or", "false", claims)


@dataclass(eq=False)
class Check:
    """That `op` neither overflows nor divides by zero, if it is reached by `path`.

    A check with no `claim` stands for those of an `earlier` iteration, which a loop carries.
    """

    op: Op
    path: Path
    claim: Claim = TRUE
    fault: str = ""
    earlier: list[tuple[frozenset[Check], Path]] = field(default_factory=list)


@dataclass(eq=False)
class Atom:
    """`doubt` says why a value of it may belong to no run. An atom with a `summary` is known by
    that first: it follows from the definition, and is easier for the solver."""

    serial: int
    name: str
    low: float = -math.inf
    high: float = math.inf
    sort: str = "Int"
    free: bool = False
    definition: Claim = TRUE
    summary: Claim | None = None
    doubt: str = ""

    @property
    def is_local(self) -> bool:
        return self.name.endswith(LOCAL)

    def facts(self, summaries: bool) -> list[Claim]:
        if self.summary is None:
            return [self.definition]
        return [self.summary] if summaries else [self.summary, self.definition]


def behind(atoms: Iterable[Atom], summaries: bool = False) -> list[Atom]:
    """`atoms`, and all that their definitions are made of, oldest first."""
    found = set(atoms)
    pending = list(found)
    while pending:
        atom = pending.pop()
        fresh = {other for fact in atom.facts(summaries) for other in fact.atoms} - found
        found |= fresh
        pending += fresh
    return sorted(found, key=lambda atom: atom.serial)


Monomial = tuple[Atom, ...]


def _times(a: float, b: float) -> float:
    return a * b if a and b else 0


def _literal(number: int) -> str:
    return str(number) if number >= 0 else f"(- {-number})"


@dataclass(frozen=True, eq=False)
class Num:
    """An integer with no limits: a factor for each product of atoms."""

    terms: dict[Monomial, int]
    checks: frozenset[Check] = frozenset()

    @staticmethod
    def of(value: Num | Atom | int) -> Num:
        if isinstance(value, Num):
            return value
        return Num({(value,): 1} if isinstance(value, Atom) else {(): value} if value else {})

    def checked(self, *more: frozenset[Check]) -> Num:
        return Num(self.terms, self.checks.union(*more))

    def __add__(self, other: Num | int) -> Num:
        other, terms = Num.of(other), dict(self.terms)
        for monomial, factor in other.terms.items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return Num({key: n for key, n in terms.items() if n}, self.checks | other.checks)

    def __mul__(self, other: Num | int) -> Num:
        other, terms = Num.of(other), dict[Monomial, int]()
        for (left, a), (right, b) in itertools.product(self.terms.items(), other.terms.items()):
            monomial = tuple(sorted(left + right, key=lambda atom: atom.serial))
            terms[monomial] = terms.get(monomial, 0) + a * b
        return Num({key: n for key, n in terms.items() if n}, self.checks | other.checks)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Num:
        return self * -1

    def __sub__(self, other: Num | int) -> Num:
        return self + -other

    def __rsub__(self, other: int) -> Num:
        return -self + other

    @property
    def constant(self) -> int | None:
        return self.terms.get((), 0) if self.terms.keys() <= {()} else None

    @cached_property
    def atoms(self) -> frozenset[Atom]:
        return frozenset(atom for monomial in self.terms for atom in monomial)

    @cached_property
    def interval(self) -> tuple[float, float]:
        low: float = 0
        high: float = 0
        for monomial, factor in self.terms.items():
            ends: list[float] = [factor]
            for atom in monomial:
                ends = [_times(a, b) for a in (min(ends), max(ends)) for b in (atom.low, atom.high)]
            low, high = low + min(ends), high + max(ends)
        return low, high

    @cached_property
    def text(self) -> str:
        parts = []
        for monomial in sorted(self.terms, key=lambda key: [atom.serial for atom in key]):
            factor = self.terms[monomial]
            words = [_literal(factor)][: factor != 1 or not monomial] + [a.name for a in monomial]
            parts.append(f"(* {' '.join(words)})" if words[1:] else words[0])
        return f"(+ {' '.join(parts)})" if parts[1:] else parts[0] if parts else "0"


def stated(relation: str, a: Num | int, b: Num | int) -> Claim:
    """The relation as it stands, even where intervals would settle it."""
    a, b = Num.of(a), Num.of(b)
    return Claim(f"({relation} {a.text} {b.text})", a.atoms | b.atoms, a.checks | b.checks)


def at_most(a: Num | int, b: Num | int) -> Claim:
    gap = Num.of(a) - b
    low, high = gap.interval
    if high <= 0 or low > 0:
        return Claim("true" if high <= 0 else "false", checks=gap.checks)
    return stated("<=", gap, 0)


def below(a: Num | int, b: Num | int) -> Claim:
    return at_most(Num.of(a) + 1, b)


def equal(a: Num | int, b: Num | int) -> Claim:
    gap = Num.of(a) - b
    low, high = gap.interval
    if low == high == 0 or low > 0 or high < 0:
        return Claim("true" if low == high == 0 else "false", checks=gap.checks)
    return stated("=", gap, 0)


def within(a: Num | int, start: Num | int, stop: Num | int) -> Claim:
    return at_most(start, a) & below(a, stop)


def ranging(atom: Atom) -> Claim:
    """That a free atom lies in its interval."""
    ends = ((">=", atom.low), ("<=", atom.high))
    return all_of(stated(sign, Num.of(atom), int(end)) for sign, end in ends if math.isfinite(end))


class Terms:
    """Makes atoms. Equal operations give the same one, on the Cube as on the Vector cores."""

    def __init__(self) -> None:
        self._serials = itertools.count()
        self._known: dict[Any, Atom] = {}

    def atom(self, local: bool = True, **facts: Any) -> Atom:
        serial = next(self._serials)
        return Atom(serial, f"v{serial}{LOCAL * local}", **facts)

    def variable(self, low: float, high: float, local: bool = True, doubt: str = "") -> Atom:
        atom = self.atom(local, low=low, high=high, free=True, doubt=doubt)
        atom.definition = ranging(atom)
        return atom

    def unknown_claim(self, doubt: str, local: bool = True) -> Claim:
        atom = self.atom(local, sort="Bool", free=True, doubt=doubt)
        return Claim(atom.name, frozenset([atom]))

    def derived(self, key: Any, parts: Iterable[Num | Claim], **facts: Any) -> tuple[Atom, bool]:
        """The atom for an operation on `parts`, and whether it still needs its definition."""
        parts = list(parts)
        key = (key, *(part.text for part in parts))
        if new := key not in self._known:
            local = any(atom.is_local for part in parts for atom in part.atoms)
            self._known[key] = self.atom(local, **facts)
        return self._known[key], new

    def named(self, claim: Claim) -> Claim:
        """A short name for a claim that others are built on."""
        if not claim.text.startswith("("):
            return claim
        atom, new = self.derived("claim", [claim], sort="Bool")
        if new:
            atom.definition = Claim(f"(= {atom.name} {claim.text})", claim.atoms)
        return Claim(atom.name, frozenset([atom]), claim.checks)

    def one_trip_earlier(self, claim: Claim, trip: Atom, since: int) -> Claim:
        """`claim` of the iteration before `trip`, in a loop whose variables are after `since`."""

        def varies(atom: Atom) -> bool:
            return any(x is trip or (x.free and x.serial > since) for x in behind([atom]))

        copies = {
            atom: self.atom(sort=atom.sort, free=atom.free and atom is not trip, doubt=atom.doubt)
            for atom in behind(claim.atoms | {trip})
            if varies(atom)
        }
        names = {atom.name: copy.name for atom, copy in copies.items()}

        def copied(old: Claim) -> Claim:
            text = re.sub(rf"v\d+{LOCAL}", lambda name: names.get(name[0], name[0]), old.text)
            return Claim(text, frozenset(copies.get(atom, atom) for atom in old.atoms))

        for atom, copy in copies.items():
            copy.definition = copied(atom.definition)
        copies[trip].definition = stated("=", Num.of(copies[trip]), Num.of(trip) - 1)
        return copied(claim)

    def small(self, number: Num) -> Num:
        """Products of long sums would grow without end, so a long one gets a name."""
        long = len(number.terms) > _MOST_MONOMIALS or any(len(key) > 8 for key in number.terms)
        if not long:
            return number
        low, high = number.interval
        atom, new = self.derived("sum", [number], low=low, high=high)
        if new:
            atom.definition = stated("=", Num.of(atom), number)
        return Num.of(atom).checked(number.checks)

    def choose(
        self, test: Claim, a: Num, b: Num, interval: tuple[float, float] | None = None
    ) -> Num:
        if test.is_true or test.is_false or a.terms == b.terms:
            return (b if test.is_false else a).checked(test.checks, a.checks, b.checks)
        ends = a.interval + b.interval
        low, high = interval or (min(ends), max(ends))
        atom, new = self.derived("choice", [test, a, b], low=low, high=high)
        if new:
            text = f"(= {atom.name} (ite {test.text} {a.text} {b.text}))"
            atom.definition = Claim(text, test.atoms | a.atoms | b.atoms)
        return Num.of(atom).checked(test.checks, a.checks, b.checks)

    def minimum(self, a: Num, b: Num) -> Num:
        (low, high), (least, most) = a.interval, b.interval
        if at_most(b, a).is_true:
            return b.checked(a.checks)
        return self.choose(at_most(a, b), a, b, (min(low, least), min(high, most)))

    def maximum(self, a: Num, b: Num) -> Num:
        return -self.minimum(-a, -b)

    def divide(self, a: Num, b: Num) -> tuple[Num, Num]:
        """Python's `divmod`. Both are unknown where `b` is 0."""
        checks, divisor = a.checks | b.checks, b.constant
        if divisor and all(factor % divisor == 0 for key, factor in a.terms.items() if key):
            whole = {key: n // divisor for key, n in a.terms.items() if n // divisor}
            return Num(whole, checks), Num.of(a.terms.get((), 0) % divisor).checked(checks)
        (low, high), (least, most) = a.interval, b.interval
        widest = max(abs(low), abs(high))
        ends = [-widest, widest]
        if least >= 0 and math.isfinite(widest) and math.isfinite(most):
            ends = [x // max(y, 1) for x in (low, high) for y in (least, most)]
        quotient, new = self.derived("quotient", [a, b], low=min(ends), high=max(ends))
        rest, _ = self.derived("rest", [a, b], low=min(least + 1, 0), high=max(most - 1, 0))
        q, r = Num.of(quotient), Num.of(rest)
        if new:
            exact = stated("=", q * b + r, a)
            up = all_of([exact, stated(">=", r, 0), stated("<", r, b)])
            down = all_of([exact, stated("<=", r, 0), stated(">", r, b)])
            cases = (stated("<=", b, 0) | up) & (stated(">=", b, 0) | down)
            quotient.definition = cases if not divisor else up if divisor > 0 else down
            rest.definition = Claim("true", frozenset([quotient]))
            if not divisor and not quotient.is_local:  # seldom needed, and slow to reason with
                quotient.summary = TRUE
        return q.checked(checks), r.checked(checks)
