"""Emits the one loop that computes all the reductions of a chain."""

from __future__ import annotations

from collections.abc import Callable

from ....ir.builders.hfusion import lowest_of
from ....ir.core import Value
from ....ir.index import Index, maximum, minimum
from ....ir.types import F32
from ..frame import Span, Tile
from ..nest import Chain, Loop, Term
from ..terms import Terms
from .masks import visible_where


class ChainedTerms(Terms):
    _walking = False  # the loop of a chain is open, so its reductions take one step

    def tile(self, term: Term) -> Tile:
        chain = term.chain
        if chain and term not in self.tiles and not self._walking:
            (loop,) = chain.peak.over
            if not loop.fits(self.sizes[loop]):
                self._walk(chain, loop)
        return super().tile(term)

    def accumulated(
        self, term: Term, combiner: str, start: Callable[[], Value], step: Callable[[], Value]
    ) -> Value:
        one_step = term.chain and self._walking
        return step() if one_step else super().accumulated(term, combiner, start, step)

    def _scaled(self, term: Term) -> Tile:
        product, factor = map(self.tile, term.inputs)
        factor = Tile(self.b.cast(factor.value, product.value.element), factor.axes)
        value = self.b.apply(term.detail, product.value, self.arranged(factor, product.axes))
        return Tile(value, product.axes)

    def _walk(self, chain: Chain, loop: Loop) -> None:
        b, peak, sums = self.b, chain.peak, [*chain.sums, chain.product]
        b.loc, rows = peak.node.loc, self.axes(peak.loops)
        axes = [*[rows] * (1 + len(chain.sums)), rows + self.axes(chain.product.columns)]
        inits = [
            self.identity("max" if term is peak else "add", term, own)
            for term, own in zip([peak, *sums], axes)
        ]
        computed = [product.inputs[0] for product in chain.scores]
        steady = [term for term in computed if term.kind != "load"]
        part = self._visible(peak.inputs[0], loop)
        with self.stepping(loop, [*peak.inputs, *steady], inits, part) as op:
            self._walking = True
            old, *totals = op.body.args[1:]
            new = b.apply("max", old, self.tile(peak).value)
            # Until a row has a score that is not masked, its maximum is minus infinity.
            shift = b.with_number("max", new, lowest_of(new.element))
            self.tiles[peak] = Tile(shift, rows)
            growth = b.apply("sub", b.cast(old, F32), b.cast(shift, F32))
            growth = growth if chain.rate == 1 else b.with_number("mul", growth, chain.rate)
            decay, updated = b.apply("exp", growth), [new]
            for term, total, own in zip(sums, totals, axes[1:]):
                step = self.arranged(self.tile(term), own)
                factor = self.arranged(Tile(b.cast(decay, total.element), rows), own)
                updated.append(b.apply("add", b.apply("mul", total, factor), step))
            op.body.terminator.set_group("values", updated)
            self._walking = False
        self.tiles |= dict(zip([peak, *sums], map(Tile, op.results, axes)))

    def _visible(self, scores: Term, loop: Loop) -> Span | None:
        """The part of `loop` outside which all rows of this tile are masked."""
        start: Index = 0
        stop, size = loop.extent, self.sizes[loop]
        for form in visible_where(scores):
            steps = {x: step for x, step in form.steps if isinstance(step, int)}
            if len(steps) < len(form.steps) or not (along := steps.pop(loop, 0)):
                continue
            most = form.constant + sum(
                step * (self.spans[x][0] + (self.spans[x][1] - 1) * (step > 0))
                for x, step in steps.items()
            )
            if along < 0:
                stop = minimum(stop, most // -along + 1)
            else:
                start = maximum(start, -(most // along) // size * size)
        return None if (start, stop) == (0, loop.extent) else (start, stop - start)
