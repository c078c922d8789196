"""Fuses all that some stores need into one loop nest, by composing iteration maps.

Views vanish into addresses. A reshape may split a loop in two. A reduction takes over a loop of
its own length where there is one, so a row that is reduced and then used again is one term.

    out[i, j] = e[i, j] / sum(e[i, r] over r)    =>    out[i, j] = e[i, j] / sum(e[i, j] over j)
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ...ir.index import Index, product, quotient, typical, upper
from .graph import COSTLY, VIEWS, Node, Sizes, Store, Window, dense, worth_storing
from .nest import (
    Form,
    Loop,
    Loops,
    Nest,
    Output,
    Term,
    beneath,
    coalesce,
    combine,
    loops_of,
    ordered,
)
from .online.chains import NoChain, chained, complete, peaks_of

Position = tuple[Form, ...]
# Where a node's value lies in GM, and the position in the program as of which it does.
Lookup = Callable[[Node], tuple[Window, float] | None]

_DEEPEST = 120
_MOST_REPEATS = 4
TOO_COSTLY = "a product needs all of it, and it is costly to repeat for each tile"


class Cut(Exception):
    """`node` must be written to GM by a kernel of its own."""

    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(reason)
        self.node, self.reason = node, reason


class _Split(Exception):
    def __init__(self, loop: Loop, inner: Index) -> None:
        self.loop, self.inner = loop, inner


def fuse(stores: Sequence[Store], lookup: Lookup) -> Nest:
    factors: dict[Any, list[Index]] = {}
    while True:
        try:
            nest = _Fuser(lookup, factors).nest(stores)
        except _Split as split:
            axis, at = split.loop.origin
            factors[axis][at : at + 1] = [split.loop.extent // split.inner, split.inner]
        else:
            coalesce(nest)
            _complete_chains(nest)
            return nest


def _complete_chains(nest: Nest) -> None:
    chains = list(dict.fromkeys(term.chain for term in nest.terms if term.chain))
    if not chains:
        return
    live = {term for output in nest.outputs for term in beneath(output.term)}
    nest.terms = [term for term in nest.terms if term in live]
    for chain in chains:
        try:
            complete(nest, chain)
        except NoChain:
            raise Cut(chain.weights, TOO_COSTLY) from None


class _Fuser:
    def __init__(self, lookup: Lookup, factors: dict[Any, list[Index]]) -> None:
        self.lookup, self.factors = lookup, factors
        self.numbers = itertools.count()
        self.shared: list[Loop] = []
        self.known: dict[Node, dict[Position, Term]] = {}
        self.terms: dict[Any, Term] = {}
        self.fused: dict[Node, None] = {}

    def nest(self, stores: Sequence[Store]) -> Nest:
        main = max(reversed(stores), key=lambda store: typical(store.value.size))
        whole = tuple(self.walk((main, a), size) for a, size in enumerate(main.value.shape))
        self.shared += loops_of(whole[main.value.kind == "partial" :])
        terms = {main: (self.term(main.value, whole, 0), whole)}
        for store in (store for store in stores if store is not main):
            at = self.position_beside(store, loops_of(whole))
            terms[store] = self.term(store.value, at, 0), at
        outputs = [
            Output(s, terms[s][0], combine(s.window.offset, zip(terms[s][1], s.window.strides)))
            for s in stores
        ]
        return Nest(loops_of(whole), list(self.terms.values()), outputs, list(self.fused))

    def position_beside(self, store: Store, loops: Loops) -> Position:
        """A position that visits each element of a further output once."""
        node = store.value
        for at in self.known.get(node, ()):
            mine = loops_of(at)
            if {*mine} <= {*loops} and product(loop.extent for loop in mine) == node.size:
                return at
        found, left = [], list(loops)
        for size in node.shape:
            run = _run(left, size, first=True) if size != 1 else []
            if run is None:
                raise Cut(node, "its shape differs")
            found.append(_mixed_radix(run))
            left = [loop for loop in left if loop not in run]
        return tuple(found)

    def walk(self, axis: Any, size: Index, reusable: list[Loop] | None = None) -> Form:
        """Loops over an axis: some of `reusable`, which lose them, or else new ones."""
        loops: list[Loop] = []
        for at, extent in enumerate(
            self.factors.setdefault(axis, [] if size in (0, 1) else [size])
        ):
            run = _run(reusable or [], extent, first=False)
            if run and reusable:
                reusable[:] = [loop for loop in reusable if loop not in run]
            loops += run or [Loop(extent, (axis, at), next(self.numbers))]
        return _mixed_radix(loops)

    def add(self, key: Any, term: Term) -> Term:
        return self.terms.setdefault(key, term)

    def read(self, node: Node, place: tuple[Window, float], at: Position, steps: Sizes) -> Term:
        window, as_of = place
        form = combine(window.offset, zip(at, steps))
        term = Term("load", node, form.loops, form=form, buffer=window.buffer, as_of=as_of)
        return self.add((window.buffer, form, as_of, node.element), term)

    def term(self, node: Node, at: Position, depth: int) -> Term:
        if place := self.lookup(node):
            return self.read(node, place, at, place[0].strides)
        known = self.known.setdefault(node, {})
        if at not in known:
            if depth > _DEEPEST and node.kind == "map":
                raise Cut(node, "the chain of ops is too long for one kernel")
            term = self.compute(node, at, depth + 1)
            if term.node is node and term.inputs and node.kind not in VIEWS:
                repeats = sum(other.node is node for other in {*known.values(), term})
                if repeats > (1 if node.kind in COSTLY else _MOST_REPEATS):
                    raise Cut(node, "it is used at several positions, and is costly to repeat")
            known[at] = term
            self.fused[node] = None
        return known[at]

    def compute(self, node: Node, at: Position, depth: int) -> Term:
        if node.kind == "view":
            inner = tuple(
                combine(start, [] if axis is None else [(at[axis], step)])
                for start, step, axis in node.detail
            )
            return self.term(node.inputs[0], inner, depth)
        if node.kind == "reshape":
            return self.reshape(node, at, depth)
        if node.kind == "iota":
            form = combine(node.detail[0], [(at[0], node.detail[1])])
            return self.add(form, Term("iota", node, form.loops, form=form))
        if node.kind in ("reduce", "matmul", "partial"):
            share, at = (at[0].loops, at[1:]) if node.kind == "partial" else ((), at)
            term = (self.matmul if len(node.inputs) >= 2 else self.reduce)(node, at, depth)
            if share:
                term.share, term.loops = share, ordered(share + term.loops)
            return term
        if node.kind == "gather":
            return self.gather(node, at, depth)
        inputs = [self.operand(node, source, at, depth) for source in node.inputs]
        term = Term(node.kind, node, _loops(inputs), inputs)
        if node.kind == "scan":
            along = at[node.detail[1]]
            size = node.shape[node.detail[1]]
            if size == 1:
                return inputs[0]
            if len(along.loops) != 1 or along.loops[0].extent != size:
                raise Cut(node, "its user does not take the scanned axis whole")
            term.over, term.loops = along.loops, ordered(term.loops + along.loops)
        return self.add((node, term.over, *inputs), term)

    def operand(self, node: Node, source: Node, at: Position, depth: int) -> Term:
        """A scan needs its axis as one loop, so what would split that loop goes through GM."""
        try:
            return self.term(source, at, depth)
        except _Split as split:
            if node.kind == "scan" and split.loop in at[node.detail[1]].loops:
                raise Cut(source, "a reshape regroups the axis that is scanned next") from None
            raise

    def reshape(self, node: Node, at: Position, depth: int) -> Term:
        source = node.inputs[0]
        if (place := self.lookup(source)) and place[0].is_dense:
            return self.read(source, place, at, dense(node.shape))
        flat, inner = combine(0, zip(at, dense(node.shape))), []
        for size in reversed(source.shape):
            low = tuple((loop, step) for loop, step in flat.steps if quotient(step, size) is None)
            if not _stays_below(Form(flat.constant % size, low), size):
                for loop, step in low:
                    part = quotient(size, step)
                    if part and part != 1 and quotient(loop.extent, part) not in (None, 1):
                        raise _Split(loop, part)
                raise Cut(source, "a reshape regroups its axes in a way that tiles cannot follow")
            inner.append(Form(flat.constant % size, low))
            high = tuple((x, step // size) for x, step in flat.steps if (x, step) not in low)
            flat = Form(flat.constant // size, high)
        return self.term(source, tuple(reversed(inner)), depth)

    def reduce(self, node: Node, at: Position, depth: int) -> Term:
        source, axes = node.inputs[0], node.detail[1]
        finishes = source.kind == "partial"  # shares have nothing to do with any other axis
        reusable = [] if finishes else [loop for loop in self.shared if loop not in loops_of(at)]
        walks = {a: self.walk((node, a), source.shape[a], reusable) for a in sorted(axes)[::-1]}
        over = loops_of(walks.values())
        self.shared += [loop for loop in over if loop not in self.shared and not finishes]
        rest = iter(at)
        inner = tuple(walks[a] if a in walks else next(rest) for a in range(len(source.shape)))
        body = self.term(source, inner, depth)
        if not over:
            return body
        loops = tuple(loop for loop in body.loops if loop not in over)
        return self.add((node, over, body), Term("reduce", node, loops, [body], over))

    def matmul(self, node: Node, at: Position, depth: int) -> Term:
        *batch, row, column = at
        left, right, *scales = node.inputs
        online = node.kind == "matmul" and not scales and peaks_of(left, self.lookup)
        for operand in (right,) if online else (left, right):
            self.require_cheap(operand)
        # The reductions of a chain take the product's inner axis as theirs.
        reusable = [loop for loop in self.shared if loop not in loops_of(at)] if online else None
        along = self.walk((node, 0), left.shape[-1], reusable)
        self.shared += [loop for loop in along.loops if online and loop not in self.shared]
        inputs = [
            self.term(left, (*batch, row, along), depth),
            self.term(right, (*batch, along, column), depth),
        ]
        if scales and len(along.loops) > 1:
            regrouped = right if self.lookup(left) else left
            raise Cut(regrouped, "a scaled product needs its inner axis in one piece")
        inputs += [self.scale(*pair, depth) for pair in zip(scales, (row, column))]
        term = Term("matmul", node, loops_of(at), inputs, along.loops, row.loops, column.loops)
        if not online:
            return self.add((node, at), term)
        try:
            result = chained(term, worth_storing(left))
        except NoChain:
            raise Cut(worth_storing(left), TOO_COSTLY) from None
        known = set(self.terms.values())
        for new in [each for each in beneath(result) if each not in known][::-1]:
            self.add(new, new)
        return result

    def scale(self, node: Node, side: Form, depth: int) -> Term:
        """The load of a product's first scales. Its `detail` is the step from group to group,
        which no loop of the nest takes."""
        groups = self.walk((node, 1), node.shape[1])
        term = self.term(node, (side, groups), depth)
        if term.kind != "load" or len(groups.loops) > 1:
            raise Cut(node, "the Cube loads a product's scales itself")
        steps = tuple(step for step in term.form.steps if step[0] not in groups.loops)
        term.detail = sum(map(term.form.step, groups.loops)) if groups.loops else 1
        term.form = Form(term.form.constant, steps)
        term.loops = term.form.loops
        return term

    def require_cheap(self, operand: Node) -> None:
        """Only elementwise work can be done on the way into a product."""
        pending = {operand: operand}  # each node, and what to cut if it is costly
        nodes = [operand]
        for node in nodes:
            if self.lookup(node):
                continue
            if node.kind in COSTLY:
                raise Cut(worth_storing(pending[node]), TOO_COSTLY)
            for source in (source for source in node.inputs if source not in pending):
                pending[source] = source if node.label == "slice" else pending[node]
                nodes.append(source)

    def gather(self, node: Node, at: Position, depth: int) -> Term:
        table, *positions = node.inputs
        place, indices = self.lookup(table), node.detail[0]
        assert place, "a table is always a load"
        window, as_of = place
        steps = [stride for stride, index in zip(window.strides, indices) if index is None]
        outer, row = at[: len(at) - len(steps)], at[len(at) - len(steps) :]
        inputs = [self.term(source, outer, depth) for source in positions]
        form, picks = combine(window.offset, zip(row, steps)), _loops(inputs)
        term = Term("gather", node, ordered(picks + form.loops), inputs, rows=picks, form=form)
        term.buffer, term.as_of, term.detail = window.buffer, as_of, window
        return self.add((node, form, *inputs), term)


def _stays_below(form: Form, size: Index) -> bool:
    """Open sizes make the last position a product, so steps are also taken as digits."""
    if upper(form.constant + sum((x.extent - 1) * step for x, step in form.steps) - size) < 0:
        return True
    reach = form.constant + 1
    for loop, step in sorted(form.steps, key=lambda pair: typical(pair[1])):
        if upper(reach - step) > 0:
            return False
        reach = step * loop.extent
    return upper(reach - size) <= 0


def _loops(terms: Sequence[Term]) -> Loops:
    return ordered(loop for term in terms for loop in term.loops)


def _mixed_radix(loops: Sequence[Loop]) -> Form:
    steps = dense(tuple(loop.extent for loop in loops))
    return combine(0, [(Form(0, ((loop, 1),)), step) for loop, step in zip(loops, steps)])


def _run(loops: list[Loop], size: Index, first: bool) -> list[Loop] | None:
    """The first or the last run of neighbouring loops that has `size` points."""
    runs = [loops[a:b] for a, b in itertools.combinations(range(len(loops) + 1), 2)]
    fitting = [run for run in runs if product(loop.extent for loop in run) == size]
    return fitting[0 if first else -1] if fitting else None
