"""Turns a block of ops into a vector function and a call to it."""

from __future__ import annotations

from ...ir import abi, tile
from ...ir.attributes import Enum, Symbol
from ...ir.builders.base import Builder
from ...ir.core import Block, Op, Value
from ...ir.effects import written_roots
from ...ir.shapes import root_of
from ...ir.types import Function
from ...ir.vector_functions import marks_of
from ..context import Context


def captured_by(ops: list[Op]) -> list[Value]:
    """The values from elsewhere that `ops`, all the ops of a region, use."""
    own = {v for op in ops for v in (*op.results, *(a for b in op.blocks for a in b.args))}
    return list(dict.fromkeys(v for op in ops for v in op.operands if v not in own))


def outline(body: Block, b: Builder, mode: str, context: Context) -> Op:
    """`body` is in no op yet. What it uses from outside becomes arguments, outputs last."""
    ops, operands = body.walk(), []
    for value in captured_by(ops):
        if constant := value.defined_by("arith.constant"):
            _rename(ops, value, body.insert(0, constant.clone()).result)
        else:
            operands.append(value)
    written = _written_views(ops)
    operands.sort(key=lambda value: value in written)
    for value in operands:
        _rename(ops, value, body.add_arg(value.type))
    body.append(Op("func.return", b.loc, [[]]))

    *_, caller = b.block.op.ancestors()
    name = f"{caller.attrs['sym_name']}_{mode.lower()}_{len(context.extra)}"
    attrs = {
        "sym_name": name,
        "function_type": Function(tuple(value.type for value in operands)),
        abi.CORE_TYPE: Enum(abi.CORE_TYPE, "AIV"),
    }
    context.extra.append(Op("func.func", b.loc, attrs=attrs | marks_of(mode), regions=[[body]]))
    attrs = {
        "callee": Symbol(name),
        tile.OUTPUTS: sum(value in written for value in operands),
        "hivm.tcore_type": Enum("hivm.tcore_type", "VECTOR"),
    }
    return b.op("func.call", (), attrs | marks_of(mode), values=operands)


def _written_views(ops: list[Op]) -> set[Value]:
    """The memrefs that `ops` write, and every view on the way from their roots."""
    found = written_roots(ops)
    for op in ops:
        for view in (value for group in op.definition.writes for value in op.group(group)):
            while view is not root_of(view):
                found.add(view)
                view = view.owner["src"]  # type: ignore[index]
    return found


def _rename(ops: list[Op], old: Value, new: Value) -> None:
    for op in ops:
        if op in old.users:
            op.replace_operand(old, new)
