"""Checks the structure of a module: operand counts, dominance, terminators and types."""

from __future__ import annotations

from collections.abc import Sequence

from ...errors import CompileError
from ..core import Block, Op, Value
from ..elementwise import of_hivm
from ..registry import OPS
from ..types import I1, Shaped

_TERMINATORS = {"func.func": "func.return", "scf.for": "scf.yield", "scf.if": "scf.yield"}


def verify(module: Op) -> None:
    _verify(module, set())


def require(holds: object, op: Op, message: str) -> None:
    if not holds:
        raise CompileError(f"malformed MLIR: {op.name} {message}", op.loc)


def _verify(op: Op, visible: set[Value]) -> None:
    for operand in op.operands:
        require(operand in visible, op, "uses a value that is not defined before it")
    if op.name in OPS:
        for group, count in zip(op.definition.groups, op.segments):
            fits = group[-1] == "*" or count == 1 or (group[-1] == "?" and not count)
            require(fits, op, f"has {count} operands for `{group.rstrip('?')}`")
        _verify_control_flow(op)
        _verify_shapes(op)
    for region in op.regions:
        defined: list[Value] = []
        for block in region:
            visible.update(block.args)
            defined += block.args
            for inner in block.ops:
                _verify(inner, visible)
                visible.update(inner.results)
                defined += inner.results
        visible.difference_update(defined)


def _same_types(op: Op, given: Sequence[Value], wanted: Sequence[Value]) -> None:
    a, b = [str(value.type) for value in given], [str(value.type) for value in wanted]
    require(a == b, op, f"passes ({', '.join(a)}) where ({', '.join(b)}) is expected")


def _ends_in(op: Op, block: Block, name: str) -> Op:
    require(block.ops and block.terminator.name == name, op, f"must end in {name}")
    return block.terminator


def _verify_control_flow(op: Op) -> None:
    if op.name in _TERMINATORS:
        require(op.regions and (op.regions[0] or op.name == "func.func"), op, "needs a body")
        for block in op.blocks:
            if op.name == "func.func" and block.ops and block.terminator.name not in OPS:
                continue  # it may be a jump
            end = _ends_in(op, block, _TERMINATORS[op.name])
            if op.name != "func.func":
                _same_types(end, end.operands, op.results)
    if op.name == "scf.for":
        _same_types(op, op.group("inits"), op.results)
        _same_types(op, [op["start"], *op.group("inits")], op.body.args)
    elif op.name == "scf.if":
        require(op["condition"].type is I1, op, "needs an i1 condition")
        require(len(op.blocks) == 2 or not op.results, op, "with results needs an else")
    elif op.name == "scf.while":
        require(len(op.blocks) == 2, op, "needs two regions")
        before, after = op.blocks
        passed = _ends_in(op, before, "scf.condition").operands[1:]
        _same_types(op, op.operands, before.args)
        _same_types(op, passed, after.args)
        _same_types(op, passed, op.results)
        _same_types(op, _ends_in(op, after, "scf.yield").operands, before.args)


def _verify_shapes(op: Op) -> None:
    alike = op.name.endswith(("elemwise_unary", "elemwise_binary", "memref.copy"))
    if not (alike or (of_hivm(op) and not op.attrs.get("transpose"))):
        return
    require(op.group("src") and op.group("dst"), op, "needs inputs and an output")
    wanted = op["dst"].type
    require(isinstance(wanted, Shaped), op, "needs a shaped output")
    for source in op.group("src"):
        if isinstance(source.type, Shaped) and source.type.rank:
            sizes = zip(source.type.shape, op["dst"].shaped.shape)
            spread = op.attrs.get("broadcast", ())
            fits = all(a == b or None in (a, b) or i in spread for i, (a, b) in enumerate(sizes))
            same_rank = source.type.rank == op["dst"].shaped.rank
            require(fits and same_rank, op, f"mixes {source.type} and {wanted}")
