"""The values of a launch's stores. They are only kept, in a second run, once two stores race."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir.numerics import Array
from ..machine.refs import Access, BlockBatch
from .footprints import distinct

Stored = tuple[Array, Array]  # addresses, and a row of bytes for each


class NeedsValues(Exception):
    """Whether there is a fault depends on what two stores wrote."""


class Stores:
    def __init__(self) -> None:
        self._events: dict[int, Callable[[int], Stored]] = {}

    def add(self, event: int, of_block: Callable[[int], Stored]) -> None:
        self._events[event] = of_block

    def add_tile(self, event: int, first: int, lanes: BlockBatch, to: Access, values: Any) -> None:
        """`first` is the number of the chunk's first block."""
        whole = np.empty((lanes.count, *to.sizes), to.element.numpy)
        whole[...] = values

        def of_block(block: int) -> Stored:
            at = lanes.position[block - first]
            start = to.start[at] if isinstance(to.start, np.ndarray) else to.start
            addresses = start + _offsets(to.sizes, to.strides) * whole.itemsize
            return addresses, as_rows(whole[at, ...])

        self.add(event, of_block)

    def agree(self, event: int, block: int, other_event: int, other_block: int) -> bool:
        """Whether two stores wrote the same bytes wherever they overlap."""
        if event not in self._events or other_event not in self._events:
            return False
        one, other = self._events[event](block), self._events[other_event](other_block)
        if all(map(np.array_equal, one, other)):
            return True
        (at, data), (other_at, other_data) = _by_byte(*one), _by_byte(*other)
        shared = distinct(np.concatenate([at << 8 | data, other_at << 8 | other_data])) >> 8
        return bool(np.diff(shared).all())


def as_rows(values: Array) -> Array:
    return np.ascontiguousarray(values).reshape(-1, 1).view(np.uint8)


def _by_byte(addresses: Array, rows: Array) -> tuple[Array, Array]:
    return (addresses[:, None] + np.arange(rows.shape[1])).ravel(), rows.ravel()


@functools.lru_cache(maxsize=16)
def _offsets(sizes: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    offsets = np.zeros(1, np.int64)
    for size, stride in zip(sizes, strides):
        offsets = (offsets[:, None] + np.arange(size) * stride).ravel()
    return offsets
