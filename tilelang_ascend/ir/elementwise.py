"""The one table that links an elementwise op's names in HFusion, HIVM and scalar code with its
meaning and its cost.
"""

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
    cost: tuple[int, int] = (1, 0)  # a guess: so many simple instructions, and so many slow ones


COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")

_ROWS: list[tuple[Any, ...]] = [
    ("add", 2, "linalg.add", "vadd", "arith.addf", "arith.addi", np.add),
    ("sub", 2, "linalg.sub", "vsub", "arith.subf", "arith.subi", np.subtract),
    ("mul", 2, "linalg.mul", "vmul", "arith.mulf", "arith.muli", np.multiply),
    ("div", 2, "linalg.div", "vdiv", "arith.divf", "arith.divsi", numerics.divide, (0, 1)),
    ("mod", 2, "hfusion.mod", "vmod", "arith.remf", "arith.remsi", np.fmod, (5, 2)),
    ("max", 2, "linalg.max_signed", "vmax", "arith.maximumf", "arith.maxsi", np.maximum),
    ("min", 2, "linalg.min_signed", "vmin", "arith.minimumf", "arith.minsi", np.minimum),
    ("and", 2, "hfusion.vand", "vand", None, "arith.andi", np.bitwise_and),
    ("or", 2, "hfusion.vor", "vor", None, "arith.ori", np.bitwise_or),
    ("xor", 2, "hfusion.vxor", "vxor", None, "arith.xori", np.bitwise_xor, (4, 0)),
    ("shl", 2, "hfusion.shli", "vshl", None, "arith.shli", np.left_shift),
    ("shr", 2, "hfusion.shrsi", "vshr", None, "arith.shrsi", np.right_shift),
    ("powi", 2, "hfusion.powi", "vpow", None, "math.ipowi", numerics.power, (8, 2)),
    ("pow", 2, "hfusion.powf", None, "math.powf", None, numerics.power, (8, 2)),
    ("atan2", 2, "hfusion.atan2", None, "math.atan2", None, np.arctan2, (22, 1)),
    ("not", 1, "hfusion.vnot", "vnot", None, None, np.invert),
    ("abs", 1, "linalg.abs", "vabs", "math.absf", None, np.abs),
    ("absi", 1, "hfusion.absi", "vabs", None, "math.absi", np.abs),
    ("relu", 1, "hfusion.relu", "vrelu", None, None, lambda x: np.maximum(x, 0)),
    ("rec", 1, "hfusion.rec", "vrec", None, None, lambda x: 1 / x, (0, 1)),
    ("exp", 1, "linalg.exp", "vexp", "math.exp", None, np.exp, (0, 1)),
    ("log", 1, "linalg.log", "vln", "math.log", None, np.log, (0, 1)),
    ("sqrt", 1, "hfusion.sqrt", "vsqrt", "math.sqrt", None, np.sqrt, (0, 1)),
    ("rsqrt", 1, "hfusion.rsqrt", "vrsqrt", "math.rsqrt", None, lambda x: 1 / np.sqrt(x), (0, 1)),
    ("tanh", 1, "hfusion.tanh", "vtanh", "math.tanh", None, np.tanh, (5, 2)),
    ("erf", 1, "hfusion.erf", "verf", "math.erf", None, numerics.erf, (22, 1)),
    ("sin", 1, "hfusion.sin", "vsin", "math.sin", None, np.sin, (22, 0)),
    ("cos", 1, "hfusion.cos", "vcos", "math.cos", None, np.cos, (22, 0)),
    ("tan", 1, "hfusion.tan", None, "math.tan", None, np.tan, (22, 1)),
    ("sinh", 1, "hfusion.sinh", None, "math.sinh", None, np.sinh, (5, 2)),
    ("log2", 1, "hfusion.log2", None, "math.log2", None, np.log2, (1, 1)),
    ("log10", 1, "hfusion.log10", None, "math.log10", None, np.log10, (1, 1)),
    ("log1p", 1, "hfusion.log1p", None, "math.log1p", None, np.log1p, (1, 1)),
    ("exp2", 1, "hfusion.exp2", None, "math.exp2", None, np.exp2, (1, 1)),
    ("expm1", 1, "hfusion.expm1", None, "math.expm1", None, np.expm1, (1, 1)),
    ("atan", 1, "hfusion.atan", None, "math.atan", None, np.arctan, (22, 1)),
    ("asin", 1, "hfusion.asin", None, "math.asin", None, np.arcsin, (22, 1)),
    ("acos", 1, "hfusion.acos", None, "math.acos", None, np.arccos, (22, 1)),
    ("asinh", 1, "hfusion.asinh", None, "math.asinh", None, np.arcsinh, (8, 2)),
    ("acosh", 1, "hfusion.acosh", None, "math.acosh", None, np.arccosh, (8, 2)),
    ("atanh", 1, "hfusion.atanh", None, "math.atanh", None, np.arctanh, (8, 2)),
    ("ilogb", 1, "hfusion.ilogb", None, None, None, numerics.exponent, (3, 1)),
    ("select", 3, None, "vsel", "arith.select", "arith.select", np.where),
]
_ROWS += [
    (name, 2, None, "vcmp", "arith.cmpf", "arith.cmpi", function)
    for name, function in zip(
        COMPARISONS, (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
    )
]

ELEMENTWISE = {row[0]: Elementwise(*row) for row in _ROWS}
# Functions of floats alone. Every front end offers these under their own names.
MATH_FUNCTIONS = tuple(e.name for e in ELEMENTWISE.values() if e.on_floats == f"math.{e.name}")
BY_HFUSION = {entry.hfusion: entry for entry in ELEMENTWISE.values() if entry.hfusion}
_BY_HIVM = {f"hivm.hir.{e.hivm}": e for e in reversed(ELEMENTWISE.values()) if e.hivm}


def of_hivm(op: Any) -> Elementwise | None:
    """The entry that a HIVM op computes, if it is elementwise. Casts are not in the table."""
    if op.name == "hivm.hir.vcmp":
        return ELEMENTWISE[op.case("compare_mode", "eq")]
    if op.name == "hivm.hir.custom":
        return ELEMENTWISE.get(op.attrs["name"])
    return _BY_HIVM.get(op.name)
