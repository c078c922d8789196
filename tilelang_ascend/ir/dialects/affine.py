"""Affine maps as ops, and the loops and accesses that are written with them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...errors import Location
from ..attributes import AffineMap, Number, affine_text
from ..core import Op, Value
from ..text.formats import FIELD_KINDS, Draft, Field, Syntax, define
from ..text.parser import Parser
from ..text.printer import Printer
from ..types import INDEX
from .memref import element_type
from .scf import parse_carried, print_carried, terminated

_BOUNDS = (("lowerBoundMap", "lower", "max"), ("upperBoundMap", "upper", "min"))


def _read_operands(parser: Parser) -> list[Value]:
    values = parser.enclosed("()", parser.value)
    return values + (parser.enclosed("[]", parser.value) if parser.peek("[") else [])


def _show_operands(printer: Printer, map_: AffineMap, values: Sequence[Value]) -> str:
    symbols = printer.values(values[map_.dims :])
    return f"({printer.values(values[: map_.dims])})" + (f"[{symbols}]" if symbols else "")


def _map_operands(name: str) -> Field:
    def read(parser: Parser, draft: Draft) -> None:
        draft.groups[name] = _read_operands(parser)

    return Field(read, lambda printer, op: _show_operands(printer, op.attrs["map"], op.operands))


def _subscripts(name: str) -> Field:
    """`[%i + 1, symbol(%n)]`: a map written on its operands."""

    def read(parser: Parser, draft: Draft) -> None:
        found: dict[str, list[Value]] = {"d": [], "s": []}

        def leaf() -> tuple[str, int]:
            kind = "s" if parser.accept("symbol") else "d"
            value = parser.enclosed("()", parser.value)[0] if kind == "s" else parser.value()
            if value not in found[kind]:
                found[kind].append(value)
            return kind, found[kind].index(value)

        results = parser.enclosed("[]", lambda: parser.affine_expression(leaf))
        draft.attrs["map"] = AffineMap(len(found["d"]), len(found["s"]), tuple(results))
        draft.groups[name] = found["d"] + found["s"]

    def show(printer: Printer, op: Op) -> str:
        map_, names = op.attrs["map"], [printer.value(value) for value in op.group(name)]

        def leaf(kind: str, number: int) -> str:
            return names[number] if kind == "d" else f"symbol({names[map_.dims + number]})"

        return f"[{', '.join(affine_text(node, leaf) for node in map_.results)}]"

    return Field(read, show, attributes=("map",))


def bounds_of(op: Op) -> list[tuple[AffineMap, tuple[Value, ...]]]:
    return [(op.attrs[name], op.group(group)) for name, group, _ in _BOUNDS]


def _parse_for(parser: Parser, name: str, loc: Location) -> Op:
    counter, groups = parser.new_name(), []
    attrs: dict[str, Any] = {}
    for keyword, (key, _, extreme) in zip(("=", "to"), _BOUNDS):
        parser.expect(keyword)
        parser.accept(extreme)
        if parser.peek("%"):
            attrs[key], operands = AffineMap(0, 1, (("s", 0),)), [parser.value()]
        elif parser.peek("#") or parser.peek("affine_map"):
            attrs[key], operands = parser.attribute(), _read_operands(parser)
        else:
            attrs[key], operands = AffineMap(0, 0, (parser.integer(),)), []
        groups.append(operands)
    attrs["step"] = Number(parser.integer() if parser.accept("step") else 1, INDEX)
    carried, inits = parse_carried(parser, "iter_args")
    body = terminated(parser.region([(counter, INDEX), *carried]), loc, "affine.yield")
    attrs |= parser.optional_dictionary()
    return Op(name, loc, [*groups, inits], [value.type for value in inits], attrs, [body])


def _print_for(printer: Printer, op: Op) -> str:
    low, high = (
        f"{extreme} {map_}{_show_operands(printer, map_, values)}"
        for (map_, values), (_, _, extreme) in zip(bounds_of(op), _BOUNDS)
    )
    text = f"affine.for {printer.value(op.body.args[0])} = {low} to {high}"
    text += f" step {op.attrs['step'].value}{print_carried(printer, op, 'iter_args')}"
    attrs = printer.dictionary(op, ["step", *(bound[0] for bound in _BOUNDS)])
    return f"{text} {printer.region(op.regions[0], elide='affine.yield')}{attrs}"


FIELD_KINDS.update(map_operands=_map_operands, subscripts=_subscripts)

define(
    "affine.apply affine.min affine.max",
    "values*",
    " {map:attr}{values:map_operands}{attrs}",
    infer=lambda op: [INDEX],
    pure=True,
)
define("affine.for", "lower* upper* inits*", Syntax(_parse_for, _print_for))
define("affine.yield", "values*", "{attrs}<? {values} : {values:t}?>")
define(
    "affine.load",
    "src indices*",
    " {src}{indices:subscripts}{attrs} : {src:t}",
    infer=element_type,
    reads=("src",),
)
define(
    "affine.store",
    "value dst indices*",
    " {value}, {dst}{indices:subscripts}{attrs} : {dst:t}",
    writes=("dst",),
)
