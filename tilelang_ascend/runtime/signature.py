"""Matches a caller's arguments to the parameters of a HIVM function."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import TileError
from ..ir import abi
from ..ir.core import Op, Value
from ..ir.dense import DATA, array_of
from ..ir.dialects.memref import VIEWS
from ..ir.effects import accesses
from ..ir.numerics import Array, is_float
from ..ir.registry import OPS
from ..ir.types import Scalar
from .arguments import Layout, element_type, row_major


@dataclass(frozen=True)
class Parameter:
    """`role` is "user", "scratch", "constant", "grid", or the vendor's name for a hidden one."""

    position: int
    name: str
    role: str
    element: Scalar
    layout: Layout | None  # `None` for a scalar
    flat: bool  # the function takes a bare pointer, and works out the layout itself
    written: bool
    data: Array | None = field(default=None, compare=False)  # the bytes of a constant


def parameters_of(functions: list[Op], grid_arguments: int) -> list[Parameter]:
    """`functions` share one signature, which ends in `grid_arguments` grid sizes."""
    first, found = functions[0], []
    count = len(first.body.args)
    for position, (value, attrs) in enumerate(zip(first.body.args, abi.argument_attrs(first))):
        role = abi.role_of(attrs) or ("scratch" if abi.SCRATCH in attrs else "user")
        role = "user" if role in ("input", "output", "input_and_output") else role
        role = "constant" if DATA in attrs else role
        role = "grid" if position >= count - grid_arguments else role
        name = "the workspace" if role == "workspace" else attrs.get(abi.NAME, f"%arg{position}")
        layout = _layout(value, attrs) if value.is_memref else None
        flat = value.is_memref and value.memref.shape == (None,)
        written = value.is_memref and any(_is_written(f.body.args[position]) for f in functions)
        data = np.frombuffer(array_of(attrs[DATA]).tobytes(), np.uint8) if DATA in attrs else None
        found.append(Parameter(position, name, role, value.element, layout, flat, written, data))
    return found


def _layout(value: Value, attrs: dict[str, Any]) -> Layout:
    dtype = np.dtype(attrs[abi.DTYPE]) if abi.DTYPE in attrs else value.element.numpy
    if abi.SHAPE in attrs:
        return Layout(
            attrs[abi.SHAPE], attrs.get(abi.STRIDES) or row_major(attrs[abi.SHAPE]), dtype
        )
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


def actual_layout(parameter: Parameter, given: Any) -> Layout:
    """Check an array, or a `Spec`, against its parameter."""
    wanted, name = parameter.layout, parameter.name
    assert wanted
    if not hasattr(given, "shape") or isinstance(given, np.generic):
        raise TileError(f"argument `{name}` must be an array, not a {type(given).__name__}")
    dtype, shape = (
        element_type(given.dtype, name) if given.dtype != wanted.dtype else wanted.dtype,
        given.shape,
    )
    signless = wanted.strides is None and not is_float(dtype) and not is_float(wanted.dtype)
    if dtype != wanted.dtype and not (signless and dtype.itemsize == wanted.dtype.itemsize):
        raise TileError(f"argument `{name}` is {dtype}, but the program takes {wanted.dtype}")
    if wanted.shape == (None,):  # a bare pointer
        return Layout(shape, row_major(shape), dtype)
    if len(shape) != len(wanted.shape) or any(
        w not in (s, None) for s, w in zip(shape, wanted.shape)
    ):
        raise TileError(
            f"argument `{name}` has shape {shape}, but the program takes {wanted.shape}"
        )
    return Layout(shape, wanted.strides or row_major(shape), dtype)


def scalar_value(parameter: Parameter, given: Any) -> Any:
    """Check a number against its parameter, and give it as the emulator keeps it."""
    element, name = parameter.element, parameter.name
    if not isinstance(given, int | float | np.generic):
        raise TileError(f"argument `{name}` must be a number, not a {type(given).__name__}")
    if element.is_float:
        with np.errstate(all="ignore"):
            return element.numpy.type(given)
    half = 2 ** (element.bits - 1)
    if not isinstance(given, int | np.integer | np.bool_) or not -half <= int(given) < half * (
        1 + (element.bits < 64)
    ):
        raise TileError(f"argument `{name}` is {given!r}, but the program takes {element.numpy}")
    return bool(given) if element.bits == 1 else (int(given) + half) % (2 * half) - half
