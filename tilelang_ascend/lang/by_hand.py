"""Pins, buffers, copies and synchronisation. Each body is the eager meaning."""

from __future__ import annotations

import builtins
import contextlib
from typing import Any

import numpy as np

from ..errors import CompileError
from .dispatch import primitive
from .dtypes import as_dtype
from .eager import array_in_gm, as_shape, cast, plain_index, tile_of
from .markers import UB, Memory


@primitive
def pin(value: Any, memory: Memory, buffers: int | None = None, address: int | None = None) -> Any:
    """`value`, held in `memory`, optionally in `buffers` rotating slots or at a byte `address`."""
    return value


@primitive
def alloc(shape: Any, dtype: Any, memory: Memory = UB, address: int | None = None) -> Any:
    """An unwritten buffer in `memory`, optionally at a byte `address`."""
    zeros = np.zeros(as_shape(shape), as_dtype(dtype))
    return array_in_gm(zeros) if memory.name == "GM" else tile_of(zeros)


@primitive
def copy(source: Any, destination: Any) -> None:
    """One transfer between buffers, arguments or slices of them; a short tile fills a corner."""
    target = np.asarray(destination if destination.origin is None else destination.origin)
    if np.ndim(source) != target.ndim:
        raise CompileError(f"cannot copy shape {np.shape(source)} to shape {target.shape}")
    corner = tuple(slice(min(a, b)) for a, b in zip(np.shape(source), target.shape))
    target[corner] = cast(np.asarray(source)[corner], target.dtype)


@primitive
def atomic_add(tensor: Any, index: Any, value: Any) -> None:
    """`tensor[index] += value`, safe between blocks and with repeated indices."""
    np.add.at(np.asarray(tensor), plain_index(index), cast(value, tensor.dtype))


@primitive
def set_flag(source: str, target: str, event: Any = 0) -> None:
    """Signal pipe `target` once the earlier work of pipe `source` is done."""


@primitive
def wait_flag(source: str, target: str, event: Any = 0) -> None:
    """Stall pipe `target` until the matching `set_flag` has fired."""


@primitive
def barrier(pipe: str = "ALL") -> None:
    """Finish the earlier work of one pipe, or of all the core's pipes, before going on."""


@primitive
def set_cross_flag(pipe: str, flag: Any, mode: str = "pair") -> None:
    """Signal other cores once the earlier work of `pipe` is done.

    `mode` is "pair" (between the Cube and its Vector cores), "vectors" (between the two Vector
    cores) or "all" (between all cores of this kind).
    """


@primitive
def wait_cross_flag(flag: Any, pipe: str = "S") -> None:
    """Wait for a cross-core flag. On the 950 only `pipe` stalls; "S" stalls the whole core."""


@primitive
def sync_all() -> None:
    """A barrier over all blocks, which must all be resident. Eager mode cannot run it."""
    raise CompileError("eager mode runs blocks one after another, so it cannot run tile.sync_all")


@primitive
def cube() -> Any:
    """`with tile.cube():` puts the enclosed code on the Cube core."""
    return contextlib.nullcontext()


@primitive
def vector() -> Any:
    """`with tile.vector():` puts the enclosed code on the Vector side."""
    return contextlib.nullcontext()


@primitive
def print(*values: Any, block: int | None = None) -> None:
    """Show text, scalars and tiles as the kernel runs, in every block or in block `block`."""
    builtins.print(*values)
