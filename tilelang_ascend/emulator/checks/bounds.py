"""Checks each access as it is made: bounds, alignment, and what the chip can execute."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...errors import AccessError
from ...ir.numerics import Array
from ...target.chips import ROW_BYTES, Chip
from ..machine.forms import Part
from ..machine.log import Event, Instruction
from ..machine.refs import Access, Ref, Space, memory_name
from ..machine.state import MachineState

Broken = tuple[str, str]  # a rule's name, and the message


def check_access(machine: MachineState, event: Event, operands: list[Any]) -> Array | None:
    """After a warning, the lanes that can still go on; `None` if all can.

    Once an event has passed, others of its form only need their free parts looked at.
    """
    findings, form, chip = machine.settings.findings, event.form, machine.launch.chip
    assert form
    refs, steady = [operand for operand in operands if type(operand) is Ref], True
    for ref in refs:
        if ref.overruns and findings.enabled and 0 not in ref.sizes:
            for overrun in ref.overruns:
                if np.any(overrun.lanes):
                    findings.add(_overrun(machine, event, ref, overrun), "out of bounds")
        if form.free and type(ref.space) is str:
            steady = steady and _is_steady(ref, chip)
    seen = form.legal or form in machine.checked
    if seen and steady and all(map(partial(_fits, machine), form.free, event.starts)):
        return None
    inside: Any = True
    operands = [*event.ins, *event.outs]
    for part in form.parts:
        access, size = operands[part.operand].parts[part.index], _size(machine, part.space)
        fits = (access.start + part.low >= 0) & (access.start + part.high <= size)
        fits = fits & (min(access.sizes, default=0) >= 0)
        if part.high != part.low and fits is not True and not np.all(fits):
            inside = inside & fits
            findings.add(_outside(machine, event, access, fits, size), "out of bounds")
    if inside is not True:
        return np.broadcast_to(inside, event.lanes.count)
    broken = _broken_rules(event, refs, chip) if findings.enabled else []
    for rule, message in broken:
        findings.add(AccessError(message, event.instruction.op.loc), rule)
    if steady and findings.enabled and not broken:
        form.legal = True
    elif steady:
        machine.checked.add(form)
    return None


def is_sound(machine: MachineState, event: Event, operands: list[Any]) -> bool:
    """Whether `check_access` is sure to find nothing."""
    form, chip = event.form, machine.launch.chip
    assert form
    refs = [operand for operand in operands if type(operand) is Ref]
    for ref in refs:
        if type(ref.space) is str and not _is_steady(ref, chip):
            return False
        if any(np.any(overrun.lanes) for overrun in ref.overruns):
            return False
    if not all(map(partial(_fits, machine), form.free, event.starts)):
        return False
    if not form.legal:
        fixed = [part for part in form.parts if part.start is not None]
        fits = all(_fits(machine, part, part.start) for part in fixed)
        positive = all(min(part.pattern[0], default=0) >= 0 for part in form.parts)
        form.legal = fits and positive and not _broken_rules(event, refs, chip)
    return form.legal


def _is_steady(ref: Ref, chip: Chip) -> bool:
    """Whether the rules see no difference between the lanes, as when each uses another slot."""
    if type(ref.offset) is np.ndarray or type(ref.length) is np.ndarray:
        return False
    if type(ref.base) is not np.ndarray:
        return True
    return not np.bitwise_or.reduce(ref.base) % chip.alignment(memory_name(ref.space))


def _size(machine: MachineState, space: Space) -> int:
    if type(space) is int:
        return machine.binding.sizes[space]
    return machine.launch.chip.capacity[memory_name(space)]


def _fits(machine: MachineState, part: Part, start: Any) -> bool:
    if type(start) is int:
        return start + part.low >= 0 and start + part.high <= _size(machine, part.space)
    starts = start.tolist() if type(start) is np.ndarray else (start,)
    return bool(
        min(starts) + part.low >= 0 and max(starts) + part.high <= _size(machine, part.space)
    )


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
    owner = describe(machine, part.space)
    return AccessError(
        f"out of bounds: this touches bytes {low:,} to {high - 1:,} of {owner}, which has {size:,}",
        event.instruction.op.loc,
    )


def _broken_rules(event: Event, refs: list[Ref], chip: Chip) -> list[Broken]:
    instruction = event.instruction
    broken = [("unsupported", instruction.fault)] if instruction.fault else []
    for ref in refs:
        if type(ref.space) is str and 0 not in ref.sizes:
            broken += _buffer_rules(ref, instruction, chip)
        if instruction.pipe == "M" and ref.space != "L1":
            broken += _packing_rule(ref, (*event.ins, *event.outs), chip)
    plain = [x for x in (*event.ins, *event.outs) if isinstance(x, Access) and x.count]
    for access in plain if instruction.alignment not in ("any", "buffers") else ():
        if memory_name(access.space) == "UB":
            alike = [x for x in plain if x.sizes == access.sizes]
            broken += _alignment_rules(access, alike, instruction, chip)
    return broken


def _buffer_rules(ref: Ref, instruction: Instruction, chip: Chip) -> Iterator[Broken]:
    memory = memory_name(ref.space)
    last = ref.offset + sum(max((n - 1) * stride, 0) for n, stride in zip(ref.sizes, ref.strides))
    if _any((ref.offset < 0) | (last * ref.element.bits >= ref.length * 8)):
        size = f"{np.max(ref.length):,} bytes"
        yield "out of bounds", f"out of bounds: this leaves its buffer of {size} in {memory}"
    unit = chip.alignment(memory)
    if (memory != "UB" or instruction.alignment == "buffers") and _any(ref.base % unit):
        yield (
            "misaligned",
            f"misaligned: a buffer in {memory} must start at a multiple of {unit} bytes",
        )


def _packing_rule(ref: Ref, operands: Sequence[Any], chip: Chip) -> Iterator[Broken]:
    """A product takes no strides, so each line of fractals must end where the next begins."""
    if len(ref.sizes) == 4 and _any(ref.strides[0] != ref.sizes[1] * ref.strides[1]):
        across = int(chip.layouts[str(ref.space)][1] == "N")
        if any(x.space == ref.space and x.sizes[across] > x.frame[across] for x in operands):
            message = (
                f"not packed: this operand has gaps in {ref.space}, but a product takes no "
                "strides. Cut the tile on its way from L1 instead."
            )
            yield "not packed", message


def _alignment_rules(
    access: Access, alike: list[Access], instruction: Instruction, chip: Chip
) -> Iterator[Broken]:
    unaligned = (access.start % ROW_BYTES != 0) | (access.bit != 0)
    if _any(unaligned):
        start = _pick(access.start, int(np.argmax(unaligned)))
        rule = f"must start at a multiple of {ROW_BYTES}"
        yield "misaligned", f"misaligned: this starts at byte {start} of UB, but {rule}"
    packs_rows = instruction.transfer and chip.register_bytes
    axes = [axis for axis, size in enumerate(access.sizes) if size != 1]
    for outer, inner in reversed(list(zip(axes, axes[1:]))):
        runs_on = [
            x.strides[outer] == x.strides[inner] * x.sizes[inner]
            for x in ([access] if packs_rows else alike)
        ]
        pitch = access.strides[outer] * access.element.bits
        if pitch % (ROW_BYTES * 8) and not (all(runs_on) and instruction.alignment == "merged"):
            message = (
                f"misaligned: these rows are {pitch / 8:g} bytes apart in UB, but each must start "
                f"at a multiple of {ROW_BYTES}. Widen the buffer's rows."
            )
            yield "misaligned", message


def _any(truths: Any) -> bool:
    return bool(truths.any() if type(truths) is np.ndarray else truths)
