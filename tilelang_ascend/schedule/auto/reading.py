"""Reads a whole-tensor function into a `Graph`, giving each op its iteration map."""

from __future__ import annotations

from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.builders.hfusion import identity_of
from ...ir.core import Op, Value
from ...ir.effects import is_pure
from ...ir.index import constant_of, expr_of, lower, product, upper
from ...ir.ops import VIEWS as MEMREF_VIEWS
from ...ir.shapes import index_list, kept_axes, shape_of
from ...ir.sizes import LARGEST_SIZE
from ...ir.types import I1, I8, I32
from ..tensor.convert_to_hivm import combiner_of
from .accesses import Accesses
from .graph import (
    LONGEST_FUSED_SCAN,
    RUNNING,
    AxisMap,
    Buffer,
    Graph,
    Node,
    Sizes,
    Store,
    Window,
    dense,
    reachable,
)
from .values import NotAGraph

_ELEMENTWISE = (
    "linalg.elemwise_unary", "linalg.elemwise_binary", "hfusion.elemwise_unary",
    "hfusion.elemwise_binary", "hfusion.compare", "hfusion.select", "hfusion.cast",
    "hfusion.bitcast",
)  # fmt: skip
_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape", "tensor.cast")
_WRITES = ("bufferization.materialize_in_destination", "hfusion.store")
_COPIES = ("memref.copy", "linalg.copy", "hfusion.load")


def read_graph(function: Op) -> Graph:
    if SyncPolicy.of(function).manual:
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


class _Reader(Accesses):
    def __init__(self, function: Op) -> None:
        super().__init__(function)
        self.assembled: dict[Value, Window] = {}

    def read(self, op: Op) -> None:
        if op.attrs.keys() & {tile.BY_HAND, tile.CORE}:
            raise self.refuse("a by-hand op")
        if op.name == "memref.alloc":
            size = product(self.static(shape_of(op.result)))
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
        elif op.name == "hfusion.sort":
            self.nodes.update(zip(op.results, self.sort(op)))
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
        if name in RUNNING and not op.attrs.get("reverse"):
            detail = (name, op.attrs["cum_dims"][0])
            return self.new("scan", shape, element, sources, detail, name.split(".")[1])
        if name == "linalg.reduce" and (combiner := combiner_of(op.body)):
            return self.onto(op, combiner, self.reduce(first, combiner, op.attrs["dimensions"]))
        if name == "hfusion.flip":
            return self.flip(first, op.attrs["flip_axis"])
        if name == "hfusion.gather":
            return self.take(first, sources[1], op.attrs["axis"], tile.CHECKED in op.attrs)
        if name in ("linalg.matmul", "linalg.batch_matmul", "hfusion.matmul_mx"):
            empty = not first.shape[-1]
            result = self.new("matmul", shape, element, sources)
            return self.onto(op, "add", self.number(0, element, shape) if empty else result)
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
        beyond = min(upper(shape[axes[0]]), LARGEST_SIZE)
        never = self.number(beyond if first else -1, I32, shape)
        found = self.apply("hfusion.select", I32, [hit, places, never], {})
        return [best, self.reduce(found, "min" if first else "max", axes)]

    def sort(self, op: Op) -> list[Node]:
        source, axis = self.node(op["src"]), op.attrs["sort_axis"]
        if upper(source.shape[axis]) <= 1:
            return [source, self.number(0, I32, source.shape)]
        detail = (op.name, axis, op.attrs["descending"])
        return [
            self.new("scan", source.shape, result.element, [source], (*detail, at), "sort")
            for at, result in enumerate(op.results)
        ]

    def flip(self, source: Node, axis: int) -> Node:
        """Short rows are turned round in UB. Anything else is gathered from GM."""
        shape = source.shape
        if axis == len(shape) - 1 and upper(shape[axis]) <= LONGEST_FUSED_SCAN:
            return self.new("scan", shape, source.element, [source], ("hfusion.flip", axis), "flip")
        outer = shape[: axis + 1]
        backwards = self.new("iota", (shape[axis],), I32, [], (shape[axis] - 1, -1))
        return self.picked(source, self.spread(backwards, outer, [axis]), axis)

    def take(self, table: Node, positions: Node, axis: int, checked: bool) -> Node:
        """Short rows are permuted in UB. Anything else is gathered from GM."""
        length = table.shape[axis]
        short = lower(length) > 1 and upper(length) <= LONGEST_FUSED_SCAN
        if short and table.shape == positions.shape:
            detail = ("hfusion.gather", axis, checked)
            return self.new("scan", table.shape, table.element, [table, positions], detail, "take")
        if not checked:
            raise self.refuse("a gather whose positions may lie outside its table")
        return self.picked(table, positions, axis)

    def update(self, op: Op, shape: Sizes) -> Node:
        """A tensor that is put together from parts is put together in GM."""
        whole, element = op["dst"], op.result.element
        window = self.assembled.get(whole) if len(whole.users) == 1 else None
        if window is None:
            buffer = Buffer("", I8 if element is I1 else element, product(shape))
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
