"""Reads what Huawei's compiler wrote, and leads it back to the kernel's lines."""

from __future__ import annotations

import re
from dataclasses import replace

from ..errors import CompileError, Location, message_of
from ..ir import tile
from ..ir.attributes import UNIT
from ..ir.core import Op
from ..ir.mlir import parse
from ..ir.ops import path_of
from ..ir.text.locations import Origin
from ..target.chips import ROW_BYTES, Chip

_Place = tuple[str, int, int]
_QUOTED_PLACE = re.compile(r'loc\("(.*?)":(\d+):(\d+)\)')


def read_back(text: str, function: Op, chip: Chip) -> Op:
    """`text` is its HIVM for `function`, with locations."""
    module, lines = parse(text, f"<bishengir {function.attrs['sym_name']}>"), _lines_of(function)
    for op in module.walk():
        written = op.loc.written if isinstance(op.loc, Origin) else None
        op.loc = _origin(written or op.loc, lines.get(_place(op.loc)), function.loc)
        op.attrs.pop(tile.THREADS, None)  # it runs them in turn, through one buffer
        if _takes_any_address(op, chip):
            op.attrs[tile.UNALIGNED] = UNIT
        if op.case("dual_dst_mode", "NO_DUAL") != "NO_DUAL" and _converts(op):
            raise CompileError(
                "it converts a product on the way to both Vector cores, which fixpipe cannot",
                op.loc,
            )
        if op.case("atomic_kind", "none") != "none" and _is_an_unaligned_half(op):
            raise CompileError("its routine would skip an atomic of half a row", op.loc)
    return module


def blamed_line(refusal: CompileError, function: Op) -> Location:
    """The line of `function` that one of its messages names, or else the function's own."""
    lines, named = _lines_of(function), _QUOTED_PLACE.findall(message_of(refusal))
    places = [(file, int(line), int(column) - 1) for file, line, column in reversed(named)]
    return next((lines[place] for place in places if place in lines), function.loc)


def _place(location: Location) -> _Place:
    return location.file, location.line, location.column


def _lines_of(function: Op) -> dict[_Place, Location]:
    return {_place(op.loc): op.loc for op in reversed(function.walk())}


def _origin(written: Location, line: Location | None, function: Location) -> Location:
    written = replace(written, text=written.source.partition(" loc(")[0])
    if line is None or line == function:  # its own flags and set-up belong to no line
        return written
    return Origin(**{**vars(line), "written": written})


def _takes_any_address(op: Op, chip: Chip) -> bool:
    """Its routines for these hand unaligned operands to the scalar unit, under their own flags."""
    if op.name == "hivm.hir.copy":
        return path_of(op) == ("UB", "UB")
    return op.name.startswith("hivm.hir.v") and not chip.registers


def _is_an_unaligned_half(store: Op) -> bool:
    """`tiled_op` marks what it has shared between the Vector cores."""
    shape, bits = store["src"].shaped.shape, store["src"].element.bits
    return (
        "tiled_op" in store.attrs
        and len(shape) == 1
        and (shape[0] or 1) * bits % (8 * ROW_BYTES) > 0
    )


def _converts(fixpipe: Op) -> bool:
    rectifies = fixpipe.case("pre_relu", "NO_RELU") != "NO_RELU"
    return rectifies or fixpipe["src"].element is not fixpipe["dst"].element
