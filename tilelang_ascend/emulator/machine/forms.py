"""What all executions of an instruction on operands of the same shapes have in common.

A loop issues the same few instructions again and again, on the same buffers, and only their
addresses in GM move. So all that follows from shapes and fixed addresses is worked out once, as a
*form*, and an event adds just the addresses that are *free*: those in GM, and those that differ
from lane to lane.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .refs import Access, Matrix, Number, Ref, Space, Staged

READ, WRITE, ATOMIC, FORGET, STAGED, ATOMIC_MAX, ATOMIC_MIN = range(7)
ATOMICS = (ATOMIC, ATOMIC_MAX, ATOMIC_MIN)  # each commutes only with its own kind
Pattern = tuple[tuple[int, ...], tuple[int, ...], int, int]
_WHOLE_NUMBERS = (int, np.integer, np.bool_)


class Part(NamedTuple):
    """One strided access, which covers the bytes `low` to `high` from its start."""

    operand: int  # among the inputs and then the outputs
    index: int  # type: ignore[assignment]
    space: Space
    start: int | None  # `None` if it is free
    pattern: Pattern
    kind: int
    low: int
    high: int


class Form:
    """`writes` is the kind of access that the outputs get."""

    __slots__ = ("free", "largest", "legal", "masks", "parts", "scattered")

    def __init__(self, ins: Sequence[Any], outs: Sequence[Any], writes: int) -> None:
        self.parts: list[Part] = []
        self.legal = False  # whether its fixed parts are known to break no rule
        self.masks: dict[Any, Any] = {}  # for each size that may vary: its axis in each operand
        for at, operand in enumerate(operands := (*ins, *outs)):
            for index, x in enumerate(
                operand.parts if isinstance(operand, Access | Matrix) else ()
            ):
                if 0 not in x.sizes:
                    kind = writes if at >= len(ins) else STAGED if type(x) is Staged else READ
                    fixed = type(x.space) is str and type(x.start) is not np.ndarray
                    start = int(x.start) if fixed else None
                    pattern = x.sizes, x.strides, x.element.bits, x.bit
                    self.parts.append(Part(at, index, x.space, start, pattern, kind, *x.reach()))
        self.free = [part for part in self.parts if part.start is None]
        self.scattered = any(type(part.space) is str for part in self.free)  # on the chip
        self.largest = max(
            (x.count for x in operands if isinstance(x, Access | Matrix)), default=0
        )  # elements

    def starts(self, ins: Sequence[Any], outs: Sequence[Any]) -> list[Number]:
        """Where the free parts lie in one execution."""
        operands = (*ins, *outs)
        return [operands[part.operand].parts[part.index].start for part in self.free]


def signature(operands: Sequence[Any]) -> tuple[tuple[Any, ...], bool]:
    """All that the form depends on; and whether that is all there is to the operands."""
    key: list[Any] = []
    whole = True
    for x in operands:
        if type(x) is Ref:
            space, base, length, offset, sizes, strides, element, overruns = x
            if type(space) is str and type(base) is type(offset) is type(length) is int:
                key.append(x._replace(overruns=()) if overruns else x)
                whole = whole and not overruns
                continue
            whole = False
            place = (
                ()
                if type(space) is int
                else (_if_fixed(base), _if_fixed(length), _if_fixed(offset))
            )
            bit = int(np.max(offset * element.bits % 8)) if element.bits < 8 else 0
            key.append((space, place, sizes, strides, element, bit))
        elif isinstance(x, _WHOLE_NUMBERS):
            key.append(x)
        else:
            key.append(None)
            whole = False
    return tuple(key), whole


def _if_fixed(number: Number) -> int | None:
    return None if type(number) is np.ndarray else int(number)
