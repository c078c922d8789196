"""What the branches around a place say about its integers."""

from __future__ import annotations

from ..core import Block, Value
from ..dialects.arith import INTEGER_PREDICATES
from ..types import I1
from .algebra import Index, Variable, lower, substitute
from .reading import READERS, constant_of, expr_of

_DEEPEST = 8  # ops that are followed back
_PLAIN = ("arith.addi", "arith.subi", "arith.muli", "arith.minsi", "arith.maxsi", "arith.extsi")
_OPPOSITES = {"eq": "ne", "ne": "eq", "slt": "sge", "sge": "slt", "sle": "sgt", "sgt": "sle"}


def without_wrapping(index: Index) -> Index:
    """`index`, if the 32- and 64-bit arithmetic that `expr_of` leaves opaque does not wrap."""
    known: dict[Value, Index | None] = {}

    def plain(atom: Variable, depth: int) -> Index | None:
        op = atom.op if isinstance(atom, Value) else None
        if op is None or op.result.element.bits < 32 or not depth:
            return None
        narrowed = op.name in ("arith.index_cast", "arith.trunci") and not op.attrs
        if not (narrowed or op.name in _PLAIN) or op.operands[0].type is I1:
            return None
        if op.result not in known:
            parts = [substitute(expr_of(v), lambda x: plain(x, depth - 1)) for v in op.operands]
            known[op.result] = READERS[op.name](*parts)
        return known[op.result]

    return substitute(index, lambda atom: plain(atom, _DEEPEST))


def known_in(block: Block) -> list[Index]:
    """Forms that are not negative whenever `block` runs."""
    found: list[Index] = []
    while op := block.parent:
        if op.name == "scf.if":
            found += _implied(op["condition"], block is op.body, _DEEPEST)
        if op.parent is None:
            break
        block = op.parent
    return found


def _implied(condition: Value, holds: bool, depth: int) -> list[Index]:
    op = condition.op
    if op is None or not depth:
        return []
    if op.name == "arith.cmpi" and op["left"].type is not I1:
        predicate = INTEGER_PREDICATES[op.attrs["predicate"]]
        gap = expr_of(op["left"]) - expr_of(op["right"])
        if predicate not in _OPPOSITES:
            return []
        return {
            "eq": [gap, -gap],
            "ne": [gap - 1] if lower(gap) >= 0 else [],
            "slt": [-gap - 1],
            "sle": [-gap],
            "sgt": [gap - 1],
            "sge": [gap],
        }[predicate if holds else _OPPOSITES[predicate]]
    if op.name == ("arith.andi" if holds else "arith.ori"):
        return [fact for side in op.operands for fact in _implied(side, holds, depth - 1)]
    if op.name == "arith.xori" and (flips := constant_of(op["right"])) is not None:
        return _implied(op["left"], holds != bool(flips), depth - 1)
    if op.name == "scf.if":  # as `and`, `or` and `continue` leave it
        sides = [side.terminator.operands[op.results.index(condition)] for side in op.blocks]
        known = [at == 0 if x is op["condition"] else constant_of(x) for at, x in enumerate(sides)]
        possible = [at for at, truth in enumerate(known) if truth != (not holds)]
        if len(possible) == 1:
            taken = _implied(op["condition"], possible == [0], depth - 1)
            return taken + _implied(sides[possible[0]], holds, depth - 1)
    return []
