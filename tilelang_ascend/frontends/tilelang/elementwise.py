"""The arithmetic on tiles that both dialects' vector operations are made of."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ...diagnostics import warn
from ...ir.numerics import is_float
from ...lang import dtypes
from ...target.accuracy import APPROXIMATE
from ...tracer import functions
from ...tracer.arithmetic import compute, operate
from ...tracer.coercion import kind_of
from ...tracer.values import Tile, builder
from .state import ASCENDC, Table, current
from .symbols import WIDE_UNSIGNED, element_type


def _apply(name: str, *operands: Any) -> Tile:
    return compute(partial(builder().apply, name), *operands)


def _approximate(name: str, x: Any) -> Any:
    """Upstream emits the bare instruction. Only the vendor's compiler makes `rec` a division."""
    if name == "rsqrt" or current().settings.dialect == ASCENDC:
        warn(APPROXIMATE[name], builder().loc)
    return functions.float_function(name, x)


def _divide(a: Any, b: Any) -> Tile:
    return _apply("div", a, b)  # integers round towards zero


def shift_right(dtype: str, x: Tile, places: Any) -> Any:
    if dtype not in WIDE_UNSIGNED:
        return x >> places
    bits = x.dtype.itemsize * 8
    wide = functions.astype(x, dtypes.int64)
    return functions.astype((wide & 2**bits - 1 if bits < 64 else wide) >> places, x.dtype)


def saturated(x: Tile, dtype: str) -> Tile:
    """Integers, brought within the range of a narrower `dtype` as Ascend C's cast does."""
    if x.dtype.kind != "i" or element_type(dtype).kind not in "iu":
        return x
    if element_type(dtype).itemsize >= x.dtype.itemsize:
        return x
    limits = np.iinfo(dtype)
    clamped: Tile = operate("min", operate("max", x, int(limits.min)), int(limits.max))
    return clamped


def _power(a: Any, b: Any) -> Any:
    return operate("pow", a, b) if is_float(dtypes.promote(kind_of(a))) else _apply("powi", a, b)


def take(table: Tile, positions: Tile) -> Tile:
    """Gather along the last axis."""
    return Tile(builder().gather(table.value, positions.value, -1), table.dtype)


def sort_descending(keys: Tile) -> tuple[Tile, Tile]:
    """The sorted last axis, and where each key was. Equal keys keep their order."""
    ordered, positions = builder().sort(keys.value, -1, descending=True, indices=True)
    return Tile(ordered, keys.dtype), Tile(positions, dtypes.int32)


BINARY: Table = {
    **{name: partial(operate, name) for name in ("add", "sub", "mul", "max", "min")},
    **{name: partial(operate, name) for name in ("shl", "shr")},
    **{name: partial(_apply, name) for name in ("and", "or", "xor")},  # on the bits of any type
    "div": _divide,
    "pow": _power,
}
UNARY: Table = {
    **{
        name: partial(functions.float_function, name)
        for name in ("exp", "sqrt", "sin", "cos", "erf", "tanh", "exp2", "log2")
    },
    **{name: partial(_approximate, name) for name in APPROXIMATE},
    "ln": partial(functions.float_function, "log"),
    "abs": partial(operate, "abs"),
    "not": partial(_apply, "not"),
    "relu": lambda x: operate("max", x, 0),
    "sigmoid": functions.sigmoid,
}
