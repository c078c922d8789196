"""The traced meaning of making tiles, maths, reductions and changes of shape."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ..errors import CompileError
from ..ir.core import Value
from ..ir.elementwise import MATH_FUNCTIONS
from ..ir.index import Index, Shape, lower, maximum, product, quotient, upper
from ..ir.numerics import DType, is_float
from ..ir.shapes import placement_of, shape_of
from ..ir.types import I1, row_major
from ..lang import dtypes
from ..lang.eager import Span, as_axes, as_shape
from ..lang.functions import WHOLE_FUNCTIONS
from .arithmetic import compute, operate, where
from .bounds import bounded
from .coercion import as_dims, as_index, as_tile, kind_of, require_equal, to_dtype
from .coercion import fit as fit_shape
from .values import Array, Buffer, Tile, builder, describe, integer


def full(shape: Any, value: Any, dtype: Any) -> Tile:
    dtype = dtypes.promote(kind_of(value)) if dtype is None else dtypes.as_dtype(dtype)
    return Tile(fit_shape(to_dtype(value, dtype), as_dims(shape)), dtype)


def arange(span: Any, stop: Any) -> Tile:
    if isinstance(span, Span):
        start, size = as_index(span.start), as_index(span.size)
    elif stop is None:
        start, size = 0, as_index(span)
    else:
        start, size = as_index(span), as_index(stop) - as_index(span)
    return Tile(
        builder().arange(start, max(size, 0) if isinstance(size, int) else bounded(size)),
        dtypes.int32,
    )


def astype(x: Any, dtype: Any, rounding: str | None = None) -> Tile:
    dtype = dtypes.as_dtype(dtype)
    return Tile(to_dtype(x, dtype, rounding), dtype)


def transpose(x: Array, order: Any) -> Array:
    axes = as_axes(order, x.ndim)
    if len(axes) != x.ndim:
        raise CompileError(f"axes {tuple(order)} do not match a tile of {x.ndim} dimensions")
    if isinstance(x, Buffer) and x.memory == "GM":
        return Buffer(builder().permuted(x.value, axes), x.dtype)
    return Tile(builder().transpose(as_tile(x).value, axes), x.dtype)


def reshape(x: Array, shape: Any) -> Array:
    b, count = builder(), product(x.dims)
    sizes = [as_index(size) for size in as_shape(shape)]
    if sizes.count(-1) == 1:
        known = [size for size in sizes if size != -1]
        rest = list(x.dims)
        for size in [size for size in known if size in rest]:
            if size in rest:
                rest.remove(size)
                known.remove(size)
        exact = quotient(product(rest), product(known))
        sizes[sizes.index(-1)] = exact or product(rest) // maximum(product(known), 1)
    sizes = [bounded(size) for size in sizes]
    if not lower(product(sizes) - count) <= 0 <= upper(product(sizes) - count) or -1 in sizes:
        raise CompileError(f"cannot reshape {describe(x.dims)} to {describe(tuple(sizes))}")
    require_equal(count, product(sizes))
    if isinstance(x, Buffer) and x.memory == "GM":
        place = placement_of(x.value)
        if place.strides == row_major(x.dims):
            view = b.reinterpret(x.value, place.offset, sizes, row_major(tuple(sizes)))
            return Buffer(view, x.dtype)
    value = _tensor(as_tile(x).value)
    if product(sizes) != product(shape_of(value)):
        value = _recounted(value, sizes)
    return Tile(b.reshape(value, tuple(sizes)), x.dtype)


def _recounted(value: Value, sizes: list[Index]) -> Value:
    """`value`, where only a run can tell that it has as many elements as `sizes` give."""
    b, old = builder(), shape_of(value)
    pairs = list(zip(old[:-1], sizes[:-1]))
    kept = next((axis for axis, (a, c) in enumerate(pairs) if a != c), len(pairs))
    rows = b.reshape(value, (*old[:kept], product(old[kept:])))
    return b.slice(rows, [0] * (kept + 1), (*old[:kept], product(sizes[kept:])))


def _tensor(value: Value) -> Value:
    return value if value.is_tensor else builder().fill(value, ())


def _kept(value: Value, dims: Shape, axes: list[int], keepdims: bool) -> Value:
    ones = tuple(1 if axis in axes else size for axis, size in enumerate(dims))
    return builder().reshape(value, ones) if keepdims else value


def _comparable(dtype: DType) -> DType:
    return dtypes.int16 if dtype == dtypes.bool_ else dtypes.working(dtype)


def _reduce(combiner: str, x: Any, axis: Any, keepdims: bool) -> Tile:
    tile = as_tile(x)
    axes = as_axes(axis, tile.ndim)
    dtype = dtypes.accumulator(tile.dtype) if combiner in ("add", "mul") else tile.dtype
    work = _comparable(dtype)
    if not axes:
        return astype(tile, dtype)
    reduced = Tile(builder().reduce(to_dtype(tile, work), combiner, axes), work)
    return Tile(_kept(to_dtype(reduced, dtype), tile.dims, axes, keepdims), dtype)


def mean(x: Any, axis: Any, keepdims: bool) -> Any:
    tile = astype(x, dtypes.float32)
    count: Index = product(tile.dims[a] for a in as_axes(axis, tile.ndim))
    return operate("truediv", _reduce("add", tile, axis, keepdims), integer(count))


def along_one_axis(x: Any, axis: Any) -> tuple[Tile, int]:
    tile = as_tile(x)
    if axis is None:
        return as_tile(reshape(tile, (-1,))), 0
    return tile, as_axes(axis.__index__(), tile.ndim)[0]


def _position(kind: str, x: Any, axis: Any, keepdims: bool) -> Tile:
    whole = as_tile(x)
    tile, along = along_one_axis(whole, axis)
    if tile.dims[along] == 0:
        raise CompileError(f"an empty axis has no arg{kind}")
    work = _comparable(tile.dtype)
    found = builder().reduce_with_index(to_dtype(tile, work), kind, along)[1]
    return Tile(_kept(found, whole.dims, as_axes(axis, whole.ndim), keepdims), dtypes.int32)


def _scan(name: str, x: Any, axis: Any) -> Tile:
    tile, along = along_one_axis(x, axis)
    dtype = dtypes.accumulator(tile.dtype)
    return Tile(builder().scan(name, to_dtype(tile, dtype), along), dtype)


def cumsum(x: Any, axis: Any) -> Tile:
    return _scan("hfusion.cumsum", x, axis)


def sigmoid(x: Any) -> Tile:
    b = builder()

    def build(v: Value) -> Value:
        one, decay = b.like(1, v), b.apply("exp", b.apply("mul", v, b.like(-1, v)))
        return b.apply("div", one, b.apply("add", decay, one))

    return compute(build, x, floating=True, wide=True)


def float_function(name: str, x: Any) -> Tile:
    return compute(partial(builder().apply, name), x, floating=True)


def to_whole(mode: str, x: Any) -> Tile:
    return compute(lambda v: builder().round(v, mode) if is_float(v.element.numpy) else v, x)


def isnan(x: Any) -> Any:
    tile = as_tile(x)
    return operate("ne", tile, tile)


def _size_is(test: str, x: Any) -> Any:
    """Compares the magnitude with infinity, which no integer or 8-bit float type need hold."""
    tile = as_tile(x)
    if not is_float(tile.dtype):
        return full(tile.shape, test == "lt", dtypes.bool_)
    tile = astype(tile, dtypes.float32) if tile.dtype.itemsize == 1 else tile
    return operate(test, operate("abs", tile), math.inf)


def sign(x: Any) -> Tile:
    b = builder()

    def build(v: Value) -> Value:
        if not v.element.is_float:
            return v if v.element is I1 else b.with_number("min", b.with_number("max", v, -1), 1)
        rest = b.apply("select", b.with_number("lt", v, 0), b.like(-1, v), b.apply("abs", v))
        return b.apply("select", b.with_number("gt", v, 0), b.like(1, v), rest)

    return compute(build, x, wide=True)


TABLE: dict[str, Callable[..., Any]] = {
    "operator": operate,
    "zeros": lambda shape, dtype: full(shape, 0, dtype),
    "full": full,
    "arange": arange,
    "astype": astype,
    "transpose": transpose,
    "reshape": reshape,
    "abs": partial(operate, "abs"),
    "maximum": partial(operate, "max"),
    "minimum": partial(operate, "min"),
    "where": where,
    "isnan": isnan,
    "sigmoid": sigmoid,
    "sum": partial(_reduce, "add"),
    "max": partial(_reduce, "max"),
    "min": partial(_reduce, "min"),
    "mean": mean,
    "argmax": partial(_position, "max"),
    "argmin": partial(_position, "min"),
    "cumsum": cumsum,
    "cumprod": partial(_scan, "hfusion.cumprod"),
    "prod": partial(_reduce, "mul"),
    "sign": sign,
    "isinf": partial(_size_is, "eq"),
    "isfinite": partial(_size_is, "lt"),
    **{name: partial(float_function, name) for name in MATH_FUNCTIONS},
    **{name: partial(to_whole, mode) for name, mode in WHOLE_FUNCTIONS.items()},
}
