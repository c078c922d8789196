"""The Linalg ops that HFusion builds on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...errors import Location
from ..attributes import attribute_text
from ..core import Block, Op, Value
from ..formats import Syntax
from ..registry import define
from ..types import Type

if TYPE_CHECKING:
    from ..parser import Parser
    from ..printer import Printer

INS_OUTS = "<? ins({src} : {src:t})?><? outs({dst} : {dst:t})?>"
NAMED = "{attrs}" + INS_OUTS + "<? -> {results}?>"
STRUCTURED: dict[str, Any] = {"pure": True, "reads": ("src",), "writes": ("dst",)}


def destination_types(op: Any) -> list[Type]:
    return [value.type for value in op.group("dst") if value.is_tensor]


def parse_operands(parser: Parser, keyword: str) -> list[Value]:
    """`ins(%a, %b : t, t)`, if it is there."""
    if not parser.accept(keyword):
        return []
    parser.expect("(")
    values = parser.separated(parser.value)
    parser.expect(":")
    parser.check_types(values, parser.separated(parser.type))
    parser.expect(")")
    return values


def print_operands(printer: Printer, keyword: str, values: tuple[Value, ...]) -> str:
    return f" {keyword}({printer.values(values)} : {printer.types(values)})" if values else ""


def _parse_reduce(parser: Parser, name: str, loc: Location) -> Op:
    combiner, combiner_attrs = "", {}
    if parser.accept("{"):
        combiner, combiner_attrs = parser.name(), parser.optional_dictionary()
        parser.expect("}")
    sources, inits = parse_operands(parser, "ins"), parse_operands(parser, "outs")
    parser.expect("dimensions")
    parser.expect("=")
    attrs = {"dimensions": tuple(parser.enclosed("[]", parser.integer))}
    attrs |= parser.optional_dictionary()
    if combiner:
        if len(sources) != 1 or len(inits) != 1:
            parser.fail("the short form of linalg.reduce takes one input and one output")
        body = [Block(value.element for value in sources + inits)]
        left, right = body[0].args
        step = Op(combiner, loc, [[right], [left]], [right.type], combiner_attrs)
        body[0].append(step)
        body[0].append(Op("linalg.yield", loc, [step.results]))
    else:
        body = parser.region(parser.enclosed("()", parser.parameter))
    types = [value.type for value in inits if value.is_tensor]
    return Op(name, loc, [sources, inits], types, attrs, [body])


def _print_reduce(printer: Printer, op: Op) -> str:
    operands = print_operands(printer, "ins", op.group("src"))
    operands += print_operands(printer, "outs", op.group("dst"))
    dimensions = attribute_text(list(op.attrs["dimensions"]))
    attrs = printer.dictionary(op, ["dimensions"])
    body = f"({printer.parameters(op.body)}) {printer.region(op.regions[0])}"
    return f"linalg.reduce{operands} dimensions = {dimensions}{attrs} {body}"


define(
    "linalg.fill linalg.copy linalg.matmul linalg.batch_matmul linalg.elemwise_unary "
    "linalg.elemwise_binary",
    "src* dst*",
    NAMED,
    **STRUCTURED,
)
for _name, _list in (("broadcast", "dimensions"), ("transpose", "permutation")):
    define(
        f"linalg.{_name}",
        "src dst",
        f"{INS_OUTS} {_list} = {{{_list}:ints}}{{attrs}}",
        infer=destination_types,
        **STRUCTURED,
    )
define(
    "linalg.reduce", "src* dst*", Syntax(_parse_reduce, _print_reduce), sized=False, **STRUCTURED
)
define("linalg.yield", "values*", "{attrs}<? {values} : {values:t}?>")
