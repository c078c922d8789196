"""The chips have no float64, so values of that type inside a function are kept in float32."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...errors import Location
from ...ir.attributes import Number
from ...ir.core import Op
from ...ir.types import F32, F64, Shaped


def narrow_doubles(module: Op, entries: list[Op]) -> Location | None:
    """Gives the first op that computes in f64. What `entries` take or give keeps its type."""
    outer = {v for f in entries for v in (*f.body.args, *f.body.terminator.operands)}
    first = None
    for op in module.walk():
        for value in (*op.results, *(arg for block in op.blocks for arg in block.args)):
            shaped = isinstance(value.type, Shaped)
            if value in outer or (value.element if shaped else value.type) is not F64:
                continue
            value.type = replace(value.shaped, element=F32) if shaped else F32
            first = first or (None if op.name == "arith.constant" else op.loc)
            if isinstance(number := op.attrs.get("value"), Number):
                with np.errstate(over="ignore"):
                    op.attrs["value"] = Number(float(np.float32(number.value)), F32)
    for op in module.find("arith.extf", "arith.truncf"):
        if op["src"].type == op.result.type:
            op.replace_with(op["src"])
    return first
