"""The loads and stores of a vector function, and how they depend on each other."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import CompileError
from ...ir.core import Op
from ...ir.numerics import Array
from ...ir.types import Scalar, is_one_to_one
from .graph import Graph, Node

# Of each loop: its trips, and the lanes of a register if it runs along the lanes of a long one.
Loops = list[tuple[int, int]]


@dataclass(eq=False)
class Transfer:
    """All executions of one load or store. Its axes are the loops, then the register's own.

    `shift` counts elements into the `operand`, and `origin` bits into `space`, which is the same
    for operands that may overlap.
    """

    op: Op
    operand: int
    space: int
    origin: int
    shift: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    element: Scalar
    stored: Node | None = None

    @cached_property
    def span(self) -> tuple[int, int]:
        return self.reach()

    @cached_property
    def pattern(self) -> tuple[Any, ...]:
        steps = tuple(stride * (size > 1) for size, stride in zip(self.sizes, self.strides))
        return self.origin, self.sizes, steps, self.element

    def reach(self, first_axis: int = 0) -> tuple[int, int]:
        """Its first bit and the one after its last, over the axes from `first_axis` on."""
        ends = [(n - 1) * s for n, s in zip(self.sizes[first_axis:], self.strides[first_axis:])]
        low, high = sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends) + 1
        return self.origin + low * self.element.bits, self.origin + high * self.element.bits

    def meets(self, other: Transfer) -> bool:
        (low, high), (other_low, other_high) = self.span, other.span
        return self.space == other.space and low < other_high and other_low < high

    def addresses(self) -> Array:
        steps: Any = np.indices(self.sizes, sparse=True)
        offsets = sum(step * stride for step, stride in zip(steps, self.strides))
        return np.ravel(self.origin + offsets * self.element.bits)

    def iterations(self, loops: Loops) -> Array:
        """For each element, the last iteration of `loops` to access it, counted through all."""
        steps: Any = np.indices(self.sizes, sparse=True)
        count: Any = 0
        for axis, (trips, lanes) in enumerate(loops):
            own = steps[-1] // lanes if lanes else steps[axis]
            count = count * trips + (own if own.size > 1 else trips - 1)
        return np.broadcast_to(count, self.sizes).ravel()


def can_run_at_once(transfers: list[Transfer], loops: Loops) -> bool:
    """Whether running each op for all iterations of the last of `loops`, and then the next op,
    gives what running the iterations in turn does. `transfers` are that loop's, in order."""
    lanes = loops[-1][1]
    axis = -1 if lanes else len(loops) - 1
    for at, store in enumerate(transfers):
        if store.stored and not is_one_to_one(store.sizes, store.strides):
            return False
        for other_at, other in enumerate(transfers) if store.stored else ():
            if not other.meets(store) or other.pattern == store.pattern:
                continue
            step = store.strides[axis] * store.element.bits
            ends = (*store.reach(axis + 1), *other.reach(axis + 1))
            in_step = other.strides[axis] * other.element.bits == step
            if in_step and max(ends) - min(ends) <= abs(step) and not lanes:
                continue
            if other.stored or other_at > at or not _keeps_ahead(other, store, loops):
                return False
    return True


def _keeps_ahead(load: Transfer, store: Transfer, loops: Loops) -> bool:
    """Whether no element is loaded after the iteration that stores it, as in a cast in place."""
    unit = max(load.element.bits, store.element.bits)
    wanted, written = load.addresses() // unit, store.addresses() // unit
    low = min(wanted.min(), written.min())
    first = np.full(max(wanted.max(), written.max()) - low + 1, np.iinfo(np.int64).max)
    np.minimum.at(first, written - low, store.iterations(loops))
    return bool((first[wanted - low] >= load.iterations(loops)).all())


class Traffic:
    """Memory is read before the function and written after it, so a load of what the function
    has stored takes the stored value instead."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.all: list[Transfer] = []
        self.loads: list[Transfer] = []  # those that do read memory, one for each graph input
        self.stores: list[Transfer] = []
        self._loaded: dict[Any, Node] = {}

    def store(self, transfer: Transfer) -> None:
        self.all.append(transfer)
        self.stores = [
            s for s in self.stores if (s.space, s.pattern) != (transfer.space, transfer.pattern)
        ]
        self.stores.append(transfer)

    def load(self, transfer: Transfer) -> Node:
        self.all.append(transfer)
        earlier = [store for store in self.stores if store.meets(transfer)]
        if earlier and earlier[-1].pattern == transfer.pattern and earlier[-1].stored:
            return earlier[-1].stored
        loops = self.graph.rank - 2
        shape = (*transfer.sizes[:loops], math.prod(transfer.sizes[loops:]))
        missing, patches = np.ones(math.prod(shape) if earlier else 1, np.bool_), []
        for store in reversed(earlier):
            source = _positions(transfer, store)
            taken = np.flatnonzero(missing & (source >= 0))
            missing[taken] = False
            patches += [(store, taken, source[taken])] if len(taken) else []
        node = self._read(transfer, shape) if missing.any() else None
        return self._patched(node, patches, shape) if patches or node is None else node

    def _read(self, transfer: Transfer, shape: tuple[int, ...]) -> Node:
        key = transfer.space, transfer.pattern
        if key not in self._loaded:
            self.loads.append(transfer)
            given = self.graph.input(1)
            self._loaded[key] = self.graph.whole(
                lambda x: x.reshape(-1, *shape), [given], shape[-1]
            )
        return self._loaded[key]

    def _patched(self, node: Node | None, patches: list[Any], shape: tuple[int, ...]) -> Node:
        loops = len(shape) - 1

        def patch(*arrays: Array) -> Array:
            blocks = max(len(x) for x in arrays)
            whole = np.empty((blocks, *shape), arrays[0].dtype)
            if node:
                whole[...] = arrays[-1]
            for x, (store, taken, source) in zip(arrays, patches):
                x = np.broadcast_to(
                    x, (blocks, *store.sizes[:loops], math.prod(store.sizes[loops:]))
                )
                whole.reshape(blocks, -1)[:, taken] = x.reshape(blocks, -1)[:, source]
            return whole

        inputs = [store.stored for store, _, _ in patches] + ([node] if node else [])
        return self.graph.whole(patch, inputs, shape[-1])


def _positions(load: Transfer, store: Transfer) -> Array:
    """For each element of `load`, its position in `store`, or -1."""
    unit = max(load.element.bits, store.element.bits)
    wanted, written = load.addresses() // unit, store.addresses() // unit
    low = min(wanted.min(), written.min())
    table = np.full(max(wanted.max(), written.max()) - low + 1, -1)
    table[written - low] = np.arange(len(written))
    found: Array = table[wanted - low]
    if load.element is not store.element and (found >= 0).any():
        raise CompileError(
            f"the emulator cannot load as {load.element} what was just stored as {store.element}",
            load.op.loc,
        )
    return found
