"""What arithmetic and casts mean on the device, on NumPy arrays."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
SCALE_GROUP = 32  # elements of an MX format that share a scale
ROUNDING_MODES = ("rint", "round", "floor", "ceil", "trunc", "odd")

# Abramowitz and Stegun 7.1.26, within 1.5e-7; a Taylor series keeps small arguments accurate.
_ERF_TAIL = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0)
_ERF_NEAR_ZERO = (-1 / 1320, 1 / 216, -1 / 42, 1 / 10, -1 / 3, 1.0)


def dtype_named(name: str) -> DType:
    """ml_dtypes takes several times as long to import as NumPy, so it waits until it is needed."""
    extended = name.startswith(("bfloat", "float8", "float4", "int4"))
    return np.dtype(getattr(importlib.import_module("ml_dtypes"), name) if extended else name)


def largest_float(dtype: DType) -> float:
    return float(importlib.import_module("ml_dtypes").finfo(dtype).max)


def is_int4(dtype: DType) -> bool:
    """NumPy gives it the kind of ml_dtypes' floats."""
    return dtype.type.__name__ == "int4"


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or (dtype.kind not in "iub" and not is_int4(dtype))


def bits_of(dtype: DType) -> int:
    """On the device. A host array has a whole byte for a four-bit element."""
    return 4 if dtype.type.__name__ in ("int4", "float4_e2m1fn") else 8 * dtype.itemsize


def integer_range(dtype: DType) -> tuple[int, int]:
    return (-8, 7) if is_int4(dtype) else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def is_narrow_float(dtype: DType) -> bool:
    return is_float(dtype) and dtype.itemsize < 4


def widened(array: Any) -> Any:
    """Narrow floats as float32, in which NumPy computes them far faster and no less exactly."""
    if is_narrow_float(array.dtype):
        return array.astype(np.float32)
    return array.astype(np.int8) if array.dtype.kind == "V" else array


def unsigned(array: Any) -> Any:
    return array.view(f"u{array.dtype.itemsize}") if array.dtype.kind == "i" else array


def pack(nibbles: Array) -> Array:
    """Four-bit elements as bytes along the last axis, which is even; the first in the low bits."""
    codes = nibbles.view(np.uint8)
    return codes[..., ::2] & 15 | codes[..., 1::2] << 4


def unpack(packed: Array, dtype: DType) -> Array:
    wide = packed.astype("<u2", order="C")
    nibbles: Array = ((wide | wide << 4) & 0x0F0F).view(dtype)
    return nibbles


def reinterpreted(x: Array, dtype: DType) -> Array:
    """The bits that `x` has on the device, as `dtype`."""
    old, new, x = bits_of(x.dtype), bits_of(dtype), x.copy()
    if old == new:
        return x.view(dtype)
    if x.shape[-1] * old % new:
        raise ValueError(f"an axis of {x.shape[-1]} {x.dtype} cannot be viewed as {dtype}")
    raw = pack(x) if old == 4 else x.view(np.uint8)
    return unpack(raw, dtype) if new == 4 else raw.view(dtype)


def sorting_order(keys: Array, axis: int, descending: bool) -> Array:
    """Stable in both directions, with NaN as the largest."""
    if not descending:
        return np.argsort(widened(keys), axis, kind="stable")
    backwards = np.argsort(np.flip(widened(keys), axis), axis, kind="stable")
    order: Array = keys.shape[axis] - 1 - np.flip(backwards, axis)
    return order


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
    if "V" in (x.dtype.kind, dtype.kind):
        x = widened(x)
        if is_int4(dtype) and is_float(x.dtype):
            return np.clip(_to_integer(x, np.dtype(np.int64), mode), -8, 7).astype(dtype)
        if bits_of(dtype) == 4 and is_float(dtype):
            return np.nan_to_num(x.astype(np.float32)).astype(dtype)
        if dtype.type.__name__ == "float8_e8m0fnu":
            return _to_power_of_two(x.astype(np.float32), mode).astype(dtype)
    if not is_float(dtype):
        return _to_integer(x, dtype, mode) if is_float(x.dtype) else x.astype(dtype)
    nearest = (widened(x) if dtype.itemsize < 4 else x).astype(dtype)
    if mode == "rint" or (is_float(x.dtype) and x.dtype.itemsize < dtype.itemsize):
        return nearest
    return _directed(_as_float64(x), nearest, mode)


def _to_power_of_two(x: Array, mode: str) -> Any:
    if mode in ("rint", "round"):
        return x  # the cast does that
    fraction, exponent = np.frexp(x)
    power = np.ldexp(np.float32(1), exponent - ((mode != "ceil") | (fraction == 0.5)))
    return np.where(np.isfinite(x) & (x > 0), power, x)


def _as_float64(x: Array) -> Any:
    """The low bits of a large int64 become one sticky bit, so that it is not rounded twice."""
    if x.dtype.kind in "iu" and x.dtype.itemsize == 8:
        sticky = (x >> 11 | (x & 2047 != 0)) << 11
        x = np.where(np.abs(x.astype(np.float64)) < 2**53, x, sticky)
    return x.astype(np.float64)


def saturated(x: Array, dtype: DType) -> Any:
    """What the saturating mode of a cast to the float `dtype` starts from: NaN becomes 0."""
    largest = largest_float(dtype)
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
            limit = largest_float(dtype)
        return limit if highest else -limit
    if dtype.kind == "b":
        return highest
    return integer_range(dtype)[highest]


def matmul(a: Array, b: Array) -> Any:
    """The Cube's product: float32 for floats, int32 for integers."""
    if is_float(a.dtype):
        return np.matmul(widened(a), widened(b))
    # BLAS is exact on int8 while every partial sum stays below 2**24, or 2**53 in float64.
    exact = np.float32 if a.shape[-1] <= 1024 else np.float64
    return np.matmul(a.astype(exact), b.astype(exact)).astype(np.int64).astype(np.int32)


def scaled_matmul(a: Array, b: Array, a_scale: Array, b_scale: Array) -> Any:
    """All are float32. A scaled element may lie outside float32 though its products do not."""
    tame = all(((s > 2.0**-60) & (s < 2.0**60)).all() for s in (a_scale, b_scale))
    depth, dtype = a.shape[-1], np.float32 if tame else np.float64
    left = a * a_scale.astype(dtype).repeat(SCALE_GROUP, -1)[..., :depth]
    right = b * b_scale.astype(dtype).repeat(SCALE_GROUP, -2)[..., :depth, :]
    with np.errstate(all="ignore"):
        return np.matmul(left, right).astype(np.float32, copy=False)


def exponent(x: Array) -> Any:
    """`ilogb`, in the type of its argument."""
    x = np.abs(x)
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(x))
