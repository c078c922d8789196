"""The `torch_npu` package and `torch.npu`: one device, on which every launch ends at once."""

from __future__ import annotations

import contextlib
import functools
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from ...errors import TileError
from ...runtime.session import default_target
from ...target.chips import chip_named
from .bench import Event

_MEGABYTE = 2**20


def _nothing_to_do(*_: Any, **__: Any) -> None:
    """There are no queues to wait for and no caches to empty."""


class Stream:
    """Launches run in the order in which they are made, whatever their stream."""

    npu_stream = 0
    synchronize = wait_event = wait_stream = __init__ = _nothing_to_do

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


def device_properties(device: object = None) -> SimpleNamespace:
    chip = chip_named(default_target())
    return SimpleNamespace(
        name=chip.name,
        cube_core_num=chip.cube_cores,
        vector_core_num=chip.vector_cores,
        multi_processor_count=chip.vector_cores,
        L2_cache_size=chip.l2_megabytes * _MEGABYTE,
    )


class _Missing(TileError, AttributeError):
    pass


def _module(name: str, **members: Any) -> ModuleType:
    def refuse(member: str) -> Any:
        raise _Missing(f"`{name}.{member}` needs a device: tilelang_ascend does not provide it")

    module = ModuleType(name)
    vars(module).update(members, __getattr__=refuse)
    return module


@functools.cache
def _modules() -> dict[str, ModuleType]:
    from .operators import OPERATORS

    def seed(value: int) -> None:
        sys.modules["torch"].manual_seed(value)

    shared: dict[str, Any] = {
        "synchronize": _nothing_to_do,
        "empty_cache": _nothing_to_do,
        "init": _nothing_to_do,
        "set_device": _nothing_to_do,  # every index names the one emulated chip
        "set_stream": _nothing_to_do,
        "set_compile_mode": _nothing_to_do,
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "is_bf16_supported": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_name": lambda device=None: device_properties().name,
        "get_device_properties": device_properties,
        "current_stream": lambda device=None: Stream(),
        "default_stream": lambda device=None: Stream(),
        "device": contextlib.nullcontext,
        "stream": contextlib.nullcontext,
        "manual_seed": seed,
        "manual_seed_all": seed,
        "Stream": Stream,
        "Event": Event,
    }
    utils = _module("torch_npu.npu.utils", **shared)
    switches = {name: SimpleNamespace() for name in ("config", "matmul", "conv")}
    npu = _module("torch_npu.npu", utils=utils, **switches, **shared)
    package = _module("torch_npu", npu=npu, **OPERATORS)
    return {module.__name__: module for module in (package, npu, utils)}


def module_named(name: str) -> ModuleType | None:
    import torch  # noqa: F401 (as the real package does)

    return _modules().get(name)


def install() -> None:
    import torch

    from .device import NpuMode, on_npu, to_npu
    from .operators import OPERATORS

    vars(torch.ops.npu).update(OPERATORS)
    vars(torch)["npu"] = sys.modules["torch.npu"] = _modules()["torch_npu.npu"]
    additions: list[tuple[type, str, Any]] = [
        (torch.Tensor, "npu", to_npu),
        (torch.Tensor, "is_npu", property(on_npu)),
        (torch.nn.Module, "npu", lambda module, device=None: module._apply(to_npu)),
    ]
    for owner, name, member in additions:
        setattr(owner, name, member)
    NpuMode().__enter__()  # type: ignore[no-untyped-call]
