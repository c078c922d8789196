"""The traced meaning of pins, buffers, copies, synchronisation and printing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from ..errors import CompileError
from ..ir import abi, tile
from ..ir.attributes import UNIT
from ..ir.builders import sync
from ..ir.core import Value
from ..ir.index import expr_of, minimum, product, upper
from ..ir.numerics import DType
from ..ir.shapes import largest, root_of, window_of
from ..ir.sizes import as_attribute, grid_of, is_formula
from ..ir.types import I4, MemRef, row_major
from ..lang import dtypes
from ..lang.eager import Span
from ..lang.markers import Memory
from .coercion import as_dims, as_index, as_tile, to_dtype
from .indexing import require_whole_bytes, setitem
from .subscripts import Selection
from .values import ACTIVE, Array, Buffer, Int, Tile, Traced, builder, describe, storage

_MOST_BUFFERS = 8


def _memory(memory: Any) -> str:
    if not isinstance(memory, Memory):
        raise CompileError(f"expected tile.GM, UB, L1, L0A, L0B or L0C, but got {memory!r}")
    return memory.name


def _placement(memory: str, buffers: Any, address: Any) -> dict[str, Any]:
    attrs = {}
    if buffers is not None:
        attrs[tile.BUFFERS] = buffers.__index__()
        if not 1 <= buffers <= _MOST_BUFFERS:
            raise CompileError(f"buffers must be from 1 to {_MOST_BUFFERS}, not {buffers}")
    if address is not None:
        attrs[tile.ADDRESS] = address.__index__()
        if address < 0:
            raise CompileError(f"an address in {memory} cannot be negative, as {address} is")
    return attrs


def pin(value: Any, memory: Any, buffers: Any = None, address: Any = None) -> Tile:
    given, name = as_tile(value), _memory(memory)
    if not given.value.is_tensor:
        raise CompileError(f"a scalar lives in a register, so it cannot be pinned to {name}")
    pinned = given.renamed(builder().pin(given.value, name, _placement(name, buffers, address)))
    if isinstance(value, Buffer):
        ACTIVE.get().pinned_buffers.append((root_of(value.value), pinned.storage))
    return pinned


def alloc(shape: Any, dtype: Any, memory: Any, address: Any = None) -> Buffer:
    trace, b = ACTIVE.get(), builder()
    dims, dtype, name = as_dims(shape), dtypes.as_dtype(dtype), _memory(memory)
    if name == "GM" and not trace.regions:  # outside the grid it is shared by all blocks
        sizes = [size if is_formula(size) else largest((size,))[0] for size in dims]
        count = as_attribute([product(sizes)])
        attrs = {tile.SCRATCH: UNIT, tile.SHAPE: count, tile.NAME: "a GM buffer"}
        signature = abi.KernelSignature(trace.function)
        argument = signature.add_argument(MemRef((None,), storage(dtype)), attrs)
        return Buffer(b.reinterpret(argument, 0, dims, row_major(sizes)), dtype)
    largest(dims)
    attrs = {tile.BY_HAND: UNIT, **_placement(name, None, address)}
    return Buffer(b.alloc(dims, storage(dtype), name, attrs), dtype)


def _storage_of(given: Any) -> Buffer | None:
    if isinstance(given, Tile):
        return given.origin() if given.origin else None
    return given if isinstance(given, Buffer) else None


def _require_whole_bytes(view: Value, dtype: DType) -> None:
    base, starts, sizes, _ = window_of(view)
    require_whole_bytes(Buffer(base, dtype), list(map(Selection, starts, sizes)))


def copy(source: Any, destination: Any) -> None:
    b, target = builder(), _storage_of(destination)
    if target is None:
        raise CompileError("tile.copy writes to a tile.alloc or an argument, or a slice of one")
    target.note_write()
    stored = _storage_of(source)
    origin: Array = as_tile(source) if stored is None else stored
    most = [[max(upper(size), 0) for size in side.dims] for side in (origin, target)]
    spare = [getattr(side, "memory", "") not in ("GM", "") for side in (origin, target)]
    if origin.ndim != target.ndim or any(x != y and not spare[y > x] for x, y in zip(*most)):
        raise CompileError(f"cannot copy shape {describe(origin.dims)} to {describe(target.dims)}")
    sizes = [minimum(x, y) for x, y in zip(origin.dims, target.dims)]
    corner = b.corner(target.value, sizes)
    if corner.element is I4:
        _require_whole_bytes(corner, target.dtype)
    if not isinstance(origin, Buffer):
        value = b.cast(to_dtype(origin, target.dtype), storage(target.dtype))
        b.write(b.slice(value, [0] * len(sizes), sizes), corner)
    elif origin.dtype == target.dtype or origin.memory == "L0C":
        attrs = {tile.BY_HAND: UNIT}
        b.op("linalg.copy", (), attrs, src=b.corner(origin.value, sizes), dst=corner)
    else:
        raise CompileError(
            f"a copy from {origin.memory} cannot convert {origin.dtype} to {target.dtype}; "
            "assign `destination[...] = source` to convert on the Vector unit"
        )


def atomic(kind: str, tensor: Any, index: Any, value: Any) -> None:
    if not isinstance(tensor, Buffer) or tensor.memory != "GM":
        verb = "adds into" if kind == "add" else "updates"
        raise CompileError(f"tile.atomic_{kind} {verb} GM: pass a kernel argument")
    dtype = tensor.dtype
    if dtype.itemsize == 1 and dtype not in (dtypes.int8, dtypes.uint8):
        raise CompileError(f"there is no atomic {kind} for {dtype}")
    if dtype.kind == "u" and kind != "add":
        raise CompileError(
            f"no chip has an atomic {kind} for {dtype}, since its transfers compare with a sign; "
            "use a signed or a float type"
        )
    setitem(tensor, index, value, atomic=kind)


def _pipe(name: Any, *more: str) -> str:
    pipe = str(name).upper().removeprefix("PIPE_")
    if pipe not in (*sync.PIPES, *more):
        raise CompileError(f"{name!r} is not a pipe; use one of {', '.join((*sync.PIPES, *more))}")
    return pipe


def _flag(action: str, source: Any, target: Any, event: Any) -> None:
    sync.flag(builder(), action, _pipe(source), _pipe(target), as_index(event))


def barrier(pipe: Any) -> None:
    if _pipe(pipe, "ALL") == "S":
        raise CompileError("the scalar pipe runs in order and has no barrier")
    sync.barrier(builder(), _pipe(pipe, "ALL"))


def _cross_flag(action: str, pipe: Any, flag: Any, mode: str = "pair") -> None:
    b = builder()
    if tile.CORE not in b.stamp:
        raise CompileError(
            "a cross-core flag must stand in `with tile.cube():` or `tile.vector():`"
        )
    if mode not in sync.CROSS_MODES:
        raise CompileError(f"mode must be one of {', '.join(sync.CROSS_MODES)}, not {mode!r}")
    ACTIVE.get().function.attrs[tile.MANUAL_CROSS_SYNC] = UNIT
    pipes = (_pipe(pipe), "S") if action == "set" else ("S", _pipe(pipe))
    sync.cross_flag(b, action, b.stamp[tile.CORE], *pipes, as_index(flag), mode)


def sync_all() -> None:
    core = builder().stamp.get(tile.CORE)
    sync.all_cores(builder(), f"ALL_{core.upper()}" if core else "ALL")


@contextmanager
def scope(core: str) -> Iterator[None]:
    b = builder()
    outer = b.stamp
    if outer.get(tile.CORE, core) != core:
        raise CompileError(f"{core} code cannot stand inside {outer[tile.CORE]} code")
    b.stamp = outer | {tile.CORE: core}
    try:
        yield
    finally:
        b.stamp = outer


def _printed(value: Any) -> list[Any]:
    return [value.start, "..", value.stop] if isinstance(value, Span) else [value]


def show(values: tuple[Any, ...], block: Any = None) -> None:
    b = builder()
    with ExitStack() as stack:
        if block is not None:
            grid = b.block.op
            while tile.GRID not in grid.attrs:
                grid = grid.block.op
            ids = [expr_of(arg) for arg in abi.KernelSignature(grid).block_ids]
            number = sum(i * s for i, s in zip(ids, row_major(grid_of(grid))))
            chosen = b.branch(b.compare("eq", number, as_index(block)))
            stack.enter_context(b.inside(chosen.body))
        words: list[str] = []
        for value in (part for given in values for part in _printed(given)):
            if isinstance(value, Traced):
                shown = (
                    Tile(to_dtype(value, dtypes.int64), dtypes.int64)
                    if isinstance(value, Int)
                    else value
                )
                shown = as_tile(shown)
                signed = to_dtype(shown, dtypes.working(shown.dtype))
                b.op("hfusion.print", (), {"prefix": " ".join(words), "hex": False}, src=signed)
                words = []
            else:
                words.append(str(value))
        if words:
            attrs = {"prefix": " ".join(words), "hex": False, tile.TEXT_ONLY: UNIT}
            b.op("hfusion.print", (), attrs, src=to_dtype(0, dtypes.int32))


TABLE: dict[str, Callable[..., Any]] = {
    "pin": pin,
    "alloc": alloc,
    "copy": copy,
    **{f"atomic_{kind}": partial(atomic, kind) for kind in ("add", "max", "min")},
    "set_flag": partial(_flag, "set"),
    "wait_flag": partial(_flag, "wait"),
    "barrier": barrier,
    "set_cross_flag": partial(_cross_flag, "set"),
    "wait_cross_flag": lambda flag, pipe: _cross_flag("wait", pipe, flag),
    "sync_all": sync_all,
    "cube": partial(scope, "cube"),
    "vector": partial(scope, "vector"),
    "print": show,
}
