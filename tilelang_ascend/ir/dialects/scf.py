"""Structured control flow."""

from __future__ import annotations

from typing import Any

from ...errors import Location
from ..attributes import DYNAMIC
from ..core import Block, Op, Value
from ..text.formats import Syntax, define, mixed
from ..text.parser import Parser
from ..text.printer import Printer
from ..types import INDEX, Type

_IN_PARALLEL = "scf.forall.in_parallel"
_FORALL_BOUNDS = {"start": "staticLowerBound", "stop": "staticUpperBound", "step": "staticStep"}


def terminated(blocks: list[Block], loc: Location, name: str = "scf.yield") -> list[Block]:
    blocks = blocks or [Block()]
    if not blocks[-1].ops or blocks[-1].terminator.name != name:
        regions = [[Block()]] if name == _IN_PARALLEL else []
        blocks[-1].append(Op(name, loc, [] if regions else [[]], regions=regions))
    return blocks


def _parse_bindings(parser: Parser) -> list[tuple[str, Value]]:
    def binding() -> tuple[str, Value]:
        name = parser.new_name()
        parser.expect("=")
        return name, parser.value()

    return parser.enclosed("()", binding)


def _print_bindings(printer: Printer, args: list[Value], inits: tuple[Value, ...]) -> str:
    return ", ".join(f"{printer.value(a)} = {printer.value(i)}" for a, i in zip(args, inits))


def parse_carried(parser: Parser, keyword: str) -> tuple[list[tuple[str, Type]], list[Value]]:
    """`keyword(%argument = %first, ...) -> (types)`: a loop's arguments and their first values."""
    if not parser.accept(keyword):
        return [], []
    carried = _parse_bindings(parser)
    inits = [value for _, value in carried]
    parser.expect("->")
    parser.check_types(inits, parser.result_types())
    return [(name, value.type) for name, value in carried], inits


def print_carried(printer: Printer, op: Op, keyword: str) -> str:
    inits = op.group("inits")
    bindings = _print_bindings(printer, op.body.args[-len(inits) :], inits)
    return f" {keyword}({bindings}) -> ({printer.types(inits)})" if inits else ""


def _parse_for(parser: Parser, name: str, loc: Location) -> Op:
    counter = parser.new_name()
    bounds = []
    for keyword in ("=", "to", "step"):
        parser.expect(keyword)
        bounds.append([parser.value()])
    carried, inits = parse_carried(parser, "iter_args")
    counter_type = parser.type() if parser.accept(":") else INDEX
    body = terminated(parser.region([(counter, counter_type), *carried]), loc)
    types = [value.type for value in inits]
    return Op(name, loc, [*bounds, inits], types, parser.optional_dictionary(), [body])


def _print_for(printer: Printer, op: Op) -> str:
    counter = op.body.args[0]
    start, stop, step = map(printer.value, op.operands[:3])
    text = f"scf.for {printer.value(counter)} = {start} to {stop} step {step}"
    text += print_carried(printer, op, "iter_args")
    if counter.type is not INDEX:
        text += f" : {counter.type}"
    return f"{text} {printer.region(op.regions[0], elide='scf.yield')}{printer.dictionary(op)}"


def _parse_if(parser: Parser, name: str, loc: Location) -> Op:
    condition = parser.value()
    types = parser.result_types() if parser.accept("->") else []
    then = terminated(parser.region(), loc)
    otherwise = terminated(parser.region(), loc) if parser.accept("else") else []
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


def _parse_forall(parser: Parser, name: str, loc: Location) -> Op:
    def bounds(keyword: str) -> list[int | Value]:
        parser.expect(keyword)
        return parser.enclosed(
            "()", lambda: parser.value() if parser.peek("%") else parser.integer()
        )

    counters = parser.enclosed("()", parser.new_name)
    lists: list[list[Any]]
    if parser.peek("in"):
        lists = [[0] * len(counters), bounds("in"), [1] * len(counters)]
    else:
        lists = [bounds(keyword) for keyword in ("=", "to", "step")]
    carried, inits = parse_carried(parser, "shared_outs")
    body = parser.region([*((counter, INDEX) for counter in counters), *carried])
    attrs = parser.optional_dictionary() | {
        key: tuple(item if isinstance(item, int) else DYNAMIC for item in items)
        for key, items in zip(_FORALL_BOUNDS.values(), lists)
    }
    groups = [[item for item in items if isinstance(item, Value)] for items in lists]
    types = [value.type for value in inits]
    return Op(name, loc, [*groups, inits], types, attrs, [terminated(body, loc, _IN_PARALLEL)])


def forall_bounds(op: Op) -> list[list[int | Value]]:
    """The starts, stops and steps."""
    return [mixed(op, group, key) for group, key in _FORALL_BOUNDS.items()]


def _print_forall(printer: Printer, op: Op) -> str:
    start, stop, step = (
        ", ".join(str(i) if isinstance(i, int) else printer.value(i) for i in items)
        for items in forall_bounds(op)
    )
    counters = printer.values(op.body.args[: len(op.body.args) - len(op.results)])
    text = f"scf.forall ({counters}) = ({start}) to ({stop}) step ({step})"
    text += f"{print_carried(printer, op, 'shared_outs')} {printer.region(op.regions[0])}"
    return text + printer.dictionary(op, _FORALL_BOUNDS.values())


define("scf.forall", "start* stop* step* inits*", Syntax(_parse_forall, _print_forall))
define(_IN_PARALLEL, "", " {0:region}{attrs}")
define("scf.execute_region", "", "<? -> {results:tuple}?> {0:region}{attrs}")
define("scope.scope", "", " : () -> {results:signature} {0:region}{attrs}")
define("scope.return", "values*", "{attrs}<? {values} : {values:t}?>")
define("scf.for", "start stop step inits*", Syntax(_parse_for, _print_for))
define("scf.if", "condition", Syntax(_parse_if, _print_if))
define("scf.while", "inits*", Syntax(_parse_while, _print_while))
define("scf.yield", "values*", "{attrs}<? {values} : {values:t}?>")
define("scf.condition", "condition values*", "({condition}){attrs}<? {values} : {values:t}?>")
define("cf.assert", "condition", " {condition}, {msg:attr}{attrs}")
