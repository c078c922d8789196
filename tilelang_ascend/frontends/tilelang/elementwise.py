"""The arithmetic on tiles that both dialects' vector operations are made of."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...ir.builders.hivm import custom_attrs
from ...ir.numerics import is_float
from ...ir.types import scalar_for
from ...lang import dtypes
from ...tracer import functions
from ...tracer.arithmetic import compute, operate
from ...tracer.coercion import kind_of
from ...tracer.values import Tile, builder
from .state import Table
from .symbols import WIDE_UNSIGNED


def _apply(name: str, *operands: Any) -> Tile:
    return compute(partial(builder().apply, name), *operands)


def _divide(a: Any, b: Any) -> Tile:
    return _apply("div", a, b)  # integers round towards zero


def shift_right(dtype: str, x: Tile, places: Any) -> Any:
    if dtype not in WIDE_UNSIGNED:
        return x >> places
    bits = x.dtype.itemsize * 8
    wide = functions.astype(x, dtypes.int64)
    return functions.astype((wide & 2**bits - 1 if bits < 64 else wide) >> places, x.dtype)


def _power(a: Any, b: Any) -> Any:
    return operate("pow", a, b) if is_float(dtypes.promote(kind_of(a))) else _apply("powi", a, b)


def routine(name: str, sources: list[Tile], like: Tile, dtype: Any, **facts: Any) -> Tile:
    """A library routine that HIVM has no op for; its result has the shape of `like`."""
    attrs = custom_attrs(name, "vector", "V") | facts
    values = [source.value for source in sources]
    result = builder().into_new("hivm.hir.custom", values, like.dims, scalar_for(dtype), attrs)
    return Tile(result, dtype)


def take(table: Tile, positions: Tile) -> Tile:
    """Gather along the last axis."""
    return routine("take", [table, positions], positions, table.dtype)


def descending_order(keys: Tile) -> Tile:
    """The positions that sort the last axis; equal keys keep their order."""
    return routine("descending_order", [keys], keys, dtypes.int32)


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
        for name in ("exp", "sqrt", "rsqrt", "rec", "sin", "cos", "erf", "tanh", "exp2", "log2")
    },
    "ln": partial(functions.float_function, "log"),
    "abs": partial(operate, "abs"),
    "not": partial(_apply, "not"),
    "relu": lambda x: operate("max", x, 0),
    "sigmoid": functions.sigmoid,
}
