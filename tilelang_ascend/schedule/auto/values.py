"""Makes the nodes of a graph, and finds the node for each value of a function."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from ...errors import Location
from ...ir.attributes import Enum
from ...ir.builders.base import Builder
from ...ir.builders.hfusion import identity_of
from ...ir.core import Block, Op, Value
from ...ir.index import Index, expr_of
from ...ir.shapes import shape_of
from ...ir.sizes import is_formula
from ...ir.types import I1, I32, Scalar
from .graph import AxisMap, Node, Sizes

_BINARY = {"max": "max_signed", "min": "min_signed", "and": "vand", "or": "vor", "xor": "vxor"}


class NotAGraph(Exception):
    """The function holds something other than tensor maths."""

    def __init__(self, what: str, loc: Location) -> None:
        super().__init__(what)
        self.loc = loc


class Values:
    def __init__(self, function: Op) -> None:
        self.loc = function.loc
        self.clock = itertools.count()
        self.nodes: dict[Value, Node] = {}
        self.constants = Builder(Block(), function.loc)

    def refuse(self, what: str) -> NotAGraph:
        return NotAGraph(what, self.loc)

    def static(self, indices: Sequence[Index]) -> Sizes:
        """Known before the launch: numbers, or forms of open sizes."""
        if not all(map(is_formula, indices)):
            raise self.refuse("a size or a position that is only known at run time")
        return tuple(indices)

    def new(
        self, kind: str, shape: Sizes, element: Scalar, inputs: Sequence[Node], detail: Any = None,
        label: str = "",
    ) -> Node:  # fmt: skip
        position = next(self.clock)
        return Node(kind, shape, element, list(inputs), detail, label or kind, self.loc, position)

    def view(self, source: Node, shape: Sizes, maps: Sequence[AxisMap], label: str) -> Node:
        return self.new("view", shape, source.element, [source], tuple(maps), label)

    def spread(self, source: Node, shape: Sizes, axes: Sequence[int] = ()) -> Node:
        """`source`, whose axes become `axes` of `shape`."""
        if source.shape == shape:
            return source
        axes = axes or range(len(source.shape))  # equal sizes may be written differently
        return self.view(source, shape, [(0, 1, a) for a in axes], "broadcast")

    def reshape(self, source: Node, shape: Sizes) -> Node:
        while source.kind == "reshape":
            source = source.inputs[0]
        same = source.shape == shape
        return source if same else self.new("reshape", shape, source.element, [source])

    def number(self, number: float, element: Scalar, shape: Sizes) -> Node:
        return self.spread(self.node(self.constants.constant(number, element)), shape)

    def apply(self, name: str, element: Scalar, inputs: list[Node], attrs: dict[str, Any]) -> Node:
        cases = [attrs[key].case for key in ("fun", "compare_fn") if key in attrs]
        label = cases[0].removesuffix("_signed").removeprefix("v") if cases else name.split(".")[1]
        return self.new("map", inputs[0].shape, element, inputs, (name, attrs), label)

    def binary(self, combiner: str, left: Node, right: Node) -> Node:
        dialect = "hfusion" if combiner in ("and", "or", "xor") else "linalg"
        attrs = {"fun": Enum(f"{dialect}.binary_fn", _BINARY.get(combiner, combiner))}
        return self.apply(f"{dialect}.elemwise_binary", left.element, [left, right], attrs)

    def compare(self, name: str, left: Node, right: Node) -> Node:
        attrs = {"compare_fn": Enum("hfusion.compare_fn", f"v{name}")}
        return self.apply("hfusion.compare", I1, [left, right], attrs)

    def reduce(self, source: Node, combiner: str, axes: Sequence[int]) -> Node:
        shape = tuple(size for axis, size in enumerate(source.shape) if axis not in axes)
        if not source.size:
            return self.number(identity_of(combiner, source.element), source.element, shape)
        label = "sum" if combiner == "add" else f"reduce-{combiner}"
        return self.new("reduce", shape, source.element, [source], (combiner, tuple(axes)), label)

    def node(self, value: Value) -> Node:
        if value not in self.nodes:
            if value.is_tensor:  # from tensor.empty: any contents will do
                return self.number(0, value.element, self.static(shape_of(value)))
            leaves = self.leaves([value], {})
            detail = (value, tuple(leaves))
            self.nodes[value] = self.new("scalar", (), value.element, [*leaves.values()], detail)
        return self.nodes[value]

    def leaves(self, values: Sequence[Value], counters: dict[Value, Index]) -> dict[Value, Node]:
        """The elements of tensors that scalars are computed from, for each trip of the loops."""
        found: dict[Value, Node] = {}
        pending, shape = list(values), tuple(counters.values())
        axes: dict[Index, int] = {expr_of(value): axis for axis, value in enumerate(counters)}
        for value in pending:
            op = value.op
            if value in counters:
                axis = axes[expr_of(value)]
                iota = self.new("iota", (shape[axis],), I32, [], (0, 1))
                found[value] = self.spread(iota, shape, [axis])
            elif op and op.name == "tensor.extract":
                maps: list[AxisMap] = [
                    (0, 1, axes[at]) if at in axes else (self.static([at])[0], 0, None)
                    for at in map(expr_of, op.group("indices"))
                ]
                found[value] = self.view(self.node(op["src"]), shape, maps, "slice")
            elif op and op.name == "memref.load":
                if value not in self.nodes:
                    raise self.refuse("a loop that reads single elements")
                found[value] = self.spread(self.nodes[value], shape)
            elif op:
                pending += [operand for operand in op.operands if operand not in pending]
        return found
