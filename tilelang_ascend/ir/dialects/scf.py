"""Structured control flow."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...errors import Location
from ..core import Block, Op, Value
from ..formats import Syntax
from ..registry import define
from ..types import INDEX

if TYPE_CHECKING:
    from ..parser import Parser
    from ..printer import Printer


def _terminated(blocks: list[Block], loc: Location) -> list[Block]:
    blocks = blocks or [Block()]
    if not blocks[-1].ops or blocks[-1].terminator.name != "scf.yield":
        blocks[-1].append(Op("scf.yield", loc, [[]]))
    return blocks


def _parse_bindings(parser: Parser) -> list[tuple[str, Value]]:
    def binding() -> tuple[str, Value]:
        name = parser.new_name()
        parser.expect("=")
        return name, parser.value()

    return parser.enclosed("()", binding)


def _print_bindings(printer: Printer, args: list[Value], inits: tuple[Value, ...]) -> str:
    return ", ".join(f"{printer.value(a)} = {printer.value(i)}" for a, i in zip(args, inits))


def _parse_for(parser: Parser, name: str, loc: Location) -> Op:
    counter = parser.new_name()
    bounds = []
    for keyword in ("=", "to", "step"):
        parser.expect(keyword)
        bounds.append([parser.value()])
    carried, types = [], []
    if parser.accept("iter_args"):
        carried = _parse_bindings(parser)
        parser.expect("->")
        types = parser.result_types()
    inits = [value for _, value in carried]
    parser.check_types(inits, types)
    counter_type = parser.type() if parser.accept(":") else INDEX
    body = parser.region([(counter, counter_type), *((n, value.type) for n, value in carried)])
    attrs = parser.optional_dictionary()
    return Op(name, loc, [*bounds, inits], types, attrs, [_terminated(body, loc)])


def _print_for(printer: Printer, op: Op) -> str:
    counter, *args = op.body.args
    start, stop, step = map(printer.value, op.operands[:3])
    text = f"scf.for {printer.value(counter)} = {start} to {stop} step {step}"
    if args:
        bindings = _print_bindings(printer, args, op.group("inits"))
        text += f" iter_args({bindings}) -> ({printer.types(args)})"
    if counter.type is not INDEX:
        text += f" : {counter.type}"
    return f"{text} {printer.region(op.regions[0], elide='scf.yield')}{printer.dictionary(op)}"


def _parse_if(parser: Parser, name: str, loc: Location) -> Op:
    condition = parser.value()
    types = parser.result_types() if parser.accept("->") else []
    then = _terminated(parser.region(), loc)
    otherwise = _terminated(parser.region(), loc) if parser.accept("else") else []
    return Op(name, loc, [[condition]], types, parser.optional_dictionary(), [then, otherwise])


def _print_if(printer: Printer, op: Op) -> str:
    text = f"scf.if {printer.value(op['condition'])}"
    if op.results:
        text += f" -> ({printer.types(op.results)})"
    regions = [printer.region(region, elide="scf.yield") for region in op.regions if region]
    return f"{text} {' else '.join(regions)}{printer.dictionary(op)}"


def _parse_while(parser: Parser, name: str, loc: Location) -> Op:
    carried = _parse_bindings(parser) if parser.peek("(") else []
    inits = [value for _, value in carried]
    parser.expect(":")
    parser.check_types(inits, parser.enclosed("()", parser.type))
    parser.expect("->")
    types = parser.result_types()
    before = parser.region([(name, value.type) for name, value in carried])
    parser.expect("do")
    after = parser.region()
    attrs = parser.dictionary() if parser.accept("attributes") else {}
    return Op(name, loc, [inits], types, attrs, [before, after])


def _print_while(printer: Printer, op: Op) -> str:
    bindings = f" ({_print_bindings(printer, op.body.args, op.operands)})" if op.operands else ""
    signature = f"({printer.types(op.operands)}) -> ({printer.types(op.results)})"
    before, after = printer.region(op.regions[0]), printer.region(op.regions[1], header=True)
    attrs = printer.dictionary(op, prefix=" attributes ")
    return f"scf.while{bindings} : {signature} {before} do {after}{attrs}"


define("scf.for", "start stop step inits*", Syntax(_parse_for, _print_for))
define("scf.if", "condition", Syntax(_parse_if, _print_if))
define("scf.while", "inits*", Syntax(_parse_while, _print_while))
define("scf.yield", "values*", "{attrs}<? {values} : {values:t}?>")
define("scf.condition", "condition values*", "({condition}){attrs}<? {values} : {values:t}?>")
define("cf.assert", "condition", " {condition}, {msg:attr}{attrs}")
