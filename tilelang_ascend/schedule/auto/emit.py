"""Writes a nest, with its tile sizes, as a tile-level HFusion function."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from ...ir import abi, tile
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.index import Index, ceil_div, expr_of, maximum, minimum, product
from ...ir.simplify import simplify
from ...ir.sizes import as_attribute
from ...ir.types import I1, I8
from .footprint import Tiling, grid_loops, reused_loops, shortened, strip
from .frame import Tile
from .graph import Buffer
from .nest import Loop, Nest, Output, Term, cube_loops
from .online.walk import ChainedTerms


def emit(
    nest: Nest,
    sizes: Tiling,
    cores: int,
    function: Op,
    buffers: Mapping[Buffer, Value],
    scalars: Mapping[Value, Value],
) -> None:
    """Fill the empty `function`. `scalars` maps the source's scalar arguments to its own."""
    emitter = _Emitter(TensorBuilder(function.body, function.loc), sizes, buffers, scalars)
    grid, strips = grid_loops(nest), strip(nest, sizes, cores)
    most = {**sizes, **strips}
    short = {} if strips else shortened(nest, most, cores)
    lengths: dict[Loop, Index] = {**most, **short}
    counts = {loop: ceil_div(loop.extent, lengths[loop]) for loop in grid}
    tiled = [loop for loop in grid if loop in short or not loop.fits(most[loop])]
    axes = [tiled[:-2], tiled[-2:-1], tiled[-1:]] if len(tiled) > 2 else [[x] for x in tiled]
    extents = [product(counts[loop] for loop in axis) for axis in axes]
    function.attrs[tile.GRID] = as_attribute((*extents, 1, 1, 1)[:3])
    emitter.spans = {x: (0, x.extent) for x in nest.all_loops if x.fits(sizes[x])}
    lengths |= {loop: emitter.b.named(length, most[loop] + 1) for loop, length in short.items()}
    for axis, block in zip(axes, abi.KernelSignature(function).block_ids):
        number = expr_of(block)
        for loop in reversed(axis):
            start = (number if loop is axis[0] else number % counts[loop]) * lengths[loop]
            if loop in short:
                emitter.spans[loop] = start, maximum(minimum(lengths[loop], loop.extent - start), 0)
            elif loop in strips:
                emitter.strips[loop] = start, minimum(lengths[loop], loop.extent - start)
            else:
                emitter.spans[loop] = start, emitter.size_at(loop, start, loop.extent)
            number = number // counts[loop]
    emitter.write_in_one_pass_if_short(nest)
    emitter.b.op("func.return")
    simplify(function)


class _Emitter(ChainedTerms):
    def write_in_one_pass_if_short(self, nest: Nest) -> None:
        """An open row is walked once for each use of it, unless a launch finds that it fits."""
        rows = [x for x in reused_loops(nest) if x not in self.spans and x not in self.strips]
        usually = all(
            not isinstance(x.extent, int) and self.sizes[x] >= x.typical > 1 for x in rows
        )
        if not rows or not usually:
            self.write(nest.outputs)
            return
        excess = functools.reduce(maximum, (x.extent - self.sizes[x] for x in rows))
        choice = self.b.branch(self.b.compare("sle", excess, 0), otherwise=True)
        outside = self.spans
        for side, whole in zip(choice.blocks, (rows, [])):
            self.spans = outside | {x: (0, minimum(x.extent, self.sizes[x])) for x in whole}
            self.tiles, self.held = {}, {*whole}
            with self.b.inside(side):
                self.write(nest.outputs)

    def write(self, outputs: Sequence[Output]) -> None:
        """Values come before stores, since a store may overwrite what another value reads."""
        ready = [out for out in outputs if all(loop in self.spans for loop in out.form.loops)]
        values = [self.stored(output, self.tile(output.term)) for output in ready]
        if rest := [output for output in outputs if output not in ready]:
            term = rest[0].term
            carried = term.over if term.kind == "scan" else ()
            open_ = [loop for loop in rest[0].form.loops if loop not in self.spans]
            loop = min(open_, key=lambda loop: loop in carried)
            if loop in carried:
                self.write_scan(rest[0], loop)
            else:
                with self.stepping(loop, [out.term for out in rest], (), self.strips.get(loop)):
                    self.write(rest)
        for output, value in zip(ready, values):
            self.store(output, value)

    def stored(self, output: Output, tile: Tile) -> Value:
        self.b.loc = output.store.loc
        value = self.arranged(tile, self.in_memory_order(output.form))
        return self.b.cast(value, I8) if value.element is I1 else value

    def store(self, output: Output, value: Value) -> None:
        b, store = self.b, output.store
        b.loc, axes = store.loc, self.in_memory_order(output.form)
        sides = self.cube_sides(output.term)
        matrix = sides if sides and self.axes(sides) == axes else axes
        view = self.view(store.window.buffer, output.form, matrix)
        b.write(b.reshape(value, self.shape(matrix)), view, store.atomic)

    def cube_sides(self, term: Term) -> list[Loop | None]:
        """A thin product is stored as a matrix, so that it can leave L0C directly."""
        sides = cube_loops(term)[:2] if term.kind == "matmul" else ()
        return [loop if self.axes([loop]) else None for loop in sides]

    def write_scan(self, output: Output, loop: Loop) -> None:
        b, term = self.b, output.term
        combiner = "add" if term.node.detail[0] == "hfusion.cumsum" else "mul"
        others = self.axes([x for x in term.loops if x is not loop])
        with self.stepping(loop, [term], [self.identity(combiner, term, others)]) as op:
            part = self.tile(term)
            total = b.apply(
                combiner, part.value, self.arranged(Tile(op.body.args[1], others), part.axes)
            )
            self.store(output, self.stored(output, Tile(total, part.axes)))
            if loop in part.axes:
                starts = [self.spans[x][1] - 1 if x is loop else 0 for x in part.axes]
                total = b.slice(
                    total, starts, self.shape([None if x is loop else x for x in part.axes])
                )
            kept = tuple(x for x in part.axes if x is not loop)
            last = self.arranged(Tile(b.reshape(total, self.shape(kept)), kept), others)
            op.body.terminator.set_group("values", [last])
