"""Works out, for given operand shapes, what a vector function does to whole tiles.

Index arithmetic is run here, once, with each loop's counter as an array. A loop is tried as
"wide" (its registers side by side make one long register), then as an "axis" of the arrays, and
only if its iterations depend on each other is it "unrolled".
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...errors import CompileError
from ...ir import numerics
from ...ir.attributes import Dense
from ...ir.core import Block, Op, Value
from ...ir.types import Scalar, Vector
from ..decoder import RULES, Decoder
from ..refs import Ref
from ..scalars import typed
from . import arithmetic
from .accesses import Traffic, Transfer, can_run_at_once
from .graph import Graph, Node

WIDE, AXIS, UNROLLED = range(3)
_MOST_UNROLLED = 2**16
_FREE = ("arith.constant", "vector.shape_cast", "builtin.unrealized_conversion_cast")


class Irregular(Exception):
    """This loop cannot be run in the way that was tried."""

    def __init__(self, loop: Op) -> None:
        self.loop = loop


@dataclass
class _Loop:
    op: Op
    mode: int
    trips: int


@dataclass(frozen=True)
class _Folded:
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


def _size(value: Value) -> int:
    return math.prod(n or 0 for n in value.type.shape) if isinstance(value.type, Vector) else 1


class Planner:
    """An argument is a `Ref` whose space is its position, a number, or `None` for a scalar that is
    only data. `places` gives the space and first bit of each memref, for telling overlaps."""

    def __init__(
        self,
        code: Code,
        arguments: list[Any],
        places: dict[int, tuple[int, int]],
        modes: dict[Op, int],
    ) -> None:
        self.code, self.places, self.modes = code, places, modes
        self.graph = Graph(code.depth + 2)
        self.traffic = Traffic(self.graph)
        self.values, self.slots = list(code.decoder.initial), code.decoder.slots
        self.core = SimpleNamespace(values=self.values)
        self.loops: list[_Loop] = []
        self.executed: Counter[Op] = Counter()  # how often each op ran on registers
        self.payload: Counter[Op] = Counter()  # the bits that each load and store moved
        for parameter, value in zip(code.function.body.args, arguments):
            self[parameter] = self._scalar_input() if value is None else value
        self._block(code.function.body)

    def __getitem__(self, value: Value) -> Any:
        return self.values[self.slots[value]]

    def __setitem__(self, value: Value, found: Any) -> None:
        self.values[self.slots[value]] = found

    def _scalar_input(self) -> Node:
        shape = (-1,) + (1,) * (self.graph.rank - 1)
        return self.graph.whole(lambda x: x.reshape(shape), [self.graph.input(1)], 1)

    @property
    def _wide(self) -> int | None:
        return next((at for at, loop in enumerate(self.loops) if loop.mode == WIDE), None)

    @property
    def _repeats(self) -> int:
        """How many registers lie side by side."""
        return math.prod(loop.trips for loop in self.loops if loop.mode == WIDE)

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
            found = (rule or Planner._arithmetic)(self, op)
            if found is not None:
                self[op.result] = found

    def _node(self, value: Value) -> Node:
        """`value` as a register of the current loop."""
        found, wide = self[value], self._wide
        if type(found) is _Folded:
            raise Irregular(found.loop)
        if type(found) is not Node:
            known = np.asarray(numerics.widened(typed(found, value.element)))[..., None]
            if wide is not None and known.ndim > 1 and known.shape[wide] > 1:
                known = known.swapaxes(wide, -1).repeat(self[self.loops[wide].op["step"]], -1)
            return self.graph.constant(known)
        if wide is None or found.lanes == 1 or self.loops[wide].op.contains(value):
            return found
        repeats = self._repeats
        if found.known is not None:
            return self.graph.constant(np.tile(found.known, repeats))
        return self.graph.whole(lambda x: np.tile(x, repeats), [found], found.lanes * repeats)

    def _same(self, number: Any, op: Op) -> int:
        """A number that must not vary from one iteration to the next."""
        if type(number) is Node:
            raise CompileError("in a vector function, data cannot steer addresses or loops", op.loc)
        if type(number) is not np.ndarray:
            return int(number)
        for axis, loop in enumerate(self.loops):
            if number.shape[axis] > 1 and np.diff(number, axis=axis).any():
                raise Irregular(loop.op)
        return int(number.flat[0])

    def _for(self, op: Op) -> None:
        start, stop, step = (self._same(self[value], op) for value in op.operands[:3])
        if step <= 0:
            raise CompileError("this loop's step is not positive, so it would never end", op.loc)
        counters, carried = range(start, stop, step), [self[v] for v in op.group("inits")]
        mode = self.modes.get(op, WIDE)
        if mode == WIDE and (step == 1 or self._wide is not None or not _is_lanewise(op, step)):
            mode = self.modes[op] = AXIS
        if len(counters) > 1 and mode != UNROLLED:
            carried = self._at_once(op, mode, counters)
        else:
            if len(counters) > _MOST_UNROLLED:
                raise CompileError("this loop of a vector function is too long to unroll", op.loc)
            carried = [
                self._node(v) if type(self[v]) is Node else self[v] for v in op.group("inits")
            ]
            self.loops.append(_Loop(op, UNROLLED, 1))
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
        starts = [self._node(value) for value in op.group("inits")]
        shape = [len(counters) if at == axis else 1 for at in range(self.code.depth)]
        self[op.body.args[0]] = np.array(counters).reshape(shape)
        self.loops.append(_Loop(op, mode, len(counters)))
        self._block(op.body, tuple(found[0] for found in sums if found))
        terms = [self._node(found[1]) for found in sums if found]
        loops = [(n.trips, self[n.op["step"]] if n.mode == WIDE else 0) for n in self.loops]
        self.loops.pop()
        if not can_run_at_once(self.traffic.all[first:], loops):
            raise Irregular(op)
        results: list[Any] = []
        for (adder, _), start, term in zip(filter(None, sums), starts, terms):
            function, element = arithmetic.COMBINERS[adder.name], adder.result.element
            if mode == WIDE:
                results.append(_Folded(op, function, start, term, len(counters) * counters.step))
            else:
                total = arithmetic.along_loop(self.graph, function, term, axis + 1, len(counters))
                results.append(self._combined(function, start, total, element))
        return results

    def _combined(self, function: np.ufunc, start: Node, total: Node, element: Scalar) -> Node:
        if not arithmetic.is_identity(start, function, element):
            total = self.graph.lanewise(function, [start, total])
        return arithmetic.rounded(self.graph, total, element)

    def _if(self, op: Op) -> None:
        for block in op.regions[0 if self._same(self[op["condition"]], op) else 1]:
            self._block(block)
            for result, value in zip(op.results, block.terminator.operands):
                self[result] = self._node(value) if type(self[value]) is Node else self[value]

    def _arithmetic(self, op: Op) -> Node:
        if isinstance(op.attrs.get("value"), Dense):
            known = arithmetic.dense_constant(op)
            return self.graph.constant(np.tile(known, self._repeats) if len(known) > 1 else known)
        return arithmetic.compute(self.graph, op, [self._node(value) for value in op.operands])

    def _reshape(self, op: Op) -> Any:
        source = op["src"]
        if type(self[source]) is _Folded:
            return self[source]
        node, times = self._node(source), _size(op.result) // _size(source)
        if 1 in (times, node.lanes, _size(source)):
            return node
        if source.shaped.shape != op.result.shaped.shape[-source.shaped.rank :]:
            raise CompileError("the emulator only broadcasts a register along leading axes", op.loc)
        return self.graph.whole(lambda x: np.tile(x, times), [node], node.lanes * times)

    def _mask(self, op: Op) -> Node:
        shape: Any = op.result.shaped.shape
        given = [self[v] for v in op.operands] or [
            getattr(n, "value", n) for n in op.attrs["mask_dim_sizes"]
        ]
        sizes = [self._same(size, op) for size in given[:-1]]
        known = np.zeros((*shape[:-1], shape[-1] * self._repeats), np.bool_)
        known[tuple(slice(max(n, 0)) for n in (*sizes, self._count(given[-1], shape[-1], op)))] = (
            True
        )
        return self.graph.constant(known.ravel())

    def _count(self, number: Any, lanes: int, op: Op) -> int:
        """The lanes in use, given those of each register. Only the last of a wide loop's may
        have fewer than all."""
        number = np.clip(number, 0, lanes) if type(number) is np.ndarray else number
        if (wide := self._wide) is None:
            return min(self._same(number, op), lanes)
        loop = self.loops[wide]
        if type(number) is not np.ndarray or number.shape[wide] == 1:
            head = last = min(self._same(number, op), lanes)
        else:
            head = self._same(number.take(range(loop.trips - 1), wide), op)
            last = self._same(number.take([-1], wide), op)
        if head != lanes:
            raise Irregular(loop.op)
        return (loop.trips - 1) * lanes + last

    def _reduction(self, op: Op) -> Node:
        function, element = arithmetic.COMBINERS.get(op.case("kind")), op.result.element
        if function is None:
            raise CompileError(f"the emulator has no `{op.case('kind')}` reduction", op.loc)
        found, lanes, starts = self[op["src"]], _size(op["src"]), []
        if type(found) is _Folded and found.function is function:
            if not arithmetic.is_identity(found.start, function, element):
                starts.append(
                    arithmetic.across_lanes(self.graph, function, found.start, lanes, element)
                )
            node, lanes = found.terms, found.lanes
        else:
            node = self._node(op["src"])
        # With this attribute the accumulator is ignored, and may be bytes that nothing wrote.
        starts += [self._node(v) for v in op.group("acc") if "withoutInitMergeOp" not in op.attrs]
        total = arithmetic.across_lanes(self.graph, function, node, lanes, element)
        for start in starts:
            total = self.graph.lanewise(function, [start, total])
        return arithmetic.rounded(self.graph, total, element)

    def _transfer(self, op: Op, memref: Value, register: Value) -> tuple[Transfer | None, int]:
        """What `op` accesses, if anything, and how many of the register's first lanes that is."""
        ref: Ref = self[memref]
        at, wide = [self[value] for value in op.group("indices")], self._wide
        shape: Any = register.type.shape if isinstance(register.type, Vector) else ()
        mapping = op.attrs.get("permutation_map")
        axes = (
            mapping.results
            if mapping
            else [("d", len(at) - len(shape) + n) for n in range(len(shape))]
        )
        axes = [axis[1] if isinstance(axis, tuple) else None for axis in axes]
        full = [*shape[:-1], shape[-1] * self._repeats] if shape else []
        box = self._box(op, [1 if axis is None else size for axis, size in zip(axes, full)])
        for n, (axis, inside) in enumerate(
            zip(axes, op.attrs.get("in_bounds", [False] * len(axes)))
        ):
            if axis is not None and not inside:
                room = ref.sizes[axis] - at[axis]
                room = (
                    self._count(room, shape[n], op) if n == len(axes) - 1 else self._same(room, op)
                )
                box[n] = max(min(box[n], room), 0)
        if 0 in box:
            return None, 0
        steps = [0 if axis is None else self._same(ref.strides[axis], op) for axis in axes]
        if any(type(index) is Node for index in at):
            self._same(next(index for index in at if type(index) is Node), op)
        shift, strides = self._affine(ref.offset + sum(i * s for i, s in zip(at, ref.strides)))
        sizes = [loop.trips if stride else 1 for loop, stride in zip(self.loops, strides)]
        if wide is not None:
            if strides[wide] != (steps[-1] * shape[-1] if shape else 0):
                raise Irregular(self.loops[wide].op)
            sizes[wide], strides[wide] = 1, 0
        count = math.prod(n if axis is not None else size for n, size, axis in zip(box, full, axes))
        trips = math.prod(loop.trips for loop in self.loops if loop.mode != WIDE or not any(steps))
        self.payload[op] += math.prod(box) * trips * ref.element.bits
        splat = math.prod(box) == 1 and count == math.prod(full)
        box = [n if axis is not None or splat else size for n, size, axis in zip(box, full, axes)]
        partial = [n for n, size in enumerate(full) if box[n] < size and not splat]
        if partial and math.prod(box[: partial[-1]]) > 1:
            raise CompileError(
                "the emulator needs a predicate to cover a register's first lanes", op.loc
            )
        inner = [(n, step) for n, step in zip(box, steps) if n > 1] or [(1, 1)]
        unused = self.code.depth - len(sizes)
        space, origin = self.places[int(ref.space)]
        return Transfer(
            op,
            int(ref.space),
            space,
            origin + shift * ref.element.bits,
            shift,
            (*sizes, *[1] * unused, *(n for n, _ in inner)),
            (*strides, *[0] * unused, *(step for _, step in inner)),
            ref.element,
        ), count

    def _box(self, op: Op, shape: list[int]) -> list[int]:
        """How much of each axis the op's predicate covers."""
        if not op.group("mask"):
            return shape
        known = self._node(op["mask"]).known
        if known is None:
            raise CompileError(
                "the emulator cannot load or store under a computed predicate", op.loc
            )
        if known.size != known.shape[-1]:
            raise Irregular(self.loops[int(np.argmax(known.shape[1:-1]))].op)
        if known.size == 1 or known.size != math.prod(shape):
            return shape if known.flat[0] else [0] * len(shape)
        box = [int(found.max(initial=-1)) + 1 for found in known.reshape(shape).nonzero()]
        if math.prod(box) != np.count_nonzero(known):
            if (wide := self._wide) is not None:
                raise Irregular(self.loops[wide].op)
            raise CompileError(
                "the emulator needs a predicate to cover a register's first lanes", op.loc
            )
        return box

    def _affine(self, offset: Any) -> tuple[int, list[int]]:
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

    def _read(self, op: Op) -> Node:
        transfer, count = self._transfer(op, op["src"], op.result)
        if transfer is None:
            return self._node(op["padding"])
        try:
            node, lanes = self.traffic.load(transfer), _size(op.result) * self._repeats
        except CompileError:  # the store that it meets may belong to a later iteration
            for loop in self.loops:
                if loop.mode != UNROLLED:
                    raise Irregular(loop.op) from None
            raise
        if not op.group("padding") or _size(op.result) == 1:
            return node
        return self.graph.blended(count, node, self._node(op["padding"]), lanes)

    def _write(self, op: Op) -> None:
        transfer, count = self._transfer(op, op["dst"], op["value"])
        if transfer is None:
            return
        for axis, loop in enumerate(self.loops):
            if loop.mode == AXIS and transfer.sizes[axis] == 1:
                raise Irregular(loop.op)
        node = self._node(op["value"])
        transfer.stored = self.graph.first(count, node)
        if node.unrounded:
            transfer.stored.unrounded = self.graph.first(count, node.unrounded)
        self.traffic.store(transfer)


_RULES: dict[str, Callable[[Planner, Op], Any]] = {
    "scf.for": Planner._for,
    "scf.if": Planner._if,
    "vector.reduction": Planner._reduction,
    **dict.fromkeys(["vector.transfer_read", "memref.load"], Planner._read),
    **dict.fromkeys(["vector.transfer_write", "memref.store"], Planner._write),
    **dict.fromkeys(["vector.create_mask", "vector.constant_mask"], Planner._mask),
    **dict.fromkeys(["vector.broadcast", *_FREE[1:]], Planner._reshape),
}


def _is_lanewise(loop: Op, lanes: int) -> bool:
    """Whether the loop steps a register at a time, and no op in it moves data between lanes."""
    for op in loop.body.walk():
        if op.name in ("vector.reduction", "memref.store"):
            return False
        for value in (*op.operands, *op.results):
            if _size(value) != 1 and (_size(value), value.shaped.shape[-1]) != (lanes, lanes):
                return False
        if op.name == "vector.transfer_write" and _size(op["value"]) == 1:
            return False
    return all(_size(value) == lanes for value in loop.results)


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
