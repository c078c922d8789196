"""What `for` does with a grid, steps, threads or a range."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import CompileError, amend
from ..ir import tile
from ..ir.attributes import UNIT
from ..ir.core import Block, Op
from ..ir.index import Index, ceil_div, expr_of, lower, maximum, minimum, product
from ..ir.sizes import as_attribute, is_formula
from ..ir.types import I1, I32, I64
from ..lang.eager import Span
from ..lang.loops import check_block, grid_axes
from . import by_hand, control
from .coercion import as_index, fail_unless
from .control import Variables
from .values import ACTIVE, Buffer, NeedsConstant, Unset, builder, integer

MOST_UNROLLED = 4096
MOST_BLOCKS = 2**31 - 1
_BLOCKS_OF_A_RUN_TIME_GRID = 48

Body = Callable[[Variables, Any], Variables]


@dataclass(frozen=True)
class Counted:
    """A loop of `count` iterations, where `item` gives the loop variable of each."""

    count: Index
    item: Callable[[Index], Any]
    independent: bool = False
    stages: int = 1  # that the author asks to be overlapped

    def __iter__(self) -> Iterator[Any]:
        return map(self.item, range(len(self)))

    def __len__(self) -> int:
        return max(integer(self.count).__index__(), 0)

    def __reversed__(self) -> Any:
        return Counted(self.count, lambda at: self.item(self.count - 1 - at))


@dataclass(frozen=True)
class Grid:
    axes: Sequence[Counted]
    bare: bool

    def item(self, number: Index, rest: Sequence[Index] = ()) -> Any:
        """The block whose leading axes are numbered `number`, and whose last ones are `rest`."""
        counts = [axis.count for axis in self.axes[: len(self.axes) - len(rest)]]
        at = [number // product(counts[i + 1 :]) for i in range(len(counts))]
        at = at[:1] + [position % count for position, count in zip(at[1:], counts[1:])]
        items = tuple(axis.item(position) for axis, position in zip(self.axes, [*at, *rest]))
        return items[0] if self.bare else items

    def in_order(self) -> Counted:
        return Counted(product(axis.count for axis in self.axes), self.item)


class VectorCores:
    pass


def steps(stop: Any, block: Any, start: Any = 0) -> Counted:
    first, end, size = (
        as_index(start),
        as_index(stop),
        check_block(integer(as_index(block)).__index__()),
    )

    def span(at: Index) -> Span:
        offset = first + at * size
        return Span(integer(offset), integer(minimum(size, end - offset)), integer(at))

    return Counted(ceil_div(end - first, size), span)


def range_(*bounds: Any) -> Counted:
    if not 1 <= len(bounds) <= 3:
        raise CompileError("range takes one to three arguments")
    given = [as_index(bound) for bound in bounds]
    start, stop, step = (0, given[0], 1) if len(given) == 1 else [*given, 1][:3]
    if step == 0:
        raise CompileError("a range's step cannot be zero")
    if isinstance(step, int):
        count = ceil_div(stop - start, step) if step > 0 else ceil_div(start - stop, -step)
    else:
        fail_unless(integer(step) != 0, "a range's step cannot be zero")
        count = -((start - stop) // step)
    return Counted(count, lambda at: integer(start + at * step))


def threads(span: Any) -> Counted:
    start, size = (span.start, span.size) if isinstance(span, Span) else (0, span)
    return Counted(as_index(size), lambda at: integer(as_index(start) + at), independent=True)


def grid(extents: Any, blocks: Any) -> Grid:
    axes = [range_(e) if b is None else steps(e, b) for e, b in grid_axes(extents, blocks)]
    return Grid(axes, not isinstance(extents, tuple | list))


def run(
    loop: Any, variables: Variables, assigned: list[str], updated: list[str], body: Body
) -> Variables:
    """Trace `for item in loop: body`, as a run-time loop where that is possible."""
    # `Out += x` writes to a buffer, and leaves the variable alone.
    updated = [name for name in updated if not isinstance(variables.get(name), Buffer)]
    if isinstance(loop, VectorCores):
        return _each_vector_core(variables, assigned + updated, body)
    if isinstance(loop, Grid):
        kinds = [region.kind for region in ACTIVE.get().regions]
        if not kinds:
            return _launch(loop, variables, assigned + updated, body)
        if set(kinds) == {"unrollable"}:
            raise NeedsConstant("a grid inside a loop is launched once for each iteration")
        loop = loop.in_order()
    if isinstance(loop, range):
        loop = range_(loop.start, loop.stop, loop.step)
    if isinstance(loop, Counted) and not (isinstance(loop.count, int) and loop.count <= 1):
        unrollable = isinstance(loop.count, int) and not loop.independent
        try:
            return _counted(loop, unrollable, variables, assigned, updated, body)
        except NeedsConstant as error:
            if unrollable and len(loop) > MOST_UNROLLED:
                amend(
                    error,
                    after=f"\nUnrolling the loop around it would cure that, but it has "
                    f"{len(loop):,} iterations, and at most {MOST_UNROLLED:,} are unrolled.",
                )
            if not unrollable or len(loop) > MOST_UNROLLED:
                raise error from None
    for number, item in enumerate(loop):
        if number == MOST_UNROLLED:
            raise CompileError(f"this loop would be unrolled more than {MOST_UNROLLED:,} times")
        variables = body(variables, item)
        if variables.get(STOPPED) is True:
            break
    return variables


STOPPED = "<stopped>"  # whether a break or return has ended the innermost loop


def _counted(
    loop: Counted,
    unrollable: bool,
    variables: Variables,
    assigned: list[str],
    updated: list[str],
    body: Body,
) -> Variables:
    if loop.independent:
        private = Unset("is assigned in a tile.threads loop, whose iterations share no variables")
        variables = variables | {n: private for n in assigned + updated if n[0] != "<"}
    carrier = control.Loop(variables, assigned, updated)
    op, after = carrier.counted(
        "unrollable" if unrollable else "loop",
        (0, loop.count, 1),
        lambda inner, counter: body(inner, loop.item(as_index(counter))),
    )
    if loop.independent:
        op.attrs[tile.THREADS] = UNIT
    if loop.stages > 1:
        op.attrs[tile.PIPELINED] = loop.stages
    if unrollable and len(loop) <= MOST_UNROLLED and _only_computes_constants(op):
        carrier.discard(op)
        raise NeedsConstant("")
    return after


def _only_computes_constants(loop: Op) -> bool:
    """Such a loop is unrolled, so that its results can serve as shapes and block sizes."""
    inside = loop.body.walk()
    outer = [v for op in [loop, *inside] for v in op.operands if not loop.contains(v)]
    scalar = all(op.name.startswith(("arith.", "math.", "scf.", "cf.")) for op in inside)
    return scalar and all(value.defined_by("arith.constant") for value in outer)


def _independent(
    block: Block,
    kind: str,
    variables: Variables,
    names: list[str],
    body: Callable[[Variables], Any],
    once: bool = False,
) -> Variables:
    private = Unset(
        f"is assigned in a {kind} loop, whose iterations share no variables (combine their results "
        "in an argument, with tile.atomic_add)"
    )
    hidden = {name: private for name in names if name[0] != "<"}
    with control.region(kind, block, once=once) as opened:
        after = body({name: hidden.get(name, value) for name, value in variables.items()})
    if opened.changed or after.get(STOPPED, False) is not False:
        raise CompileError(
            f"the iterations of {kind} run at once, so they cannot break out of it or update a "
            "tile made outside it. Use tile.atomic_add, or tile.steps for a loop in order."
        )
    return variables | hidden


def _launch(loop: Grid, variables: Variables, names: list[str], body: Body) -> Variables:
    b, block = builder(), Block([I32] * 3)
    counts = [axis.count for axis in loop.axes]
    known = [maximum(count, 0) for count in counts if is_formula(count)]  # before the launch
    extents: list[Index] = [_BLOCKS_OF_A_RUN_TIME_GRID]
    if len(known) == len(counts):
        extents = [product(known[:-2]), *known[-2:]] if len(known) > 3 else known
    if (least := lower(product(extents))) > MOST_BLOCKS:
        raise CompileError(f"a grid has at most {MOST_BLOCKS:,} blocks, not {least:,}")
    attrs = {tile.GRID: as_attribute((*extents, 1, 1, 1)[:3])}
    b.insert(Op(tile.GRID_OP, b.loc, attrs=attrs, regions=[[block]]))
    ids = [0 if extent == 1 else expr_of(arg) for arg, extent in zip(block.args, extents)]

    def inner(variables: Variables) -> Variables:
        if 0 in known:
            return variables
        if len(known) == len(counts):
            return body(variables, loop.item(ids[0] if ids else 0, rest=ids[1:]))
        total = product(c if lower(c) >= 0 else c - minimum(c, 0) for c in counts)
        share = ceil_div(total - ids[0], extents[0])
        mine = Counted(share, lambda at: loop.item(at * extents[0] + ids[0]))
        return _counted(mine, False, variables, names, [], body)

    return _independent(block, "tile.grid", variables, names, inner, all(n == 1 for n in counts))


def _each_vector_core(variables: Variables, names: list[str], body: Body) -> Variables:
    b = builder()
    both = b.branch(b.constant(True, I1))
    both.attrs[tile.EACH_VECTOR_CORE] = UNIT

    def inner(variables: Variables) -> Variables:
        with by_hand.scope("vector"):
            core = b.op("hivm.hir.get_sub_block_idx", [I64]).result
            return body(variables, integer(expr_of(core)))

    return _independent(both.body, "tile.vector_cores", variables, names, inner)


TABLE: dict[str, Callable[..., Any]] = {
    "grid": grid,
    "steps": steps,
    "threads": threads,
    "vector_cores": VectorCores,
}
