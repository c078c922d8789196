"""Builds HFusion: what the tracer and every front end end in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import numerics, tile
from ..attributes import UNIT, Enum
from ..core import Block, Op, Value
from ..dialects.arith import FLOAT_PREDICATES
from ..elementwise import COMPARISONS, ELEMENTWISE
from ..index import Index, Shape, product
from ..shapes import shape_of
from ..types import ADDRESS_SPACES, F32, I1, I4, I16, I32, I64, INDEX, Scalar, Tensor
from .base import Builder, static

_ROUNDINGS = {"rint": "math.roundeven", "round": "math.round", "floor": "math.floor"}
_ROUNDINGS |= {"ceil": "math.ceil", "trunc": "math.trunc"}


def identity_of(combiner: str, element: Scalar) -> int | float:
    if combiner in ("max", "min"):
        return numerics.extreme(element.numpy, combiner == "min")
    return {"mul": 1, "and": -1}.get(combiner, 0)


def lowest_of(element: Scalar) -> float:
    """The least float that is finite."""
    return -numerics.largest_float(element.numpy)


class TensorBuilder(Builder):
    """Operands of an elementwise op have one shape and type; the caller broadcasts and casts."""

    def empty(self, shape: Shape, element: Scalar, attrs: dict[str, Any] | None = None) -> Value:
        type_ = Tensor(static(shape), element)
        return self.op("tensor.empty", [type_], attrs, sizes=self.dynamic(shape)).result

    def into_new(
        self,
        name: str,
        sources: Sequence[Value],
        shape: Shape,
        element: Scalar,
        attrs: dict[str, Any] | None = None,
    ) -> Value:
        init = self.empty(shape, element)
        return self.op(name, [init.type], attrs, src=sources, dst=init).result

    def fill(self, scalar: Value, shape: Shape) -> Value:
        return self.into_new("linalg.fill", [scalar], shape, scalar.element)

    def like(self, number: int | float, model: Value) -> Value:
        """`number` with the shape and type of `model`."""
        scalar = self.constant(number, model.element)
        return self.fill(scalar, shape_of(model)) if model.is_tensor else scalar

    def apply(self, name: str, *operands: Value) -> Value:
        """An entry of the elementwise table, on tensors or on scalars."""
        entry, last = ELEMENTWISE[name], operands[-1]
        if not last.is_tensor:
            return self._on_scalars(name, operands)
        attrs, element = {}, last.element
        if name in COMPARISONS:
            op, element = "hfusion.compare", I1
            attrs["compare_fn"] = Enum("hfusion.compare_fn", f"v{name}")
        elif entry.hfusion:
            dialect, function = entry.hfusion.split(".")
            arity = "unary" if entry.arity == 1 else "binary"
            op = f"{dialect}.elemwise_{arity}"
            attrs["fun"] = Enum(f"{dialect}.{arity}_fn", function)
        else:
            op = "hfusion.select"
        return self.into_new(op, operands, shape_of(last), element, attrs)

    def with_number(self, name: str, operand: Value, number: int | float) -> Value:
        """`apply` with a constant as the second operand."""
        return self.apply(name, operand, self.like(number, operand))

    def _on_scalars(self, name: str, operands: Sequence[Value]) -> Value:
        first, element = operands[0], operands[-1].element
        if name == "select":
            return self.choose(*operands)
        if name == "not":
            return self.binary("arith.xori", first, self.like(-1, first))
        if name == "rec":
            return self.apply("div", self.like(1, first), first)
        if name == "relu":
            return self.apply("max", first, self.like(0, first))
        if name in COMPARISONS and not element.is_float:
            sign = "" if name in ("eq", "ne") else "u" if element is I1 else "s"
            return self.compare(sign + name, *operands)
        if name in COMPARISONS:
            attrs = {"predicate": FLOAT_PREDICATES.index("une" if name == "ne" else f"o{name}")}
            return self.op("arith.cmpf", [I1], attrs, left=first, right=operands[1]).result
        op = ELEMENTWISE[name].on_floats if element.is_float else ELEMENTWISE[name].on_integers
        assert op, f"{name} does not take {element}"
        return self.binary(op, *operands) if operands[1:] else self.convert(op, first, element)

    def cast(self, value: Value, to: Scalar, mode: str = "", unsigned: bool = False) -> Value:
        """Convert as NumPy does unless `mode` says how to round; `unsigned` is of the source."""
        source = value.element
        if source is to:
            return value
        unpacked = value.defined_by("hfusion.cast")
        if unpacked and unpacked["src"].element is I4 and not unsigned and to is not I1:
            return self.cast(unpacked["src"], to)  # every type holds four bits exactly
        if to is I1:
            return self.apply("ne", value, self.like(0, value))
        if not source.is_float and not to.is_float:
            mode = "truncwithoverflow" if to.bits < source.bits else "rint"
        mode = mode or ("rint" if to.is_float else "trunc")
        if source.is_float and to.is_float and source.bits == to.bits:
            return self.cast(self.cast(value, F32), to, mode)
        if not value.is_tensor:
            return self._cast_scalar(value, to, mode, unsigned or source is I1)
        attrs = {"round_mode": Enum("hfusion.round_mode", mode)}
        if unsigned or source is I1:
            attrs["cast"] = Enum("hfusion.type_fn", "cast_unsigned")
        return self.into_new("hfusion.cast", [value], shape_of(value), to, attrs)

    def _cast_scalar(self, value: Value, to: Scalar, mode: str, unsigned: bool) -> Value:
        source = value.element
        if INDEX in (source, to):
            other = to if source is INDEX else source
            if other.is_float or unsigned:
                return self.cast(self.cast(value, I64, mode, unsigned), to, mode)
            return self.convert("arith.index_cast", value, to)
        if to.is_float and mode != "rint":  # only the Vector unit has directed rounding
            return self.extract(self.cast(self.fill(value, (1,)), to, mode, unsigned), [0])
        if source.is_float and to.is_float:
            name = "extf" if to.bits > source.bits else "truncf"
        elif source.is_float:
            name, value = "fptosi", value if mode == "trunc" else self.round(value, mode)
        elif to.is_float:
            name = "uitofp" if unsigned else "sitofp"
        else:
            name = "trunci" if to.bits < source.bits else "extui" if unsigned else "extsi"
        return self.convert(f"arith.{name}", value, to)

    def round(self, value: Value, mode: str) -> Value:
        """Round floats to whole numbers of the same type."""
        if not value.is_tensor:
            return self.convert(_ROUNDINGS[mode], value, value.type)
        attrs = {"round_mode": Enum("hfusion.round_mode", mode)}
        return self.into_new("hfusion.cast", [value], shape_of(value), value.element, attrs)

    def reshape(self, value: Value, shape: Shape) -> Value:
        old = shape_of(value)
        if old == shape:
            return value
        if (groups := _groups(old, shape)) is not None:
            type_, attrs = Tensor(static(shape), value.element), {"reassociation": groups}
            return self.op("tensor.collapse_shape", [type_], attrs, src=value).result
        if (groups := _groups(shape, old)) is not None:
            type_, attrs = Tensor(static(shape), value.element), {"reassociation": groups}
            lists: dict[str, Sequence[Index]] = {"output_shape": shape}
            return self.mixed_op("tensor.expand_shape", type_, lists, attrs, src=value)
        core = tuple(size for size in old if size != 1)
        same = core == tuple(size for size in shape if size != 1)
        return self.reshape(self.reshape(value, core if same else (product(old),)), shape)

    def broadcast(self, value: Value, shape: Shape) -> Value:
        """NumPy's broadcasting; a scalar is spread over the whole shape."""
        if not value.is_tensor:
            return self.fill(value, shape)
        old = (1,) * (len(shape) - value.shaped.rank) + shape_of(value)
        added = tuple(axis for axis, size in enumerate(old) if size != shape[axis])
        if not added:
            return self.reshape(value, shape)
        core = self.reshape(value, tuple(s for axis, s in enumerate(shape) if axis not in added))
        attrs = {"dimensions": added}
        return self.into_new("linalg.broadcast", [core], shape, value.element, attrs)

    def transpose(self, value: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return value
        shape = tuple(shape_of(value)[axis] for axis in order)
        attrs = {"permutation": tuple(order)}
        return self.into_new("linalg.transpose", [value], shape, value.element, attrs)

    def reduce(self, value: Value, combiner: str, axes: Sequence[int]) -> Value:
        """Combine along `axes`, which the result drops."""
        element = value.element
        shape = tuple(size for axis, size in enumerate(shape_of(value)) if axis not in axes)
        init = self.fill(self.constant(identity_of(combiner, element), element), shape)
        body = Block([element, element])
        with self.inside(body):
            self.op("linalg.yield", values=self.apply(combiner, *body.args))
        attrs = {"dimensions": tuple(sorted(axes))}
        return self.op("linalg.reduce", [init.type], attrs, [[body]], src=value, dst=init).result

    def reduce_with_index(self, value: Value, kind: str, axis: int) -> list[Value]:
        """The `max` or `min` along `axis`, and the first position that has it."""
        shape = shape_of(value)[:axis] + shape_of(value)[axis + 1 :]
        inits = [self.empty(shape, value.element), self.empty(shape, I32)]
        attrs = {"reduce_kind": Enum("hfusion.reduce_with_index_kind", kind)}
        more = {"dimensions": (axis,), "tie_break_left": True, "unsigned_src": False}
        types = [init.type for init in inits]
        return self.op(
            "hfusion.reduce_with_index", types, attrs | more, src=value, dst=inits
        ).results

    def cumsum(self, value: Value, axis: int) -> Value:
        return self.scan("hfusion.cumsum", value, axis)

    def scan(self, name: str, value: Value, axis: int) -> Value:
        attrs = {"cum_dims": (axis,), "reverse": False}
        return self.op(name, [value.type], attrs, src=value).result

    def swap_axes(self, value: Value, first: int, second: int) -> Value:
        order = list(range(value.shaped.rank))
        order[first], order[second] = order[second], order[first]
        return self.transpose(value, order)

    def sort(self, value: Value, axis: int, descending: bool, indices: bool = False) -> list[Value]:
        """The sorted values and, if asked, where each was. Stable, and NaN is the largest."""
        rows, last = self.swap_axes(self._as_numbers(value), axis, -1), value.shaped.rank - 1
        types = [rows.type, Tensor(rows.shaped.shape, I32)][: 1 + indices]
        attrs = {"descending": descending, "sort_axis": last}  # the vendor sorts no other axis
        ordered, *positions = self.op("hfusion.sort", types, attrs, src=rows).results
        return [
            self.swap_axes(x, axis, -1) for x in (self.cast(ordered, value.element), *positions)
        ]

    def gather(self, value: Value, positions: Value, axis: int, checked: bool = False) -> Value:
        """`take_along_axis`. A stray position gives anything, or a fault if `checked`."""
        table = self._as_numbers(value)
        attrs = {"axis": axis % value.shaped.rank, **({tile.CHECKED: UNIT} if checked else {})}
        sources, shape = [table, positions], shape_of(positions)
        taken = self.into_new("hfusion.gather", sources, shape, table.element, attrs)
        return self.cast(taken, value.element)

    def flip(self, value: Value, axis: int) -> Value:
        source, attrs = self._as_numbers(value), {"flip_axis": axis % value.shaped.rank}
        flipped = self.op("hfusion.flip", [source.type], attrs, src=source).result
        return self.cast(flipped, value.element)

    def _as_numbers(self, value: Value) -> Value:
        """A mask has a bit for each element, and these ops move whole bytes."""
        return self.cast(value, I16) if value.element is I1 else value

    def arange(self, start: Index, size: Index, step: Index = 1) -> Value:
        init = self.empty((size,), I32)
        offset, strides = self.index(start), self.index(step)
        return self.op(
            "hfusion.arange", [init.type], offset=offset, strides=strides, dst=init
        ).result

    def matmul(self, a: Value, b: Value) -> Value:
        """`[m, k] @ [k, n]`, or with one batch axis in front of both."""
        element = F32 if a.element.is_float else I32
        init = self.fill(self.constant(0, element), (*shape_of(a)[:-1], shape_of(b)[-1]))
        name = "linalg.matmul" if a.shaped.rank == 2 else "linalg.batch_matmul"
        return self.op(name, [init.type], src=[a, b], dst=init).result

    def scaled_matmul(self, a: Value, b: Value, a_scale: Value, b_scale: Value) -> Value:
        """`[m, k] @ [k, n]`, with scales `[m, k / 32]` and `[k / 32, n]`. In HFusion's op, both
        scales run along k."""
        init = self.fill(self.constant(0, F32), (shape_of(a)[0], shape_of(b)[1]))
        sources = [a, b, a_scale, self.transpose(b_scale, (1, 0))]
        return self.op("hfusion.matmul_mx", [init.type], src=sources, dst=init).result

    def slice(
        self,
        value: Value,
        offsets: Sequence[Index],
        sizes: Sequence[Index],
        steps: Sequence[int] | None = None,
    ) -> Value:
        steps = steps or (1,) * len(sizes)
        if not any(offsets) and tuple(sizes) == shape_of(value) and {*steps} <= {1}:
            return value
        lists = {"offsets": offsets, "sizes": sizes, "strides": steps}
        type_ = Tensor(static(sizes), value.element)
        return self.mixed_op("tensor.extract_slice", type_, lists, src=value)

    def update(
        self, whole: Value, part: Value, offsets: Sequence[Index], steps: Sequence[int] = ()
    ) -> Value:
        """`whole` with `part`, of the same rank, written at `offsets`."""
        sizes = shape_of(part)
        lists = {"offsets": offsets, "sizes": sizes, "strides": steps or (1,) * len(sizes)}
        return self.mixed_op("tensor.insert_slice", whole.type, lists, src=part, dst=whole)

    def extract(self, value: Value, indices: Sequence[Index]) -> Value:
        at = self.indices(indices)
        return self.op("tensor.extract", [value.element], src=value, indices=at).result

    def read(self, view: Value) -> Value:
        """What a memref holds now, as a tensor."""
        if view.memref.memory is None:  # an argument: Triton-Ascend's form of a load
            staging = self.alloc(shape_of(view), view.element, None)
            self.copy(view, staging)
            view = staging
        return self.to_tensor(view)

    def write(self, value: Value, view: Value, atomic: str = "") -> Op:
        if atomic:
            attrs = {"atomic_kind": Enum("hfusion.atomic_kind", atomic)}
            return self.op("hfusion.store", (), attrs, src=value, dst=view)
        name = "bufferization.materialize_in_destination"
        return self.op(name, (), {"writable": UNIT}, src=value, dst=view)

    def pin(self, value: Value, memory: str, attrs: dict[str, Any] | None = None) -> Value:
        space = {"memory_space": Enum("hivm.address_space", ADDRESS_SPACES[memory])}
        name = "bufferization.alloc_tensor"
        return self.op(name, [value.type], space | (attrs or {}), copy=value).result


def _groups(fine: Shape, coarse: Shape) -> list[list[int]] | None:
    """Runs of axes of `fine` whose products are the sizes of `coarse`, if there are such."""
    if len(fine) <= len(coarse):
        return None
    groups: list[list[int]] = []
    axis = 0
    for size in coarse:
        group: list[int] = []
        while axis < len(fine) and not (group and product(fine[a] for a in group) == size):
            group.append(axis)
            axis += 1
        if not group or product(fine[a] for a in group) != size:
            return None
        groups.append(group)
    if any(size != 1 for size in fine[axis:]):
        return None
    if groups:
        groups[-1] += range(axis, len(fine))
    return groups
