"""Reads the front end's Linalg, with each op at its place in the Triton source."""

from __future__ import annotations

import re

from ...errors import CompileError, Location, locations_of
from ...ir.core import Op
from ...ir.mlir import parse


def read_linalg(text: str, name: str) -> Op:
    try:
        module = parse(text, f"<Linalg of {name}>")
    except CompileError as error:
        places = locations_of(error)
        if places and (origin := _origin(text, places[0].line)):
            places[:] = [origin]
        raise
    for op in module.walk():
        op.loc = _in_source(op.loc)
    return module


def _in_source(place: Location) -> Location:
    """Without the line of Linalg, which the author has never seen."""
    caller = place.caller and _in_source(place.caller)
    return Location(place.file, place.line, place.column, place.end_column, place.text, caller)


def _origin(text: str, line: int) -> Location | None:
    """The place in the Triton source of a line that could not be read."""
    aliases = dict(re.findall(r"^(#loc\d*) = (.*)$", text, re.MULTILINE))
    found = "".join(text.splitlines()[line - 1 : line]).rpartition(" loc(")[2]
    while alias := re.search(r"#loc\d*\b", found):
        found = aliases.pop(alias[0], "")
    place = re.search(r'"(.*)":(\d+):(\d+)', found)
    return Location(place[1], int(place[2]), int(place[3])) if place else None
