"""Rewrites the forms that Huawei's compiler 1.2.0 crashes on, or compiles wrongly.

Each function says what goes wrong. A kernel of `tests/backends/test_vendor_backend.py` shows it.
"""

from __future__ import annotations

from ...ir import abi
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.index import Shape, constant_of
from ...ir.ops import HFUSION_ELEMENTWISE, LOOPS, RESHAPES
from ...ir.shapes import shape_of
from ...ir.types import I64, Scalar
from ..analysis.views import set_memory
from .exact_arithmetic import keep_apart

_PRODUCTS = ("linalg.matmul", "linalg.batch_matmul")


def rewrite_buffers(function: Op) -> None:
    """On tiles of their true sizes."""
    for alloc in function.find("memref.alloc"):
        _leave_placement_to_it(alloc)
    if function.find(*_PRODUCTS):
        _keep_on_vector_cores(function)


def rewrite_carried_tiles(function: Op, fuses: bool) -> None:
    for loop in function.find(*LOOPS):
        _carry_own_buffers(loop)
        if fuses and loop.name == "scf.for":
            _update_last(loop)


def rewrite_spread_elements(function: Op) -> None:
    """In a mixed kernel it passes a tile of one element to the Cube core too, and both Vector cores
    store it. So a function of a scalar is worked out for a whole row of the tile that it fills."""
    for fill in function.find("linalg.fill") if function.find(*_PRODUCTS) else ():
        read = fill.operands[0].defined_by("tensor.extract")
        if read and fill.results and shape_of(read.operands[0]) == (1,):
            b, shape = TensorBuilder.before(fill), shape_of(fill.result)
            if shape and (row := _repeated(b, read.operands[0], shape[-1:], {})):
                row = b.reshape(row, (1,) * len(shape[1:]) + shape[-1:])
                fill.replace_with(b.broadcast(row, shape))


def _repeated(
    b: TensorBuilder, one: Value, shape: Shape, made: dict[Value, Value | None]
) -> Value | None:
    """The tile `one` in another shape, if it is made from scalars alone."""
    if not one.is_tensor:
        return one
    if one not in made:
        made[one] = None
        if fill := one.defined_by("linalg.fill"):
            made[one] = b.fill(fill.operands[0], shape)
        elif op := one.defined_by(*HFUSION_ELEMENTWISE):
            sources = [x for src in op.group("src") if (x := _repeated(b, src, shape, made))]
            if len(sources) == len(op.group("src")):
                made[one] = b.into_new(op.name, sources, shape, one.element, dict(op.attrs))
    return made[one]


def rewrite_positions(function: Op) -> None:
    """On the 950, once tiles are static."""
    for op in function.find("hfusion.reduce_with_index"):
        _give_positions(op)
    for op in function.find("hfusion.arange"):
        _count_from_zero(op)


def with_atomics_on_one_core(module: Op) -> Op:
    """Unless it shares the work out, the compiler for A2 has both Vector cores do all of it."""
    module = module.clone()
    for store in module.find("hfusion.store"):
        b = TensorBuilder.before(store)
        core = b.op("hivm.hir.get_sub_block_idx", [I64]).result
        store.move_before(b.branch(b.compare("eq", core, b.constant(0, I64))).body.terminator)
    return module


def _leave_placement_to_it(alloc: Op) -> None:
    """For a buffer that is filled and then read once, as the rows of a gather are."""
    buffer, ops = alloc.result, alloc.block.ops
    users = sorted((user.ancestor_in(alloc.block) or alloc for user in buffer.users), key=ops.index)
    reads = [user for user in buffer.users if user.name == "bufferization.to_tensor"]
    if buffer.memref.memory == "UB" and reads and reads == users[-1:]:
        set_memory(buffer, None)


def _carry_own_buffers(loop: Op) -> None:
    """It lets a carried slice, or a branch's choice of tiles, share bytes that the next iteration
    writes before it has read them."""
    end = loop.blocks[-1].terminator
    for value in dict.fromkeys(end.operands):
        source = value
        while reshape := source.defined_by(*RESHAPES):
            source = reshape["src"]
        if value.is_tensor and _is_borrowed(source):
            end.replace_operand(value, _recomputed(TensorBuilder.before(end), value))


def _update_last(loop: Op) -> None:
    """In fused code it reorders ops, and may update a carried tile in place before the old one is
    read. So only a copy is read, and the update is made to depend on that copy."""
    end = loop.body.terminator
    for at, (old, new) in enumerate(zip(loop.body.args[1:], list(end.operands))):
        if not new.defined_by(*HFUSION_ELEMENTWISE) or new.element.bits <= 8:
            continue
        if set(new.users) != {end} or set(old.users) <= _producers(new, loop):
            continue
        readers, b = list(old.users), TensorBuilder.before(end)
        copy = _recomputed(TensorBuilder.at_start(loop.body), old)
        for reader in readers:
            reader.replace_operand(old, copy)
        zeros = b.fill(_hidden_zero(b, new.element), shape_of(new))
        kept = b.apply("select", b.apply("eq", zeros, b.like(0, zeros)), new, copy)
        end.set_group("values", [*end.operands[:at], kept, *end.operands[at + 1 :]])


def _producers(value: Value, loop: Op) -> set[Op]:
    found, pending = set[Op](), [value]
    while pending:
        op = pending.pop().op
        if op and op not in found and op.block is loop.body:
            inner = op.walk()
            found.update(inner)
            pending += [operand for each in inner for operand in each.operands]
    return found


def _recomputed(b: TensorBuilder, value: Value) -> Value:
    """`value` in a new buffer, by ops that it cannot see through."""
    if value.element.is_float:
        minus_one = b.like(-1, value)
        return b.apply("mul", b.apply("mul", value, minus_one), minus_one)
    return b.apply("or", value, b.fill(_hidden_zero(b, value.element), shape_of(value)))


def _hidden_zero(b: TensorBuilder, element: Scalar) -> Value:
    *_, function = (op for op in b.block.op.ancestors() if op.name == "func.func")
    blocks = abi.KernelSignature(function).grid_sizes[0]
    return b.cast(b.apply("shr", blocks, b.like(31, blocks)), element)


def _is_borrowed(value: Value) -> bool:
    if branch := value.defined_by("scf.if"):  # of a tile that was made before it
        sides = [block.terminator.operands[branch.results.index(value)] for block in branch.blocks]
        return any(side.op and side.op.block.op is not branch for side in sides)
    return bool(value.defined_by("tensor.extract_slice", "arith.select"))


def _keep_on_vector_cores(function: Op) -> None:
    """In a mixed kernel it takes a tile's core from the op that made it, and gets these wrong."""
    for store in function.find("hfusion.store"):
        if store["src"].is_tensor and _may_be_a_product(store["src"]):
            keep_apart(store["src"], [store])
    for read in function.find("bufferization.to_tensor"):
        _gather_into_a_tile(read)
    for read in function.find("bufferization.to_tensor"):
        users = [u for u in read.result.users if u.name in (*_PRODUCTS, "linalg.transpose")]
        if users and not any(user.name == "memref.copy" for user in read["src"].users):
            keep_apart(read.result, users)  # its rows were gathered one by one


def _gather_into_a_tile(read: Op) -> None:
    """It would run a loop of scalar stores on the Cube core too, so the loop carries a tile."""
    alloc = read["src"].defined_by("memref.alloc")
    stores = [user for user in read["src"].users if user is not read]
    if not alloc or read["src"].memref.memory or [user.name for user in stores] != ["memref.store"]:
        return
    (store,) = stores
    loops = [op for op in store.ancestors() if op is not store and not op.contains(alloc.result)]
    if any(loop.name != "scf.for" for loop in loops):
        return
    value = TensorBuilder.before(alloc).empty(shape_of(alloc.result), alloc.result.element)
    for loop in reversed(loops):
        loop.set_group("inits", [*loop.group("inits"), value])
        value = loop.body.add_arg(value.type)
    b, indices = TensorBuilder.before(store), store.group("indices")
    value = b.op(
        "tensor.insert", [value.type], value=store["value"], dst=value, indices=indices
    ).result
    for loop in loops:
        loop.body.terminator.set_group("values", [*loop.body.terminator.operands, value])
        value = loop.add_result(value.type)
    store.erase()
    read.replace_with(value)


def _may_be_a_product(value: Value) -> bool:
    op = value.op
    if op and op.name in ("hfusion.cast", "tensor.extract_slice", *RESHAPES):
        return _may_be_a_product(op["src"])
    return not op or op.name not in (*HFUSION_ELEMENTWISE, "linalg.reduce", "linalg.fill")


def _give_positions(op: Op) -> None:
    """The 950's compiler wants each element's position as a second operand."""
    b, shape, (axis,) = TensorBuilder.before(op), shape_of(op["src"]), op.attrs["dimensions"]
    along = tuple(size if at == axis else 1 for at, size in enumerate(shape))
    positions = b.broadcast(b.reshape(b.arange(0, shape[axis]), along), shape)
    op.set_group("src", [op["src"], positions])


def _count_from_zero(op: Op) -> None:
    """With an offset, the 950's compiler starts each register of a fused range at that offset."""
    offset = op.group("offset")
    if offset and constant_of(offset[0]) != 0:
        b, users = TensorBuilder.after(op), list(op.result.users)
        op.set_group("offset", [TensorBuilder.before(op).constant(0)])
        start = b.fill(b.cast(offset[0], op.result.element), shape_of(op.result))
        shifted = b.apply("add", op.result, start)
        for user in users:
            user.replace_operand(op.result, shifted)
