"""SIMT: gathers, scatters, indexed atomics and `tile.threads` loops become thread functions.

Needs buffers. Threads read and write GM themselves, so a transfer in such a loop turns into a
thread for each element. The dense code around the loop stays as it is, and meets the threads in
UB. A loop that also does tile arithmetic, prints or synchronises stays on the scalar unit.

    for %i {threads} { copy %table[%ids[%i], :], %rows[%i, :] }    =>    call @k_simt_0(...)
    @k_simt_0: for %i {threads} { for %j {threads} { %rows[%i, %j] = %table[%ids[%i], %j] } }
"""

from __future__ import annotations

from contextlib import ExitStack

from ...errors import CompileError
from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.attributes import UNIT
from ...ir.builders.base import Builder
from ...ir.core import Block, Op, Value
from ...ir.dialects.vector import ATOMIC_KINDS
from ...ir.effects import accesses, has_effect, is_pure, ops_between, uses_both_vector_cores
from ...ir.index import Index, expr_of
from ...ir.ops import COPY, memory_of
from ...ir.shapes import root_of, shape_of
from ...ir.simplify import remove_dead_code, simplify
from ...ir.vector_functions import SIMT
from ..context import Context
from .nests import place_of
from .outlining import captured_by, outline

_FILL = "hivm.hir.vbrc"
_ON_FLOATS = {"add": "addf", "max": "maximumf", "min": "minimumf"}
_ON_INTEGERS = {"add": "addi", "max": "maxs", "min": "mins", "and": "andi", "or": "ori"}


def simt(function: Op, context: Context) -> None:
    # An author's own flags name the scalar unit and the transfer pipes, so the work stays there.
    if not context.chip.simt or SyncPolicy.of(function).manual:
        return
    paired, found = uses_both_vector_cores(function), False
    for loop in function.find("scf.for"):
        irregular = tile.THREADS in loop.attrs or tile.SCATTER in loop.attrs
        if irregular and function in loop.ancestors() and not loop.results:
            moves = _moves(loop)
            if moves is not None and _can_call(loop, paired):
                _lower(loop, moves, context)
                found = True
    if found:
        context.chip = context.chip.beside_threads()
        simplify(function)


def _moves(loop: Op) -> dict[Op, Value] | None:
    """For each copy and fill, where its data first came from; `None` if threads cannot run this.

    A buffer inside the loop would be one for each thread, so it may only pass data straight on.
    """
    sources: dict[Op, Value] = {}
    staged: dict[Value, Op] = {}
    for op in loop.body.walk():
        views = [view for view, _ in accesses(op)]
        if any(memory_of(view) not in ("GM", "UB") for view in views):
            return None
        if op.name in (COPY, _FILL) and _is_plain(op):
            source = op["src"]
            if source.is_memref and _is_private(source, loop):
                writer = staged.pop(root_of(source), None)
                if not writer or not _passes_on(writer, op):
                    return None
                source = sources.pop(writer)
            if source.is_memref and root_of(source) is root_of(op["dst"]):
                return None
            sources[op] = source
            if _is_private(op["dst"], loop):
                staged[root_of(op["dst"])] = op
        elif op.name in ("memref.load", "memref.store"):
            if _is_private(views[0], loop):
                return None
        elif _is_assertion(op):
            continue
        elif not (is_pure(op) or op.name.startswith("scf.") or op.name == "memref.alloc"):
            return None
    return None if staged else sources


def _is_assertion(op: Op) -> bool:
    """Many are the tracer's own, as on a narrowed int, and must not cost a loop its threads."""
    return op.name == "cf.assert" and tile.FINDING not in op.attrs


def _is_private(view: Value, loop: Op) -> bool:
    return loop.contains(root_of(view))


def _is_plain(op: Op) -> bool:
    if op.name == _FILL:
        return not op["src"].is_memref
    kinds = _ON_FLOATS if op["dst"].element.is_float else _ON_INTEGERS
    known = tile.ATOMIC not in op.attrs or op.attrs[tile.ATOMIC] in kinds
    options = op.attrs.keys() - {tile.CORE, tile.UNALIGNED, tile.ATOMIC}
    return known and not options and op["src"].element is op["dst"].element


def _passes_on(writer: Op, reader: Op) -> bool:
    if writer.block is not reader.block or tile.ATOMIC in writer.attrs:
        return False
    same = place_of(writer["dst"]) == place_of(reader["src"])
    return same and all(_is_assertion(op) for op in ops_between(writer, reader) if has_effect(op))


def _can_call(loop: Op, paired: bool) -> bool:
    ops = loop.walk()
    try:
        for value in captured_by(ops):
            if value.is_memref:
                shape_of(value)
    except CompileError:
        return False  # the sync pass must know the extent of what a call touches
    views = [view for op in ops for view, writes in accesses(op) if writes]
    written = {memory_of(view) for view in views if not _is_private(view, loop)}
    # Only one of two Vector cores writes GM, and the other would miss its results in UB.
    shared_out = any(tile.EACH_VECTOR_CORE in op.attrs for op in loop.ancestors())
    inside = [view for op in ops for view, _ in accesses(op) if not _is_private(view, loop)]
    bytewise = all(view.element.bits >= 8 for view in inside)
    return bytewise and bool(written) and (len(written) == 1 or shared_out or not paired)


def _lower(loop: Op, moves: dict[Op, Value], context: Context) -> None:
    for op, source in moves.items():
        _by_elements(op, source)
    for op in loop.find(COPY, _FILL):
        op.erase()
    b, body = Builder.after(loop), Block()
    b.stamp = next((Builder.before(op).stamp for op in loop.walk() if tile.CORE in op.attrs), {})
    body.append(loop.detach())
    outline(body, b, SIMT, context)
    remove_dead_code(context.extra[-1])


def _by_elements(op: Op, source: Value) -> None:
    b, target, counters = Builder.before(op), op["dst"], list[Index]()

    def position(view: Value) -> list[Index]:
        moving = iter(counters)
        return [0 if size == 1 else next(moving) for size in shape_of(view)]

    with ExitStack() as loops:
        for size in (size for size in shape_of(target) if size != 1):
            loop = b.loop(0, size)
            loop.attrs[tile.THREADS] = UNIT
            loops.enter_context(b.inside(loop.body))
            counters.append(expr_of(loop.body.args[0]))
        value = b.load(source, position(source)) if source.is_memref else source
        if tile.ATOMIC not in op.attrs:
            b.store(value, target, position(target))
            return
        kind = (_ON_FLOATS if value.element.is_float else _ON_INTEGERS)[op.attrs[tile.ATOMIC]]
        attrs, at = {"kind": ATOMIC_KINDS.index(kind)}, b.indices(position(target))
        b.op("memref.atomic_rmw", [value.type], attrs, value=value, dst=target, indices=at)
