"""Memory planning: gives every allocation an address, in UB, L1, L0 or the workspace.

Buffers that are never live together share bytes. Sharing with a buffer that another pipe uses
would make the pipes wait for each other, so that, like giving up extra slots, is done only as far
as the memory demands.

    %x = alloc    =>    %x = alloc {tile.offset = 8192}
"""

from __future__ import annotations

import bisect
import itertools
from dataclasses import dataclass
from typing import Literal

from ...diagnostics import remark
from ...errors import CompileError, Overflow
from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.core import Op
from ...ir.effects import uses_both_vector_cores
from ...ir.types import ON_CHIP
from ...target.chips import Chip, chip_named
from ...target.pipes import pipe_of
from ..analysis.buffers import Allocation, allocations
from ..analysis.loops import loops_around
from ..context import Context

_Concession = Literal["slot", "turn", "share"]
_SINGLE_STEPS = 12  # packings tried one concession apart, before the stride starts to double


@dataclass(eq=False)
class _Item:
    buffer: Allocation
    live: tuple[int, int]
    apart: tuple[int, int]  # the span over which it would rather not share
    turn: tuple[int, int]  # the part of that in which its own loop runs
    slots: int
    address: int = 0

    @property
    def bytes(self) -> int:
        return self.buffer.size * self.slots


def plan_memory(function: Op, context: Context) -> None:
    chip, ops = context.chip, function.walk()
    first = {op: number for number, op in enumerate(ops)}
    spans = {op: (first[op], first[op.walk()[-1]] if op.regions else first[op]) for op in ops}
    manual = SyncPolicy.of(function).manual and not SyncPolicy.of(function).shared_buffers
    buffers = [buffer for buffer in allocations(function, chip).values() if buffer.users]
    ours = SyncPolicy.of(function).synced_temporaries
    lasting = {b for b in buffers if manual and (tile.BY_HAND in b.op.attrs or not ours)}
    lasting |= {b for b in buffers if tile.SYNCED in b.op.attrs}  # nothing would order its reuse
    for memory in ("GM", *ON_CHIP):
        # Nothing orders the two Vector cores against each other, so they reuse no workspace.
        unshared = memory == "GM" and uses_both_vector_cores(function)
        items = [
            _item(b, spans, chip, spans[function] if unshared or b in lasting else None)
            for b in buffers
            if b.memory == memory
        ]
        reserved = function.attrs.get(tile.RESERVED_BYTES, 0) if memory in ("UB", "L1") else 0
        used = _fit(items, chip.capacity.get(memory, 2**62) - reserved, chip, memory)
        for item in items:
            _remark_on_slots(item.buffer, item.slots)
            attrs = item.buffer.op.attrs
            attrs |= {tile.OFFSET: item.address, tile.BUFFERS: item.slots}
            attrs.pop(tile.WANTED_BUFFERS, None)
        if memory == "GM":
            function.attrs[tile.WORKSPACE_BYTES] = used


def _remark_on_slots(buffer: Allocation, granted: int) -> None:
    if buffer.slots > 1:
        fewer = f", since {buffer.slots} do not fit" if granted < buffer.slots else ""
        count = f"{granted} buffer{'s' * (granted > 1)}"
        remark(f"a tile in {buffer.memory} gets {count}{fewer}", buffer.op.loc)


def _item(
    buffer: Allocation, spans: dict[Op, tuple[int, int]], chip: Chip, always: tuple[int, int] | None
) -> _Item:
    block, attrs = buffer.op.block, buffer.op.attrs
    tops = [spans[top] for user in buffer.users if (top := user.ancestor_in(block))]
    live = always or (min(tops)[0], max(end for _, end in tops))
    loops = loops_around(block)
    if any(tile.LAG in user.attrs for user in buffer.op.result.users):
        live = spans[loops[0]]
    if not loops and tile.BUFFERS not in attrs:
        attrs.pop(tile.WANTED_BUFFERS, None)
    shared = loops and {pipe_of(user, chip) for user in buffer.users} - {"V", "S"}
    apart, turn = (always or (spans[loops[at]] if shared else live) for at in (-1, 0))
    return _Item(buffer, live, apart, turn, buffer.slots)


def _fit(items: list[_Item], capacity: int, chip: Chip, memory: str) -> int:
    for item in items:
        address = item.buffer.op.attrs.get(tile.ADDRESS, 0)
        if address % chip.alignment(memory) and tile.BY_HAND not in item.buffer.op.attrs:
            raise CompileError(
                f"address {address} is not a multiple of {chip.alignment(memory)}, as {memory} "
                "requires",
                item.buffer.op.loc,
            )
    if (used := _pack(items)) <= capacity:
        return used
    concessions, asked = _concessions(items), [(item.slots, item.apart) for item in items]

    def concede(count: int) -> list[_Item]:
        for item, first in zip(items, asked):
            item.slots, item.apart = first
        for item, what in concessions[:count]:
            if what == "slot":
                item.slots -= 1
            else:
                item.apart = item.turn if what == "turn" else item.live
        return items

    # No packing beats the peak, so the search starts where that fits.
    counts = range(len(concessions))
    count = bisect.bisect_left(counts, True, key=lambda n: _peak(concede(n))[0] <= capacity)
    for failures in itertools.count():
        if (used := _pack(concede(count))) <= capacity:
            break
        if count >= len(concessions):
            raise _overflow(items, used, capacity, chip, memory)
        count += 2 ** max(failures - _SINGLE_STEPS, 0)
    return used


def _concessions(items: list[_Item]) -> list[tuple[_Item, _Concession]]:
    """What to give up, in order.

    Third slots go first. Then loops that run one after the other take turns with the same bytes,
    which costs a wait for each loop and not for each iteration. Then second slots go, first those
    of outer loops. Last, buffers of different pipes share bytes, the largest first.
    """
    least = {item: item.buffer.op.attrs.get(tile.LEAST_BUFFERS, 1) for item in items}
    ours = [item for item in items if tile.BUFFERS not in item.buffer.op.attrs]
    least |= {item: item.slots for item in set(items).difference(ours)}
    slots = [(item, n) for item in ours for n in range(item.slots, least[item], -1)]
    slots.sort(
        key=lambda s: (s[1] <= 2, len(loops_around(s[0].buffer.op.block)), -s[0].buffer.size)
    )
    unshared = [item for item in items if item.apart != item.live]
    unshared.sort(key=lambda item: -item.buffer.size * min(item.slots, least[item]))
    return [
        *((item, "slot") for item, slot in slots if slot > 2),
        *((item, "turn") for item in unshared if item.turn != item.apart),
        *((item, "slot") for item, slot in slots if slot <= 2),
        *((item, "share") for item in unshared),
    ]


def _peak(items: list[_Item]) -> tuple[int, int]:
    """The most bytes that must be apart at one time, and the first such time."""
    # Tiles at the author's addresses may overlap on purpose.
    counted = [item for item in items if tile.ADDRESS not in item.buffer.op.attrs]
    changes = [(item.apart[0], item.bytes) for item in counted]
    changes = sorted(changes + [(item.apart[1] + 1, -item.bytes) for item in counted])
    totals = zip(itertools.accumulate(size for _, size in changes), (at for at, _ in changes))
    return max(totals, key=lambda pair: pair[0], default=(0, 0))


def _meet(a: tuple[int, int], b: tuple[int, int]) -> bool:
    return a[0] <= b[1] and b[0] <= a[1]


def _pack(items: list[_Item]) -> int:
    """First fit, largest first, around the buffers whose address the author fixed."""
    placed: list[_Item] = []
    for item in sorted(items, key=lambda i: (tile.ADDRESS not in i.buffer.op.attrs, -i.bytes)):
        attrs = item.buffer.op.attrs
        item.address = attrs.get(tile.ADDRESS, 0)
        first, last = item.apart
        for other in [i for i in placed if i.apart[0] <= last and first <= i.apart[1]]:
            overlaps = (
                other.address < item.address + item.bytes
                and item.address < other.address + other.bytes
            )
            if overlaps and tile.ADDRESS not in attrs and _meet(item.apart, other.apart):
                item.address = -(-(other.address + other.bytes) // 32) * 32
            elif (
                overlaps
                and _meet(item.live, other.live)
                and not (tile.BY_HAND in attrs and tile.BY_HAND in other.buffer.op.attrs)
            ):
                raise CompileError(
                    f"these tiles are pinned to overlapping addresses in {item.buffer.memory}, and "
                    "are needed at the same time",
                    item.buffer.op.loc,
                    other.buffer.op.loc,
                )
        bisect.insort(placed, item, key=lambda i: i.address)
    return max((item.address + item.bytes for item in items), default=0)


def _overflow(items: list[_Item], used: int, capacity: int, chip: Chip, memory: str) -> Overflow:
    _, moment = _peak(items)
    live = [item for item in items if _meet(item.live, (moment, moment))]
    live = live if sum(item.bytes for item in live) > capacity else items
    beside = " beside the threads' cache" * (
        chip.capacity[memory] < chip_named(chip.name).capacity[memory]
    )
    beside += " beside those that TileLang reserves" * (capacity < chip.capacity[memory])
    lines = [
        f"{memory} overflow on {chip.name}: the kernel needs {used:,} bytes, and there are "
        f"{capacity:,}{beside}.",
        "Live together:",
    ]
    for item in sorted(live, key=lambda i: -i.bytes):
        op = item.buffer.op
        shape = " x ".join(map(str, op.attrs[tile.TILE_SHAPE]))
        slots = f", {item.slots} slots" if item.slots > 1 else ""
        fixed = f" at address {item.address:,}" if tile.ADDRESS in op.attrs else ""
        what = f"{shape} {op.result.element.numpy}{slots}{fixed}"
        lines.append(f"  {item.bytes:>10,} bytes  {what}  {op.loc}: {op.loc.source.strip()}")
    error = Overflow("\n".join(lines))
    error.needed, error.capacity = used, capacity
    return error
