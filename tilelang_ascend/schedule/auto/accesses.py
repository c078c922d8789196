"""Follows a function's reads and writes of memory, gathers included."""

from __future__ import annotations

from dataclasses import replace

from ...ir import abi, tile
from ...ir.core import Block, Op, Value
from ...ir.effects import is_pure
from ...ir.index import Index, expr_of, lower, maximum, product
from ...ir.shapes import index_list, placement_of, root_of, shape_of
from ...ir.sizes import from_attribute, is_formula
from ...ir.types import I32, INDEX
from .graph import Buffer, Node, Store, Window, dense
from .values import Values


class Accesses(Values):
    def __init__(self, function: Op) -> None:
        super().__init__(function)
        self.stores: list[Store] = []
        self.buffers: dict[Value, Buffer] = {}
        self.sized: set[Buffer] = set()  # the others grow to hold each window
        for at, (value, attrs) in enumerate(zip(function.body.args, abi.argument_attrs(function))):
            if value.is_memref:
                self.buffers[value] = Buffer(
                    attrs.get(tile.NAME, f"%{at}"), value.element, 0, value
                )
            if isinstance(attrs.get(tile.SHAPE), list) and tile.STRIDES in attrs:
                layout = (
                    from_attribute(attrs[key], function) for key in (tile.SHAPE, tile.STRIDES)
                )
                self.buffers[value].size = Window(self.buffers[value], 0, *layout).end
                self.sized.add(self.buffers[value])

    def window(self, view: Value) -> Window:
        place, shape = placement_of(view), self.static(shape_of(view))
        offset, *strides = self.static([place.offset, *place.strides])
        buffer = self.buffers[root_of(view)]
        if any(lower(stride) < 0 for stride in strides):
            raise self.refuse("a negative stride")
        window = Window(buffer, offset, shape, tuple(strides))
        if buffer.argument and buffer not in self.sized and product(shape):
            buffer.size = maximum(buffer.size, window.end)
        return window

    def load(self, window: Window) -> Node:
        last = next((s for s in reversed(self.stores) if s.window.buffer is window.buffer), None)
        if last and last.window == window and not last.atomic:
            return last.value
        alike = last and not last.atomic and last.window.is_dense and window.is_dense
        extent = window.offset, product(window.shape)
        if last and alike and (last.window.offset, last.value.size) == extent:
            return self.reshape(last.value, window.shape)
        return self.new("load", window.shape, window.buffer.element, [], self.original(window))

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

    def fetch(self, op: Op, counters: dict[Value, Index]) -> Node:
        """What a copy or a load reads; its position may depend on data and on the `counters`."""
        view, outer = op["src"], tuple(counters.values())
        slicer = view.defined_by("memref.subview")
        if op.name == "memref.load":
            offsets = [expr_of(index) for index in op.group("indices")]
            base, sizes = self.window(view), self.static([1] * len(offsets))
            steps = sizes
            dynamic = [i for i in op.group("indices") if not is_formula(expr_of(i))]
        elif slicer and not is_formula(placement_of(view).offset):
            base, offsets = self.window(slicer["src"]), list(index_list(slicer, "offsets"))
            sizes, steps = (self.static(index_list(slicer, key)) for key in ("sizes", "strides"))
            dynamic = [i for i in slicer.group("offsets") if not is_formula(expr_of(i))]
        else:
            whole = self.load(self.window(view))
            return self.spread(
                whole, outer + whole.shape, range(len(outer), len(outer + whole.shape))
            )
        base, moving = self.original(base), iter(dynamic)
        indices = tuple(None if is_formula(at) else next(moving) for at in offsets)
        if any(index and size != 1 for index, size in zip(indices, sizes)):
            raise self.refuse("a slice whose start is only known at run time")
        start = sum(at * step for at, step in zip(offsets, base.strides) if is_formula(at))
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

    def picked(self, table: Node, positions: Node, axis: int) -> Node:
        """The elements of `table` at `positions` along `axis`, gathered from GM. The axes that
        `positions` does not have are the last, and are taken whole."""
        if table.kind != "load":
            window = Window(
                Buffer("", table.element, table.size), 0, table.shape, dense(table.shape)
            )
            self.store(table, window)
            table = self.new("load", table.shape, table.element, [], window)
        outer = positions.shape
        inputs = [
            self.spread(self.new("iota", (size,), I32, [], (0, 1)), outer, [at])
            for at, size in enumerate(outer)
        ]
        inputs[axis], row = positions, table.shape[len(outer) :]
        leaves = tuple(Block([INDEX] * len(outer)).args)
        detail = ((*leaves, *[None] * len(row)), leaves)
        return self.new("gather", outer + row, table.element, [table, *inputs], detail)

    def loop(self, op: Op) -> None:
        """Loops that fill a buffer in order, a row or an element at a time, are a gather."""
        counters: dict[Value, Index] = {}
        while op.name == "scf.for":
            start, stop, step = map(expr_of, op.operands[:3])
            acts = [o for o in op.body.ops[:-1] if not is_pure(o) and o.name != "memref.load"]
            if (start, step) != (0, 1) or not is_formula(stop) or op.results or len(acts) != 1:
                raise self.refuse("a loop")
            counters[op.body.args[0]], op = stop, acts[0]
        source = op["value"].defined_by("memref.load") if op.name == "memref.store" else op
        if source is None or source.name not in ("memref.copy", "memref.load"):
            raise self.refuse("a loop")
        target, place = root_of(op["dst"]), placement_of(op["dst"])
        value = self.fetch(source, counters)
        at = sum(expr_of(i) * stride for i, stride in zip(op.group("indices"), place.strides))
        wanted = sum(expr_of(i) * stride for i, stride in zip(counters, dense(value.shape)))
        window = self.window(target) if target.op else None
        if not window or place.offset + at != wanted or product(window.shape) != value.size:
            raise self.refuse("a scatter")
        self.store(self.reshape(value, window.shape), window)
