"""Shares the lanes of one large computation among the machine's cores.

Each lane's result depends on that lane alone, so the bits are the same with any number of threads.
The checks stay on the calling thread, and so do all writes to memory.
"""

from __future__ import annotations

import contextvars
import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ...errors import TileError
from ...ir.numerics import Array

THREADS_VARIABLE = "TILE_ASCEND_THREADS"
LEAST_WORK = 2**19  # elements of a Vector op for each thread, below which waking it costs more
PRODUCTS_PER_ELEMENT = 16  # multiply-adds that count as one such element
_MOST_BY_DEFAULT = 8


def thread_count() -> int:
    """Test runners that start a process on each core set `OMP_NUM_THREADS`, so that counts too."""
    if given := os.environ.get(THREADS_VARIABLE):
        if not given.isdecimal() or int(given) < 1:
            raise TileError(f"{THREADS_VARIABLE} must be a positive whole number, not {given!r}")
        return int(given)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(max(int(limit), 1) if limit.isdecimal() else _MOST_BY_DEFAULT, os.cpu_count() or 1)


@functools.cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """One for each `process`, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(workers, "tile-ascend")


def in_parts(function: Callable[..., Any], work: int, *arrays: Array) -> Any:
    """`function(*arrays)`, where each array has the lanes as its first axis."""
    lanes, threads = len(arrays[0]), thread_count()
    if (parts := min(threads, lanes, work // LEAST_WORK)) < 2:
        return function(*arrays)

    def part(number: int) -> Any:
        with np.errstate(all="ignore"):
            own = slice(lanes * number // parts, lanes * (number + 1) // parts)
            return function(*[array[own] for array in arrays])

    pool = _pool(os.getpid(), threads - 1)
    others = [pool.submit(contextvars.copy_context().run, part, n) for n in range(1, parts)]
    results = [part(0), *(other.result() for other in others)]
    counts = np.diff(lanes * np.arange(parts + 1) // parts).tolist()
    if type(results[0]) is tuple:
        return tuple(_joined(pieces, counts) for pieces in zip(*results))
    return _joined(results, counts)


def _joined(pieces: Sequence[Any], counts: list[int]) -> Any:
    """A result that is the same in all lanes may have been computed once."""
    if not np.ndim(pieces[0]):
        return pieces[0]
    return np.concatenate([np.broadcast_to(x, (n, *x.shape[1:])) for x, n in zip(pieces, counts)])
