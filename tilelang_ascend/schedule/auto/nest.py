"""One kernel before it has tiles: loops, and the terms computed at each of their points."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...ir.index import Index, typical, upper
from .graph import Buffer, Node, Store


@dataclass(eq=False)
class Loop:
    """`origin` names the tensor axis that this loop walks, or walks a factor of.

    An `extent` may follow open sizes. What is right is then judged by its `most`, and what is fast
    by its `typical` value.
    """

    extent: Index
    origin: Any
    number: int

    @property
    def typical(self) -> int:
        return max(typical(self.extent), 1)

    @property
    def most(self) -> float:
        return upper(self.extent)

    def fits(self, size: int) -> bool:
        """Whether one tile holds it all. A tile of one point cannot be empty, as the loop can."""
        return size >= self.most and (size > 1 or isinstance(self.extent, int))

    def at_most(self, size: int) -> int:
        return int(max(min(size, self.most), 1))


Loops = tuple[Loop, ...]


def ordered(loops: Iterable[Loop]) -> Loops:
    return tuple(sorted(set(loops), key=lambda loop: loop.number))


def points(loops: Iterable[Loop]) -> int:
    return math.prod(loop.typical for loop in loops)


@dataclass(frozen=True)
class Form:
    """A position: a constant plus multiples of loop counters."""

    constant: Index = 0
    steps: tuple[tuple[Loop, Index], ...] = ()

    @property
    def loops(self) -> Loops:
        return tuple(loop for loop, _ in self.steps)

    def step(self, loop: Loop) -> Index:
        return dict(self.steps).get(loop, 0)


def combine(constant: Index, parts: Iterable[tuple[Form, Index]]) -> Form:
    steps: dict[Loop, Index] = {}
    for form, factor in parts:
        constant += form.constant * factor
        for loop, step in form.steps:
            steps[loop] = steps.get(loop, 0) + step * factor
    return Form(constant, tuple((loop, steps[loop]) for loop in ordered(steps) if steps[loop]))


def loops_of(forms: Iterable[Form]) -> Loops:
    return ordered(loop for form in forms for loop in form.loops)


@dataclass(eq=False)
class Term:
    """A node's element at one position. It varies with `loops`, and with nothing else.

    `over` are the loops that it reduces, scans or contracts. A product's result has `rows` and
    `columns`; a gather's `rows` pick what it takes. `share` counts the cores that divide `over`
    between them. `form` is an address in `buffer`, or the value of an iota.
    """

    kind: str
    node: Node
    loops: Loops
    inputs: list[Term] = field(default_factory=list)
    over: Loops = ()
    rows: Loops = ()
    columns: Loops = ()
    share: Loops = ()
    form: Form = Form()
    buffer: Buffer | None = None
    as_of: float = 0  # a read sees the stores before this position
    detail: Any = None
    chain: Chain | None = None


@dataclass(eq=False)
class Chain:
    """Reductions that share one walk. See `online`.

    The terms of `sums` and `product` are proportional to `exp(-rate * peak)`. If the nest cannot
    be built so after all, `weights` go to GM.
    """

    peak: Term
    rate: float
    product: Term
    weights: Node
    sums: list[Term] = field(default_factory=list)

    @property
    def scores(self) -> list[Term]:
        """The products that the maximum is taken of."""
        return [term for term in beneath(self.peak) if term.kind == "matmul"]


@dataclass(eq=False)
class Output:
    store: Store
    term: Term
    form: Form


@dataclass(eq=False)
class Nest:
    """`terms` come after their inputs. `loops` are those of the largest output."""

    loops: Loops
    terms: list[Term]
    outputs: list[Output]
    fused: list[Node]

    def find(self, *kinds: str) -> list[Term]:
        return [term for term in self.terms if term.kind in kinds]

    @property
    def chain(self) -> Chain | None:
        return next((term.chain for term in self.terms if term.chain), None)

    @property
    def reads(self) -> list[Term]:
        return [term for term in self.terms if term.buffer]

    @property
    def all_loops(self) -> Loops:
        return ordered([*self.loops, *(loop for term in self.terms for loop in term.over)])

    @property
    def buffers(self) -> list[Buffer]:
        read = [term.buffer for term in self.terms if term.buffer]
        return list(dict.fromkeys(read + [out.store.window.buffer for out in self.outputs]))


def beneath(term: Term) -> list[Term]:
    """`term` and all that it is computed from."""
    found = [term]
    for each in found:
        found += [other for other in dict.fromkeys(each.inputs) if other not in found]
    return found


def coalesce(nest: Nest) -> None:
    """Join loops that every term walks as one, so that short axes make long tiles."""
    while pair := next(
        (pair for pair in itertools.permutations(nest.all_loops, 2) if _joins(nest, *pair)), None
    ):
        outer, inner = pair
        inner.extent *= outer.extent
        nest.loops = _without(nest.loops, outer)
        for term in nest.terms:
            term.loops, term.over, term.rows, term.columns = (
                _without(loops, outer) for loops in (term.loops, term.over, term.rows, term.columns)
            )
        holders: list[Term | Output] = [*nest.terms, *nest.outputs]
        for holder in holders:
            steps = tuple(step for step in holder.form.steps if step[0] is not outer)
            holder.form = Form(holder.form.constant, steps)


def _without(loops: Loops, dropped: Loop) -> Loops:
    return tuple(loop for loop in loops if loop is not dropped)


def _joins(nest: Nest, outer: Loop, inner: Loop) -> bool:
    groups = [nest.loops, *(g for t in nest.terms for g in (t.loops, t.over, t.rows, t.columns))]
    groups += [(loop,) for term in nest.terms for loop in term.share]
    forms = [term.form for term in nest.terms] + [output.form for output in nest.outputs]
    return (
        all((outer in group) == (inner in group) for group in groups)
        and all(form.step(outer) == form.step(inner) * inner.extent for form in forms)
        and not any(outer in term.over for term in nest.find("scan"))
    )


def cube_loops(product: Term) -> tuple[Loop | None, Loop | None, Loop | None]:
    """The loops that the Cube tiles: rows, columns and depth. It takes the others one by one."""

    def best(loops: Loops) -> Loop | None:
        return max(reversed(loops), key=lambda loop: min(loop.typical, 64), default=None)

    return best(product.rows), best(product.columns), best(product.over)
