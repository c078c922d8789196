"""The builtin module, functions, and annotations."""

from __future__ import annotations

from typing import Any

from ...errors import Location
from ..attributes import Symbol, dictionary_text
from ..core import Block, Op
from ..text.formats import Syntax, define
from ..text.parser import Parser
from ..text.printer import Printer
from ..types import Function, Type

_SPELLED = ("sym_name", "function_type", "arg_attrs", "res_attrs", "sym_visibility")


def _parse_module(parser: Parser, name: str, loc: Location) -> Op:
    attrs: dict[str, Any] = {"sym_name": parser.symbol()} if parser.peek("@") else {}
    if parser.accept("attributes"):
        attrs |= parser.dictionary()
    return Op(name, loc, attrs=attrs, regions=[parser.region() or [Block()]])


def _print_module(printer: Printer, op: Op) -> str:
    name = f" {Symbol(op.attrs['sym_name'])}" if "sym_name" in op.attrs else ""
    attrs = printer.dictionary(op, ["sym_name"], " attributes ")
    return f"module{name}{attrs} {printer.region(op.regions[0])}"


def _parse_function(parser: Parser, name: str, loc: Location) -> Op:
    def entry() -> tuple[str, Type, dict[str, Any]]:
        named = parser.new_name() if parser.peek("%") else ""
        if named:
            parser.expect(":")
        found = named, parser.type(), parser.optional_dictionary()
        parser.skip_location()
        return found

    attrs: dict[str, Any] = {}
    for visibility in ("private", "public", "nested"):
        if parser.accept(visibility):
            attrs["sym_visibility"] = visibility
    attrs["sym_name"] = parser.symbol()
    inputs, results = parser.enclosed("()", entry), []
    if parser.accept("->"):
        results = parser.enclosed("()", entry) if parser.peek("(") else [("", parser.type(), {})]
    attrs["function_type"] = Function(tuple(i[1] for i in inputs), tuple(r[1] for r in results))
    for key, entries in (("arg_attrs", inputs), ("res_attrs", results)):
        if any(entry[2] for entry in entries):
            attrs[key] = [entry[2] for entry in entries]
    if parser.accept("attributes"):
        attrs |= parser.dictionary()
    body = parser.region([entry[:2] for entry in inputs]) if parser.peek("{") else []
    return Op(name, loc, attrs=attrs, regions=[body])


def _print_function(printer: Printer, op: Op) -> str:
    def entries(texts: list[str], key: str) -> str:
        attrs = op.attrs.get(key, [{}] * len(texts))
        return ", ".join(t + (f" {dictionary_text(a)}" if a else "") for t, a in zip(texts, attrs))

    signature = op.attrs["function_type"]
    inputs = [str(type_) for type_ in signature.inputs]
    if op.blocks:
        inputs = [f"{printer.value(arg)}: {arg.type}" for arg in op.body.args]
    text = " ".join(filter(None, ["func.func", op.attrs.get("sym_visibility")]))
    text += f" {Symbol(op.attrs['sym_name'])}({entries(inputs, 'arg_attrs')})"
    if signature.results:
        text += f" -> ({entries([str(type_) for type_ in signature.results], 'res_attrs')})"
    text += printer.dictionary(op, _SPELLED, " attributes ")
    return f"{text} {printer.region(op.regions[0])}" if op.blocks else text


def _parse_call(parser: Parser, name: str, loc: Location) -> Op:
    attrs = {"callee": Symbol(parser.symbol())}
    operands = parser.enclosed("()", parser.value)
    attrs |= parser.optional_dictionary()
    parser.expect(":")
    parser.check_types(operands, parser.enclosed("()", parser.type))
    parser.expect("->")
    return Op(name, loc, [operands], parser.result_types(), attrs)


def _print_call(printer: Printer, op: Op) -> str:
    signature = Function(tuple(v.type for v in op.operands), tuple(v.type for v in op.results))
    attrs = printer.dictionary(op, ["callee"])
    return f"func.call {op.attrs['callee']}({printer.values(op.operands)}){attrs} : {signature}"


define("builtin.module", "", Syntax(_parse_module, _print_module))
define("func.func", "", Syntax(_parse_function, _print_function))
define("func.call", "values*", Syntax(_parse_call, _print_call))
define("func.return", "values*", "{attrs}<? {values} : {values:t}?>")
define(
    "annotation.mark",
    "src values*",
    " {src}{attrs}<? keys = {keys:attr}?><? values = [{values} : {values:t}]?> : {src:t}",
)
