"""Leaves only Vector ops that are one instruction of PTO each, with their scratch.

It runs before planning and sync, which so cover all that it adds. An op that has no instruction as
it stands gets its operands spread out. Failing that, the scalar unit does it.

    vdiv %x, %scalar    =>    vbrc %scalar -> %row; vdiv %x, %row
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ...diagnostics import remark
from ...errors import CompileError
from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.attributes import UNIT
from ...ir.builders import sync
from ...ir.builders.base import Builder
from ...ir.builders.hfusion import identity_of
from ...ir.core import Op, Value
from ...ir.effects import accesses, pipe_in
from ...ir.elementwise import of_hivm
from ...ir.index import Shape, lower
from ...ir.ops import COPY, FLAG_OPS, MATMUL, memory_of
from ...ir.shapes import shape_of
from ...ir.simplify import simplify
from ...ir.types import I4, I16, I32, MemRef
from ..context import Context
from ..library.scalar_loops import COMBINERS, to_scalar_loops
from ..memory.bufferize import allocate
from .forms import axes_of, starts_on_a_block, tile_form
from .instructions import COMMUTATIVE, Instruction, instruction_for
from .padding import owns_padding
from .transfers import fit_transfer

_ONLY_ON_VECTOR = ("exp", "log", "sqrt")


def select_instructions(function: Op, context: Context) -> None:
    for op in function.body.walk():
        memories = {memory_of(view) for view, _ in accesses(op)}
        if op.name in (MATMUL, "memref.load", "memref.store") or "UB" not in memories:
            continue
        with _fenced(op, SyncPolicy.of(function).manual):
            if memories == {"UB"}:
                _select(op, function)
            elif op.name == COPY and memories == {"UB", "GM"}:
                for added in fit_transfer(op):
                    _select(added, function)
            else:
                raise CompileError(f"the route `pto` has no instruction for `{op.name}`", op.loc)
    simplify(function)


def _select(op: Op, function: Op) -> None:
    if _is_one_instruction(op, function) or _rewrite(op, function):
        return
    entry = of_hivm(op)
    name = entry.name if entry else op.name.rpartition(".")[2]
    if name in _ONLY_ON_VECTOR or any(view.element is I4 for view, _ in accesses(op)):
        raise CompileError(f"PTO cannot take `{name}` of a tile that lies like this", op.loc)
    element = op.group("src")[-1].element if op.group("src") else op["dst"].element
    remark(f"the scalar unit does this `{name}` of {element.numpy}, an element at a time", op.loc)
    to_scalar_loops(op, masks=True)


def _usable(op: Op, function: Op) -> Instruction | None:
    found = instruction_for(op)
    if found is None or not all(map(starts_on_a_block, found.views)):
        return None
    if found.overruns and not owns_padding(op["dst"]):
        return None
    return None if _takes_event_0(found) and _author_has_event_0(function) else found


def _takes_event_0(found: Instruction) -> bool:
    """PTO finishes a row of integers on the scalar unit."""
    reduces_rows = found.name in ("TROWSUM", "TROWMAX", "TROWMIN")
    return reduces_rows and not found.views[0].element.is_float


def _author_has_event_0(function: Op) -> bool:
    return any(
        {pipe_in(op, "set_pipe"), pipe_in(op, "wait_pipe")} == {"V", "S"}
        and op.case("static_event_id", "EVENT_ID0") == "EVENT_ID0"
        for op in function.find(*FLAG_OPS)
    )


def _is_one_instruction(op: Op, function: Op) -> bool:
    found = _usable(op, function)
    if found is None:
        return False
    b = Builder.before(op)
    if found.scratch:
        op.set_group("temp", [allocate(b, found.scratch, found.views[-1].element, "UB")])
    if _takes_event_0(found):
        function.attrs[tile.SCALAR_EVENT_TAKEN] = UNIT
    for axis in op.attrs.get("reduce_dims", ()):
        if lower(length := shape_of(op["src"])[axis]) < 1:  # an empty tile's op is left out
            element, empty = op["dst"].element, b.branch(b.compare("sle", length, 0))
            with b.inside(empty.body):
                identity = b.constant(identity_of(COMBINERS[op.case("arith")], element), element)
                _select(b.op("hivm.hir.vbrc", src=identity, dst=op["dst"]), function)
    return True


def _rewrite(op: Op, function: Op) -> bool:
    """Try the same computation in a few instructions."""
    if op.name == "hivm.hir.vbrc" and op["src"].is_memref:
        return _broadcast_by_addition(op, function)
    entry = of_hivm(op)
    if entry is None or entry.arity == 1 or not _would_do_on_whole_tiles(op):
        return False
    sources, shape = list(op.group("src")), shape_of(op["dst"])
    if entry.name in COMMUTATIVE and not _is_whole(sources[0], shape):
        sources.reverse()
    for position in range(len(sources) + 1):
        op.set_group("src", sources)
        _state_broadcast(op)
        if _is_one_instruction(op, function):
            return True
        source = sources[position % len(sources)]
        if not _is_whole(source, shape) or entry.name == "select":
            by_row = entry.name == "div" and position == 1 and not source.is_memref
            sources[position % len(sources)] = _spread(source, op, by_row, function)
    return False


def _is_whole(source: Value, shape: Shape) -> bool:
    return source.is_memref and shape_of(source) == shape


def _would_do_on_whole_tiles(op: Op) -> bool:
    """Whether there is an instruction once every operand lies as the result does."""
    b, trial = Builder.before(op), op.clone()
    like = [allocate(b, shape_of(op["dst"]), x.element, "UB") for x in op.group("src")]
    trial.set_group("src", like)
    found = instruction_for(trial)
    trial.erase()
    return found is not None and starts_on_a_block(op["dst"])


def _state_broadcast(op: Op) -> None:
    shapes = [shape_of(view) for view in op.group("src") if view.is_memref]
    whole = shape_of(op["dst"])
    axes = tuple(a for a, size in enumerate(whole) if any(own[a] != size for own in shapes))
    op.attrs.pop("broadcast", None)
    op.attrs |= {"broadcast": axes} if axes else {}


def _spread(source: Value, op: Op, by_row: bool, function: Op) -> Value:
    b, shape = Builder.before(op), shape_of(op["dst"])
    if _is_whole(source, shape) and _lies_as_new(source, b):
        return source
    if by_row:
        last = max((axis for axis, size in enumerate(shape) if size != 1), default=0)
        shape = tuple(size if axis == last else 1 for axis, size in enumerate(shape))
    spread = allocate(b, shape, source.element, "UB")
    own = shape_of(source) if source.is_memref else shape
    axes = tuple(axis for axis, size in enumerate(shape) if own[axis] != size)
    name = COPY if source.is_memref and not axes else "hivm.hir.vbrc"
    _select(
        b.op(name, (), {"broadcast_dims": axes} if axes else {}, src=source, dst=spread), function
    )
    return spread


def _lies_as_new(view: Value, b: Builder) -> bool:
    new = allocate(b, shape_of(view), view.element, "UB")
    return all(a.strides[0] == a.strides[1] for a in axes_of(shape_of(view), [view, new]))


def _broadcast_by_addition(op: Op, function: Op) -> bool:
    """Adding integers to zeros keeps any bits, takes a column too, and writes no padding."""
    b, views = Builder.before(op), [op["dst"], op["src"]]
    element = {16: I16, 32: I32}.get(op["dst"].element.bits)
    form = tile_form(axes_of(shape_of(op["dst"]), views), views)
    if element is None or form is None or not all(map(starts_on_a_block, views)):
        return False
    target, source = (
        view
        if view.element is element
        else b.convert("hivm.hir.bitcast", view, MemRef(type_.shape, element, type_.layout, "UB"))
        for view, type_ in ((view, view.memref) for view in views)
    )
    zero = b.constant(0, element)
    added = [
        b.op("hivm.hir.vbrc", src=zero, dst=target),
        b.op("hivm.hir.vadd", src=[target, source], dst=target),
    ]
    _state_broadcast(added[-1])
    op.erase()
    for new in added:
        _select(new, function)
    return True


@contextmanager
def _fenced(op: Op, manual: bool) -> Iterator[None]:
    """An author's flags know nothing of the pipes that a rewritten op moves to."""
    if not manual:
        yield
        return
    block, start = op.block, op.block.ops.index(op)
    following = block.ops[start + 1]
    yield
    made = block.ops[start : block.ops.index(following)]
    if [inner for top in made for inner in top.walk() if accesses(inner)] != [op]:
        _fence(made, following)


def _fence(ops: list[Op], following: Op) -> None:
    touching = [op for op in ops if any(map(accesses, op.walk()))]
    for op in [*touching, following]:
        b = Builder.before(op)
        b.stamp = {tile.CORE: "vector"}
        sync.barrier(b, "ALL")
    for op in touching:
        if op.regions and op.find(COPY):
            _fence(op.body.ops[:-1], op.body.terminator)
