"""Settles a program's open sizes from the arguments of a call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ..errors import TileError
from ..ir.index import OpenSize, evaluate, product
from ..ir.parameters import Parameter
from ..ir.sizes import LARGEST_ARRAY, Requirement, broken_bound, sizes_in
from .specs import is_open


class Signature(Protocol):
    """A program that was compiled here, or one that was built for a device."""

    @property
    def name(self) -> str: ...
    @property
    def parameters(self) -> list[Parameter]: ...
    @property
    def sizes(self) -> list[OpenSize]: ...
    @property
    def requirements(self) -> list[Requirement]: ...


def settle(program: Signature, args: Sequence[Any], presets: Mapping[str, int]) -> dict[str, int]:
    """The value of each open size in a call, or a `TileError` if the program does not allow it.

    `presets` are for sizes that no argument shows, such as the extents of a Triton grid.
    """
    own = [parameter for parameter in program.parameters if parameter.role == "user"]
    values: dict[str, int] = {}
    origins: dict[str, str] = {}
    for parameter, given in zip(own, args):
        for size, value, origin in shown_by(parameter, given):
            if values.setdefault(size.name, value) != value:
                raise TileError(
                    f"`{size.name}` is {values[size.name]} in {origins[size.name]}, but {value} in "
                    f"{origin}. One name is one size."
                )
            origins.setdefault(size.name, origin)
    for size in program.sizes:
        value = values.setdefault(size.name, presets.get(size.name, size.typical))
        if broken := broken_bound(size, value):
            where = f" in {origins[size.name]}" if size.name in origins else ""
            raise TileError(f"`{size.name}` is {value}{where}, but {program.name} takes {broken}")
    for requirement in program.requirements:
        if not requirement.holds(values):
            names = [size.name for size in sizes_in([requirement.left, requirement.right])]
            found = " and ".join(f"`{name}` is {values[name]}" for name in names)
            raise TileError(f"{program.name} needs {requirement}, but {found}")
    for parameter in program.parameters:
        if parameter.layout and None not in parameter.layout.shape:
            count = evaluate(product(parameter.layout.shape), values)
            if count * parameter.layout.dtype.itemsize > LARGEST_ARRAY:
                raise TileError(f"`{parameter.name}` would have 2**48 bytes or more")
    return values


def shown_by(parameter: Parameter, given: Any) -> list[tuple[OpenSize, int, str]]:
    """The sizes that one argument shows, with where it shows each."""
    name, layout = parameter.name, parameter.layout
    if is_open(given):
        raise TileError(f"argument `{name}` leaves a size open, but a call needs numbers")
    if parameter.size:
        if not isinstance(given, int | np.integer):
            raise TileError(f"argument `{name}` must be a whole number, not {given!r}")
        return [(parameter.size, int(given), f"the argument `{name}`")]
    if layout is None or None in layout.shape or not (sizes := sizes_in(layout.shape)):
        return []
    if not hasattr(given, "shape") or isinstance(given, np.generic):
        raise TileError(f"argument `{name}` must be an array, not a {type(given).__name__}")
    if len(given.shape) != len(layout.shape):
        raise TileError(
            f"argument `{name}` has shape {tuple(given.shape)}, but the program takes "
            f"{len(layout.shape)} axes"
        )
    return [
        (size, int(value), f"axis {axis} of `{name}`")
        for axis, (extent, value) in enumerate(zip(layout.shape, given.shape))
        for size in sizes
        if size.index == extent
    ]
