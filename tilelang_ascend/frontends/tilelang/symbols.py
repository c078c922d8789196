"""What a script declares outside its kernels: element types, symbolic sizes and tensors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import TileError
from ...ir.numerics import DType
from ...lang import dtypes

_ALIASES = {
    "float": "float32", "half": "float16", "int": "int32", "uint": "uint32", "uint1": "bool",
    "float8_e4m3": "float8_e4m3fn", "e4m3_float8": "float8_e4m3fn", "e5m2_float8": "float8_e5m2",
}  # fmt: skip
WIDE_UNSIGNED = ("uint16", "uint32", "uint64")  # held as the signed type with the same bits


def type_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.").removesuffix("_t")
    return _ALIASES.get(name, name)


def element_type(dtype: Any) -> DType:
    name = type_name(dtype)
    return dtypes.as_dtype(name[1:] if name in WIDE_UNSIGNED else name)


class DataType(str):
    @property
    def bits(self) -> int:
        return element_type(self).itemsize * 8


class Symbolic:
    """A size that the arguments of a launch settle: a name, or `function` of other sizes."""

    def __init__(self, name: str, function: Callable[..., Any] | None = None, *parts: Any) -> None:
        self.name, self.function, self.parts = name, function, parts

    def __repr__(self) -> str:
        return f"{self.name}{self.parts}" if self.function else self.name


def _install_operators() -> None:
    def forward(function: Any) -> Any:
        return lambda *parts: Symbolic(function.__name__, function, *parts)

    def backward(function: Any) -> Any:
        return lambda self, other: Symbolic(function.__name__, function, other, self)

    for name in ("add", "sub", "mul", "floordiv", "truediv", "mod", "lshift", "rshift"):
        setattr(Symbolic, f"__{name}__", forward(getattr(operator, name)))
        setattr(Symbolic, f"__r{name}__", backward(getattr(operator, name)))
    for name in ("neg", "lt", "le", "gt", "ge"):
        setattr(Symbolic, f"__{name}__", forward(getattr(operator, name)))


_install_operators()


def settled(value: Any, sizes: Mapping[str, Any]) -> Any:
    if not isinstance(value, Symbolic):
        return value
    if value.function:
        return value.function(*(settled(part, sizes) for part in value.parts))
    if value.name not in sizes:
        raise TileError(f"no argument of this launch gives the symbolic size `{value.name}`")
    return sizes[value.name]


def as_sizes(shape: Any) -> tuple[Any, ...]:
    return tuple(shape) if isinstance(shape, tuple | list) else (shape,)


@dataclass
class Tensor:
    """The annotation of an array parameter."""

    shape: Any
    dtype: Any = "float32"

    def __post_init__(self) -> None:
        self.shape, self.dtype = as_sizes(self.shape), type_name(self.dtype)

    def __class_getitem__(cls, declaration: tuple[Any, ...]) -> Tensor:
        return cls(*declaration)
