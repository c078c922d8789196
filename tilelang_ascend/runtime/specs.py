"""Reads the open sizes of the `Spec`s that `compile` is given."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import TileError
from ..ir.index import Index, OpenSize
from ..ir.parameters import Layout
from ..ir.sizes import with_typical_values
from ..lang.markers import Size, Spec
from .packing import dense_layout


def is_open(value: Any) -> bool:
    if isinstance(value, Spec):
        return not all(isinstance(size, int) for size in value.shape)
    return isinstance(value, Size)


def open_kinds(arguments: Mapping[str, Any]) -> dict[str, Layout | Index]:
    """The kinds of those arguments that leave a size open. One name is one size."""
    shapes = {
        name: value.shape if isinstance(value, Spec) else (value,)
        for name, value in arguments.items()
        if is_open(value)
    }
    if not shapes:
        return {}
    named = _named(shapes)
    sizes: dict[str, OpenSize] = {}
    for size in (size for shape in named.values() for size in shape if isinstance(size, Size)):
        sizes[size.name] = _narrowed(sizes.get(size.name, OpenSize(size.name)), size)

    def forms(shape: Sequence[int | Size]) -> tuple[Index, ...]:
        return tuple(size if isinstance(size, int) else sizes[size.name].index for size in shape)

    sizes = with_typical_values(sizes.values(), [forms(shape) for shape in named.values()])
    return {
        name: dense_layout(forms(shape), arguments[name].dtype)
        if isinstance(arguments[name], Spec)
        else forms(shape)[0]
        for name, shape in named.items()
    }


def _named(shapes: Mapping[str, Sequence[Any]]) -> dict[str, list[int | Size]]:
    """A size left as `None` is called after its argument and its axis: `X_0`."""
    taken = {getattr(size, "name", size) for shape in shapes.values() for size in shape}

    def named(size: Any, argument: str, axis: int) -> int | Size:
        if size is None:
            size = re.sub(r"[^A-Za-z0-9]", "_", f"{argument}_{axis}")
            while size in taken:
                size += "_"
            taken.add(size)
        return Size(size) if isinstance(size, str) else size

    return {
        name: [named(size, name, axis) for axis, size in enumerate(shape)]
        for name, shape in shapes.items()
    }


def _narrowed(known: OpenSize, size: Size) -> OpenSize:
    most = min((end for end in (known.most, size.max) if end is not None), default=None)
    multiple = math.lcm(known.multiple, size.multiple_of)
    both = OpenSize(size.name, max(known.least, size.min), most, multiple)
    if both.interval[0] > both.interval[1]:
        raise TileError(f"no value of `{size.name}` meets all the bounds that it is given")
    return both
