"""A launch's buffers on the chip: their names, their addresses, and when their bytes are in use."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...errors import Location
from ...ir.core import Op, Value
from ...ir.effects import accesses
from ...ir.index import constant_of, expr_of
from ...ir.shapes import root_of
from ...ir.types import ON_CHIP
from ...target.chips import ROW_BYTES
from ...target.launch import Launch
from ..timing.pipes import Span
from ..timing.tasks import Extent, Task
from .lines import calls_of

_ASSIGNMENT = re.compile(r"\s*([%\w, ]+?)\s*(?::[\w. ]+)?[-+*/]?=(?!=)\s*(.*?)\s*(#.*)?$")
_LOOP = re.compile(r"\s*(?:for|while)\b")
_MANY_PIECES = 4


@dataclass(frozen=True)
class Buffer:
    """`size` is the bytes of one slot. The slots lie end to end from `address`."""

    memory: str
    address: int
    size: int
    slots: int
    type: str
    location: Location

    @property
    def name(self) -> str:
        """Its variable; for a value on the way to one, the expression too."""
        place = self.location
        expression = place.source[place.column : place.end_column].strip()
        if not (assignment := _ASSIGNMENT.match(place.source)):
            return expression or place.source.strip() or f"{self.memory} at {self.address:,}"
        variable, value = assignment[1], assignment[2]
        if expression in ("", variable, value) or self.is_by_hand:
            return _unpacked(place) or variable
        return f"{variable}: {expression}"

    @property
    def is_by_hand(self) -> bool:
        return "alloc" in self.location.source


def _unpacked(place: Location) -> str | None:
    """The one variable of `a, b = f(), g()` that gets the value at `place`."""
    line = place.source.lstrip()
    try:
        statements = ast.parse(line).body
    except SyntaxError:  # a piece of a longer statement, or not Python
        return None
    match statements:
        case [ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values))]:
            column = place.column - (len(place.source) - len(line))
            begun = [name for name, value in zip(names, values) if value.col_offset <= column]
            return ast.unparse(begun[-1]) if begun else None
    return None


def buffers_of(launch: Launch) -> dict[Value, Buffer]:
    """By the result of each `pointer_cast`. Those of one buffer on two cores are equal."""
    functions = dict.fromkeys(launch.functions.values())
    casts = [op for function in functions for op in function.find("hivm.hir.pointer_cast")]
    writers: dict[Value, Location] = {}
    for op in (op for function in functions for op in function.walk()):
        for view in (view for view, writes in accesses(op) if writes):
            writers.setdefault(root_of(view), op.loc)
    # What a loop carries is allocated at the loop, and so goes by the line that writes it.
    carried = {op: writers.get(op.result) for op in casts if _LOOP.match(op.loc.source)}
    return {op.result: _buffer(op, carried.get(op) or op.loc) for op in casts if op.result.users}


def _buffer(cast: Op, location: Location) -> Buffer:
    type_, address = cast.result.memref, cast["addresses"]
    widening = address.defined_by("arith.index_cast")
    start = expr_of(widening.operands[0] if widening else address)
    sizes, strides = type_.shape, type_.strided.strides
    count = max(((n or 0) * (step or 0) for n, step in zip(sizes, strides)), default=1)
    # The deepest call in the kernel's own file: a helper names its values, a library does not.
    calls = calls_of(location)
    slots, size = _slots(address), -(-count * type_.element.bits // 8)
    if slots > 1 and not isinstance(start, int):
        size = max(size, *(factor for _, factor in start.terms))  # with its padding
    return Buffer(
        str(type_.memory),
        start if isinstance(start, int) else start.constant,
        size,
        slots,
        f"{type_.element.numpy}{list(sizes)}".replace("None", "?"),
        next(call for call in calls if call.file == calls[-1].file),
    )


def _slots(address: Value) -> int:
    """An address that rotates is a counter modulo the number of slots, times their size."""
    op = address.op
    if op is None or op.regions:
        return 1
    if op.name == "arith.remsi":
        return int(constant_of(op.operands[1]) or 1)
    return max(map(_slots, op.operands), default=1)


@dataclass(eq=False)
class Lifetime:
    """From the start of the write of some bytes to the end of their last use."""

    buffer: Buffer | None
    writer: Task
    first: int
    last: int
    start: float
    end: float
    was_read: bool = field(default=False, repr=False)


class _Owners:
    """Which lifetime last wrote each byte of one memory."""

    def __init__(self) -> None:
        self._ranges: list[tuple[int, int, Lifetime]] = []

    def of(self, first: int, last: int) -> list[Lifetime]:
        return [life for a, b, life in self._ranges if a < last and first < b]

    def give(self, first: int, last: int, owner: Lifetime) -> None:
        below = [(a, min(b, first), life) for a, b, life in self._ranges if a < first]
        above = [(max(a, last), b, life) for a, b, life in self._ranges if b > last]
        self._ranges = [*below, (first, last, owner), *above]


def lifetimes(spans: Sequence[Span], buffers: dict[Value, Buffer]) -> dict[str, list[Lifetime]]:
    """By memory, for spans whose tasks have extents. UB is that of the first Vector core."""
    found: dict[str, list[Lifetime]] = defaultdict(list)
    owners: dict[str, _Owners] = defaultdict(_Owners)
    for task, start, end in spans:
        extents = [extent for extent in task.extents if extent.space in ON_CHIP]
        used = [buffers.get(root_of(view)) for view, _ in accesses(task.op)] if extents else []
        read: list[Lifetime] = []
        for extent in extents:  # inputs come first
            memory, buffer = owners[extent.space], _holder(extent, used)
            if not extent.written:
                # An extent spans the gaps between rows, where an earlier buffer's bytes may lie.
                met = memory.of(extent.start, extent.end)
                for life in [life for life in met if life.buffer == buffer] or met:
                    life.end, life.was_read = max(life.end, end), True
                    read.append(life)
                continue
            own = _continued(memory, extent, buffer, task, read)
            if own is None:
                own = Lifetime(buffer, task, extent.start, extent.end, start, end)
                found[extent.space].append(own)
            own.first, own.last = min(own.first, extent.start), max(own.last, extent.end)
            own.end = max(own.end, end)
            memory.give(extent.start, extent.end, own)
    return found


def _holder(extent: Extent, used: Sequence[Buffer | None]) -> Buffer | None:
    """Of an op's buffers, the nearest at or below the extent."""
    below = [b for b in used if b and b.memory == extent.space and b.address <= extent.start]
    return max(below, key=lambda buffer: buffer.address, default=None)


def _continued(
    memory: _Owners, extent: Extent, buffer: Buffer | None, task: Task, read: list[Lifetime]
) -> Lifetime | None:
    """The lifetime that a write updates in place, or to which it adds one more small piece."""
    for life in memory.of(extent.start, extent.end):
        if life in read and life.buffer == buffer:
            return life
    if buffer and (extent.end - extent.start) * _MANY_PIECES <= buffer.size:
        for life in memory.of(extent.start - ROW_BYTES, extent.start):
            if life.writer.op is task.op and not life.was_read:
                return life
    return None
