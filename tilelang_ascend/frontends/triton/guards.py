"""Keeps masked-off lanes away from memory.

For a mask that is not a prefix of each axis, the front end accesses every lane and then selects:
a load may leave its tensor, and a store writes back what it read, over other blocks' results. The
select has the source location of the access, which tells it from one that the author wrote.

    copy %view, %tile; select %mask, %tile, %other
        =>    if all(%mask) { copy } else if any(%mask) { for each lane: if %mask[lane] { load } }
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.effects import is_pure
from ...ir.index import Index, expr_of
from ...ir.ops import STORES
from ...ir.shapes import index_list, root_of, shape_of
from ...ir.types import I16


def guard_masked_accesses(function: Op) -> None:
    for store in function.find(*STORES):
        if _in_gm(store["dst"]):
            _guard_store(store)
    for select in function.find("arith.select"):
        if select.result.users:
            _guard_load(select)


def _in_gm(view: Value) -> bool:
    return view.is_memref and not root_of(view).defined_by("memref.alloc")


def _made_with(value: Value, access: Op, *names: str) -> Op | None:
    op = value.defined_by(*names)
    return op if op and op.loc == access.loc else None


def _hoist(value: Value, user: Op) -> None:
    """The front end may compute a mask after the access that it belongs to."""
    op = value.op
    place = user.ancestor_in(op.block) if op else None
    if op and place and op.block.ops.index(op) > op.block.ops.index(place) and is_pure(op):
        for operand in op.operands:
            _hoist(operand, place)
        op.move_before(place)


def _flags(b: TensorBuilder, mask: Value, user: Op) -> Value:
    """The mask as numbers, which can be reduced and read one by one; made outside the loops."""
    _hoist(mask, user)
    return (TensorBuilder.after(mask.op) if mask.op else b).cast(mask, I16)


@contextmanager
def _where(b: TensorBuilder, flag: Value) -> Iterator[None]:
    with b.inside(b.branch(b.apply("ne", flag, b.like(0, flag))).body):
        yield


def _guard(access: Op, flags: Value, one: Callable[[TensorBuilder, list[Index]], None]) -> None:
    """`flags` has the shape of the access; `one` builds the access of a single lane."""
    b, shape = TensorBuilder.before(access), shape_of(flags)
    least, most = (b.extract(b.reduce(flags, k, range(len(shape))), []) for k in ("min", "max"))
    branch = b.branch(b.apply("ne", least, b.like(0, least)), otherwise=True)
    access.move_before(branch.body.terminator)
    with b.inside(branch.blocks[1]), _where(b, most), ExitStack() as loops:
        lane = []
        for size in shape:
            body = b.loop(0, size).body
            loops.enter_context(b.inside(body))
            lane.append(expr_of(body.args[0]))
        with _where(b, b.extract(flags, lane)):
            one(b, lane)


def _part(b: TensorBuilder, flags: Value, window: Op, shape: Sequence[Index]) -> Value:
    part = b.slice(flags, index_list(window, "offsets"), index_list(window, "sizes"))
    return b.reshape(part, tuple(shape))


def _guard_store(store: Op) -> None:
    value, view, b = store["src"], store["dst"], TensorBuilder.before(store)
    window = _made_with(value, store, "tensor.extract_slice")
    if single := _made_with(value, store, "tensor.insert", "linalg.fill"):
        value = single.operands[0]
        window = _made_with(value, store, "tensor.extract")
    select = _made_with(window["src"] if window else value, store, "arith.select")
    if not select:
        return
    mask, kept = select["condition"], select["left"]
    if window:
        kept = b.insert(window.clone({select.result: kept})).result
    if single:
        kept = b.fill(kept, shape_of(view))
    store.set_group("src", [kept])
    if not mask.is_tensor or single:
        at = [expr_of(index) for index in window.group("indices")] if window else []
        flag = b.extract(_flags(b, mask, store), at) if mask.is_tensor else b.cast(mask, I16)
        with _where(b, flag):
            store.move_before(b.block.terminator)
        return

    def one(b: TensorBuilder, lane: list[Index]) -> None:
        ones = (1,) * len(lane)
        element = b.fill(b.extract(kept, lane), ones)
        b.write(element, b.subview(view, lane, ones), store.case("atomic_kind"))

    flags = _flags(b, mask, store)
    _guard(store, _part(b, flags, window, shape_of(view)) if window else flags, one)


def _guard_load(select: Op) -> None:
    mask, loaded = select["condition"], select["left"]
    if load := _made_with(loaded, select, "memref.load"):
        _guard_scalar_load(load, mask, [])
    elif loop := _made_with(loaded, select, "scf.for"):
        for insert in loop.find("tensor.insert"):
            if load := _made_with(insert["value"], select, "memref.load"):
                _guard_scalar_load(load, mask, [expr_of(i) for i in insert.group("indices")])
    elif part := _made_with(loaded, select, "tensor.extract_slice"):
        # Every second element is loaded as a whole tile, and then sliced.
        if read := _made_with(part["src"], select, "bufferization.to_tensor"):
            _guard_tile(read, mask, part)
    elif read := _made_with(loaded, select, "bufferization.to_tensor"):
        _guard_tile(read, mask)


def _guard_tile(read: Op, mask: Value, part: Op | None = None) -> None:
    tile = read["src"]
    views = [tile, *(op.result for op in tile.users if op.name == "memref.subview")]
    for copy in [op for view in views for op in view.users if op.name == "memref.copy"]:
        if _in_gm(copy["src"]) and mask.is_tensor:
            b = TensorBuilder.before(copy)
            flags = _flags(b, mask, copy)
            if part:
                off = b.fill(b.constant(0, I16), shape_of(tile))
                flags = b.update(
                    off, flags, index_list(part, "offsets"), part.attrs["static_strides"]
                )
            _guard_copy(b, copy, flags)


def _guard_scalar_load(load: Op, mask: Value, lane: list[Index]) -> None:
    if not _in_gm(load["src"]) or len(load.result.users) > 1:
        return
    b = TensorBuilder.before(load)
    _hoist(mask, load)
    flag = b.extract(_flags(b, mask, load), lane) if mask.is_tensor else b.cast(mask, I16)
    zero = b.like(0, load.result)
    branch = b.branch(b.apply("ne", flag, b.like(0, flag)), otherwise=True)
    load.result.replace_with(branch.add_result(load.result.type))
    load.move_before(branch.body.terminator)
    for block, value in zip(branch.blocks, (load.result, zero)):
        block.terminator.set_group("values", [value])


def _guard_copy(b: TensorBuilder, copy: Op, flags: Value) -> None:
    source, target = copy["src"], copy["dst"]
    window = target.defined_by("memref.subview")

    def one(b: TensorBuilder, lane: list[Index]) -> None:
        b.store(b.load(source, lane), target, lane)

    _guard(copy, _part(b, flags, window, shape_of(target)) if window else flags, one)
