"""Element types, and NumPy's promotion rules without float64."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import CompileError
from ..ir.numerics import DType, dtype_named, is_float, is_int4, is_narrow_float

float32 = np.dtype(np.float32)
"""IEEE single precision: the type of sums and products of floats."""
float16 = np.dtype(np.float16)
"""IEEE half precision, with numbers up to 65,504."""
int8 = np.dtype(np.int8)
"""Signed 8-bit integers, which the Cube multiplies into int32."""
int16 = np.dtype(np.int16)
"""Signed 16-bit integers."""
int32 = np.dtype(np.int32)
"""Signed 32-bit integers: the type of positions and of sums of smaller integers."""
int64 = np.dtype(np.int64)
"""Signed 64-bit integers."""
uint8 = np.dtype(np.uint8)
"""Unsigned 8-bit integers."""
uint16 = np.dtype(np.uint16)
"""Unsigned 16-bit integers."""
uint32 = np.dtype(np.uint32)
"""Unsigned 32-bit integers. With a signed type they give int64."""
bool_ = np.dtype(np.bool_)
"""What a comparison gives. An array of them has a byte for each."""

# These are made on first use, by `__getattr__`.
bfloat16: DType
"""16-bit floats with the range of float32 and 8 bits of precision."""
float8_e4m3: DType
"""8-bit floats up to 448, with NaN and no infinity. Only the 950 has them."""
float8_e5m2: DType
"""8-bit floats up to 57,344, with NaN and infinity. Only the 950 has them."""
float8_e8m0: DType
"""The scales of the MX formats: a byte for a power of two from 2**-127 to 2**127, or NaN."""
float4_e2m1: DType
"""0, 0.5, 1, 1.5, 2, 3, 4 and 6, with a sign. Two share a byte on the device."""
int4: DType
"""Integers from -8 to 7. Two share a byte on the device."""
E8M0, E2M1 = "float8_e8m0fnu", "float4_e2m1fn"
_EXTENDED = {
    "bfloat16": "bfloat16",
    "float8_e4m3": "float8_e4m3fn",
    "float8_e4m3fn": "float8_e4m3fn",
    "float8_e5m2": "float8_e5m2",
    "float8_e8m0": E8M0,
    E8M0: E8M0,
    "float4_e2m1": E2M1,
    E2M1: E2M1,
    "int4": "int4",
}
NATIVE = (float32, float16, int8, int16, int32, int64, uint8, uint16, uint32, bool_)
_BY_NAME = {dtype.name: dtype.name for dtype in NATIVE} | _EXTENDED

# What an operand brings to promotion: its dtype, or `int`, `float` or `bool` for a Python number.
Kind = DType | type


def __getattr__(name: str) -> DType:
    if name not in _EXTENDED:
        raise AttributeError(name)
    return as_dtype(name)


def as_dtype(given: Any) -> DType:
    if given is float or given is int:
        return float32 if given is float else int32
    name = str(given).removeprefix("torch.")
    if name not in _BY_NAME and given is not None:
        try:
            name = np.dtype(given).name
        except (TypeError, ValueError):
            name = repr(given)
    if name not in _BY_NAME:
        advice = "convert it to float32" if name == "float64" else "use " + ", ".join(_BY_NAME)
        raise CompileError(f"Ascend has no type {name}; {advice}")
    return dtype_named(_BY_NAME[name])


def promote(*kinds: Kind) -> DType:
    """The type in which an op on `kinds` is computed. Python numbers adapt to the others."""
    typed = [kind for kind in kinds if isinstance(kind, np.dtype)]
    result = typed[0] if typed else bool_
    for dtype in typed[1:]:
        result = _join(result, dtype)
    if any(kind is float for kind in kinds) and not is_float(result):
        return float32
    if len(typed) < len(kinds) and is_coded(result):  # they hold too few numbers to adapt to
        return float32
    return int32 if result == bool_ and any(kind is int for kind in kinds) else result


def _join(a: DType, b: DType) -> DType:
    if a == b:
        return a
    a, b = (int8 if is_int4(t) else float32 if t.name == E8M0 else t for t in (a, b))
    if not (is_float(a) or is_float(b)):
        return np.promote_types(a, b)
    if is_float(a) and is_float(b):
        return float32 if a.itemsize == b.itemsize else max(a, b, key=lambda t: t.itemsize)
    real, whole = (a, b) if is_float(a) else (b, a)
    return real if whole == bool_ or whole.itemsize < real.itemsize else float32


def is_coded(dtype: DType) -> bool:
    """Whether this is a float that the IR has no type for, so that tiles hold its bits."""
    return dtype.kind == "V" and dtype.name in (E8M0, E2M1)


def working(dtype: DType) -> DType:
    """A type of the IR that holds every value of `dtype`: MLIR's integers have no sign."""
    if dtype.kind == "u":
        return np.promote_types(dtype, int8)
    return int8 if is_int4(dtype) else float32 if is_coded(dtype) else dtype


def floating(dtype: DType) -> DType:
    """The type of `exp` or `/` on `dtype`."""
    return dtype if is_float(dtype) else float32


def accumulator(dtype: DType) -> DType:
    """The type of a sum of `dtype`."""
    if is_float(dtype):
        return float32 if is_narrow_float(dtype) else dtype
    return int64 if dtype in (int64, uint32) else int32


def matmul_type(a: DType, b: DType) -> DType:
    if a != b:
        raise CompileError(
            f"`@` needs operands of one type, but got {a} and {b}. Convert one with .astype()."
        )
    if is_coded(a):
        raise CompileError(f"`@` cannot take {a}; use tile.scaled_matmul, or .astype()")
    if not is_float(a) and working(a) != int8:
        raise CompileError(
            f"the Cube cannot multiply {a} matrices; use a float type or int8 or int4"
        )
    return accumulator(a)
