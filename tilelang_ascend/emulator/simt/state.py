"""The threads on one path through a SIMT function."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from ...ir.numerics import Array
from ..machine.refs import Overrun, Ref


class Memory(Protocol):
    def per_block(self, blocks: Array) -> Array: ...


_M = TypeVar("_M", bound=Memory)


class ThreadGroup(Generic[_M]):
    """The threads on one path: each one's block among those in step, its warp, and its number in
    each loop of threads around it. A value is the same in all, or an array over them."""

    def __init__(
        self, machine: _M, values: list[Any], block: Array, warp: Array, ids: list[Array]
    ) -> None:
        self.machine, self.values, self.block, self.warp, self.ids = (
            machine,
            values,
            block,
            warp,
            ids,
        )
        self.count = len(block)

    @cached_property
    def leaders(self) -> Array:
        """Whether each thread is the first of its warp."""
        return np.concatenate([[True], self.warp[1:] != self.warp[:-1]])

    @cached_property
    def warps(self) -> Array:
        return self.machine.per_block(self.block[self.leaders])

    @cached_property
    def population(self) -> Array:
        return self.machine.per_block(self.block)

    def pick(self, which: Array, slots: Sequence[int]) -> ThreadGroup[_M]:
        """Some of the threads, of whose values only `slots` are still needed."""
        values = list(self.values)
        for slot in slots:
            values[slot] = _picked(values[slot], which)
        ids = [numbers[which] for numbers in self.ids]
        return ThreadGroup(self.machine, values, self.block[which], self.warp[which], ids)

    def where(self, mask: Any, slots: Sequence[int]) -> tuple[ThreadGroup[_M] | None, Array | None]:
        """The threads in which `mask` holds, and their positions unless they are all."""
        if type(mask) is not np.ndarray:
            return self if mask else None, None
        which = np.flatnonzero(mask)
        if len(which) in (0, self.count):
            return self if len(which) else None, None
        return self.pick(which, slots), which

    def own(self, value: Any) -> Any:
        return value


def _picked(value: Any, which: Array) -> Any:
    if type(value) is np.ndarray:
        return value[which] if value.ndim else value
    if isinstance(value, Ref | Overrun):
        return type(value)(*(_picked(part, which) for part in value))
    return tuple(_picked(part, which) for part in value) if type(value) is tuple else value
