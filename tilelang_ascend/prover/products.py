"""Makes a script linear: each product of variables becomes a variable, with what is true of it.

Such a script allows more than the real one, so if it has no model, the real one has none. A solver
decides it quickly and surely, where on products it may wander. The lemma that does most is that a
step in one factor moves a product by the others: `x < y` and `n >= 0` give `x * n + n <= y * n`.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

Product = tuple[str, ...]

_PRODUCT = re.compile(r"\(\* (\d+ |\(- \d+\) )?(v\w+@?(?: v\w+@?)+)\)")
_MOST_PRODUCTS = 60  # lemmas are made for each pair


def _name(factors: Product) -> str:
    return ".".join(factors)


def linearised(script: str) -> str | None:
    """`None` if `script` is linear as it is."""
    products: dict[Product, None] = {}

    def replaced(match: re.Match[str]) -> str:
        factors = tuple(match[2].split())
        products[factors] = None
        return f"(* {match[1]}{_name(factors)})" if match[1] else _name(factors)

    body = _PRODUCT.sub(replaced, script)
    if not products:
        return None
    pairs = itertools.combinations(list(products)[:_MOST_PRODUCTS], 2)
    lemmas = [lemma for pair in pairs for lemma in _orders(*pair)]
    pending = list(products)
    for factors in pending:
        lemmas += _signs(factors)
        shorter = [rest for _, rest in _splits(factors) if rest[1:] and rest not in pending]
        pending += dict.fromkeys(shorter)
    declared = "".join(f"(declare-const {_name(factors)} Int)" for factors in pending)
    return declared + body + "".join(f"(assert {lemma})" for lemma in lemmas)


def _splits(factors: Product) -> list[tuple[str, Product]]:
    return [(factor, factors[:at] + factors[at + 1 :]) for at, factor in enumerate(factors)]


def _signs(factors: Product) -> Iterator[str]:
    whole = _name(factors)
    for factor, others in _splits(factors):
        rest = _name(others)
        yield f"(=> (= {factor} 0) (= {whole} 0))"
        yield f"(=> (= {factor} 1) (= {whole} {rest}))"
        yield f"(=> (and (>= {factor} 1) (>= {rest} 0)) (>= {whole} {rest}))"


def _orders(first: Product, second: Product) -> Iterator[str]:
    """For products that agree in all factors but one, or would if two blocks' copies did."""
    for (x, rest), (y, others) in itertools.product(_splits(first), _splits(second)):
        if [name.rstrip("ab") for name in rest] == [name.rstrip("ab") for name in others]:
            same = " ".join(f"(= {a} {b})" for a, b in zip(rest, others))
            a, b, step = _name(first), _name(second), _name(rest)
            yield f"(=> (and {same} (= {x} {y})) (= {a} {b}))"
            yield f"(=> (and {same} (>= {step} 0) (< {x} {y})) (<= (+ {a} {step}) {b}))"
            yield f"(=> (and {same} (>= {step} 0) (< {y} {x})) (<= (+ {b} {step}) {a}))"
