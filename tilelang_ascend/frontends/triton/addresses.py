"""Pointers made from integers, such as a table of `tensor.data_ptr()`.

The emulator addresses memory by argument. So the storages that a launch's integers point into are
packed into one more argument, the heap, and those integers are moved to match.

    pointer_cast %address    =>    the heap, from (%address - HEAP) / the size of an element
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...ir import abi, tile
from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.dialects.memref import ADDRESS_OF
from ...ir.index import expr_of
from ...ir.numerics import Array, DType
from ...ir.shapes import index_list
from ...ir.types import I64, INDEX, MemRef, Type
from ..host.memory import ADDRESSABLE, bytes_of

_HEAP = 2**56  # above any address of the host
_ALIGNMENT = 512


class Addresses:
    """Rewrites `function` to take the addresses and heaps that it needs as its last arguments."""

    def __init__(self, function: Op) -> None:
        self._function = function
        self._taken: list[int] = []  # the arguments whose address the kernel takes
        self._heaps: dict[DType, Value] = {}
        for op in function.find(ADDRESS_OF):
            self._taken.append(abi.KernelSignature(function).arguments.index(op["src"]))
            address = self._add_argument(I64, "an address")
            op.replace_with(Builder.before(op).convert("arith.index_cast", address, INDEX))
        self._retyped: list[tuple[int, DType]] = []  # arguments that are read as another type
        for op in function.find("builtin.unrealized_conversion_cast", "arith.bitcast"):
            arguments = abi.KernelSignature(function).arguments
            if op.result.is_memref and op.operands and op.operands[0] in arguments:
                self._retyped.append((arguments.index(op.operands[0]), op.result.element.numpy))
                op.replace_with(self._add_argument(op.result.type, "a cast pointer"))
        for op in function.find("hivm.hir.pointer_cast"):
            self._point_into_heap(op)
        self._unused = [not arg.users for arg in abi.KernelSignature(function).arguments]

    def _add_argument(self, type_: Type, name: str) -> Value:
        return abi.KernelSignature(self._function).add_argument(type_, {tile.NAME: name})

    def _point_into_heap(self, cast: Op) -> None:
        element = cast.result.element
        if element.numpy not in self._heaps:
            type_ = MemRef((None,), element)
            self._heaps[element.numpy] = self._add_argument(type_, "the memory behind pointers")
        start = (expr_of(cast.operands[0]) - _HEAP) // element.numpy.itemsize
        for op in list(cast.result.users):
            if op.name == "memref.reinterpret_cast":
                (offset,), *lists = (index_list(op, k) for k in ("offsets", "sizes", "strides"))
                heap = self._heaps[element.numpy]
                op.replace_with(Builder.before(op).reinterpret(heap, start + offset, *lists))
            elif op.name == "annotation.mark":
                op.erase()
        if not cast.result.users:
            cast.erase()

    @contextmanager
    def supplied(self, given: Sequence[Any]) -> Iterator[list[Any]]:
        """All the arguments of a launch. What it writes to the heap then goes back to its place."""
        values = [*given, *(given[at].ctypes.data for at in self._taken)]
        for at, dtype in self._retyped:
            raw = values[at].view(np.uint8)
            values.append(raw[: len(raw) - len(raw) % dtype.itemsize].view(dtype))
        values = [
            x[:0] if unused and isinstance(x, np.ndarray) else x
            for x, unused in zip(values, self._unused)
        ]
        if not self._heaps:
            yield values
            return
        storages = [bytes_of(storage) for storage in list(ADDRESSABLE.values())]
        storages = [x for x in storages if any(np.any(_point_into(v, x)) for v in values)]
        starts = np.cumsum([0, *(-(-len(x) // _ALIGNMENT) * _ALIGNMENT for x in storages)]).tolist()
        heap = np.zeros(starts[-1], np.uint8)
        for storage, start in zip(storages, starts):
            heap[start : start + len(storage)] = storage
            values = [_moved(value, storage, heap, start) for value in values]
        yield [*values, *(heap.view(dtype) for dtype in self._heaps)]
        for storage, start in zip(storages, starts):
            storage[:] = heap[start : start + len(storage)]


def _point_into(value: Any, storage: Array) -> Any:
    if not isinstance(value, int) and getattr(value, "dtype", None) != np.int64:
        return False
    return (value >= storage.ctypes.data) & (value < storage.ctypes.data + len(storage))


def _moved(value: Any, storage: Array, heap: Array, start: int) -> Any:
    """`value`, now that `storage` is at `start` in the heap."""
    shift, inside = start - storage.ctypes.data, _point_into(value, storage)
    if not isinstance(value, np.ndarray):
        return value + _HEAP + shift if inside else value
    if value.size and _point_into(value.ctypes.data, storage):
        return heap[value.ctypes.data + shift :].view(value.dtype)
    if np.any(inside):
        value = np.where(inside, value + (_HEAP + shift), value)
        value.flags.writeable = False  # a write to this copy would be lost
    return value
