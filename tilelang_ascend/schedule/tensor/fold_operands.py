"""Folds fills and broadcasts into the Vector ops that can take them as they go.

%b = vbrc %row; vsub ins(%x, %b)    =>    vsub ins(%x, %row) broadcast = [1]
%f = vbrc %two; vmul ins(%f, %x)    =>    vmul ins(%x, %two)
"""

from __future__ import annotations

from ...ir.attributes import Enum
from ...ir.builders.hivm import HivmBuilder, splat_value
from ...ir.core import Op, Value
from ...ir.elementwise import COMPARISONS, of_hivm
from ...ir.ops import RESHAPES
from ...ir.shapes import shape_of
from ...ir.simplify import simplify
from ..context import Context

_COMMUTES = {"add": "add", "mul": "mul", "max": "max", "min": "min", "eq": "eq", "ne": "ne"}
_COMMUTES |= {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_ARITHMETIC = ("add", "sub", "mul", "div", "max", "min")
_TAKE_A_SCALAR = (*_ARITHMETIC, *COMPARISONS, "shl", "shr", "mod", "select")


def fold_operands(function: Op, context: Context) -> None:
    for op in function.body.walk():
        entry = of_hivm(op)
        if op.name in RESHAPES:
            _skip_round_trip(op)
        elif entry and op.results:
            _fold(op, entry.name)
    simplify(function)


def _skip_round_trip(op: Op) -> None:
    source = op["src"]
    while (inner := source.defined_by(*RESHAPES)) and shape_of(source) != shape_of(op.result):
        source = inner["src"]
    if scalar := splat_value(source):
        op.replace_with(HivmBuilder.before(op).fill(scalar, shape_of(op.result)))
    elif source.type == op.result.type and shape_of(source) == shape_of(op.result):
        op.replace_with(source)


def _fold(op: Op, name: str) -> None:
    sources = list(op.group("src"))
    if name in _COMMUTES and splat_value(sources[0]):
        sources.reverse()
        if name in COMPARISONS:
            op.attrs["compare_mode"] = Enum("hivm.compare_mode", _COMMUTES[name])
    if name in _TAKE_A_SCALAR:
        sources[1:] = [splat_value(source) or source for source in sources[1:]]
    if name in _ARITHMETIC and not op.attrs.get("broadcast"):
        _fold_broadcast(op, sources)
    op.set_group("src", sources)


def _fold_broadcast(op: Op, sources: list[Value]) -> None:
    """Only one operand: the other must give the result its shape."""
    for at in (1, 0):
        spread = sources[at].defined_by("hivm.hir.vbrc")
        if spread and spread["src"].is_tensor and sources[1 - at].is_tensor:
            sources[at], op.attrs["broadcast"] = spread["src"], spread.attrs["broadcast_dims"]
            return
