"""The functions that the front end declares and leaves to Huawei's compiler.

`triton_*` are operations on whole tiles, and `__hmf_*` are libdevice's functions of one element.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from ...errors import CompileError, TileError, locate
from ...ir import tile
from ...ir.attributes import UNIT
from ...ir.builders.decompose import floored_remainder
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.index import constant_of
from ...ir.types import F32, I32
from ..mlir.arithmetic import compute, function_named

Helper = Callable[..., Value | None]
_LIBDEVICE = re.compile(r"__hmf_(isinf|erf|\w+?)(f|Dh)?")
_BINARY = "hfusion.elemwise_binary"
_RENAMED = {"recip": "rec", "fabs": "abs", "nearbyint": "rint"}


def expand_calls(module: Op, function: Op) -> None:
    declared = {op.attrs["sym_name"]: op for op in module.body.ops if op.name == "func.func"}
    for op in function.find("linalg.map", "func.call", _BINARY):
        try:
            if op.parent and op.block.op.parent:
                _expand(TensorBuilder.before(op), op, declared)
        except TileError as error:
            raise locate(error, op.loc) from None


def _expand(b: TensorBuilder, op: Op, declared: dict[str, Op]) -> None:
    if op.name == _BINARY:
        if op.case("fun") == "mod" and op.result.element.is_float:
            op.replace_with(floored_remainder(b, *op.group("src")))  # as Triton 3.2 has it
        return
    call = op.body.ops[0] if op.name == "linalg.map" else op
    if call.name != "func.call" or declared[call.attrs["callee"].name].blocks:
        return
    name = call.attrs["callee"].name
    if found := _LIBDEVICE.fullmatch(name):
        arguments = op.operands if call is op else op.group("src")
        op.replace_with(b.cast(_libdevice(b, found[1], arguments), op.result.element))
    elif helper := _HELPERS.get(re.sub(r"(_\d+)+$", "", name)):
        result = helper(b, declared[name], op, *op.operands)
        op.replace_with(*filter(None, [result]))
    else:
        raise CompileError(f"Triton-Ascend's helper `{name}` is not supported")


def _libdevice(b: TensorBuilder, name: str, arguments: Sequence[Value]) -> Value:
    first = arguments[0]
    if name == "ilogb":
        found = b.apply(name, first if first.is_tensor else b.fill(first, (1,)))
        return found if first.is_tensor else b.extract(found, [0])
    if name in ("pow", "powi"):
        name = "pow" if first.element.is_float else "powi"
    return compute(b, function_named(_RENAMED.get(name, name)), *arguments)


def _axis(number: Value, x: Value) -> int:
    return int(constant_of(number) or 0) % x.shaped.rank


def _scan(name: str) -> Helper:
    def scan(b: TensorBuilder, _: Op, call: Op, x: Value, axis: Value, reverse: Value) -> Value:
        attrs = {"cum_dims": (_axis(axis, x),), "reverse": bool(constant_of(reverse))}
        wide = b.cast(x, F32) if x.element.is_float else x
        return b.cast(b.op(name, [wide.type], attrs, src=wide).result, x.element)

    return scan


def _sort(b: TensorBuilder, _: Op, call: Op, x: Value, axis: Value, descending: Value) -> Value:
    return b.sort(x, _axis(axis, x), bool(constant_of(descending)))[0]


def _flip(b: TensorBuilder, _: Op, call: Op, x: Value, axis: Value) -> Value:
    return b.flip(x, _axis(axis, x))


def _gather(b: TensorBuilder, _: Op, call: Op, x: Value, at: Value, axis: Value) -> Value:
    return b.gather(x, at, _axis(axis, x))


def _print(b: TensorBuilder, declaration: Op, call: Op, *values: Value) -> None:
    attrs = {"prefix": declaration.attrs["prefix"].strip(), "hex": declaration.attrs["hex"]}
    for value in values:
        b.op("hfusion.print", (), dict(attrs), src=value)
    if not values:
        b.op("hfusion.print", (), attrs | {tile.TEXT_ONLY: UNIT}, src=b.constant(0, I32))


def _assert(b: TensorBuilder, declaration: Op, call: Op, holds: Value) -> None:
    b.op("hfusion.assert", (), {"msg": declaration.attrs["msg"]}, condition=holds)


_HELPERS: dict[str, Helper] = {
    "triton_cumsum": _scan("hfusion.cumsum"),
    "triton_cumprod": _scan("hfusion.cumprod"),
    "triton_sort": _sort,
    "triton_flip": _flip,
    "triton_gather": _gather,
    "triton_print": _print,
    "triton_assert": _assert,
}
