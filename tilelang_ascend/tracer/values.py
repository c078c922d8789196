"""What a kernel's variables hold while it is traced."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from ..errors import CompileError, Location
from ..ir.builders.hfusion import TensorBuilder
from ..ir.core import Op, Value
from ..ir.index import (
    Expr,
    Index,
    Shape,
    expr_of,
    formula_of,
    is_too_deep,
    leaves,
    lower,
    open_sizes,
    product,
    upper,
)
from ..ir.numerics import DType, bits_of, is_float
from ..ir.shapes import root_of, shape_of
from ..ir.sizes import is_formula
from ..ir.types import I4, I8, Scalar, scalar_for
from ..lang import dtypes, functions, shapes
from ..lang.dispatch import TRACED
from .outside.guards import Guards

_BIRTHS = itertools.count()


class NeedsConstant(CompileError):
    """A run-time value where only a constant will do. Unrolling a loop around it may help."""

    open_sizes: tuple[str, ...] = ()  # or fixing these


@dataclass
class Region:
    """A run-time loop or branch being traced, and the older tiles that it has changed in place."""

    kind: str
    repeats: bool = True
    once: bool = False  # as a grid of one block runs
    iterators: set[int] = field(default_factory=set)  # the ids of those that are older
    start: int = field(default_factory=lambda: next(_BIRTHS))
    changed: dict[int, tuple[Tile, Value]] = field(default_factory=dict)


@dataclass
class Trace:
    """`python` says that numbers are Python's. TileLang's and Torch's fail at nothing, as C's."""

    builder: TensorBuilder
    function: Op
    regions: list[Region] = field(default_factory=list)
    python: bool = False
    guards: Guards = field(default_factory=Guards)
    frames: list[Any] = field(default_factory=list)  # of the calls under way
    side_effect: Location | None = None  # Python ran once there, where it should run for each trip
    stale: list[Storage] = field(default_factory=list)
    copied_lists: list[tuple[list[Any], list[Any]]] = field(default_factory=list)
    pinned_buffers: list[tuple[Value, Storage]] = field(default_factory=list)
    statements: int = 0
    reads_branches: bool = False  # whether the conditions of `if`s may bound tiles
    bounded_by_branches: bool = False
    changes: int = 0  # how many times a tile has changed in place

    @property
    def is_certain(self) -> bool:
        """Whether what is being traced is sure to run, if the kernel has any blocks."""
        return all(region.kind not in ("branch", "loop") for region in self.regions)


ACTIVE: ContextVar[Trace] = ContextVar("trace")


def builder() -> TensorBuilder:
    return ACTIVE.get().builder


def _call(name: str, *args: Any) -> Any:
    table = TRACED.get()
    if table is None:
        raise CompileError("a traced value was used outside its kernel")
    return table[name](*args)


class Traced:
    """Base of the values that are only known at run time."""

    __array_ufunc__ = None  # so that NumPy scalars defer to our operators
    trips: Index = 1  # of the loop that alone assigns it; with none, Python has no value

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        cure = "Make the argument a tile.Const, or use" if self._is_argument() else "Use"
        raise NeedsConstant(
            "this value is only known at run time, but a compile-time constant is needed here. "
            f"{cure} an operator or a tile.* function for this step."
        )

    def _is_argument(self) -> bool:
        """Whether it comes from the kernel's number arguments alone, and from no data or loop."""
        if isinstance(self, Int):
            values = leaves(self.index)
        else:
            values = [self.held] if isinstance(self, Tile) else []
        for value in values:
            values += [x for x in value.op.operands if x not in values] if value.op else []
        sources = [value for value in values if not value.op or value.op.regions]
        return bool(sources) and all(
            not value.op and not value.is_memref and value.block.op.name == "func.func"
            for value in sources
        )

    __bool__ = __index__ = __int__ = __float__ = __array__ = __hash__ = __str__ = _refuse

    def __repr__(self) -> str:
        return "<a run-time value>"


def _install_operators() -> None:
    def forward(name: str) -> Callable[..., Any]:
        return lambda *operands: _call("operator", name, *operands)

    def backward(name: str) -> Callable[..., Any]:
        return lambda self, other: _call("operator", name, other, self)

    for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
        setattr(Traced, f"__{name}__", forward(name))
    for name in BINARY_OPERATORS:
        setattr(Traced, f"__{name}__", forward(name))
        setattr(Traced, f"__r{name}__", backward(name))


BINARY_OPERATORS = (
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor",
    "lshift", "rshift",
)  # fmt: skip
_install_operators()


class Int(Traced):
    """A Python int that is only known at run time."""

    def __init__(self, index: Expr) -> None:
        self.index = index

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        if not (is_formula(self.index) and (sizes := open_sizes(self.index))):
            super()._refuse()
        error = NeedsConstant(
            f"a compile-time constant is needed here, but `{sizes[0].name}` is open. Give the Spec "
            "a number for it, or use the tile.* function for this step."
        )
        error.open_sizes = tuple(size.name for size in sizes)
        raise error

    def __bool__(self) -> bool:  # type: ignore[override]
        return lower(self.index) > 0 or upper(self.index) < 0 or self._refuse()

    __index__ = __int__ = __float__ = __array__ = __hash__ = __str__ = _refuse


class TypedInt(Int):
    """An int32 scalar whose bounds are known, as `tile.minimum` of two Python ints is."""

    def __init__(self, index: Index) -> None:
        self.index = index  # type: ignore[assignment]

    def __index__(self) -> int:  # type: ignore[override]
        return self.index if isinstance(self.index, int) else self._refuse()

    __int__ = __index__  # type: ignore[assignment]

    def __bool__(self) -> bool:  # type: ignore[override]
        return bool(self.__index__())


def integer(index: Index) -> Any:
    """An `int` or an `Int`, either of which takes Python's operators."""
    if is_too_deep(index):
        index = expr_of(builder().index(index))
    return index if isinstance(index, int) else Int(index)


def describe(shape: Shape) -> str:
    sizes = [str(formula_of(s)) if is_formula(s) else f"up to {upper(s)}" for s in shape]
    return f"({', '.join(sizes)}{',' if len(sizes) == 1 else ''})"


def storage(dtype: DType) -> Scalar:
    """The element type of a buffer: a bool takes a byte there, and four bits take no more."""
    return I8 if dtype == dtypes.bool_ else I4 if bits_of(dtype) == 4 else scalar_for(dtype)


def _rank(dtype: DType) -> int:
    """NumPy stores the result of `+=` in a type of the same rank or a higher one."""
    return 3 if is_float(dtype) else {"b": 0, "u": 1}.get(dtype.kind, 2)


class Array(Traced):
    """What tiles and buffers share."""

    def __init__(self, value: Value, dtype: DType) -> None:
        self.value = value
        self.dtype = dtype

    @property
    def dims(self) -> Shape:
        return shape_of(self.value) if self.value.is_tensor or self.value.is_memref else ()

    @property
    def shape(self) -> tuple[int | Int, ...]:
        return tuple(map(integer, self.dims))

    @property
    def ndim(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> Any:
        return integer(product(self.dims))

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    def transpose(self, *axes: Any) -> Any:
        order = axes[0] if len(axes) == 1 and isinstance(axes[0], tuple | list) else axes
        return _call("transpose", self, order or range(self.ndim)[::-1])

    def swapaxes(self, first: int, second: int) -> Any:
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    def reshape(self, *shape: Any) -> Any:
        return _call("reshape", self, shape[0] if len(shape) == 1 else shape)

    def astype(self, dtype: Any, rounding: str | None = None) -> Any:
        return _call("astype", self, dtype, rounding)

    def copy(self) -> Any:
        return self.astype(self.dtype)

    def sum(self, axis: Any = None, keepdims: bool = False) -> Any:
        return _call("sum", self, axis, keepdims)

    def mean(self, axis: Any = None, keepdims: bool = False) -> Any:
        return _call("mean", self, axis, keepdims)

    def max(self, axis: Any = None, keepdims: bool = False) -> Any:
        return _call("max", self, axis, keepdims)

    def min(self, axis: Any = None, keepdims: bool = False) -> Any:
        return _call("min", self, axis, keepdims)

    def argmax(self, axis: Any = None, keepdims: bool = False) -> Any:
        return _call("argmax", self, axis, keepdims)

    def argmin(self, axis: Any = None, keepdims: bool = False) -> Any:
        return _call("argmin", self, axis, keepdims)

    def cumsum(self, axis: Any = None) -> Any:
        return _call("cumsum", self, axis)

    def prod(self, axis: Any = None, keepdims: bool = False) -> Any:
        return _call("prod", self, axis, keepdims)

    def cumprod(self, axis: Any = None) -> Any:
        return _call("cumprod", self, axis)

    def argsort(self, axis: Any = -1, descending: bool = False) -> Any:
        return _call("argsort", self, axis, descending)

    def view(self, dtype: Any) -> Any:
        return _call("view", self, dtype)

    def squeeze(self: Any, axis: Any = None) -> Any:
        return shapes.squeeze(self, axis)

    def clip(self: Any, min: Any = None, max: Any = None) -> Any:
        return functions.clip(self, min, max)

    def flatten(self) -> Any:
        return self.reshape(-1).copy()

    def any(self, axis: Any = None, keepdims: bool = False) -> Any:
        return self.astype(np.bool_).max(axis, keepdims)

    def all(self, axis: Any = None, keepdims: bool = False) -> Any:
        return self.astype(np.bool_).min(axis, keepdims)

    def __getitem__(self, index: Any) -> Any:
        return _call("getitem", self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        _call("setitem", self, index, value)

    def update(self, name: str, other: Any) -> Any:
        """`self += other`, or the like. As in NumPy, a scalar is replaced, and an array changes."""
        new = _call("operator", name, self, other)
        if not self.ndim and isinstance(self, Tile):
            return new
        if _rank(new.dtype) > _rank(self.dtype):
            raise CompileError(f"cannot update a {self.dtype} tile in place with {new.dtype}")
        self[...] = new
        return self

    def __len__(self) -> int:
        return self.shape[0].__index__()

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))


for _name in BINARY_OPERATORS:
    setattr(Array, f"__i{_name}__", functools.partialmethod(Array.update, _name))


@dataclass(eq=False)
class Storage:
    """What `+=` changes. `aliases.py` tells how it comes to have several names, or perhaps to."""

    tiles: list[tuple[Tile, Region | None]] = field(default_factory=list)  # where pins made more
    maybe: set[Storage] = field(default_factory=set)
    stale: str = ""  # why its value is no longer known
    birth: int = field(default_factory=lambda: next(_BIRTHS))
    last_read: int = -1

    def lose(self, reason: str) -> None:
        trace = ACTIVE.get()
        for region in trace.regions:
            if region.repeats and self.birth < region.start < self.last_read:
                raise NeedsConstant(f"a tile that this loop reads {reason}")
        if not self.stale:
            self.stale = reason
            trace.stale.append(self)


class Tile(Array):
    """A tensor or scalar value. As in NumPy, `+=` changes the tile under all its names.

    `weak` marks a run-time Python float or bool. `origin` gives the view that the tile was read
    from. `held` is its SSA value for the tracer's own bookkeeping; `value` counts as a read.
    """

    def __init__(self, value: Value, dtype: DType, weak: bool = False) -> None:
        self.held, self.dtype, self.weak = value, dtype, weak
        self.origin: Callable[[], Buffer] | None = None
        self.storage = Storage()
        self.birth = self.storage.birth

    @property
    def value(self) -> Value:  # type: ignore[override]
        if self.storage.stale:
            raise NeedsConstant(f"this tile {self.storage.stale}")
        self.storage.last_read = next(_BIRTHS)
        return self.held

    @property
    def dims(self) -> Shape:
        return shape_of(self.held) if self.held.is_tensor else ()

    def renamed(self, value: Value) -> Tile:
        """The same tile under a new name, which reads `value` until the tile changes."""
        other, storage, regions = Tile(value, self.dtype), self.storage, ACTIVE.get().regions
        other.storage = storage
        storage.tiles = [
            *(storage.tiles or [(self, None)]),
            (other, regions[-1] if regions else None),
        ]
        return other

    def names(self) -> list[Tile]:
        """This tile and its pins, but for those whose loop or branch has ended."""
        regions = [None, *ACTIVE.get().regions]
        living = [tile for tile, home in self.storage.tiles if any(home is r for r in regions)]
        return living or [self]

    def change(self, value: Value) -> None:
        trace = ACTIVE.get()
        if any(storage is self.storage for _, storage in trace.pinned_buffers):
            raise CompileError(
                "this pins a whole buffer, so it is a copy; pin `X[...]` to change it"
            )
        for tile in self.names():
            tile.rebind(value)
        for other in self.storage.maybe:
            other.lose(
                f"may be the one that line {trace.builder.loc.line} changes in place (a run-time "
                "branch or loop decides; use .copy() where it gets its second name)"
            )
        trace.changes += 1

    def rebind(self, value: Value) -> None:
        """Give it another SSA value, which the loops and branches around will carry."""
        for region in ACTIVE.get().regions:
            if self.birth < region.start:
                region.changed.setdefault(id(self), (self, self.held))
        self.held, self.origin = value, None


class Quotient(Tile):
    """`a / b` of two ints. It remembers them, so that `math.ceil` of it is exact at any size."""

    def __init__(self, value: Value, a: Index, b: Index) -> None:
        super().__init__(value, dtypes.float32, weak=True)
        self.of = a, b


def now() -> int:
    """Tiles that are made after this call have a greater `birth`."""
    return next(_BIRTHS)


class Buffer(Array):
    """A kernel argument or a `tile.alloc`, or a view of one."""

    @property
    def memory(self) -> str:
        return self.value.memref.memory or "GM"

    def note_write(self) -> None:
        trace = ACTIVE.get()
        for root, storage in trace.pinned_buffers:
            if root is root_of(self.value):
                storage.lose(
                    f"is a pinned copy of a buffer that line {trace.builder.loc.line} writes "
                    "(pin `X[...]` to keep the old values)"
                )


@dataclass(frozen=True)
class Unset:
    """Stands in a variable that has no one value at this point, and says why."""

    reason: str
