"""Fills arrays with values that expose faults, and lays them out in memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import TileError
from ..ir.numerics import Array, DType, bits_of, integer_range, is_float
from ..lang.dtypes import E8M0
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
        least, most = integer_range(dtype)
        span = {"positive": (1, 9), "negative": (-9, -1), "wide": (-128, 127), "zeros": (0, 1)}
        low, high = (least, most) if values == "large" else span.get(values, (-4, 4))
        low, high = (0, high - low) if low < least == 0 else (max(low, least), min(high, most))
        drawn = np.dtype(np.int8) if bits_of(dtype) == 4 else dtype
        return np.asarray(random.integers(low, high, shape, drawn, endpoint=True)).astype(dtype)
    if dtype.name == E8M0:  # it holds only powers of two
        return np.asarray(2.0 ** random.integers(-3, 3, shape, endpoint=True)).astype(dtype)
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


def indices(
    random: np.random.Generator, shape: tuple[int, ...], rule: str, limit: int
) -> Array | None:
    """Integers that follow a rule of the notation, if any do. Both ends of the range are common."""
    count = math.prod(shape)
    if rule == "distinct":
        return random.permutation(limit)[:count].reshape(shape) if count <= limit else None
    bound = limit + (rule != "below")
    if (count and not bound) or (rule == "offsets" and count < 1 + (limit > 0)):
        return None
    ends, inside = (
        random.choice([0, max(bound - 1, 0)], shape),
        random.integers(0, max(bound, 1), shape),
    )
    found = np.where(random.random(shape) < 0.2, ends, inside)
    if rule == "offsets":
        found.sort()
        found[0], found[-1] = 0, limit
    return found


def unwritten(shape: tuple[int, ...], dtype: DType) -> Array:
    byte = 1 if dtype.kind == "b" else 7 if bits_of(dtype) == 4 else _UNWRITTEN_BYTE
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
