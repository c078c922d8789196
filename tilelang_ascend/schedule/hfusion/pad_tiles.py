"""Rewrites HFusion into the form that Triton-Ascend gives the vendor's compiler: static tiles.

The tracer gives a tile at the edge its true, run-time size. Here each tile takes its largest size;
loads and stores move only the true part; and a reduction or product first overwrites the rest
with its identity. The result is what `program.mlir("hfusion")` prints.

    reduce tensor<?xf32>    =>    insert_slice into fill(0); reduce tensor<64xf32>
"""

from __future__ import annotations

import math

from ...ir import abi, tile
from ...ir.attributes import UNIT
from ...ir.builders.hfusion import TensorBuilder, identity_of
from ...ir.core import Op, Value
from ...ir.index import Index, Shape, product, upper
from ...ir.ops import PIN, RESHAPES, STORES
from ...ir.shapes import index_list, largest, placement_of, root_of, shape_of
from ...ir.simplify import simplify
from ...ir.types import I32, MemRef, Tensor, row_major
from ..analysis.views import relocate
from ..tensor.convert_to_hivm import combiner_of


def pad_tiles(module: Op, by_select: bool = False) -> Op:
    """`by_select` overwrites with a select, which costs no buffer where ops fuse in registers."""
    module = module.clone()
    for function in abi.functions(module):
        function.attrs.pop(tile.WHOLE, None)
        _flatten_views(function)
        _Padder(function, by_select).run()
        _stage_atomics(function)
        _restrict_tensors(function)
        simplify(function)
    return module


def _flatten_views(function: Op) -> None:
    """Each access of an argument gets one `reinterpret_cast`, with a subview for a short tile."""
    for op in reversed(function.find("memref.subview")):
        view = op.result
        if root_of(view).op is None and any(user.name != "memref.subview" for user in view.users):
            b, place, shape = TensorBuilder.before(op), placement_of(view), shape_of(view)
            op.replace_with(
                b.corner(b.reinterpret(view, place.offset, largest(shape), place.strides), shape)
            )


def _stage_atomics(function: Op) -> None:
    """The vendor's `hfusion.store` cannot take a tensor to a memref."""
    for op in function.find("hfusion.store"):
        if op["src"].is_tensor and op["dst"].is_memref:
            type_ = MemRef(op["src"].shaped.shape, op["src"].element)
            buffer = TensorBuilder.before(op).convert("bufferization.to_memref", op["src"], type_)
            op.set_group("src", [buffer])


def _restrict_tensors(function: Op) -> None:
    """The vendor only makes a tensor of a buffer that nothing else will use."""
    for op in function.find("bufferization.to_tensor"):
        if "restrict" in op.attrs:
            continue
        source, ops = op["src"], op.block.ops
        own = source.defined_by("memref.alloc") and source.block is op.block
        others = [user.ancestor_in(op.block) for user in source.users if user is not op]
        if not (own and all(u and u.regions and ops.index(u) < ops.index(op) for u in others)):
            b = TensorBuilder.before(op)
            op.set_group("src", [b.alloc(shape_of(source), source.element, None)])
            b.copy(source, op["src"])
        op.attrs |= {"restrict": UNIT, "writable": UNIT}


class _Padder:
    def __init__(self, function: Op, by_select: bool) -> None:
        self.ops, self.by_select = function.body.walk(), by_select
        values = [
            v for op in self.ops for v in (*op.results, *(a for b in op.blocks for a in b.args))
        ]
        self.true = {v: shape_of(v) for v in values if v.is_tensor and None in v.shaped.shape}
        self.whole: dict[Value, Value] = {}  # for a tile that was loaded: its padded buffer

    def run(self) -> None:
        for value, shape in self.true.items():
            value.type = Tensor(largest(shape), value.element)
        rules = {
            "tensor.empty": self.empty,
            "bufferization.to_tensor": self.to_tensor,
            **dict.fromkeys((*STORES, "hfusion.print"), self.store),
            **dict.fromkeys(("linalg.reduce", "hfusion.reduce_with_index"), self.reduce),
            **dict.fromkeys(("linalg.matmul", "linalg.batch_matmul"), self.matmul),
            "hfusion.matmul_mx": self.matmul,
            "hfusion.sort": self.sort,
            "hfusion.flip": self.flip,
            "hfusion.gather": self.gather,
            "tensor.extract_slice": self.extract_slice,
            "tensor.insert_slice": self.insert_slice,
            **dict.fromkeys(RESHAPES, self.reshape),
        }
        for op in self.ops:
            if op.name in rules and any(v in self.true for v in (*op.operands, *op.results)):
                rules[op.name](TensorBuilder.before(op), op)

    def shape(self, value: Value) -> Shape:
        return self.true.get(value) or shape_of(value)

    def trimmed(self, b: TensorBuilder, value: Value) -> Value:
        return b.slice(value, [0] * value.shaped.rank, self.shape(value))

    def filled(self, b: TensorBuilder, value: Value, identity: float, axes: list[int]) -> Value:
        """`value` with `identity` beyond its true size along `axes`."""
        if all(isinstance(self.shape(value)[axis], int) for axis in axes):
            return value
        if pin := value.defined_by(PIN):  # the Cube's memories cannot be changed in place
            source = self.filled(b, pin["copy"], identity, axes)
            return b.insert(pin.clone({pin["copy"]: source})).result
        if (turned := value.defined_by("linalg.transpose")) and len(value.users) == 1:
            # The Cube transposes an operand as it loads it, if nothing stands between the two.
            before = [turned.attrs["permutation"][axis] for axis in axes]
            source = self.filled(TensorBuilder.before(turned), turned["src"], identity, before)
            turned.set_group("src", [source])
            return value
        buffer = self.whole.get(value)
        if buffer is not None and buffer.op and len(value.users) == 1:
            self._fill_if_short(TensorBuilder.after(buffer.op), buffer, identity, self.shape(value))
            return value
        if self.by_select and value.element.bits >= 16:
            return self._selected(b, value, identity, axes)
        return b.update(b.like(identity, value), self.trimmed(b, value), [0] * value.shaped.rank)

    def _selected(self, b: TensorBuilder, value: Value, identity: float, axes: list[int]) -> Value:
        true, whole = self.shape(value), shape_of(value)
        for axis in (axis % len(whole) for axis in axes if not isinstance(true[axis], int)):
            along = tuple(size if at == axis else 1 for at, size in enumerate(whole))
            positions = b.broadcast(b.reshape(b.arange(0, whole[axis]), along), whole)
            inside = b.apply("lt", positions, b.fill(b.index(true[axis], I32), whole))
            value = b.apply("select", inside, value, b.like(identity, value))
        return value

    @staticmethod
    def _fill_if_short(b: TensorBuilder, buffer: Value, identity: float, shape: Shape) -> None:
        value, tests = b.constant(identity, buffer.element), []
        for size, most in zip(shape, shape_of(buffer)):
            tests += [b.compare("slt", size, most)] if not isinstance(size, int) else []
        while tests[1:]:
            tests[:2] = [b.binary("arith.ori", *tests[:2])]
        short = b.branch(tests[0])
        short.attrs["hivm.unlikely_condition"] = UNIT
        with b.inside(short.body):
            b.op("linalg.fill", src=value, dst=buffer)

    def empty(self, b: TensorBuilder, op: Op) -> None:
        op.set_group("sizes", [])

    def to_tensor(self, b: TensorBuilder, op: Op) -> None:
        source, shape = op["src"], self.true[op.result]
        staging = source.defined_by("memref.alloc") if source.memref.memory is None else None
        at = TensorBuilder.before(staging) if staging else b
        buffer = at.alloc(largest(shape), source.element, None)
        corner = at.corner(buffer, shape)
        if staging:
            relocate(source, corner)
            self.whole[op.result] = buffer
        else:
            b.copy(source, corner)
        op.set_group("src", [buffer])
        op.attrs |= {"restrict": UNIT, "writable": UNIT}

    def store(self, b: TensorBuilder, op: Op) -> None:
        op.set_group("src", [self.trimmed(b, op["src"])])

    def reduce(self, b: TensorBuilder, op: Op) -> None:
        combiner = combiner_of(op.body) if op.regions else op.case("reduce_kind")
        identity = identity_of(combiner or "add", op["src"].element)
        op.set_group("src", [self.filled(b, op["src"], identity, list(op.attrs["dimensions"]))])

    def matmul(self, b: TensorBuilder, op: Op) -> None:
        left, right, *scales = op.group("src")
        sides = [self.filled(b, left, 0, [-1]), self.filled(b, right, 0, [-2])]
        # A stray scale could be NaN, which zeros do not cancel.
        op.set_group("src", [*sides, *(self.filled(b, scale, 0, [-1]) for scale in scales)])

    def sort(self, b: TensorBuilder, op: Op) -> None:
        """The sort is stable, so padding that ties with a key still comes after it."""
        element, descending = op["src"].element, op.attrs["descending"]
        last = identity_of("max" if descending else "min", element)
        last = math.nan if element.is_float and not descending else last
        op.set_group("src", [self.filled(b, op["src"], last, [op.attrs["sort_axis"]])])

    def flip(self, b: TensorBuilder, op: Op) -> None:
        """The true part is first moved to the far end, from where it lands at the start."""
        source, axis = op["src"], op.attrs["flip_axis"]
        offsets: list[Index] = [0] * source.shaped.rank
        offsets[axis] = shape_of(source)[axis] - self.shape(source)[axis]
        if offsets[axis] != 0:
            op.set_group("src", [b.update(b.like(0, source), self.trimmed(b, source), offsets)])

    def gather(self, b: TensorBuilder, op: Op) -> None:
        table, positions = op.group("src")
        axes = list(range(positions.shaped.rank))
        op.set_group("src", [table, self.filled(b, positions, 0, axes)])

    def _become(self, op: Op, value: Value) -> None:
        if op.result in self.true and value not in self.true:
            self.true[value] = self.true[op.result]
        op.replace_with(value)

    def extract_slice(self, b: TensorBuilder, op: Op) -> None:
        sizes, offsets = index_list(op, "sizes"), index_list(op, "offsets")
        steps, room = op.attrs["static_strides"], shape_of(op["src"])
        # Where the padding may come along, the slice stays static, which needs no copy.
        for axis, most in enumerate(largest(sizes)):
            if upper(offsets[axis]) + (most - 1) * steps[axis] < upper(room[axis]):
                sizes = (*sizes[:axis], most, *sizes[axis + 1 :])
        part = b.slice(op["src"], offsets, sizes, steps)
        if None in part.shaped.shape:
            part = b.update(b.empty(largest(sizes), part.element), part, [0] * len(sizes))
        self._become(op, part)

    def insert_slice(self, b: TensorBuilder, op: Op) -> None:
        op.set_group("src", [self.trimmed(b, op["src"])])

    def reshape(self, b: TensorBuilder, op: Op) -> None:
        old, new = self.shape(op["src"]), self.shape(op.result)
        inner = [[size for size in shape if size != 1] for shape in (old, new)]
        while inner[0] and inner[0][-1:] == inner[1][-1:]:  # these axes keep their padding
            inner = [sizes[:-1] for sizes in inner]
        if all(isinstance(size, int) for sizes in inner for size in sizes[1:]):
            self._become(op, b.reshape(op["src"], largest(new)))
            return
        # The padding would land between the elements, so they go through a flat buffer.
        flat = b.alloc((product(largest(old)),), op.result.element, "UB")
        b.write(self.trimmed(b, op["src"]), b.reinterpret(flat, 0, old, row_major(old)))
        whole = b.alloc(largest(new), op.result.element, "UB")
        b.copy(b.reinterpret(flat, 0, new, row_major(new)), b.corner(whole, new))
        self._become(op, b.to_tensor(whole))
