"""Register SIMD: Vector ops become calls to vector functions, on chips that have registers.

Needs buffers. Each loop nest is one function. A result is stored to UB only if something outside
its nest reads it, and a buffer that is then unused goes away.

    vmul %x, %half -> %t; vadd %t, %x -> %y    =>    call @k_simd_0(%x, %y)
    @k_simd_0: for %j step 64 { %r = read %x[%j]; write %r * 0.5 + %r, %y[%j] }
"""

from __future__ import annotations

from collections.abc import Iterator

from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.builders.base import Builder
from ...ir.core import Block, Op, Value
from ...ir.effects import accesses, core_of, is_pure
from ...ir.ops import COPY
from ...ir.shapes import root_of
from ...ir.simplify import simplify
from ...ir.vector_functions import SIMD
from ..analysis.buffers import Allocation, allocations
from ..context import Context
from .nests import Nest, Step, fuse, place_of, step_of
from .outlining import outline
from .register_code import register_code


def vectorize(function: Op, context: Context) -> None:
    registers = context.chip.registers
    if not registers:
        return
    fusing = context.options.register_fusion
    manual, buffers = SyncPolicy.of(function).manual, allocations(function, context.chip)
    runs = [
        (run[-1].op, fuse(run, registers) if fusing else [Nest([step]) for step in run])
        for op in function.walk()
        for block in op.blocks
        for run in _runs(block, fusing, manual)
    ]
    for nest in (nest for _, nests in runs for nest in nests):
        members = {step.op for step in nest.steps}
        for step in nest.steps:
            step.stored = not fusing or _is_needed(step, members, buffers)
    for last, nests in runs:
        for nest in nests:
            b = Builder.before(last)
            b.loc = nest.steps[0].op.loc
            if any(step.stored for step in nest.steps):
                outline(register_code(nest, nest.lanes(registers), b), b, SIMD, context)
        for step in (step for nest in nests for step in nest.steps):
            step.op.erase()
    simplify(function)


def _runs(block: Block, fusing: bool, manual: bool) -> Iterator[list[Step]]:
    """The longest runs of steps that can all wait until the last of them."""
    run: list[Step] = []
    for op in block.ops:
        step = step_of(op)
        if step is None and (is_pure(op) or op.name == "memref.alloc"):
            continue
        if step:
            # A fault in the author's own buffers and flags must be blamed on the right line.
            exposed = manual or any(_is_by_hand(operand.view) for operand in step.reads)
            ends = not fusing or (exposed and bool(run) and _line(op) != _line(run[0].op))
        else:
            ends = manual or not _can_overtake(op, run)
        if run and ends:
            yield run
            run = []
        run += [step] if step else []
    if run:
        yield run


def _line(op: Op) -> tuple[str, int]:
    return op.loc.file, op.loc.statement


def _is_by_hand(view: Value) -> bool:
    alloc = root_of(view).op
    return alloc is not None and tile.BY_HAND in alloc.attrs


def _can_overtake(op: Op, run: list[Step]) -> bool:
    if op.name not in (COPY, "memref.load") or core_of(op) == "cube":
        return False
    fixed = [root_of(view).op for view, _ in accesses(op)]
    if any(alloc and tile.ADDRESS in alloc.attrs for alloc in fixed):
        return False  # it may share its bytes with any other buffer
    written = {step.target.place[0] for step in run}
    touched = written | {operand.place[0] for step in run for operand in step.reads}
    return not any(root_of(v) in (touched if writes else written) for v, writes in accesses(op))


def _is_needed(step: Step, nest: set[Op], buffers: dict[Value, Allocation]) -> bool:
    """Whether an op outside `nest` may read what `step` writes."""
    place, block = step.target.place, step.op.block
    buffer = buffers.get(place[0])
    if buffer is None:
        return True
    users = list(dict.fromkeys(buffer.users))
    for user in users[users.index(step.op) + 1 :]:
        if user.block is not block or (user not in nest and _reads(user, place[0])):
            return True
        if _replaces(user, place):
            return False
    kept = buffer.op.attrs.keys() & {tile.BY_HAND, tile.ADDRESS, tile.PINNED}
    if kept or any(tile.LAG in user.attrs for user in place[0].users):
        return True
    if buffer.op.block is block:
        return False
    # The buffer outlives this block, which may run again.
    starts_afresh = _replaces(users[0], place) and not _reads(users[0], place[0])
    return not starts_afresh or any(user.block is not block for user in users)


def _reads(op: Op, root: Value) -> bool:
    if op.name == "func.call":
        return True
    groups = (op.group(group) for group in op.definition.reads if group != "dst")
    return any(value.is_memref and root_of(value) is root for group in groups for value in group)


def _replaces(op: Op, place: tuple[object, ...]) -> bool:
    return op.name != "func.call" and any(place_of(view) == place for view in op.group("dst"))
