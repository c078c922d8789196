"""Follows a function's reads and writes of memory, gathers included."""

from __future__ import annotations

import math
from dataclasses import replace

from ...ir import abi, tile
from ...ir.core import Op, Value
from ...ir.effects import is_pure
from ...ir.index import constant_of, expr_of
from ...ir.shapes import index_list, placement_of, root_of, shape_of
from .graph import Buffer, Node, Store, Window, dense
from .values import Values


class Accesses(Values):
    def __init__(self, function: Op) -> None:
        super().__init__(function)
        self.stores: list[Store] = []
        self.buffers: dict[Value, Buffer] = {}
        for at, (value, attrs) in enumerate(zip(function.body.args, abi.argument_attrs(function))):
            if value.is_memref:
                self.buffers[value] = Buffer(
                    attrs.get(tile.NAME, f"%{at}"), value.element, 0, value
                )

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
