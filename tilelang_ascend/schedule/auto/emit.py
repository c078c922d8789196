"""Writes a nest, with its tile sizes, as a tile-level HFusion function."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from ...ir import abi
from ...ir.attributes import UNIT
from ...ir.core import Op, Value
from ...ir.hfusion import TensorBuilder, identity_of
from ...ir.index import GRID, Index, Shape, expr_of, minimum
from ...ir.simplify import simplify
from ...ir.types import F32, I1, I8, I32, Scalar
from .footprint import Tiling, grid_loops, share_length, strip
from .graph import Buffer
from .nest import Form, Loop, Loops, Nest, Output, Term, cube_loops

Span = tuple[Index, Index]  # start and size


@dataclass(frozen=True)
class _Tile:
    """`value` has one axis for each of `axes`; with none, it is a scalar or has one element."""

    value: Value
    axes: Loops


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
    lengths = {**sizes, **strips}
    counts = {loop: -(-loop.extent // lengths[loop]) for loop in grid}
    tiled = [loop for loop in grid if counts[loop] > 1]
    axes = [tiled[:-2], tiled[-2:-1], tiled[-1:]] if len(tiled) > 2 else [[x] for x in tiled]
    extents = [math.prod(counts[loop] for loop in axis) for axis in axes]
    function.attrs[GRID] = (*extents, 1, 1, 1)[:3]
    emitter.spans = {x: (0, x.extent) for x in nest.all_loops if sizes[x] >= x.extent}
    for axis, block in zip(axes, function.body.args[-3:]):
        number = expr_of(block)
        for loop in reversed(axis):
            start = (number if loop is axis[0] else number % counts[loop]) * lengths[loop]
            if loop in strips:
                emitter.strips[loop] = start, minimum(lengths[loop], loop.extent - start)
            else:
                emitter.spans[loop] = start, emitter.size_at(loop, start, loop.extent)
            number = number // counts[loop]
    emitter.write(nest.outputs)
    emitter.b.op("func.return")
    simplify(function)


class _Emitter:
    def __init__(
        self,
        b: TensorBuilder,
        sizes: Tiling,
        buffers: Mapping[Buffer, Value],
        scalars: Mapping[Value, Value],
    ) -> None:
        self.b, self.sizes, self.buffers, self.scalars = b, sizes, buffers, scalars
        self.spans: dict[Loop, Span] = {}
        self.strips: dict[Loop, Span] = {}
        self.tiles: dict[Term, _Tile] = {}

    def size_at(self, loop: Loop, start: Index, stop: Index) -> Index:
        size = self.sizes[loop]
        even = size == 1 or (stop == loop.extent and loop.extent % size == 0)
        return size if even else minimum(size, stop - start)

    def axes(self, loops: Sequence[Loop | None]) -> Loops:
        """A loop that is taken point by point gives a tile no axis."""
        return tuple(loop for loop in loops if loop and self.sizes[loop] > 1)

    def shape(self, axes: Sequence[Loop | None]) -> Shape:
        return tuple(self.spans[loop][1] if loop else 1 for loop in axes) or (1,)

    def start(self, form: Form) -> Index:
        return form.constant + sum(self.spans[loop][0] * step for loop, step in form.steps)

    def in_memory_order(self, form: Form) -> Loops:
        return tuple(sorted(self.axes(form.loops), key=lambda loop: -form.step(loop)))

    def view(self, buffer: Buffer, form: Form, axes: Sequence[Loop | None]) -> Value:
        strides = [form.step(loop) if loop else 1 for loop in axes] or [1]
        return self.b.reinterpret(self.buffers[buffer], self.start(form), self.shape(axes), strides)

    def arranged(self, tile: _Tile, axes: Loops) -> Value:
        """The tile, transposed and broadcast to `axes`."""
        b, value, shape = self.b, tile.value, self.shape(axes)
        if not value.is_tensor or not tile.axes:
            return b.broadcast(value, shape)
        value = b.transpose(value, [tile.axes.index(loop) for loop in axes if loop in tile.axes])
        added = tuple(at for at, loop in enumerate(axes) if loop not in tile.axes)
        attrs = {"dimensions": added}
        return (
            b.into_new("linalg.broadcast", [value], shape, value.element, attrs) if added else value
        )

    def hoist(self, terms: Sequence[Term], loop: Loop) -> None:
        """Compute, ahead of a loop, whatever does not vary in it. The Cube loads for itself."""
        pending = list(terms)
        for term in pending:
            if loop not in term.loops and all(x in self.spans for x in term.loops):
                self.tile(term)
            elif term.kind != "matmul":
                pending += [source for source in term.inputs if source not in pending]

    @contextmanager
    def stepping(
        self,
        loop: Loop,
        terms: Sequence[Term],
        inits: Sequence[Value] = (),
        part: Span | None = None,
    ) -> Iterator[Op]:
        """Inside a loop over the tiles of `loop`, or of `part` of it, that computes `terms`."""
        self.hoist(terms, loop)
        start, stop = (part[0], part[0] + part[1]) if part else (0, loop.extent)
        op, saved = self.b.loop(start, stop, self.sizes[loop], inits), (self.spans, self.tiles)
        at = expr_of(op.body.args[0])
        self.spans = self.spans | {loop: (at, self.size_at(loop, at, stop))}
        self.tiles = {term: tile for term, tile in self.tiles.items() if loop not in term.loops}
        with self.b.inside(op.body):
            yield op
        self.spans, self.tiles = saved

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

    def stored(self, output: Output, tile: _Tile) -> Value:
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
                combiner, part.value, self.arranged(_Tile(op.body.args[1], others), part.axes)
            )
            self.store(output, self.stored(output, _Tile(total, part.axes)))
            if loop in part.axes:
                starts = [self.spans[x][1] - 1 if x is loop else 0 for x in part.axes]
                total = b.slice(
                    total, starts, self.shape([None if x is loop else x for x in part.axes])
                )
            kept = tuple(x for x in part.axes if x is not loop)
            last = self.arranged(_Tile(b.reshape(total, self.shape(kept)), kept), others)
            op.body.terminator.set_group("values", [last])

    def identity(self, combiner: str, term: Term, axes: Loops) -> Value:
        element = term.node.element
        neutral = self.b.constant(identity_of(combiner, element), element)
        return self.b.fill(neutral, self.shape(axes))

    def tile(self, term: Term) -> _Tile:
        if term not in self.tiles:
            outer = self.b.loc
            self.b.loc = term.node.loc
            self.tiles[term] = getattr(self, f"_{term.kind}")(term)
            self.b.loc = outer
        return self.tiles[term]

    def _load(self, term: Term) -> _Tile:
        assert term.buffer
        axes = self.in_memory_order(term.form)
        value = self.b.read(self.view(term.buffer, term.form, axes))
        return _Tile(self.b.cast(value, term.node.element), axes)

    def _scalar(self, term: Term) -> _Tile:
        value, leaves = term.node.detail
        tiles = [self.tile(source) for source in term.inputs]
        return _Tile(self.recomputed([value], leaves, tiles, {})[0], ())

    def recomputed(
        self,
        values: Sequence[Value],
        leaves: Sequence[Value],
        tiles: Sequence[_Tile],
        at: Mapping[Loop, Index],
    ) -> list[Value]:
        """The source's scalar code, run on the elements of `tiles` at `at`."""
        b, mapping = self.b, dict(self.scalars)
        for leaf, tile in zip(leaves, tiles):
            one = tile.value
            one = b.extract(one, [at[loop] for loop in tile.axes] or [0]) if one.is_tensor else one
            mapping[leaf] = b.cast(one, leaf.element)

        def copy(value: Value) -> Value:
            if value not in mapping:
                assert value.op
                for operand in value.op.operands:
                    copy(operand)
                b.insert(value.op.clone(mapping))
            return mapping[value]

        return [copy(value) for value in values]

    def _iota(self, term: Term) -> _Tile:
        b, axes, start = self.b, self.axes(term.loops), self.start(term.form)
        total = None
        for loop in axes:
            ramp = b.arange(0 if total else start, self.spans[loop][1], term.form.step(loop))
            ramp = self.arranged(_Tile(ramp, (loop,)), axes)
            total = b.apply("add", total, ramp) if total else ramp
        return _Tile(total or b.index(start, I32), axes)

    def _map(self, term: Term) -> _Tile:
        tiles, axes = [self.tile(source) for source in term.inputs], self.axes(term.loops)
        axes = next((tile.axes for tile in tiles if len(tile.axes) == len(axes)), axes)
        name, attrs = term.node.detail
        operands = [self.arranged(tile, axes) for tile in tiles]
        value = self.b.into_new(name, operands, self.shape(axes), term.node.element, dict(attrs))
        return _Tile(value, axes)

    def whole(self, term: Term) -> _Tile:
        """The input of a reduction or a scan, with an axis for each loop that it runs over."""
        tile = self.tile(term.inputs[0])
        axes = tile.axes + tuple(loop for loop in self.axes(term.over) if loop not in tile.axes)
        return _Tile(self.arranged(tile, axes), axes)

    def _scan(self, term: Term) -> _Tile:
        tile = self.whole(term)
        if term.over[0] not in tile.axes:
            return tile
        attrs = {"cum_dims": (tile.axes.index(term.over[0]),), "reverse": False}
        op = self.b.op(term.node.detail[0], [tile.value.type], attrs, src=tile.value)
        return _Tile(op.result, tile.axes)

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
        walked = [x for x in term.over if self.sizes[x] < x.extent or x in parts]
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

    def _reduce(self, term: Term) -> _Tile:
        b, combiner, axes = self.b, term.node.detail[0], self.axes(term.loops)

        def step() -> Value:
            tile = self.whole(term)
            kept = tuple(loop for loop in tile.axes if loop not in term.over)
            gone = [at for at, loop in enumerate(tile.axes) if loop in term.over]
            value = b.reduce(tile.value, combiner, gone) if gone else tile.value
            return self.arranged(_Tile(b.reshape(value, self.shape(kept)), kept), axes)

        def start_value() -> Value:
            return self.identity(combiner, term, axes)

        return _Tile(self.accumulated(term, combiner, start_value, step), axes)

    def _matmul(self, term: Term) -> _Tile:
        b = self.b
        row, column, depth = (loop if self.axes([loop]) else None for loop in cube_loops(term))
        element: Scalar = F32 if term.inputs[0].node.element.is_float else I32

        def operand(source: Term, sides: list[Loop | None]) -> Value:
            full = {*self.axes(source.loops)} == {*self.axes(sides)}
            if source.buffer and source.kind == "load" and full:
                return b.read(self.view(source.buffer, source.form, sides))
            value = self.arranged(self.tile(source), self.axes(sides))
            return b.reshape(value, self.shape(sides))

        def step() -> Value:
            left, right = term.inputs
            return b.matmul(operand(left, [row, depth]), operand(right, [depth, column]))

        def zeros() -> Value:
            return b.fill(b.constant(0, element), self.shape([row, column]))

        total = b.cast(self.accumulated(term, "add", zeros, step), term.node.element)
        axes = self.axes([row, column])
        return _Tile(b.reshape(total, self.shape(axes)), axes)

    def _gather(self, term: Term) -> _Tile:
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
                op.attrs[abi.THREADS] = UNIT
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
        return _Tile(b.cast(b.read(rows), term.node.element), outer + row)
