"""`T.copy` and the matrix product, as far as the dialects agree on them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ...errors import CompileError
from ...ir import tile
from ...ir.attributes import UNIT
from ...ir.builders import sync
from ...ir.core import Value
from ...ir.index import Index, Shape, minimum, upper
from ...ir.numerics import is_float
from ...ir.ops import COPY, MATMUL
from ...ir.shapes import largest, shape_of
from ...ir.types import CUBE_MEMORIES, I1, row_major
from ...lang import dtypes
from ...tracer.arithmetic import matmul, operate
from ...tracer.coercion import as_condition
from ...tracer.expressions import choice
from ...tracer.functions import astype
from ...tracer.values import Tile, builder, describe, storage
from . import buffers
from .buffers import ACCUMULATOR, OPERAND, PIECEWISE, Region, Store, region, scalar, squeezed
from .elementwise import saturated
from .rules.tables import PADDING_EVENTS
from .state import ASCENDC, current


def order(flags: Iterable[str]) -> None:
    """The flags inside a library routine. An author relies on them, and may collide with them."""
    state = current()
    for flag in flags if state.settings.sync.manual or state.facts.has_flags else ():
        source, target, event = flag.split()
        for action in ("set", "wait"):
            sync.flag(builder(), action, source, target, int(event))


def _real(side: Region) -> list[int]:
    return [axis for axis, size in enumerate(side.sizes) if size != 1]


def _paired_axes(a: Region, b: Region) -> list[tuple[int, int]] | None:
    """Which axis of `a` runs along which of `b`; `None` if only their counts agree."""
    if len(_real(a)) == len(_real(b)):
        return list(zip(_real(a), _real(b)))
    if a.count == b.count:
        return None
    ranged = [[axis for axis, point in enumerate(x.points) if not point] for x in (a, b)]
    if len(a.sizes) == len(b.sizes) or not all(ranged):
        ranged = [list(range(len(x.sizes))) for x in (a, b)]
    return list(zip(ranged[0][::-1], ranged[1][::-1]))[::-1]


def common(source: Region, target: Region) -> tuple[Region, Region]:
    """Both sides cut to what lies inside both buffers."""
    pairs, sides = _paired_axes(source, target), (source.clipped(), target.clipped())
    if pairs is None:
        return _regrouped(source, target)
    sizes: list[list[Index]] = [[1] * len(side.sizes) for side in sides]
    for a, b in pairs:
        sizes[0][a] = sizes[1][b] = minimum(sides[0].sizes[a], sides[1].sizes[b])
    return source.resized(sizes[0]), target.resized(sizes[1])


def _is_contiguous(side: Region) -> bool:
    first = (_real(side) or [len(side.sizes)])[0]
    return side.store.is_dense and side.sizes[first + 1 :] == side.store.dims[first + 1 :]


def _regrouped(source: Region, target: Region) -> tuple[Region, Region]:
    if _is_contiguous(source) and (source.store.memory == "GM" or not _is_contiguous(target)):
        return buffers.strided(source, target.dims, row_major(target.dims)), target
    if _is_contiguous(target):
        return source, buffers.strided(target, source.dims, row_major(source.dims))
    return source, target


def pad(whole: Region, filled: Region, value: Any) -> None:
    """Fill `whole` with `value` if a copy is about to write only a part of it."""
    b, whole = builder(), whole.clipped()
    if upper(whole.count - filled.count) <= 0:
        return
    with b.inside(b.branch(b.compare("slt", filled.count, whole.count)).body):
        whole.store.note(PIECEWISE)
        on_vector = whole.store.memory == "UB"
        events = PADDING_EVENTS[current().settings.back_end]
        order(events.before * on_vector)
        buffers.poke(whole, value)
        order(events.after * on_vector)
        if current().settings.sync.manual and not on_vector:
            sync.barrier(b, "MTE2")


@contextmanager
def on_either_core() -> Iterator[None]:
    b = builder()
    outer, b.stamp = b.stamp, {}
    yield
    b.stamp = outer


def temporary(dims: Shape, dtype: Any, memory: str) -> Region:
    store = Store(largest(dims), dtype, memory)
    store.value = builder().alloc(store.dims, storage(store.element), memory)
    return region(store).resized(dims)


def _views(source: Region, target: Region, flipped: bool) -> tuple[Value, Value]:
    views = [source.view(), target.view()]
    cube = [side.store.memory in CUBE_MEMORIES for side in (source, target)]
    if cube[0] != cube[1]:
        shape = shape_of(views[cube[1]])
        matrix = views[cube[0]]
        if shape_of(matrix) != shape:
            matrix = builder().with_unit_axes(matrix, shape[:: -1 if flipped else 1]) or matrix
        views[cube[0]] = matrix
    return views[0], views[1]


def transfer(
    source: Region, target: Region, relu: bool = False, flipped: bool = False, atomic: str = ""
) -> None:
    """Move a region to one of the same size, by as many steps as the chip needs."""
    b, state, old, new = builder(), current(), source.store, target.store
    path = old.memory, new.memory
    old.note(*[OPERAND] * (new.memory in ("L0A", "L0B")), *[PIECEWISE] * (not source.is_whole))
    new.note(*[PIECEWISE] * (not target.is_whole))
    if path == ("UB", "UB") and state.settings.dialect != ASCENDC:
        old.note(buffers.READ)
    state.last_core = "cube" if set(path) & set(CUBE_MEMORIES) else "vector"
    if upper(source.count) <= 0:
        return
    narrows = old.element == dtypes.float32 and new.element in (dtypes.float16, dtypes.bfloat16)
    plain = old.element == new.element or (old.memory == "L0C" and narrows)
    if path in (("UB", "L1"), ("L0C", "UB")) or (old.memory == "L0C" and not plain):
        dtype = new.dtype if plain or old.memory == "UB" else old.dtype
        with on_either_core():
            shared = temporary(source.dims, dtype, "GM")
            transfer(source, shared, relu)
            transfer(shared, target, atomic=atomic)
        return
    held = old.tile is not None or new.tile is not None
    regroups = squeezed(source.sizes) != squeezed(target.sizes) and not flipped
    if held or regroups or not plain or path == ("GM", "GM"):
        data = buffers.peek(source)
        data = Tile(b.reshape(data.value, target.dims), data.dtype)
        rounds = is_float(old.element) and new.element.kind in "iu"
        mode = "rint" if rounds and state.settings.dialect == ASCENDC else None
        if state.settings.dialect == ASCENDC:
            data = saturated(data, new.dtype)
        buffers.poke(target, data, mode, atomic)
        return
    attrs: dict[str, Any] = {tile.RELU: UNIT} if relu and old.memory == "L0C" else {}
    attrs |= ({tile.TRANSPOSE: UNIT} if flipped else {}) | ({tile.ATOMIC: atomic} if atomic else {})
    attrs |= {tile.BY_HAND: UNIT} if state.settings.dialect == ASCENDC and "GM" in path else {}
    views = _views(source, target, flipped)
    b.op(COPY, (), attrs, src=views[0], dst=views[1])


def _matrix(given: Any, sizes: Shape | None) -> Region:
    side = region(given)
    if side.is_element:
        side = side.resized(side.store.dims[-2:])
    if sizes is None:
        return side.clipped()
    return replace(side.resized(sizes), points=(False,) * len(side.sizes)).clipped()


def _rows_and_columns(side: Region) -> Shape:
    sizes = (1, *side.sizes)
    return (1, 1, *squeezed(sizes))[-2:] if squeezed(sizes[:-2]) else sizes[-2:]


def product_sizes(left: Any, right: Any, out: Any, flips: tuple[bool, bool]) -> Shape:
    """M, K and N."""
    shapes = [_rows_and_columns(_matrix(x, None)) for x in (left, right, out)]
    (m, k), (depth, n) = (shape[:: -1 if flip else 1] for shape, flip in zip(shapes, flips))
    if isinstance(k, int) and isinstance(depth, int) and k != depth:
        raise CompileError(f"cannot multiply shapes {describe((m, k))} and {describe((depth, n))}")
    return minimum(m, shapes[2][0]), minimum(k, depth), minimum(n, shapes[2][1])


def gemm(
    left: Any, right: Any, out: Any, flips: tuple[bool, bool], init: Any, mkn: Shape | None = None
) -> None:
    """`out = left @ right`, added to `out` unless `init`."""
    b, state = builder(), current()
    state.facts.uses_cube, state.last_core = True, "cube"
    steps = [-1 if flip else 1 for flip in flips]
    m, k, n = mkn or product_sizes(left, right, out, flips)
    wanted = (m, k)[:: steps[0]], (k, n)[:: steps[1]], (m, n)
    x, y, z = (_matrix(side, shape) for side, shape in zip((left, right, out), wanted))
    for side, use in ((x, OPERAND), (y, OPERAND), (z, ACCUMULATOR)):
        side.store.note(use)
    first, second = (b.reshape(buffers.peek(s).value, _rows_and_columns(s)) for s in (x, y))
    fresh = as_condition(scalar(init))
    if z.store.memory == "L0C":
        total = buffers.peek(z).value
        attrs = {f"{side}_transpose": UNIT for side, flip in zip("ab", flips) if flip}
        flag = b.constant(fresh, I1) if isinstance(fresh, bool) else fresh
        sizes = dict(zip("mkn", b.indices([z.dims[0], shape_of(first)[not flips[0]], z.dims[1]])))
        op = b.op(MATMUL, [total.type], attrs, (), a=first, b=second, init=flag, dst=total, **sizes)
        b.write(op.result, z.view())
        return
    factors = [
        Tile(b.transpose(value, (0, 1)[::step]), side.store.element)
        for value, side, step in zip((first, second), (x, y), steps)
    ]
    with on_either_core():
        result = matmul(*factors)
        result = Tile(b.reshape(result.value, z.dims), result.dtype)
        if fresh is not True:
            start = fresh if isinstance(fresh, bool) else Tile(fresh, dtypes.bool_)
            partial = result
            result = choice(
                start,
                lambda: partial,
                lambda: operate("add", astype(buffers.peek(z), partial.dtype), partial),
            )
        buffers.poke(z, result)
