"""What arithmetic and casts mean on the device, on NumPy arrays."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
ROUNDING_MODES = ("rint", "round", "floor", "ceil", "trunc", "odd")

# Abramowitz and Stegun 7.1.26, within 1.5e-7; a Taylor series keeps small arguments accurate.
_ERF_TAIL = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0)
_ERF_NEAR_ZERO = (-1 / 1320, 1 / 216, -1 / 42, 1 / 10, -1 / 3, 1.0)


def dtype_named(name: str) -> DType:
    """ml_dtypes takes several times as long to import as NumPy, so it waits until it is needed."""
    extended = name.startswith(("bfloat", "float8"))
    return np.dtype(getattr(importlib.import_module("ml_dtypes"), name) if extended else name)


def _largest(dtype: DType) -> float:
    return float(importlib.import_module("ml_dtypes").finfo(dtype).max)


def is_float(dtype: DType) -> bool:
    return dtype.kind not in "iub"


def is_narrow_float(dtype: DType) -> bool:
    return is_float(dtype) and dtype.itemsize < 4


def widened(array: Any) -> Any:
    """Narrow floats as float32, in which NumPy computes them far faster and no less exactly."""
    return array.astype(np.float32) if is_narrow_float(array.dtype) else array


def unsigned(array: Any) -> Any:
    return array.view(f"u{array.dtype.itemsize}") if array.dtype.kind == "i" else array


def erf(x: Array) -> Array:
    size = np.abs(x).astype(np.float64)
    tail = 1 - np.polyval(_ERF_TAIL, 1 / (1 + 0.3275911 * size)) * np.exp(-size * size)
    near = size * np.polyval(_ERF_NEAR_ZERO, size * size) * (2 / np.sqrt(np.pi))
    return np.asarray(np.copysign(np.where(size < 0.5, near, tail), x), x.dtype)


def divide(a: Array, b: Array) -> Any:
    """Integers round towards zero."""
    return np.divide(a, b) if is_float(np.result_type(a)) else (a - np.fmod(a, b)) // b


def power(a: Array, b: Array) -> Any:
    if is_float(np.result_type(a)):
        return np.power(a, b)
    return np.power(a, np.where(b < 0, b & 1, b)) * ((b >= 0) | (np.abs(a) == 1))


def _round_away(x: Array) -> Any:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


TO_WHOLE: dict[str, Callable[[Array], Any]] = {
    "rint": np.rint,
    "round": _round_away,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "truncwithoverflow": np.trunc,
}


def convert(x: Array, dtype: DType, mode: str = "rint") -> Any:
    """Cast. Floats saturate into integers (NaN gives 0); integers wrap into narrower ones."""
    if dtype.kind == "b":
        return widened(x) != 0
    if not is_float(dtype):
        return _to_integer(x, dtype, mode) if is_float(x.dtype) else x.astype(dtype)
    nearest = (widened(x) if dtype.itemsize < 4 else x).astype(dtype)
    if mode == "rint" or (is_float(x.dtype) and x.dtype.itemsize < dtype.itemsize):
        return nearest
    return _directed(x.astype(np.float64), nearest, mode)


def saturated(x: Array, dtype: DType) -> Any:
    """What the saturating mode of a cast to the float `dtype` starts from: NaN becomes 0."""
    largest = _largest(dtype)
    return np.clip(np.nan_to_num(widened(x)), -largest, largest)


def _to_integer(x: Array, dtype: DType, mode: str) -> Any:
    whole = TO_WHOLE[mode](np.nan_to_num(x.astype(np.float64), posinf=2.0**64, neginf=-(2.0**64)))
    if mode == "truncwithoverflow":
        return whole.astype(np.int64).astype(dtype)
    limits = np.iinfo(dtype)
    inside = np.clip(whole, limits.min, np.nextafter(float(limits.max), 0)).astype(dtype)
    return np.where(whole >= limits.max, dtype.type(limits.max), inside)


def _directed(exact: Array, nearest: Array, mode: str) -> Any:
    """Choose between the two neighbours of `exact`, whose bit patterns are consecutive."""
    bits = np.asarray(nearest).view(f"u{nearest.dtype.itemsize}")
    size = np.abs(exact)
    overflowed = np.isfinite(exact) & ~np.isfinite(nearest.astype(np.float64))
    inner = np.asarray(bits - (overflowed | (np.abs(nearest.astype(np.float64)) > size)))
    below = np.abs(inner.view(nearest.dtype).astype(np.float64))
    above = np.abs(np.asarray(inner + inner.dtype.type(1)).view(nearest.dtype).astype(np.float64))
    outward = {
        "floor": exact < 0,
        "ceil": exact > 0,
        "odd": inner % 2 == 0,
        "round": (bits != inner) | (above - size <= size - below),
    }.get(mode, False)
    chosen = np.asarray(inner + ((below != size) & outward))
    return np.where(np.isnan(exact), bits, chosen).astype(bits.dtype).view(nearest.dtype)


def extreme(dtype: DType, highest: bool) -> int | float:
    """The identity of `min` (when `highest`) or of `max`."""
    if is_float(dtype):
        limit = np.inf
        if not np.isinf(dtype.type(limit)):
            limit = _largest(dtype)
        return limit if highest else -limit
    if dtype.kind == "b":
        return highest
    return int(np.iinfo(dtype).max if highest else np.iinfo(dtype).min)


def matmul(a: Array, b: Array) -> Any:
    """The Cube's product: float32 for floats, int32 for integers."""
    if is_float(a.dtype):
        return np.matmul(widened(a), widened(b))
    # BLAS is exact on int8 while every partial sum stays below 2**24, or 2**53 in float64.
    exact = np.float32 if a.shape[-1] <= 1024 else np.float64
    return np.matmul(a.astype(exact), b.astype(exact)).astype(np.int64).astype(np.int32)


def exponent(x: Array) -> Any:
    """`ilogb`, in the type of its argument."""
    x = np.abs(x)
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(x))
