"""`mmadL1` on operands in L1, as Huawei's compiler emits it.

The op stands for a library routine: it cuts K into pieces, loads each into one half of L0A and
L0B, multiplies, and sets and waits for flags on the way. Its steps are logged one by one, so that
checks, traffic and time treat it as they treat code that spells them out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import AccessError, CompileError
from ...ir.core import Block, Op, Value
from ...ir.types import INDEX, Scalar
from ...target.chips import FRACTAL_ROWS, SMALL_PRODUCT, Chip, fractal_columns, fractal_shape
from ..machine.core import Core
from ..machine.decoder import Decoder, Step
from ..machine.log import Instruction
from ..machine.refs import Access, Ref, Staged, access_of, fractal_axes
from .flags import each_id, event_of
from .transfers import matrix
from .views import dense

UNUSED = -1
_SYNC_ARGUMENTS = 7
_TURN = Value(INDEX, Block())  # stands for the counter that all products of a core share


def _buffer(chip: Chip, memory: str, element: Scalar, base: int, rows: int, columns: int) -> Ref:
    layout, sizes = chip.layouts[memory], [0] * 4
    tall, wide = fractal_shape(memory, layout, element)
    for axis, size in zip(
        fractal_axes(layout), (-(-rows // tall), tall, -(-columns // wide), wide)
    ):
        sizes[axis] = size
    length = int(np.prod(sizes)) * element.bits // 8
    return Ref(memory, base, length, 0, tuple(sizes), dense(sizes), element)


def _loading(chip: Chip, op: Op, flipped: bool) -> Instruction:
    def bind(
        source: Ref, row: int, column: int, rows: int, columns: int, target: Ref
    ) -> tuple[list[Any], list[Any]]:
        place = (column, row, columns, rows) if flipped else (row, column, rows, columns)
        return [matrix(op, chip, source, *place)], [matrix(op, chip, target, 0, 0, rows, columns)]

    def arrange(x: Any) -> Any:
        return x.swapaxes(1, 2) if flipped else x

    moves = "transpose" if flipped else "copy"
    return Instruction(
        op, "MTE1", bind, arrange, propagate=lambda m, _: arrange(m[0]), transfer=True, moves=moves
    )


def _bias_row(bias: Ref, columns: int) -> Access:
    return access_of(bias, (1, columns), (columns, 1))


def _from_bias(product: Instruction) -> Instruction:
    """`product` with one more operand: a row that takes the place of the zeros it starts from."""

    def bind(*operands: Any) -> tuple[list[Any], Sequence[Any]]:
        assert product.bind
        ins, outs = product.bind(*operands[:-1])
        return [*ins, Staged(*_bias_row(operands[-1], outs[0].sizes[1]))][:3], outs

    return replace(product, bind=bind)


class MacroProduct:
    def __init__(self, decoder: Decoder, op: Op, product: Instruction) -> None:
        if op.group("unit_flag_cond") or "unit_flag_mode" in op.attrs:
            raise CompileError("the emulator has no unit flags in mmadL1")
        self.op, self.chip, self.product = op, decoder.chip, product
        self.slots = [decoder.slot(value) for value in op.operands[:7]]
        self.slots += [decoder.slot(value) for value in op.group("sync")] or [
            decoder.constant(UNUSED)
        ] * _SYNC_ARGUMENTS
        self.turn = decoder.slot(_TURN) if self.chip.product_keeps_turn else None
        self.flipped = [f"{side}_transpose" in op.attrs for side in "ab"]
        self.loads = [_loading(self.chip, op, flipped) for flipped in self.flipped]
        self.bias = [decoder.slot(value) for value in op.group("bias")]
        self.load_bias = Instruction(op, "MTE1", lambda ref, n: ([_bias_row(ref, n)], []))
        self.biased = _from_bias(product)
        self.barrier = Instruction(op, "M", kind="barrier")
        self.flags = {
            (kind, source, target): Instruction(op, source, kind=kind, target=target)
            for kind in ("set", "wait")
            for other in ("MTE2", "M")
            for source, target in (("MTE1", other), (other, "MTE1"))
        }

    def step(self) -> Step:
        def step(core: Core) -> None:
            a, b, fresh, m, k, n, c, *sync = (core.values[slot] for slot in self.slots)
            turn = sync[4] if type(sync[4]) is int and sync[4] == UNUSED else sync[4] % 2
            numbers = [m, k, n, turn, *sync[5:]]
            if self.turn is not None:  # the kernel primes and drains flags 0 and 1 for it
                numbers[3:] = 0 if core.values[self.turn] is None else core.values[self.turn], 0, 1
                core.values[self.turn] = numbers[3]
            varying = [number for number in numbers if type(number) is np.ndarray]
            for _ in core.agreeing(varying) if varying else (None,):
                agreed = [int(core.own(x)[0]) if type(x) is np.ndarray else x for x in numbers]
                self._run(core, (a, b), c, fresh, sync[:2], sync[2:4], *agreed)

        return step

    def _flag(self, core: Core, kind: str, source: str, target: str, number: Any) -> None:
        for flag in each_id(core, number):
            if flag != UNUSED:
                event = event_of(core, self.flags[kind, source, target], flag)
                core.machine.chunk.events.append(event)

    def _piece(self, a: Ref, b: Ref) -> tuple[int, int]:
        """How much of K is loaded at a time, and the distance between the two halves of L0."""
        unit = max(fractal_columns("L1", a.element), FRACTAL_ROWS)
        sides = [
            ref.sizes[1] * ref.sizes[2] if by_rows else ref.sizes[0] * ref.sizes[3]
            for ref, by_rows in ((a, not self.flipped[0]), (b, self.flipped[1]))
        ]
        longest = -(-int(max(np.max(side) for side in sides)) // unit) * unit
        capacity = self.chip.capacity["L0A"]
        for room in (capacity // 2, capacity):
            if piece := room * 8 // a.element.bits // longest // unit * unit:
                return piece, capacity - room
        raise AccessError(f"a product with a side of {longest} does not fit L0", self.op.loc)

    def _run(
        self,
        core: Core,
        operands: tuple[Ref, Ref],
        total: Ref,
        fresh: Any,
        loaded: list[Any],
        released: list[Any],
        *numbers: int,
    ) -> None:
        """`loaded` and `released` are the ids of the flags from and to MTE2, for A and for B."""
        m, k, n, turn, *given = numbers
        if 0 in (m, k, n):
            for before, after in zip(loaded, released):
                self._flag(core, "wait", "MTE2", "MTE1", before)
                self._flag(core, "set", "MTE1", "MTE2", after)
            return
        piece, half = self._piece(*operands)
        count = -(-k // piece)
        own = [side for side, flag in enumerate(given) if flag == UNUSED]
        for side in own:
            self._flag(core, "set", "M", "MTE1", side)
        first = max(turn, 0) * count if self.turn is None else turn
        if self.turn is not None:
            core.values.append((first + count) % 2)
            core.assign([self.turn], [-1])
            core.values.pop()
        for number in range(count):
            side = (first + number) % 2 if half else 0
            flag = side if side in own else given[side]
            start, depth = number * piece, min(piece, k - number * piece)
            self._flag(core, "wait", "M", "MTE1", flag)
            targets = []
            for at, place in enumerate([(0, start, m, depth), (start, 0, depth, n)]):
                memory, source = ("L0A", "L0B")[at], operands[at]
                targets.append(_buffer(self.chip, memory, source.element, side * half, *place[2:]))
                self._flag(core, "wait", "MTE2", "MTE1", UNUSED if number else loaded[at])
                core.issue(self.loads[at], [source, *place, targets[-1]])
                last = number == count - 1
                self._flag(core, "set", "MTE1", "MTE2", released[at] if last else UNUSED)
            bias = [] if number else [core.values[slot] for slot in self.bias]
            if bias:
                core.issue(self.load_bias, [*bias, n])
            self._flag(core, "set", "MTE1", "M", flag)
            self._flag(core, "wait", "MTE1", "M", flag)
            core.issue(
                self.biased if bias else self.product,
                [*targets, False if number else fresh, m, depth, n, total, *bias],
            )
            if -(-m // FRACTAL_ROWS) * -(-n // FRACTAL_ROWS) < SMALL_PRODUCT:
                core.machine.chunk.events.append(event_of(core, self.barrier, 0))
            self._flag(core, "set", "M", "MTE1", flag)
        for side in own:
            self._flag(core, "wait", "M", "MTE1", side)
