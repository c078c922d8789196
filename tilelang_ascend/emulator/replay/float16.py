"""Conversions of narrow floats that give NumPy's bits, in a fraction of its time.

NumPy converts float16 one element at a time, and raises a floating-point flag for each result
that underflows. Here whole arrays go through integer and float32 arithmetic. Small arrays, and
those that hold infinity or NaN, are left to NumPy.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ir.numerics import Array, DType

_FEW = 4096  # elements, below which the extra calls cost more than they save
_AT_ONCE = 2**16  # elements, so that the temporaries stay in the cache
_SIGN = np.int32(-(2**31))
_EXPONENT = np.int32(0x7F800000)
_SMALLEST_NORMAL = np.float32(2.0**-14)
_LARGEST = 65504
_REBIAS = np.float32(2.0**112)
# A float32 of this size has a spacing of one float16 step, so adding it rounds to nearest even.
_ROUNDER = np.float32(1.5 * 2**13)


def _in_pieces(convert: Any, x: Array, dtype: Any) -> Array:
    """`convert(piece, out)` says whether it could do that piece."""
    flat, out = np.ascontiguousarray(x).reshape(-1), np.empty(x.shape, dtype)
    for first in range(0, flat.size, _AT_ONCE):
        piece, target = flat[first : first + _AT_ONCE], out.reshape(-1)[first : first + _AT_ONCE]
        if not convert(piece, target):
            target[...] = piece.astype(np.float16, copy=False)
    return out


def _widen(x: Array, out: Array) -> bool:
    bits = out.view(np.int32)
    np.copyto(bits, x.view(np.int16))
    bits <<= 13
    bits &= _SIGN | 0x0FFFFFFF
    out *= _REBIAS
    return bool(out.max() <= _LARGEST and out.min() >= -_LARGEST)


def _rounder_for(x: Array) -> Array | None:
    """Two to the exponent that each element has as a float16."""
    scale: Array = (x.view(np.int32) & _EXPONENT).view(np.float32)
    if scale.max() >= 2**15:
        return None
    return np.clip(scale, _SMALLEST_NORMAL, np.float32(np.inf), out=scale)


def _round(x: Array, out: Array) -> bool:
    rounder = _rounder_for(x)
    if rounder is None:
        return False
    rounder *= _ROUNDER
    np.add(x, rounder, out=out)
    out -= rounder
    if x.view(np.int32).min() < 0:  # a negative number may have become +0
        bits = out.view(np.int32)
        bits |= np.bitwise_and(x.view(np.int32), _SIGN, out=rounder.view(np.int32))
    return True


def _narrow(x: Array, out: Array) -> bool:
    rounder = _rounder_for(x)
    if rounder is None:
        return False
    rounder *= np.float32(2**13)
    total = np.abs(x)
    total += rounder
    # The sum's low bits count float16 steps, and its exponent is 13 more than the result's.
    bits, spare = total.view(np.int32), rounder.view(np.int32)
    bits += np.right_shift(bits, 13, out=spare)
    bits -= (127 + 13 - 14) << 10
    bits &= 0x7FFF
    np.right_shift(x.view(np.int32), 16, out=spare)
    spare &= 0x8000
    bits |= spare
    np.copyto(out.view(np.int16), bits, "unsafe")
    return True


def widen(x: Array) -> Array:
    """`x.astype(float32)`."""
    if x.dtype != np.float16 or x.size < _FEW:
        return x.astype(np.float32)
    return _in_pieces(_widen, x, np.float32)


def narrow(x: Array, dtype: DType) -> Array:
    """`x.astype(dtype)`, for float32."""
    if dtype != np.float16 or x.size < _FEW:
        return x.astype(dtype)
    return _in_pieces(_narrow, x, np.float16)


def rounded(x: Array, dtype: DType) -> Array:
    """`x.astype(dtype).astype(float32)`, for float32."""
    if dtype != np.float16 or x.size < _FEW:
        return x.astype(dtype).astype(np.float32)
    return _in_pieces(_round, x, np.float32)
