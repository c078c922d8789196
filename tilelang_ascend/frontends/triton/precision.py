"""Where and how a Triton kernel rounds.

Chains of bfloat16 operations are computed in float32: the Vector unit has no bfloat16 arithmetic,
and libdevice's expansions only pass their own tests if they are not rounded at each step. A cast
that the author wrote still rounds.

    %b = mulf %a, %a : bf16; %c = log %b    =>    %c = truncf (log (mulf (extf %a), (extf %a)))
"""

from __future__ import annotations

from dataclasses import replace

from ...errors import CompileError
from ...ir.builders.base import Builder
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.dialects.arith import CASTS
from ...ir.types import BF16, F32

_MOVES_ONLY = ("arith.constant", "arith.select", *CASTS.split())


def honour_cast_modes(function: Op) -> None:
    """Triton-Ascend asks for saturation by a hint on the cast's result."""
    for mark in function.find("annotation.mark"):
        if "bitwise_mask" in mark.attrs:
            raise CompileError("the hint `bitwise_mask` is not supported", mark.loc)
        cast = mark["src"].defined_by("arith.trunci")
        if cast and mark.attrs.get("overflow_mode") == "saturate":
            b, x, limit = (
                TensorBuilder.before(cast),
                cast["src"],
                2 ** (cast.result.element.bits - 1),
            )
            x = b.apply("max", b.apply("min", x, b.like(limit - 1, x)), b.like(-limit, x))
            cast.set_operands([x])


def widen_bfloat16(function: Op) -> None:
    unrounded: dict[Value, Value] = {}
    for op in function.body.walk():
        narrow = [x for x in op.operands if x.is_tensor and x.element is BF16]
        if not narrow or not op.name.startswith(("arith.", "math.")):
            continue
        if op.name == "arith.extf" and op["src"] in unrounded and op.result.element is F32:
            op.replace_with(unrounded[op["src"]])
        elif op.name not in _MOVES_ONLY or (
            op.name == "arith.select" and unrounded.keys() & narrow
        ):
            _widen(op, narrow, unrounded)


def _widen(op: Op, narrow: list[Value], unrounded: dict[Value, Value]) -> None:
    b = Builder.before(op)
    wide = {
        x: unrounded.get(x) or b.convert("arith.extf", x, replace(x.shaped, element=F32))
        for x in narrow
    }
    result = b.insert(op.clone(wide)).result
    if result.element is BF16:
        result.type = replace(result.shaped, element=F32)
        rounded = b.convert("arith.truncf", result, op.result.type)
        unrounded[rounded], result = result, rounded
    op.replace_with(result)
