"""Memory planning: gives every allocation an address, in UB, L1, L0 or the workspace.

Buffers that are never live together share bytes. Sharing with a buffer that another pipe uses
would make the pipes wait for each other, so that, like giving up extra slots, is done only as far
as the memory demands.

    %x = alloc    =>    %x = alloc {tile.offset = 8192}
"""

from __future__ import annotations

from dataclasses import dataclass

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


@dataclass(eq=False)
class _Item:
    buffer: Allocation
    live: tuple[int, int]
    apart: tuple[int, int]  # the span over which it would rather not share
    address: int = 0

    @property
    def bytes(self) -> int:
        return self.buffer.size * self.buffer.slots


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
        wanted = [item.buffer.slots for item in items]
        used = _fit(items, chip.capacity.get(memory, 2**62), chip, memory)
        for item, slots in zip(items, wanted):
            _remark_on_slots(item.buffer, slots)
            attrs = item.buffer.op.attrs
            attrs |= {tile.OFFSET: item.address, tile.BUFFERS: item.buffer.slots}
        if memory == "GM":
            function.attrs[tile.WORKSPACE_BYTES] = used


def _remark_on_slots(buffer: Allocation, wanted: int) -> None:
    if wanted > 1:
        fewer = f", since {wanted} do not fit" if buffer.slots < wanted else ""
        count = f"{buffer.slots} buffer{'s' * (buffer.slots > 1)}"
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
    return _Item(buffer, live, always or (spans[loops[-1]] if shared else live))


def _fit(items: list[_Item], capacity: int, chip: Chip, memory: str) -> int:
    for item in items:
        address = item.buffer.op.attrs.get(tile.ADDRESS, 0)
        if address % chip.alignment(memory) and tile.BY_HAND not in item.buffer.op.attrs:
            raise CompileError(
                f"address {address} is not a multiple of {chip.alignment(memory)}, as {memory} "
                "requires",
                item.buffer.op.loc,
            )
    while (used := _pack(items)) > capacity:
        spare = [
            i
            for i in items
            if tile.BUFFERS not in i.buffer.op.attrs
            and i.buffer.slots > i.buffer.op.attrs.get(tile.LEAST_BUFFERS, 1)
        ]
        unshared = [item for item in items if item.apart != item.live]
        if spare:  # third slots go first, then those of outer loops, which rotate least often
            item = max(
                spare,
                key=lambda i: (
                    i.buffer.slots > 2,
                    -len(loops_around(i.buffer.op.block)),
                    i.buffer.size,
                ),
            )
            item.buffer.op.attrs[tile.WANTED_BUFFERS] -= 1
        elif unshared:
            item = max(unshared, key=lambda i: i.bytes)
            item.apart = item.live
        else:
            raise _overflow(items, used, capacity, chip, memory)
    return used


def _meet(a: tuple[int, int], b: tuple[int, int]) -> bool:
    return a[0] <= b[1] and b[0] <= a[1]


def _pack(items: list[_Item]) -> int:
    """First fit, largest first, around the buffers whose address the author fixed."""
    placed: list[_Item] = []
    for item in sorted(items, key=lambda i: (tile.ADDRESS not in i.buffer.op.attrs, -i.bytes)):
        attrs = item.buffer.op.attrs
        item.address = attrs.get(tile.ADDRESS, 0)
        for other in sorted(placed, key=lambda i: i.address):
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
        placed.append(item)
    return max((item.address + item.bytes for item in items), default=0)


def _overflow(items: list[_Item], used: int, capacity: int, chip: Chip, memory: str) -> Overflow:
    moments = ([i for i in items if _meet(i.live, (at.live[0],) * 2)] for at in items)
    live = max(moments, key=lambda found: sum(item.bytes for item in found))
    live = live if sum(item.bytes for item in live) > capacity else items
    beside = " beside the threads' cache" * (capacity < chip_named(chip.name).capacity[memory])
    lines = [
        f"{memory} overflow on {chip.name}: the kernel needs {used:,} bytes, and there are "
        f"{capacity:,}{beside}.",
        "Live together:",
    ]
    for item in sorted(live, key=lambda i: -i.bytes):
        op = item.buffer.op
        shape = " x ".join(map(str, op.attrs[tile.TILE_SHAPE]))
        slots = f", {item.buffer.slots} slots" if item.buffer.slots > 1 else ""
        fixed = f" at address {item.address:,}" if tile.ADDRESS in op.attrs else ""
        what = f"{shape} {op.result.element.numpy}{slots}{fixed}"
        lines.append(f"  {item.bytes:>10,} bytes  {what}  {op.loc}: {op.loc.source.strip()}")
    error = Overflow("\n".join(lines))
    error.needed, error.capacity = used, capacity
    return error
