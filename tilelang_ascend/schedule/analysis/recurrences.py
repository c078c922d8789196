"""Finds how the results of parts of a loop can be combined into that of the whole loop.

A carried tile can be a plain sum, maximum or minimum of terms that depend on nothing carried. Or it
can be a sum of exponentials that is kept relative to a carried maximum, as in an online softmax:

    new = max(peak, ...);  total = total * exp(peak - new) + sum(exp(x - new))
"""

from __future__ import annotations

from dataclasses import dataclass

from ...ir.core import Op, Value
from ...ir.elementwise import BY_HFUSION
from ...ir.index import constant_of
from ...ir.ops import RESHAPES
from ...ir.shapes import shape_of
from ..tensor.convert_to_hivm import combiner_of

_Rate = list[tuple[str, float | None]]  # the ops from a difference to its exponential


class NotAssociative(Exception):
    """Says what about a loop keeps it from being divided."""


@dataclass(frozen=True)
class Recurrence:
    """A rescaled sum is multiplied by `decay`, which is computed from the carried maximum at the
    position `peak`, and from `shift`: its new value, or that value kept from being infinite."""

    combiner: str
    peak: int | None = None
    decay: Value | None = None
    shift: Value | None = None


def recurrences(loop: Op) -> list[Recurrence]:
    body = _Body(loop)
    return [body.recurrence(*pair) for pair in zip(body.carried, body.yielded)]


def _parts(value: Value) -> tuple[str, tuple[Value, ...]]:
    """The name and operands of the elementwise op that makes `value`, if one does."""
    op = value.op
    entry = op and BY_HFUSION.get(f"{op.name.partition('.')[0]}.{op.case('fun')}")
    return (entry.name, op.group("src")) if op and entry else ("", ())


def _both_ways(value: Value, name: str) -> list[tuple[Value, ...]]:
    found, operands = _parts(value)
    return [operands, operands[::-1]] if found == name else []


def _number(value: Value) -> float | None:
    fill = value.defined_by("linalg.fill")
    return constant_of(fill["src"]) if fill else None


def _by_row(value: Value) -> Value:
    """Under reshapes and broadcasts that leave each row's number in its row."""
    while op := value.defined_by(*RESHAPES, "linalg.broadcast"):
        old, new = ([size for size in shape_of(v) if size != 1] for v in (op["src"], value))
        added = op.attrs.get("dimensions")
        if not (min(added) >= op["src"].shaped.rank if added else old == new):
            break
        value = op["src"]
    return value


class _Body:
    def __init__(self, loop: Op) -> None:
        self.carried, self.yielded = loop.body.args[1:], list(loop.body.terminator.operands)
        self.dependent = set(self.carried)
        for op in loop.body.ops:
            if any(value in self.dependent for inner in op.walk() for value in inner.operands):
                self.dependent.update(op.results)

    def recurrence(self, old: Value, new: Value) -> Recurrence:
        if not old.is_tensor:
            raise NotAssociative("it carries a scalar")
        for combiner in ("add", "max", "min"):
            if self._folds(old, new, combiner):
                return Recurrence(combiner)
        for kept, term in _both_ways(new, "add"):
            for total, decay in _both_ways(kept, "mul"):
                if total is old and (found := self._rescaled(decay, term)):
                    return found
        raise NotAssociative("it carries a tile that is no sum, maximum or minimum")

    def _folds(self, old: Value, new: Value, combiner: str) -> bool:
        return any(
            term not in self.dependent and (rest is old or self._folds(old, rest, combiner))
            for rest, term in _both_ways(new, combiner)
        )

    def _rescaled(self, decay: Value, term: Value) -> Recurrence | None:
        difference, rate = _exponent(_by_row(decay))
        name, operands = _parts(difference)
        if name != "sub" or not rate:
            return None
        old, shift = map(_by_row, operands)
        if old not in self.carried or sum(size != 1 for size in shape_of(old)) > 1:
            return None
        peak = self.carried.index(old)
        new = self.yielded[peak]
        floored = any(a is new and _number(b) is not None for a, b in _both_ways(shift, "max"))
        if (shift is new or floored) and self._folds(old, new, "max"):
            return (
                Recurrence("add", peak, decay, shift) if self._scales(term, shift, rate) else None
            )
        return None

    def _scales(self, term: Value, shift: Value, rate: _Rate) -> bool:
        """Whether each row of `term` is proportional to the exponential of its `-shift`."""
        op, (difference, own_rate) = _by_row(term).op, _exponent(term)
        if own_rate:
            name, operands = _parts(difference)
            alike = name == "sub" and own_rate == rate and operands[0] not in self.dependent
            return alike and _by_row(operands[1]) is shift
        if op is None:
            return False
        sources = op.group("src")
        varying = [source for source in sources if source in self.dependent]
        if op.name == "linalg.reduce":
            along = op.attrs["dimensions"] == (sources[0].shaped.rank - 1,)
            linear = along and combiner_of(op.body) == "add" and _number(op["dst"]) == 0
        elif op.name == "linalg.matmul":
            linear = varying == [sources[0]] and _number(op["dst"]) == 0
        elif op.name == "hfusion.select":
            linear = sources[0] not in varying and 0 in map(_number, sources[1:])
        else:
            is_cast = op.name == "hfusion.cast" and op.result.element.is_float
            rounds = is_cast and sources[0].element is op.result.element  # to whole numbers
            linear = _parts(op.result)[0] == "mul" or (is_cast and not rounds)
        return linear and len(varying) == 1 and self._scales(varying[0], shift, rate)


def _exponent(value: Value) -> tuple[Value, _Rate]:
    """For the exponential of a multiple of `x`: `x`, and how it gets there."""
    name, operands = _parts(value)
    if name not in ("exp", "exp2"):
        return value, []
    rate: _Rate = [(name, None)]
    for inner, factor in _both_ways(operands[0], "mul"):
        if (_number(factor) or 0) > 0:
            return inner, [*rate, ("mul", _number(factor))]
    return operands[0], rate
