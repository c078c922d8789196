"""Torch's "npu" device, kept in host memory.

Tensors report the device `cpu`. We still track which storages stand for device memory, because
moving a tensor copies it: a kernel that writes to `x.npu()` must leave `x` alone.
"""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, redispatch_function

_MARK = "_tilelang_ascend_on_npu"
_DEVICE = torch.device("cpu")  # this very object stands for "npu"
# The storages whose address has been asked for: a kernel may be given it as an integer.
ADDRESSED: weakref.WeakValueDictionary[int, torch.UntypedStorage] = weakref.WeakValueDictionary()
_NPU = re.compile(r"npu(:\d+)?")
# The Cube accumulates in float32, and the CPU's 16-bit products are hundreds of times slower.
_PRODUCTS = frozenset(
    {"matmul", "__matmul__", "__rmatmul__", "mm", "bmm", "mv", "addmm", "baddbmm", "einsum"}
    | {"linear", "conv1d", "conv2d", "conv3d", "tensordot", "scaled_dot_product_attention"}
)


def is_npu(device: object) -> bool:
    return device is _DEVICE or (isinstance(device, str) and _NPU.fullmatch(device) is not None)


def on_npu(value: object) -> bool:
    return _has_storage(value) and hasattr(value.untyped_storage(), _MARK)  # type: ignore[attr-defined]


def _on_one_npu_storage(a: Any, b: Any) -> bool:
    return on_npu(a) and on_npu(b) and a.untyped_storage() is b.untyped_storage()


def _has_storage(value: object) -> bool:
    return isinstance(value, torch.Tensor) and torch._C._has_storage(value)


def _marked(value: Any) -> Any:
    for item in value if isinstance(value, tuple | list) else (value,):
        if not _has_storage(item):
            break
        setattr(item.untyped_storage(), _MARK, True)
    return value


def to_npu(tensor: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
    moved: torch.Tensor = tensor.to("npu")
    return moved


def _through_float32(function: Callable[..., Any], args: Any, keywords: dict[str, Any]) -> Any:
    def tensors(values: Any) -> list[torch.Tensor]:
        if isinstance(values, list | tuple):
            return [tensor for value in values for tensor in tensors(value)]
        return [values] if isinstance(values, torch.Tensor) and values.is_floating_point() else []

    def widened(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [widened(item) for item in value]
        return value.float() if tensors(value) else value

    types = [tensor.dtype for tensor in tensors([*args, *keywords.values()])]
    narrow = torch.float16 in types or torch.bfloat16 in types
    if not narrow or torch.float64 in types or "out_dtype" in keywords:
        return function(*args, **keywords)
    out = keywords.pop("out", None)
    wide = function(*widened(args), **{name: widened(value) for name, value in keywords.items()})
    wide = wide.to(types[0])  # the device takes mixed operands too, and the first sets the type
    return wide if out is None else out.resize_(wide.shape).copy_(wide)


class NpuMode(TorchFunctionMode):
    """Rewrites the device in every Torch call."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        keywords = dict(kwargs or {})
        if torch.compiler.is_compiling():
            return func(*args, **keywords)
        name = getattr(func, "__name__", "")
        if func is torch.device:
            if is_npu(args[0] if args else keywords.get("type")):
                return _DEVICE
            return func(*args, **keywords)
        if name == "data_ptr" and _has_storage(args[0]):
            storage = args[0].untyped_storage()
            ADDRESSED[id(storage)] = storage
        if name == "_parse_to":
            return func(*map(_as_host, args), **{k: _as_host(v) for k, v in keywords.items()})
        if name == "__get__":
            found = func(*args)
            if not isinstance(found, torch.device | torch.Tensor) or not on_npu(args[0]):
                return found
            return _DEVICE if isinstance(found, torch.device) else _marked(found)
        if name in ("backward", "grad"):
            with self:  # a backward pass runs the user's own functions
                return redispatch_function(func, types, args, keywords)  # type: ignore[no-untyped-call]
        if name in ("to", "cpu") and isinstance(args[0], torch.Tensor):
            return _move(func, args, keywords)
        if name == "__setitem__" and type(args[2]) in (int, float) and on_npu(args[0]):
            # The device casts a number that does not fit, where the CPU refuses it.
            wide = torch.float64 if type(args[2]) is float else torch.int64
            args = (*args[:2], torch.tensor(args[2], dtype=wide, device="cpu").to(args[0].dtype))
        if name in ("__setitem__", "copy_") and _on_one_npu_storage(args[0], args[-1]):
            args = (*args[:-1], args[-1].clone())  # the CPU alone refuses a copy that may overlap
        device = keywords.get("device")
        if is_npu(device):
            keywords["device"] = "cpu"
        if name in ("cross_entropy", "nll_loss") and args[1:] and args[1].dtype == torch.int32:
            args = (args[0], args[1].long(), *args[2:])  # the device takes 32-bit class numbers
        if name in _PRODUCTS:
            result = _through_float32(func, args, keywords)
        else:
            result = func(*args, **keywords)
        if device is not None:
            return _marked(result) if is_npu(device) else result
        first = args[0] if args else None
        if isinstance(first, tuple | list) and first:
            first = first[0]
        if not isinstance(first, torch.Tensor):
            default = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
            if default and is_npu(default.device):
                return _marked(result)
        return _marked(result) if on_npu(first) else result


def _as_host(value: Any) -> Any:
    return _DEVICE if is_npu(value) else value


def _move(function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    tensor, *rest = args
    where = keywords.get("device") or (rest[0] if rest else None)
    if function.__name__ == "cpu":
        arrives = False
    elif isinstance(where, torch.Tensor):
        arrives = on_npu(where)
    else:
        arrives = is_npu(where) if isinstance(where, str | torch.device) else on_npu(tensor)
    moved = function(
        tensor,
        *("cpu" if is_npu(value) else value for value in rest),
        **{name: "cpu" if is_npu(value) else value for name, value in keywords.items()},
    )
    if moved is tensor and arrives != on_npu(tensor):
        moved = tensor.clone()
    return _marked(moved) if arrives else moved
