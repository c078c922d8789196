"""Runs a Vector op that the library has no routine for on the scalar unit, an element at a time.

vadd %a, %b -> %c : i64    =>    for %i { store (load %a[%i]) + (load %b[%i]), %c[%i] }
"""

from __future__ import annotations

from collections.abc import Sequence

from ...errors import CompileError
from ...ir import tile
from ...ir.builders.hfusion import TensorBuilder, identity_of
from ...ir.core import Op, Value
from ...ir.elementwise import of_hivm
from ...ir.index import Index, Shape, expr_of, maximum, minimum
from ...ir.ops import COPY
from ...ir.shapes import shape_of
from ...ir.types import I1, I32
from .scalar_sort import merge_sort

COMBINERS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "any": "or", "all": "and"}
COMBINERS |= {"andi": "and", "ori": "or", "xori": "xor"}


def open_loops(b: TensorBuilder, shape: Shape, axes: Sequence[int]) -> list[Index]:
    """Nest a loop for each of `axes`, and leave `b` in the innermost. Gives the position."""
    at: list[Index] = [0] * len(shape)
    for axis in axes:
        if shape[axis] != 1:
            body = b.loop(0, shape[axis]).body
            b.block, b.next_op, at[axis] = body, body.terminator, expr_of(body.args[0])
    return at


def to_scalar_loops(op: Op, masks: bool = False) -> None:
    """`masks` says whether the scalar unit can load and store their bits."""
    if not masks and any(value.is_memref and value.element is I1 for value in op.operands):
        raise CompileError(f"Huawei's library has no routine for `{op.name}` on this mask", op.loc)
    b = TensorBuilder.before(op)
    if op.name == "hivm.hir.vreduce":
        _reduce(b, op)
    elif op.name in ("hivm.hir.vcumsum", "hivm.hir.vcumprod"):
        _scan(b, op)
    elif op.name == "hivm.hir.vsort":
        shape = shape_of(op["src"])
        axis = op.attrs["sort_axis"] % len(shape)
        merge_sort(b, op, axis, open_loops(b, shape, [a for a in range(len(shape)) if a != axis]))
    elif tile.custom_op(op) is tile.HISTOGRAM:
        _histogram(b, op)
    else:
        shape = shape_of(op["dst"])
        at = open_loops(b, shape, range(len(shape)))
        b.store(_element(b, op, at), op["dst"], at)
    op.erase()


def _load(b: TensorBuilder, source: Value, at: Sequence[Index]) -> Value:
    if not source.is_memref:
        return source
    return b.load(source, [0 if size == 1 else i for size, i in zip(shape_of(source), at)])


def _element(b: TensorBuilder, op: Op, at: list[Index]) -> Value:
    if entry := of_hivm(op):
        name = "absi" if entry.name == "abs" and not op["src"].element.is_float else entry.name
        if order := op.attrs.get("transpose"):
            at = [at[order.index(axis)] for axis in range(len(at))]
        return b.apply(name, *(_load(b, source, at) for source in op.group("src")))
    if op.name == "hivm.hir.varange":
        offset = sum(map(expr_of, op.group("offset")))
        total = offset + sum(i * expr_of(step) for i, step in zip(at, op.group("strides")))
        return b.cast(b.index(total), op["dst"].element)
    source, at = op["src"], list(at)
    if op.name == "hivm.hir.vflip":
        axis = op.attrs["flip_axis"]
        at[axis] = shape_of(source)[axis] - 1 - at[axis]
    elif op.name == "hivm.hir.vgather":
        axis, position = op.attrs.get("gather_axis", -1), expr_of(_load(b, op["indices"], at))
        at[axis] = maximum(
            minimum(position, shape_of(source)[axis] - 1), 0
        )  # masked ones may stray
    elif op.name == "hivm.hir.vtranspose":
        at = [at[op.attrs["permutation"].index(axis)] for axis in range(len(at))]
    elif op.name == "hivm.hir.vcast":
        return _cast(b, op, _load(b, source, at))
    elif op.name not in ("hivm.hir.vbrc", COPY):
        name = op.attrs.get("name", op.name)
        raise CompileError(f"this route has neither a routine nor a loop for `{name}`", op.loc)
    return _load(b, source, at)


def _cast(b: TensorBuilder, op: Op, value: Value) -> Value:
    to, mode = op["dst"].element, op.case("round_mode", "rint")
    if value.element is to:
        return b.round(value, mode) if to.is_float else value
    if to.is_float and mode != "rint":
        raise CompileError(f"the scalar unit cannot round by `{mode}`", op.loc)
    return b.cast(value, to, mode, op.case("cast") == "cast_unsigned")


def _histogram(b: TensorBuilder, op: Op) -> None:
    counts, shape = op["dst"], shape_of(op["src"])
    (bins,), clearing = shape_of(counts), TensorBuilder.before(op)
    zero = clearing.constant(0, counts.element)
    clearing.store(zero, counts, open_loops(clearing, (bins,), [0]))
    number = expr_of(b.load(op["src"], open_loops(b, shape, range(len(shape)))))
    inside = b.apply("and", b.compare("sge", number, 0), b.compare("slt", number, bins))
    with b.inside(b.branch(inside).body):
        b.store(
            b.apply("add", b.load(counts, [number]), b.constant(1, zero.element)), counts, [number]
        )


def _along(b: TensorBuilder, op: Op, axis: int, inits: list[Value]) -> tuple[Op, list[Index]]:
    """A loop over `axis` that carries `inits`, within loops over the other axes."""
    shape = shape_of(op["src"])
    at = open_loops(b, shape, [other for other in range(len(shape)) if other != axis])
    loop = b.loop(0, shape[axis], 1, inits)
    at[axis] = expr_of(loop.body.args[0])
    return loop, at


def _scan(b: TensorBuilder, op: Op) -> None:
    (axis,), element = op.attrs["cum_dims"], op["src"].element
    name = "add" if op.name == "hivm.hir.vcumsum" else "mul"
    loop, at = _along(b, op, axis, [b.constant(identity_of(name, element), element)])
    if op.attrs.get("reverse"):
        at[axis] = shape_of(op["src"])[axis] - 1 - at[axis]
    with b.inside(loop.body):
        total = b.apply(name, loop.body.args[1], b.load(op["src"], at))
        b.store(total, op["dst"], at)
    loop.body.terminator.set_group("values", [total])


def _reduce(b: TensorBuilder, op: Op) -> None:
    (axis,), element, kind = op.attrs["reduce_dims"], op["src"].element, op.case("arith")
    name, outputs = COMBINERS[kind.partition("_")[0]], op.group("dst")
    inits = [b.constant(identity_of(name, element), element), b.constant(0, I32)]
    loop, at = _along(b, op, axis, inits[: len(outputs)])
    with b.inside(loop.body):
        value, so_far = b.load(op["src"], at), loop.body.args[1]
        found = [b.apply(name, so_far, value)]
        if outputs[1:]:
            last = kind.endswith("right") or op.attrs.get("tie_break_left") is False
            better = b.apply({"max": "g", "min": "l"}[name] + "te"[last], value, so_far)
            if element.is_float:  # the first NaN wins, as in NumPy
                is_new = b.apply("and", b.apply("ne", value, value), b.apply("eq", so_far, so_far))
                better = b.apply("or", better, is_new)
            found.append(b.choose(better, b.index(at[axis], I32), loop.body.args[2]))
    loop.body.terminator.set_group("values", found)
    at[axis] = 0
    for result, output in zip(loop.results, outputs):
        b.store(result, output, at)
