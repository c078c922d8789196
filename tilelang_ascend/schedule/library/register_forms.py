"""Respells our register code in the only forms that the 950's compiler lowers rightly.

It ignores a transfer's permutation map, needs an accumulator for a reduction, and takes a cast's
saturation from an attribute.

    transfer_read %x[%i, 0] {broadcast}    =>    broadcast (transfer_read %x[%i, 0] : vector<1>)
"""

from __future__ import annotations

from ...errors import CompileError
from ...ir import abi
from ...ir.attributes import UNIT, Enum
from ...ir.builders.base import Builder
from ...ir.builders.hfusion import identity_of
from ...ir.core import Op, Value
from ...ir.shapes import placement_of, shape_of
from ...ir.simplify import simplify
from ...ir.types import I1, Scalar, Vector
from ..context import Context
from .scalar_loops import to_scalar_loops

_MAP = "permutation_map"
_REINTERPRET = "builtin.unrealized_conversion_cast"
_ROUNDINGS = {f"math.{mode}": mode for mode in ("round", "floor", "ceil", "trunc")}
_ROUNDINGS["math.roundeven"] = "rint"
_CASTS = [
    f"arith.{name}"
    for name in ("extf", "truncf", "extsi", "extui", "trunci", "sitofp", "uitofp", "fptosi")
]


def reduce_by_scalars(function: Op, context: Context) -> None:
    """Before `vectorize`. Across a register's lanes there are only sums and extremes."""
    for op in function.find("hivm.hir.vreduce") if context.chip.registers else ():
        if op.case("arith").partition("_")[0] not in ("sum", "max", "min"):
            to_scalar_loops(op)


def register_forms(function: Op, context: Context) -> None:
    callees = {callee.attrs["sym_name"]: callee for callee in context.extra}
    for call in function.find("func.call"):
        callee = callees[call.attrs["callee"].name]
        for read in callee.find("vector.transfer_read"):
            if _MAP in read.attrs and read.attrs[_MAP].results == (0,):
                _broadcast_one_element(read)
        for parameter, given in zip(callee.body.args, call.operands):
            if any(_MAP in user.attrs for user in parameter.users):
                _drop_unit_axes(call, parameter, given)
        abi.update_signature(callee)
        for op in callee.find("vector.reduction"):
            _reduce_from_identity(op)
        for op in callee.find(*_CASTS, *_ROUNDINGS):
            _state_modes(op)
    simplify(function)


def _one(element: Scalar) -> Vector:
    return Vector((1,), element)


def _broadcast_one_element(read: Op) -> None:
    b, wide = Builder.after(read), read.result.type
    users, read.result.type = list(read.result.users), _one(read.result.element)
    del read.attrs[_MAP]
    spread = b.convert("vector.broadcast", read.result, wide)
    for user in users:
        user.replace_operand(read.result, spread)


def _drop_unit_axes(call: Op, parameter: Value, given: Value) -> None:
    """A column is passed as the row that it is in memory."""
    shape, place = shape_of(given), placement_of(given)
    rank = max(axis for axis, size in enumerate(shape) if size != 1 or not axis) + 1
    row = Builder.before(call).reinterpret(given, place.offset, shape[:rank], place.strides[:rank])
    call.replace_operand(given, row)
    parameter.type = row.type
    for user in list(parameter.users):
        along = user.attrs.pop(_MAP).results if _MAP in user.attrs else (("d", rank - 1),)
        if along != (("d", rank - 1),) or place.strides[rank - 1] != 1:
            raise CompileError("the 950's compiler loads a register only from one row", user.loc)
        user.set_group("indices", user.group("indices")[:rank])


def _reduce_from_identity(op: Op) -> None:
    """Its result stays in a register's first lane."""
    b, element = Builder.before(op), op.result.element
    kind = op.case("kind")
    identity = b.constant(identity_of(kind[:3] if kind[0] == "m" else kind, element), element)
    start = b.convert("vector.broadcast", identity, _one(element))
    op.set_group("acc", [b.convert(_REINTERPRET, start, element)])
    op.attrs["withoutInitMergeOp"] = UNIT
    users = list(op.result.users)
    first = Builder.after(op).convert(_REINTERPRET, op.result, _one(element))
    for user in users:
        user.replace_operand(op.result, first)


def _state_modes(op: Op) -> None:
    if not isinstance(op.result.type, Vector):
        return
    source, to = op["src"].element, op.result.element
    if op.name in _ROUNDINGS:
        op.name, mode = "math.round", _ROUNDINGS[op.name]
    else:
        mode = op.case("round_mode", "truncwithoverflow" if op.name == "arith.trunci" else "rint")
    op.attrs |= {
        "enable_saturate": source.is_float and not to.is_float and to is not I1,
        "round_mode": Enum("hfusion.round_mode", mode),
        "unsigned_mode": Enum("hfusion.unsigned_mode", "si2si"),
    }
