"""Runs a launch on symbols: any block, and any iteration of each loop.

A value that a loop carries is known exactly if each iteration adds the same to it. Otherwise it is
what the iteration before made of any values at all, which is enough for a proof but not for a
counterexample.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import AccessError, CheckError
from ..ir import abi, tile
from ..ir.attributes import Dense
from ..ir.core import Block, Op, Value
from ..ir.dense import array_of
from ..ir.index import constant_of, read_formula
from ..ir.ops import CROSS_CORE_OPS, IN_CORE_SYNC, SET_UP
from ..ir.simplify import incoming_values
from ..ir.types import I1, Scalar, Vector
from ..target.launch import SECOND_VECTOR, VECTOR, Launch, is_block_loop
from .footprints import Footprints, Touch, Unfollowed
from .scalars import DATA, Scalars, is_integer, limits_of
from .terms import Check, Claim, Num, Path, all_of, behind, below, stated, within
from .views import Limit, View, view_of

CARRIED = "it depends on a value that a loop carries"
_LARGEST_TALLY = 2**62  # see `_is_tally`
_IDLE = {*IN_CORE_SYNC, *CROSS_CORE_OPS, *SET_UP, "annotation.mark", "memref.dealloc"}
_IDLE |= {"scf.yield", "scf.condition", "func.return"}


@dataclass(frozen=True)
class Place:
    """When an op runs. `turn` counts the logical blocks that its core has taken before, and
    `barriers` those over all blocks that are sure to have been passed, by their kind."""

    op: Op
    path: Path
    core: int
    turn: Num | None
    barriers: tuple[str, ...]


@dataclass
class Run:
    """`demands` are the asserts and the like, each with the error that breaking it is."""

    block: Num
    sub_block: Num
    touches: list[tuple[Place, Touch]] = field(default_factory=list)
    demands: list[tuple[Place, Limit, type[CheckError]]] = field(default_factory=list)
    unfollowed: list[tuple[Op, str]] = field(default_factory=list)


class Execution(Scalars):
    """`sizes` has each open size over its multiple. `proves` decides a claim under a path."""

    def __init__(
        self,
        scalars: Scalars,
        launch: Launch,
        sizes: dict[str, Num],
        proves: Callable[[Path, Claim], bool],
    ) -> None:
        super().__init__(scalars.terms)
        self.launch, self.sizes, self.proves = launch, sizes, proves
        self.blocks = self.formula(launch.count, sizes)
        block = self.terms.variable(0, max(self.blocks.interval[1] - 1, 0))
        paired = SECOND_VECTOR in launch.functions
        self.found = Run(Num.of(block), Num.of(self.terms.variable(0, 1) if paired else 0))
        self.values: dict[Value, Any] = {}
        self.footprints = Footprints(self.terms, launch.chip, self.values.get)
        self.core, self.calls = 0, list[Op]()
        self.turn: Num | None = None
        self.barriers: tuple[str, ...] = ()
        self._turns: dict[Any, tuple[Num, Num]] = {}

    def of(self, arguments: Sequence[Any]) -> Run:
        for core, function in self.launch.functions.items():
            if core != SECOND_VECTOR:
                self.core = core
                self.path, self.barriers = (below(self.found.block, self.blocks),), ()
                self.block(function.body, arguments)
        return self.found

    def place(self, op: Op) -> Place:
        return Place(op, self.path, self.core, self.turn, self.barriers)

    @contextmanager
    def under(self, condition: Claim, turn: Num | None = None) -> Iterator[None]:
        outer = self.path, self.turn
        self.path, self.turn = (*self.path, condition), turn or self.turn
        yield
        self.path, self.turn = outer

    def block(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        self.values.update(zip(block.args, arguments))
        for op in block.ops:
            if op.name in _RULES or op.name not in _IDLE:
                self.values.update(zip(op.results, self.op(op)))
        return [self.values.get(value) for value in block.terminator.operands]

    def op(self, op: Op) -> Sequence[Any]:
        operands, dialect = [self.values.get(value) for value in op.operands], op.name.split(".")[0]
        if rule := _RULES.get(op.name):
            return rule(self, op, operands)
        if len(op.results) == 1 and op.result.is_memref:
            return [None if op.name == "arith.select" else view_of(op, self.values.get)]
        if op.results and _is_mask(op.result):
            return [self._mask(op, operands)]
        touches = op.regions or any(value.is_memref for value in op.operands)
        if dialect in ("arith", "math", "affine") and len(op.results) == 1 and not touches:
            return [self._summarised(op, self.run(op, operands))]
        if touches:
            try:
                self.found.touches += [(self.place(op), each) for each in self.footprints.of(op)]
            except Unfollowed as why:
                self.found.unfollowed.append((op, str(why)))
        if op.name == "hivm.hir.varange":
            self._ramp(op)
        return [self.unknown(result, DATA) for result in op.results]

    def _summarised(self, op: Op, result: Any) -> Any:
        """A pass has noted a range. Once that is proved, most goals need know no more."""
        if tile.BELOW not in op.attrs or not isinstance(result, Num) or result.constant is not None:
            return result
        limit = self.formula(read_formula(op.attrs[tile.BELOW], op), self.sizes)
        claim, shared = within(result, 0, limit), not any(x.is_local for x in result.atoms)
        path = () if shared and self.proves((), claim) else self.path
        reached = all_of(path)
        atom, new = self.terms.derived("noted", [result, limit, reached])
        if new:
            atom.definition = stated("=", Num.of(atom), result)
            ranged = stated(">=", Num.of(atom), 0) & stated("<", Num.of(atom), limit)
            atom.low, atom.high = result.interval
            if self.proves(path, claim):
                atom.summary = ~reached | ranged
                atom.low, atom.high = max(atom.low, 0), min(atom.high, limit.interval[1] - 1)
        return Num.of(atom).checked(result.checks)

    def _mask(self, op: Op, operands: list[Any]) -> Num | None:
        """How many leading lanes a mask of one axis has, if it has no others."""
        if op.result.shaped.rank == 1 and op.name == "vector.create_mask":
            return Num.of(operands[0])
        if op.result.shaped.rank == 1 and op.name == "vector.constant_mask":
            (count,) = op.attrs["mask_dim_sizes"]
            return Num.of(getattr(count, "value", count))
        if op.name == "arith.constant" and isinstance(op.attrs["value"], Dense):
            lanes = array_of(op.attrs["value"])
            return Num.of(lanes.size) if lanes.all() else None
        return None

    def _ramp(self, op: Op) -> None:
        view, element = self.values[op["dst"]], op["dst"].element
        if isinstance(view, View) and not element.is_float and element.bits >= 32:
            first = Num.of(self.values[op["offset"]] if op.group("offset") else 0)
            steps = [self.values[step] for step in op.group("strides")]
            last = first + sum((size - 1) * step for size, step in zip(view.sizes, steps))
            low, high = limits_of(element)
            fits = within(first, low, high + 1) & within(last, low, high + 1)
            fault = f"the positions {{}} to {{}} overflow their {element.bits} bits"
            with self.under(all_of(below(0, size) for size in view.sizes)):
                self.demand(op, Limit(fits, fault, (first, last)), AccessError)

    def demand(self, op: Op, limit: Limit, error: type[CheckError]) -> None:
        self.found.demands.append((self.place(op), limit, error))

    def _assert(self, op: Op, operands: list[Any]) -> list[Any]:
        """It is not assumed afterwards: a device may be built without asserts."""
        message = op.attrs["msg"].replace("{", "{{").replace("}", "}}")
        about_data = any(atom.doubt for atom in behind(operands[0].atoms))
        if tile.SHAPE_CHECK in op.attrs:
            self.demand(op, Limit(operands[0], message), AccessError)
        elif not about_data:
            self.demand(op, Limit(operands[0], message), CheckError)
        return []

    def _barrier(self, op: Op, _: list[Any]) -> list[Any]:
        if op.block.op in self.launch.functions.values():
            self.barriers += (op.case("sync_block_mode"),)
        return []

    def _call(self, op: Op, operands: list[Any]) -> list[Any]:
        callee = abi.function_named(self.launch.module, op.attrs["callee"].name)
        if callee is None or callee in self.calls:
            self.found.unfollowed.append((op, "the function that it calls is not known"))
            return [self.unknown(result, DATA) for result in op.results]
        self.calls.append(callee)
        results = self.block(callee.body, operands)
        self.calls.pop()
        return results

    def _if(self, op: Op, operands: list[Any]) -> list[Any]:
        test, sides, turn = operands[0], [], None
        loop = op.block.op
        if tile.STAGE in op.attrs and tile.PIPELINED_BLOCKS in loop.attrs:
            turn = self.values[loop.body.args[0]] - op.attrs[tile.STAGE]
        for block, condition in zip(op.blocks, (test, ~test)):
            with self.under(condition, turn):
                sides.append(self.block(block))
        return [self.merge(test, *pair) for pair in zip(*sides)] if op.results else []

    def _for(self, op: Op, operands: list[Any]) -> list[Any]:
        start, stop, step, *inits = operands
        never = "this loop's step is not positive, so it would never end"
        self.demand(op, Limit(below(0, step), never), CheckError)
        since, over_blocks = self.terms.atom().serial, is_block_loop(op)
        key = (start.text, stop.text, step.text) if over_blocks else since
        if key not in self._turns:  # the two halves of a kernel loop over the same blocks
            self._turns[key] = self._counter(start, stop, step)
        trip, counter = self._turns[key]
        counter = counter.checked(start.checks, step.checks)
        with self.under(stated("<", counter, stop), trip if over_blocks else None):
            carried = self._carried(op, op.body.args[1:], inits)
            yielded = self.block(op.body, [counter, *carried])
            gains = self._close(op, carried, inits, yielded, trip, since)
        trips = self.terms.maximum(self.terms.divide(stop - start + step - 1, step)[0], Num.of(0))
        return [
            self._after(result, inside)
            if gain is None
            else (init + gain * trips).checked(inside.checks)
            for result, init, inside, gain in zip(op.results, inits, carried, gains)
        ]

    def _counter(self, start: Num, stop: Num, step: Num) -> tuple[Num, Num]:
        """The number of an iteration, and the loop's counter in it."""
        low, high = start.interval[0], max(stop.interval[1] - 1, start.interval[0])
        most = (high - low) // max(step.interval[0], 1) if math.isfinite(high - low) else math.inf
        trip = self.terms.variable(0, math.inf)
        trip.high = most
        if start.constant is not None and step.constant:
            return Num.of(trip), start + step * Num.of(trip)
        counter = self.terms.atom(low=low, high=high)
        counter.definition = stated("=", Num.of(counter), start + step * Num.of(trip))
        return Num.of(trip), Num.of(counter)

    def _while(self, op: Op, inits: list[Any]) -> list[Any]:
        """Any iteration is taken to be reached if its own condition holds."""
        (before, after), since = op.blocks, self.terms.atom().serial
        trip = Num.of(self.terms.variable(0, math.inf, doubt="it stands in a `while` loop"))
        carried = self._carried(op, before.args, inits)
        going, *passed = self.block(before, carried)
        with self.under(going & stated(">=", trip, 0)):
            self._close(op, carried, inits, self.block(after, passed), trip, since)
        return [self._after(result, value) for result, value in zip(op.results, passed)]

    def _carried(self, op: Op, args: Sequence[Value], inits: Sequence[Any]) -> list[Any]:
        found = [self._after(arg, init) for arg, init in zip(args, inits)]
        return [
            replace(value, checks=value.checks | {Check(op, self.path)}) if value else None
            for value in found
        ]

    def _after(self, value: Value, source: Any) -> Any:
        """An unknown `value`, which is exact only as far as `source` is."""
        found = self.unknown(value, CARRIED)
        if isinstance(found, Num) and _is_tally(value):
            found = Num.of(self.terms.variable(0, _LARGEST_TALLY, doubt=CARRIED))
        return found and replace(found, checks=source.checks)

    def _close(
        self,
        op: Op,
        carried: list[Any],
        inits: Sequence[Any],
        yielded: list[Any],
        trip: Num,
        since: int,
    ) -> list[Num | None]:
        """Define the carried values. Gives what an iteration adds to each, if that is constant."""
        gains: list[Num | None] = []
        for inside, init, last in zip(carried, inits, yielded):
            for check in (inside.checks - init.checks) if inside else ():
                check.earlier.append((last.checks, self.path))
            gain = last - inside if isinstance(inside, Num) else None
            varying = (x for x in behind(gain.atoms if gain else ()) if x.free)
            if gain is None or any(x.serial > since or x in trip.atoms for x in varying):
                gains.append(None)
                continue
            (atom,) = inside.atoms
            atom.definition, atom.doubt = stated("=", inside, init + gain * trip), ""
            gains.append(gain)
        (number,), ties = trip.atoms, {}
        for inside, init, last, gain in zip(carried, inits, yielded, gains):
            if (
                inside
                and gain is None
                and (atom := next(iter(inside.atoms))).high != _LARGEST_TALLY
            ):
                before = self.terms.one_trip_earlier(Claim(last.text, last.atoms), number, since)
                text = f"(= {atom.name} (ite (= {number.name} 0) {init.text} {before.text}))"
                ties[atom] = Claim(text, init.atoms | before.atoms | {number})
        for atom, tie in ties.items():
            atom.definition, atom.doubt = tie, ""
        return gains

    def _identity(self, op: Op, _: list[Any]) -> list[Any]:
        name, found = op.name.rpartition(".get_")[2], self.found
        sub_block = found.sub_block if self.core == VECTOR else Num.of(0)
        count = Num.of(1 + (SECOND_VECTOR in self.launch.functions))
        numbers = {"block_idx": found.block, "block_num": self.blocks, "sub_block_idx": sub_block}
        return [numbers.get(name, count)]

    def _dim(self, op: Op, operands: list[Any]) -> list[Any]:
        view, axis = operands
        known = isinstance(view, View) and axis.constant is not None
        return [view.sizes[axis.constant] if known else self.unknown(op.result, DATA)]


_RULES: dict[str, Callable[[Execution, Op, list[Any]], list[Any]]] = {
    "scf.if": Execution._if,
    "scf.for": Execution._for,
    "scf.while": Execution._while,
    "func.call": Execution._call,
    "cf.assert": Execution._assert,
    "memref.dim": Execution._dim,
    "hivm.hir.sync_block": Execution._barrier,
    **{
        f"hivm.hir.get_{name}": Execution._identity
        for name in ("block_idx", "block_num", "sub_block_idx", "sub_block_num")
    },
}


def _is_mask(value: Value) -> bool:
    return isinstance(value.type, Vector) and value.element is I1


def _is_tally(value: Value) -> bool:
    """Whether a value only ever starts small and has 1 added, as the counters of buffers' slots do.

    It would take centuries to count to `_LARGEST_TALLY`.
    """
    seen, pending = {value}, [value]
    for each in pending:
        if not (is_integer(each) and isinstance(each.type, Scalar) and each.type.bits == 64):
            return False
        if (number := constant_of(each)) is not None:
            if not 0 <= number < 2**31:
                return False
            continue
        add = each.defined_by("arith.addi")
        owner = each.op or each.block.op
        sources = [add["left"]] if add and constant_of(add["right"]) == 1 else []
        sources = sources or (incoming_values(each) if owner.name.startswith("scf.") else [])
        if not sources:
            return False
        pending += [source for source in sources if source not in seen]
        seen.update(sources)
    return True
