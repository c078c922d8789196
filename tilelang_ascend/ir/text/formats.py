"""One description of an op's custom syntax, which drives both its printer and its parser.

A format is the printed text with these placeholders:

    {x}            the operands of group x      {x:t}        their types
    {x:mixed}      `[%a, 4]`, from group x and the attribute `static_x`
    {attrs}        the other attributes         {results}    the result types
    {a:KIND}       attribute a; KIND is `attr`, `int`, `ints` or an enum such as `hivm.pipe`
    {a:keyword}    the word a, for a unit attribute
    {0:region}     the first region             {results:tuple}  the result types, as after `->`
    <? ... ?>      present only when its first placeholder has something to show
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ...errors import Location
from ..attributes import DYNAMIC, UNIT, Enum, attribute_text
from ..core import Block, Op, Value
from ..registry import GROUP_NAMES, OPS, OpDef
from ..types import Type
from .parser import Parser
from .printer import Printer
from .scanner import WORD

_TOKEN = re.compile(r"->|\w+|\S")
_PART = re.compile(r"<\?(.*?)\?>|\{(\w+)(?::([\w.]+))?\}|((?:(?!<\?)[^{])+)")
_NEVER_ELIDED = ("dimensions", "reduce_dims", "cum_dims")
_COMMA_THEN_VALUE = re.compile(r",(?=\s*%)")


@dataclass(frozen=True)
class Syntax:
    parse: Callable[[Parser, str, Location], Op]
    print: Callable[[Printer, Op], str]


@dataclass
class Draft:
    """What has been read of an op so far."""

    groups: dict[str, list[Value]] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)
    types: list[Type] = field(default_factory=list)
    regions: list[list[Block]] = field(default_factory=list)


@dataclass(frozen=True)
class Field:
    """One part of a format. `starts` tells, without reading, whether it comes next."""

    read: Callable[[Parser, Draft], None]
    show: Callable[[Printer, Op], str]
    starts: Callable[[Parser], bool] = lambda parser: True
    attributes: tuple[str, ...] = ()
    literal: bool = False


# Dialects add kinds of their own here: `{name:kind}` calls `FIELD_KINDS[kind](name)`.
FIELD_KINDS: dict[str, Callable[[str], Field]] = {}


@functools.cache
def _compile(text: str, groups: tuple[str, ...]) -> Syntax:
    spelled: set[str] = set()
    fields = _fields(text, groups, spelled)

    def parse(parser: Parser, name: str, loc: Location) -> Op:
        draft = Draft()
        for part in fields:
            part.read(parser, draft)
        operands = [draft.groups.get(group.rstrip("*?"), []) for group in groups]
        op = Op(name, loc, operands, draft.types, draft.attrs, draft.regions)
        for type_ in op.definition.infer(op) if op.definition.infer else ():
            op.add_result(type_)
        return op

    def show(printer: Printer, op: Op) -> str:
        return op.name + "".join(part.show(printer, op) for part in fields)

    return Syntax(parse, show)


def _fields(text: str, groups: tuple[str, ...], spelled: set[str]) -> list[Field]:
    fields = []
    for optional, name, kind, literal in _PART.findall(text):
        if optional:
            part = _optional(_fields(optional, groups, spelled))
        elif literal:
            part = _literal(literal)
        elif name == "attrs":
            part = _other_attributes(spelled)
        elif name == "results" and not kind:
            part = _results()
        elif not kind:
            part = _operands(name, name + "*" in groups)
        else:
            part = FIELD_KINDS[kind](name) if kind in FIELD_KINDS else _attribute(name, kind)
        spelled.update(part.attributes)
        fields.append(part)
    return fields


def _literal(text: str) -> Field:
    tokens = _TOKEN.findall(text)

    def read(parser: Parser, draft: Draft) -> None:
        for token in tokens:
            parser.expect(token)

    def starts(parser: Parser) -> bool:
        position = parser.position
        found = all(parser.accept(token) for token in tokens)
        parser.position = position
        return found

    return Field(read, lambda printer, op: text, starts, literal=True)


def _optional(fields: list[Field]) -> Field:
    anchor = next(part for part in fields if not part.literal)
    blank = fields[0].literal and not fields[0].show(None, None).strip()  # type: ignore[arg-type]
    first = fields[1] if blank else fields[0]

    def read(parser: Parser, draft: Draft) -> None:
        if first.starts(parser):
            for part in fields:
                part.read(parser, draft)

    def show(printer: Printer, op: Op) -> str:
        present = anchor.show(printer, op)
        return "".join(part.show(printer, op) for part in fields) if present else ""

    return Field(read, show)


def _other_attributes(spelled: set[str]) -> Field:
    return Field(
        lambda parser, draft: draft.attrs.update(parser.optional_dictionary()),
        lambda printer, op: printer.dictionary(op, spelled),
    )


def _results() -> Field:
    def read(parser: Parser, draft: Draft) -> None:
        draft.types = parser.result_types() if parser.peek("(") else parser.separated(parser.type)

    return Field(read, lambda printer, op: printer.types(op.results))


def _operands(name: str, variadic: bool) -> Field:
    def read(parser: Parser, draft: Draft) -> None:
        if variadic and not parser.peek("%"):
            return
        values = draft.groups[name] = [parser.value()]
        while variadic and parser.match(_COMMA_THEN_VALUE):
            values.append(parser.value())

    return Field(read, lambda printer, op: printer.values(op.group(name)), lambda p: p.peek("%"))


def _operand_types(name: str) -> Field:
    def read(parser: Parser, draft: Draft) -> None:
        for number, value in enumerate(draft.groups.get(name, [])):
            if number:
                parser.expect(",")
            parser.check_types([value], [parser.type()])

    return Field(read, lambda printer, op: printer.types(op.group(name)))


def _mixed(name: str) -> Field:
    def read(parser: Parser, draft: Draft) -> None:
        items: list[int | Value] = parser.enclosed(
            "[]", lambda: parser.value() if parser.peek("%") else parser.integer()
        )
        draft.groups[name] = [item for item in items if isinstance(item, Value)]
        draft.attrs[f"static_{name}"] = tuple(i if isinstance(i, int) else DYNAMIC for i in items)

    def show(printer: Printer, op: Op) -> str:
        items = (str(i) if isinstance(i, int) else printer.value(i) for i in mixed(op, name))
        return f"[{', '.join(items)}]"

    return Field(read, show, attributes=(f"static_{name}",))


def mixed(op: Op, name: str, attribute: str = "") -> list[int | Value]:
    """A list that an op stores partly as an attribute and partly as operands."""
    values = iter(op.group(name))
    items = op.attrs[attribute or f"static_{name}"]
    return [next(values) if item == DYNAMIC else item for item in items]


def _attribute(name: str, kind: str) -> Field:
    def read(parser: Parser, draft: Draft) -> None:
        if kind == "int":
            draft.attrs[name] = parser.integer()
        elif kind == "ints":
            draft.attrs[name] = tuple(parser.enclosed("[]", parser.integer))
        elif kind != "attr" and parser.accept("<"):
            draft.attrs[name] = Enum(kind, parser.take(WORD, "a keyword"))
            parser.expect(">")
        else:
            draft.attrs[name] = parser.attribute()

    def show(printer: Printer, op: Op) -> str:
        value = op.attrs.get(name)
        if value is None:
            return ""
        if isinstance(value, Enum) and value.kind == kind:
            return f"<{value.case}>"
        if kind == "ints":
            return attribute_text(list(value)) if value or name in _NEVER_ELIDED else ""
        return str(value) if kind == "int" else attribute_text(value)

    return Field(read, show, attributes=(name,))


def _keyword(name: str) -> Field:
    def read(parser: Parser, draft: Draft) -> None:
        if parser.accept(name):
            draft.attrs[name] = UNIT

    return Field(read, lambda _, op: f" {name}" if name in op.attrs else "", attributes=(name,))


def _flag(name: str) -> Field:
    """A unit attribute that the word before it stands for."""

    def read(parser: Parser, draft: Draft) -> None:
        draft.attrs[name] = UNIT

    return Field(read, lambda _, op: " " * (name in op.attrs), attributes=(name,))


def _result_list(show: Callable[[Printer, Op], str]) -> Callable[[str], Field]:
    def read(parser: Parser, draft: Draft) -> None:
        draft.types = parser.result_types()

    return lambda name: Field(read, show)


def _in_parentheses(printer: Printer, op: Op) -> str:
    types = printer.types(op.results)
    return f"({types})" if len(op.results) > 1 else types


def _region(number: str) -> Field:
    return Field(
        lambda parser, draft: draft.regions.append(parser.region() or [Block()]),
        lambda printer, op: printer.region(op.regions[int(number)], header=bool(op.body.args)),
    )


FIELD_KINDS.update(
    t=_operand_types,
    mixed=_mixed,
    keyword=_keyword,
    flag=_flag,
    region=_region,
    tuple=_result_list(_in_parentheses),
    signature=_result_list(lambda printer, op: _in_parentheses(printer, op) or "()"),
)


def define(names: str, groups: str, syntax: str | Syntax, **facts: Any) -> None:
    """Declare the ops in `names`, which share all their facts."""
    split = tuple(groups.split())
    positions = {group.rstrip("*?"): index for index, group in enumerate(split)}
    GROUP_NAMES.update(positions)
    if isinstance(text := syntax, str):  # compiled on first use, to keep start-up quick
        facts["format"] = text
        syntax = Syntax(
            lambda parser, name, loc: _compile(text, split).parse(parser, name, loc),
            lambda printer, op: _compile(text, split).print(printer, op),
        )
    for name in names.split():
        OPS.register(name)(OpDef(name, split, syntax, positions=positions, **facts))
