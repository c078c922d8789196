"""What to say about two unordered accesses, and the cure that applies to them."""

from __future__ import annotations

import numpy as np

from ...errors import DeviceWarning, Location, RaceError
from ...ir.numerics import Array
from ...target.chips import Chip
from ...target.launch import CORE_NAMES
from ..machine.forms import ATOMICS, READ, WRITE
from .accesses import BLOCK, KIND, TURN, UNIT
from .clocks import UNITS
from .conflicts import Conflict
from .findings import Findings

_VERBS = {READ: "reads", WRITE: "writes", **dict.fromkeys(ATOMICS, "atomically updates")}
_BETWEEN = "Put {} after the first and {} before the second."
_CURES_FOR_READS = {
    "block": "write to another array, or read in a later tile.grid loop",
    "thread": "write to another array, or read after the tile.threads loop",
}
_CURES_FOR_ATOMICS = {
    "block": "make the plain access in a tile.grid loop of its own, or outside the kernel",
    "thread": "make the plain access outside the tile.threads loop",
}


def report(
    findings: Findings,
    who: tuple[str, str],
    kinds: tuple[int, int],
    place: str,
    cure: str,
    lines: tuple[Location, Location],
    harmless: bool,
) -> None:
    if harmless:
        message = (
            f"equal stores: {who[0]} and {who[1]} both write {place}, with nothing to order the "
            f"two. They wrote the same values, so any order gives this result. {cure}"
        )
        findings.warn(DeviceWarning(message, *dict.fromkeys(lines)), "equal stores")
        return
    first, second = f"{who[0]} {_VERBS[kinds[0]]} {place}", f"{who[1]} {_VERBS[kinds[1]]} them"
    message = f"race: {first}, and {second}, with nothing to order the two. {cure}"
    findings.add(RaceError(message, *lines), "race")


def among_peers(peer: str, kinds: tuple[int, int], updates: bool, harmless: bool) -> str:
    """`peer` is "block" or "thread". It `updates` if it reads the bytes that it writes."""
    if harmless:
        return f"One {peer} would be enough to store them."
    if set(kinds) <= set(ATOMICS):
        cure = "atomics of two kinds do not commute, so give each kind a loop of its own"
    elif set(kinds) & set(ATOMICS):
        cure = _CURES_FOR_ATOMICS[peer]
    elif updates:
        cure = "to accumulate in one place, use tile.atomic_add"
    elif READ in kinds:
        cure = _CURES_FOR_READS[peer]
    else:
        cure = "give each its own part, or, to sum their values, use tile.atomic_add"
    return f"{peer.capitalize()}s run in any order: {cure}."


def updates(conflict: Conflict) -> bool:
    """Whether some block, or some turn of one, both reads and writes the bytes."""
    others = conflict.others
    peers = others[BLOCK] << 32 | others[TURN] + 1
    return bool(np.isin(peers[others[KIND] == WRITE], peers[others[KIND] == READ]).any())


def within_block(a: Array, b: Array, chip: Chip, harmless: bool) -> tuple[tuple[str, str], str]:
    """Who made two accesses of one block, and the cure."""
    (core, pipe), (other_core, other_pipe) = unit_name(a), unit_name(b)
    who = f"pipe {pipe}", f"pipe {other_pipe}"
    if core != other_core:
        who = f"{who[0]} of {CORE_NAMES[core]}", f"{who[1]} of {CORE_NAMES[other_core]}"
        if core and other_core and a[KIND] == b[KIND] == WRITE:
            alone = "let one of them store, under an `if` on the Vector core's index"
            return who, f"Both Vector cores run this code: give each its own part, or {alone}."
        mode = ', mode="vectors"' if core and other_core else ""
        return who, _BETWEEN.format(f'set_cross_flag("{pipe}", id{mode})', "wait_cross_flag(id)")
    if harmless:
        return who, "One store would be enough."
    if pipe == other_pipe:
        return who, f'A pipe\'s instructions may overlap: put barrier("{pipe}") between them.'
    if chip.has_flag("vector" if core else "cube", pipe, other_pipe):
        flag = f'("{pipe}", "{other_pipe}", id)'
        return who, _BETWEEN.format(f"set_flag{flag}", f"wait_flag{flag}")
    return who, 'Put barrier("ALL") between them.'


def unit_name(access: Array) -> tuple[int, str]:
    core, pipe = UNITS[access[UNIT]]
    return core, "S" if pipe == "read" else pipe
