"""Fills arrays with values that expose faults, and lays them out in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import TileError
from ..ir.numerics import Array, DType, is_float
from ..support.tolerance import float_limits

# Simplest first. One sign exposes a wrong identity, and makes long sums large; whole numbers tie.
ORDINARY = ("normal", "positive", "negative", "whole", "wide")
SPECIAL = ("zeros", "denormal", "large", "inf", "nan")
LAYOUTS = ("dense", "transposed", "padded", "strided")
_UNWRITTEN_BYTE = 0x7F  # a huge number or NaN in every type


def chosen(what: str, names: Any, allowed: Sequence[str]) -> list[str]:
    names = [names] if isinstance(names, str) else list(names)
    if not names or not set(names) <= set(allowed):
        raise TileError(f"{what} must be among {', '.join(allowed)}, but got {names}")
    return list(names)


def filled(random: np.random.Generator, shape: tuple[int, ...], dtype: DType, values: str) -> Array:
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if not is_float(dtype):
        limits = np.iinfo(dtype)
        span = {"positive": (1, 9), "negative": (-9, -1), "wide": (-128, 127), "zeros": (0, 1)}
        low, high = (limits.min, limits.max) if values == "large" else span.get(values, (-4, 4))
        low, high = (0, high - low) if low < limits.min else (low, high)
        return np.asarray(random.integers(low, high, shape, dtype, endpoint=True))
    info, x = float_limits(dtype), random.standard_normal(shape)
    # The share varies, so that some arrays hold nothing else.
    some = random.random(shape) < random.choice([0.02, 0.3, 1])
    sign, size = np.sign(x), random.random(shape)
    makers: dict[str, Callable[[], Any]] = {
        "normal": lambda: x,
        "positive": lambda: 1 + np.abs(x),
        "negative": lambda: -1 - np.abs(x),
        "whole": lambda: np.round(x * 2),
        "wide": lambda: x * (40 if dtype.itemsize == 4 else 6),
        "zeros": lambda: np.where(some, sign * 0.0, x),
        "denormal": lambda: np.where(some, sign * size * float(info.smallest_normal), x),
        "large": lambda: np.where(some, sign * size * float(info.max), x),
        "inf": lambda: np.where(some, sign * np.inf, x),
        "nan": lambda: np.where(some, np.nan, x),
    }
    return np.asarray(makers[values](), np.float32).astype(dtype)


def unwritten(shape: tuple[int, ...], dtype: DType) -> Array:
    byte = 1 if dtype.kind == "b" else _UNWRITTEN_BYTE
    return np.full(shape, int.from_bytes([byte] * dtype.itemsize, "big"), bits(dtype)).view(dtype)


def bits(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def laid_out(array: Array, layout: str) -> Array:
    """A copy of `array`. Any gaps hold NaN or a huge number, which shows if it is read."""
    if layout == "dense" or not array.ndim:
        return array.copy()
    if layout == "transposed":
        return array.swapaxes(-1, -min(2, array.ndim)).copy().swapaxes(-1, -min(2, array.ndim))
    *outer, last = array.shape
    step = 2 if layout == "strided" else 1
    view = unwritten((*outer, last * step + 3), array.dtype)[..., 1 : 1 + last * step : step]
    view[...] = array
    return view
