"""Scalar arithmetic: `arith` and `math`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...errors import Location
from ..attributes import Dense, Enum, Number, attribute_text
from ..core import Op
from ..elementwise import ELEMENTWISE, MATH_FUNCTIONS
from ..text.formats import FIELD_KINDS, Draft, Field, Syntax, define
from ..text.parser import Parser
from ..text.printer import Printer
from ..text.scanner import WORD
from ..types import I1, I64, Shaped, Type

INTEGER_PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
FLOAT_PREDICATES = [
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
    "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true",
]  # fmt: skip
CASTS = (
    "arith.extf arith.truncf arith.extsi arith.extui arith.trunci arith.sitofp arith.uitofp "
    "arith.fptosi arith.fptoui arith.index_cast arith.index_castui arith.bitcast"
)


def _parse_constant(parser: Parser, name: str, loc: Location) -> Op:
    attrs = parser.optional_dictionary()
    value = attrs["value"] = parser.attribute()
    if not isinstance(value, int | Number | Dense):
        parser.fail("expected a number")
    type_ = I1 if isinstance(value, bool) else I64 if isinstance(value, int) else value.type
    return Op(name, loc, [], [type_], attrs)


def _print_constant(printer: Printer, op: Op) -> str:
    return f"{op.name}{printer.dictionary(op, ['value'])} {attribute_text(op.attrs['value'])}"


def _predicate(names: list[str]) -> Field:
    def read(parser: Parser, draft: Draft) -> None:
        word = parser.name()
        if word not in names:
            parser.fail(f"`{word}` is not a predicate")
        draft.attrs["predicate"] = names.index(word)

    return Field(read, lambda _, op: names[op.attrs["predicate"]], attributes=("predicate",))


def _flags(keyword: str) -> Field:
    """`fastmath<...>` and `overflow<...>`."""
    name = {"fastmath": "fastmath", "overflow": "overflowFlags"}[keyword]

    def read(parser: Parser, draft: Draft) -> None:
        if parser.accept(keyword):
            cases = parser.enclosed("<>", lambda: parser.take(WORD, "a flag"))
            draft.attrs[name] = Enum(f"arith.{keyword}", ",".join(cases))

    def show(printer: Printer, op: Op) -> str:
        cases = str(op.attrs.get(name, "<none>")).partition("<")[2]
        return "" if cases == "none>" else f" {keyword}<{cases}"

    return Field(read, show, attributes=(name,))


def _select_types(name: str) -> Field:
    def read(parser: Parser, draft: Draft) -> None:
        draft.types = parser.separated(parser.type)[-1:]

    def show(printer: Printer, op: Op) -> str:
        shaped = isinstance(op["condition"].type, Shaped)
        return printer.types([op["condition"], op.result] if shaped else op.results)

    return Field(read, show)


def _truth_type(op: Any) -> list[Type]:
    type_ = op.operands[0].type
    return [replace(type_, element=I1) if isinstance(type_, Shaped) else I1]


FIELD_KINDS.update(
    cmpi=lambda _: _predicate(INTEGER_PREDICATES),
    cmpf=lambda _: _predicate(FLOAT_PREDICATES),
    flags=_flags,
    select=_select_types,
)
_FLAGS = "{fastmath:flags}{overflow:flags}{attrs}"

define("arith.constant", "", Syntax(_parse_constant, _print_constant), pure=True)
define(
    "arith.addi arith.subi arith.muli arith.divsi arith.divui arith.remsi arith.remui "
    "arith.floordivsi arith.ceildivsi arith.ceildivui arith.minsi arith.maxsi arith.minui "
    "arith.maxui arith.andi arith.ori arith.xori arith.shli arith.shrsi arith.shrui "
    "arith.addf arith.subf arith.mulf arith.divf arith.remf arith.minimumf arith.maximumf "
    "arith.minnumf arith.maxnumf math.powf math.ipowi math.atan2 math.copysign",
    "left right",
    " {left}, {right}" + _FLAGS + " : {results}",
    pure=True,
)
define(
    "arith.negf math.absf math.absi math.floor math.ceil math.round math.roundeven math.trunc "
    "math.cosh math.cbrt math.ctlz math.cttz math.ctpop "
    + " ".join(f"math.{name}" for name in MATH_FUNCTIONS if ELEMENTWISE[name].arity == 1),
    "src",
    " {src}" + _FLAGS + " : {results}",
    pure=True,
)
define(CASTS, "src", " {src}" + _FLAGS + " : {src:t} to {results}", pure=True)
for _name in ("cmpi", "cmpf"):
    define(
        f"arith.{_name}",
        "left right",
        f" {{predicate:{_name}}}, {{left}}, {{right}}{_FLAGS} : {{left:t}}",
        infer=_truth_type,
        pure=True,
    )
define(
    "arith.select",
    "condition left right",
    " {condition}, {left}, {right}{attrs} : {types:select}",
    pure=True,
)
define(
    "math.fma",
    "left right addend",
    " {left}, {right}, {addend}" + _FLAGS + " : {results}",
    pure=True,
)
define(
    "math.fpowi",
    "left right",
    " {left}, {right}" + _FLAGS + " : {results:tuple}, {right:t}",
    pure=True,
)
define(
    "arith.mulsi_extended arith.mului_extended",
    "left right",
    " {left}, {right}{attrs} : {left:t}",
    infer=lambda op: [op["left"].type] * 2,
    pure=True,
)
