"""The named ops of Linalg and HFusion, on tensors or on memrefs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...diagnostics import warn
from ...errors import CompileError
from ...ir import tile
from ...ir.attributes import Enum
from ...ir.builders.decompose import bitcast, cast
from ...ir.core import Op, Value
from ...ir.dialects.linalg import CONTRACTIONS, ELEMENTWISE_OPS, WINDOWED
from ...ir.implicit import implicit_body, window_maps
from ...ir.index import Index
from ...ir.shapes import shape_of
from ...ir.types import F32, I1, I32, I64
from ...target.accuracy import HF32
from .arithmetic import compute, function_named
from .gathers import gather
from .iteration import Field, Space, whole
from .reductions import position_of, with_initial
from .structured import Nest, run_nest
from .translator import Translator, agree, rule, tile_element


def _inputs(t: Translator, op: Op) -> list[Value]:
    return [t.read(value) for value in t.all(op.group("src"))]


def _is_unsigned(op: Op) -> bool:
    return op.case("cast") == "cast_unsigned"


def _converted(t: Translator, op: Op, sources: Sequence[Value]) -> list[Value]:
    """Named ops convert their inputs to the output's type, and spread those of no dimensions."""
    to, shape = tile_element(op["dst"].type), shape_of(t[op["dst"]])
    values = [cast(t.b, value, to, _is_unsigned(op)) for value in sources]
    return [x if x.is_tensor and x.shaped.rank else t.b.broadcast(x, shape) for x in values]


@rule("linalg.elemwise_unary", "linalg.elemwise_binary")
@rule("hfusion.elemwise_unary", "hfusion.elemwise_binary")
@rule(*ELEMENTWISE_OPS)
def _elementwise(t: Translator, op: Op) -> list[Value]:
    default = "exp" if op.name.endswith("unary") else "add"
    spelling = op.case("fun", default) if "elemwise" in op.name else op.name.partition(".")[2]
    values = _converted(t, op, _inputs(t, op))
    return t.deliver(op, [compute(t.b, function_named(spelling), *values)])


@rule("hfusion.compare")
def _compare(t: Translator, op: Op) -> list[Value]:
    name = function_named(op.case("compare_fn", "veq")[1:])
    return t.deliver(op, [compute(t.b, name, *_inputs(t, op))])


@rule("hfusion.select", "linalg.select")
def _select(t: Translator, op: Op) -> list[Value]:
    condition, *sides = _inputs(t, op)
    result = compute(t.b, "select", t.b.cast(condition, I1), *_converted(t, op, sides))
    return t.deliver(op, [result])


@rule("hfusion.cast")
def _cast(t: Translator, op: Op) -> list[Value]:
    (value,), to = _inputs(t, op), tile_element(op["dst"].type)
    mode = op.case("round_mode", "rint")
    if to is I1 or not value.is_tensor:
        return t.deliver(op, [t.b.broadcast(t.b.cast(value, to), shape_of(t[op["dst"]]))])
    attrs = {"round_mode": Enum("hfusion.round_mode", mode)}
    if _is_unsigned(op) or value.element is I1:
        attrs["cast"] = Enum("hfusion.type_fn", "cast_unsigned")
    return t.deliver(op, [t.b.into_new(op.name, [value], shape_of(value), to, attrs)])


@rule("hfusion.bitcast")
def _bitcast(t: Translator, op: Op) -> list[Value]:
    return t.deliver(op, [bitcast(t.b, _inputs(t, op)[0], tile_element(op["dst"].type))])


@rule("hfusion.isnan", "hfusion.isinf", "hfusion.isfinite", "hfusion.hypot")
def _function(t: Translator, op: Op) -> Value:
    return compute(t.b, op.name.partition(".")[2], *t.all(op.operands))


@rule("linalg.fill")
def _fill(t: Translator, op: Op) -> list[Value] | None:
    if op["dst"].is_memref and not t.is_whole:
        return None  # conversion takes this for the padding of a load
    return t.deliver(op, _converted(t, op, _inputs(t, op)))


@rule("linalg.copy", "hfusion.load", "hfusion.store")
def _copy(t: Translator, op: Op) -> list[Value]:
    source, target = t[op["src"]], t[op["dst"]]
    atomic = op.case("atomic_kind", "none")
    if atomic != "none":
        if not target.is_memref:
            raise CompileError("an atomic store needs a memref to write")
        t.write(t.read(source), target, atomic)
        return []
    return t.deliver(op, _converted(t, op, [t.read(source)]))


@rule("linalg.broadcast")
def _broadcast(t: Translator, op: Op) -> list[Value]:
    space, source = Space(t.b, shape_of(t[op["dst"]])), _inputs(t, op)[0]
    every = range(len(space.sizes))
    axes = tuple(axis for axis in every if axis not in op.attrs["dimensions"])
    _require_shape(t, source, space.shape(axes))
    return t.deliver(op, [space.over(Field(source, axes), every)])


def _require_shape(t: Translator, value: Value, shape: Sequence[Index]) -> None:
    if not agree(t.b, shape_of(value), shape):
        wanted = "x".join(str(size) if isinstance(size, int) else "?" for size in shape)
        raise CompileError(f"an operand is {value.type} where the others need it to be {wanted}")


@rule("linalg.transpose")
def _transpose(t: Translator, op: Op) -> list[Value]:
    order = op.attrs["permutation"]
    if sorted(order) != list(range(op["src"].shaped.rank)):
        raise CompileError(f"{list(order)} is not an order of the dimensions of {op['src'].type}")
    return t.deliver(op, [t.b.transpose(_inputs(t, op)[0], order)])


@rule(*CONTRACTIONS)
def _contraction(t: Translator, op: Op) -> list[Value]:
    terms: list[Any] = CONTRACTIONS[op.name].replace("->", ",").split(",")
    terms = [map_.results for map_ in op.attrs.get("indexing_maps", ())] or terms
    letters = list(dict.fromkeys(letter for term in terms for letter in term))
    values = [*_inputs(t, op), t.read(t[op["dst"]])]
    sizes = {k: size for term, x in zip(terms, values) for k, size in zip(term, shape_of(x))}
    space, to = Space(t.b, tuple(sizes[letter] for letter in letters)), values[2].element
    if op.attrs.get("input_precision") == "hf32" and values[0].element is F32:
        warn(HF32, op.loc)
    if _is_unsigned(op):
        values[:2] = [cast(t.b, value, to, unsigned=True) for value in values[:2]]
    left, right, initial = (Field(x, tuple(map(letters.index, k))) for x, k in zip(values, terms))
    for field in (left, right, initial):
        _require_shape(t, field.value, space.shape(field.axes))
    summed = [axis for axis in range(len(letters)) if axis not in initial.axes]
    total = with_initial(space, space.contract(left, right, summed, to), initial, "add")
    return t.deliver(op, [space.over(total, initial.axes)])


@rule(*WINDOWED)
def _windowed(t: Translator, op: Op) -> list[Value]:
    nest = Nest(t.all(op.group("src")), t.all(op.group("dst")), window_maps(op), implicit_body(op))
    return t.deliver(op, run_nest(t, nest))


@rule("linalg.softmax")
def _softmax(t: Translator, op: Op) -> list[Value]:
    x, along = whole(_inputs(t, op)[0]), [op.attrs["dimension"]]
    space = Space(t.b, shape_of(x.value))
    e = space.compute("exp", space.compute("sub", x, space.reduce(x, "max", along)))
    return t.deliver(op, [space.compute("div", e, space.reduce(e, "add", along)).value])


@rule("hfusion.reduce_with_index")
def _reduce_with_index(t: Translator, op: Op) -> list[Value]:
    values, *given = _inputs(t, op)
    kind, (axis,) = op.case("reduce_kind"), op.attrs["dimensions"]
    if kind not in ("max", "min") or op.attrs.get("unsigned_src"):
        raise CompileError("hfusion.reduce_with_index on unsigned numbers is not supported")
    return t.deliver(
        op,
        best_with_index(
            t, values, given, kind, axis, op.attrs.get("tie_break_left", True), op.group("dst")[1]
        ),
    )


def best_with_index(
    t: Translator,
    values: Value,
    given: Sequence[Value],
    kind: str,
    axis: int,
    first: bool,
    like: Value,
) -> list[Value]:
    """The `kind` ("max" or "min") of `values` and its index, which is `given` or the position."""
    if first and not given:
        best, index = t.b.reduce_with_index(values, kind, axis)
    else:
        space, field = Space(t.b, shape_of(values)), whole(values)
        found = space.reduce(field, kind, [axis])
        positions = whole(given[0]) if given else space.position(axis, I32)
        best, index = found.value, position_of(space, field, found, positions, [axis], first).value
    return [best, t.b.cast(index, tile_element(like.type))]


def scan(t: Translator, op: Op, name: str) -> Value:
    source = _inputs(t, op)[0]
    for axis in op.attrs["cum_dims"]:
        attrs = {
            "cum_dims": (range(source.shaped.rank)[axis],),
            "reverse": op.attrs.get("reverse", False),
        }
        source = t.b.op(name, [source.type], attrs, src=source).result
    return source


@rule("hfusion.cumsum", "hfusion.cumprod")
def _scan(t: Translator, op: Op) -> Value:
    return scan(t, op, op.name)


@rule("hfusion.arange", "hivm.hir.varange")
def _arange(t: Translator, op: Op) -> list[Value]:
    space, start = Space(t.b, shape_of(t[op["dst"]])), sum(t.indices(op.group("offset")))
    fields = [
        Field(t.b.arange(0 if axis else start, size, step), (axis,))
        for axis, (size, step) in enumerate(
            zip(space.sizes, t.indices(op.group("strides")), strict=True)
        )
    ]
    total = fields[0]
    for field in fields[1:]:
        total = space.compute("add", total, field)
    return t.deliver(op, [t.b.cast(total.value, tile_element(op["dst"].type))])


def take_along(t: Translator, source: Value, index: Value, axis: int) -> Value:
    if not t.is_whole:
        return t.b.gather(source, index, axis)
    space, every = Space(t.b, shape_of(index)), range(index.shaped.rank)
    at = [whole(index) if a == every[axis] else space.position(a, I64) for a in every]
    return space.over(gather(space, source, at), every)


@rule("hfusion.gather")
def _gather(t: Translator, op: Op) -> list[Value]:
    source, index = _inputs(t, op)
    return t.deliver(op, [take_along(t, source, index, op.attrs["axis"])])


def flipped(t: Translator, source: Value, axis: int) -> Value:
    if not t.is_whole:
        return t.b.flip(source, axis)
    # As a gather, which the auto-scheduler knows how to tile.
    space, every = Space(t.b, shape_of(source)), range(source.shaped.rank)
    backwards = Field(t.b.arange(space.sizes[axis] - 1, space.sizes[axis], -1), (every[axis],))
    at = [backwards if a == every[axis] else space.position(a, I32) for a in every]
    return space.over(gather(space, source, at), every)


@rule("hfusion.flip")
def _flip(t: Translator, op: Op) -> Value:
    return flipped(t, t[op["src"]], op.attrs.get("flip_axis", -1))


@rule("hfusion.sort")
def _sort(t: Translator, op: Op) -> list[Value]:
    axis, descending = op.attrs["sort_axis"], op.attrs["descending"]
    return t.b.sort(t[op["src"]], axis, descending, indices=len(op.results) > 1)


@rule("hfusion.interleave")
def _interleave(t: Translator, op: Op) -> Value:
    return interleaved(t, t.all(op.operands))


def interleaved(t: Translator, parts: Sequence[Value]) -> Value:
    *outer, last = shape_of(parts[0])
    result = t.b.empty((*outer, last * len(parts)), parts[0].element)
    for at, part in enumerate(parts):
        result = t.b.update(result, part, [*[0] * len(outer), at], [*[1] * len(outer), len(parts)])
    return result


@rule("hfusion.deinterleave")
def _deinterleave(t: Translator, op: Op) -> list[Value]:
    source, channel = t[op["src"]], op.attrs["channelIndex"]
    *outer, last = shape_of(source)
    return [
        t.b.slice(source, [*[0] * len(outer), at], [*outer, last // 2], [*[1] * len(outer), 2])
        for at in ((0, 1) if channel < 0 else (channel,))
    ]


@rule("hfusion.print", "hfusion.assert", "hfusion.histogram", "hfusion.atomic_cas")
@rule("annotation.mark")
def _as_it_is(t: Translator, op: Op) -> list[Value] | None:
    ours = any(name in tile.ATTRIBUTES for name in op.attrs if name != tile.CORE)
    return None if ours or op.name != "annotation.mark" else []  # the vendor's marks are hints
