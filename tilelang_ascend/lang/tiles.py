"""`Tile` and `Tensor`: what type checkers and editors know about a kernel's values.

Nothing makes an instance. The tracer and eager mode each have classes with these members.
"""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from ..ir.numerics import DType


@dataclass(frozen=True)
class Span:
    """The positions `start` to `stop` of one axis; `index` counts the spans of its loop."""

    start: Any
    size: Any
    index: Any

    @property
    def stop(self) -> Any:
        return self.start + self.size


Operand: TypeAlias = "Tile | float | np.generic"
Integer: TypeAlias = "Tile | int | np.integer[Any]"
Shape: TypeAlias = "Integer | Span | Sequence[Integer | Span]"
Axes: TypeAlias = "int | Sequence[int] | None"
ElementType: TypeAlias = "DType | type | str"
Rounding: TypeAlias = Literal["rint", "round", "floor", "ceil", "trunc", "odd"]


class Tile:
    """A value in a kernel: an array of any shape and element type, or a run-time scalar.

    It has Python's operators, with NumPy's broadcasting and promotion. Use it in annotations.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis. At the edge of a tensor, a size is only known at run time."""

    @property
    def dtype(self) -> DType:
        """The element type, as a NumPy dtype."""

    @property
    def ndim(self) -> int:
        """The number of axes."""

    @property
    def size(self) -> int:
        """The number of elements."""

    @property
    def T(self) -> Tile:
        """The same elements with all axes reversed: (m, n) gives (n, m)."""

    @property
    def mT(self) -> Tile:
        """The same elements with the last two axes swapped: (b, m, n) gives (b, n, m)."""

    def astype(self, dtype: ElementType, rounding: Rounding | None = None) -> Tile:
        """The same shape in `dtype`. By default it rounds as NumPy does, but floats saturate."""

    def view(self, dtype: ElementType) -> Tile:
        """The same bits as `dtype`. The last axis scales by the ratio of the two widths.

        Four-bit types count as two to a byte, the first in the low bits: (m, n) uint8 gives
        (m, 2 * n) int4.
        """

    def reshape(self, *shape: Shape) -> Tile:
        """The same elements, in row-major order, with another shape. One size may be -1."""

    def flatten(self) -> Tile:
        """The same elements along one axis."""

    def squeeze(self, axis: Axes = None) -> Tile:
        """As `tile.squeeze`."""

    def transpose(self, *axes: int | Sequence[int]) -> Tile:
        """The same elements with their axes in this order; by default, reversed."""

    def swapaxes(self, first: int, second: int) -> Tile:
        """The same elements with two axes swapped."""

    def copy(self) -> Tile:
        """A tile of the same shape and type, which `+=` on this one does not change."""

    def clip(self, min: Operand | None = None, max: Operand | None = None) -> Tile:
        """As `tile.clip`."""

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Tile:
        """As `tile.sum`."""

    def prod(self, axis: Axes = None, keepdims: bool = False) -> Tile:
        """As `tile.prod`."""

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Tile:
        """As `tile.mean`."""

    def max(self, axis: Axes = None, keepdims: bool = False) -> Tile:
        """As `tile.max`."""

    def min(self, axis: Axes = None, keepdims: bool = False) -> Tile:
        """As `tile.min`."""

    def any(self, axis: Axes = None, keepdims: bool = False) -> Tile:
        """Bools without `axis`: whether any element along it is not zero."""

    def all(self, axis: Axes = None, keepdims: bool = False) -> Tile:
        """Bools without `axis`: whether no element along it is zero."""

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> Tile:
        """As `tile.argmax`."""

    def argmin(self, axis: int | None = None, keepdims: bool = False) -> Tile:
        """As `tile.argmin`."""

    def argsort(self, axis: int | None = -1, descending: bool = False) -> Tile:
        """As `tile.argsort`."""

    def cumsum(self, axis: int | None = None) -> Tile:
        """As `tile.cumsum`."""

    def cumprod(self, axis: int | None = None) -> Tile:
        """As `tile.cumprod`."""

    def __getitem__(self, index: object) -> Tile: ...
    def __setitem__(self, index: object, value: Operand) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Tile]: ...
    def __index__(self) -> int: ...
    def __float__(self) -> float: ...
    def __bool__(self) -> bool: ...
    def __neg__(self) -> Tile: ...
    def __pos__(self) -> Tile: ...
    def __abs__(self) -> Tile: ...
    def __invert__(self) -> Tile: ...
    def __matmul__(self, other: Tile) -> Tile: ...
    def __eq__(self, other: object) -> Tile: ...  # type: ignore[override]
    def __ne__(self, other: object) -> Tile: ...  # type: ignore[override]
    def __lt__(self, other: Operand) -> Tile: ...
    def __le__(self, other: Operand) -> Tile: ...
    def __gt__(self, other: Operand) -> Tile: ...
    def __ge__(self, other: Operand) -> Tile: ...
    def __add__(self, other: Operand) -> Tile: ...
    def __radd__(self, other: Operand) -> Tile: ...
    def __sub__(self, other: Operand) -> Tile: ...
    def __rsub__(self, other: Operand) -> Tile: ...
    def __mul__(self, other: Operand) -> Tile: ...
    def __rmul__(self, other: Operand) -> Tile: ...
    def __truediv__(self, other: Operand) -> Tile: ...
    def __rtruediv__(self, other: Operand) -> Tile: ...
    def __floordiv__(self, other: Operand) -> Tile: ...
    def __rfloordiv__(self, other: Operand) -> Tile: ...
    def __mod__(self, other: Operand) -> Tile: ...
    def __rmod__(self, other: Operand) -> Tile: ...
    def __pow__(self, other: Operand) -> Tile: ...
    def __rpow__(self, other: Operand) -> Tile: ...
    def __and__(self, other: Operand) -> Tile: ...
    def __rand__(self, other: Operand) -> Tile: ...
    def __or__(self, other: Operand) -> Tile: ...
    def __ror__(self, other: Operand) -> Tile: ...
    def __xor__(self, other: Operand) -> Tile: ...
    def __rxor__(self, other: Operand) -> Tile: ...
    def __lshift__(self, other: Operand) -> Tile: ...
    def __rlshift__(self, other: Operand) -> Tile: ...
    def __rshift__(self, other: Operand) -> Tile: ...
    def __rrshift__(self, other: Operand) -> Tile: ...


if TYPE_CHECKING:
    Tensor: TypeAlias = Tile  # so that a kernel may write `X = X.reshape(...)`
else:

    class Tensor(Tile):
        """An array argument of a kernel, of any shape and element type.

        A subscript reads a `Tile` or writes one, and any other use reads all of it. Use it in
        annotations: `def add(X: tile.Tensor, Y: tile.Tensor) -> None`.
        """
