"""Checks each access as it is made: bounds, alignment, and what the chip can execute."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...errors import AccessError
from ...ir.numerics import Array
from ...target.chips import ROW_BYTES
from ..machine.log import Event
from ..machine.refs import Access, Matrix, Ref, Space, memory_name
from ..machine.state import MachineState


def check_access(machine: MachineState, event: Event, operands: list[Any]) -> Array | None:
    """After a warning, the lanes that can still go on; `None` if all can."""
    findings, instruction = machine.settings.findings, event.instruction
    refs = [operand for operand in operands if type(operand) is Ref]
    for ref in refs if findings.enabled else ():
        for overrun in ref.overruns if 0 not in ref.sizes else ():
            if np.any(overrun.lanes):
                findings.add(_overrun(machine, event, ref, overrun))
    inside: Any = True
    parts = [
        p for x in (*event.ins, *event.outs) if isinstance(x, Access | Matrix) for p in x.parts
    ]
    for part in parts:
        low, high = part.reach()
        size = (
            machine.binding.sizes[part.space]
            if type(part.space) is int
            else machine.launch.chip.capacity[memory_name(part.space)]
        )
        fits = (
            (part.start + low >= 0)
            & (part.start + high <= size)
            & (min(part.sizes, default=0) >= 0)
        )
        if high != low and fits is not True and not np.all(fits):
            inside = inside & fits
            findings.add(_outside(machine, event, part, fits, size))
    if findings.enabled and inside is True:
        starts = [p.start for p in parts if type(p.space) is str]
        key = (
            (instruction, *(p[2:4] for p in parts), *starts)
            if all(type(s) is int for s in starts)
            else None
        )
        if key not in machine.checked:
            _check_rules(machine, event, refs)
            machine.checked.add(key or ())
    return None if inside is True else np.broadcast_to(inside, event.lanes.count)


def describe(machine: MachineState, space: Space) -> str:
    return f"`{machine.binding.names[space]}`" if isinstance(space, int) else memory_name(space)


def _pick(number: Any, lane: int) -> int:
    return int(number[lane] if isinstance(number, np.ndarray) else number)


def _where(machine: MachineState, event: Event, bad: Any) -> tuple[int, int]:
    """The first lane in which `bad` holds, and its block."""
    lane = int(np.argmax(bad))
    return lane, machine.chunk.first + int(event.lanes.ids[lane])


def _overrun(machine: MachineState, event: Event, ref: Ref, overrun: Any) -> AccessError:
    lane, block = _where(machine, event, overrun.lanes)
    start, size, extent = (_pick(number, lane) for number in overrun[2:])
    what = f"index {start} is" if size == 1 else f"positions {start} to {start + size - 1} are"
    owner = (
        describe(machine, ref.space)
        if isinstance(ref.space, int)
        else f"a buffer in {memory_name(ref.space)}"
    )
    return AccessError(
        f"out of bounds: {what} outside axis {overrun.axis} of {owner}, whose size is {extent} "
        f"(block {block}). Keep the index inside, or guard the access with `if`.",
        event.instruction.op.loc,
    )


def _outside(
    machine: MachineState, event: Event, part: Access, fits: Any, size: int
) -> AccessError:
    lane, _ = _where(machine, event, np.logical_not(fits))
    low, high = (_pick(part.start, lane) + end for end in part.reach())
    return AccessError(
        f"out of bounds: this touches bytes {low:,} to {high - 1:,} of "
        f"{describe(machine, part.space)}, "
        f"which has {size:,}",
        event.instruction.op.loc,
    )


def _check_rules(machine: MachineState, event: Event, refs: list[Ref]) -> None:
    instruction, add = event.instruction, machine.settings.findings.add
    loc, chip = instruction.op.loc, machine.launch.chip
    if instruction.fault:
        add(AccessError(instruction.fault, loc))
    for ref in refs:
        memory = memory_name(ref.space)
        if memory != "GM" and 0 not in ref.sizes:
            last = ref.offset + sum(
                max((size - 1) * stride, 0) for size, stride in zip(ref.sizes, ref.strides)
            )
            if np.any((ref.offset < 0) | (last * ref.element.bits >= ref.length * 8)):
                add(
                    AccessError(
                        f"out of bounds: this leaves its buffer of {np.max(ref.length):,} bytes in "
                        f"{memory}",
                        loc,
                    )
                )
            whole = memory != "UB" or instruction.alignment == "buffers"
            if whole and np.any(ref.base % chip.alignment(memory)):
                add(
                    AccessError(
                        f"misaligned: a buffer in {memory} must start at a multiple of "
                        f"{chip.alignment(memory)} bytes",
                        loc,
                    )
                )
    plain = [x for x in (*event.ins, *event.outs) if isinstance(x, Access) and x.count]
    for access in plain if instruction.alignment not in ("any", "buffers") else ():
        if memory_name(access.space) == "UB":
            _check_alignment(machine, event, access, [x for x in plain if x.sizes == access.sizes])


def _check_alignment(
    machine: MachineState, event: Event, access: Access, alike: list[Access]
) -> None:
    add, instruction = machine.settings.findings.add, event.instruction
    unaligned = (access.start % ROW_BYTES != 0) | (access.bit != 0)
    if np.any(unaligned):
        start = _pick(access.start, int(np.argmax(unaligned)))
        add(
            AccessError(
                f"misaligned: this starts at byte {start} of UB, but must start at a multiple of "
                f"{ROW_BYTES}",
                instruction.op.loc,
            )
        )
    packs_rows = instruction.transfer and machine.launch.chip.register_bytes
    axes = [axis for axis, size in enumerate(access.sizes) if size != 1]
    for outer, inner in reversed(list(zip(axes, axes[1:]))):
        runs_on = [
            x.strides[outer] == x.strides[inner] * x.sizes[inner]
            for x in ([access] if packs_rows else alike)
        ]
        pitch = access.strides[outer] * access.element.bits
        if pitch % (ROW_BYTES * 8) and not (all(runs_on) and instruction.alignment == "merged"):
            add(
                AccessError(
                    f"misaligned: these rows are {pitch / 8:g} bytes apart in UB, but each must "
                    "start at a "
                    f"multiple of {ROW_BYTES}. Widen the buffer's rows.",
                    instruction.op.loc,
                )
            )
