"""Rewrites what the Vector unit can do in a few of PTO's instructions, beyond `library_forms`.

vcast %mask -> f32    =>    vsel %mask, 1.0, 0.0
"""

from __future__ import annotations

from ...ir.builders.hivm import HivmBuilder
from ...ir.core import Op, Value
from ...ir.elementwise import of_hivm
from ...ir.shapes import shape_of
from ...ir.simplify import simplify
from ...ir.types import I1, I16, I32
from ..context import Context


def pto_forms(function: Op, context: Context) -> None:
    for op in function.body.walk():
        if op.results and (found := _rewritten(HivmBuilder.before(op), op)):
            op.replace_with(found)
    simplify(function)


def _rewritten(b: HivmBuilder, op: Op) -> Value | None:
    if (entry := of_hivm(op)) and entry.name == "xor":
        x, y = op.group("src")
        return b.apply("and", b.apply("or", x, y), b.apply("not", b.apply("and", x, y)))
    if op.name != "hivm.hir.vcast":
        return None
    value, to = op["src"], op.result.element
    if value.element is I1:
        return b.apply(
            "select", value, *(b.fill(b.constant(n, to), shape_of(value)) for n in (1, 0))
        )
    if (value.element, to) == (I32, I16) and op.case("round_mode") == "truncwithoverflow":
        # The instruction saturates, so wrap beforehand.
        count = b.constant(16, I32)
        for name in ("vshl", "vshr"):
            value = b.into_new(f"hivm.hir.{name}", [value, count], shape_of(value), I32)
        return b.vcast(value, I16)
    return None
