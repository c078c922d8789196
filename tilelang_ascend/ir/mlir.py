"""Reads and prints MLIR text."""

from __future__ import annotations

from collections.abc import Mapping

from .._cpython import heavy
from . import dialects, tile  # noqa: F401  (fills the table of ops)
from .attributes import bare_or_quoted
from .core import Op
from .implicit import implicit_parts
from .text.locations import LocationReader
from .text.parser import Parser
from .text.printer import Printer


@heavy
def parse(text: str, file: str = "<mlir>", renamed: Mapping[str, str] | None = None) -> Op:
    """The `builtin.module` that `text` holds, or one wrapped around its ops.

    `renamed` gives the real names of files that the text's locations call by others.
    """
    parser = Parser(text, file)
    start = parser.location()
    try:
        top, blobs = parser.whole_file()
        reader = LocationReader(parser, renamed or {})
        for op, position in parser.located:
            op.loc = reader.at(position, op.loc)
    except RecursionError:
        parser.fail("nested too deeply")
    alone = len(top.ops) == 1 and top.ops[0].name == "builtin.module"
    module = top.ops[0].detach() if alone else Op("builtin.module", start, regions=[[top]])
    module.attrs.pop(tile.RESOURCES, None)
    module.attrs |= {tile.RESOURCES: blobs} if blobs else {}
    return module


def print_mlir(op: Op, generic: bool = False, locations: bool = False) -> str:
    blobs = op.attrs.get(tile.RESOURCES, {})
    entries = ",\n".join(f'      {bare_or_quoted(name)}: "{data}"' for name, data in blobs.items())
    trailer = f"{{-#\n  dialect_resources: {{\n    builtin: {{\n{entries}\n    }}\n  }}\n#-}}\n"
    return Printer(generic, locations, implicit_parts).op(op) + "\n" + (trailer if blobs else "")
