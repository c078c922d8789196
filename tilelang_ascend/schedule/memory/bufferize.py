"""Gives every tensor a buffer.

Needs placed tensors. A buffer is as large as its tile can be, with padded rows or whole fractals,
and ops work on a view of the tile's true size, so padding never reaches a result. An op writes
over an operand that dies with it, and a carried tensor keeps one buffer.

    %y = vexp ins(%x) outs(%empty)    =>    vexp ins(%buffer) outs(%buffer)
"""

from __future__ import annotations

from typing import Any

from ...errors import CompileError, TileError, locate
from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.attributes import UNIT
from ...ir.builders.base import Builder
from ...ir.core import Block, Op, Value
from ...ir.effects import accesses, has_effect, ops_between, written_roots
from ...ir.elementwise import of_hivm
from ...ir.index import Shape, expr_of, product, round_up
from ...ir.ops import COPY, LOOPS, MATMULS, RESHAPES, memory_of
from ...ir.shapes import index_list, largest, placement_of, root_of, shape_of
from ...ir.simplify import simplify
from ...ir.types import CUBE_MEMORIES, MemRef, Scalar, row_major
from ...target.chips import SORTED_RUN
from ..analysis.liveness import Liveness, base_of, readers
from ..analysis.views import is_aligned, padded, relocate
from ..context import Context

_KEPT = (tile.BUFFERS, tile.ADDRESS, tile.BY_HAND, tile.PINNED)


def allocate(
    b: Builder, shape: Shape, element: Scalar, memory: str, attrs: dict[str, Any] | None = None
) -> Value:
    shape, attrs = shape or (1,), attrs or {}
    if memory in CUBE_MEMORIES and len(shape) < 2:
        raise CompileError(f"{memory} holds matrices, so a buffer there needs two axes")
    exact = memory == "UB" and (
        tile.DENSE in attrs or (tile.ADDRESS in attrs and tile.BY_HAND in attrs)
    )
    sizes = largest(shape) if exact else padded(shape, element, memory)
    kept = {key: attrs[key] for key in _KEPT if key in attrs} | {tile.TILE_SHAPE: largest(shape)}
    return b.corner(b.alloc(sizes, element, memory, kept), shape)


def copy(b: Builder, source: Value, target: Value, attrs: dict[str, Any] | None = None) -> None:
    """A transfer that the compiler chose: a UB side that is not aligned goes by a gather."""
    attrs = dict(attrs or {})
    unaligned = [memory_of(side) == "UB" and not is_aligned(side) for side in (source, target)]
    if any(unaligned) and memory_of(source) == memory_of(target):
        attrs[tile.UNALIGNED] = UNIT
    elif any(unaligned):
        staging = allocate(b, shape_of(source), (source, target)[unaligned[1]].element, "UB")
        copy(b, source, staging, attrs if unaligned[1] else None)
        copy(b, staging, target, None if unaligned[1] else attrs)
        return
    b.op(COPY, (), attrs, src=source, dst=target)


def bufferize(function: Op, context: Context) -> None:
    for op in function.find("memref.alloc"):
        try:
            old = op.result
            if old.shaped.rank:
                relocate(
                    old,
                    allocate(
                        Builder.before(op), shape_of(old), old.element, memory_of(old), op.attrs
                    ),
                )
        except TileError as error:
            raise locate(error, op.loc) from None
    direct = {op["src"]: op["dst"] for op in function.find(COPY) if _write_directly(op)}
    _Bufferizer(function, context, direct).block(function.body)
    simplify(function)


def _write_directly(store: Op) -> bool:
    """Move the producer of what is assigned to an on-chip buffer here, so it can write there."""
    value, target = store["src"], store["dst"]
    producer = value.op
    if store.results or not value.is_tensor or memory_of(target) == "GM" or not producer:
        return False
    if len(producer.results) != 1 or len(value.users) > 1 or producer.block is not store.block:
        return False
    empty = producer["dst"].op if producer.group("dst") else None
    memory = empty.attrs.get(tile.MEMORY, "UB") if empty and empty.name == "tensor.empty" else None
    if producer.name in MATMULS:
        memory = "L0C"
    if (
        memory != memory_of(target)
        or (memory == "UB" and not is_aligned(target))
        or store.attrs.keys() - {tile.CORE}
    ):
        return False
    reads = {root_of(view) for view, _ in accesses(producer)}
    between = ops_between(producer, store)
    # The author's flags may be what orders the producer, so it cannot pass them.
    if reads & written_roots(between) or any(has_effect(o) and not accesses(o) for o in between):
        return False
    for source in producer.group("src"):
        buffer = base_of(source).defined_by("bufferization.to_tensor") if source.is_tensor else None
        if buffer and root_of(buffer["src"]) is root_of(target):
            same = source is buffer.result and _same_view(buffer["src"], target)
            if not (same and of_hivm(producer)):
                return False
    producer.move_before(store)
    return True


def _same_view(a: Value, b: Value) -> bool:
    return a is b or (
        root_of(a) is root_of(b)
        and (placement_of(a), shape_of(a)) == (placement_of(b), shape_of(b))
    )


class _Bufferizer:
    def __init__(self, function: Op, context: Context, destinations: dict[Value, Value]) -> None:
        self.liveness = Liveness(function)
        self.in_place = context.options.in_place
        self.manual = SyncPolicy.of(function).manual
        self.destinations = destinations
        self.buffers: dict[Value, Value] = {}
        self.next_value: dict[Value | None, Value] = {}  # for each buffer that a loop carries
        self.borrowed: set[Value] = set(destinations)  # tensors whose buffer is not ours to reuse

    def block(self, block: Block) -> None:
        for op in list(block.ops):
            try:
                self.op(op, Builder.before(op))
            except TileError as error:
                raise locate(error, op.loc) from None

    def buffer(self, value: Value, b: Builder) -> Value:
        if not value.is_tensor:
            return value
        empty = value.defined_by("tensor.empty")
        return self.fresh(value, b, empty.attrs) if empty else self.buffers[value]

    def fresh(self, value: Value, b: Builder, attrs: dict[str, Any] | None = None) -> Value:
        memory = (attrs or {}).get(tile.MEMORY, "UB")
        return allocate(b, shape_of(value), value.element, memory, attrs)

    def can_take(self, value: Value, op: Op) -> bool:
        """Whether `op` may write over the buffer of `value`."""
        base = base_of(value)
        buffer = self.buffers.get(value)
        if buffer is None or base in self.borrowed or not self.liveness.dies_at(value, op):
            return False
        shared = [other for other in op.operands if other.is_tensor and base_of(other) is base]
        pinned = (alloc := root_of(buffer).op) and tile.PINNED in alloc.attrs
        return not pinned and (set(shared) == {value} if of_hivm(op) else len(shared) == 1)

    def op(self, op: Op, b: Builder) -> None:
        if op.name in LOOPS:
            self.loop(op, b)
        elif op.name == "scf.if":
            self.branch(op, b)
        elif op.name == "bufferization.to_tensor":
            self.read_buffer(op, b)
        elif op.name in RESHAPES:
            self.buffers[op.result] = self.reshape(
                self.buffer(op["src"], b), shape_of(op.result) or (1,), b
            )
        elif op.name == "tensor.extract_slice":
            self.buffers[op.result] = self.aligned(_window(b, op, self.buffer(op["src"], b)), b)
        elif op.name == "tensor.insert_slice":
            whole = self.buffers[op.result] = self.own(op["dst"], op, b)
            copy(b, self.buffer(op["src"], b), _window(b, op, whole))
        elif op.name == "tensor.extract":
            at = [expr_of(index) for index in op.group("indices")] or [0]
            op.replace_with(b.load(self.buffer(op["src"], b), at))
        elif op.name == "hivm.hir.bitcast" and op.result.is_tensor:
            source = self.buffer(op["src"], b)
            type_ = MemRef(source.memref.shape, op.result.element, source.memref.layout, "UB")
            self.buffers[op.result] = b.convert(op.name, source, type_)
        elif op.name == COPY:
            self.transfer(op, b)
        elif not op.name.startswith("scf.") and any(value.is_tensor for value in op.operands):
            self.instruction(op, b)

    def destination(self, op: Op, position: int, b: Builder) -> Value:
        result, init = op.results[position], op.group("dst")[position]
        empty = init.defined_by("tensor.empty")
        if result in self.destinations:
            return self.destinations[result]
        if op.name in MATMULS and not empty:
            self.borrowed |= {result} if init in self.borrowed else set()
            return self.buffers[init]
        attrs = empty.attrs if empty else {}
        if (
            self.in_place
            and tile.PINNED not in attrs
            and (of_hivm(op) or op.name == "hivm.hir.vcast")
        ):
            for source in self.reusable(op):
                alike = source.is_tensor and source.element is result.element
                own = not self.manual or (
                    source.op
                    and source.op.name != COPY
                    and source.op.loc.statement == op.loc.statement
                )
                if (
                    alike
                    and own
                    and shape_of(source) == shape_of(result)
                    and self.can_take(source, op)
                ):
                    return self.buffers[source]
        return self.fresh(result, b, attrs)

    def reusable(self, op: Op) -> list[Value]:
        """Operands to write over, best first. A carried buffer is kept for its own next value."""
        goals = {
            source: self.next_value.get(self.buffers.get(source)) for source in op.group("src")
        }
        carried = [source for source, goal in goals.items() if goal and _leads_to(op.result, goal)]
        return carried + [source for source, goal in goals.items() if goal is None]

    def instruction(self, op: Op, b: Builder) -> None:
        inits = op.group("dst") if op.results else ()
        new = op.clone(
            {v: self.buffer(v, b) for v in op.operands if v not in inits or v in op.group("src")}
        )
        new.results = []
        if inits:
            new.set_group("dst", [self.destination(op, at, b) for at in range(len(inits))])
            self.buffers.update(zip(op.results, new.group("dst")))
            if op.name == "hivm.hir.vsort":
                new.set_group("temp", [allocate(b, (_sort_scratch(op),), op["src"].element, "UB")])
        else:
            b.next_op = op.block.ops[op.block.ops.index(op) + 1]
            op.erase()
        b.insert(new)

    def transfer(self, op: Op, b: Builder) -> None:
        source = self.buffer(op["src"], b)
        target = self.destination(op, 0, b) if op.results else op["dst"]
        if op.results:
            self.buffers[op.result] = target
        source, target = (
            b.reinterpret(v, placement_of(v).offset, [1], [1]) if not v.shaped.rank else v
            for v in (source, target)
        )
        if op.results and op["src"].is_memref and shape_of(source) != shape_of(target):
            for padding in op.group("src")[1:]:
                short = b.branch(
                    b.compare("slt", product(shape_of(source)), product(shape_of(target)))
                )
                with b.inside(short.body):
                    b.op("hivm.hir.vbrc", src=padding, dst=target)
            target = b.corner(target, shape_of(source))
        if tile.BY_HAND in op.attrs:
            b.op(COPY, (), dict(op.attrs), src=source, dst=target)
        elif not _same_view(source, target):
            if root_of(source) is root_of(target):
                source = self.duplicate(source, b)
            copy(b, source, target, op.attrs)
        if not op.results:
            op.erase()

    def duplicate(self, source: Value, b: Builder) -> Value:
        if memory_of(source) != "UB":
            raise CompileError(
                f"this needs a second copy of a tile in {memory_of(source)}, which has no path to "
                "itself"
            )
        target = allocate(b, shape_of(source), source.element, "UB")
        copy(b, source, target)
        return target

    def aligned(self, view: Value, b: Builder) -> Value:
        return view if memory_of(view) != "UB" or is_aligned(view) else self.duplicate(view, b)

    def own(self, value: Value, op: Op, b: Builder) -> Value:
        """A buffer that holds `value` and that `op` may change."""
        buffer = self.buffer(value, b)
        if value not in self.buffers or memory_of(buffer) != "UB" or self.can_take(value, op):
            return buffer
        return self.duplicate(buffer, b)

    def read_buffer(self, op: Op, b: Builder) -> None:
        view = op["src"]
        between = [o for user in readers(op.result) for o in ops_between(op, user)]
        changes = root_of(view) in written_roots(between)
        view = (
            view if view.shaped.rank else b.reinterpret(view, placement_of(view).offset, [1], [1])
        )
        only_scalars = all(user.name == "tensor.extract" for user in op.result.users)
        self.buffers[op.result] = (
            self.duplicate(view, b) if changes else view if only_scalars else self.aligned(view, b)
        )
        if self.buffers[op.result] is view:
            self.borrowed.add(op.result)

    def reshape(self, source: Value, shape: Shape, b: Builder) -> Value:
        if view := b.with_unit_axes(source, shape):
            return view
        old, place = shape_of(source), placement_of(source)
        if any(a != s and size != 1 for a, s, size in zip(place.strides, row_major(old), old)):
            flat = allocate(b, (product(largest(old)),), source.element, "UB")
            copy(b, source, b.reinterpret(flat, 0, old, row_major(old)))
            source, place = flat, placement_of(flat)
        return self.aligned(b.reinterpret(source, place.offset, shape, row_major(shape)), b)

    def loop(self, op: Op, b: Builder) -> None:
        body = op.blocks[-1]
        rows = zip(
            op.group("inits"),
            body.args[op.name == "scf.for" :],
            op.results,
            body.terminator.operands,
        )
        carried = []
        for init, inside, result, last in (row for row in rows if row[0].is_tensor):
            buffer = self.buffers[inside] = self.buffers[result] = self.own(init, op, b)
            carried.append((last, buffer))
            if memory_of(buffer) == "L1":
                self.destinations[last] = buffer
        outer = self.next_value
        self.next_value = outer | {buffer: last for last, buffer in carried}
        self.block(body)
        self.next_value = outer
        self.hand_on(carried, Builder.before(body.terminator))

    def hand_on(self, moves: list[tuple[Value, Value]], b: Builder) -> None:
        """Copy each value to its buffer, as if all at once."""
        pairs = [
            (self.buffer(value, b), target)
            for value, target in moves
            if not value.defined_by("tensor.empty")
        ]
        pairs = [pair for pair in pairs if not _same_view(*pair)]
        targets = {root_of(target) for _, target in pairs}
        for source, target in [
            (self.duplicate(s, b) if root_of(s) in targets else s, t) for s, t in pairs
        ]:
            copy(b, source, target)

    def branch(self, op: Op, b: Builder) -> None:
        ends = [block.terminator for block in op.blocks]
        rows = [
            (r, [end.operands[at] for end in ends])
            for at, r in enumerate(op.results)
            if r.is_tensor
        ]
        for result, sides in rows:
            empty = sides[0].op["dst"].op if sides[0].defined_by(COPY) and sides[0].op else None
            if empty and empty.attrs.get(tile.MEMORY) == "L1":
                self.buffers[result] = self.fresh(result, b, empty.attrs)
                self.destinations |= dict.fromkeys(sides, self.buffers[result])
        for block in op.blocks:
            self.block(block)
        for result, sides in rows:
            found = {self.buffers.get(side) for side in sides}
            common = found.pop() if len(found) == 1 else None
            free = common and (memory_of(common) != "UB" or all(map(self.can_take, sides, ends)))
            self.buffers[result] = (
                common if common and free and not op.contains(common) else self.fresh(result, b)
            )
        for at, end in enumerate(ends):
            self.hand_on([(sides[at], self.buffers[r]) for r, sides in rows], Builder.before(end))


def _sort_scratch(op: Op) -> int:
    """In elements, as the vendor's routine needs it. It takes a row at a time, and merges between
    two lists of 8-byte pairs. It also keeps the negated keys of an ascending sort, and positions
    that the op has no result for."""
    size = op["src"].element.bits // 8
    each = 16 + size * (not op.attrs["descending"]) + 4 * (len(op.results) == 1)
    return round_up(max(largest(shape_of(op["src"]))[-1], 1), SORTED_RUN) * each // size


def _leads_to(value: Value, goal: Value) -> bool:
    """Whether `goal` is computed from `value` by a chain that could stay in one buffer."""
    chain = {value: None}
    work = [value]
    while work and goal not in chain:
        for user in work.pop().users:
            onward = user.block.op.results if user.name == "scf.yield" else user.results
            fresh = [r for r in onward if r.type == value.type and r not in chain]
            chain |= dict.fromkeys(fresh)
            work += fresh
    return goal in chain


def _window(b: Builder, op: Op, whole: Value) -> Value:
    offsets, sizes = index_list(op, "offsets"), index_list(op, "sizes")
    return b.subview(whole, offsets, sizes, op.attrs["static_strides"]) if sizes else whole
