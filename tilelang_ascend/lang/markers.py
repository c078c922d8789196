"""Annotations: memories, `Const`, `Size` and `Spec`."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ..errors import TileError
from ..ir.sizes import LARGEST_SIZE
from .dtypes import as_dtype
from .tiles import Tile


@dataclass(frozen=True)
class Memory:
    """A level of the memory hierarchy, for pins and `tile.alloc`."""

    name: str

    def __repr__(self) -> str:
        return f"tile.{self.name}"


if TYPE_CHECKING:
    # A pin is an annotation, so to a type checker each memory is the type of what it holds.
    GM: TypeAlias = Tile
    """Global memory, which all cores share. As a pin, `x: tile.GM = ...`, it spills a tile."""
    UB: TypeAlias = Tile
    """A Vector core's buffer, for tiles of any shape and type: `x: tile.UB = ...`."""
    L1: TypeAlias = Tile
    """The Cube's staging buffer, for matrices of a type that it multiplies."""
    L0A: TypeAlias = Tile
    """Holds the left operand of a product, an (m, k) matrix."""
    L0B: TypeAlias = Tile
    """Holds the right operand of a product, a (k, n) matrix."""
    L0C: TypeAlias = Tile
    """Holds a product or a sum of them, an (m, n) matrix of float32 or int32."""
    MemoryName: TypeAlias = type[Tile]
    Const: TypeAlias = Any
else:
    GM, UB, L1, L0A, L0B, L0C = (Memory(name) for name in ("GM", "UB", "L1", "L0A", "L0B", "L0C"))
    MemoryName = Memory

    class Const:
        """Marks a kernel parameter as known at compile time: `BLOCK: tile.Const = 128`.

        Its value may be of any hashable type, and each value is compiled for separately.
        """


@dataclass(frozen=True)
class Size:
    """A size that stays open until a call: `tile.Size("cols", max=4096, multiple_of=16)`.

    It stands in a `Spec`'s shape, or for an integer argument. One name is one size.
    """

    name: str
    min: int = 0
    max: int | None = None
    multiple_of: int = 1

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.isascii() and self.name.isidentifier()):
            raise TileError(
                f"a size's name is made of letters, digits and `_`, as `seq_len`; got {self.name!r}"
            )
        for field in ("min", "multiple_of", *(() if self.max is None else ("max",))):
            value, least = getattr(self, field), int(field == "multiple_of")
            if not hasattr(value, "__index__") or not least <= value <= LARGEST_SIZE:
                raise TileError(
                    f"`{field}` of the size `{self.name}` must be a whole number from {least} up "
                    f"to 2**31 - 1, not {value!r}"
                )
            object.__setattr__(self, field, operator.index(value))
        if self.max is not None and self.max - self.max % self.multiple_of < self.min:
            raise TileError(f"no value meets the bounds of {self}")


@dataclass(frozen=True)
class Spec:
    """Stands for a row-major array when compiling: `tile.Spec((128, 64), tile.float16)`.

    A name, a `Size` or `None` leaves a size open: `tile.Spec(("rows", 64), tile.float16)`.
    """

    shape: tuple[Any, ...]
    dtype: Any

    def __post_init__(self) -> None:
        many = hasattr(self.shape, "__iter__") and not isinstance(self.shape, str)
        sizes = tuple(self.shape) if many else (self.shape,)
        for size in sizes:
            if isinstance(size, str):
                Size(size)
            elif not isinstance(size, Size | None) and not (
                hasattr(size, "__index__") and size >= 0
            ):
                raise TileError(
                    "a Spec's shape needs whole numbers from 0 up, names, tile.Size or None, not "
                    f"{self.shape!r}"
                )
        shape = tuple(operator.index(s) if hasattr(s, "__index__") else s for s in sizes)
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "dtype", as_dtype(self.dtype))
