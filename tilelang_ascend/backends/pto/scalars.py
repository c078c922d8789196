"""Scalar ops as C++ expressions. The functions that they call are in `prelude.h`."""

from __future__ import annotations

from ...errors import CompileError
from ...ir.core import Op
from ...ir.dialects.arith import FLOAT_PREDICATES, INTEGER_PREDICATES
from ...ir.index import constant_of
from ...ir.types import I1, INDEX, Scalar
from .text import from_stored, scalar_type, stored_type, to_stored

_OPERATORS = {"andi": "&", "ori": "|", "xori": "^"}
_OPERATORS |= {"addf": "+", "subf": "-", "mulf": "*", "divf": "/"}
_ON_INDICES = {"addi": "+", "subi": "-", "muli": "*"}  # these are proved, or checked, not to wrap
_BY_A_POSITIVE_CONSTANT = {"divsi": "/", "remsi": "%"}
_SIGNED = {
    **{"addi": "plus", "subi": "minus", "muli": "times", "divsi": "over", "remsi": "rest"},
    **{"floordivsi": "floor_div", "ceildivsi": "ceil_div", "minsi": "least", "maxsi": "most"},
    **{"shli": "shift_left", "shrsi": "shift_right", "ipowi": "power"},
    **{"minimumf": "least", "maximumf": "most"},
}
_UNSIGNED = {
    **{"divui": "over", "remui": "rest", "ceildivui": "ceil_div", "minui": "least"},
    **{"maxui": "most", "shrui": "shift_right"},
}
_OF_A_FLOAT = {
    **{"absf": "magnitude", "floor": "round_down", "ceil": "round_up", "trunc": "round_to_zero"},
    **{"round": "round_away", "roundeven": "round_to_even"},
}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_IDENTITIES = {
    "get_block_idx": "(int64_t)get_block_idx()",
    "get_block_num": "(int64_t)get_block_num()",
    "get_sub_block_idx": "(int64_t)get_subblockid()",
    "get_sub_block_num": "(int64_t)get_subblockdim()",
}
_ROUNDS = ("addf", "subf", "mulf", "divf", "truncf", "sitofp", "uitofp")


def expression(op: Op) -> str:
    """With `$0` for the first operand, as in `text.VERBATIM`."""
    name, element = op.name.rpartition(".")[2], op.result.element
    text = _IDENTITIES.get(name) or _comparison(op, name) or _conversion(op, name)
    text = text or _arithmetic(op, name)
    if text is None:
        raise CompileError(f"the scalar unit has no `{op.name}` on the route `pto`", op.loc)
    return from_stored(to_stored(text, element), element) if name in _ROUNDS else text


def _unsigned(element: Scalar) -> str:
    return "bool" if element is I1 else f"uint{element.bits}_t"


def _arithmetic(op: Op, name: str) -> str | None:
    element, type_ = op.result.element, scalar_type(op.result.element)
    if element is I1:
        name = {"addi": "xori", "subi": "xori", "muli": "andi"}.get(name, name)
    if name in _OPERATORS:
        return f"$0 {_OPERATORS[name]} $1"
    if name in _ON_INDICES and element is INDEX:
        return f"$0 {_ON_INDICES[name]} $1"
    if name in _BY_A_POSITIVE_CONSTANT and (constant_of(op["right"]) or 0) > 0:
        return f"$0 {_BY_A_POSITIVE_CONSTANT[name]} $1"
    if name in _SIGNED:
        return f"{_SIGNED[name]}<{type_}>($0, $1)"
    if name in _UNSIGNED:
        return f"({type_}){_UNSIGNED[name]}<{_unsigned(element)}>($0, $1)"
    if name in _OF_A_FLOAT:
        return f"{_OF_A_FLOAT[name]}($0)"
    return {
        "select": f"({type_})($0 ? $1 : $2)" if _chooses_literals(op) else "$0 ? $1 : $2",
        "negf": "-($0)",
        "absi": f"most<{type_}>($0, minus<{type_}>(0, $0))",
        "maxnumf": "$0 != $0 || $1 > $0 ? $1 : $0",
        "minnumf": "$0 != $0 || $1 < $0 ? $1 : $0",
    }.get(name)


def _chooses_literals(op: Op) -> bool:
    """C++ would take the result for an `int`."""
    return all(value.defined_by("arith.constant") for value in op.operands[1:])


def _comparison(op: Op, name: str) -> str | None:
    if name == "cmpi":
        predicate, element = INTEGER_PREDICATES[op.attrs["predicate"]], op["left"].element
        relation = _RELATIONS[predicate[-2:]]
        if predicate in ("ult", "ule", "ugt", "uge"):
            return f"({_unsigned(element)})$0 {relation} ({_unsigned(element)})$1"
        return f"-(int)$0 {relation} -(int)$1" if element is I1 else f"$0 {relation} $1"
    if name != "cmpf":
        return None
    predicate = FLOAT_PREDICATES[op.attrs["predicate"]]
    unordered = "$0 != $0 || $1 != $1"
    special = {"une": "$0 != $1", "one": "$0 < $1 || $0 > $1", "uno": unordered}
    special |= {"ord": "$0 == $0 && $1 == $1", "true": "true", "false": "false"}
    if predicate in special:
        return special[predicate]
    plain = f"$0 {_RELATIONS[predicate[1:]]} $1"
    return f"{unordered} || {plain}" if predicate in ("ueq", "ult", "ule", "ugt", "uge") else plain


def _conversion(op: Op, name: str) -> str | None:
    if len(op.operands) != 1:
        return None
    source, to = op.operands[0].element, op.result.element
    type_ = scalar_type(to)
    signed = "-(int)$0" if source is I1 else "$0"
    if name == "bitcast":
        bits = f"bits_as<{stored_type(to)}, {stored_type(source)}>({to_stored('$0', source)})"
        return from_stored(bits, to)
    if name in ("extsi", "index_cast", "trunci"):
        same = type_ == scalar_type(source)
        return "$0" if same else "(bool)($0 & 1)" if to is I1 else f"({type_}){signed}"
    return {
        "extui": f"({type_})({_unsigned(source)})$0",
        "index_castui": f"({type_})({_unsigned(source)})$0",
        "extf": "$0",
        "truncf": "$0",
        "sitofp": f"(float){signed}",
        "uitofp": f"(float)(int64_t)({_unsigned(source)})$0" if source.bits < 64 else None,
        "fptosi": f"saturate<{type_}>($0)",
    }.get(name)
