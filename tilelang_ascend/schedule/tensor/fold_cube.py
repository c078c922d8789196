"""Folds into the Cube's transfers what they can do on the way.

Transposes of operands go into the load of L0; a cast or ReLU of a product goes into fixpipe;
and a slice of a loaded batch becomes a load of the slice.

    %t = vtranspose %k; mmad %q, %t    =>    mmad %q, %k {b_transpose}
    %h = vcast %product; copy %h, %C   =>    copy %product, %C
"""

from __future__ import annotations

from ...ir import tile
from ...ir.attributes import UNIT
from ...ir.builders.hivm import HivmBuilder, is_zero, load_of
from ...ir.core import Op, Value
from ...ir.effects import ops_between
from ...ir.ops import COPY, MATMULS, PIN, RESHAPES, SCALES
from ...ir.shapes import index_list, placement_of, shape_of
from ...ir.simplify import incoming_values, simplify
from ...ir.types import BF16, F16, F32
from ..context import Context
from .convert_to_hivm import is_stable


def fold_cube(function: Op, context: Context) -> None:
    products = function.find(*MATMULS)
    for op in products:
        for side in "ab":
            value = _as_operand(op[side])
            while swap := value.defined_by("hivm.hir.vtranspose"):
                value = swap["src"]
                if op.attrs.pop(f"{side}_transpose", None) is None:
                    op.attrs[f"{side}_transpose"] = UNIT
            op.set_group(side, [value])
        for scale in filter(op.group, SCALES):
            op.set_group(scale, [_as_operand(op[scale])])
    in_l0c = accumulators(function) | {op.result for op in products}
    for op in function.find(COPY, *MATMULS) if products else ():
        for group in ("a", "b") if op.name in MATMULS else () if op.results else ("src",):
            _fold_epilogue(op, group, in_l0c)
    simplify(function)


def accumulators(function: Op) -> set[Value]:
    """The values that a product adds into, and what loops and branches make of them."""
    found = [op["dst"] for op in function.find(*MATMULS) if op.results]
    for value in found:
        owner = value.op or value.block.op
        more = [owner["copy"]] if owner.name == PIN else incoming_values(value)
        if owner.name == "scf.for" and not value.op:
            more.append(owner.results[owner.body.args.index(value) - 1])
        found += [other for other in more if other not in found]
    return set(found)


def _as_operand(value: Value) -> Value:
    """`value`, with any transpose outermost and any slicing of a batch done in GM."""
    op = value.op
    if op is None:
        return value
    b = HivmBuilder.before(op)
    if op.name == "hivm.hir.vtranspose":
        op.set_group("src", [_as_operand(op["src"])])
    elif op.name == PIN and op.case("memory_space") != "ub":
        op.set_group("copy", [_as_operand(op["copy"])])
        swap = op["copy"].defined_by("hivm.hir.vtranspose")
        if swap and op.case("memory_space") == "cbuf":
            op.replace_with(value := b.transpose(b.pin(swap["src"], "L1", op.attrs), (1, 0)))
    elif op.name in RESHAPES and (view := _view_in_gm(b, value, op)):
        return _as_operand(b.read(view))
    elif load_of(value) and len(op.group("src")) == 1 and shape_of(value) == shape_of(op["src"]):
        rows, columns = placement_of(op["src"]).strides
        if rows == 1 and columns != 1:
            return b.transpose(b.read(b.permuted(op["src"], (1, 0))), (1, 0))
    return value


def _view_in_gm(b: HivmBuilder, value: Value, at: Op) -> Value | None:
    op = value.op
    if op and load_of(value):
        return op["src"] if shape_of(value) == shape_of(op["src"]) and is_stable(op, at) else None
    if not op or op.name not in (*RESHAPES, "tensor.extract_slice", "hivm.hir.vtranspose"):
        return None
    view = _view_in_gm(b, op["src"], at)
    if view is None:
        return None
    if op.name == "hivm.hir.vtranspose":
        return b.permuted(view, op.attrs["permutation"])
    if op.name == "tensor.extract_slice":
        return b.subview(
            view, index_list(op, "offsets"), shape_of(value), op.attrs["static_strides"]
        )
    return b.with_unit_axes(view, shape_of(value))


def _fold_epilogue(user: Op, group: str, in_l0c: set[Value]) -> None:
    value, relu = user[group], False
    while op := value.defined_by("hivm.hir.vcast", "hivm.hir.vmax", "hivm.hir.vrelu"):
        if op.name == "hivm.hir.vcast":
            narrows = op["src"].element is F32 and value.element in (F16, BF16)
            if not narrows or op.case("round_mode", "rint") != "rint":
                return
        elif op.name == "hivm.hir.vmax" and not is_zero(op.group("src")[1]):
            return
        value, relu = op["src"], relu or op.name != "hivm.hir.vcast"
        last = op
    pinned = (pin := value.defined_by(PIN)) and pin.case("memory_space") == "cc"
    if value is user[group] or not (value in in_l0c or pinned) or tile.ATOMIC in user.attrs:
        return
    attrs = {tile.RELU: UNIT} if relu else {}
    if user.name in MATMULS:
        shape, element = shape_of(value), user[group].element
        user.set_group(
            group, [HivmBuilder.before(last).into_new(COPY, [value], shape, element, attrs)]
        )
    elif user["dst"].memref.memory in ("GM", "L1") and not any(
        op.name in MATMULS and op["dst"] is value for op in ops_between(last, user)
    ):
        user.set_group("src", [value])
        user.attrs |= attrs
