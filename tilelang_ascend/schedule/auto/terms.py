"""Builds the HFusion for one tile of each kind of term."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

from ...ir import tile
from ...ir.attributes import UNIT
from ...ir.builders.hfusion import identity_of
from ...ir.core import Value
from ...ir.index import Index, ceil_div, expr_of, minimum
from ...ir.numerics import SCALE_GROUP
from ...ir.types import F32, I32, Scalar
from .footprint import share_length
from .frame import Frame, Span, Tile
from .nest import Loop, Loops, Term, cube_loops


class Terms(Frame):
    def identity(self, combiner: str, term: Term, axes: Loops) -> Value:
        element = term.node.element
        neutral = self.b.constant(identity_of(combiner, element), element)
        return self.b.fill(neutral, self.shape(axes))

    def tile(self, term: Term) -> Tile:
        if term not in self.tiles:
            outer = self.b.loc
            self.b.loc = term.node.loc
            self.tiles[term] = getattr(self, f"_{term.kind}")(term)
            self.b.loc = outer
        return self.tiles[term]

    def _load(self, term: Term) -> Tile:
        assert term.buffer
        axes = self.in_memory_order(term.form)
        value = self.b.read(self.view(term.buffer, term.form, axes))
        return Tile(self.b.cast(value, term.node.element), axes)

    def _scalar(self, term: Term) -> Tile:
        value, leaves = term.node.detail
        tiles = [self.tile(source) for source in term.inputs]
        return Tile(self.recomputed([value], leaves, tiles, {})[0], ())

    def recomputed(
        self,
        values: Sequence[Value],
        leaves: Sequence[Value],
        tiles: Sequence[Tile],
        at: Mapping[Loop, Index],
    ) -> list[Value]:
        """The source's scalar code, run on the elements of `tiles` at `at`."""
        b, mapping = self.b, dict(self.scalars)
        for leaf, part in zip(leaves, tiles):
            one = part.value
            one = b.extract(one, [at[loop] for loop in part.axes] or [0]) if one.is_tensor else one
            mapping[leaf] = b.cast(one, leaf.element)

        def copy(value: Value) -> Value:
            if value not in mapping:
                assert value.op
                for operand in value.op.operands:
                    copy(operand)
                b.insert(value.op.clone(mapping))
            return mapping[value]

        return [copy(value) for value in values]

    def _iota(self, term: Term) -> Tile:
        b, axes, start = self.b, self.axes(term.loops), self.start(term.form)
        total = None
        for loop in axes:
            ramp = b.arange(0 if total else start, self.spans[loop][1], term.form.step(loop))
            ramp = self.arranged(Tile(ramp, (loop,)), axes)
            total = b.apply("add", total, ramp) if total else ramp
        return Tile(total or b.index(start, I32), axes)

    def _map(self, term: Term) -> Tile:
        tiles, axes = [self.tile(source) for source in term.inputs], self.axes(term.loops)
        axes = next((tile.axes for tile in tiles if len(tile.axes) == len(axes)), axes)
        name, attrs = term.node.detail
        operands = [self.arranged(tile, axes) for tile in tiles]
        value = self.b.into_new(name, operands, self.shape(axes), term.node.element, dict(attrs))
        return Tile(value, axes)

    def whole(self, term: Term) -> Tile:
        """The input of a reduction or a scan, with an axis for each loop that it runs over."""
        tile = self.tile(term.inputs[0])
        axes = tile.axes + tuple(loop for loop in self.axes(term.over) if loop not in tile.axes)
        return Tile(self.arranged(tile, axes), axes)

    def _scan(self, term: Term) -> Tile:
        if term.node.detail[0] == "hfusion.gather":
            return self._permutation(term)
        tile = self.whole(term)
        if term.over[0] not in tile.axes:
            return tile
        b, name, axis = self.b, term.node.detail[0], tile.axes.index(term.over[0])
        if name == "hfusion.sort":
            descending, which = term.node.detail[2:]
            return Tile(b.sort(tile.value, axis, descending, indices=True)[which], tile.axes)
        if name == "hfusion.flip":
            return Tile(b.flip(tile.value, axis), tile.axes)
        return Tile(b.scan(name, tile.value, axis), tile.axes)

    def _permutation(self, term: Term) -> Tile:
        axes = self.axes([*(loop for loop in term.loops if loop not in term.over), *term.over])
        table, positions = (self.arranged(self.tile(source), axes) for source in term.inputs)
        return Tile(self.b.gather(table, positions, -1, term.node.detail[2]), axes)

    def accumulated(
        self,
        term: Term,
        combiner: str,
        start: Callable[[], Value],
        step: Callable[[], Value],
    ) -> Value:
        """`step()`, combined over the tiles of the loops that `term` runs over."""
        parts: dict[Loop, Span] = {}
        for share in term.share:
            loop, length = share_length(term)
            first = self.spans[share][0] * length
            parts[loop] = first, minimum(length, loop.extent - first)
        long = [x for x in term.over if not x.fits(self.sizes[x]) and x not in self.held]
        walked = [x for x in term.over if x in long or x in parts]
        if not walked:
            return step()
        total, ops, outside = start(), [], (self.spans, self.tiles)
        # A loop of the same name may be open around this one, at another place.
        self.spans = {loop: span for loop, span in self.spans.items() if loop not in walked}
        self.tiles = {t: tile for t, tile in self.tiles.items() if not {*walked} & {*t.loops}}
        inputs = [t for t in term.inputs if term.kind != "matmul" or t.kind != "load"]
        with ExitStack() as stack:
            for loop in sorted(walked, key=lambda loop: self.sizes[loop]):
                steps = self.stepping(loop, inputs, [total], parts.get(loop))
                ops.append(stack.enter_context(steps))
                total = ops[-1].body.args[1]
            total = self.b.apply(combiner, total, step())
        self.spans, self.tiles = outside[0], self.tiles | outside[1]
        for op in reversed(ops):
            op.body.terminator.set_group("values", [total])
            total = op.result
        return total

    def _reduce(self, term: Term) -> Tile:
        b, combiner, axes = self.b, term.node.detail[0], self.axes(term.loops)

        def step() -> Value:
            tile = self.whole(term)
            kept = tuple(loop for loop in tile.axes if loop not in term.over)
            gone = [at for at, loop in enumerate(tile.axes) if loop in term.over]
            value = b.reduce(tile.value, combiner, gone) if gone else tile.value
            return self.arranged(Tile(b.reshape(value, self.shape(kept)), kept), axes)

        def start_value() -> Value:
            return self.identity(combiner, term, axes)

        return Tile(self.accumulated(term, combiner, start_value, step), axes)

    def _matmul(self, term: Term) -> Tile:
        b = self.b
        row, column, depth = (loop if self.axes([loop]) else None for loop in cube_loops(term))
        element: Scalar = F32 if term.inputs[2:] or term.inputs[0].node.element.is_float else I32

        def operand(source: Term, sides: list[Loop | None]) -> Value:
            full = {*self.axes(source.loops)} == {*self.axes(sides)}
            if source.buffer and source.kind == "load" and full:
                return b.read(self.view(source.buffer, source.form, sides))
            value = self.arranged(self.tile(source), self.axes(sides))
            return b.reshape(value, self.shape(sides))

        def scale(source: Term, side: Loop | None, order: int) -> Value:
            assert source.buffer
            start, size = self.spans[depth] if depth else (0, 1)
            offset = self.start(source.form) + start // SCALE_GROUP * source.detail
            sizes = [*self.shape([side]), ceil_div(size, SCALE_GROUP)]
            strides = [source.form.step(side) if side else 1, source.detail]
            buffer = self.buffers[source.buffer]
            return b.read(b.reinterpret(buffer, offset, sizes[::order], strides[::order]))

        def step() -> Value:
            left, right, *scales = term.inputs
            sides = operand(left, [row, depth]), operand(right, [depth, column])
            if not scales:
                return b.matmul(*sides)
            return b.scaled_matmul(*sides, scale(scales[0], row, 1), scale(scales[1], column, -1))

        def zeros() -> Value:
            return b.fill(b.constant(0, element), self.shape([row, column]))

        total = b.cast(self.accumulated(term, "add", zeros, step), term.node.element)
        axes = self.axes([row, column])
        return Tile(b.reshape(total, self.shape(axes)), axes)

    def _gather(self, term: Term) -> Tile:
        assert term.buffer
        b, window, (indices, leaves) = self.b, term.detail, term.node.detail
        tiles = [self.tile(source) for source in term.inputs]
        outer, row = self.axes(term.rows), self.in_memory_order(term.form)
        rows = b.alloc(self.shape(outer + row), term.buffer.element, "UB")
        picked = [at for at, index in enumerate(indices) if index]
        row_shape = self.shape(row) if row else ()
        table = b.reinterpret(
            self.buffers[term.buffer],
            self.start(term.form),
            [*(window.shape[at] for at in picked), *row_shape],
            [*(window.strides[at] for at in picked), *(term.form.step(loop) for loop in row)],
        )
        with ExitStack() as stack:
            counters: dict[Loop, Index] = {}
            for loop in outer:
                op = b.loop(0, self.spans[loop][1])
                op.attrs[tile.THREADS] = UNIT
                stack.enter_context(b.inside(op.body))
                counters[loop] = expr_of(op.body.args[0])
            found = self.recomputed([indices[at] for at in picked], leaves, tiles, counters)
            places = [expr_of(value) for value in found], list(counters.values())
            if row:
                source, target = (
                    b.subview(
                        whole, [*at, *[0] * len(row)], [*[1] * len(at), *row_shape],
                        drop=range(len(at)),
                    )
                    for whole, at in zip((table, rows), places)
                )  # fmt: skip
                b.copy(source, target)
            else:
                b.store(b.load(table, places[0]), rows, places[1] or [0])
        return Tile(b.cast(b.read(rows), term.node.element), outer + row)
