"""The arrays that `kernel.eager` works on: NumPy's, with the language's three departures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import CompileError
from ..ir import numerics
from . import dtypes
from .dispatch import PRIMITIVES
from .tiles import Span as Span
from .tiles import Tile

_COMPARISONS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}
_ALWAYS_FLOAT = {np.divide, np.exp, np.log, np.sqrt, np.tanh, np.sin, np.cos}


def kind_of(value: Any) -> dtypes.Kind:
    if type(value) in (bool, int, float):
        return type(value)
    dtype: numerics.DType = np.asarray(value).dtype
    return dtypes.float32 if dtype == np.float64 else dtype


def as_shape(shape: Any) -> tuple[Any, ...]:
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    return tuple(size.size if isinstance(size, Span) else size for size in sizes)


def as_axes(axis: Any, rank: int) -> list[int]:
    """One axis, several, or all for `None`, counted from the front."""
    given = range(rank) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    axes = [a.__index__() for a in given]
    for a in axes:
        if not -rank <= a < rank:
            raise CompileError(f"axis {a} is out of range for a tile of {rank} dimensions")
    if len({a % rank for a in axes}) != len(axes):
        raise CompileError(f"an axis is repeated in {axis}")
    return [a % rank for a in axes]


def check_view(old: numerics.DType, new: numerics.DType, rank: int) -> None:
    if dtypes.bool_ in (old, new):
        raise CompileError("a tile of bools has no bytes to view; use .astype()")
    if not rank and numerics.bits_of(old) != numerics.bits_of(new):
        raise CompileError(f"a scalar of {old} has no axis to view as {new}")


def check_rounding(rounding: Any, dtype: numerics.DType) -> str:
    """The mode of a cast to `dtype`, which by default is NumPy's."""
    if rounding is None:
        return "rint" if numerics.is_float(dtype) else "trunc"
    if rounding not in numerics.ROUNDING_MODES or (rounding == "odd" and dtype != dtypes.float16):
        modes = ", ".join(numerics.ROUNDING_MODES)
        raise CompileError(f"rounding must be one of {modes} (to float16 only), not {rounding!r}")
    if rounding != "rint" and dtype.name == dtypes.E2M1:
        raise CompileError("a cast to float4 can only round to nearest")
    return str(rounding)


def cast(value: Any, dtype: numerics.DType, rounding: Any = None) -> numerics.Array:
    if type(value) is int and dtype.kind in "iu":
        return np.asarray(value, dtype)  # NumPy raises if it does not fit
    mode, array = check_rounding(rounding, dtype), np.asarray(value)
    with np.errstate(all="ignore"):
        return array if array.dtype == dtype else np.asarray(numerics.convert(array, dtype, mode))


def tile_of(array: Any) -> Tile:
    return np.asarray(array).view(EagerTile)  # type: ignore[return-value]


def array_in_gm(array: Any) -> Any:
    found = np.asarray(array).view(EagerTile)
    found.in_gm = True
    return found


def compute(function: Any, *operands: Any, floating: bool = False) -> Tile:
    """Promote, apply `function`, and round the result to its type."""
    dtype = dtypes.promote(*map(kind_of, operands))
    dtype = dtypes.floating(dtype) if floating else dtype
    with np.errstate(all="ignore"):
        result = np.asarray(function(*(numerics.widened(cast(x, dtype)) for x in operands)))
        return tile_of(result if result.dtype == dtypes.bool_ else cast(result, dtype))


def _is_whole_and_number(operands: Any) -> bool:
    """Then NumPy compares exactly, even with a number that is outside the integers' type."""
    arrays = [x for x in operands if type(x) not in (int, float)]
    return len(arrays) == 1 and np.asarray(arrays[0]).dtype.kind in "iub"


def _as_int64(array: Any) -> numerics.Array:
    return np.asarray(array, np.int64)


def plain_index(index: Any) -> tuple[Any, ...]:
    def plain(item: Any) -> Any:
        if isinstance(item, Span):
            return slice(int(item.start), int(item.stop))
        return np.asarray(item) if isinstance(item, EagerTile) else item

    return tuple(map(plain, index if isinstance(index, tuple) else (index,)))


class EagerTile(np.ndarray[Any, Any]):
    """`origin` is the view that a tile was read from, which `tile.copy` takes in its place."""

    origin: Any = None
    is_buffer = False  # as `tile.alloc` makes on the chip
    in_gm = False  # only these have views; a tile's transpose or reshape is a value, as if read

    def _rearranged(self, view: numerics.Array) -> Any:
        return array_in_gm(view) if self.in_gm else tile_of(view.copy())

    def transpose(self, *axes: Any) -> Any:
        return self._rearranged(np.asarray(self).transpose(*axes))

    def swapaxes(self, first: Any, second: Any) -> Any:
        return self._rearranged(np.asarray(self).swapaxes(first, second))

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    def __getitem__(self, index: Any) -> Any:
        index = plain_index(index)
        index = index if any(i is ... for i in index) else (*index, ...)
        view = np.asarray(self)[index]
        result = view.copy().view(EagerTile)
        if self.in_gm or self.is_buffer:
            result.origin = view
        elif self.origin is not None:
            result.origin = self.origin[index]
        return result

    def __setitem__(self, index: Any, value: Any) -> None:
        np.asarray(self)[plain_index(index)] = cast(value, self.dtype)
        self.origin = None

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        (out,) = keywords.pop("out", (None,))
        if method != "__call__" or keywords:
            return getattr(ufunc, method)(*map(np.asarray, inputs), out=out, **keywords)
        if ufunc is np.matmul:
            a, b = map(np.asarray, inputs)
            dtypes.matmul_type(a.dtype, b.dtype)
            result = tile_of(numerics.matmul(a, b))
        elif ufunc in _COMPARISONS and _is_whole_and_number(inputs):
            result = tile_of(
                ufunc(*(x if type(x) in (int, float) else _as_int64(x) for x in inputs))
            )
        else:
            result = compute(ufunc, *inputs, floating=ufunc in _ALWAYS_FLOAT)
        if out is None or not (
            out.ndim or getattr(out, "in_gm", True)
        ):  # a scalar is immutable, as NumPy's are
            return result
        out[...] = result
        return out

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(np.asarray(self)[()])  # of a scalar; an array has none

    def __pow__(self, other: Any) -> Any:  # type: ignore[override]
        return compute(np.power, self, other)

    def astype(self, dtype: Any, rounding: Any = None) -> Any:  # type: ignore[override]
        return tile_of(cast(self, dtypes.as_dtype(dtype), rounding).copy())

    def reshape(self, *shape: Any) -> Any:  # type: ignore[override]
        sizes = as_shape(shape[0] if len(shape) == 1 else shape)
        return self._rearranged(np.asarray(self).reshape(sizes))

    def view(self, dtype: Any = np.ndarray, *more: Any) -> Any:  # type: ignore[override]
        if more or (isinstance(dtype, type) and issubclass(dtype, np.ndarray)):
            return super().view(dtype, *more)  # as NumPy itself asks
        check_view(self.dtype, dtype := dtypes.as_dtype(dtype), self.ndim)
        return tile_of(numerics.reinterpreted(np.asarray(self), dtype))

    def _reduced(self, name: str, *args: Any, **keywords: Any) -> Any:
        return PRIMITIVES[name](self, *args, **keywords)

    def sum(self, *args: Any, **keywords: Any) -> Any:
        return self._reduced("sum", *args, **keywords)

    def mean(self, *args: Any, **keywords: Any) -> Any:
        return self._reduced("mean", *args, **keywords)

    def max(self, *args: Any, **keywords: Any) -> Any:
        return self._reduced("max", *args, **keywords)

    def min(self, *args: Any, **keywords: Any) -> Any:
        return self._reduced("min", *args, **keywords)

    def argmax(self, *args: Any, **keywords: Any) -> Any:
        return self._reduced("argmax", *args, **keywords)

    def argmin(self, *args: Any, **keywords: Any) -> Any:
        return self._reduced("argmin", *args, **keywords)

    def cumsum(self, *args: Any, **keywords: Any) -> Any:
        return self._reduced("cumsum", *args, **keywords)

    def prod(self, *args: Any, **keywords: Any) -> Any:
        return self._reduced("prod", *args, **keywords)

    def cumprod(self, *args: Any, **keywords: Any) -> Any:
        return self._reduced("cumprod", *args, **keywords)

    def argsort(self, *args: Any, **keywords: Any) -> Any:
        return self._reduced("argsort", *args, **keywords)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))
