"""Where a view starts, as C++."""

from __future__ import annotations

from ...errors import CompileError
from ...ir.core import Value
from ...ir.index import Index, expr_of
from ...ir.ops import VIEWS
from ...ir.shapes import placement_of
from .text import Text


def bit_address(view: Value, elements: Index = 0) -> tuple[Value | None, Index, Index]:
    """The argument that `view` is in, if any; an address in bytes; and how many bits lie beyond."""
    bits = (placement_of(view).offset + elements) * view.element.bits
    while op := view.defined_by(*VIEWS, "hivm.hir.bitcast"):
        view = op["src"]
        if op.name == "memref.view":
            argument, start, before = bit_address(view)
            return argument, start + expr_of(op["shift"]), bits + before
    if view.op is None and view.block.op.name == "func.func":
        return view, 0, bits
    if view.op is None or view.op.name != "hivm.hir.pointer_cast":
        raise CompileError("the route `pto` cannot choose between buffers at run time")
    address = view.op["addresses"]
    cast = address.defined_by("arith.index_cast")
    return None, expr_of(cast["src"] if cast else address), bits


def address(text: Text, view: Value, elements: Index = 0) -> str:
    """A number on the chip, and a pointer to bytes in GM."""
    argument, start, bits = bit_address(view, elements)
    offset = start + bits // 8
    if argument is None:
        return text(offset)
    return text(argument) + ("" if offset == 0 else f" + {text(offset)}")
