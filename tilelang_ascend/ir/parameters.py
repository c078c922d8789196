"""What an entry function takes: its parameters, their roles, and the layouts of arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from . import abi, tile
from .core import Op, Value
from .dense import array_of
from .effects import accesses
from .index import OpenSize, evaluate, size_arguments
from .numerics import Array, DType, dtype_named
from .ops import VIEWS
from .registry import OPS
from .sizes import from_attribute
from .types import Scalar, row_major


@dataclass(frozen=True)
class Layout:
    """`strides` count elements. A size is a number, a form of open sizes, or `None` for any."""

    shape: tuple[Any, ...]
    strides: Any  # a tuple, or `None` where the function leaves them open
    dtype: DType

    def at(self, sizes: Mapping[str, int]) -> Layout:
        if None in self.shape or self.strides is None:
            return self
        shape = tuple(evaluate(size, sizes) for size in self.shape)
        if self.strides == row_major(self.shape):
            return Layout(shape, row_major(shape), self.dtype)
        return Layout(shape, tuple(evaluate(step, sizes) for step in self.strides), self.dtype)


@dataclass(frozen=True)
class Parameter:
    """`role` is "user", "scratch", "constant", "size", "grid", or the vendor's name for a hidden
    one. An open size is the user's where the caller passes it as a number."""

    position: int
    name: str
    role: str
    element: Scalar
    layout: Layout | None  # `None` for a scalar
    flat: bool  # the function takes a bare pointer, and works out the layout itself
    written: bool
    data: Array | None = field(default=None, compare=False)  # the bytes of a constant
    size: OpenSize | None = None
    value: int = 0  # of a scalar that the runtime supplies, once the sizes are settled

    def at(self, sizes: Mapping[str, int]) -> Parameter:
        value = sizes[self.size.name] if self.size else self.value
        return replace(self, layout=self.layout and self.layout.at(sizes), value=value)


def parameters_of(functions: list[Op], grid_arguments: int) -> list[Parameter]:
    """`functions` share one signature, which ends in `grid_arguments` grid sizes."""
    first, found = functions[0], []
    count = len(first.body.args)
    sizes = {value: size for size, value in size_arguments(first).items()}
    for position, (value, attrs) in enumerate(zip(first.body.args, abi.argument_attrs(first))):
        role = "scratch" if tile.SCRATCH in attrs else abi.role_of(attrs)
        role = "constant" if tile.DATA in attrs else role
        role = "grid" if position >= count - grid_arguments else role
        name = "the workspace" if role == "workspace" else attrs.get(tile.NAME, f"%arg{position}")
        if (size := sizes.get(value)) and tile.NAME not in attrs:
            role, name = "size", size.name
        layout = _layout(value, attrs) if value.is_memref else None
        flat = value.is_memref and value.memref.shape == (None,)
        written = value.is_memref and any(_is_written(f.body.args[position]) for f in functions)
        data = (
            np.frombuffer(array_of(attrs[tile.DATA]).tobytes(), np.uint8)
            if tile.DATA in attrs
            else None
        )
        found.append(
            Parameter(position, name, role, value.element, layout, flat, written, data, size)
        )
    return found


def _layout(value: Value, attrs: dict[str, Any]) -> Layout:
    dtype = dtype_named(attrs[tile.DTYPE]) if tile.DTYPE in attrs else value.element.numpy
    if tile.SHAPE in attrs:
        shape = from_attribute(attrs[tile.SHAPE], value.block.op)
        steps = from_attribute(attrs.get(tile.STRIDES, ()), value.block.op)
        return Layout(shape, steps or row_major(shape), dtype)
    type_ = value.memref
    strides = tuple(stride for stride in type_.strided.strides if stride is not None)
    known = None not in type_.shape and len(strides) == type_.rank
    return Layout(type_.shape, strides if known else None, dtype)


def _is_written(memref: Value) -> bool:
    for user in memref.users:
        if user.name in (*VIEWS, "arith.select", "hivm.hir.bitcast"):
            if _is_written(user.result):
                return True
        elif user.name == "func.call":
            if (memref, True) in accesses(user):
                return True
        elif user.name.startswith(("scf.", "func.")) or user.name not in OPS:
            return True  # it is passed on where we do not follow
        elif any(memref in user.group(group) for group in user.definition.writes):
            return True
    return False
