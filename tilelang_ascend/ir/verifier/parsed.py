"""Checks a module that came from text, where any op may have any attributes, types and regions.

Most of what an op needs follows from its format. `verifier.py` checks what passes could break.
"""

from __future__ import annotations

import functools
import re
from typing import Any

from ...errors import CompileError
from ..attributes import DYNAMIC, AffineMap, Dense, Enum, Number, Symbol
from ..core import Op
from ..dialects.arith import FLOAT_PREDICATES, INTEGER_PREDICATES
from ..implicit import has_implicit_body
from ..registry import OPS
from ..types import I1, I64, INDEX, Function, MemRef, OpaqueType, Scalar, Shaped, Tensor, Type
from .structure import require, verify

_OPTIONAL = re.compile(r"<\?.*?\?>")
_PLACEHOLDER = re.compile(r"\{(\w+)(?::([\w.]+))?\}")
_KINDS: dict[str, Any] = {
    "int": int, "ints": tuple, "attr": object, "channel": int, "cmpi": int, "cmpf": int,
}  # fmt: skip
# For the ops whose syntax is not a format: their regions, and the attributes they cannot lack.
_BY_HAND: dict[str, tuple[int, dict[str, Any]]] = {
    "builtin.module": (1, {}),
    "func.func": (1, {"sym_name": str, "function_type": Function}),
    "func.call": (0, {"callee": Symbol}),
    "arith.constant": (0, {"value": object}),
    "memref.global": (0, {"sym_name": str, "type": Type}),
    "linalg.generic": (1, {"indexing_maps": list, "iterator_types": list}),
    "linalg.map": (1, {}),
    "linalg.reduce": (1, {"dimensions": tuple}),
    "scf.for": (1, {}),
    "scf.if": (2, {}),
    "scf.while": (2, {}),
    "scf.forall": (1, dict.fromkeys(("staticLowerBound", "staticUpperBound", "staticStep"), tuple)),
    "affine.for": (1, {"lowerBoundMap": AffineMap, "upperBoundMap": AffineMap, "step": Number}),
}
_INDEX_GROUPS = ("offsets", "sizes", "strides", "output_shape", "low", "high", "indices")
_MATH_ON_INTEGERS = ("absi", "ipowi", "ctlz", "cttz", "ctpop")
_CONTAINERS = {"memref": MemRef, "tensor": Tensor}


def check(module: Op) -> None:
    for op in module.walk():
        if op.name in OPS:
            _check_form(op)
            _check_types(op)
    verify(module)
    for op in module.find("func.func"):
        _check_function(op)
    for op in module.find("builtin.module"):
        _check_symbols(op)


@functools.cache
def _needs(name: str) -> tuple[int, dict[str, Any], bool]:
    """An op's number of regions, the attributes that it cannot lack, and whether it has results."""
    syntax = OPS[name].format
    if syntax is None:
        return *_BY_HAND.get(name, (0, {})), name == "arith.constant"
    found = _PLACEHOLDER.findall(_OPTIONAL.sub("", syntax))
    attrs = {key: _KINDS.get(kind, Enum) for key, kind in found if kind in _KINDS or "." in kind}
    attrs |= {f"static_{key}": tuple for key, kind in found if kind == "mixed"}
    attrs |= {"map": AffineMap} if name.startswith("affine.") and "yield" not in name else {}
    results = ("results", "") in found or ("types", "select") in found
    return sum(kind == "region" for _, kind in found), attrs, results


def _check_form(op: Op) -> None:
    regions, attrs, has_results = _needs(op.name)
    fits = len(op.regions) == regions or (has_implicit_body(op.name) and len(op.regions) == 1)
    require(fits, op, f"takes {regions} regions")
    if regions and op.name != "func.func":
        require(op.regions[0], op, "needs a body")
        ends = op.name in ("builtin.module", "scf.forall.in_parallel")
        require(ends or all(block.ops for block in op.blocks), op, "has an empty block")
    for name, kind in attrs.items():
        optional = (
            op.name.startswith("hivm.")
            and name not in op.attrs
            and kind is not Enum
            and not name.startswith("static_")
        )
        require(
            optional or (name in op.attrs and isinstance(op.attrs[name], kind)),
            op,
            f"lacks a proper `{name}`",
        )
        if name.startswith("static_"):
            dynamic = len(op.group(name.removeprefix("static_")))
            require(
                op.attrs[name].count(DYNAMIC) == dynamic, op, f"has {dynamic} operands for `{name}`"
            )
    for group, count in zip(op.definition.groups, op.segments):
        require(count or group[-1] in "*?", op, f"lacks its operand `{group}`")
    require(op.results or not has_results, op, "needs a result")
    if op.definition.infer:
        types = [result.type for result in op.results]
        known = not any(isinstance(value.type, OpaqueType) for value in op.operands)
        require(not known or types == op.definition.infer(op), op, "has the wrong result type")
    if "predicate" in attrs:
        names = INTEGER_PREDICATES if op.name == "arith.cmpi" else FLOAT_PREDICATES
        require(op.attrs["predicate"] in range(len(names)), op, "has an unknown predicate")
    if op.name == "linalg.generic":
        maps, kinds = op.attrs["indexing_maps"], op.attrs["iterator_types"]
        proper = all(isinstance(map_, AffineMap) and map_.dims == len(kinds) for map_ in maps)
        proper &= len(maps) == len(op.operands) and all(isinstance(kind, Enum) for kind in kinds)
        require(proper, op, "needs a map for each operand, with a dimension for each iterator")


def _check_types(op: Op) -> None:
    dialect = op.name.partition(".")[0]
    types = [value.type for value in (*op.operands, *op.results)]
    if any(isinstance(type_, OpaqueType) for type_ in types):
        return
    if op.name.startswith("hivm.hir.get_"):
        require(types == [I64], op, "gives an i64")
    elif dialect in ("arith", "math"):
        _check_arithmetic(op, types)
    elif dialect in _CONTAINERS:
        for group in _INDEX_GROUPS:
            indices = all(value.type is INDEX for value in op.group(group))
            require(indices, op, f"takes values of type index for its {group}")
        sources = () if op.name == "tensor.splat" else op.group("src")
        for value in (*sources, *op.group("dst")):
            require(isinstance(value.type, _CONTAINERS[dialect]), op, f"cannot take {value.type}")
    elif "dst" in op.definition.positions and dialect in ("linalg", "hfusion"):
        outputs = [value.type for value in op.group("dst")]
        require(
            outputs and all(isinstance(t, Shaped) for t in outputs), op, "needs a shaped output"
        )
        require(
            op.group("src") or not has_implicit_body(op.name) or op.name == "hfusion.arange",
            op,
            "needs inputs",
        )
        tensors = [type_ for type_ in outputs if isinstance(type_, Tensor)]
        fits = not op.results or [result.type for result in op.results] == tensors
        require(fits, op, "must have results of its outputs' types")


def _check_arithmetic(op: Op, types: list[Type]) -> None:
    proper = all(isinstance(t, Scalar | Shaped) for t in types)
    require(proper or op.name == "arith.select", op, "takes numbers or tensors of them")
    if op.name not in ("arith.constant", "arith.select", "arith.bitcast"):
        kind, element = op.name.partition(".")[2], op.operands[0].element
        floats = kind.endswith("f") or kind.startswith("fp") or op.name.startswith("math.")
        floats &= kind not in _MATH_ON_INTEGERS
        require(element.is_float == floats, op, f"does not take {element}")
    if op.name == "arith.constant":
        value = op.attrs["value"]
        own = (
            value.type
            if isinstance(value, Number | Dense)
            else {bool: I1, int: I64}.get(type(value))
        )
        require([own] == types, op, "has a value that is not of its type")
    elif op.name == "arith.select":
        require(len({*types[1:]}) == 1, op, "needs two sides of its result's type")
    elif op.group("right") and op.name != "math.fpowi":
        alike = types[:2] if op.name.startswith("arith.cmp") else types
        require(len({*alike}) == 1, op, f"mixes {' and '.join(dict.fromkeys(map(str, alike)))}")


def _check_function(op: Op) -> None:
    signature = op.attrs["function_type"]
    for name, types in (("arg_attrs", signature.inputs), ("res_attrs", signature.results)):
        given = op.attrs.get(name, [{}] * len(types))
        proper = isinstance(given, list) and [type(item) for item in given] == [dict] * len(types)
        require(proper, op, f"needs a dictionary in `{name}` for each value")
    require(isinstance(op.attrs.get("sym_visibility", ""), str), op, "has an unknown visibility")
    if op.blocks:
        inputs = tuple(arg.type for arg in op.body.args)
        require(inputs == signature.inputs, op, "has arguments that differ from its type")
    for end in (block.terminator for block in op.blocks if block.terminator.name == "func.return"):
        given = tuple(value.type for value in end.operands)
        require(
            given == signature.results,
            end,
            f"does not give what the function's type says: {signature}",
        )


def _check_symbols(module: Op) -> None:
    functions: dict[str, Op] = {}
    for op in (op for op in module.body.ops if op.name == "func.func"):
        if functions.setdefault(op.attrs["sym_name"], op) is not op:
            raise CompileError(
                f"malformed MLIR: `@{op.attrs['sym_name']}` is defined twice", op.loc
            )
    for call in (call for function in functions.values() for call in function.find("func.call")):
        callee = functions.get(call.attrs["callee"].name)
        used = Function(
            *(tuple(v.type for v in values) for values in (call.operands, call.results))
        )
        require(callee, call, f"calls `{call.attrs['callee']}`, which this file does not declare")
        require(
            callee and callee.attrs["function_type"] == used,
            call,
            "does not match the function's type",
        )
