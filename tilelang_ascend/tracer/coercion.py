"""Brings operands to one type and one shape."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import CompileError
from ..ir import numerics, tile
from ..ir.core import Value
from ..ir.index import Index, Shape, expr_of, leaves, lower, upper
from ..ir.numerics import DType
from ..ir.shapes import shape_of
from ..ir.sizes import Requirement, is_formula, require
from ..ir.types import F32, I1, I4, I32, I64, INDEX, scalar_for
from ..lang import dtypes, eager
from . import narrow_types
from .bounds import bounded
from .outside import native
from .values import (
    ACTIVE,
    Array,
    Buffer,
    Int,
    Tile,
    Traced,
    TypedInt,
    builder,
    describe,
    integer,
    storage,
)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.generic) and not isinstance(value, str | bytes)


def kind_of(value: Any) -> dtypes.Kind:
    if isinstance(value, Array):
        python = bool if value.dtype == dtypes.bool_ else float
        return python if isinstance(value, Tile) and value.weak else value.dtype
    if isinstance(value, Int):
        return dtypes.int32 if isinstance(value, TypedInt) else int
    if isinstance(value, np.ndarray):
        raise CompileError("a kernel cannot use an outside NumPy array; pass it as an argument")
    if not is_number(value):
        raise CompileError(f"expected a tile or a number, but got {type(value).__name__}")
    kind = eager.kind_of(value)
    return kind if isinstance(kind, type) else dtypes.as_dtype(kind)


def read(buffer: Buffer) -> Tile:
    b, element, order = builder(), scalar_for(buffer.dtype), narrow_types.packed_order(buffer.value)
    if not buffer.ndim:
        require_bytes(buffer)
        return Tile(b.cast(b.load(buffer.value, []), element), buffer.dtype)
    view = b.corner(buffer.value, [bounded(size) for size in buffer.dims])
    value = b.read(view if order == sorted(order) else b.permuted(view, order))
    back = sorted(range(len(order)), key=order.__getitem__)
    return Tile(b.transpose(b.cast(value, element), back), buffer.dtype)


def require_bytes(buffer: Buffer) -> None:
    if buffer.value.element is I4:
        raise CompileError(
            f"one element of {buffer.dtype} has no address of its own, since two share a byte. "
            "Read or write a slice, and index that tile."
        )


def as_tile(value: Any) -> Tile:
    if isinstance(value, Tile):
        return value
    if isinstance(value, Buffer):
        return read(value)
    dtype = dtypes.promote(kind_of(value))
    return Tile(to_dtype(value, dtype), dtype)


def to_dtype(value: Any, dtype: DType, rounding: str | None = None) -> Value:
    """`value` as a tensor or scalar of `dtype`."""
    b, element = builder(), scalar_for(dtype)
    kind_of(value)
    stored_only = dtypes.is_coded(dtype) or numerics.is_int4(dtype)
    if isinstance(value, Int) and dtype.kind in "iu" and kind_of(value) is int:
        _require_fit(value, dtype)
    if isinstance(value, Int) and not stored_only:
        return b.cast(b.index(value.index), element)
    if not isinstance(value, Traced):
        if type(value) is int and not numerics.is_float(dtype) and dtype != dtypes.bool_:
            least, most = numerics.integer_range(dtype)
            if not least <= value <= most:
                raise CompileError(f"{value} does not fit {dtype}; widen the tile with .astype()")
        number = eager.cast(value, dtype, rounding)
        return b.constant(
            number.view(storage(dtype).numpy)[()] if stored_only else number[()], element
        )
    tile, mode = as_tile(value), eager.check_rounding(rounding, dtype)
    return tile.value if tile.dtype == dtype else _converted(tile, dtype, mode)


def _converted(tile: Tile, dtype: DType, mode: str) -> Value:
    b, value, element = builder(), tile.value, scalar_for(dtype)
    if dtypes.is_coded(tile.dtype):
        four_bits = tile.dtype.name == dtypes.E2M1
        value = (narrow_types.decode_e2m1 if four_bits else narrow_types.decode_e8m0)(b, value)
    elif tile.dtype.kind == "u" and (numerics.is_float(dtype) or element.bits > value.element.bits):
        value = b.cast(value, scalar_for(dtypes.working(tile.dtype)), unsigned=True)
    if dtype.name == dtypes.E2M1:
        return narrow_types.encode_e2m1(b, b.cast(value, F32))
    if dtype.name == dtypes.E8M0:
        return narrow_types.encode_e8m0(b, b.cast(value, F32), mode)
    if value.element.is_float and (dtype.kind == "u" or numerics.is_int4(dtype)):
        least, most = numerics.integer_range(dtype)
        wide = b.cast(value, I64 if dtype == dtypes.uint32 else I32, mode)
        return b.cast(b.with_number("min", b.with_number("max", wide, least), most), element)
    if numerics.is_int4(dtype):
        return narrow_types.wrapped_to_int4(b, value)
    return b.cast(value, element, mode)


def _require_fit(value: Int, dtype: DType) -> None:
    """NumPy refuses a Python int that its type cannot hold."""
    limits = np.iinfo(dtype)
    source = leaves(value.index)[:1]
    if source and expr_of(source[0]) == value.index and source[0].type is scalar_for(dtype):
        return  # as in `Out[i] = int(X[i])`
    if ACTIVE.get().python and dtype != dtypes.int64:
        fits = [test for test in (value >= limits.min, value <= limits.max) if test is not True]  # type: ignore[operator]
        message = f"this int does not fit {dtype}; use a wider type, or keep its low bits with &"
        fail_unless(functools.reduce(operator.and_, fits) if fits else True, message)


def require_exact(value: Any, dtype: DType) -> None:
    """For a scalar that takes the type of another path's, where Python would keep its own."""
    if isinstance(value, Traced) and not getattr(value, "ndim", 0) and dtype == dtypes.float32:
        kind = kind_of(value)
        if kind is not float and dtypes.promote(kind) in (dtypes.int32, dtypes.int64):
            whole = integer(as_index(value))
            fail_unless(
                (whole >= -(2**24)) & (whole <= 2**24),
                "this int is too large for the float32 that it is on another path; use ints alone",
            )


def fail_unless(test: Any, message: str) -> None:
    """Fail where Python or NumPy would raise: now if that is certain, else at run time."""
    trace = ACTIVE.get()
    condition = as_condition(test) if trace.python else True
    if condition is False and trace.is_certain:
        raise CompileError(message)
    if condition is not True:
        condition = trace.builder.constant(False, I1) if condition is False else condition
        trace.builder.op("cf.assert", (), {"msg": message}, condition=condition)


def scalar_of(value: Value) -> Value:
    """The one element of a tile."""
    if not value.is_tensor:
        return value
    if any(size != 1 for size in shape_of(value)):
        raise CompileError(
            f"one value is needed here, but this tile has shape {describe(shape_of(value))}. "
            "Use tile.where to choose element by element, or reduce the tile first."
        )
    return builder().extract(value, [0] * value.shaped.rank)


def as_index(value: Any) -> Index:
    if isinstance(value, Int):
        return value.index
    if isinstance(value, Array) and not numerics.is_float(value.dtype):
        tile = as_tile(value)
        unsigned = tile.dtype.kind in "ub"
        return expr_of(builder().cast(scalar_of(tile.value), INDEX, unsigned=unsigned))
    if isinstance(value, int | np.integer):
        return int(value)
    what = f"a {value.dtype} value" if isinstance(value, Array) else repr(value)
    raise CompileError(f"expected an integer, but got {what}")


def as_condition(value: Any) -> bool | Value:
    if not isinstance(value, Traced):
        return value if type(value) is bool else bool(native.read(bool, value))
    if isinstance(value, Int):
        return as_condition(operator.ne(value, 0))
    return scalar_of(to_dtype(value, dtypes.bool_))


def as_dims(shape: Any) -> Shape:
    dims = tuple(bounded(as_index(size)) for size in eager.as_shape(shape))
    if any(upper(size) < 0 for size in dims):
        raise CompileError(f"a shape cannot have a negative size: {describe(dims)}")
    return dims


def could_match(a: Index, b: Index) -> bool:
    if a == b:
        return True
    unbounded = np.inf in (upper(a), upper(b)) or (is_formula(a) and is_formula(b))
    return lower(a - b) <= 0 <= upper(a - b) and (unbounded or upper(a) == upper(b))


def required_at_launch(requirement: Requirement) -> bool:
    """Leave a check to the launch, if it is of open sizes and stands in no branch or loop."""
    trace = ACTIVE.get()
    unconditional = all(region.kind == "tile.grid" for region in trace.regions)
    if not (unconditional and is_formula(requirement.left) and is_formula(requirement.right)):
        return False
    require(trace.function, requirement)
    return True


def require_equal(a: Index, b: Index) -> None:
    """Sizes that only a run can compare are compared then, as NumPy would."""
    if a != b and not required_at_launch(Requirement(a, "==", b)):
        message = "the shapes differ here: a tile at the edge is shorter than its block"
        message += ". Size the other tile with the same span."
        attrs = {"msg": message, tile.SHAPE_CHECK: True}
        builder().op("cf.assert", (), attrs, condition=builder().compare("eq", a, b))


def _stretches(size: Index, others: Sequence[Index]) -> bool:
    """A slice such as `i : i + 1` might be empty, but is meant to be broadcast."""
    return size == 1 or (upper(size) == 1 and any(upper(other) > 1 for other in others))


def common_shape(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    result: list[Index] = []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes)):
        stretched = [size for size in sizes if not _stretches(size, sizes)] or [1]
        result.append(min(stretched, key=lambda size: not isinstance(size, int)))
        if not all(could_match(size, result[-1]) for size in stretched):
            listed = " and ".join(describe(shape) for shape in shapes)
            raise CompileError(f"shapes {listed} do not broadcast together")
    return tuple(result)


def fit(value: Value, shape: Shape) -> Value:
    """Broadcast `value` to `shape`, as an assignment would."""
    b = builder()
    if not value.is_tensor:
        return b.fill(value, shape)
    given = own = shape_of(value)
    while len(own) > len(shape) and own[0] == 1:
        own = own[1:]
    wanted = shape[len(shape) - len(own) :]
    sizes = [1 if _stretches(size, [other]) else other for size, other in zip(own, wanted)]
    if len(own) > len(shape) or not all(map(could_match, own, sizes)):
        raise CompileError(f"a tile of shape {describe(given)} does not fit {describe(shape)}")
    for size, other in zip(own, sizes):
        require_equal(size, other)
    return b.broadcast(b.slice(b.reshape(value, own), [0] * len(own), sizes), shape)


def aligned(values: Sequence[Value]) -> list[Value]:
    """The values broadcast to one shape; scalars stay scalars if all are."""
    shapes = [shape_of(value) for value in values if value.is_tensor]
    return [fit(value, common_shape(shapes)) for value in values] if shapes else list(values)
