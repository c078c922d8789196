"""The one table that links an elementwise op's names in HFusion, HIVM and scalar code."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import numerics


@dataclass(frozen=True)
class Elementwise:
    """`hfusion` is `dialect.function`. With no `hivm` op, HIVM calls a library routine by name."""

    name: str
    arity: int
    hfusion: str | None
    hivm: str | None
    on_floats: str | None
    on_integers: str | None
    compute: Callable[..., Any]


COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")

_ROWS: list[tuple[Any, ...]] = [
    ("add", 2, "linalg.add", "vadd", "arith.addf", "arith.addi", np.add),
    ("sub", 2, "linalg.sub", "vsub", "arith.subf", "arith.subi", np.subtract),
    ("mul", 2, "linalg.mul", "vmul", "arith.mulf", "arith.muli", np.multiply),
    ("div", 2, "linalg.div", "vdiv", "arith.divf", "arith.divsi", numerics.divide),
    ("mod", 2, "hfusion.mod", "vmod", "arith.remf", "arith.remsi", np.fmod),
    ("max", 2, "linalg.max_signed", "vmax", "arith.maximumf", "arith.maxsi", np.maximum),
    ("min", 2, "linalg.min_signed", "vmin", "arith.minimumf", "arith.minsi", np.minimum),
    ("and", 2, "hfusion.vand", "vand", None, "arith.andi", np.bitwise_and),
    ("or", 2, "hfusion.vor", "vor", None, "arith.ori", np.bitwise_or),
    ("xor", 2, "hfusion.vxor", "vxor", None, "arith.xori", np.bitwise_xor),
    ("shl", 2, "hfusion.shli", "vshl", None, "arith.shli", np.left_shift),
    ("shr", 2, "hfusion.shrsi", "vshr", None, "arith.shrsi", np.right_shift),
    ("powi", 2, "hfusion.powi", "vpow", None, "math.ipowi", numerics.power),
    ("pow", 2, "hfusion.powf", None, "math.powf", None, numerics.power),
    ("atan2", 2, "hfusion.atan2", None, "math.atan2", None, np.arctan2),
    ("not", 1, "hfusion.vnot", "vnot", None, None, np.invert),
    ("abs", 1, "linalg.abs", "vabs", "math.absf", None, np.abs),
    ("absi", 1, "hfusion.absi", "vabs", None, "math.absi", np.abs),
    ("relu", 1, "hfusion.relu", "vrelu", None, None, lambda x: np.maximum(x, 0)),
    ("rec", 1, "hfusion.rec", "vrec", None, None, lambda x: 1 / x),
    ("exp", 1, "linalg.exp", "vexp", "math.exp", None, np.exp),
    ("log", 1, "linalg.log", "vln", "math.log", None, np.log),
    ("sqrt", 1, "hfusion.sqrt", "vsqrt", "math.sqrt", None, np.sqrt),
    ("rsqrt", 1, "hfusion.rsqrt", "vrsqrt", "math.rsqrt", None, lambda x: 1 / np.sqrt(x)),
    ("tanh", 1, "hfusion.tanh", "vtanh", "math.tanh", None, np.tanh),
    ("erf", 1, "hfusion.erf", "verf", "math.erf", None, numerics.erf),
    ("sin", 1, "hfusion.sin", "vsin", "math.sin", None, np.sin),
    ("cos", 1, "hfusion.cos", "vcos", "math.cos", None, np.cos),
    ("select", 3, None, "vsel", "arith.select", "arith.select", np.where),
]
_ROWS += [
    (name, 1, f"hfusion.{name}", None, f"math.{name}", None, getattr(np, function or name))
    for name, _, function in (
        entry.partition(":")
        for entry in (
            "tan", "sinh", "log2", "log10", "log1p", "exp2", "expm1", "atan:arctan", "asin:arcsin",
            "acos:arccos", "asinh:arcsinh", "acosh:arccosh", "atanh:arctanh",
        )
    )
]  # fmt: skip
_ROWS += [
    (name, 2, None, "vcmp", "arith.cmpf", "arith.cmpi", function)
    for name, function in zip(
        COMPARISONS, (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
    )
]

ELEMENTWISE = {row[0]: Elementwise(*row) for row in _ROWS}
BY_HFUSION = {entry.hfusion: entry for entry in ELEMENTWISE.values() if entry.hfusion}
_BY_HIVM = {f"hivm.hir.{e.hivm}": e for e in reversed(ELEMENTWISE.values()) if e.hivm}


def of_hivm(op: Any) -> Elementwise | None:
    """The entry that a HIVM op computes, if it is elementwise. Casts are not in the table."""
    if op.name == "hivm.hir.vcmp":
        return ELEMENTWISE[op.case("compare_mode", "eq")]
    if op.name == "hivm.hir.custom":
        return ELEMENTWISE.get(op.attrs["name"])
    return _BY_HIVM.get(op.name)
