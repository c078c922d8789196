"""Every private name of Torch that the "npu" device needs. No other file of `host` uses one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import cache, partial
from types import ModuleType
from typing import Any

import torch
import torch.testing._comparison
import torch.utils._pytree
import torch.utils.backend_registration

DEVICE_KEY, AUTOGRAD_KEY, AUTOCAST_KEY = "PrivateUse1", "AutogradPrivateUse1", "AutocastPrivateUse1"

_torch: Any = torch
_C = _torch._C
_CPU = _C.DispatchKeySet(_C.DispatchKey.CPU)
_SET = _torch.ops.aten.set_.source_Storage_storage_offset

leaves: Callable[[Any], list[Any]] = _torch.utils._pytree.tree_leaves
map_only: Callable[..., Any] = _torch.utils._pytree.tree_map_only
has_storage: Callable[[torch.Tensor], bool] = _C._has_storage
takes_numbers_for_tensors: Callable[[str], bool] = _C._should_allow_numbers_as_tensors
no_function_modes: Callable[[], AbstractContextManager[None]] = _C.DisableTorchFunction


def register_device(name: str, module: ModuleType) -> None:
    _torch.utils.backend_registration._setup_privateuseone_for_python_backend(name, module)


def storage_at(address: int, device: torch.device, size: int) -> torch.UntypedStorage:
    """It does not own its bytes."""
    storage: torch.UntypedStorage = _C._construct_storage_from_data_pointer(address, device, size)
    return storage


def point_at(tensor: torch.Tensor, storage: torch.UntypedStorage, like: torch.Tensor) -> None:
    """`set_`, by the CPU's kernel: it only changes metadata, so it serves any device."""
    _SET.redispatch(_CPU, tensor, storage, like.storage_offset(), like.shape, like.stride())


def empty_device_tensor(dtype: torch.dtype) -> torch.Tensor:
    tensor: torch.Tensor = _C._acc.create_empty_tensor((0,), dtype)
    return tensor


def copy_lazy_signs(source: torch.Tensor, target: torch.Tensor) -> None:
    if source.is_conj():
        _C._set_conj(target, True)
    if source.is_neg():
        _C._set_neg(target, True)


def call_cpu_kernel(op: Any, *args: Any, **keywords: Any) -> Any:
    return op.redispatch(_CPU, *args, **keywords)


def schema_of(op: Any) -> Any:
    return op._schema


def operator_named(name: str) -> Any:
    """From "aten::add.out", or `None` if this release of Torch lacks it."""
    namespace, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return getattr(
        getattr(getattr(torch.ops, namespace), packet, None), overload or "default", None
    )


@cache
def operators_with_kernel(key: str) -> frozenset[str]:
    return frozenset(_C._dispatch_get_registrations_for_dispatch_key(key))


_LIBRARIES = {name: _torch.library.Library(name, "IMPL") for name in ("_", "aten")}


def register_fallback(key: str, kernel: Callable[..., Any]) -> None:
    _LIBRARIES["_"].fallback(kernel, key)


def register_kernels(key: str, names: Iterable[str], kernel: Callable[..., Any]) -> None:
    """`kernel` is given the op first. It goes past the table of Python kernels, in which a
    library could not then register its own."""
    for name in names:
        if op := operator_named(name):
            _LIBRARIES["aten"].m.impl(name, key, partial(kernel, op), False)


def without_autocast() -> AbstractContextManager[None]:
    keys = _C.DispatchKeySet(_C.DispatchKey.AutocastPrivateUse1)
    guard: AbstractContextManager[None] = _C._ExcludeDispatchKeyGuard(keys)
    return guard


def before_comparing(prepare: Callable[[Any, Any], tuple[Any, Any]]) -> None:
    """Pass each pair of tensors through `prepare` in `torch.testing.assert_close`."""
    pair = _torch.testing._comparison.TensorLikePair
    compare = pair._compare_attributes

    def compare_attributes(self: Any, actual: Any, expected: Any) -> None:
        compare(self, *(prepare(actual, expected) if self.check_device else (actual, expected)))

    pair._compare_attributes = compare_attributes


# What Torch looks for on a device's module, besides its public functions.
MODULE_HOOKS: dict[str, Any] = {"_is_in_bad_fork": lambda: False, "_lazy_init": lambda: None}
