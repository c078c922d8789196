"""TileLang's buffers and their regions, and how they are read and written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import CompileError, Location
from ...ir import tile
from ...ir.attributes import UNIT
from ...ir.core import Value
from ...ir.index import Index, Shape, maximum, minimum, product
from ...ir.shapes import SizeIsOpen, largest, placement_of, root_of
from ...ir.sizes import sizes_in
from ...ir.types import CUBE_MEMORIES, MemRef, Scalar, row_major, scalar_for
from ...lang import dtypes
from ...tracer.coercion import as_index, fit, scalar_of, to_dtype
from ...tracer.values import Tile, builder, describe, integer, storage
from .state import ASCENDC, current
from .symbols import WIDE_UNSIGNED, DataType, as_sizes, element_type, settled, type_name

# How a buffer is used, which decides the memory of one that the author left open.
OPERAND, ACCUMULATOR, READ, WRITTEN, PIECEWISE = "operand", "sum", "read", "written", "piecewise"


def index(value: Any) -> Index:
    value = settled(scalar(value), current().sizes)
    whole = isinstance(value, float) and value.is_integer()
    return int(value) if whole else as_index(value)


def indices(values: Any) -> Shape:
    return tuple(map(index, as_sizes(values)))


def squeezed(shape: Sequence[Index]) -> Shape:
    return tuple(size for size in shape if size != 1)


class Store:
    """A kernel argument or an allocation: the memref `value`, or else the changing `tile`."""

    value: Value
    tile: Tile | None = None
    halved = False  # this core holds half the rows that the author declared

    def __init__(self, dims: Shape, dtype: Any, memory: str, site: Location | None = None) -> None:
        self.dims, self.memory, self.site = dims, memory, site
        self.dtype, self.element = DataType(type_name(dtype)), element_type(dtype)

    @property
    def shape(self) -> list[Any]:
        return [integer(size) for size in self.dims]

    @property
    def is_dense(self) -> bool:
        """Whether rows follow each other with no padding."""
        packed = self.memory == "UB" and current().settings.dialect == ASCENDC
        return self.tile is None and (self.memory == "GM" or packed)

    def note(self, *uses: str) -> None:
        if self.site:
            current().facts.uses[self.site].update(uses)

    def __getitem__(self, subscript: Any) -> Any:
        return scalar(self.at(subscript))

    def at(self, subscript: Any) -> Region:
        items = list(as_sizes(subscript))
        if len(items) > len(self.dims):
            raise CompileError(f"too many indices for a buffer of shape {describe(self.dims)}")
        items += [slice(None)] * (len(self.dims) - len(items))
        starts, sizes = [], []
        for item, extent in zip(items, self.dims):
            if not isinstance(item, slice):
                item = slice(item, integer(index(item) + 1))
            if item.step not in (None, 1):
                raise CompileError("a slice of a TileLang buffer cannot have a step")
            starts.append(0 if item.start is None else index(item.start))
            sizes.append((extent if item.stop is None else index(item.stop)) - starts[-1])
        points = tuple(not isinstance(item, slice) for item in items)
        return Region(self, tuple(starts), tuple(sizes), points)


class Variable:
    """A `T.alloc_var`: a scalar that assignment changes."""

    def __init__(self, dtype: Any, start: Any) -> None:
        self.dtype = DataType(type_name(dtype))
        self.tile = Tile(converted(start, element_type(dtype)), element_type(dtype))

    def set(self, value: Any) -> None:
        self.tile.change(converted(value, self.tile.dtype))


@dataclass(frozen=True)
class Region:
    """A window of a buffer, with all its axes. `points` marks those indexed by one number."""

    store: Store
    starts: Shape
    sizes: Shape
    points: tuple[bool, ...]
    steps: tuple[int, ...] | None = None

    @property
    def is_element(self) -> bool:
        return all(self.points)

    @property
    def is_whole(self) -> bool:
        return not any(self.starts) and self.sizes == self.store.dims

    @property
    def count(self) -> Index:
        return product(self.sizes)

    @property
    def dims(self) -> Shape:
        """The shape in which the region is read and written."""
        if self.store.memory in CUBE_MEMORIES:
            return (1, *self.sizes)[-2:]
        return squeezed(self.sizes) or (1,)

    @property
    def offset(self) -> Index:
        return sum(a * b for a, b in zip(self.starts, row_major(self.store.dims)))

    def resized(self, sizes: Sequence[Index]) -> Region:
        """With the same origin; `sizes` are those of the last axes."""
        rank = len(self.sizes)
        if len(sizes) > rank >= len(squeezed(sizes)):
            sizes = sizes[-rank:] if not squeezed(sizes[:-rank]) else squeezed(sizes)
        full = (*[1] * rank, *sizes)[-rank:]
        return replace(self, sizes=full, points=(False,) * rank)

    def clipped(self) -> Region:
        rows = zip(self.starts, self.sizes, self.store.dims)
        sizes = [n if n == 1 else maximum(minimum(n, end - start), 0) for start, n, end in rows]
        return replace(self, sizes=tuple(sizes))

    def view(self, kept: Sequence[int] | None = None) -> Value:
        """The memref, with the axes `kept`, or else those of `dims`."""
        starts, sizes, rank = self.starts, self.sizes, len(self.sizes)
        if self.store.memory in CUBE_MEMORIES:
            starts, sizes = ((0, *starts), (1, *sizes)) if rank == 1 else (starts, sizes)
            if squeezed(sizes[:-2]):
                raise CompileError(f"{self.store.memory} is used one matrix at a time; index it")
            return builder().subview(self.store.value, starts, sizes, drop=range(rank - 2))
        kept = kept or [axis for axis in range(rank) if sizes[axis] != 1] or [rank - 1]
        drop = [axis for axis in range(rank) if axis not in kept]
        return builder().subview(self.store.value, starts, sizes, self.steps, drop)


def region(given: Any) -> Region:
    if isinstance(given, Store):
        return Region(given, (0,) * len(given.dims), given.dims, (False,) * len(given.dims))
    if not isinstance(given, Region):
        raise CompileError(f"expected a buffer or a slice of one, not {type(given).__name__}")
    return given


def is_array(given: Any) -> bool:
    return isinstance(given, Store) or (isinstance(given, Region) and not given.is_element)


def _inferred(uses: set[str], dtype: Any) -> str:
    if ACCUMULATOR in uses:
        wide = element_type(dtype) in (dtypes.float32, dtypes.int32)
        return "L0C" if wide and not uses & {WRITTEN, OPERAND} else "UB"
    return "L1" if OPERAND in uses and not uses & {READ, WRITTEN} else "UB"


def allocate(shape: Any, dtype: Any, memory: str | None) -> Store:
    """With no `memory`, the buffer's uses decide."""
    b, state, dims = builder(), current(), indices(shape) or (1,)
    if opened := sizes_in(dims):  # its rows are packed, so even a bound would not do
        raise SizeIsOpen.of(opened, "it is the size of a buffer")
    facts, uses = state.facts, state.facts.uses[b.loc]
    state.needs_survey |= memory is None
    store = Store(dims, dtype, memory or _inferred(uses, dtype), b.loc)
    shared_out = state.halves and b.loc not in facts.staging
    if store.memory == "UB" and shared_out and isinstance(dims[0], int) and dims[0] % 2 == 0:
        store.halved = True
        store.dims = dims = (dims[0] // 2, *dims[1:])
    if store.memory == "UB" and facts.as_values and PIECEWISE not in uses:
        store.tile = Tile(b.empty(squeezed(dims) or (1,), scalar_for(store.element)), store.element)
        return store
    attrs = {tile.BY_HAND: UNIT} | ({tile.DENSE: UNIT} if store.is_dense else {})
    sizes = largest((1, *dims) if store.memory in CUBE_MEMORIES and len(dims) == 1 else dims)
    store.value = b.alloc(sizes, storage(store.element), store.memory, attrs)
    return store


def retyped(store: Store, element: Scalar) -> Value:
    """The bytes of `store`, to be placed with `reinterpret`, as other elements."""
    store.note(PIECEWISE)
    root = root_of(store.value)
    if root.element is element:
        return root
    count = product(largest(tuple(size or 0 for size in root.memref.shape))) * root.element.bits
    shape = root.memref.shape if element.bits == root.element.bits else (count // element.bits,)
    type_ = MemRef(shape, element, None, root.memref.memory)  # type: ignore[arg-type]
    return builder().convert("hivm.hir.bitcast", root, type_)


def strided(source: Region, dims: Shape, strides: Shape, dtype: Any = None) -> Region:
    """The memory from the origin of `source` on, seen with other axes or another type."""
    old = source.store
    if not old.is_dense:
        raise CompileError(f"this needs a buffer in UB or GM, but this one is in {old.memory}")
    old.note(PIECEWISE)
    new = Store(dims, dtype or old.dtype, old.memory, old.site)
    start = placement_of(old.value).offset + source.offset
    offset = start * old.element.itemsize // new.element.itemsize
    base = retyped(old, storage(new.element)) if new.element != old.element else old.value
    new.value = builder().reinterpret(base, offset, dims, strides)
    return region(new)


def converted(value: Any, dtype: Any, rounding: str | None = None) -> Value:
    """`to_dtype`, with integer constants that wrap as they do in C."""
    value = scalar(value)
    if type(value) is int and dtype.kind in "iu":
        value = np.array(value % 2**64, np.uint64).astype(dtype)[()]
    return to_dtype(value, dtype, rounding)


def as_number(tile: Tile, dtype: str) -> Any:
    """Integers become indices, whose differences the compiler can reason about."""
    if tile.dtype.kind not in "iu":
        return tile
    number = as_index(tile)
    return integer(number % 2 ** DataType(dtype).bits if dtype in WIDE_UNSIGNED[:2] else number)


def scalar(given: Any) -> Any:
    """The value of an element or a variable; anything else as it is."""
    if isinstance(given, Variable):
        return as_number(Tile(given.tile.value, given.tile.dtype), given.dtype)
    if not (isinstance(given, Region) and given.is_element):
        return given
    b, store, loaded = builder(), given.store, current().loaded
    key = (store, given.starts, b.block)
    if key not in loaded:
        store.note(READ, PIECEWISE)
        if store.memory in CUBE_MEMORIES:
            raise CompileError(f"single elements cannot be read from {store.memory}")
        value = b.cast(b.load(store.value, given.starts), scalar_for(store.element))
        loaded[key] = as_number(Tile(value, store.element), store.dtype)
    return loaded[key]


def peek(source: Region) -> Tile:
    """`read`, for the Cube or a transfer."""
    b, store = builder(), source.store
    store.note(*[] if source.is_whole else [PIECEWISE])
    if store.tile is not None:
        return Tile(b.reshape(store.tile.value, source.dims), store.element)
    return Tile(b.cast(b.read(source.view()), scalar_for(store.element)), store.element)


def read(source: Region) -> Tile:
    source.store.note(*[] if source.store.memory == "L0C" else [READ])
    return peek(source)


def poke(target: Region, given: Any, rounding: str | None = None, atomic: str = "") -> None:
    """`write`, for the Cube or a transfer."""
    b, store = builder(), target.store
    store.note(*[] if target.is_whole else [PIECEWISE])
    scale, from_int32 = current().scale, isinstance(given, Tile) and given.dtype == dtypes.int32
    if scale is not None and from_int32 and store.element == dtypes.float16:
        given = given.astype(dtypes.float32) * scale
    value = converted(given, store.element, rounding)
    if target.is_element and not atomic:
        store.note(PIECEWISE)
        op = b.store(b.cast(scalar_of(value), storage(store.element)), store.value, target.starts)
        if store.memory == "GM" and current().settings.dialect == ASCENDC:
            op.attrs = {tile.CORE: "vector", tile.VERBATIM: UNIT} | op.attrs  # a `SetValue`
        return
    if value.is_tensor and squeezed(Tile(value, store.element).dims) == squeezed(target.dims):
        value = b.reshape(value, target.dims)
    value = fit(value, target.dims)
    if store.tile is not None:
        store.tile.change(value)
    else:
        b.write(b.cast(value, storage(store.element)), target.view(), atomic)


def write(target: Region, given: Any, rounding: str | None = None) -> None:
    """Assign a number, or a tile that fits the region's `dims`."""
    clears = type(given) in (int, float) and given == 0 and not target.is_element
    target.store.note(*[] if clears else [WRITTEN])
    current().last_core = "cube" if target.store.memory in CUBE_MEMORIES else "vector"
    poke(target, given, rounding)
