"""Pins, buffers, copies and synchronisation. Each body is the eager meaning."""

from __future__ import annotations

import builtins
import contextlib
from typing import Any

import numpy as np

from ..errors import CompileError
from .dispatch import primitive
from .dtypes import as_dtype
from .eager import array_in_gm, as_shape, cast, plain_index
from .markers import GM, UB, MemoryName
from .tiles import ElementType, Integer, Operand, Shape, Tile


@primitive
def pin(
    value: Tile, memory: MemoryName, buffers: int | None = None, address: int | None = None
) -> Tile:
    """`value`, with its shape and type, held in `memory`.

    It may be given `buffers` rotating slots, or a byte `address`.
    """
    return value


@primitive
def alloc(
    shape: Shape, dtype: ElementType, memory: MemoryName = UB, address: int | None = None
) -> Tile:
    """An unwritten buffer of this shape and type in `memory`, optionally at a byte `address`."""
    zeros = np.zeros(as_shape(shape), as_dtype(dtype))
    buffer = array_in_gm(zeros)
    buffer.in_gm, buffer.is_buffer = memory is GM, True
    return buffer  # type: ignore[no-any-return]


def _place(given: Tile) -> np.ndarray[Any, Any]:
    origin = getattr(given, "origin", None)
    return np.asarray(given if origin is None else origin)


@primitive
def copy(source: Tile, destination: Tile) -> None:
    """One transfer between buffers, arguments or slices of them; a short tile fills a corner.

    Both have one type, unless the source is in L0C, and the same number of axes.
    """
    given, target = _place(source), _place(destination)
    if given.ndim != target.ndim:
        raise CompileError(f"cannot copy shape {given.shape} to shape {target.shape}")
    corner = tuple(slice(min(a, b)) for a, b in zip(given.shape, target.shape))
    target[corner] = cast(given[corner], target.dtype)


def _combine(function: np.ufunc, tensor: Tile, index: object, value: Operand) -> None:
    with np.errstate(all="ignore"):
        function.at(np.asarray(tensor), plain_index(index), cast(value, tensor.dtype))


@primitive
def atomic_add(tensor: Tile, index: object, value: Operand) -> None:
    """`tensor[index] += value`, safe between blocks and with repeated indices.

    `tensor` is in GM. `value` is converted to its type, and broadcast to the shape of the index.
    """
    _combine(np.add, tensor, index, value)


@primitive
def atomic_max(tensor: Tile, index: object, value: Operand) -> None:
    """As `atomic_add`, but it keeps the larger. The type is signed or a float, and NaN wins."""
    _combine(np.maximum, tensor, index, value)


@primitive
def atomic_min(tensor: Tile, index: object, value: Operand) -> None:
    """As `atomic_add`, but it keeps the smaller. The type is signed or a float, and NaN wins."""
    _combine(np.minimum, tensor, index, value)


@primitive
def set_flag(source: str, target: str, event: Integer = 0) -> None:
    """Signal pipe `target` once the earlier work of pipe `source` is done."""


@primitive
def wait_flag(source: str, target: str, event: Integer = 0) -> None:
    """Stall pipe `target` until the matching `set_flag` has fired."""


@primitive
def barrier(pipe: str = "ALL") -> None:
    """Finish the earlier work of one pipe, or of all the core's pipes, before going on."""


@primitive
def set_cross_flag(pipe: str, flag: Integer, mode: str = "pair") -> None:
    """Signal other cores once the earlier work of `pipe` is done.

    `mode` is "pair" (between the Cube and its Vector cores), "vectors" (between the two Vector
    cores) or "all" (between all cores of this kind).
    """


@primitive
def wait_cross_flag(flag: Integer, pipe: str = "S") -> None:
    """Wait for a cross-core flag. On the 950 only `pipe` stalls; "S" stalls the whole core."""


@primitive
def sync_all() -> None:
    """A barrier over all blocks, which must all be resident. Eager mode cannot run it."""
    raise CompileError("eager mode runs blocks one after another, so it cannot run tile.sync_all")


@primitive
def cube() -> contextlib.AbstractContextManager[None]:
    """`with tile.cube():` puts the enclosed code on the Cube core."""
    return contextlib.nullcontext()


@primitive
def vector() -> contextlib.AbstractContextManager[None]:
    """`with tile.vector():` puts the enclosed code on the Vector side."""
    return contextlib.nullcontext()


@primitive
def print(*values: object, block: int | None = None) -> None:
    """Show text, scalars and tiles as the kernel runs, in every block or in block `block`."""
    builtins.print(*values)
