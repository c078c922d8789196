"""The functions that the front end declares and leaves to Huawei's compiler.

`triton_*` are operations on whole tiles, and `__hmf_*` are libdevice's functions of one element.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from ...errors import CompileError, TileError, locate
from ...ir.attributes import UNIT
from ...ir.builders.hfusion import TensorBuilder
from ...ir.builders.hivm import custom_attrs
from ...ir.core import Op, Value
from ...ir.index import constant_of
from ...ir.shapes import shape_of
from ...ir.types import F32, I1, I16, I32
from ..mlir.arithmetic import compute, function_named
from .dialect import ROUTINE

Helper = Callable[..., Value | None]
_LIBDEVICE = re.compile(r"__hmf_(isinf|erf|\w+?)(f|Dh)?")
_BINARY = "hfusion.elemwise_binary"
_RENAMED = {"recip": "rec", "fabs": "abs", "nearbyint": "rint"}


def expand_calls(module: Op, function: Op) -> None:
    declared = {op.attrs["sym_name"]: op for op in module.body.ops if op.name == "func.func"}
    for op in function.find("linalg.map", "func.call", "hfusion.histogram", _BINARY):
        try:
            if op.parent and op.block.op.parent:
                _expand(TensorBuilder.before(op), op, declared)
        except TileError as error:
            raise locate(error, op.loc) from None


def _expand(b: TensorBuilder, op: Op, declared: dict[str, Op]) -> None:
    if op.name == "hfusion.histogram":
        op.replace_with(_routine(b, "histogram", [op["src"]], op.result))
        return
    if op.name == _BINARY:
        if op.case("fun") == "mod" and op.result.element.is_float:
            op.replace_with(_remainder(b, *op.group("src")))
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
        tile = first if first.is_tensor else b.fill(first, (1,))
        found = _routine(b, name, [tile], tile)
        return found if first.is_tensor else b.extract(found, [0])
    if name in ("pow", "powi"):
        name = "pow" if first.element.is_float else "powi"
    return compute(b, function_named(_RENAMED.get(name, name)), *arguments)


def _remainder(b: TensorBuilder, x: Value, y: Value) -> Value:
    """In Triton 3.2, `%` on floats takes the sign of the divisor, as in Python."""
    rest, zero = b.apply("mod", x, y), b.like(0, x)
    opposite = b.apply("xor", b.apply("lt", rest, zero), b.apply("lt", y, zero))
    wraps = b.apply("and", opposite, b.apply("ne", rest, zero))
    return b.apply("select", wraps, b.apply("add", rest, y), rest)


def _routine(
    b: TensorBuilder, name: str, sources: Sequence[Value], like: Value, **settings: Any
) -> Value:
    attrs = custom_attrs(name, "vector", "V") | {f"tile.{k}": v for k, v in settings.items()}
    if like.element is I1:  # the routines move whole bytes
        wide = b.cast(sources[0], I16), *sources[1:]
        return b.cast(b.into_new(ROUTINE, wide, shape_of(like), I16, attrs), I1)
    return b.into_new(ROUTINE, sources, shape_of(like), like.element, attrs)


def _axis(number: Value, tile: Value) -> int:
    return int(constant_of(number) or 0) % tile.shaped.rank


def _scan(name: str) -> Helper:
    def scan(b: TensorBuilder, _: Op, call: Op, x: Value, axis: Value, reverse: Value) -> Value:
        attrs = {"cum_dims": (_axis(axis, x),), "reverse": bool(constant_of(reverse))}
        wide = b.cast(x, F32) if x.element.is_float else x
        return b.cast(b.op(name, [wide.type], attrs, src=wide).result, x.element)

    return scan


def _sort(b: TensorBuilder, _: Op, call: Op, x: Value, axis: Value, descending: Value) -> Value:
    downwards = bool(constant_of(descending))
    return _routine(b, "sort_along", [x], x, axis=_axis(axis, x), descending=downwards)


def _flip(b: TensorBuilder, _: Op, call: Op, x: Value, axis: Value) -> Value:
    return _routine(b, "flip_along", [x], x, axis=_axis(axis, x))


def _gather(b: TensorBuilder, _: Op, call: Op, x: Value, at: Value, axis: Value) -> Value:
    return _routine(b, "gather_along", [x, at], call.result, axis=_axis(axis, x))


def _print(b: TensorBuilder, declaration: Op, call: Op, *values: Value) -> None:
    attrs = {"prefix": declaration.attrs["prefix"].strip(), "hex": declaration.attrs["hex"]}
    for value in values:
        b.op("hfusion.print", (), dict(attrs), src=value)
    if not values:
        b.op("hfusion.print", (), attrs | {"tile.text_only": UNIT}, src=b.constant(0, I32))


def _assert(b: TensorBuilder, declaration: Op, call: Op, holds: Value) -> None:
    attrs = {"debugtype": "assert", "prefix": declaration.attrs["msg"], "hex": False}
    b.op("hivm.hir.debug", (), attrs, src=holds)


_HELPERS: dict[str, Helper] = {
    "triton_cumsum": _scan("hfusion.cumsum"),
    "triton_cumprod": _scan("hfusion.cumprod"),
    "triton_sort": _sort,
    "triton_flip": _flip,
    "triton_gather": _gather,
    "triton_print": _print,
    "triton_assert": _assert,
}
