"""Memory planning: gives every allocation an address, in UB, L1, L0 or the workspace.

Buffers that are never live together share bytes. Sharing with a buffer that another pipe uses
would make the pipes wait for each other, so that, like giving up extra slots, is done only as far
as the memory demands.

    %x = alloc    =>    %x = alloc {tile.offset = 8192}
"""

from __future__ import annotations

from dataclasses import dataclass

from ...errors import CapacityError, CompileError
from ...ir import abi
from ...ir.core import Op
from ...ir.effects import pipe_of, uses_both_vector_cores
from ...target.chips import ON_CHIP, Chip, chip_named
from ..analysis.buffers import LAG, OFFSET, WANTED, Allocation, allocations
from ..analysis.loops import loops_around
from ..context import Context
from .bufferize import TILE_SHAPE
from .share_scalars import SYNCED

LEAST = "tile.least_buffers"  # slots without which a pipelined loop would be wrong


@dataclass(eq=False)
class _Item:
    buffer: Allocation
    live: tuple[int, int]
    apart: tuple[int, int]  # the span over which it would rather not share
    address: int = 0

    @property
    def bytes(self) -> int:
        return self.buffer.size * self.buffer.slots


class Overflow(CapacityError):
    """`needed` and `capacity` let the caller look for a tile size that fits."""

    needed = capacity = 0


def plan(function: Op, context: Context) -> None:
    chip, ops = context.chip, function.walk()
    first = {op: number for number, op in enumerate(ops)}
    spans = {op: (first[op], first[op.walk()[-1]] if op.regions else first[op]) for op in ops}
    manual = abi.MANUAL_SYNC in function.attrs and abi.SHARED_BUFFERS not in function.attrs
    buffers = [buffer for buffer in allocations(function, chip).values() if buffer.users]
    ours = abi.SYNCED_TEMPORARIES in function.attrs
    lasting = {b for b in buffers if manual and (abi.BY_HAND in b.op.attrs or not ours)}
    lasting |= {b for b in buffers if SYNCED in b.op.attrs}  # nothing would order its reuse
    for memory in ("GM", *ON_CHIP):
        # Nothing orders the two Vector cores against each other, so they reuse no workspace.
        unshared = memory == "GM" and uses_both_vector_cores(function)
        items = [
            _item(b, spans, chip, spans[function] if unshared or b in lasting else None)
            for b in buffers
            if b.memory == memory
        ]
        used = _fit(items, chip.capacity.get(memory, 2**62), chip, memory)
        for item in items:
            attrs = item.buffer.op.attrs
            attrs |= {OFFSET: item.address, abi.BUFFERS: item.buffer.slots}
        if memory == "GM":
            function.attrs[abi.WORKSPACE_BYTES] = used


def _item(
    buffer: Allocation, spans: dict[Op, tuple[int, int]], chip: Chip, always: tuple[int, int] | None
) -> _Item:
    block, attrs = buffer.op.block, buffer.op.attrs
    tops = [spans[top] for user in buffer.users if (top := user.ancestor_in(block))]
    live = always or (min(tops)[0], max(end for _, end in tops))
    loops = loops_around(block)
    if any(LAG in user.attrs for user in buffer.op.result.users):
        live = spans[loops[0]]
    if not loops and abi.BUFFERS not in attrs:
        attrs.pop(WANTED, None)
    shared = loops and {pipe_of(user, chip) for user in buffer.users} - {"V", "S"}
    return _Item(buffer, live, always or (spans[loops[-1]] if shared else live))


def _fit(items: list[_Item], capacity: int, chip: Chip, memory: str) -> int:
    for item in items:
        address = item.buffer.op.attrs.get(abi.ADDRESS, 0)
        if address % chip.alignment(memory) and abi.BY_HAND not in item.buffer.op.attrs:
            raise CompileError(
                f"address {address} is not a multiple of {chip.alignment(memory)}, as {memory} "
                "requires",
                item.buffer.op.loc,
            )
    while (used := _pack(items)) > capacity:
        spare = [
            i
            for i in items
            if abi.BUFFERS not in i.buffer.op.attrs
            and i.buffer.slots > i.buffer.op.attrs.get(LEAST, 1)
        ]
        aloof = [item for item in items if item.apart != item.live]
        if spare:  # third slots go first, then those of outer loops, which rotate least often
            item = max(
                spare,
                key=lambda i: (
                    i.buffer.slots > 2,
                    -len(loops_around(i.buffer.op.block)),
                    i.buffer.size,
                ),
            )
            item.buffer.op.attrs[WANTED] -= 1
        elif aloof:
            item = max(aloof, key=lambda i: i.bytes)
            item.apart = item.live
        else:
            raise _overflow(items, used, capacity, chip, memory)
    return used


def _meet(a: tuple[int, int], b: tuple[int, int]) -> bool:
    return a[0] <= b[1] and b[0] <= a[1]


def _pack(items: list[_Item]) -> int:
    """First fit, largest first, around the buffers whose address the author fixed."""
    placed: list[_Item] = []
    for item in sorted(items, key=lambda i: (abi.ADDRESS not in i.buffer.op.attrs, -i.bytes)):
        attrs = item.buffer.op.attrs
        item.address = attrs.get(abi.ADDRESS, 0)
        for other in sorted(placed, key=lambda i: i.address):
            overlaps = (
                other.address < item.address + item.bytes
                and item.address < other.address + other.bytes
            )
            if overlaps and abi.ADDRESS not in attrs and _meet(item.apart, other.apart):
                item.address = -(-(other.address + other.bytes) // 32) * 32
            elif (
                overlaps
                and _meet(item.live, other.live)
                and not (abi.BY_HAND in attrs and abi.BY_HAND in other.buffer.op.attrs)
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
        f"{capacity:,}{beside}. Live together:"
    ]
    for item in sorted(live, key=lambda i: -i.bytes):
        op = item.buffer.op
        shape = " x ".join(map(str, op.attrs[TILE_SHAPE]))
        slots = f", {item.buffer.slots} slots" if item.buffer.slots > 1 else ""
        fixed = f" at address {item.address:,}" if abi.ADDRESS in op.attrs else ""
        what = f"{shape} {op.result.element.numpy}{slots}{fixed}"
        lines.append(f"  {item.bytes:>10,} bytes  {what}  {op.loc}: {op.loc.source.strip()}")
    error = Overflow("\n".join(lines))
    error.needed, error.capacity = used, capacity
    return error
