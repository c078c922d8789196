"""Clean-ups that any stage may run: folding, common subexpressions, hoisting and dead code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import tile
from .core import Block, Op, Value
from .effects import has_effect, is_pure
from .folding import fold
from .index import constant_of
from .ops import LOOPS, ForLoop
from .shapes import root_of


def simplify(function: Op) -> None:
    _simplify_block(function.body, {}, function.body)
    remove_dead_code(function)


def _simplify_block(block: Block, known: dict[Any, Op], top: Block) -> None:
    """Constant folding, CSE and LICM, for the scalar and view ops of `block`."""
    work = block.ops[::-1]
    while work:
        op = work.pop()
        plain = op.name == "scf.if" and tile.EACH_VECTOR_CORE not in op.attrs
        if plain and (taken := constant_of(op["condition"])) is not None:
            side = op.regions[0 if taken else 1]
            work += side[0].ops[-2::-1] if side else ()
            inline(op, side)
        elif op.regions:
            for inner in op.blocks if op.name.startswith("scf.") else ():
                _simplify_block(inner, known, top)
        elif is_pure(op) and op.results and not op.result.is_tensor:
            _fold_merge_and_hoist(op, known, top)


def _fold_merge_and_hoist(op: Op, known: dict[Any, Op], top: Block) -> None:
    # Float arithmetic stays, so that `nan_check` can name the line that makes a NaN.
    folded = fold(op) if op.name == "arith.select" or not op.result.element.is_float else None
    if folded is not None:
        op.replace_with(folded)
        if folded.op and folded.defined_by("arith.constant"):
            _fold_merge_and_hoist(folded.op, known, top)
        return
    # Two buffers that take turns at one address keep an op each, by which reports name them.
    origin = op.loc if op.name == "hivm.hir.pointer_cast" else None
    key = (op.name, op.operands, op.result.type, repr(op.attrs), origin)
    first = known.setdefault(key, op)
    if first is not op:
        if op.ancestor_in(first.block):
            op.replace_with(*first.results)
            return
        known[key] = op
    if op.parent is not top:
        homes, place = [top, *(value.block for value in op.operands)], op
        while place.block not in homes:
            place = place.block.op
        if place is not op:
            op.move_before(place)


def inline(op: Op, region: list[Block]) -> None:
    """Replace `op` with the contents of one of its regions."""
    inner = list(region[0].ops) if region else []
    for moved in inner[:-1]:
        moved.move_before(op)
    op.replace_with(*(inner[-1].operands if inner else ()))


def incoming_values(value: Value) -> list[Value]:
    """The values that a loop's or a branch's result or argument can take."""
    op = value.op or value.block.op
    values = op.results if value.op else value.block.args
    position = values.index(value)
    if op.name == "scf.if":
        return [block.terminator.operands[position] for block in op.blocks]
    if op.name == "scf.for":
        position -= not value.op
        if position >= 0:
            return [op.group("inits")[position], op.body.terminator.operands[position]]
    if op.name == "scf.while":
        before, after = op.blocks
        if value.owner is before:
            return [op.operands[position], after.terminator.operands[position]]
        return [before.terminator.operands[position + 1]]
    return []


def live_ops(function: Op, needed: Callable[[Op], bool]) -> tuple[set[Op], set[Value]]:
    """The ops that `needed` selects, with all that they depend on."""
    ops: set[Op] = set()
    values: set[Value] = set()
    work = [op for op in function.body.walk() if needed(op)]
    used: list[Value] = []
    top = function.body
    while work or used:
        while used:
            value = used.pop()
            if value not in values:
                values.add(value)
                owner = value.owner
                op = owner if isinstance(owner, Op) else owner.op
                work.append(op)
                if op.regions:
                    used += incoming_values(value) + _partners(value)
        while work:
            op = work.pop()
            if op in ops or op is function:
                continue
            ops.add(op)
            if op.parent is not top:
                work.append(op.block.op)
            if not op.regions or op.name == "scf.if":
                used += op.operands
            elif op.name == "scf.while":
                used.append(op.body.terminator.operands[0])
            elif op.name == "scf.for":
                used += ForLoop.of(op).bounds
            else:
                used += op.operands
                work += op.walk()[1:]
    return ops, values


def _partners(value: Value) -> list[Value]:
    """Loop arguments and results that share a position stay or go together."""
    op = value.op or value.block.op
    if op.name not in LOOPS:
        return []
    lists = [op.results, *(block.args[op.name == "scf.for" :] for block in op.blocks)]
    own = next((values for values in lists if value in values), None)
    return [v for values in lists for v in values[own.index(value) :][:1]] if own else []


def remove_dead_code(function: Op, needed: Callable[[Op], bool] = has_effect) -> None:
    ops, values = live_ops(function, lambda op: needed(op) or op.name == "func.return")
    for op in function.body.walk():
        if op.regions and op in ops and op.name.startswith("scf."):
            _drop_carried(op, values)
    _sweep(function.body, ops)
    _remove_unread_staging(function)


def _sweep(block: Block, live: set[Op]) -> None:
    kept = []
    for op in block.ops:
        if op in live or op.name in ("scf.yield", "scf.condition"):
            kept.append(op)
            for inner in op.blocks if op.regions else ():
                _sweep(inner, live)
        else:
            op.parent = None
            op.erase()
    block.ops = kept


def _drop_carried(op: Op, live: set[Value]) -> None:
    def keep(values: Any) -> list[Value]:
        return [value for position, value in enumerate(values) if position not in dead]

    dead = {position for position, result in enumerate(op.results) if result not in live}
    if not dead:
        return
    op.results = keep(op.results)
    if op.name in LOOPS:
        op.set_group("inits", keep(op.group("inits")))
    counters = op.name == "scf.for"
    for block in op.blocks:
        block.args = block.args[:counters] + keep(block.args[counters:])
        block.terminator.set_group("values", keep(block.terminator.group("values")))


def _remove_unread_staging(function: Op) -> None:
    """Drop a load whose value nothing uses."""
    unread = [
        op
        for op in function.find("memref.copy")
        if root_of(op["dst"]).defined_by("memref.alloc")
        and op["dst"].memref.memory is None
        and len(op["dst"].users) == 1
        and root_of(op["dst"]) is op["dst"]
    ]
    for op in unread:
        op.erase()
    if unread:
        remove_dead_code(function)
