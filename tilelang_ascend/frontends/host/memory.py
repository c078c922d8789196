"""The memory of the "npu" device: host bytes, under storages that say "npu".

Each such storage keeps the host storage that owns its bytes. So a tensor can be seen from either
side with no copy: Torch's CPU kernels and the emulator work on the host view.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import empty  # bound now, as test suites replace it to poison new tensors

from ...errors import TileError
from ...ir.numerics import Array
from . import internals

_ALLOCATION = "_tilelang_ascend_allocation"
_GRANULE = 512  # torch_npu's allocator rounds each request up to this


@dataclass
class Usage:
    """In bytes, for `torch.npu.memory_stats`."""

    current: int = 0
    peak: int = 0


USAGE = Usage()
# The storages that a kernel may be given an address in, as an integer.
ADDRESSABLE: weakref.WeakValueDictionary[int, torch.UntypedStorage] = weakref.WeakValueDictionary()


class _Allocation:
    def __init__(self, host: torch.UntypedStorage) -> None:
        self.host, self._usage = host, USAGE
        self._size = -(-host.nbytes() // _GRANULE) * _GRANULE
        USAGE.current += self._size
        USAGE.peak = max(USAGE.peak, USAGE.current)
        ADDRESSABLE[id(host)] = host

    def __del__(self) -> None:
        self._usage.current -= self._size


@cache
def device() -> torch.device:
    return torch.device("npu", 0)


def on_npu(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.device.type == "npu"


def device_storage(host: torch.UntypedStorage) -> torch.UntypedStorage:
    storage = internals.storage_at(host.data_ptr(), device(), host.nbytes())
    setattr(storage, _ALLOCATION, _Allocation(host))
    return storage


def host_storage(storage: torch.UntypedStorage) -> torch.UntypedStorage:
    if storage.device.type == "cpu":
        return storage
    if allocation := getattr(storage, _ALLOCATION, None):
        host: torch.UntypedStorage = allocation.host
        return host
    if storage.nbytes():
        raise TileError(f"this storage on {storage.device} is not in the emulator's memory")
    return empty(0, device="cpu").untyped_storage()


def device_view(host: torch.Tensor) -> torch.Tensor:
    """A tensor on the device, over the same bytes."""
    tensor = internals.empty_device_tensor(host.dtype)
    internals.point_at(tensor, device_storage(host.untyped_storage()), host)
    internals.copy_lazy_signs(host, tensor)
    return tensor


def host_view(tensor: torch.Tensor) -> torch.Tensor:
    """A tensor on the CPU, over the same bytes. It has no history for autograd."""
    with internals.no_function_modes():
        host = empty(0, dtype=tensor.dtype, device="cpu")
        storage = host_storage(tensor.untyped_storage())
        host.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        internals.copy_lazy_signs(tensor, host)
        return host


def follow(tensor: torch.Tensor, host: torch.Tensor) -> None:
    """After an op has written to `host`, the view of `tensor`: it may have resized it."""
    storage, owner = tensor.untyped_storage(), host.untyped_storage()
    if (storage.data_ptr(), storage.nbytes()) != (owner.data_ptr(), owner.nbytes()):
        internals.point_at(tensor, device_storage(owner), host)
    elif _layout(tensor) != _layout(host):
        internals.point_at(tensor, storage, host)


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.storage_offset()


def bytes_of(storage: torch.UntypedStorage) -> Array:
    """Not by `numpy()`, which would forbid the storage ever to grow."""
    with internals.no_function_modes():
        whole = empty(0, dtype=torch.uint8, device="cpu").set_(host_storage(storage))
        return np.asarray(_Bytes(whole))


class _Bytes:
    def __init__(self, owner: torch.Tensor) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "version": 3,
            "shape": (len(owner),),
            "typestr": "u1",
            "data": (owner.data_ptr() or 1, False),
        }


def storage_holding(address: int) -> torch.UntypedStorage | None:
    for storage in list(ADDRESSABLE.values()):
        if 0 <= address - storage.data_ptr() < storage.nbytes():
            return storage
    return None


def allow_device_storages() -> None:
    """`torch.UntypedStorage(size, device="npu")`, which `deepcopy` and `torch.load` call."""
    construct = torch.UntypedStorage.__new__

    def new(cls: Any, *args: Any, device: Any = None, **keywords: Any) -> Any:
        if device is None:
            return construct(cls, *args, **keywords)
        if torch.device(device).type == "npu":
            return device_storage(construct(cls, *args, **keywords))
        return construct(cls, *args, device=device, **keywords)  # type: ignore[call-arg]

    torch.UntypedStorage.__new__ = staticmethod(new)  # type: ignore[method-assign]
