"""The `npuir` dialect, apart from its vector operations: launches, copies, products and sync."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ....errors import CompileError
from ....ir import tile
from ....ir.index import Shape
from ....tracer import by_hand
from ....tracer.values import builder, integer
from .. import buffers, common, transfers
from ..buffers import Region, Store, index, indices, is_array, region, squeezed
from ..interpreter import Launch
from ..state import Table, current
from . import npuir_vector


def kernel(*blocks: Any, is_npu: bool = False, **_: Any) -> Launch:
    def names(position: tuple[Any, ...]) -> Any:
        """Without Cube work, each block is one Vector core."""
        state = current()
        state.needs_survey = True
        return (*position, common.vector_core() if state.facts.uses_cube else 0)

    return Launch(indices(blocks), names if is_npu else lambda at: at if at[1:] else at[0])


def _sized(side: Region, given: Any, size: Shape) -> Region:
    if isinstance(given, Store):
        return side if squeezed(size) == squeezed(side.sizes) else side.resized(size)
    return side.resized(size) if side.is_element else side


def _sides(src: Any, dst: Any, size: Any) -> tuple[Region, Region]:
    source, target = region(src), region(dst)
    if size:
        source, target = (
            _sized(side, given, indices(size)) for side, given in ((source, src), (target, dst))
        )
    elif source.is_element:
        source = source.resized(target.sizes)
    elif target.is_element:
        target = target.resized(source.sizes)
    if {source.store.memory, target.store.memory} & {"L1", "L0C"}:
        current().facts.uses_cube = True
    return transfers.common(source, target)


def copy(src: Any, dst: Any, coalesced_width: Any = None, size: Any = None) -> None:
    if size and any(isinstance(x, Region) and not x.is_element for x in (src, dst)):
        raise ValueError("T.copy: cannot use both slice syntax and the size parameter.")
    transfers.transfer(*_sides(src, dst, size))


def _reformat(src: Any, dst: Any, size: Any = None) -> None:
    transfers.transfer(*_sides(src, dst, size))


def store_fixpipe(
    src: Any,
    dst: Any,
    size: Any = None,
    enable_nz2nd: bool = False,
    channel_split: bool = False,
    pre_relu_mode: str = "",
) -> None:
    if channel_split or pre_relu_mode not in ("", "relu"):
        raise CompileError("fixpipe's channel split, leaky_relu and prelu are not supported")
    transfers.transfer(*_sides(src, dst, size), relu=bool(pre_relu_mode))


def atomic_add(dst: Any, src: Any, size: Any = None) -> None:
    if region(dst).store.memory != "GM":
        raise CompileError("T.atomic_add adds into a kernel argument")
    if is_array(src) or (size and isinstance(src, Region)):
        transfers.transfer(*_sides(src, dst, size), atomic="add")
    else:
        buffers.poke(region(dst), buffers.scalar(src), atomic="add")


def gemm(
    A: Any,
    B: Any,
    C: Any,
    size: Any = None,
    initC: Any = False,
    a_transpose: bool = False,
    b_transpose: bool = False,
) -> None:
    transfers.gemm(A, B, C, (a_transpose, b_transpose), initC, indices(size) if size else None)


@contextmanager
def on_pipe(resource: str) -> Iterator[None]:
    state = current()
    outer, state.pipe = state.pipe, resource
    yield
    state.pipe = outer


def _pipe() -> str:
    if not current().pipe:
        raise CompileError("this must stand in a `with T.rs(pipe):`, which names its pipe")
    return current().pipe


def _core() -> Any:
    return by_hand.scope(builder().stamp.get(tile.CORE, current().last_core))


def _block_flag(action: str, id: Any, mode: str = "pair") -> None:
    with _core():
        if action != "wait":
            by_hand.TABLE["set_cross_flag"](_pipe(), integer(index(id)), mode)
        if action != "set":
            by_hand.TABLE["wait_cross_flag"](integer(index(id)), _pipe())


def set_flag(other: str, event_id: Any = 0) -> None:
    by_hand.TABLE["set_flag"](_pipe(), other, integer(index(event_id)))


def wait_flag(other: str, event_id: Any = 0) -> None:
    by_hand.TABLE["wait_flag"](other, _pipe(), integer(index(event_id)))


def show(obj: Any, msg: str = "", hex: bool = False) -> None:
    common.show(msg, obj)


_TWO_NAMES: Table = {  # each is also `npuir_<name>`
    "load_nd2nz": _reformat,
    "store_nz2nd": _reformat,
    "store_fixpipe": store_fixpipe,
    "atomic_add": atomic_add,
    "atomic_addx4": atomic_add,
    "print": show,
}
TABLE: Table = {
    **common.TABLE,
    **npuir_vector.TABLE,
    **_TWO_NAMES,
    **{f"npuir_{name}": function for name, function in _TWO_NAMES.items()},
    "Kernel": kernel,
    "copy": copy,
    "gemm": gemm,
    "npuir_dot": gemm,
    "rs": on_pipe,
    "ResourceSpecialize": on_pipe,
    "set_flag": set_flag,
    "wait_flag": wait_flag,
    "pipe_barrier": by_hand.barrier,
    "sync_block_set": partial(_block_flag, "set"),
    "sync_block_wait": partial(_block_flag, "wait"),
    "block_barrier": partial(_block_flag, "both", mode="all"),
    "subblock_barrier": partial(_block_flag, "both", mode="vectors"),
}
