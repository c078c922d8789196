"""Keeps the types of views right when what they look at changes, and knows what is aligned."""

from __future__ import annotations

from dataclasses import replace

from ...ir.builders.base import Builder
from ...ir.core import Value
from ...ir.index import Shape, is_multiple, round_up
from ...ir.ops import VIEWS
from ...ir.shapes import index_list, kept_axes, largest, placement_of, shape_of
from ...ir.types import CUBE_MEMORIES, Scalar
from ...target.chips import ROW_BYTES, fractal_shape


def set_memory(memref: Value, memory: str | None) -> None:
    memref.type = replace(memref.memref, memory=memory)
    for user in memref.users:
        if user.name in VIEWS:
            set_memory(user.result, memory)


def relocate(old: Value, new: Value) -> None:
    """Use `new`, which has the same shape and other strides, wherever `old` is used."""
    for user in list(old.users):
        if user.name == "memref.subview":
            offsets, sizes = index_list(user, "offsets"), index_list(user, "sizes")
            drop = [axis for axis in range(len(sizes)) if axis not in kept_axes(user)]
            steps = user.attrs["static_strides"]
            relocate(user.result, Builder.before(user).subview(new, offsets, sizes, steps, drop))
            user.erase()
        else:
            user.replace_operand(old, new)


def padded(shape: Shape, element: Scalar, memory: str) -> tuple[int, ...]:
    """The sizes to allocate: whole fractals for the Cube, and rows of 32 bytes in UB."""
    sizes = [max(size, 1) for size in largest(shape)]
    if memory in CUBE_MEMORIES:
        fractal = fractal_shape(memory, "n" if memory == "L0B" else "z", element)
        sizes[-2:] = map(round_up, sizes[-2:], fractal)
    elif memory == "UB":
        real = [axis for axis, size in enumerate(shape) if size != 1]
        if len(real) > 1:
            sizes[real[-1]] = round_up(sizes[real[-1]], ROW_BYTES * 8 // element.bits)
    elif element.bits == 4:  # each row starts at a byte
        sizes[-1] = round_up(sizes[-1], 2)
    return tuple(sizes)


def is_aligned(view: Value) -> bool:
    """Whether the Vector unit and the transfer engines can address this UB view as it is."""
    place, unit = placement_of(view), ROW_BYTES * 8 // view.element.bits
    axes = [(s, stride) for s, stride in zip(shape_of(view), place.strides) if s != 1]
    if axes and axes[-1][1] != 1:
        return False
    return is_multiple(place.offset, unit) and all(is_multiple(s, unit) for _, s in axes[:-1])
