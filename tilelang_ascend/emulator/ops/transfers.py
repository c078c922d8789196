"""Transfers between memories."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import AccessError, CompileError
from ...ir import tile
from ...ir.core import Op
from ...ir.numerics import Array, unsigned
from ...target.chips import FRACTAL_ROWS, Chip
from ..machine.decoder import Decoder, Step, decodes
from ..machine.log import Instruction
from ..machine.refs import Operand, Ref, access_of, fractal_axes, memory_name, window
from .vector import CUSTOM, issuing, per_lane

_ATOMICS: dict[str, Any] = {"add": np.add, "max": np.maximum, "min": np.minimum}
_ATOMICS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_ATOMICS |= {
    "xchg": lambda old, new: new,
    "umax": lambda old, new: np.where(unsigned(new) > unsigned(old), new, old),
    "umin": lambda old, new: np.where(unsigned(new) < unsigned(old), new, old),
}


def transfer(
    decoder: Decoder, op: Op, bind: Any, compute: Callable[[Array], Any] = lambda x: x, **facts: Any
) -> Instruction:
    path = tuple(op[side].memref.memory or "GM" for side in ("src", "dst"))
    pipe = decoder.chip.paths.get((path[0], path[1]))
    wrong = pipe is None or op.definition.pipe not in (None, pipe)
    fault = (
        f"{decoder.chip.name} has no path from {path[0]} to {path[1]} for {op.name}"
        if wrong
        else ""
    )
    kind = op.case("atomic_kind", "none")
    if kind != "none" and kind not in _ATOMICS:
        raise CompileError(f"the emulator cannot run the atomic `{kind}`")
    if tile.UNALIGNED in op.attrs:
        facts["alignment"] = "any"
    pipe = pipe or op.definition.pipe or "V"
    bind = _in_whole_bytes(op, bind) if op["src"].element.bits == 4 else bind
    return Instruction(
        op, pipe, bind, compute, transfer=True, atomic=_ATOMICS.get(kind), fault=fault, **facts
    )


def _in_whole_bytes(op: Op, bind: Any) -> Any:
    """`bind` for four-bit elements, of which a transfer cannot take every other one."""

    def checked(*operands: Any) -> Any:
        refs = [operand for operand in operands if type(operand) is Ref]
        steps = [[step for size, step in zip(x.sizes, x.strides) if size > 1] for x in refs]
        # In UB a single column lies along the bytes, but in GM it lies across them.
        crossed = op.attrs.get("name") == tile.COPY_PACKED.name and (1 in steps[0]) != (
            1 in steps[1]
        )
        for ref, own in zip(refs, steps):
            odd_rows = any(step % 2 for step in own if step != 1) or (own and 1 not in ref.strides)
            if 0 not in ref.sizes and (crossed or odd_rows or np.any(ref.offset % 2)):
                raise AccessError(
                    "misaligned: four-bit data moves in whole bytes, so each row of this tile must "
                    "be contiguous and start at an even position. Slice the tile after reading it.",
                    op.loc,
                )
        return bind(*operands)

    return checked


def _require_same_shape(op: Op, source: Ref, target: Ref) -> None:
    if source.sizes != target.sizes:
        raise AccessError(f"this copies shape {source.sizes} into shape {target.sizes}", op.loc)


def _filling(
    decoder: Decoder, op: Op, widen: Callable[..., Operand], pipe: str, step: Step
) -> Step:
    """`step`, after writing the pad value where the op asks for that."""
    if not op.group("pad_value"):
        return step
    element, guards = op["dst"].element, [decoder.slot(v) for v in op.group("init_condition")]

    def bind(value: Any, target: Ref, *more: Any) -> tuple[list[Any], list[Any]]:
        whole = widen(target, *more)
        return [per_lane(value, element, len(whole.sizes))], [whole]

    operands = [op["pad_value"], op["dst"], *op.group("left_padding_num")]
    instruction = Instruction(
        op, pipe, bind, lambda x: x, alignment="any", uniform=(2,)[: len(operands) - 2], kind="pad"
    )
    fill = issuing(decoder, instruction, operands)

    def padded(core: Any) -> None:
        outer, wanted = core.active, core.values[guards[0]] if guards else True
        lanes = core.where(wanted) if type(wanted) is np.ndarray else outer
        if np.any(core.own(wanted)):
            core.activate(lanes)
            fill(core)
            core.activate(outer)
        step(core)

    return padded


def _padded_rows(target: Ref, left: int = 0) -> Operand:
    """A load pads each row out to 32 bytes, and `left` elements before it."""
    unit = 256 // target.element.bits
    rows = target.sizes and target.strides[-1] == 1
    if not rows:
        return access_of(target)
    sizes = (*target.sizes[:-1], -(-(left + target.sizes[-1]) // unit) * unit)
    return access_of(target, sizes, target.strides, -left)


@decodes("hivm.hir.load", "hivm.hir.store", "hivm.hir.copy", "memref.copy")
def _copy(decoder: Decoder, op: Op) -> Step:
    def bind(source: Ref, target: Ref) -> tuple[list[Any], list[Any]]:
        _require_same_shape(op, source, target)
        return [access_of(source)], [access_of(target)]

    alignment = "any" if op.group("left_padding_num") else "merged"
    moves = "copy" if op["src"].element is op["dst"].element else ""
    instruction = transfer(decoder, op, bind, moves=moves, alignment=alignment)
    step = issuing(decoder, instruction, [op["src"], op["dst"]])
    return _filling(decoder, op, _padded_rows, instruction.pipe, step)


def matrix(op: Op, chip: Chip, ref: Ref, row: int, column: int, rows: int, columns: int) -> Operand:
    """`window`, within the rules of the chip."""
    layout = chip.layouts.get(memory_name(ref.space), "zN")
    if len(ref.sizes) == 4 and rows and columns:
        groups, tall, across, wide = (ref.sizes[axis] for axis in fractal_axes(layout))
        if row + rows > groups * tall or column + columns > across * wide:
            raise AccessError(
                f"{rows} x {columns} elements from ({row}, {column}) do not fit a buffer of "
                f"{groups * tall} x {across * wide} in {memory_name(ref.space)}",
                op.loc,
            )
        if column % wide or row % (1 if layout == "zN" and ref.space in ("L1", "L0C") else tall):
            raise AccessError(
                f"({row}, {column}) is not the corner of a fractal of {tall} x {wide} in "
                f"{memory_name(ref.space)}",
                op.loc,
            )
    return window(ref, layout, row, column, rows, columns)


def _plain_shape(ref: Ref) -> tuple[int, int]:
    if len(ref.sizes) == 4:
        return ref.sizes[1] * FRACTAL_ROWS, ref.sizes[0] * ref.sizes[3]
    return (1, *ref.sizes)[-2], ref.sizes[-1]


def _rearranging(
    decoder: Decoder, op: Op, bind: Any, flipped: bool, halves: int = 0, **facts: Any
) -> Instruction:
    """A transfer that may transpose, cut its result in two along the axis `halves`, and do what
    fixpipe does on the way."""
    source, to, relu = op["src"].element, op["dst"].element, op.case("pre_relu", "NO_RELU")
    if relu not in ("NO_RELU", "NORMAL_RELU") or op.group("quant_scale"):
        raise CompileError("the emulator has no scaled quantisation or leaky ReLU in fixpipe")

    def arrange(x: Array) -> Any:
        x = x.swapaxes(1, 2) if flipped else x
        return tuple(np.split(x, 2, halves)) if halves else x

    def rectify(x: Array) -> Array:
        return np.maximum(x, 0) if relu == "NORMAL_RELU" else x

    if source is to and relu == "NO_RELU" and not halves:
        facts["moves"] = "transpose" if flipped else "copy"
    elif source.is_float and to.is_float:
        facts["wide"] = lambda x: arrange(rectify(x))
    return transfer(
        decoder,
        op,
        bind,
        lambda x: arrange(rectify(x).astype(to.numpy, copy=False)),
        propagate=lambda marks, _: arrange(marks[0]),
        **facts,
    )


def _receiver(op: Op, ref: Ref) -> Ref:
    return ref._replace(space="UB1") if op.attrs.get(tile.SUB_BLOCK) and ref.space == "UB" else ref


@decodes("hivm.hir.nd2nz", "hivm.hir.nz2nd", "hivm.hir.fixpipe")
def _reformat(decoder: Decoder, op: Op) -> Step:
    chip, dual = decoder.chip, op.case("dual_dst_mode", "NO_DUAL")
    flipped = op.case("dma_mode") == "nz2dn"

    def bind(source: Ref, target: Ref) -> tuple[list[Any], list[Any]]:
        rows, columns = _plain_shape(source if op.name.endswith("nd2nz") else target)
        targets = (
            [_receiver(op, target)] if dual == "NO_DUAL" else [target, target._replace(space="UB1")]
        )
        whole = (rows * (1 + (dual == "ROW_SPLIT")), columns * (1 + (dual == "COLUMN_SPLIT")))
        ins = [matrix(op, chip, source, 0, 0, *whole[:: -1 if flipped else 1])]
        return ins, [matrix(op, chip, ref, 0, 0, rows, columns) for ref in targets]

    halves = ("NO_DUAL", "ROW_SPLIT", "COLUMN_SPLIT").index(dual)
    instruction = _rearranging(decoder, op, bind, flipped, halves)
    instruction.fault = instruction.fault or (_dual_fault(op) if halves else "")
    step = issuing(decoder, instruction, [op["src"], op["dst"]])
    return _filling(decoder, op, access_of, instruction.pipe, step)


def _dual_fault(op: Op) -> str:
    if op["src"].element is not op["dst"].element or op.case("pre_relu", "NO_RELU") != "NO_RELU":
        return "a fixpipe to both Vector cores cannot cast or apply ReLU on the way"
    half = op["dst"].shaped.shape[-1] or 0
    if op.case("dual_dst_mode") == "COLUMN_SPLIT" and half % 16:
        return f"a fixpipe can only split a multiple of 32 columns, not {2 * half}"
    return ""


def _copy_window(decoder: Decoder, op: Op) -> Step:
    chip, flipped = decoder.chip, tile.TRANSPOSE in op.attrs

    def bind(source: Ref, *rest: Any) -> tuple[list[Any], list[Any]]:
        row, column, to_row, to_column, rows, columns, target = rest
        shape = (columns, rows) if flipped else (rows, columns)
        ins = [matrix(op, chip, source, row, column, rows, columns)]
        return ins, [matrix(op, chip, _receiver(op, target), to_row, to_column, *shape)]

    instruction = _rearranging(decoder, op, bind, flipped, uniform=tuple(range(1, 7)))
    return issuing(decoder, instruction, op.operands)


CUSTOM["copy_window"] = _copy_window
CUSTOM["copy_packed"] = _copy
