"""The values of a vector function, as a graph of array operations.

A value's array has the axes (block, one for each loop, register lane), with size 1 wherever it
does not vary. Narrow floats are held as float32. Only the lanes that something uses are computed,
so the unused part of a row's last register costs nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir.core import Op
from ...ir.numerics import Array
from ...target.chips import Chip
from ..checks.accuracy import watched

Function = Callable[..., Any]


@dataclass(eq=False)
class Node:
    """`make(width)` gives the function that computes the first `width` lanes from `inputs`, and
    `needs(width)` how many lanes of each that takes.

    `role` says what happens to marks of unwritten bytes: an operation "moves" elements, "mixes"
    those of its inputs, "selects", or "reduces" over `axis`.
    """

    lanes: int  # 1 if all lanes hold the same
    inputs: Sequence[Node] = ()
    make: Callable[[int], Function] | None = None
    needs: Callable[[int], Sequence[int]] | None = None
    role: str = "moves"
    axis: int = -1
    known: Array | None = None  # of a constant
    unrounded: Node | None = None  # of a narrow float: what it was rounded from
    blend: tuple[int, Node, Node] | None = None  # so many lanes of one value, then another's
    width: int = 0
    op: Op | None = None  # that computed its elements


class Graph:
    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.nodes: list[Node] = []
        self.given: list[Node] = []
        self.op: Op | None = None  # the one being planned

    def add(self, node: Node) -> Node:
        node.op = node.inputs[0].op if node.role == "moves" and node.inputs else self.op
        self.nodes.append(node)
        return node

    def input(self, lanes: int) -> Node:
        self.given.append(Node(lanes))
        return self.given[-1]

    def constant(self, array: Array) -> Node:
        array = array.reshape((1,) * (self.rank - array.ndim) + array.shape)
        return self.add(Node(array.shape[-1], known=array))

    def lanewise(self, function: Function, inputs: Sequence[Node], role: str = "mixes") -> Node:
        if all(node.known is not None for node in inputs):
            return self.constant(np.asarray(function(*(node.known for node in inputs))))
        return self.add(Node(max(n.lanes for n in inputs), inputs, lambda _: function, role=role))

    def whole(self, function: Function, inputs: Sequence[Node], lanes: int, **facts: Any) -> Node:
        """An operation that needs all lanes of its inputs."""
        widths = [node.lanes for node in inputs]
        return self.add(Node(lanes, inputs, lambda _: function, lambda _: widths, **facts))

    def blended(self, count: int, head: Node, tail: Node, lanes: int) -> Node:
        """The first `count` lanes of `head`, and the rest of `tail`."""
        if count in (0, lanes):
            return head if count else tail
        if head.blend and head.blend[0] >= count:
            head = head.blend[1]

        def join(a: Array, b: Array, width: int) -> Array:
            whole = np.empty((*np.broadcast_shapes(a.shape[:-1], b.shape[:-1]), width), a.dtype)
            whole[...] = b
            whole[..., :count] = a
            return whole

        def make(width: int) -> Function:
            return functools.partial(join, width=width) if width > count else lambda a, b: a

        def needs(width: int) -> list[int]:
            return [min(width, count), width if width > count else 1]

        return self.add(Node(lanes, [head, tail], make, needs, blend=(count, head, tail)))

    def first(self, count: int, node: Node) -> Node:
        """Exactly `count` lanes, even of a value that is the same in all."""
        if node.blend and node.blend[0] >= count:
            node = node.blend[1]
        if node.lanes == count:
            return node

        def propagate(x: Array) -> Array:
            return x if x.shape[-1] == count else np.broadcast_to(x, (*x.shape[:-1], count))

        return self.add(Node(count, [node], lambda _: propagate, lambda _: [count]))


class Program:
    """Computes `outputs` from an array for each of the graph's inputs that is `used`."""

    def __init__(self, graph: Graph, outputs: list[Node], chip: Chip) -> None:
        for node in outputs:
            node.width = node.lanes
        for node in reversed(graph.nodes):
            for source, width in _demands(node) if node.width else ():
                source.width = max(source.width, width)
        live = [node for node in graph.nodes if node.width]
        self.used = [bool(node.width) for node in graph.given]
        slots = {node: at for at, node in enumerate([n for n in graph.given if n.width] + live)}
        self.constants = [n.known[..., : n.width] if n.known is not None else None for n in live]
        self.outputs = [slots[node] for node in outputs]
        self.steps: list[tuple[Node, int, Function, list[tuple[int, int]], list[int]]] = []
        later = set(self.outputs)
        for node in reversed(live):
            if node.make:
                cuts = [(slots[n], width if width < n.lanes else 0) for n, width in _demands(node)]
                dying = [slot for slot, _ in cuts if slot not in later]
                later.update(dying)
                function = node.make(node.width)
                if node.role == "mixes" and not node.unrounded:
                    function = watched(chip, node.op, function)
                self.steps.append((node, slots[node], function, cuts, dying))
        self.steps.reverse()

    def __call__(self, *arrays: Array) -> tuple[Array, ...]:
        values: list[Any] = [*arrays, *self.constants]
        for _, target, function, cuts, dying in self.steps:
            values[target] = function(*[values[s][..., :n] if n else values[s] for s, n in cuts])
            for slot in dying:
                values[slot] = None
        return tuple([values[slot] for slot in self.outputs])

    def propagate(self, given: list[Array], arrays: list[Array], made: Function) -> list[Any]:
        """Each output with its marks, from the inputs'. `made` is as in `checks.taint.Taint`."""
        values: list[Any] = [*arrays, *self.constants]
        marks: list[Any] = list(given)
        for known in self.constants:
            marks.append(
                None if known is None else made(None, known, np.zeros(known.shape, np.uint8))
            )
        for node, target, function, cuts, _ in self.steps:
            data, own = ([x[s][..., :n] if n else x[s] for s, n in cuts] for x in (values, marks))
            values[target] = function(*data)
            if node.role == "moves":
                found = function(*(np.broadcast_to(m, x.shape) for m, x in zip(own, data)))
            elif node.role == "reduces":
                found = own[0].max(node.axis, keepdims=True, initial=0)
            elif node.role == "selects":
                found = np.maximum(own[0], np.where(data[0], own[1], own[2]))
            else:
                found = functools.reduce(np.maximum, own)
            marks[target] = found if node.role == "moves" else made(node.op, values[target], found)
        return [(values[slot], marks[slot]) for slot in self.outputs]


def _demands(node: Node) -> list[tuple[Node, int]]:
    widths = node.needs(node.width) if node.needs else [node.width] * len(node.inputs)
    return [(source, min(width, source.lanes)) for source, width in zip(node.inputs, widths)]
