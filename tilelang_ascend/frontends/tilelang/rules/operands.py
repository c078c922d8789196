"""The rules that every routine has for its operands: one type, no gaps, and no partial overlap."""

from __future__ import annotations

from collections.abc import Iterable

from ....ir import tile
from ....ir.index import Index, product
from ....ir.shapes import placement_of, root_of
from ..buffers import Region
from ..state import current
from . import tables
from .tables import REPEAT_BYTES, Routine
from .verdicts import Condition, equal, expect, refuse, shown


def check_types(name: str, routine: Routine, operands: Iterable[Region]) -> None:
    settings, found = current().settings, sorted({side.store.dtype for side in operands})
    if len(found) > 1:
        refuse(f"T.{name} takes one type, not {' and '.join(found)}; cast first", routine.source)
    if settings.family == "950" and name.removeprefix("tile.") not in tables.FLOATS_ON_EVERY_CHIP:
        return
    legal = routine.types + routine.pto_types * (settings.back_end == "pto")
    if legal and found and found[0] not in legal:
        refuse(
            f"T.{name} has no form for {found[0]} on {settings.family.upper()}. It takes "
            f"{', '.join(legal)}",
            routine.source,
        )


def check_cast(old: str, new: str, mode: str | None) -> None:
    """PTO picks a mode that exists, and so does a copy, which gives none."""
    settings = current().settings
    casts = (tables.CASTS_950 if settings.family == "950" else tables.A2_CASTS).get(old, {})
    if new not in casts:
        known = f"; {old} goes to {', '.join(casts)}" if casts else ""
        refuse(f"{settings.family.upper()} has no cast from {old} to {new}{known}", "Cast.md")
    elif mode and settings.back_end == "ascendc" and mode.removeprefix("CAST_") not in casts[new]:
        modes = ", ".join(f"CAST_{known}" for known in casts[new])
        refuse(f"a cast from {old} to {new} has no mode {mode}. It takes {modes}", "Cast.md")


def without_gaps(side: Region) -> list[Condition]:
    """For some axis, those before it have one position and those after it are whole."""
    sizes, dims = side.sizes, side.store.dims
    return [
        [1 - size for size in sizes[:axis]]
        + [size - whole for size, whole in zip(sizes[axis + 1 :], dims[axis + 1 :])]
        for axis in range(len(sizes))
    ]


def check_no_gaps(name: str, side: Region) -> None:
    expect(
        f"not contiguous: T.{name} takes elements in a row from where a slice starts, but this "
        "slice has gaps between its rows. Call it on each row",
        "docs/api_docs/T.tile.add.md",
        [-side.count],
        *without_gaps(side),
    )


def room_of(side: Region) -> Index:
    """How many elements its buffer has from its start on."""
    return product(side.store.dims) - side.offset


def check_room(name: str, role: str, side: Region, count: Index) -> None:
    """A start that only the run knows is left to the check of each access."""
    room = room_of(side) if isinstance(side.offset, int) else product(side.store.dims)
    expect(
        f"out of bounds: T.{name} takes more elements{shown(count)} than `{role}` has"
        f"{shown(room)}, so a device goes on into the next buffer",
        "Ascend C checks no bounds",
        [room - count],
    )


def _distance(target: Region, source: Region) -> Index | None:
    """In bytes, from the start of `target` to that of `source`, if the author has settled it."""
    sides = target, source
    if any(side.store.tile is not None or side.store.memory != "UB" for side in sides):
        return None
    roots = [root_of(side.store.value) for side in sides]
    bases = [
        root.op.attrs[tile.ADDRESS] for root in roots if root.op and tile.ADDRESS in root.op.attrs
    ]
    if roots[0] is roots[1]:
        bases = [0, 0]
    elif len(bases) < 2:
        return None
    starts = [
        base + (placement_of(side.store.value).offset + side.offset) * side.store.element.itemsize
        for base, side in zip(bases, sides)
    ]
    distance: Index = starts[1] - starts[0]
    return distance


def check_apart(name: str, target: Region, source: Region, cited: str) -> None:
    if (gap := _distance(target, source)) is not None:
        written, read = (side.count * side.store.element.itemsize for side in (target, source))
        expect(
            f"overlap: T.{name} cannot write over its own source. Give it another buffer",
            cited,
            [gap - written],
            [-gap - read],
        )


def check_overlap(name: str, target: Region, source: Region, count: Index) -> None:
    """One repeat may work exactly in place, and none may write what a later one reads."""
    if (gap := _distance(target, source)) is None:
        return
    new, old = (side.store.element.itemsize for side in (target, source))
    if new == old and isinstance(count, int) and count and gap % (count * new) == 0:
        return  # rows of one buffer: the same row, or apart
    trails = [gap - REPEAT_BYTES] if new == old else [gap, gap + count * (old - new)]
    expect(
        f"overlap: the destination of T.{name} covers a source in part, so a device reads what "
        "it has just written. Work exactly in place, or use another buffer",
        "the manual's general constraints on addresses",
        [-count],
        [gap - count * new],
        [-gap - count * old],
        trails,
        *[equal(gap, 0)] * (new == old),
    )
