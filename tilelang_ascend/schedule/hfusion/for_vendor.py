"""The HFusion that Huawei's compiler is given: static tiles, in the forms that Triton gives it.

It fails on some other forms, and is slow on others. Triton hands it `dot(a, b, acc)`, for one: it
keeps that sum in L0C, but sends a separate add through the Vector cores.

    %p = matmul %a, %b outs(zeros); add %acc, %p    =>    matmul %a, %b outs(%acc)
"""

from __future__ import annotations

from ...diagnostics import remark
from ...errors import CompileError
from ...ir import abi, tile
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.index import constant_of
from ...ir.ops import CROSS_CORE_OPS, HFUSION_ELEMENTWISE, IN_CORE_SYNC, LOOPS, PIN, RESHAPES
from ...ir.shapes import shape_of
from ...ir.simplify import simplify
from ...ir.types import ADDRESS_SPACES, I4, I64
from ...target.chips import Chip
from ..analysis.views import set_memory
from .exact_arithmetic import exact_arithmetic, keep_apart, lift_scalar_functions
from .expand_ops import expand_rearrangements
from .pad_tiles import pad_tiles
from .sort_by_keys import sort_by_keys

_PRODUCTS = ("linalg.matmul", "linalg.batch_matmul")


def for_vendor(module: Op, chip: Chip) -> Op:
    if placed := placed_by_hand(module):
        raise CompileError(
            "Huawei's compiler chooses memories, addresses and flags itself, so it would ignore "
            f"this {_kind_of(placed)}. Remove it, or use the default backend and the route `pto` "
            "or `hivm`.",
            placed.loc,
        )
    _require_known_types(module)
    module = module.clone()
    for function in abi.functions(module):
        expand_rearrangements(function)
        if chip.registers:
            sort_by_keys(function)
        lift_scalar_functions(function)
        for loop in function.find(*LOOPS):
            _carry_own_buffers(loop)
        exact_arithmetic(function, chip)
        for alloc in function.find("memref.alloc"):
            _leave_placement_to_it(alloc)
        if function.find(*_PRODUCTS):
            _keep_on_vector_cores(function)
        simplify(function)
    module = pad_tiles(module, by_select=bool(chip.registers))
    for function in abi.functions(module):
        for op in function.find("linalg.elemwise_binary"):
            if op.case("fun") == "add":
                _fold(op)
        for op in function.find("hfusion.reduce_with_index") if chip.registers else ():
            _give_positions(op)
        simplify(function)
    return module


def _require_known_types(module: Op) -> None:
    for op in module.walk():
        if op.name == "hfusion.matmul_mx":
            raise CompileError(
                "the route `hfusion` cannot keep tile.scaled_matmul: Huawei's compiler lays the "
                "scales out with an op that the emulator cannot check. Use the default backend.",
                op.loc,
            )
    for op in module.find("hfusion.cast", "memref.copy"):
        if any(value.element is I4 for value in op.operands):
            raise CompileError(
                "the route `hfusion` cannot keep four-bit arrays, which Huawei's compiler cannot "
                "load. Pass the packed bytes as uint8, and use .view(tile.int4) on their tiles.",
                op.loc,
            )


def without_debugging(module: Op) -> Op:
    """On a device these need a buffer and a reader on the host, which no launcher of ours has."""
    module = module.clone()
    found = module.find("cf.assert", "hfusion.assert", "hfusion.print", "hivm.hir.debug")
    for op in found:
        if tile.SHAPE_CHECK not in op.attrs:
            remark("this print or assertion runs only on the emulator", op.loc)
        op.erase()
    for function in abi.functions(module) if found else ():
        simplify(function)
    return module


def with_atomics_on_one_core(module: Op) -> Op:
    """Unless it shares the work out, the compiler for A2 has both Vector cores do all of it."""
    module = module.clone()
    for store in module.find("hfusion.store"):
        b = TensorBuilder.before(store)
        core = b.op("hivm.hir.get_sub_block_idx", [I64]).result
        store.move_before(b.branch(b.compare("eq", core, b.constant(0, I64))).body.terminator)
    return module


def placed_by_hand(module: Op) -> Op | None:
    """The first pin, allocation, flag or core scope that the kernel's author wrote."""
    for op in module.walk():
        marks = {tile.BY_HAND, tile.CORE} & op.attrs.keys()
        if marks or op.name in (PIN, *IN_CORE_SYNC, *CROSS_CORE_OPS):
            return op
    return None


def _kind_of(placed: Op) -> str:
    if placed.name == PIN:
        memories = {space: memory for memory, space in ADDRESS_SPACES.items()}
        return f"pin to {memories[placed.case('memory_space')]}"
    if placed.name == "memref.alloc":
        return f"buffer in {placed.result.memref.memory}"
    return "flag or barrier" if placed.name in (*IN_CORE_SYNC, *CROSS_CORE_OPS) else "by-hand code"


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


def _recomputed(b: TensorBuilder, value: Value) -> Value:
    """`value` in a new buffer, by ops that it cannot see through."""
    if value.element.is_float:
        minus_one = b.like(-1, value)
        return b.apply("mul", b.apply("mul", value, minus_one), minus_one)
    *_, function = (op for op in b.block.op.ancestors() if op.name == "func.func")
    blocks = abi.KernelSignature(function).grid_sizes[0]
    zero = b.cast(b.apply("shr", blocks, b.like(31, blocks)), value.element)
    return b.apply("or", value, b.fill(zero, shape_of(value)))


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
    operands = {"value": store["value"], "dst": value, "indices": store.group("indices")}
    value = (
        TensorBuilder.before(store).op("tensor.insert", [value.type], None, (), **operands).result
    )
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


def _fold(add: Op) -> None:
    for total, value in (add.group("src"), add.group("src")[::-1]):
        product = value.defined_by("linalg.matmul")
        fits = total.type == value.type and total is not value and len(value.users) == 1
        if product and fits and product.block is add.block and _is_zero(product["dst"]):
            product.move_before(add)
            product.set_group("dst", [total])
            add.replace_with(value)
            return


def _is_zero(value: Value) -> bool:
    fill = value.defined_by("linalg.fill")
    return fill is not None and constant_of(fill["src"]) == 0
