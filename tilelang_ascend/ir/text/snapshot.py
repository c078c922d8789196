"""An op as JSON data, whole locations included, for the disk cache.

It is several times quicker to write and read than MLIR text, because each distinct type, set of
attributes and location is spelled once. It is no saved format: only the source that wrote a
snapshot ever reads it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...errors import Location
from ..attributes import dictionary_text
from ..core import Block, Op, Value
from ..types import Type
from .scanner import Scanner


def location_data(location: Location) -> dict[str, Any]:
    caller = location.caller and location_data(location.caller)
    return vars(location) | {"text": location.source, "caller": caller}


def location_from(data: dict[str, Any]) -> Location:
    return replace(Location(**data), caller=data["caller"] and location_from(data["caller"]))


def snapshot(top: Op) -> dict[str, Any]:
    values: dict[Value, int] = {}
    types: dict[Type, int] = {}
    attributes: dict[str, int] = {}
    locations: dict[Location, int] = {}

    def define(new: list[Value]) -> list[int]:
        for value in new:
            values[value] = len(values)
        return [types.setdefault(value.type, len(types)) for value in new]

    def write(op: Op) -> list[Any]:
        regions = [
            [[define(block.args), [*map(write, block.ops)]] for block in region]
            for region in op.regions
        ]
        return [
            op.name,
            locations.setdefault(op.loc, len(locations)),
            [values.get(value) for value in op.operands],
            op.segments,
            attributes.setdefault(dictionary_text(op.attrs) if op.attrs else "{}", len(attributes)),
            sorted(op.properties),
            regions,
            define(op.results),
        ]

    return {
        "op": write(top),
        "types": [str(type_) for type_ in types],
        "attributes": list(attributes),
        "locations": [location_data(location) for location in locations],
    }


def restore(data: dict[str, Any]) -> Op:
    types = [Scanner(text, "").type() for text in data["types"]]
    attributes = [Scanner(text, "").dictionary() for text in data["attributes"]]
    locations = [location_from(fields) for fields in data["locations"]]
    values: list[Value] = []

    def read_block(arguments: list[int], ops: list[Any]) -> Block:
        block = Block(types[number] for number in arguments)
        values.extend(block.args)
        for op in ops:
            block.append(read(op))
        return block

    def read(fields: list[Any]) -> Op:
        name, location, operands, segments, attrs, properties, regions, results = fields
        op = Op(
            name,
            locations[location],
            [[values[number] for number in operands]],
            [types[number] for number in results],
            dict(attributes[attrs]),
            [[read_block(*block) for block in region] for region in regions],
        )
        op.segments, op.properties = segments, frozenset(properties)
        values.extend(op.results)
        return op

    return read(data["op"])
