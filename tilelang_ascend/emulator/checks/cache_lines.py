"""Finds scalar stores to GM that share a cache line with what another writer stored.

The scalar unit reaches GM through its core's data cache, which is not coherent and writes back
whole lines of 64 bytes (the manual's `SetValue.md`). So a line that two cores each store a part of
keeps the part of only one. A transfer goes round the cache, and a stale line can undo it likewise.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ...errors import DeviceWarning, RaceError
from ...ir import tile
from ...ir.core import Op
from ...ir.numerics import Array
from ...target.launch import CORE_NAMES, Launch
from ..machine.log import Segment
from ..machine.refs import Access
from ..machine.state import Binding
from .findings import Findings
from .footprints import runs_of

LINE_BYTES = 64
_FULL = 2**LINE_BYTES - 1


class _Write(NamedTuple):
    op: Op
    core: int
    blocks: Array
    starts: Array  # one for each block
    access: Access


class _Copy(NamedTuple):
    """A core's copy of a line: a bit for each byte that it stored, and the last op to do so."""

    stored: int
    op: Op


_Lines = dict[int, dict[tuple[int, int], _Copy]]  # by line, and then by block and core


class CacheLines:
    """Feed it a launch's log, then `finish`. An argument is taken to start at a whole line."""

    def __init__(self, launch: Launch, binding: Binding, findings: Findings) -> None:
        stores = (op for f in launch.functions.values() for op in f.find("memref.store"))
        self._cached = {op for op in stores if tile.VERBATIM in op.attrs}
        self._names, self._findings = binding.names, findings
        self._writes: dict[int, list[_Write]] = defaultdict(list)

    def add(self, segment: Segment) -> None:
        for event in segment.distinct if self._cached else ():
            for access in event.outs:
                if isinstance(access, Access) and isinstance(access.space, int) and access.count:
                    blocks = segment.chunk.first + event.lanes.ids
                    starts = np.broadcast_to(access.start, blocks.shape)
                    write = _Write(event.instruction.op, event.core, blocks, starts, access)
                    self._writes[access.space].append(write)

    def finish(self) -> None:
        for space, writes in self._writes.items():
            if lines := _dirty_lines([write for write in writes if write.op in self._cached]):
                self._between_cores(self._names[space], lines)
                transfers = [write for write in writes if write.op not in self._cached]
                self._against_transfers(self._names[space], lines, transfers)

    def _between_cores(self, name: str, lines: _Lines) -> None:
        for line, copies in lines.items():
            (first, one), *others = copies.items()
            for second, other in others:
                if one.stored == other.stored:
                    continue  # whichever line comes back last, it has all the stores
                who = " and ".join(f"{CORE_NAMES[c]} of block {b}" for b, c in (first, second))
                message = (
                    f"a shared cache line: {who} store single elements into {_place(name, line)}. "
                    "Each writes the whole line back, so a device loses stores. Collect the "
                    "elements in UB and copy them out."
                )
                places = dict.fromkeys((one.op.loc, other.op.loc))
                self._findings.add(RaceError(message, *places), "cache line")
                break

    def _against_transfers(self, name: str, lines: _Lines, transfers: list[_Write]) -> None:
        partial = sorted(n for n, copies in lines.items() if _any_partial(copies))
        bounds = np.array([*partial, np.iinfo(np.int64).max])
        for write in transfers:
            access = write.access
            offsets, bits = runs_of((access.sizes, access.strides, access.element.bits, 0))
            starts = (write.starts[:, None] + offsets // 8).ravel()
            nearest = bounds[np.searchsorted(bounds, starts // LINE_BYTES)]
            for line in nearest[nearest <= (starts + bits // 8 - 1) // LINE_BYTES][:1].tolist():
                message = (
                    f"a single element is stored into {_place(name, line)}, which a copy also "
                    "writes. The element goes through the core's cache and the copy does not, so "
                    "a device may write stale bytes back over the copy's."
                )
                store = next(iter(lines[line].values())).op
                self._findings.warn(DeviceWarning(message, store.loc, write.op.loc), "cache line")


def _dirty_lines(stores: list[_Write]) -> _Lines:
    lines: _Lines = defaultdict(dict)
    for op, core, blocks, starts, access in stores:
        element = (1 << access.element.bits // 8) - 1
        for block, start in zip(blocks.tolist(), starts.tolist()):
            line, byte = divmod(start, LINE_BYTES)
            before = lines[line].get((block, core))
            lines[line][block, core] = _Copy(element << byte | (before.stored if before else 0), op)
    return lines


def _any_partial(copies: dict[tuple[int, int], _Copy]) -> bool:
    return any(copy.stored != _FULL for copy in copies.values())


def _place(name: str, line: int) -> str:
    return f"the line at bytes {line * LINE_BYTES:,} to {(line + 1) * LINE_BYTES - 1:,} of `{name}`"
