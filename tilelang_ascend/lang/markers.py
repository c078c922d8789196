"""Annotations: memories, `Const`, and `Spec`."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

from ..errors import TileError
from .dtypes import as_dtype


@dataclass(frozen=True)
class Memory:
    """A level of the memory hierarchy, for pins and `tile.alloc`."""

    name: str

    def __repr__(self) -> str:
        return f"tile.{self.name}"


GM, UB, L1, L0A, L0B, L0C = (Memory(name) for name in ("GM", "UB", "L1", "L0A", "L0B", "L0C"))


class Const:
    """Marks a kernel parameter as known at compile time: `BLOCK: tile.Const = 128`."""


@dataclass(frozen=True)
class Spec:
    """Stands for a row-major array when compiling: `tile.Spec((128, 64), tile.float16)`."""

    shape: tuple[int, ...]
    dtype: Any

    def __post_init__(self) -> None:
        sizes: Any = self.shape if hasattr(self.shape, "__iter__") else (self.shape,)
        if not all(hasattr(size, "__index__") and size >= 0 for size in sizes):
            raise TileError(f"a Spec's shape needs whole numbers from 0 up, not {self.shape!r}")
        object.__setattr__(self, "shape", tuple(map(operator.index, sizes)))
        object.__setattr__(self, "dtype", as_dtype(self.dtype))
