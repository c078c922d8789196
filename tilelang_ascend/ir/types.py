"""MLIR types."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .numerics import dtype_named

Dims = tuple[int | None, ...]

ADDRESS_SPACES = {"GM": "gm", "UB": "ub", "L1": "cbuf", "L0A": "ca", "L0B": "cb", "L0C": "cc"}


CUBE_MEMORIES = ("L1", "L0A", "L0B", "L0C")
ON_CHIP = ("UB", *CUBE_MEMORIES)


class Type:
    """Base of all types. `str` gives the MLIR spelling."""


@dataclass(frozen=True, eq=False)
class Scalar(Type):
    """An element type. There is one instance per name, so identity is equality."""

    name: str
    bits: int
    is_float: bool
    numpy_name: str

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        return dtype_named(self.numpy_name)

    @property
    def has_sign(self) -> bool:
        """Whether this is an integer that MLIR calls signed or unsigned, not signless."""
        return self.name.startswith(("si", "ui"))

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__

    def __reduce__(self) -> tuple[Any, ...]:
        return (scalar_named, (self.name,))


SCALARS: dict[str, Scalar] = {}


def scalar_named(name: str) -> Scalar:
    return SCALARS[name]


def _scalar(name: str, bits: int, numpy_name: str) -> Scalar:
    SCALARS[name] = Scalar(name, bits, name[0] in "fb", numpy_name)
    return SCALARS[name]


F64 = _scalar("f64", 64, "float64")
F32 = _scalar("f32", 32, "float32")
F16 = _scalar("f16", 16, "float16")
BF16 = _scalar("bf16", 16, "bfloat16")
F8E4M3 = _scalar("f8E4M3FN", 8, "float8_e4m3fn")
F8E5M2 = _scalar("f8E5M2", 8, "float8_e5m2")
I64 = _scalar("i64", 64, "int64")
I32 = _scalar("i32", 32, "int32")
I16 = _scalar("i16", 16, "int16")
I8 = _scalar("i8", 8, "int8")
I4 = _scalar("i4", 4, "int4")  # only in buffers: it is cast as it is read and written
I1 = _scalar("i1", 1, "bool")
INDEX = _scalar("index", 64, "int64")
for _bits in (8, 16, 32, 64):
    _scalar(f"ui{_bits}", _bits, f"uint{_bits}")
    _scalar(f"si{_bits}", _bits, f"int{_bits}")


_HELD_AS_BYTES = ("int4", "float4_e2m1fn", "float8_e8m0fnu")


def scalar_for(dtype: np.dtype[Any]) -> Scalar:
    """The signless type that holds `dtype`: signedness belongs to ops, as in MLIR."""
    if dtype.kind == "u" or dtype.name in _HELD_AS_BYTES:
        return SCALARS[f"i{dtype.itemsize * 8}"]
    return next(scalar for scalar in SCALARS.values() if scalar.numpy_name == dtype.name)


def _dim(size: int | None) -> str:
    return "?" if size is None else str(size)


@dataclass(frozen=True)
class Shaped(Type):
    """Base of tensors, memrefs and vectors. `None` is a run-time size."""

    shape: Dims
    element: Scalar

    @property
    def rank(self) -> int:
        return len(self.shape)

    def _body(self) -> str:
        return "".join(f"{_dim(size)}x" for size in self.shape) + self.element.name


@dataclass(frozen=True)
class Tensor(Shaped):
    def __str__(self) -> str:
        return f"tensor<{self._body()}>"


@dataclass(frozen=True)
class Vector(Shaped):
    def __str__(self) -> str:
        return f"vector<{self._body()}>"


@dataclass(frozen=True)
class Strided:
    strides: Dims
    offset: int | None = 0

    def __str__(self) -> str:
        offset = "" if self.offset == 0 else f", offset: {_dim(self.offset)}"
        return f"strided<[{', '.join(map(_dim, self.strides))}]{offset}>"


@dataclass(frozen=True)
class MemRef(Shaped):
    """`layout` is `None` (row-major), `Strided`, or another attribute that is only carried."""

    layout: Any = None
    memory: str | None = None

    @property
    def strided(self) -> Strided:
        if isinstance(self.layout, Strided):
            return self.layout
        if self.layout is not None:
            return Strided((None,) * self.rank, None)
        return Strided(row_major(self.shape))

    def __str__(self) -> str:
        parts = [self._body()]
        if self.layout is not None:
            parts.append(str(self.layout))
        if self.memory in ADDRESS_SPACES:
            parts.append(f"#hivm.address_space<{ADDRESS_SPACES[self.memory]}>")
        elif self.memory:
            parts.append(self.memory)
        return f"memref<{', '.join(parts)}>"


@dataclass(frozen=True)
class Function(Type):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...] = ()

    def __str__(self) -> str:
        results = ", ".join(map(str, self.results))
        if len(self.results) != 1 or isinstance(self.results[0], Function):
            results = f"({results})"
        return f"({', '.join(map(str, self.inputs))}) -> {results}"


@dataclass(frozen=True)
class OpaqueType(Type):
    """A type that we carry as text and do not interpret."""

    text: str

    def __str__(self) -> str:
        return self.text


def element_of(type_: Type) -> Scalar:
    element = type_.element if isinstance(type_, Shaped) else type_
    assert isinstance(element, Scalar), type_
    return element


def row_major(shape: Sequence[Any]) -> tuple[Any, ...]:
    """The strides of a dense array, whose sizes may be numbers, expressions or `None`.

    A size of 0 counts as 1, as in NumPy.
    """
    strides: list[Any] = []
    step: Any = 1
    for size in reversed(shape):
        strides.append(step)
        step = None if step is None or size is None else step * (1 if size == 0 else size)
    return tuple(reversed(strides))


@functools.lru_cache(maxsize=4096)
def is_one_to_one(sizes: tuple[int, ...], strides: tuple[int, ...], width: int = 1) -> bool:
    """Whether each element, which is `width` units of the strides long, has its own place."""
    reach = width
    for stride, size in sorted((abs(s), n) for s, n in zip(strides, sizes) if n > 1):
        if stride < reach:
            return False
        reach += stride * (size - 1)
    return True
