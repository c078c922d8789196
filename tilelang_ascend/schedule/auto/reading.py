"""Reads a whole-tensor function into a `Graph`, giving each op its iteration map."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...errors import Location
from ...ir import abi
from ...ir.attributes import Enum
from ...ir.builder import Builder
from ...ir.core import Block, Op, Value
from ...ir.dialects.memref import VIEWS as MEMREF_VIEWS
from ...ir.hfusion import identity_of
from ...ir.index import Index, constant_of, expr_of
from ...ir.shapes import index_list, kept_axes, placement_of, root_of, shape_of
from ...ir.simplify import is_pure
from ...ir.types import I1, I8, I32, Scalar
from ..convert import combiner_of
from .graph import AxisMap, Buffer, Graph, Node, Sizes, Store, Window, dense, reachable

_ELEMENTWISE = (
    "linalg.elemwise_unary", "linalg.elemwise_binary", "hfusion.elemwise_unary",
    "hfusion.elemwise_binary", "hfusion.compare", "hfusion.select", "hfusion.cast",
    "hfusion.bitcast",
)  # fmt: skip
_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape", "tensor.cast")
_WRITES = ("bufferization.materialize_in_destination", "hfusion.store")
_COPIES = ("memref.copy", "linalg.copy", "hfusion.load")
_BINARY = {"max": "max_signed", "min": "min_signed", "and": "vand", "or": "vor", "xor": "vxor"}


class NotAGraph(Exception):
    """The function holds something other than tensor maths."""

    def __init__(self, what: str, loc: Location) -> None:
        super().__init__(what)
        self.loc = loc


def read_graph(function: Op) -> Graph:
    if abi.MANUAL_SYNC in function.attrs:
        raise NotAGraph("manual sync", function.loc)
    reader = _Reader(function)
    for op in function.body.ops[:-1]:
        reader.loc = op.loc
        reader.read(op)
    return Graph(function, _hoisted(_live(reader.stores)))


def _loaded(stores: list[Store]) -> set[Buffer]:
    nodes = reachable([store.value for store in stores])
    return {node.detail.buffer for node in nodes if node.kind == "load"}


def _live(stores: list[Store]) -> list[Store]:
    live: list[Store] = []
    while True:
        read = _loaded(live)
        more = [s for s in stores if s.window.buffer.argument or s.window.buffer in read]
        if len(more) == len(live):
            return live
        live = more


def _hoisted(stores: list[Store]) -> list[Store]:
    """A store that nothing can observe runs as soon as its value is there, for others to reuse."""
    read, written = _loaded(stores), [store.window.buffer for store in stores]
    for store in stores:
        if store.window.buffer not in read and written.count(store.window.buffer) == 1:
            store.position = store.value.position + 0.5
    return sorted(stores, key=lambda store: store.position)


class _Reader:
    def __init__(self, function: Op) -> None:
        self.loc = function.loc
        self.clock = itertools.count()
        self.nodes: dict[Value, Node] = {}
        self.stores: list[Store] = []
        self.assembled: dict[Value, Window] = {}
        self.constants = Builder(Block(), function.loc)
        self.buffers: dict[Value, Buffer] = {}
        for at, (value, attrs) in enumerate(zip(function.body.args, abi.argument_attrs(function))):
            if value.is_memref:
                self.buffers[value] = Buffer(attrs.get(abi.NAME, f"%{at}"), value.element, 0, value)

    def refuse(self, what: str) -> NotAGraph:
        return NotAGraph(what, self.loc)

    def static(self, indices: Sequence[Index]) -> Sizes:
        known = tuple(index for index in indices if isinstance(index, int))
        if len(known) != len(indices):
            raise self.refuse("a size or a position that is only known at run time")
        return known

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
        same = source.shape == shape
        return source if same else self.view(source, shape, [(0, 1, a) for a in axes], "broadcast")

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

    def leaves(self, values: Sequence[Value], counters: dict[Value, int]) -> dict[Value, Node]:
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

    def window(self, view: Value) -> Window:
        place, shape = placement_of(view), self.static(shape_of(view))
        offset, *strides = self.static([place.offset, *place.strides])
        buffer = self.buffers[root_of(view)]
        if min(strides, default=0) < 0:
            raise self.refuse("a negative stride")
        if math.prod(shape):
            last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides))
            buffer.size = max(buffer.size, last + 1)
        return Window(buffer, offset, shape, tuple(strides))

    def load(self, window: Window) -> Node:
        last = next((s for s in reversed(self.stores) if s.window.buffer is window.buffer), None)
        if last and last.window == window and not last.atomic:
            return last.value
        alike = last and not last.atomic and last.window.is_dense and window.is_dense
        extent = window.offset, math.prod(window.shape)
        if last and alike and (last.window.offset, last.value.size) == extent:
            return self.reshape(last.value, window.shape)
        return self.new("load", window.shape, window.buffer.element, [], window)

    def store(self, value: Node, window: Window, atomic: str = "") -> None:
        while value.kind == "reshape" and window.is_dense:
            value = value.inputs[0]
            window = replace(window, shape=value.shape, strides=dense(value.shape))
        if value.size:
            self.stores.append(Store(value, window, self.loc, next(self.clock), atomic))

    def original(self, window: Window) -> Window:
        """Where the same data lies, if `window` is a plain copy of memory that is unchanged."""
        copies = [store for store in self.stores if store.window.buffer is window.buffer]
        if window.buffer.argument or len(copies) != 1 or copies[0].value.kind != "load":
            return window
        copy, source = copies[0], copies[0].value.detail
        later = [store for store in self.stores if store.position > copy.value.position]
        whole = copy.value.size == window.buffer.size and copy.window.is_dense and source.is_dense
        if not whole or any(store.window.buffer is source.buffer for store in later):
            return window
        return replace(window, buffer=source.buffer, offset=source.offset + window.offset)

    def fetch(self, op: Op, counters: dict[Value, int]) -> Node:
        """What a copy or a load reads; its position may depend on data and on the `counters`."""
        view, outer = op["src"], tuple(counters.values())
        slicer = view.defined_by("memref.subview")
        if op.name == "memref.load":
            offsets = [expr_of(index) for index in op.group("indices")]
            base, sizes, steps = self.window(view), (1,) * len(offsets), (1,) * len(offsets)
            dynamic = [i for i in op.group("indices") if not isinstance(expr_of(i), int)]
        elif slicer and not isinstance(placement_of(view).offset, int):
            base, offsets = self.window(slicer["src"]), list(index_list(slicer, "offsets"))
            sizes, steps = (self.static(index_list(slicer, key)) for key in ("sizes", "strides"))
            dynamic = [i for i in slicer.group("offsets") if not isinstance(expr_of(i), int)]
        else:
            whole = self.load(self.window(view))
            return self.spread(
                whole, outer + whole.shape, range(len(outer), len(outer + whole.shape))
            )
        base, moving = self.original(base), iter(dynamic)
        indices = tuple(None if isinstance(at, int) else next(moving) for at in offsets)
        if any(index and size != 1 for index, size in zip(indices, sizes)):
            raise self.refuse("a slice whose start is only known at run time")
        start = sum(at * step for at, step in zip(offsets, base.strides) if isinstance(at, int))
        shape = tuple(n if index else size for index, size, n in zip(indices, sizes, base.shape))
        strides = tuple(a * b for a, b in zip(base.strides, steps))
        window = Window(base.buffer, base.offset + start, shape, strides)
        table = self.new("load", shape, view.element, [], window)
        leaves = self.leaves(dynamic, counters)
        if not dynamic:
            return self.spread(self.reshape(table, ()), outer)
        row = tuple(size for index, size in zip(indices, shape) if not index)
        inputs = [table, *leaves.values()]
        return self.new("gather", outer + row, view.element, inputs, (indices, tuple(leaves)))

    def loop(self, op: Op) -> None:
        """Loops that fill a buffer in order, a row or an element at a time, are a gather."""
        counters: dict[Value, int] = {}
        while op.name == "scf.for":
            start, stop, step = (constant_of(bound) for bound in op.operands[:3])
            acts = [o for o in op.body.ops[:-1] if not is_pure(o) and o.name != "memref.load"]
            if (start, step) != (0, 1) or stop is None or op.results or len(acts) != 1:
                raise self.refuse("a loop")
            counters[op.body.args[0]], op = int(stop), acts[0]
        source = op["value"].defined_by("memref.load") if op.name == "memref.store" else op
        if source is None or source.name not in ("memref.copy", "memref.load"):
            raise self.refuse("a loop")
        target, place = root_of(op["dst"]), placement_of(op["dst"])
        value = self.fetch(source, counters)
        at = sum(expr_of(i) * stride for i, stride in zip(op.group("indices"), place.strides))
        wanted = sum(expr_of(i) * stride for i, stride in zip(counters, dense(value.shape)))
        window = self.window(target) if target.op else None
        if not window or place.offset + at != wanted or math.prod(window.shape) != value.size:
            raise self.refuse("a scatter")
        self.store(self.reshape(value, window.shape), window)

    def read(self, op: Op) -> None:
        if op.attrs.keys() & {abi.BY_HAND, abi.CORE}:
            raise self.refuse("a by-hand op")
        if op.name == "memref.alloc":
            size = math.prod(self.static(shape_of(op.result)))
            self.buffers[op.result] = Buffer("", op.result.element, size)
        elif op.name == "scf.for":
            self.loop(op)
        elif op.name == "memref.load":
            self.nodes[op.result] = self.reshape(self.fetch(op, {}), ())
        elif op.name == "memref.store":
            window = self.window(op["dst"])
            at = self.static([expr_of(index) for index in op.group("indices")])
            offset = window.offset + sum(a * b for a, b in zip(at, window.strides))
            self.store(self.node(op["value"]), Window(window.buffer, offset, (), ()))
        elif op.name in (*_WRITES, *_COPIES, "linalg.fill") and not op.results:
            window, atomic = self.window(op["dst"]), op.case("atomic_kind", "none")
            value = self.fetch(op, {}) if op["src"].is_memref else self.node(op["src"])
            fit = self.reshape if value.shape else self.spread
            self.store(fit(value, window.shape), window, "" if atomic == "none" else atomic)
        elif op.name == "hfusion.reduce_with_index":
            self.nodes.update(zip(op.results, self.reduce_with_index(op)))
        elif op.results and op.result.is_tensor and op.name != "tensor.empty":
            self.nodes[op.result] = self.tensor(op, self.static(shape_of(op.result)))
        elif op.regions or not (is_pure(op) or op.name in (*MEMREF_VIEWS, "tensor.empty")):
            raise self.refuse(f"the op `{op.name}`")

    def tensor(self, op: Op, shape: Sizes) -> Node:
        name, element = op.name, op.result.element
        if name == "bufferization.to_tensor" or (name in _COPIES and op["src"].is_memref):
            return self.reshape(self.fetch(op, {}), shape)
        if name == "hfusion.arange" and len(shape) == 1:
            given = (op.group("offset") or [0], op.group("strides"))
            return self.new("iota", shape, I32, [], self.static([expr_of(v[0]) for v in given]))
        if name == "bufferization.alloc_tensor":
            raise self.refuse("a pin")
        if name in ("tensor.insert_slice", "tensor.insert"):
            return self.update(op, shape)
        if not op.group("src"):
            raise self.refuse(f"the op `{name}`")
        sources = [self.node(value) for value in op.group("src")]
        first = sources[0]
        if name in _ELEMENTWISE:
            return self.apply(name, element, [self.spread(s, shape) for s in sources], op.attrs)
        if name in (*_RESHAPES, *_COPIES, *_WRITES):
            return self.reshape(first, shape)
        if name in ("linalg.fill", "linalg.broadcast"):
            kept = [a for a in range(len(shape)) if a not in op.attrs.get("dimensions", ())]
            return self.spread(first, shape, kept[: len(first.shape)])
        if name == "linalg.transpose":
            order = op.attrs["permutation"]
            maps: list[AxisMap] = [(0, 1, order.index(axis)) for axis in range(len(shape))]
            return self.view(first, shape, maps, "transpose")
        if name == "tensor.extract_slice":
            starts, steps = (self.static(index_list(op, key)) for key in ("offsets", "strides"))
            axes = {axis: at for at, axis in enumerate(kept_axes(op))}
            maps = [(start, steps[axis], axes.get(axis)) for axis, start in enumerate(starts)]
            return self.view(first, shape, maps, "slice")
        if name in ("hfusion.cumsum", "hfusion.cumprod") and not op.attrs.get("reverse"):
            detail = (name, op.attrs["cum_dims"][0])
            return self.new("scan", shape, element, sources, detail, name.split(".")[1])
        if name == "linalg.reduce" and (combiner := combiner_of(op.body)):
            return self.onto(op, combiner, self.reduce(first, combiner, op.attrs["dimensions"]))
        if name in ("linalg.matmul", "linalg.batch_matmul"):
            empty = not first.shape[-1]
            product = self.new("matmul", shape, element, sources)
            return self.onto(op, "add", self.number(0, element, shape) if empty else product)
        raise self.refuse(f"the op `{name}`")

    def onto(self, op: Op, combiner: str, result: Node) -> Node:
        """Take in the value that a reduction starts from."""
        fill = op["dst"].defined_by("linalg.fill")
        neutral = fill and constant_of(fill["src"]) == identity_of(combiner, result.element)
        if neutral or op["dst"].defined_by("tensor.empty"):
            return result
        return self.binary(combiner, self.node(op["dst"]), result)

    def reduce_with_index(self, op: Op) -> list[Node]:
        """As two plain reductions, which can be walked in steps and shared between cores."""
        source, axes = self.node(op["src"]), op.attrs["dimensions"]
        if len(op.group("src")) > 1:
            raise self.refuse("a reduction with its own positions")
        shape, first = source.shape, op.attrs.get("tie_break_left", True)
        best = self.reduce(source, op.case("reduce_kind"), axes)
        kept = [axis for axis in range(len(shape)) if axis not in axes]
        hit = self.compare("eq", source, self.spread(best, shape, kept))
        if source.element.is_float:
            hit = self.binary("or", hit, self.compare("ne", source, source))
        places = self.spread(self.new("iota", (shape[axes[0]],), I32, [], (0, 1)), shape, axes)
        never = self.number(shape[axes[0]] if first else -1, I32, shape)
        found = self.apply("hfusion.select", I32, [hit, places, never], {})
        return [best, self.reduce(found, "min" if first else "max", axes)]

    def update(self, op: Op, shape: Sizes) -> Node:
        """A tensor that is put together from parts is put together in GM."""
        whole, element = op["dst"], op.result.element
        window = self.assembled.get(whole) if len(whole.users) == 1 else None
        if window is None:
            buffer = Buffer("", I8 if element is I1 else element, math.prod(shape))
            window = Window(buffer, 0, shape, dense(shape))
            if not whole.defined_by("tensor.empty"):
                self.store(self.node(whole), window)
        if op.name == "tensor.insert":
            part, starts = self.node(op["value"]), [expr_of(at) for at in op.group("indices")]
            strides: Sizes = ()
        else:
            part, starts = self.node(op["src"]), list(index_list(op, "offsets"))
            steps = self.static(index_list(op, "strides"))
            strides = tuple(window.strides[axis] * steps[axis] for axis in kept_axes(op))
        offset = sum(a * b for a, b in zip(self.static(starts), window.strides))
        self.store(part, Window(window.buffer, offset, part.shape, strides))
        self.assembled[op.result] = window
        return self.new("load", shape, element, [], window)
