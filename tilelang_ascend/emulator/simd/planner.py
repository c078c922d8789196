"""Works out, for given operand shapes, what a vector function does to whole tiles.

Index arithmetic is run here, once. Each loop is tried wide, then as an axis, and then unrolled.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import CompileError
from ...ir.attributes import Dense
from ...ir.core import Block, Op, Value
from ...ir.shapes import largest, shape_of
from ...ir.types import Scalar
from ..machine.state import StepContext
from ..ops.control import trip_count
from . import addressing, arithmetic
from .accesses import Traffic, Transfer, can_run_at_once
from .graph import Node
from .iteration import AXIS, UNROLLED, WIDE, Code, Folded, Irregular, Iteration, Loop, size_of

_MOST_UNROLLED = 2**16
_FREE = ("arith.constant", "vector.shape_cast", "builtin.unrealized_conversion_cast")


@dataclass
class _Scalars(StepContext):
    values: list[Any]

    @staticmethod
    def own(value: Any) -> Any:
        """Every iteration is active."""
        return value


class Planner(Iteration):
    """An argument is a `Ref` whose space is its position, a number, or `None` for a scalar that is
    only data. `places` gives the space and first bit of each memref, for telling overlaps."""

    def __init__(
        self,
        code: Code,
        arguments: list[Any],
        places: dict[int, tuple[int, int]],
        modes: dict[Op, int],
    ) -> None:
        super().__init__(code)
        self.places, self.modes = places, modes
        self.traffic = Traffic(self.graph)
        self.core = _Scalars(self.values)
        self.executed: Counter[Op] = Counter()  # how often each op ran on registers
        self.payload: Counter[Op] = Counter()  # the bits that each load and store moved
        for parameter, value in zip(code.function.body.args, arguments):
            self[parameter] = self._scalar_input() if value is None else value
        self._block(code.function.body)

    def _scalar_input(self) -> Node:
        shape = (-1,) + (1,) * (self.graph.rank - 1)
        return self.graph.whole(lambda x: x.reshape(shape), [self.graph.input(1)], 1)

    def _block(self, block: Block, skipped: tuple[Op, ...] = ()) -> None:
        trips = math.prod(loop.trips for loop in self.loops)
        for op in block.ops[:-1]:
            if op.name == "annotation.mark":
                continue
            if op in self.code.steps and not any(type(self[v]) is Node for v in op.operands):
                if step := self.code.steps[op]:
                    step(self.core)  # type: ignore[operator,arg-type]
                continue
            if not op.regions and op.name not in _FREE:
                self.executed[op] += trips
            if op in skipped:
                continue
            rule = _RULES.get(op.name)
            if rule is None and not op.name.startswith(("arith.", "math.")):
                raise CompileError(
                    f"the emulator cannot run `{op.name}` in a vector function", op.loc
                )
            self.graph.op = op
            found = (rule or Planner._arithmetic)(self, op)
            if found is not None:
                self[op.result] = found

    def _for(self, op: Op) -> None:
        start, stop, step = (self.same(self[value], op) for value in op.operands[:3])
        trip_count(op, start, stop, step)
        counters, carried = range(start, stop, step), [self[v] for v in op.group("inits")]
        mode = self.modes.get(op, WIDE)
        if mode == WIDE and (step == 1 or self.wide is not None or not _is_lanewise(op, step)):
            mode = self.modes[op] = AXIS
        if len(counters) > 1 and mode != UNROLLED:
            carried = self._at_once(op, mode, counters)
        else:
            if len(counters) > _MOST_UNROLLED:
                raise CompileError("this loop of a vector function is too long to unroll", op.loc)
            carried = [
                self.node(v) if type(self[v]) is Node else self[v] for v in op.group("inits")
            ]
            self.loops.append(Loop(op, UNROLLED, 1))
            for counter in counters:
                for parameter, value in zip(op.body.args, [counter, *carried]):
                    self[parameter] = value
                self._block(op.body)
                carried = [self[value] for value in op.body.terminator.operands]
            self.loops.pop()
        for result, value in zip(op.results, carried):
            self[result] = value

    def _at_once(self, op: Op, mode: int, counters: range) -> list[Any]:
        sums = list(map(_accumulation, op.body.args[1:], op.body.terminator.operands))
        if None in sums:
            raise Irregular(op)
        axis, first = len(self.loops), len(self.traffic.all)
        starts = [self.node(value) for value in op.group("inits")]
        shape = [len(counters) if at == axis else 1 for at in range(self.code.depth)]
        self[op.body.args[0]] = np.array(counters).reshape(shape)
        self.loops.append(Loop(op, mode, len(counters)))
        self._block(op.body, tuple(found[0] for found in sums if found))
        terms = [self.node(found[1]) for found in sums if found]
        loops = [(n.trips, self[n.op["step"]] if n.mode == WIDE else 0) for n in self.loops]
        self.loops.pop()
        if not can_run_at_once(self.traffic.all[first:], loops):
            raise Irregular(op)
        results: list[Any] = []
        for (adder, _), start, term in zip(filter(None, sums), starts, terms):
            self.graph.op = adder
            function, element = arithmetic.COMBINERS[adder.name], adder.result.element
            if mode == WIDE:
                results.append(Folded(op, function, start, term, len(counters) * counters.step))
            else:
                total = arithmetic.along_loop(self.graph, function, term, axis + 1, len(counters))
                results.append(self._combined(function, start, total, element))
        return results

    def _combined(self, function: np.ufunc, start: Node, total: Node, element: Scalar) -> Node:
        if not arithmetic.is_identity(start, function, element):
            total = self.graph.lanewise(function, [start, total])
        return arithmetic.rounded(self.graph, total, element)

    def _if(self, op: Op) -> None:
        for block in op.regions[0 if self.same(self[op["condition"]], op) else 1]:
            self._block(block)
            for result, value in zip(op.results, block.terminator.operands):
                self[result] = self.node(value) if type(self[value]) is Node else self[value]

    def _arithmetic(self, op: Op) -> Node:
        if isinstance(op.attrs.get("value"), Dense):
            known = arithmetic.dense_constant(op)
            return self.graph.constant(np.tile(known, self.repeats) if len(known) > 1 else known)
        return arithmetic.compute(self.graph, op, [self.node(value) for value in op.operands])

    def _reshape(self, op: Op) -> Any:
        source = op["src"]
        if type(self[source]) is Folded:
            return self[source]
        node, times = self.node(source), size_of(op.result) // size_of(source)
        if 1 in (times, node.lanes, size_of(source)):
            return node
        if source.shaped.shape != op.result.shaped.shape[-source.shaped.rank :]:
            raise CompileError("the emulator only broadcasts a register along leading axes", op.loc)
        return self.graph.whole(lambda x: np.tile(x, times), [node], node.lanes * times)

    def _extract(self, op: Op) -> Node:
        source, position = op["src"], op.attrs["static_position"]
        lanes, rest = size_of(op.result), (0,) * (source.shaped.rank - len(position))
        first = int(np.ravel_multi_index((*position, *rest), largest(shape_of(source))))
        node = self.graph.first(first + lanes, self.node(source))
        return self.graph.whole(lambda x: x[..., first:], [node], lanes)

    def _mask(self, op: Op) -> Node:
        shape: Any = op.result.shaped.shape
        given = [self[v] for v in op.operands] or [
            getattr(n, "value", n) for n in op.attrs["mask_dim_sizes"]
        ]
        sizes = [self.same(size, op) for size in given[:-1]]
        known = np.zeros((*shape[:-1], shape[-1] * self.repeats), np.bool_)
        known[tuple(slice(max(n, 0)) for n in (*sizes, self.count(given[-1], shape[-1], op)))] = (
            True
        )
        return self.graph.constant(known.ravel())

    def _masked(self, op: Op) -> Node:
        inner, mask = op.body.ops[0], self.node(op["mask"])
        count = arithmetic.prefix_of(mask)
        if inner.name != "vector.reduction" or not count:
            raise CompileError("the emulator only masks a reduction, to its first lanes", op.loc)
        self.executed[inner] += math.prod(loop.trips for loop in self.loops)
        return self._reduction(inner, count * size_of(op["mask"]) // mask.lanes)

    def _reduction(self, op: Op, count: int = 0) -> Node:
        function, element = arithmetic.COMBINERS.get(op.case("kind")), op.result.element
        if function is None:
            raise CompileError(f"the emulator has no `{op.case('kind')}` reduction", op.loc)
        found, lanes, starts = self[op["src"]], count or size_of(op["src"]), []
        if type(found) is Folded and found.function is function and not count:
            if not arithmetic.is_identity(found.start, function, element):
                starts.append(
                    arithmetic.across_lanes(self.graph, function, found.start, lanes, element)
                )
            node, lanes = found.terms, found.lanes
        else:
            node = self.node(op["src"])
        # With this attribute the accumulator is ignored, and may be bytes that nothing wrote.
        starts += [self.node(v) for v in op.group("acc") if "withoutInitMergeOp" not in op.attrs]
        total = arithmetic.across_lanes(self.graph, function, node, lanes, element)
        for start in starts:
            total = self.graph.lanewise(function, [start, total])
        return arithmetic.rounded(self.graph, total, element)

    def _transfer(self, op: Op, memref: Value, register: Value) -> tuple[Transfer | None, int]:
        """What `op` accesses, if anything, and how many of the register's first lanes that is."""
        ref = self[memref]
        if op.name == "vector.gather":
            footprint = addressing.gathered(self, op)
        else:
            footprint = addressing.contiguous(self, op, ref, register)
        if not footprint.count:
            return None, 0
        self.payload[op] += addressing.payload_bits(self, ref, footprint)
        place = self.places[int(ref.space)]
        return addressing.transfer_of(
            self, op, ref, footprint, size_of(register), place
        ), footprint.count

    def _read(self, op: Op) -> Node:
        transfer, count = self._transfer(op, op["src"], op.result)
        if transfer is None:
            return self.node(op["padding"])
        try:
            node, lanes = self.traffic.load(transfer), size_of(op.result) * self.repeats
        except CompileError:  # the store that it meets may belong to a later iteration
            for loop in self.loops:
                if loop.mode != UNROLLED:
                    raise Irregular(loop.op) from None
            raise
        if not op.group("padding") or size_of(op.result) == 1:
            return node
        return self.graph.blended(count, node, self.node(op["padding"]), lanes)

    def _write(self, op: Op) -> None:
        transfer, count = self._transfer(op, op["dst"], op["value"])
        if transfer is None:
            return
        for axis, loop in enumerate(self.loops):
            if loop.mode == AXIS and transfer.sizes[axis] == 1:
                raise Irregular(loop.op)
        node = self.node(op["value"])
        transfer.stored = self.graph.first(count, node)
        if node.unrounded:
            transfer.stored.unrounded = self.graph.first(count, node.unrounded)
        self.traffic.store(transfer)


_RULES: dict[str, Callable[[Planner, Op], Any]] = {
    "scf.for": Planner._for,
    "scf.if": Planner._if,
    "vector.reduction": Planner._reduction,
    "vector.extract": Planner._extract,
    "vector.mask": Planner._masked,
    **dict.fromkeys(["vector.transfer_read", "vector.gather", "memref.load"], Planner._read),
    **dict.fromkeys(["vector.transfer_write", "memref.store"], Planner._write),
    **dict.fromkeys(["vector.create_mask", "vector.constant_mask"], Planner._mask),
    **dict.fromkeys(["vector.broadcast", *_FREE[1:]], Planner._reshape),
}


def _is_lanewise(loop: Op, lanes: int) -> bool:
    """Whether the loop steps a register at a time, and no op in it moves data between lanes."""
    for op in loop.body.walk():
        if op.name in ("vector.reduction", "vector.extract", "memref.store"):
            return False
        for value in (*op.operands, *op.results):
            if size_of(value) != 1 and (size_of(value), value.shaped.shape[-1]) != (lanes, lanes):
                return False
        if op.name == "vector.transfer_write" and size_of(op["value"]) == 1:
            return False
    return all(size_of(value) == lanes for value in loop.results)


def _accumulation(carried: Value, yielded: Value) -> tuple[Op, Value] | None:
    """For `yielded = carried + term`, with any combiner and no other use: the op and the term."""
    adder = yielded.defined_by(*arithmetic.COMBINERS)
    users = [[u for u in v.users if u.name != "annotation.mark"] for v in (carried, yielded)]
    if not adder or users != [[adder], [carried.block.terminator]] or len({*adder.operands}) < 2:
        return None
    return adder, adder.operands[adder.operands[0] is carried]


def plan(code: Code, arguments: list[Any], places: dict[int, tuple[int, int]]) -> Planner:
    modes: dict[Op, int] = {}
    while True:
        try:
            return Planner(code, arguments, places, modes)
        except Irregular as irregular:
            modes[irregular.loop] = modes.get(irregular.loop, WIDE) + 1
