"""Splits an address into coordinates, so that claims about it need no products of sizes.

With open sizes, `(8 * b + i) * cols + j < rows * cols` is hard for a solver. It follows from
`8 * b + i < rows` and `0 <= j < cols`, which are easy. Two such addresses are equal only if their
coordinates are. The split is a guess: it counts only once each coordinate is proved in its range.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from .terms import Monomial, Num

Radix = tuple[Monomial, int]


def _over(monomial: Monomial, part: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in part:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def radices(total: Num, addresses: Sequence[Num], sizes: frozenset[object]) -> list[Radix]:
    """Products of `sizes` by which the addresses step, the largest first. Each divides the last."""
    seen = Counter(
        part
        for address in addresses
        for monomial in address.terms
        if (part := tuple(atom for atom in monomial if atom in sizes)) and part != monomial
    )
    chain: list[Radix] = []
    for part in sorted(seen, key=lambda part: (-len(part), -seen[part])):
        outer = [chain[-1][0]] if chain else list(total.terms)
        if all(_over(monomial, part) is not None for monomial in outer):
            factors = [
                factor
                for number in (total, *addresses)
                for monomial, factor in number.terms.items()
                if _over(monomial, part) is not None
            ]
            chain.append((part, math.gcd(*factors)))
    return chain


def _divided(number: Num, radix: Radix) -> tuple[Num, Num]:
    whole, rest = {}, {}
    for monomial, factor in number.terms.items():
        left = _over(monomial, radix[0])
        if left is None or factor % radix[1]:
            rest[monomial] = factor
        else:
            whole[left] = factor // radix[1]
    return Num(whole), Num(rest)


def coordinates(address: Num, total: Num, chain: Sequence[Radix]) -> list[tuple[Num, Num]] | None:
    """Each with its extent. If all are within those, `address` is within `total`."""
    found = []
    for radix in chain:
        extent, left_over = _divided(total, radix)
        if left_over.terms:
            return None
        position, address = _divided(address, radix)
        found.append((position, extent))
        total = Num({radix[0]: radix[1]})
    return [*found, (address, total)]
