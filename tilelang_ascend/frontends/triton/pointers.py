"""A Triton kernel takes bare pointers: each reaches from its tensor to its storage's end.

An address that is no tensor may be that of a view with negative strides, so it reaches back too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ...errors import TileError
from ...ir import abi
from ...ir.builders.base import Builder
from ...ir.core import Op
from ...ir.numerics import Array
from ...ir.shapes import index_list
from ...ir.types import Scalar
from ..host.host_tensors import HostTensorError, check_argument
from ..host.memory import bytes_of, storage_holding

# For each argument: the argument that holds its bytes, and how many elements into it they start.
Aliases = tuple[tuple[int, int], ...]


def _bytes_from(value: Any, name: str) -> tuple[Array, int]:
    """Those that it can reach, and how far into them it points."""
    tensor = getattr(value, "base", value)  # `triton.reinterpret` wraps one
    if isinstance(tensor, torch.Tensor) and tensor.device.type in ("cpu", "npu"):
        check_argument(tensor, name, "Triton")
        first = tensor.storage_offset() * tensor.element_size()
        return bytes_of(tensor.untyped_storage())[first:], 0
    if isinstance(tensor, torch.Tensor) or not hasattr(value, "data_ptr"):
        raise TileError(f"argument `{name}` must be a tensor, not a {type(value).__name__}")
    if not (address := value.data_ptr()):
        return np.empty(0, np.uint8), 0
    if (storage := storage_holding(address)) is None:
        raise HostTensorError(f"argument `{name}` does not point into a tensor on the device")
    return bytes_of(storage), address - storage.data_ptr()


def memory_behind(value: Any, element: Scalar, name: str) -> tuple[Array, Array]:
    """The elements from the pointer on, and all that it can reach."""
    data, at = _bytes_from(value, name)
    size = element.numpy.itemsize
    reach = data[at % size : len(data) - (len(data) - at) % size].view(element.numpy)
    return reach[at // size :], reach


def share_storage(values: Sequence[Any], reach: Mapping[int, Array]) -> tuple[list[Any], Aliases]:
    """Pass memory that several arguments point into once, so the checks see one memory."""
    passed = [reach.get(at, value) for at, value in enumerate(values)]
    arrays = [at for at, x in enumerate(passed) if isinstance(x, np.ndarray) and x.size]
    owners: dict[tuple[int, Any], int] = {}
    aliases = [(at, 0) for at in range(len(values))]
    for at in sorted(arrays, key=lambda at: -passed[at].size):
        array = passed[at]
        owner = owners.setdefault((array.ctypes.data + array.nbytes, array.dtype), at)
        aliases[at] = owner, passed[owner].size - values[at].size
        passed[at] = array if owner == at else array[:0]
    return passed, tuple(aliases)


def redirect(function: Op, aliases: Aliases) -> None:
    arguments = abi.KernelSignature(function).arguments
    users = [list(argument.users) for argument in arguments]
    for argument, own_users, (owner, shift) in zip(arguments, users, aliases):
        if arguments[owner] is argument and not shift:
            continue
        for op in own_users:
            if op.name == "memref.reinterpret_cast":
                lists = [index_list(op, name) for name in ("offsets", "sizes", "strides")]
                b = Builder.before(op)
                op.replace_with(b.reinterpret(arguments[owner], lists[0][0] + shift, *lists[1:]))
            elif shift:
                raise TileError("this pointer overlaps another argument; pass a copy", op.loc)
            else:
                op.replace_operand(argument, arguments[owner])
