"""Finds where scores are sure to be masked, so that a walk can leave those tiles out."""

from __future__ import annotations

import math

from ....ir.types import I1
from ..nest import Form, Term, combine
from .chains import label_of, number_of, uncast

# For each comparison `a ? b`: the sign of `a - b`, and what to add, so that it holds from 0 up.
_ORDERS = {"ge": (1, 0), "gt": (1, -1), "le": (-1, 0), "lt": (-1, -1)}
_NEGATED = {"ge": "lt", "gt": "le", "le": "gt", "lt": "ge"}


def visible_where(scores: Term) -> list[Form]:
    """Forms that are all at least 0 wherever `scores` is not minus infinity."""
    scores = uncast(scores)
    name, inputs = label_of(scores), scores.inputs
    if name == "select":
        for at, holds in ((2, True), (1, False)):
            if number_of(inputs[at]) == -math.inf:
                return _implied(inputs[0], holds) + visible_where(inputs[3 - at])
    if name == "add":
        return visible_where(inputs[0]) + visible_where(inputs[1])
    if name in ("mul", "div") and (number_of(inputs[1]) or 0) > 0:
        return visible_where(inputs[0])
    return []


def _implied(term: Term, holds: bool) -> list[Form]:
    """Forms that are at least 0 wherever `term` is not zero if `holds`, or else is zero."""
    name, inputs = label_of(term), term.inputs
    if name == "not" and term.node.element is I1:
        return _implied(inputs[0], not holds)
    if name == "cast" and inputs[0].node.element is I1:
        return _implied(inputs[0], holds)
    if name == ("and" if holds else "or"):
        return [form for source in inputs for form in _implied(source, holds)]
    if name in ("eq", "ne") and number_of(inputs[1]) == 0:
        return _implied(inputs[0], holds == (name == "ne"))
    if name == "select" and number_of(inputs[1]) and number_of(inputs[2]) == 0:
        return _implied(inputs[0], holds)
    if name in _ORDERS and (left := _form(inputs[0])) and (right := _form(inputs[1])):
        sign, constant = _ORDERS[name if holds else _NEGATED[name]]
        return [combine(constant, [(left, sign), (right, -sign)])]
    return []


def _form(term: Term) -> Form | None:
    """An integer that is a sum of positions and constants."""
    if term.node.element.is_float or term.node.element.bits < 32:
        return None
    if term.kind == "iota":
        return term.form
    if (number := number_of(term)) is not None:
        return Form(int(number))
    signs = {"add": (1, 1), "sub": (1, -1), "cast": (1,)}.get(label_of(term), ())
    parts = [(form, sign) for x, sign in zip(term.inputs, signs) if (form := _form(x))]
    return combine(0, parts) if signs and len(parts) == len(signs) else None
