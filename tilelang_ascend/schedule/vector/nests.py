"""Sorts a run of Vector ops into loop nests, within which values stay in registers.

A nest's ops cover the same shape and meet memory element for element. A reduction ends its chain,
unless a row fits one register: then its result is at hand for the rest of that row.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from ...ir import tile
from ...ir.core import Op, Value
from ...ir.effects import accesses
from ...ir.elementwise import of_hivm
from ...ir.index import Index, Shape, upper
from ...ir.ops import COPY, memory_of
from ...ir.shapes import placement_of, root_of, shape_of
from ...ir.types import I1, I4
from ...target.chips import Registers
from ..analysis.buffers import lag_of

# HIVM's kinds of reduction, as elementwise ops.
COMBINERS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
COMBINERS |= {"andi": "and", "ori": "or", "xori": "xor"}
_COMPOSED = ("not", "relu", "rec")  # these have no single `arith` op
_ROUTINE_ONLY = ("transpose", "round", "is_signed", "isSigned", tile.UNALIGNED, tile.BY_HAND)


def place_of(view: Value) -> tuple[Any, ...]:
    """Equal for views of the same elements in the same order."""
    placement = placement_of(view)
    axes = tuple(pair for pair in zip(shape_of(view), placement.strides) if pair[0] != 1)
    return root_of(view), lag_of(view), view.element, placement.offset, axes


@dataclass(frozen=True)
class Operand:
    """`axes` gives the loop that indexes each axis of `view`; `strides` has one for each loop."""

    view: Value
    axes: tuple[int | None, ...]
    strides: Shape
    place: tuple[Any, ...]

    @property
    def key(self) -> tuple[Any, ...]:
        return self.place, self.strides


@dataclass(eq=False)
class Step:
    """One Vector op over `shape`, which has no unit axes. `stored` is false if nothing needs its
    result in UB."""

    op: Op
    shape: Shape
    sources: list[Operand | Value]
    target: Operand
    reduced: int | None = None
    stored: bool = True

    @property
    def reads(self) -> list[Operand]:
        return [source for source in self.sources if isinstance(source, Operand)]

    @property
    def bits(self) -> int:
        scalars = [source for source in self.sources if isinstance(source, Value)]
        views = [operand.view for operand in (*self.reads, self.target)]
        is_arange = self.op.name == "hivm.hir.varange"
        return max(8, *(value.element.bits for value in views + ([] if is_arange else scalars)))


def step_of(op: Op) -> Step | None:
    """`None` for all but the Vector ops that registers can do; the rest stay library routines."""
    if not _fits_registers(op):
        return None
    reduces = op.name == "hivm.hir.vreduce"
    whole = shape_of(op["src" if reduces else "dst"])
    loops = [axis for axis, size in enumerate(whole) if size != 1]

    def operand(view: Value) -> Operand:
        sizes, strides = shape_of(view), placement_of(view).strides
        axes = tuple(loops.index(a) if a in loops and n != 1 else None for a, n in enumerate(sizes))
        steps = tuple(strides[axis] if sizes[axis] != 1 else 0 for axis in loops)
        if not loops:
            return Operand(view, (*axes[:-1], 0), (1,), place_of(view))
        return Operand(view, axes, steps, place_of(view))

    axis = op.attrs["reduce_dims"][0] if reduces else None
    sources = [operand(v) if v.is_memref else v for v in op.group("src")]
    sources += op.group("offset") + op.group("strides")
    shape = tuple(whole[axis] for axis in loops) or (1,)
    return Step(
        op, shape, sources, operand(op["dst"]), loops.index(axis) if axis in loops else None
    )


def _fits_registers(op: Op) -> bool:
    views = [view for view, _ in accesses(op)]
    if len(op.group("dst")) != 1 or op.group("temp") or op.attrs.keys() & _ROUTINE_ONLY:
        return False
    if any(memory_of(v) != "UB" or not 0 < v.shaped.rank == op["dst"].shaped.rank for v in views):
        return False
    if any(view.element is I4 for view in views):
        return False
    element = (op.group("src") or op.group("dst"))[-1].element
    if entry := of_hivm(op):
        if entry.name == "not":
            return not element.is_float
        scalar_op = entry.on_floats if element.is_float else entry.on_integers
        return bool(scalar_op) or entry.name in ("abs", *_COMPOSED)
    if op.name == "hivm.hir.vreduce":
        return op.case("arith") in COMBINERS and len(op.attrs["reduce_dims"]) == 1
    if op.name == "hivm.hir.varange":
        return not element.is_float
    if op.name == COPY:
        return not op.attrs.keys() - {tile.CORE} and element is op["dst"].element
    return op.name in ("hivm.hir.vcast", "hivm.hir.vbrc")


@dataclass(eq=False)
class Nest:
    """With `whole_rows`, its steps rely on a row being one register."""

    steps: list[Step] = field(default_factory=list)
    whole_rows: bool = False

    @property
    def shape(self) -> Shape:
        return self.steps[0].shape

    @property
    def reduced(self) -> int | None:
        return next((step.reduced for step in self.steps if step.reduced is not None), None)

    def lanes(self, registers: Registers, *more: Step) -> int:
        widest = max(step.bits for step in (*self.steps, *more))
        return registers.bytes * 8 // min(widest, registers.lane_bits)


def _clashes(earlier: Step, later: Step) -> list[tuple[Operand, Operand]]:
    """The pairs of operands that keep the two steps in order."""
    pairs = [(earlier.target, operand) for operand in (*later.reads, later.target)]
    pairs += [(operand, later.target) for operand in earlier.reads]
    return [(a, b) for a, b in pairs if a.place[0] is b.place[0]]


def _for_each_row(step: Step, columns: Index) -> Step:
    """A step over rows, as one that gives the same value in every column."""

    def widened(operand: Any) -> Any:
        plain = isinstance(operand, Value)
        return operand if plain else replace(operand, strides=(*operand.strides, 0))

    sources = list(map(widened, step.sources))
    return Step(step.op, (*step.shape, columns), sources, widened(step.target))


def _join(nest: Nest, step: Step, later: list[Step], registers: Registers) -> bool:
    whole_rows, last = nest.whole_rows, len(nest.shape) - 1
    if step.shape == nest.shape[:-1] and nest.reduced == last and step.reduced is None:
        if step.op.name == "hivm.hir.varange" or not _is_broadcast(step, later, nest.shape):
            return False
        step, whole_rows = _for_each_row(step, nest.shape[-1]), True
    if step.shape != nest.shape or len({step.reduced, nest.reduced} - {None}) > 1:
        return False
    for earlier in nest.steps:
        for a, b in _clashes(earlier, step):
            if a.key != b.key or 0 in a.strides[:-1]:
                return False
            whole_rows |= a.strides[-1] == 0
    if whole_rows and upper(nest.shape[-1]) > nest.lanes(registers, step):
        return False
    nest.steps.append(step)
    nest.whole_rows = whole_rows
    return True


def _is_broadcast(step: Step, later: list[Step], shape: Shape) -> bool:
    """Whether a result for each row goes on to be spread over `shape`. If not, it is cheaper to
    compute for a register of rows at a time."""
    places = {step.target.place}
    for other in later:
        if any(operand.place in places for operand in other.reads):
            if other.shape == shape:
                return True
            if other.shape == step.shape:
                places.add(other.target.place)
        else:
            places.discard(other.target.place)
    return False


def fuse(steps: list[Step], registers: Registers) -> list[Nest]:
    """Steps move past each other only where they share no buffer."""
    nests: list[Nest] = []
    for at, step in enumerate(steps):
        after = [n for n, nest in enumerate(nests) if any(_clashes(s, step) for s in nest.steps)]
        floor = after[-1] if after else -1
        choices = nests[floor:] if after else nests[-1:]
        if any(_join(nest, step, steps[at + 1 :], registers) for nest in choices):
            continue
        # An operand of fewer axes is got ready first, so that it does not cut a chain in two.
        aside = floor < len(nests) - 1 and len(step.shape) < len(nests[-1].shape)
        nests.insert(len(nests) - aside, Nest([step]))
    return [part for nest in nests for part in _within(nest, registers)]


def _within(nest: Nest, registers: Registers) -> list[Nest]:
    """Cut a nest that needs too many registers. What crosses a cut spills to its UB buffer."""
    parts = [Nest([], nest.whole_rows)]
    if _fits(nest, registers):
        return [nest]
    for step in nest.steps:
        if parts[-1].steps and not _fits(Nest([*parts[-1].steps, step]), registers):
            parts.append(Nest([], nest.whole_rows))
        parts[-1].steps.append(step)
    return parts


def _fits(nest: Nest, registers: Registers) -> bool:
    spans: list[list[Any]] = []  # of each value: is it a predicate, its first step, its last
    held: dict[Any, list[Any]] = {}
    end = len(nest.steps)
    for at, step in enumerate(nest.steps):
        for source in step.sources:
            value = source.view if isinstance(source, Operand) else source
            key = source.key if isinstance(source, Operand) else source
            if key not in held:
                invariant = not isinstance(source, Operand) or 0 in source.strides
                held[key] = [value.element is I1, *((0, end) if invariant else (at, at))]
                spans.append(held[key])
            held[key][2] = max(held[key][2], at)
        carried = step.reduced is not None
        held[step.target.key] = [
            step.target.view.element is I1,
            *((0, end) if carried else (at, at)),
        ]
        spans += [held[step.target.key]] * (1 + carried)  # an accumulator also needs its identity
    # Two predicates serve the tail and single elements; two registers serve composed ops.
    limits = {False: registers.count - 2, True: registers.predicates - 2}
    return len(spans) <= limits[True] or all(
        sum(kind is predicate and first <= at <= last for kind, first, last in spans) <= limit
        for predicate, limit in limits.items()
        for at in range(end)
    )
