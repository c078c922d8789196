"""The route `hivm`: Huawei's back end gets our addresses and our flags, and calls its library."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..diagnostics import collecting, said_so_far
from ..driver.compiled import Compiled, Estimator
from ..driver.vendor_output import blamed_line
from ..errors import CompileError, locate
from ..ir import abi, tile
from ..ir.attributes import Enum
from ..ir.builders.base import Builder
from ..ir.core import Op
from ..ir.effects import accesses, pipe_in
from ..ir.index import expr_of, upper
from ..ir.mlir import print_mlir
from ..ir.ops import MATMUL, SCALED_MATMUL, memory_of
from ..ir.shapes import placement_of, root_of, shape_of
from ..ir.types import I4
from ..schedule.hfusion.for_vendor import without_debugging
from ..schedule.library.entry import prepare_entries
from ..schedule.library.pipeline import lower_for_library
from ..target import toolchain
from ..target.chips import EVENT_IDS
from ..target.launch import CUBE, Launch, entry_functions
from .description import describe
from .export import Export, Unit
from .library_calls import check_calls, without_spare_arguments
from .retiling import lower_with_room

_AS_PLANNED = ("--enable-hivm-compile=false",)  # the vendor's planner crashes on addresses
_CORES = "hivm.module_core_type"
_LONGEST = 2**48  # elements
_DMA_ATOMICS = ("none", "add", "max", "min")


def export_hivm(program: Compiled, estimate: Estimator) -> Export:
    with collecting():
        if "tiled" in program.stages:
            lower = partial(lower_for_library, chip=program.chip, options=program.options)
            hivm = lower_with_room(program, "hivm", lower, estimate)
        else:
            hivm = without_debugging(program.hivm)
        hivm = prepare_entries(hivm, program.chip)
        shipped = replace(program, hivm=hivm, remarks=tuple(said_so_far().remarks))
    return Export("hivm", [_unit(shipped, launch) for launch in shipped.launches], shipped)


def _unit(program: Compiled, launch: Launch) -> Unit:
    module, chip = abi.new_module(launch.module.loc), launch.chip
    module.attrs |= launch.module.attrs
    needed = {name for function in launch.functions.values() for name in abi.callees(function)}
    for function in abi.functions(launch.module):
        if function in launch.functions.values() or function.attrs["sym_name"] in needed:
            module.body.append(function.clone())
    for op in module.walk():
        if lack := _lack(op):
            raise CompileError(f"the route `hivm` cannot keep this line: {lack}", op.loc)
        if op.name == MATMUL:
            _state_whole_height(op)
    for function in entry_functions(module):
        _pass_bare_pointers(function)
    kind = "MIX" if launch.cores[1:] else "AIC" if CUBE in launch.cores else "AIV"
    module.attrs[_CORES] = Enum(_CORES, kind)
    try:
        text = toolchain.call_library(print_mlir(module, locations=True), chip)
        text = without_spare_arguments(text, chip)
        check_calls(toolchain.handed_on(text, chip, _AS_PLANNED))
    except CompileError as error:
        raise locate(error, blamed_line(error, module)) from None
    described = describe(launch, program.grid, "hivm", _AS_PLANNED)
    return Unit(launch.name, text, ".mlir", _AS_PLANNED, described)


def _lack(op: Op) -> str:
    """Why Huawei's library cannot do what `op` does, if it cannot."""
    for memory in (memory_of(value) for value in op.operands if value.is_memref):
        if memory in ("L0A", "L0B"):
            return f"no routine moves a tile into {memory}, or multiplies one that is there"
    if tile.custom_op(op) is tile.COPY_WINDOW:
        path = f"from {memory_of(op['src'])} to {memory_of(op['dst'])}"
        return f"no routine moves a matrix {path} transposed, or from inside a fractal"
    if op.name == SCALED_MATMUL:
        return "the routine for tile.scaled_matmul needs its scales in a layout of its own"
    if any(view.element is I4 for view, _ in accesses(op)):
        return "no routine loads or stores four-bit arrays; pass bytes, and .view() their tiles"
    if op.name == "math.ipowi":
        return "there is no routine for this power of integers"
    if op.name == "hivm.hir.custom":
        return f"there is no routine for `{op.attrs['name']}`"
    if (kind := op.case("atomic_kind", "none")) not in _DMA_ATOMICS or (
        kind != "none" and op["dst"].element.bits == 64
    ):
        return f"no transfer has the atomic `{kind}` of {op['dst'].element.numpy}"
    if op.name == "hivm.hir.set_flag" and _may_be_the_last_event(op):
        pipes = {pipe_in(op, "set_pipe"), pipe_in(op, "wait_pipe")}
        if "S" in pipes or pipes == {"V", "MTE2"}:
            return f"the routines use event {EVENT_IDS - 1} between these pipes themselves"
    return ""


def _may_be_the_last_event(flag: Op) -> bool:
    if flag.operands:
        return upper(expr_of(flag.operands[0])) == EVENT_IDS - 1
    return flag.case("static_event_id") == f"EVENT_ID{EVENT_IDS - 1}"


def _state_whole_height(product: Op) -> None:
    """The routine takes the distance between columns of fractals from an operand's height. A
    window that starts lower down must therefore claim the height of its buffer."""
    for side in ("a", "b", "dst"):
        view, buffer = product[side], root_of(product[side])
        height = buffer.shaped.shape[-3] or 0
        if shape_of(view)[1] == height:
            continue
        if side == "dst":
            raise CompileError(
                "the route `hivm` cannot keep this line: the routine for a product writes all rows "
                "of a buffer in L0C",
                product.loc,
            )
        sizes, place = list(shape_of(view)), placement_of(view)
        sizes[1] = height
        whole = Builder.before(product).reinterpret(view, place.offset, sizes, place.strides)
        product.set_group(side, [whole])


def _pass_bare_pointers(function: Op) -> None:
    """The back end passes one pointer for a memref of static shape, and five words for any other.
    The length that is declared here means nothing, as each access has a view of its own."""
    b = Builder.at_start(function.body)
    for argument in function.body.args:
        if not argument.is_memref or None not in argument.memref.shape:
            continue
        if argument.memref.rank > 1:
            raise CompileError(
                f"the route `hivm` cannot pass an argument of type {argument.type}", function.loc
            )
        users, open_type = list(argument.users), argument.memref
        argument.type = replace(open_type, shape=(_LONGEST,), layout=None)
        view = b.convert("memref.cast", argument, open_type)
        for user in users:
            user.replace_operand(argument, view)
    function.attrs.pop("func_dyn_memref_args", None)
    abi.update_signature(function)
