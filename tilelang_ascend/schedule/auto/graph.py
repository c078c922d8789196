"""A whole-tensor function as a graph of values, and the stores that make its effect."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ...errors import Location
from ...ir.core import Op, Value
from ...ir.index import Index, Shape, maximum, product, typical
from ...ir.types import Scalar

Sizes = Shape  # numbers, or forms of open sizes
# One source axis of an iteration map: `start + step * position` along a result axis, if any.
AxisMap = tuple[Index, Index, int | None]

VIEWS = ("view", "reshape")
RUNNING = ("hfusion.cumsum", "hfusion.cumprod")  # the scans that can be carried from tile to tile
LONGEST_FUSED_SCAN = 4096
COSTLY = ("reduce", "matmul", "scan", "gather")


def dense(shape: Sizes) -> Sizes:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(eq=False)
class Buffer:
    """Memory in GM: an argument, or an intermediate when `argument` is `None`."""

    name: str
    element: Scalar
    size: Index
    argument: Value | None = None


@dataclass(frozen=True)
class Window:
    """A strided part of a buffer, in elements."""

    buffer: Buffer
    offset: Index
    shape: Sizes
    strides: Sizes

    @property
    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, dense(self.shape))
        return all(size == 1 or stride == plain for size, stride, plain in axes)

    @property
    def end(self) -> Index:
        """The position after its last element."""
        axes = sorted(zip(self.shape, self.strides), key=lambda axis: -typical(axis[1]))
        if Window(self.buffer, 0, *(tuple(axis[at] for axis in axes) for at in (0, 1))).is_dense:
            return self.offset + product(self.shape)
        return maximum(self.offset + 1 + sum((size - 1) * stride for size, stride in axes), 0)


@dataclass(eq=False)
class Node:
    """A tensor. `position` orders nodes and stores as the program does.

    kind      detail
    load      its `Window`
    scalar    a scalar `Value`, and the values in its making that `inputs` stand for
    iota      start and step
    map       the name and attributes of an elementwise op
    view      an `AxisMap` for each source axis: broadcasts, transposes and slices
    reshape
    reduce    the combiner and the axes
    partial   that of a reduce or a matmul; the first result axis counts shares of the work
    scan      the op's name and the axis; a flip, a sort and a permutation, which also need all of
              that axis, count as scans. A sort adds whether it descends and which of its results
              this is, and a permutation whether its positions are checked.
    matmul    nothing. A scaled product has its scales as further inputs, both with k last.
    gather    an index for each axis of the first input (`None` where it is taken whole), and the
              values in their making that the other inputs stand for
    """

    kind: str
    shape: Sizes
    element: Scalar
    inputs: list[Node]
    detail: Any
    label: str
    loc: Location
    position: float

    @property
    def size(self) -> Index:
        return product(self.shape)


@dataclass(eq=False)
class Store:
    value: Node
    window: Window
    loc: Location
    position: float
    atomic: str = ""


@dataclass
class Graph:
    function: Op
    stores: list[Store] = field(default_factory=list)


def reachable(roots: list[Node]) -> list[Node]:
    found = dict.fromkeys(roots)
    pending = list(found)
    while pending:
        fresh = [node for node in dict.fromkeys(pending.pop().inputs) if node not in found]
        found.update(dict.fromkeys(fresh))
        pending += fresh
    return list(found)


def under_views(node: Node) -> Node:
    while node.kind in VIEWS:
        node = node.inputs[0]
    return node


def worth_storing(node: Node) -> Node:
    """Views cost nothing to load through, except a transposition that is then regrouped."""
    while node.kind in VIEWS:
        source = node.inputs[0]
        regrouped = node.kind == "reshape" and source.label == "transpose"
        if regrouped and node.shape[-1] != source.shape[-1]:
            break
        node = source
    return node
