"""Reads the front end's Linalg, which has a few ops that no other source emits."""

from __future__ import annotations

import re

from ...errors import CompileError, Location
from ...ir.core import Op
from ...ir.dialects.linalg import NAMED
from ...ir.registry import OPS, define
from ...ir.text.parser import parse

# Becomes `hivm.hir.custom`, which the MLIR reader only takes for elementwise functions.
ROUTINE = "triton.routine"
ADDRESS_OF = "memref.extract_aligned_pointer_as_index"

for _name, _groups, _syntax in (
    ("gpu.barrier", "", "{attrs}"),
    ("hfusion.histogram", "src", " {src}, {num_bins:int}{attrs} : {src:t} -> {results}"),
    (ADDRESS_OF, "src", " {src} : {src:t} -> {results}{attrs}"),
):
    if _name not in OPS:
        define(_name, _groups, _syntax)
define(ROUTINE, "src* dst* temp*", NAMED, reads=("src",), writes=("dst",))


def read_linalg(text: str, name: str) -> Op:
    try:
        module = parse(text, f"<Linalg of {name}>")
    except CompileError as error:
        if error._locations and (origin := _origin(text, error._locations[0].line)):
            error._locations = [origin]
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
