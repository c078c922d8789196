"""The two ways to say no: what would not compile is refused, and what would misbehave is found."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ....errors import CompileError
from ....ir import tile
from ....ir.attributes import UNIT
from ....ir.index import Index, lower, upper
from ....ir.types import I1
from ....tracer.values import builder
from ..state import current

Condition = Sequence[Index]  # it holds if none of these is negative


def refuse(message: str, source: str) -> None:
    """Not while the memories of open buffers are still guesses: the kernel is traced again."""
    state = current()
    if state.facts.surveyed or not state.needs_survey:
        raise CompileError(f"{message} ({source})")


def equal(left: Index, right: Index) -> Condition:
    return left - right, right - left


def expect(message: str, source: str, *conditions: Condition) -> None:
    """A finding wherever the kernel gets here and none of `conditions` holds."""
    if any(all(lower(term) >= 0 for term in terms) for terms in conditions):
        return
    b = builder()
    tests = [
        functools.reduce(
            functools.partial(b.binary, "arith.andi"),
            [b.compare("sge", term, 0) for term in terms if lower(term) < 0],
        )
        for terms in conditions
        if all(upper(term) >= 0 for term in terms)
    ]
    holds = functools.reduce(
        functools.partial(b.binary, "arith.ori"), tests or [b.constant(False, I1)]
    )
    b.op("cf.assert", (), {"msg": f"{message} ({source})", tile.FINDING: UNIT}, condition=holds)


def shown(number: Index) -> str:
    """For a message: the number in brackets, if it is known by now."""
    return f" ({number:,})" if isinstance(number, int) else ""
