"""The `ascendc_pto` dialect, apart from `T.tile`: launches, copies, products and sync."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from ....errors import CompileError
from ....ir import tile
from ....ir.attributes import UNIT
from ....ir.index import Index, ceil_div, minimum
from ....ir.types import CUBE_MEMORIES, row_major
from ....tracer import by_hand, functions
from ....tracer.arithmetic import operate
from ....tracer.values import ACTIVE, builder, integer
from .. import buffers, common, transfers, two_cores
from ..buffers import Region, Store, index, indices, region, scalar
from ..interpreter import Launch
from ..rules import products, vector
from ..rules.copies import check_copy
from ..rules.tables import GEMM_EVENTS, SECOND_SLOT_EVENT
from ..state import Table, current
from . import ascendc_tile
from .ascendc_blocks import flat

_CROSS_MODES = {0: "all", 1: "vectors", 2: "pair"}
_CUBE_PIPES, _VECTOR_PIPES = {"M", "MTE1", "FIX"}, {"V", "MTE3"}


def kernel(*blocks: Any, threads: Any = None, is_npu: bool = False, **_: Any) -> Launch:
    def names(position: tuple[Any, ...]) -> Any:
        state = current()
        state.halves = threads == 2 and state.facts.can_halve and state.facts.surveyed
        state.needs_survey |= threads == 2
        if threads is None or state.halves:
            ACTIVE.get().function.attrs[tile.BOTH_VECTOR_CORES] = UNIT
            state.vector_core = common.vector_core()
        if threads is None:
            return (*position, state.vector_core)
        return position if position[1:] else position[0]

    if not is_npu:
        raise CompileError("only NPU kernels can run here; pass is_npu=True to T.Kernel")
    return Launch(indices(blocks), names)


def _own_half(side: Region, other: Region) -> Region:
    """The rows of `side` that go to, or come from, this Vector core's buffer `other`."""
    rows = other.store.dims[0]
    if not other.store.halved or side.store.memory == "UB" or other.points[0]:
        return side
    real = [axis for axis, size in enumerate(side.sizes) if size == 2 * rows]
    axis = len(side.sizes) - len(other.sizes) if side.is_element else real[0] if real else None
    two_cores.require(axis is not None and axis >= 0)
    assert axis is not None
    starts, sizes = list(side.starts), list(side.sizes)
    starts[axis] += index(current().vector_core) * rows
    sizes[axis] = 1 if side.is_element else rows
    return replace(side, starts=tuple(starts), sizes=tuple(sizes))


def _between_cores(source: Region, target: Region, relu: bool) -> bool:
    """A Cube matrix is shared out by rows between the two Vector cores, through GM."""
    to_cube = source.store.memory == "UB"
    cube, part = (target, source) if to_cube else (source, target)
    path, core = (source.store.memory, target.store.memory), current().vector_core
    if path not in (("UB", "L1"), ("L0C", "UB")) or core is None or cube.count != 2 * part.count:
        return False
    rows, columns = cube.dims
    with transfers.on_either_core():
        shared = transfers.temporary(cube.dims, target.store.dtype, "GM")
        half = replace(shared, starts=(index(core) * (rows // 2), 0), sizes=(rows // 2, columns))
        transfers.transfer(source, half if to_cube else shared, relu)
        transfers.transfer(shared if to_cube else half, target)
    return True


def _refuse_unmodelled(name: str, keywords: dict[str, Any]) -> None:
    if given := [key for key, value in keywords.items() if value is not None]:
        raise CompileError(f"the argument `{given[0]}` of T.{name} is not supported")


def copy(
    src: Any,
    dst: Any,
    enable_relu: bool = False,
    transpose: bool | None = False,
    pad_value: Any = None,
    tmp: Any = None,
    atomic: str = "",
    **newer: Any,
) -> None:
    _refuse_unmodelled("copy", newer)
    source, target = region(src), region(dst)
    if not {source.store.memory, target.store.memory} & set(CUBE_MEMORIES):
        source, target = _own_half(source, target), _own_half(target, source)
    if transpose:
        target = target.resized(target.store.dims[-2:]) if target.is_element else target
        source = source.resized(target.dims[::-1]).clipped()
        transfers.transfer(source, target.resized(source.dims[::-1]), flipped=True)
        return
    if source.is_element:
        source = source.resized(target.sizes)
    elif target.is_element:
        target = target.resized(source.sizes)
    if _between_cores(source, target, enable_relu):
        return
    two_cores.require(
        {source.store.memory, target.store.memory} not in ({"UB", "L1"}, {"UB", "L0C"})
    )
    moved, filled = transfers.common(source, target)
    check_copy(moved, filled, atomic)
    if source.store.memory == "GM" and filled.store is target.store:
        if target.store.memory == "UB" and target.store.element.itemsize in (2, 4):
            transfers.pad(target, filled, 0 if pad_value is None else scalar(pad_value))
        elif target.store.memory == "L1" and not any(target.starts[-2:]):
            transfers.pad(target.resized(target.store.dims[-2:]), filled, 0)
    transfers.transfer(moved, filled, enable_relu, atomic=atomic)


def gemm_v0(
    A: Any,
    B: Any,
    C: Any,
    transpose_A: bool = False,
    transpose_B: bool = False,
    init: Any = False,
    kL0Size: int = 128,
    n_actual: Any = None,
) -> None:
    flips, back_end = (transpose_A, transpose_B), current().settings.back_end
    stores = [region(operand).store for operand in (A, B, C)]
    m, k, n = transfers.product_sizes(A, B, C, flips)
    products.check_types(*stores)
    steps = products.steps_of(stores[0], (m, k, n), transpose_B, kL0Size)
    if n_actual is not None and transpose_B:
        n = minimum(n, index(n_actual))
    transfers.order(GEMM_EVENTS[back_end].before)
    transfers.gemm(A, B, C, flips, init, (m, k, n))
    transfers.order([SECOND_SLOT_EVENT] * (back_end == "ascendc" and steps > 1))
    transfers.order(GEMM_EVENTS[back_end].after)


def mma(A: Any, B: Any, C: Any, init: Any = False, **newer: Any) -> None:
    _refuse_unmodelled("mma", newer)
    products.check_types(*(region(operand).store for operand in (A, B, C)))
    transfers.gemm(A, B, C, (False, False), init)


def reduce(
    kind: str,
    buffer: Any,
    out: Any,
    dim: int = -1,
    *args: Any,
    clear: bool = True,
    real_shape: Any = None,
    tmp: Any = None,
) -> None:
    for arg in args:
        clear, real_shape = (arg, real_shape) if isinstance(arg, bool) else (clear, arg)
    source = region(buffer)
    if dim not in ((0, -1) if len(source.sizes) == 1 else (0, 1, -1, -2)):
        raise CompileError(f"dim {dim} is not one of the last two axes of this buffer")
    axis = 1 if len(source.sizes) == 1 else dim % 2
    vector.check_reduction(kind, source, region(out), axis, clear)
    if real_shape is not None:
        real = zip(indices(real_shape)[::-1], source.sizes[::-1])
        source = source.resized([size or whole for size, whole in real][::-1]).clipped()
    shape = (1, *source.sizes)[-2:]
    if source.store.halved and not source.points[0]:
        two_cores.require(axis == 1 and len(source.sizes) == 2 and real_shape is None)
    tile = functions.reshape(buffers.read(source.resized(shape)), tuple(map(integer, shape)))
    target = flat(out, shape[1 - axis])
    result = functions.TABLE[kind](tile, axis, False)
    if not clear:
        result = operate({"sum": "add"}.get(kind, kind), result, buffers.read(target))
    buffers.write(target, result)


def _core(*pipes: str) -> str:
    """The core of a sync op that may stand outside any T.Scope."""
    names = {pipe.upper() for pipe in pipes}
    implied = "cube" if names & _CUBE_PIPES else "vector" if names & _VECTOR_PIPES else None
    return str(builder().stamp.get(tile.CORE) or implied or current().last_core)


@contextmanager
def _verbatim(core: str | None) -> Iterator[None]:
    """Marks the sync that the author wrote, which Ascend C's own rules apply to."""
    b = builder()
    outer = b.stamp
    with by_hand.scope(core) if core else nullcontext():
        b.stamp = b.stamp | {tile.VERBATIM: UNIT}
        yield
    b.stamp = outer


def _flag(action: str, src: str, dst: str, eventId: Any) -> None:
    state = current()
    state.facts.has_flags = True
    state.needs_survey |= not state.settings.sync.manual  # an earlier routine now shows its own
    with _verbatim(_core(src, dst)):
        by_hand.TABLE[f"{action}_flag"](src, dst, integer(index(eventId)))


def pipe_barrier(pipe: str) -> None:
    if pipe.upper() == "S":
        raise CompileError(
            "a barrier on pipe S is a hardware error (PipeBarrier.md). The scalar unit runs in "
            "order, so remove it."
        )
    by_hand.barrier(pipe)


def sync_all() -> None:
    with _verbatim(None):
        by_hand.sync_all()


def set_cross_flag(pipe: str, flag: Any, mode: int = 2) -> None:
    core, number = _core(pipe), index(flag)
    if isinstance(number, int) and mode == 2:
        current().facts.flag_setters[number] = core
    with _verbatim(core):
        by_hand.TABLE["set_cross_flag"](pipe, integer(number), _CROSS_MODES.get(mode, mode))


def wait_cross_flag(flag: Any, pipe: str = "") -> None:
    state, number = current(), index(flag)
    state.needs_survey |= tile.CORE not in builder().stamp
    setter = state.facts.flag_setters.get(number) if isinstance(number, int) else None
    with by_hand.scope(_core({"cube": "V", "vector": "M", None: pipe}[setter])):
        by_hand.TABLE["wait_cross_flag"](integer(number), pipe or "S")


def _all_flags(action: str, flags: dict[str, dict[str, list[int]]]) -> None:
    for source, targets in flags.items():
        for target, events in targets.items():
            for event in events:
                _flag(action, source, target, event)


def use_swizzle(
    cid: Any,
    m: Any,
    n: Any,
    k: Any,
    block_m: Any,
    block_n: Any,
    off: int = 1,
    dir: int = 0,
    in_loop: bool = False,
) -> Any:
    """Renumber blocks so that they snake through bands that are `off` tiles thick."""
    rows, columns = ceil_div(index(m), index(block_m)), ceil_div(index(n), index(block_n))
    across, along = (columns, rows) if dir else (rows, columns)
    number = index(cid) % (rows * columns)
    band, rest = number // (off * along), number % (off * along)
    thickness: Index = off if across % off == 0 else minimum(off, across - band * off)
    first, forward = band * off + rest % thickness, rest // thickness
    second = forward + band % 2 * (along - 1 - 2 * forward)
    row, column = (second, first) if dir else (first, second)
    return integer(row * columns + column)


def reinterpretcast(dst: Store, src: Store, casttype: str) -> None:
    dst.note(buffers.PIECEWISE)
    dst.value = buffers.strided(region(src), dst.dims, row_major(dst.dims), dst.dtype).store.value


def set_deq_scale(scale: Any) -> None:
    """From here on, a conversion from int32 to float16 multiplies by `scale`."""
    current().scale = scalar(scale)


def dump_tensor(tensor: Any, desc: int, dump_size: Any, shape_info: Any = ()) -> None:
    in_rows = region(tensor).store.is_dense
    common.show(f"dump {desc}:", flat(tensor, index(dump_size)) if in_rows else tensor)


def _several_devices(*_: Any, **__: Any) -> None:
    raise CompileError("T.shmem_* moves data between devices, and only one device is emulated")


TABLE: Table = {
    **common.TABLE,
    **{
        f"tile.{name}": vector.judged(name, function)
        for name, function in ascendc_tile.TABLE.items()
    },
    **{f"reduce_{kind}": partial(reduce, kind) for kind in ("sum", "max", "min")},
    **{f"shmem_{name}_nbi": _several_devices for name in ("put", "get", "ub_put", "ub_get")},
    "Kernel": kernel,
    "copy": copy,
    "tile.atomic_add": lambda dst, src: copy(src, dst, atomic="add"),
    "gemm_v0": gemm_v0,
    "mma": mma,
    "set_flag": partial(_flag, "set"),
    "wait_flag": partial(_flag, "wait"),
    "init_flag": partial(_all_flags, "set"),
    "clear_flag": partial(_all_flags, "wait"),
    "set_cross_flag": set_cross_flag,
    "wait_cross_flag": wait_cross_flag,
    "barrier_all": partial(by_hand.barrier, "ALL"),
    "pipe_barrier": pipe_barrier,
    "sync_all": sync_all,
    "use_swizzle": use_swizzle,
    "reshape": common.view,
    "reinterpretcast": reinterpretcast,
    "printf": lambda text, *values: common.show(text.rstrip("\n"), *values),
    "set_deq_scale": set_deq_scale,
    "dump_tensor": dump_tensor,
}
