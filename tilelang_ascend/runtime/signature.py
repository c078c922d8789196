"""Matches a caller's arguments to the parameters of a HIVM function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import TileError
from ..ir.numerics import is_float
from ..ir.parameters import Layout, Parameter
from ..ir.types import row_major
from .arguments import element_type, overlaps_itself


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


def check_outputs(name: str, parameters: Sequence[Parameter], arrays: Mapping[int, Any]) -> None:
    """`arrays` are the user's, by position. Their elements are not read."""
    for at, array in arrays.items():
        if not isinstance(array, np.ndarray):
            raise TileError(
                f"argument `{parameters[at].name}` is a Spec, which has no data to run on"
            )
    for output in (parameters[at] for at in arrays if parameters[at].written):
        array = arrays[output.position]
        if not array.flags.writeable:
            raise TileError(f"{name} writes `{output.name}`, which is read-only")
        if not array.flags.forc and overlaps_itself(array):
            raise TileError(f"{name} writes `{output.name}`, whose elements overlap each other")
        for at, other in arrays.items():
            if (
                at != output.position
                and np.may_share_memory(array, other)
                and np.shares_memory(array, other)
            ):
                raise TileError(
                    f"{name} writes `{output.name}`, which overlaps `{parameters[at].name}`. "
                    "Pass a copy; or, to work in place, read and write one argument."
                )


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
