"""`tile.load_built`: calls a built kernel on `torch_npu` tensors."""

from __future__ import annotations

import importlib
import os
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..errors import TileError, entry_point
from ..ir.numerics import Array, bits_of
from ..ir.parameters import Layout
from ..runtime.arguments import element_type, size_in_bytes, strides_of
from ..runtime.signature import check_outputs
from .launcher import Launcher


@entry_point
def load_built(path: str | os.PathLike[str]) -> BuiltKernel:
    """The kernel that `tile-ascend build` described in `path`, a JSON file beside its binary.

    Call it as you call the program on the emulator, with tensors on one NPU. It runs on Torch's
    current stream, and returns without waiting. This has never run on a device.
    """
    return BuiltKernel(Launcher(Path(path)))


class BuiltKernel:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._own = [p for p in launcher.described.parameters if p.role == "user"]

    def __repr__(self) -> str:
        described = self._launcher.described
        return f"<{described.name}, built for {described.chip.name}>"

    @entry_point
    def __call__(self, *args: Any, **sizes: int) -> None:
        """`sizes` are the open sizes that no argument shows."""
        torch = importlib.import_module("torch")
        pairs = list(zip(self._own, args))
        tensors = {p.position: _require_tensor(torch, x, p.name) for p, x in pairs if p.layout}
        shown = [_phantom(x, p.name, p.layout) if p.layout else x for p, x in pairs]
        call = self._launcher.match([*shown, *args[len(shown) :]], sizes)
        check_outputs(
            self._launcher.described.name, call.parameters, {at: call.given[at] for at in tensors}
        )
        devices = {tensor.device for tensor in tensors.values()}
        if len(devices) > 1:
            raise TileError(f"the tensors are on {' and '.join(sorted(map(str, devices)))}")
        device = devices.pop() if devices else torch.device("npu", torch.npu.current_device())
        with torch.npu.device(device), torch.no_grad():
            staged = {
                at: _in_layout(torch, x, call.given[at], call.layouts[at])
                for at, x in tensors.items()
            }
            addresses = {at: tensor.data_ptr() for at, tensor in staged.items()}
            stream = torch.npu.current_stream().npu_stream
            self._launcher.launch(
                call, addresses, _Allocator(torch, device), device.index or 0, stream
            )
            for at, tensor in tensors.items():
                if staged[at] is not tensor and call.parameters[at].written:
                    tensor.copy_(staged[at])


class _Allocator:
    """Torch gives freed memory only to later work on the same stream, so nothing waits."""

    def __init__(self, torch: Any, device: Any) -> None:
        self._torch, self._device = torch, device
        self._kept: list[Any] = []

    def allocate(self, size: int) -> int:
        self._kept.append(self._torch.empty(size, dtype=self._torch.uint8, device=self._device))
        return int(self._kept[-1].data_ptr())

    def upload(self, data: bytes) -> int:
        self._kept.append(
            self._torch.from_numpy(np.frombuffer(data, np.uint8).copy()).to(self._device)
        )
        return int(self._kept[-1].data_ptr())


def _require_tensor(torch: Any, value: Any, name: str) -> Any:
    if not isinstance(value, torch.Tensor):
        raise TileError(f"argument `{name}` must be a tensor, not a {type(value).__name__}")
    if value.device.type != "npu" or value.layout != torch.strided:
        raise TileError(
            f"argument `{name}` must be a dense tensor on an NPU, not on {value.device}"
        )
    return value


def _phantom(tensor: Any, name: str, wanted: Layout) -> Array:
    """An array at the tensor's address, for the checks, which never read it."""
    dtype = element_type(tensor.dtype, name)
    if bits_of(wanted.dtype) == 4:
        raise TileError(f"argument `{name}` has 4-bit elements, which Torch has no tensors of")
    interface = {
        "version": 3,
        "data": (tensor.data_ptr() or dtype.itemsize, False),  # an empty tensor has no address
        "shape": tuple(tensor.shape),
        "strides": tuple(stride * dtype.itemsize for stride in tensor.stride()),
        "typestr": f"<u{dtype.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype)


def _in_layout(torch: Any, tensor: Any, phantom: Array, layout: Layout) -> Any:
    """`tensor` itself if it lies as the kernel expects, and otherwise a copy that does."""
    if strides_of(phantom) == layout.strides or not size_in_bytes(layout):
        return tensor
    copy = torch.empty_strided(
        layout.shape, layout.strides, dtype=tensor.dtype, device=tensor.device
    )
    return copy.copy_(tensor)
