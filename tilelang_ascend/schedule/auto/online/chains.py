"""Finds chained reductions, first roughly in the graph and then exactly in a nest."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from ....ir.index import constant_of
from ..graph import COSTLY, Node
from ..nest import Chain, Loop, Nest, Term, beneath, cube_loops

_EXPONENTIALS = {"exp": 1.0, "exp2": math.log(2)}
_WIDEST = 512  # columns of a chained product, which one tile must hold
Factors = list[tuple[str, Term]]  # "mul" or "div", and by what


class NoChain(Exception):
    """The terms have not the form that can be rescaled."""


def _cone(node: Node, is_stored: Callable[[Node], object]) -> list[Node]:
    """What `node` is computed from, as far back as the first costly nodes."""
    nodes, seen = [node], {node}
    for each in nodes:
        if each.kind not in COSTLY and not is_stored(each):
            nodes += [source for source in dict.fromkeys(each.inputs) if source not in seen]
            seen.update(each.inputs)
    return [each for each in nodes if not is_stored(each)]


def peaks_of(operand: Node, is_stored: Callable[[Node], object] = lambda _: False) -> list[Node]:
    """The maxima that exponentials in `operand` depend on."""
    powers = [node for node in _cone(operand, is_stored) if node.label in _EXPONENTIALS]
    found = (node for power in powers for node in _cone(power, is_stored))
    return [node for node in found if node.kind == "reduce" and node.detail[0] == "max"]


def links_of_chains(costly: list[Node]) -> set[Node]:
    """The products and reductions that may only be judged together with the product they feed."""
    cones = {node: _cone(node.inputs[0], lambda _: False) for node in costly}
    ends = [node for node in costly if node.kind == "matmul" and peaks_of(node.inputs[0])]
    peaks = {peak for end in ends for peak in peaks_of(end.inputs[0])}
    sums = [node for node in costly if node.kind == "reduce" and peaks.intersection(cones[node])]
    return {*sums, *(node for end in ends for node in cones[end] if node.kind in COSTLY)}


def number_of(term: Term) -> float | None:
    """The value of a constant."""
    term = uncast(term)
    return constant_of(term.node.detail[0]) if term.kind == "scalar" and not term.inputs else None


def label_of(term: Term) -> str:
    return term.node.label if term.kind == "map" else ""


def uncast(term: Term) -> Term:
    """Under conversions between floats."""
    while label_of(term) == "cast" and _is_float(term) and _is_float(term.inputs[0]):
        if term.node.element is term.inputs[0].node.element:  # it rounds to whole numbers
            break
        term = term.inputs[0]
    return term


def _is_float(term: Term) -> bool:
    return term.node.element.is_float


def _is_free(term: Term) -> bool:
    """Whether it needs no reduction."""
    return not any(each.kind == "reduce" for each in beneath(term))


def factored(term: Term, loop: Loop) -> tuple[Term, Factors, Term, float]:
    """Write `term` as `core`, times factors that are the same all along `loop`.

    Gives `core`, the factors, and the `peak` and `rate` such that `core` is proportional to
    `exp(-rate * peak)` and needs no other reduction.
    """
    name, inputs = label_of(term), term.inputs
    if name in _EXPONENTIALS:
        return term, [], *_exponent(inputs[0], _EXPONENTIALS[name], loop)
    for at in {"mul": (0, 1), "div": (0,), "select": (1, 2), "cast": (0,)}.get(name, ()):
        others = inputs[:at] + inputs[at + 1 :]
        if _is_free(inputs[at]) or loop not in inputs[at].loops:
            continue
        if name == "select" and number_of(others[1]) != 0:
            continue
        if name == "cast" and uncast(term) is term:
            continue
        core, factors, peak, rate = factored(inputs[at], loop)
        if all(map(_is_free, others)):
            same = core is inputs[at]
            core = term if same else replace(term, inputs=[*others[:at], core, *others[at:]])
            return core, factors, peak, rate
        if name in ("mul", "div") and loop not in others[0].loops:
            return core, [*factors, (name, others[0])], peak, rate
    raise NoChain


def _exponent(term: Term, rate: float, loop: Loop) -> tuple[Term, float]:
    """For a positive multiple of `x - max(x)`: the maximum, and the multiple."""
    term = uncast(term)
    name, inputs = label_of(term), term.inputs
    if name == "sub":
        scores, peak = map(uncast, inputs)
        is_peak = peak.kind == "reduce" and peak.node.detail[0] == "max" and peak.over == (loop,)
        if is_peak and uncast(peak.inputs[0]) is scores and _is_free(scores):
            return peak, rate
    for at in {"mul": (0, 1), "div": (0,)}.get(name, ()):
        if (factor := number_of(inputs[1 - at])) and factor > 0:
            return _exponent(inputs[at], rate * (factor if name == "mul" else 1 / factor), loop)
    raise NoChain


def chained(product: Term, weights: Node) -> Term:
    """`product`, with the factors of its left operand applied to its result instead."""
    if len(product.over) != 1 or not _is_float(product):
        raise NoChain
    core, factors, peak, rate = factored(product.inputs[0], product.over[0])
    if peak.chain or not {*core.loops} - {*product.over} <= {*peak.loops}:
        raise NoChain
    product.inputs[0] = core
    product.chain = peak.chain = Chain(peak, rate, product, weights)
    result = product
    for name, factor in factors:
        result = Term("scaled", product.node, product.loops, [result, factor], detail=name)
    return result


def complete(nest: Nest, chain: Chain) -> None:
    """Take in the sums along the chain's loop, and check that one walk of Cube tiles will do."""
    (loop,), (row, column, _) = chain.product.over, cube_loops(chain.product)
    for term in nest.find("reduce", "scan"):
        if loop in term.over and term is not chain.peak:
            core, _, peak, rate = factored(term.inputs[0], loop)
            plain = core is term.inputs[0] and term.node.detail[0] == "add"
            alike = (peak, rate, term.over) == (chain.peak, chain.rate, (loop,))
            if not plain or not alike or {*term.loops} != {*peak.loops}:
                raise NoChain
            term.chain = chain
            chain.sums.append(term)
    if len(chain.product.columns) > 1 or (column and column.most > _WIDEST) or loop in nest.loops:
        raise NoChain
    if any(cube_loops(product)[:2] != (row, loop) for product in chain.scores):
        raise NoChain
