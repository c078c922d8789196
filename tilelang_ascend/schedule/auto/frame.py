"""Where the emitter stands: the span of each open loop, and the tiles computed so far."""

from __future__ import annotations

import abc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.index import Index, Shape, expr_of, is_multiple, minimum, typical
from .footprint import Tiling
from .graph import Buffer
from .nest import Form, Loop, Loops, Term

Span = tuple[Index, Index]  # start and size


@dataclass(frozen=True)
class Tile:
    """`value` has one axis for each of `axes`; with none, it is a scalar or has one element."""

    value: Value
    axes: Loops


class Frame(abc.ABC):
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
        self.held: set[Loop] = set()  # open loops that one tile is known to hold here
        self.tiles: dict[Term, Tile] = {}

    @abc.abstractmethod
    def tile(self, term: Term) -> Tile:
        """The term's tile at the present spans."""

    def size_at(self, loop: Loop, start: Index, stop: Index) -> Index:
        size = self.sizes[loop]
        even = size == 1 or (stop == loop.extent and is_multiple(loop.extent, size))
        return size if even else minimum(size, stop - start)

    def axes(self, loops: Sequence[Loop | None]) -> Loops:
        """A loop that is taken point by point gives a tile no axis."""
        return tuple(loop for loop in loops if loop and self.sizes[loop] > 1)

    def shape(self, axes: Sequence[Loop | None]) -> Shape:
        return tuple(self.spans[loop][1] if loop else 1 for loop in axes) or (1,)

    def start(self, form: Form) -> Index:
        return form.constant + sum(self.spans[loop][0] * step for loop, step in form.steps)

    def in_memory_order(self, form: Form) -> Loops:
        return tuple(sorted(self.axes(form.loops), key=lambda loop: -typical(form.step(loop))))

    def view(self, buffer: Buffer, form: Form, axes: Sequence[Loop | None]) -> Value:
        strides = [form.step(loop) if loop else 1 for loop in axes] or [1]
        return self.b.reinterpret(self.buffers[buffer], self.start(form), self.shape(axes), strides)

    def arranged(self, tile: Tile, axes: Loops) -> Value:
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
