"""Runs a call to a vector function as one instruction.

The function is planned once for each combination of operand shapes. The instruction's inputs and
outputs are the bytes that its loads and stores really touch.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ...errors import AccessError, CompileError
from ...ir import numerics
from ...ir.core import Op, Value
from ...ir.elementwise import ELEMENTWISE
from ...ir.numerics import Array
from ...ir.shapes import root_of
from ...ir.simplify import incoming_values
from ...ir.types import Vector
from ...target.chips import Chip
from ..machine.core import Core, _with_one_shape
from ..machine.decoder import Decoder, Step
from ..machine.refs import Access, Ref, access_of
from ..machine.work import CostedInstruction
from ..ops.scalars import typed
from ..replay import float16
from .accesses import Transfer
from .graph import Graph, Node, Program
from .iteration import Code
from .planner import Planner, plan
from .work import work_of

_MOST_PLANS = 4096


@dataclass(frozen=True)
class _Plan:
    instruction: CostedInstruction
    scalars: list[int]  # the operands that it takes as data
    beyond: list[tuple[int, int, int]]  # operands whose view it leaves, and the elements it reaches


def _steering(function: Op) -> set[Value]:
    """The values that addresses, predicates and loop bounds are computed from."""
    pending: list[Value] = []
    for op in function.body.walk():
        if op.name in ("scf.for", "scf.if", "vector.create_mask"):
            pending += op.operands[:3]
        elif any(result.is_memref for result in op.results):
            pending += op.operands
        elif op.name.startswith(("vector.transfer", "vector.gather", "memref.")):
            pending += op.group("indices")
    found: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in found:
            found.add(value)
            pending += (
                value.op.operands if value.op and not value.op.regions else incoming_values(value)
            )
    return found


def _fault(function: Op, chip: Chip) -> str:
    """Why the chip cannot execute the function, if it cannot."""
    assert chip.registers
    for value in function.body.args:
        if value.is_memref and value.memref.memory != "UB":
            return f"registers load from and store to UB only, not {value.memref.memory or 'GM'}"
    lacking = {
        element: ELEMENTWISE.keys() - {"select", *ops, *(["abs"] if ops else [])}
        for element, ops in chip.registers.narrow_ops.items()
    }
    for op in function.body.walk():
        type_ = op.operands[-1].type if op.operands else None
        names = lacking.get(type_.element, ()) if isinstance(type_, Vector) else ()
        if any(ELEMENTWISE[name].on_floats == op.name for name in names):
            return f"{chip.name} has no {op.name} on {type_}; cast to a wider type"
    return ""


class _Call:
    def __init__(self, decoder: Decoder, op: Op, function: Op) -> None:
        if op.results:
            raise CompileError("the emulator cannot run a vector function that returns a value")
        self.op, self.chip, self.marks = op, decoder.chip, decoder.marks
        self.code = Code(function, Decoder(decoder.module, decoder.chip))
        self.slots = [decoder.slot(value) for value in op.operands]
        parameters, steering = function.body.args, _steering(function)
        self.memrefs = [at for at, value in enumerate(parameters) if value.is_memref]
        scalars = [at for at, value in enumerate(parameters) if not value.is_memref]
        self.numbers = [at for at in scalars if parameters[at] in steering]
        self.data = [at for at in scalars if parameters[at] not in steering]
        stores = function.find("vector.transfer_write", "memref.store")
        written = {root_of(store["dst"]) for store in stores}
        self.pairs = [
            (a, b)
            for a in self.memrefs
            for b in self.memrefs
            if a < b and written & {parameters[a], parameters[b]}
        ]
        self.absolute = bool(function.find("memref.reinterpret_cast"))  # that ignores an offset
        self.fault = _fault(function, decoder.chip)
        self.plans: dict[tuple[int, ...], _Plan] = {}

    def __call__(self, core: Core) -> None:
        operands = [core.values[slot] for slot in self.slots]
        overlapping = any(_overlap(operands[a], operands[b]) for a, b in self.pairs)
        key = [overlapping, *(operands[at] for at in self.numbers)]
        for at in self.memrefs:
            ref = operands[at]
            key += ref.sizes + ref.strides
            key.append(ref.offset if self.absolute else ref.offset * ref.element.bits % 8)
            if overlapping:
                key.append(_first_bit(ref) - _first_bit(operands[self.memrefs[0]]))
        varying = [number for number in key if type(number) is np.ndarray]
        if not varying:
            self._issue(core, tuple(key), [core.own(value) for value in operands])
        for _ in core.agreeing(varying) if varying else ():
            agreed = tuple(_first(core.own(number)) for number in key)
            self._issue(core, agreed, [_with_one_shape(core.own(value)) for value in operands])

    def _issue(self, core: Core, key: tuple[int, ...], operands: list[Any]) -> None:
        if key not in self.plans:
            if len(self.plans) == _MOST_PLANS:
                self.plans.clear()
            self.plans[key] = self._plan(operands, overlapping=bool(key[0]))
        found = self.plans[key]
        for at, low, high in found.beyond:
            ref = operands[at]
            end = (ref.offset + high) * ref.element.bits
            if np.any((ref.offset + low < 0) | (end > ref.length * 8)):
                size = f"{np.max(ref.length):,} bytes"
                message = f"out of bounds: this vector function leaves its buffer of {size} in UB"
                core.machine.settings.findings.add(
                    AccessError(message, self.op.loc), "out of bounds"
                )
        if self.marks:
            core.machine.scalar_marks = [core.values[self.slots[at] + 1] for at in found.scalars]
        if found.instruction.compute:
            core.machine.issue(core, found.instruction, operands)

    def _plan(self, operands: list[Any], overlapping: bool) -> _Plan:
        arguments: list[Any] = [None] * len(operands)
        places, offsets = {}, {}
        for at in self.numbers:
            arguments[at] = _first(operands[at])
        for at in self.memrefs:
            ref = operands[at]
            offsets[at] = _first(ref.offset) if self.absolute else 0
            arguments[at] = Ref(at, 0, 0, offsets[at], ref.sizes, ref.strides, ref.element)
            apart = _first(_first_bit(ref) - _first_bit(operands[self.memrefs[0]]))
            places[at] = (-1, apart - offsets[at] * ref.element.bits) if overlapping else (at, 0)
        planner = plan(self.code, arguments, places)
        beyond = []
        for transfer in planner.traffic.all:
            at, bits = transfer.operand, transfer.element.bits
            low, high = ((end - places[at][1]) // bits - offsets[at] for end in transfer.reach())
            extent = 1 + sum(
                (n - 1) * s for n, s in zip(arguments[at].sizes, arguments[at].strides)
            )
            beyond += [(at, low, high)] if low < 0 or high > extent else []
        return _Plan(*self._instruction(planner, offsets), beyond)

    def _instruction(
        self, planner: Planner, offsets: dict[int, int]
    ) -> tuple[CostedInstruction, list[int]]:
        stores = planner.traffic.stores
        program = Program(
            planner.graph, [_output(planner.graph, store) for store in stores], self.chip
        )
        # The vendor's code loads accumulators that it ignores, and that nothing has written.
        scalars, loaded = program.used[: len(self.data)], program.used[len(self.data) :]
        loads = list(compress(planner.traffic.loads, loaded))
        reads, writes = (
            [(t.operand, *_pattern(t), t.shift - offsets[t.operand]) for t in transfers]
            for transfers in (loads, stores)
        )
        data = [(at, self.op.operands[at].element) for at in compress(self.data, scalars)]

        def bind(*operands: Any) -> tuple[list[Any], list[Access]]:
            scalars = [numerics.widened(typed(operands[at], element)) for at, element in data]
            ins, outs = (
                [access_of(operands[at], *pattern) for at, *pattern in side]
                for side in (reads, writes)
            )
            return scalars + ins, outs

        def compute(*arrays: Array) -> tuple[Array, ...]:
            # A result that is a view of memory could be overwritten before its turn to be stored.
            return tuple(np.array(x) for x in program(*map(_widened, arrays)))

        def propagate(marks: list[Any], inputs: Any) -> tuple[Array, ...]:
            marks, arrays = list(marks), list(inputs)
            for at in range(len(data)):
                marks[at], arrays[at] = np.broadcast_arrays(marks[at].ravel(), arrays[at].ravel())
            results = program.propagate(marks, list(map(_widened, arrays)), inputs.made)
            return tuple(  # rounding to the stored type may overflow
                inputs.made(store.stored and store.stored.op, x.astype(store.element.numpy), found)
                for store, (x, found) in zip(stores, results)
            )

        work = work_of(planner.executed, planner.payload, self.chip)
        return CostedInstruction(
            self.op,
            "V",
            bind,
            compute if stores else None,
            wide=program,
            propagate=propagate,
            alignment="buffers",
            fault=self.fault,
            work=lambda _: work,
        ), [at for at, _ in data]


def register_call(decoder: Decoder, op: Op, function: Op) -> Step:
    return _Call(decoder, op, function)


def _first(number: Any) -> Any:
    return number.flat[0].item() if type(number) is np.ndarray else number


def _first_bit(ref: Ref) -> Any:
    return ref.base * 8 + ref.offset * ref.element.bits


def _overlap(a: Ref, b: Ref) -> bool:
    meet = (a.base < b.base + b.length) & (b.base < a.base + a.length)
    return meet if type(meet) is bool else bool(meet.any())


def _widened(array: Array) -> Array:
    return float16.widen(array) if numerics.is_narrow_float(array.dtype) else array


def _pattern(transfer: Transfer) -> tuple[tuple[int, ...], tuple[int, ...]]:
    axes = [axis for axis in zip(transfer.sizes, transfer.strides) if axis[0] > 1] or [(1, 1)]
    return tuple(size for size, _ in axes), tuple(stride for _, stride in axes)


def _output(graph: Graph, store: Transfer) -> Node:
    """The stored value in the shape of its access. Storing rounds it, so it need not be yet."""
    assert store.stored
    narrow = numerics.is_narrow_float(store.element.numpy)
    loops, node = graph.rank - 2, (narrow and store.stored.unrounded) or store.stored
    shape = (*store.sizes[:loops], math.prod(store.sizes[loops:]))
    return graph.whole(partial(_shaped, shape, _pattern(store)[0]), [node], 1)


def _shaped(shape: tuple[int, ...], sizes: tuple[int, ...], x: Array) -> Array:
    whole = x if x.shape[1:] == shape else np.broadcast_to(x, (len(x), *shape))
    return whole.reshape(len(x), *sizes)
