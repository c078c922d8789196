"""The loads, stores and atomics of one call's threads, each at an address of its own."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...errors import AccessError, CompileError
from ...ir.core import Op
from ...ir.dialects.vector import ATOMIC_KINDS
from ...ir.numerics import Array
from ..checks.bounds import describe
from ..checks.stores import as_rows
from ..machine.core import Core
from ..machine.forms import ATOMIC, READ, WRITE
from ..machine.memory import Memories
from ..machine.refs import Ref, Space, memory_name
from ..ops.scalars import from_array, typed
from ..ops.views import element_of
from .races import Touch, report_races
from .state import ThreadGroup

_UPDATES: dict[str, np.ufunc] = {
    "addf": np.add,
    "addi": np.add,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
}
_UPDATES |= {"maximumf": np.maximum, "maxs": np.maximum, "minimumf": np.minimum, "mins": np.minimum}
_SCRAMBLE = 2654435761


class ThreadMemory:
    """With no data to run on, loaded indices are taken to be scattered."""

    def __init__(self, core: Core, warp_size: int) -> None:
        self.core, self.machine, self.warp_size = core, core.machine, warp_size
        self.has_data = self.machine.binding.memory is not None
        self.findings, self.marks = self.machine.settings.findings, self.machine.marks
        self.instructions = np.zeros(core.lanes.count)  # that each block's warps issued
        self.touches: list[Touch] = []

    def per_block(self, blocks: Array) -> Array:
        return np.bincount(blocks, minlength=self.core.lanes.count)

    def require_written(self, threads: ThreadGroup[Any], slot: int, op: Op, what: str) -> None:
        if self.marks:
            self.marks.steers(threads.values[slot + 1], op, what)

    def load(self, op: Op, threads: ThreadGroup[Any], ref: Ref, indices: list[Any]) -> list[Any]:
        """The values, and their marks."""
        touch, inside = self._touch(op, READ, threads, ref, indices)
        found, marks = np.zeros(threads.count, ref.element.numpy), np.zeros(threads.count, np.uint8)
        if not self.has_data:
            found[:] = touch.address * _SCRAMBLE % 2**15
            return [from_array(found), marks]
        elements, at = self._elements(self.machine.memories, touch, found.dtype)
        found[inside] = elements[at]
        if self.marks and self.marks.tracks(ref.space):
            shadow, at = self._elements(self.marks.shadow, touch, np.dtype(np.uint8))
            marks[inside] = shadow[at]
        return [from_array(found), self.marks.loaded(op, marks, found) if self.marks else marks]

    def store(
        self,
        op: Op,
        threads: ThreadGroup[Any],
        ref: Ref,
        indices: list[Any],
        value: Any,
        marks: Any = 0,
    ) -> None:
        kind = ATOMIC_KINDS[op.attrs["kind"]] if op.name == "memref.atomic_rmw" else None
        if kind and kind not in _UPDATES:
            raise CompileError(f"the emulator cannot run the atomic `{kind}`", op.loc)
        touch, inside = self._touch(op, ATOMIC if kind else WRITE, threads, ref, indices)
        if not self.has_data:
            return
        values = np.broadcast_to(typed(value, ref.element), threads.count)[inside]
        elements, at = self._elements(self.machine.memories, touch, values.dtype)
        if kind:
            _UPDATES[kind].at(elements, at, values)
        else:
            elements[at] = values
            self._keep(values)
        if self.marks and not self.marks.tracks(ref.space):
            self.marks.require(marks, op, describe(self.machine, ref.space))
        elif self.marks:
            shadow, at = self._elements(self.marks.shadow, touch, np.dtype(np.uint8))
            marks = np.broadcast_to(marks, threads.count)[inside]
            for byte in (at + offset for offset in range(touch.size)):
                shadow[byte] = np.maximum(marks, shadow[byte]) if kind else marks

    def copy_rows(
        self, threads: ThreadGroup[Any], sides: list[tuple[Op, Ref, list[Any], int]], n: int
    ) -> bool:
        """What a loop of `n` threads that each copy an element does, a whole row at a time. A side
        is an access, its indices for the first thread, and the axis of the row. Does nothing and
        returns false unless the rows are contiguous and in bounds."""
        touches = []
        for kind, (op, ref, indices, axis) in zip((READ, WRITE), sides):
            first, size = element_of(ref, indices), ref.element.bits // 8
            address = np.broadcast_to(first.base + first.offset * size, threads.count)
            if np.any(ref.strides[axis] != 1) or np.any(ref.sizes[axis] < n) or not size:
                return False
            if self.has_data and (
                any(np.any(overrun.lanes) for overrun in first.overruns)
                or address.min() < 0
                or address.max() + n * size > self._size(ref.space)
            ):
                return False
            leaders = np.ones(threads.count, np.bool_)
            touches.append(
                Touch(op, kind, ref.space, n * size, address, threads.block, threads.ids, leaders)
            )
        source, target = touches
        if source.space == target.space:
            return False
        self.touches += touches
        if self.has_data:
            row = np.dtype((np.void, source.size))
            (read, at), (written, to) = (
                self._elements(self.machine.memories, t, row) for t in touches
            )
            written[to] = rows = read[at]
            self._keep(rows)
        return True

    def _keep(self, values: Array) -> None:
        """What the last access stored, in case it races with another store."""
        if self.machine.settings.stores:
            self.touches[-1] = self.touches[-1]._replace(values=as_rows(values))

    def _size(self, space: Space) -> int:
        if isinstance(space, int):
            return self.machine.binding.sizes[space]
        return self.machine.launch.chip.capacity[memory_name(space)]

    def join(self, since: int, parent: Array, number: Array, level: int) -> None:
        """A loop of threads has ended: look for races among the accesses from `since` on."""
        if self.findings.enabled and self.has_data:
            names = {t.space: describe(self.machine, t.space) for t in self.touches[since:]}
            report_races(self.findings, self.touches[since:], parent, number, level, names)

    def _elements(self, memories: Memories, touch: Touch, dtype: Any) -> tuple[Array, Array]:
        """A view with an element at every byte of the memory, and where the threads' are."""
        data, at = memories.storage(touch.space), touch.address
        if isinstance(touch.space, str):
            at = at + self.core.lanes.ids[touch.block] * memories.size(touch.space)
        if not (at % dtype.itemsize).any():
            return np.ndarray(len(data) // dtype.itemsize, dtype, data), at // dtype.itemsize
        return np.ndarray(len(data) - dtype.itemsize + 1, dtype, data, 0, (1,)), at

    def _touch(
        self, op: Op, kind: int, threads: ThreadGroup[Any], ref: Ref, indices: list[Any]
    ) -> tuple[Touch, Any]:
        """Log an access. After a warning, only the threads that stay in their memory make it."""
        if ref.element.bits == 1:
            raise CompileError("threads cannot address single bits", op.loc)
        ref, size = element_of(ref, indices), ref.element.bits // 8
        address = np.broadcast_to(ref.base + ref.offset * size, threads.count)
        inside: Any = slice(None)
        if self.has_data:
            limit = self._size(ref.space)
            self._check_indices(op, threads, ref)
            if address.min() < 0 or address.max() + size > limit:
                inside = (address >= 0) & (address + size <= limit)
                where = (
                    f"byte {address[np.argmin(inside)]:,} of {describe(self.machine, ref.space)}"
                )
                self.findings.add(
                    AccessError(
                        f"out of bounds: a thread touches {where}, which has {limit:,}", op.loc
                    ),
                    "out of bounds",
                )
        block, leaders, *ids = (x[inside] for x in (threads.block, threads.leaders, *threads.ids))
        self.touches.append(Touch(op, kind, ref.space, size, address[inside], block, ids, leaders))
        return self.touches[-1], inside

    def _check_indices(self, op: Op, threads: ThreadGroup[Any], ref: Ref) -> None:
        for overrun in ref.overruns if self.findings.enabled else ():
            if np.any(overrun.lanes):
                at = int(np.argmax(overrun.lanes))
                start, size, extent = (np.broadcast_to(n, threads.count)[at] for n in overrun[2:])
                what = (
                    f"index {start} is"
                    if size == 1
                    else f"positions {start} to {start + size - 1} are"
                )
                gm = isinstance(ref.space, int)
                owner = describe(self.machine, ref.space) if gm else "a buffer in UB"
                block = self.machine.chunk.first + self.core.lanes.ids[threads.block[at]]
                self.findings.add(
                    AccessError(
                        f"out of bounds: {what} outside axis {overrun.axis} of {owner}, "
                        f"whose size is {extent} (block {block}). Keep the index inside, or guard "
                        "the access with `if`.",
                        op.loc,
                    ),
                    "out of bounds",
                )
