"""The numbers in a `dense<...>` or `dense_resource<...>` attribute."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from ..errors import CompileError
from .attributes import Dense
from .numerics import Array
from .types import I1, Scalar, Shaped, Tensor, scalar_for

_ITEM = re.compile(r"[^\s,\[\]]+")
_ALIGNMENT_BYTES = 4  # a blob starts with its alignment


def dense_of(data: Array) -> Dense:
    stored = data.view(np.int8) if data.dtype.kind == "b" else data
    type_ = Tensor(data.shape, scalar_for(stored.dtype))
    return Dense(f'dense<"0x{stored.tobytes().hex().upper()}">', type_)


def array_of(dense: Dense, blobs: dict[str, str] | None = None) -> Array:
    """The elements; a splat gives an array of no dimensions."""
    type_ = dense.type
    kind, _, body = dense.literal[:-1].partition("<")
    if kind == "sparse" or not isinstance(type_, Shaped) or None in type_.shape:
        raise CompileError(f"a {kind} constant of type {type_} is not supported")
    shape, element = tuple(size or 0 for size in type_.shape), type_.element
    body = body.strip()
    try:
        if kind == "dense_resource":
            blob = (blobs or {}).get(body.strip('"'))
            if blob is None:
                raise CompileError(f"the file does not hold the data of the resource `{body}`")
            data = bytes.fromhex(blob[2:])[_ALIGNMENT_BYTES:]
            return np.frombuffer(data, element.numpy).reshape(shape)
        if body.startswith('"'):
            items = _unpacked(bytes.fromhex(body[3:-1]), element, math.prod(shape))
        else:
            with np.errstate(all="ignore"):
                items = np.array(
                    [_item(text, element) for text in _ITEM.findall(body)], element.numpy
                )
        return items.reshape(() if items.size == 1 else shape)
    except (ValueError, OverflowError):
        raise CompileError(f"malformed MLIR: this constant's data is not a {type_}") from None


def _unpacked(data: bytes, element: Scalar, count: int) -> Array:
    if element is not I1:
        return np.frombuffer(data, element.numpy)
    bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little").astype(bool)
    return bits[: 1 if data in (b"\0", b"\xff") else count]


def _item(text: str, element: Scalar) -> Any:
    if text in ("true", "false"):
        return text == "true"
    if element.is_float and "x" not in text:
        return float(text)
    size = element.numpy.itemsize
    bits = int(text, 16 if "x" in text else 10)
    if not -(256**size) // 2 <= bits < 256**size:
        raise OverflowError(text)
    return np.array(bits % 256**size, f"u{size}").view(element.numpy)[()]
