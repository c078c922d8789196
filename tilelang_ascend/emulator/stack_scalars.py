"""The vendor's 950 code keeps its buffer counters in `memref.alloca`. They are the scalar unit's
own, not data, so they become carried values before a module is run or timed.

    %c = alloca; for { store (load %c) + 1, %c }    =>    for (%c) { yield %c + 1 }
"""

from __future__ import annotations

import math

from ..errors import CompileError
from ..ir.builders.base import Builder
from ..ir.core import Block, Op, Value


def without_stack(module: Op) -> Op:
    if not module.find("memref.alloca"):
        return module
    module = module.clone()
    for alloca in module.find("memref.alloca"):
        cell = alloca.result
        users = {user.name for user in cell.users} - {"annotation.mark"}
        if math.prod(n or 0 for n in cell.shaped.shape) != 1 or users - {
            "memref.load",
            "memref.store",
        }:
            raise CompileError("the emulator only runs memref.alloca of one scalar", alloca.loc)
        _follow(alloca.block, cell, Builder.before(alloca).constant(0, cell.element))
        alloca.erase()
    return module


def _follow(block: Block, cell: Value, value: Value) -> Value:
    """Returns what `cell` holds at the end of `block`, given what it held at the start."""
    for op in list(block.ops):
        if cell in op.operands:
            value = op["value"] if op.name == "memref.store" else value
            op.replace_with(value)
        elif op.regions:
            stores = [user for user in cell.users if user.name == "memref.store"]
            if any(op in store.ancestors() for store in stores):
                value = _carry(op, cell, value)
            else:
                for inner in op.blocks:
                    _follow(inner, cell, value)
    return value


def _carry(op: Op, cell: Value, value: Value) -> Value:
    if op.name != "scf.if":
        op.set_group("inits", [*op.group("inits"), value])
    elif not op.regions[1]:
        op.regions[1].append(Block())
        op.blocks[1].parent = op
        op.blocks[1].append(Op("scf.yield", op.loc, [[]]))
    for block in op.blocks:
        last = _follow(block, cell, value if op.name == "scf.if" else block.add_arg(value.type))
        block.terminator.set_group("values", [*block.terminator.group("values"), last])
    return op.add_result(value.type)
