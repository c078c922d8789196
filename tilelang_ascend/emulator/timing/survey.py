"""Finds what every block of a launch would issue, without running its loops.

Each loop adds an axis in front of the blocks' axis, and the scalars are computed once, as arrays
that broadcast over those axes. The result is a tree with a node for each op, however often it runs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...ir.core import Block, Op, Value
from ...ir.effects import is_pure
from ...ir.numerics import Array
from ..checks.findings import Findings
from ..executable import Executable
from ..interpreter import Machine
from ..machine.core import Core, blend
from ..machine.counters import Counters
from ..machine.decoder import RULES, Decoder, Suspends
from ..machine.log import Event, Instruction
from ..machine.refs import BlockBatch, Ref
from ..machine.state import Binding, Settings
from ..ops.control import MOST_FOR_ITERATIONS, trip_count
from .points import Scope, distinct, numbers_of, pick, squeezed
from .slices import IDLE, Slices

_MOST_POINTS = 2**21
_BLOCK_NUMBER = "hivm.hir.get_block_idx"
_OFTEN_CONSTANT = ("rem", "min", "max", "cmp", "select", "and", "div", "affine", "sub")


@dataclass
class Leaf:
    """An op that issues instructions. `operands` has a value for each of its inputs."""

    op: Op
    scope: Scope
    operands: list[Any]


@dataclass
class Branch:
    condition: Array
    sides: list[list[Node]]


@dataclass
class Loop:
    """Some iterations of a loop. Each point runs `trips` of them; `scope` is the body's."""

    trips: Any
    scope: Scope
    body: list[Node]
    share: float = 1  # of the iterations, where only the first were surveyed


Node = Leaf | Branch | Loop


class TooLarge(Exception):
    def __init__(self, shape: tuple[int, ...], size: int) -> None:
        self.shape, self.size = shape, size


class _Unblocked(Counters):
    def take(self, event: Event) -> bool:
        return True


class _Silent(Core):
    def issue(self, instruction: Instruction, operands: list[Any]) -> None:
        return None


@dataclass
class Survey:
    """With `limits`, the most iterations to take at each depth, GM addresses are worked out too."""

    launch: Executable
    binding: Binding
    core: int
    slices: Slices
    limits: list[int] | None = None
    most_points: int = _MOST_POINTS
    _steps: dict[Op, Any] = field(default_factory=dict)
    _inputs: dict[Op, list[Value]] = field(default_factory=dict)
    _counters: dict[Value, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        launch, function = self.launch, self.launch.functions[self.core]
        self._needed = self.slices.wanted if self.limits is None else self.slices.addressing
        self._decoder = Decoder(launch.module, launch.chip)
        self._machine = Machine(launch, self.binding, Settings(Findings(False)))
        self._machine.counters = _Unblocked(1, launch.cores)
        self._lanes = BlockBatch(np.arange(1))
        self._decode(function.body)
        self._initial = [0 if value is None else value for value in self._decoder.initial]
        self._state = _Silent(self._machine, self.core, self._lanes, list(self._initial))
        self._set(function.body.args, self.binding.values)

    def tree(self) -> Iterator[Node]:
        """Yields the outermost nodes one by one, so that each can be dropped before the next."""
        function, blocks = self.launch.functions[self.core], self.launch.blocks
        asks = [op for op in self.slices.reached_from(function) if op.name == _BLOCK_NUMBER]
        differ = self._matter([op.result for op in asks])
        return self._nodes(function.body, Scope((blocks,), blocks if differ else 1))

    def _matter(self, values: Sequence[Value]) -> bool:
        """Whether points that differ in `values` may differ in what is asked of them."""
        return self.limits is not None or any(map(self._is_kept, values))

    def variants(self, leaf: Leaf) -> tuple[Any, list[tuple[int, list[Event], list[Any]]]]:
        """Run the op once for each distinct set of operands.

        Gives the variant of each point, and for each variant its count, events and results.
        """
        numbers = [number for value in leaf.operands for number in numbers_of(value)]
        which, points, counts = distinct(numbers, leaf.scope)
        found, machine, slot = [], self._machine, self._decoder.slot
        for point, count in zip(points, counts):
            core = Core(machine, self.core, self._lanes, list(self._initial))
            machine.chunk.first, *operands = (pick(value, point) for value in leaf.operands)
            for value, operand in zip(self._inputs[leaf.op], operands):
                core.values[slot(value)] = operand
            machine.chunk.events = []
            step = self._steps[leaf.op]
            for _ in step.run(core) if isinstance(step, Suspends) else (step(core),):
                pass
            results = [core.values[slot(result)] for result in leaf.op.results]
            found.append((count, machine.chunk.events, results))
        return which, found

    def inputs(self, leaf: Leaf) -> Iterator[tuple[Value, Any]]:
        return zip(self._inputs[leaf.op], leaf.operands[1:])

    def _decode(self, block: Block) -> None:
        for value in (*block.args, *(result for op in block.ops for result in op.results)):
            self._decoder.slot(value)
        for op in block.ops[:-1]:
            if op.name in ("scf.for", "scf.if"):
                for inner in op.blocks:
                    self._decode(inner)
            elif op.name not in IDLE and (step := RULES[op.name](self._decoder, op)):
                self._steps[op] = step
                inside = [value for b in op.blocks for o in b.walk() for value in o.operands]
                used = [*op.operands, *(value for value in inside if not op.contains(value))]
                self._inputs[op] = [v for v in used if v.is_memref or v in self._needed]

    def _get(self, values: Any) -> list[Any]:
        return [self._state.values[self._decoder.slots[value]] for value in values]

    def _set(self, targets: Any, values: Any) -> None:
        for target, value in zip(targets, values):
            self._state.values[self._decoder.slot(target)] = value

    def _nodes(self, block: Block, scope: Scope) -> Iterator[Node]:
        for op in block.ops[:-1]:
            if op.name == "scf.for":
                yield from self._loop(op, scope)
            elif op.name == "scf.if":
                yield from self._branch(op, scope)
            elif op in self._steps and not is_pure(op):
                yield self._leaf(op, scope)
            elif op in self._steps and (op.result in self._needed or op.result.is_memref):
                self._set(op.results, [self._computed(op)])

    def _block_numbers(self) -> Any:
        return squeezed(np.arange(self.launch.blocks))

    def _computed(self, op: Op) -> Any:
        if op.name == _BLOCK_NUMBER:
            return self._block_numbers()
        self._steps[op](self._state)
        (value,) = self._get(op.results)
        if isinstance(value, Ref):
            anywhere = self.limits is None and isinstance(value.space, int)
            return value._replace(offset=0 if anywhere else value.offset, overruns=())
        return squeezed(value) if any(part in op.name for part in _OFTEN_CONSTANT) else value

    def _leaf(self, op: Op, scope: Scope) -> Leaf:
        compound = bool(op.blocks) or op.name == "func.call"
        reached = self.slices.reached_from(op) if compound else ()
        asks = any(inner.name == _BLOCK_NUMBER for inner in reached)
        leaf = Leaf(op, scope, [self._block_numbers() if asks else 0, *self._get(self._inputs[op])])
        if any(self._is_kept(result) for result in op.results if compound or result.is_memref):
            which, found = self.variants(leaf)
            merged = [None] * len(op.results)
            for number, (_, _, results) in enumerate(found):
                merged = [blend(which == number, *pair) for pair in zip(results, merged)]
            self._set(op.results, map(squeezed, merged))
        return leaf

    def _is_kept(self, value: Value) -> bool:
        return value.is_memref or value in self._needed

    def _branch(self, op: Op, scope: Scope) -> list[Node]:
        (condition,) = self._get([op["condition"]])
        sides: list[list[Node]] = []
        results: list[list[Any]] = []
        for block, taken in zip(op.blocks, (condition, np.logical_not(condition))):
            inner = scope.where(taken)
            sides.append(list(self._nodes(block, inner)) if inner.any() else [])
            results += [self._get(block.terminator.operands)] if inner.any() else []
        both = len(results) == 2
        self._set(
            op.results,
            [squeezed(blend(condition, *pair)) if both else pair[0] for pair in zip(*results)],
        )
        if isinstance(condition, np.ndarray):
            return [Branch(condition, sides)]
        return [node for side in sides for node in side]

    def _loop(self, op: Op, scope: Scope) -> Iterator[Node]:
        """Takes the iterations in as few pieces as memory and the carried values allow."""
        start, stop, step = self._get(op.operands[:3])
        trips = trip_count(op, start, stop, step, lambda x: np.where(scope.reached, x, -1))
        trips = squeezed(np.maximum(trips, 0))
        total = most = scope.largest(trips)
        if self.limits is not None:
            self.limits += [MOST_FOR_ITERATIONS] * (len(scope.shape) - len(self.limits))
            most = min(total, self.limits[len(scope.shape) - 1])
        carried, done = self._get(op.group("inits")), 0
        length = 1 if carried and op.find("scf.while") else most
        while done < most:
            length = min(length, most - done)
            left = squeezed(np.clip(trips - done, 0, length))
            try:
                inner = scope.looped(length, left, self._matter(op.body.args))
                if length > 1 and length * scope.size > self.most_points:
                    raise TooLarge(inner.shape, length * scope.size)
                counter = start + (done + inner.counter()) * step
                solved = self._iterations(op, inner, counter, left, carried)
            except TooLarge as excess:
                if self.limits is not None or length == 1 or max(scope.shape[:-1], default=1) > 1:
                    raise
                length = max(1, length * self.most_points // excess.size)
                continue
            if solved is None:
                length = 1
                continue
            yield Loop(left, inner, solved[0], most / total)
            carried, done = solved[1], done + length
        self._set(op.results, carried)

    def _iterations(
        self, op: Op, scope: Scope, counter: Any, trips: Any, first: list[Any]
    ) -> tuple[list[Node], list[Any]] | None:
        """Guess the carried values of all iterations, until each follows from the one before.

        A counter's guess is the running sum of its steps, and any other value's is what the last
        attempt yielded. `None` if that does not settle.
        """
        arguments, guesses = op.body.args[1:], list(first)
        for _ in range(len(arguments) + 2):
            self._set(op.body.args, [counter, *guesses])
            body = list(self._nodes(op.body, scope))
            yielded = self._get(op.body.terminator.operands)
            if scope.shape[0] == 1:
                ran = np.asarray(trips) > 0
                lasts = [scope.outside(value) for value in yielded]
                return body, [squeezed(blend(ran, *pair)) for pair in zip(lasts, first)]
            settled, lasts = True, list(first)
            for at, argument in enumerate(arguments):
                if not self._is_kept(argument) or yielded[at] is first[at]:
                    continue
                if argument.is_memref:
                    return None
                counts = self._is_counter(op, at)
                series = scope.series(first[at], guesses[at] if counts else None, yielded[at])
                guess = squeezed(series[:-1])
                settled = settled and not scope.where(guess != guesses[at]).any()
                guesses[at], lasts[at] = guess, scope.at(series, trips)
            if settled:
                return body, lasts
        return None

    def _is_counter(self, loop: Op, at: int) -> bool:
        """Whether an integer that the loop carries is computed from its own last value."""
        argument = loop.body.args[1 + at]
        if argument not in self._counters:
            sources = self.slices.feeding([loop.body.terminator.operands[at]], stop=loop.body.args)
            whole = not argument.element.is_float and argument.element.bits > 1
            self._counters[argument] = whole and argument in sources
        return self._counters[argument]
