"""The state of a walk through a vector function, in which each loop's counter is an array.

A loop runs "wide" (its registers side by side make one long register), as an "axis" of the arrays,
or, if its iterations depend on each other, "unrolled".
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import CompileError
from ...ir import numerics
from ...ir.core import Op, Value
from ...ir.types import Vector
from ..machine.decoder import RULES, Decoder
from ..ops.scalars import typed
from .graph import Graph, Node

WIDE, AXIS, UNROLLED = range(3)


class Irregular(Exception):
    """This loop cannot be run in the way that was tried."""

    def __init__(self, loop: Op) -> None:
        self.loop = loop


@dataclass
class Loop:
    op: Op
    mode: int
    trips: int


@dataclass(frozen=True)
class Folded:
    """The accumulator of a wide loop, which only a reduction of the same kind can finish."""

    loop: Op
    function: np.ufunc
    start: Node
    terms: Node
    lanes: int


class Code:
    """A function's index arithmetic, decoded once, and how each of its loops has to be run."""

    def __init__(self, function: Op, decoder: Decoder) -> None:
        self.function, self.decoder = function, decoder
        ops = function.body.walk()
        self.steps = {
            op: RULES[op.name](decoder, op)
            for op in ops
            if op.name in RULES and op.definition.pure and op.results and not _has_vectors(op)
        }
        for value in (v for op in function.walk() for b in op.blocks for v in b.args):
            decoder.slot(value)
        for value in (v for op in ops for v in op.results):
            decoder.slot(value)
        loops = function.find("scf.for")
        self.depth = max((sum(a in loops for a in op.ancestors()) for op in loops), default=0)


def _has_vectors(op: Op) -> bool:
    return any(isinstance(value.type, Vector) for value in (*op.operands, *op.results))


def size_of(value: Value) -> int:
    return math.prod(n or 0 for n in value.type.shape) if isinstance(value.type, Vector) else 1


class Iteration:
    """Indexed by a value, it gives a number, an array over the loops, a `Ref` or a `Node`."""

    def __init__(self, code: Code) -> None:
        self.code, self.graph = code, Graph(code.depth + 2)
        self.values, self.slots = list(code.decoder.initial), code.decoder.slots
        self.loops: list[Loop] = []

    def __getitem__(self, value: Value) -> Any:
        return self.values[self.slots[value]]

    def __setitem__(self, value: Value, found: Any) -> None:
        self.values[self.slots[value]] = found

    @property
    def wide(self) -> int | None:
        return next((at for at, loop in enumerate(self.loops) if loop.mode == WIDE), None)

    @property
    def repeats(self) -> int:
        """How many registers lie side by side."""
        return math.prod(loop.trips for loop in self.loops if loop.mode == WIDE)

    def node(self, value: Value) -> Node:
        """`value` as a register of the current loop."""
        found, wide = self[value], self.wide
        if type(found) is Folded:
            raise Irregular(found.loop)
        if type(found) is not Node:
            known = np.asarray(numerics.widened(typed(found, value.element)))[..., None]
            if wide is not None and known.ndim > 1 and known.shape[wide] > 1:
                known = known.swapaxes(wide, -1).repeat(self[self.loops[wide].op["step"]], -1)
            return self.graph.constant(known)
        if wide is None or found.lanes == 1 or self.loops[wide].op.contains(value):
            return found
        repeats = self.repeats
        if found.known is not None:
            return self.graph.constant(np.tile(found.known, repeats))
        return self.graph.whole(lambda x: np.tile(x, repeats), [found], found.lanes * repeats)

    @staticmethod
    def steering(number: Any, op: Op) -> Any:
        if type(number) is Node:
            raise CompileError("in a vector function, data cannot steer addresses or loops", op.loc)
        return number

    def same(self, number: Any, op: Op) -> int:
        """A number that must not vary from one iteration to the next."""
        if type(self.steering(number, op)) is not np.ndarray:
            return int(number)
        for axis, loop in enumerate(self.loops):
            if number.shape[axis] > 1 and np.diff(number, axis=axis).any():
                raise Irregular(loop.op)
        return int(number.flat[0])

    def count(self, number: Any, lanes: int, op: Op) -> int:
        """The lanes in use, given those of each register. Only the last of a wide loop's may
        have fewer than all."""
        number = np.clip(number, 0, lanes) if type(number) is np.ndarray else number
        if (wide := self.wide) is None:
            return min(self.same(number, op), lanes)
        loop = self.loops[wide]
        if type(number) is not np.ndarray or number.shape[wide] == 1:
            head = last = min(self.same(number, op), lanes)
        else:
            head = self.same(number.take(range(loop.trips - 1), wide), op)
            last = self.same(number.take([-1], wide), op)
        if head != lanes:
            raise Irregular(loop.op)
        return (loop.trips - 1) * lanes + last

    def affine(self, offset: Any) -> tuple[int, list[int]]:
        """The first value of `offset`, and its step in each loop."""
        if type(offset) is not np.ndarray:
            return offset, [0] * len(self.loops)
        strides = []
        for axis, loop in enumerate(self.loops):
            steps = np.diff(offset, axis=axis) if offset.shape[axis] > 1 else None
            strides.append(0 if steps is None else int(steps.flat[0]))
            if steps is not None and (steps != strides[-1]).any():
                raise Irregular(loop.op)
        return int(offset.flat[0]), strides
