"""Host tensors where a device needs its own: refused under `pytest --npu`, else warned of.

A Torch call that fails on a mix of devices is made again with all its tensors on the device.
"""

from __future__ import annotations

import inspect
import warnings
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ...errors import DeviceWarning, Location, TileError
from ...runtime.session import session
from . import internals
from .memory import ADDRESSABLE, device_view, host_view, on_npu

_PLUMBING = ("tilelang_ascend", "torch", "triton", "numpy", "contextlib")
_PINNED = "_tilelang_ascend_pinned"


class HostTensorError(TileError, ValueError):
    """Also of the class that Triton-Ascend's launcher raises."""


def _users_frame() -> tuple[Location, int]:
    """The innermost line outside the libraries, and its `stacklevel` for our caller."""
    frame, level = inspect.currentframe(), 0
    assert frame
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _PLUMBING:
        frame, level = frame.f_back, level + 1
    return Location(frame.f_code.co_filename, frame.f_lineno), level


def _warn(text: str) -> None:
    location, level = _users_frame()
    warnings.warn(DeviceWarning(text, location), stacklevel=level)


def check_argument(value: Any, name: str, language: str = "the device") -> None:
    """Of a kernel that is written for a device. The words are those of Triton's launcher."""
    on_host = isinstance(value, torch.Tensor) and value.is_cpu and value.numel()
    text = f"Pointer argument `{name}` cannot be accessed from {language} (cpu tensor?)"
    if session().strict_devices and (on_host or isinstance(value, np.ndarray)):
        raise HostTensorError(f"{text}. Move it with `.npu()`.", _users_frame()[0])
    if on_host:
        _warn(f"{text}. Move it with `.npu()`.")


def _is_mixed(arguments: Any) -> bool:
    tensors = [x for x in internals.leaves(arguments) if isinstance(x, torch.Tensor)]
    return {x.device.type for x in tensors} == {"cpu", "npu"}


def _on_one_device(function: Any, args: Any, keywords: Any) -> Any:
    """The host tensors keep their bytes, so that a write in place reaches them."""
    originals: dict[int, torch.Tensor] = {}

    def moved(x: torch.Tensor) -> torch.Tensor:
        if not x.is_cpu:
            return x
        view = x.to("npu") if x.requires_grad and torch.is_grad_enabled() else device_view(x)
        originals[id(view)] = x
        return view

    args, keywords = internals.map_only(torch.Tensor, moved, (args, keywords))
    result = function(*args, **keywords)
    return originals.get(id(result), result)


class HostMode(TorchFunctionMode):
    """What has to happen above Torch's dispatcher."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        keywords = kwargs or {}
        if torch.compiler.is_compiling():
            # Under a mode, Dynamo traces into a method's Python, and this one's `super()` stops it.
            return (torch.unflatten if func is torch.Tensor.unflatten else func)(*args, **keywords)
        name = getattr(func, "__name__", "")
        if name in ("backward", "grad") and hasattr(torch.overrides, "redispatch_function"):
            with self:  # a backward pass runs the user's own functions
                return torch.overrides.redispatch_function(func, types, args, keywords)  # type: ignore[no-untyped-call]
        if keywords.get("pin_memory"):
            return _pinned(func(*args, **keywords | {"pin_memory": False}))
        if name == "data_ptr" and args[0].is_cpu and internals.has_storage(args[0]):
            storage = args[0].untyped_storage()
            if not session().strict_devices:
                ADDRESSABLE[id(storage)] = storage
        if name == "__setitem__" and type(args[2]) in (int, float) and on_npu(args[0]):
            # The device casts a number that does not fit, where the CPU refuses it.
            wide = torch.float64 if type(args[2]) is float else torch.int64
            args = (*args[:2], torch.tensor(args[2], dtype=wide, device="cpu").to(args[0].dtype))
        if name in ("numpy", "__array__") and _reads_device(args[0], keywords):
            _warn("a device cannot give its tensor to NumPy. Copy it with `.cpu()` first.")
            args = (host_view(args[0]).requires_grad_(args[0].requires_grad), *args[1:])
        try:
            return func(*args, **keywords)
        except (RuntimeError, ValueError):
            if session().strict_devices or not _is_mixed((args, keywords)):
                raise
        result = _on_one_device(func, args, keywords)
        _warn(f"`{name}` is given tensors on both the npu and the cpu, which a device refuses")
        return result


def _pinned(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_cpu:
        setattr(tensor.untyped_storage(), _PINNED, True)
    return tensor


def pin_memory(tensor: torch.Tensor, device: Any = None) -> torch.Tensor:
    """Torch would ask for an allocator written in C++."""
    return _pinned(tensor.clone())


def is_pinned(tensor: torch.Tensor, device: Any = None) -> bool:
    return hasattr(tensor.untyped_storage(), _PINNED)


def _reads_device(tensor: torch.Tensor, keywords: dict[str, Any]) -> bool:
    return on_npu(tensor) and not keywords.get("force") and not session().strict_devices


def _comparable(actual: torch.Tensor, expected: torch.Tensor) -> tuple[Any, Any]:
    if session().strict_devices or not _is_mixed((actual, expected)):
        return actual, expected
    _warn("`assert_close` is given tensors on both the npu and the cpu, which fails on a device")
    return actual.cpu(), expected.cpu()


def install() -> None:
    internals.before_comparing(_comparable)
    for method in (pin_memory, is_pinned):  # not in the mode, which is off inside a library's ops
        setattr(torch.Tensor, method.__name__, method)
    HostMode().__enter__()  # type: ignore[no-untyped-call]
