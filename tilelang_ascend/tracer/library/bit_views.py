"""The traced meaning of `x.view(dtype)`. Between widths, the first piece has the lowest bits."""

from __future__ import annotations

from typing import Any

from ...errors import CompileError
from ...ir.builders.decompose import bitcast
from ...ir.core import Value
from ...ir.index import Index
from ...ir.numerics import bits_of
from ...ir.shapes import shape_of
from ...ir.types import I16, SCALARS, Scalar, scalar_for
from ...lang import dtypes
from ...lang.eager import check_view
from ..coercion import as_tile, require_equal
from ..narrow_types import wrapped_to_int4
from ..values import Tile, builder


def view(x: Any, dtype: Any) -> Tile:
    b, given, dtype = builder(), as_tile(x), dtypes.as_dtype(dtype)
    check_view(given.dtype, dtype, given.ndim)
    old, new = bits_of(given.dtype), bits_of(dtype)
    value = given.value
    if old != new:
        value = (_split if new < old else _join)(bitcast(b, value, _integer(old)), old, new)
    return Tile(bitcast(b, value, scalar_for(dtype)), dtype)


def _integer(bits: int) -> Scalar:
    return SCALARS[f"i{max(bits, 8)}"]


def _every(count: int, first: int, rank: int) -> tuple[list[Index], list[int]]:
    """The offsets and steps that pick every `count`th element of the last axis."""
    return [*[0] * (rank - 1), first], [*[1] * (rank - 1), count]


def _split(words: Value, old: int, new: int) -> Value:
    b, count, (*lead, length) = builder(), old // new, shape_of(words)
    pieces = b.fill(b.constant(0, _integer(new)), (*lead, length * count))
    words = b.cast(words, I16) if old < 16 else words
    for at in range(count):
        piece = b.with_number("shr", words, at * new) if at else words
        piece = wrapped_to_int4(b, piece) if new == 4 else b.cast(piece, pieces.element)
        pieces = b.update(pieces, piece, *_every(count, at, len(lead) + 1))
    return pieces


def _join(pieces: Value, old: int, new: int) -> Value:
    b, count, (*lead, length) = builder(), new // old, shape_of(pieces)
    if isinstance(length, int) and length % count:
        raise CompileError(f"this view joins {count} elements, but the last axis has {length}")
    require_equal(length // count * count, length)
    words = None
    for at in range(count):
        offsets, steps = _every(count, at, len(lead) + 1)
        piece = b.slice(pieces, offsets, (*lead, length // count), steps)
        piece = b.with_number("and", b.cast(piece, _integer(max(new, 16))), 2**old - 1)
        words = b.apply("or", words, b.with_number("shl", piece, at * old)) if words else piece
    assert words
    return b.cast(words, _integer(new))
