"""The `torch_npu` package and `torch.npu`: one device, on which every launch ends at once."""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from ...runtime.arguments import HOST_VIEW
from ...runtime.session import default_target
from ...target.chips import chip_named
from . import autocast, dispatch, generators, graphs, host_tensors, internals, memory
from .bench import Event
from .imports import stand_in
from .operators import OPERATORS

_MEGABYTE = 2**20


def _nothing_to_do(*_: Any, **__: Any) -> None:
    """There are no queues to wait for and no caches to empty."""


class Stream(contextlib.nullcontext[None]):
    """Work runs in the order in which it is issued, whatever its stream."""

    npu_stream = stream_id = device_index = 0
    synchronize = wait_event = wait_stream = _nothing_to_do

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()
        self.device = memory.device()

    def query(self) -> bool:
        return True

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


class _Streams:
    def __init__(self) -> None:
        self._current: Stream | None = None

    @functools.cached_property
    def _default(self) -> Stream:
        return Stream()

    def default_stream(self, device: object = None) -> Stream:
        return self._default

    def current_stream(self, device: object = None) -> Stream:
        return self._current or self._default

    def set_stream(self, stream: Stream | None) -> None:
        self._current = stream

    def stream(self, stream: Stream | None) -> contextlib.ExitStack:
        restoring = contextlib.ExitStack()
        restoring.callback(self.set_stream, self._current)
        self.set_stream(stream or self._current)
        return restoring


def device_properties(device: object = None) -> SimpleNamespace:
    chip = chip_named(default_target())
    return SimpleNamespace(
        name=chip.name,
        cube_core_num=chip.cube_cores,
        vector_core_num=chip.vector_cores,
        multi_processor_count=chip.vector_cores,
        L2_cache_size=chip.l2_megabytes * _MEGABYTE,
        total_memory=_TOTAL_MEMORY,
    )


# Boards of one chip differ. This is the size on an Atlas 800T A2.
_TOTAL_MEMORY = 64 * 1024 * _MEGABYTE


def _memory_statistics() -> dict[str, Any]:
    """Nothing is cached, so what is reserved is what is allocated."""
    usage = memory.USAGE

    def reset_peak(device: object = None) -> None:
        usage.peak = usage.current

    def memory_stats(device: object = None) -> dict[str, int]:
        kinds = ("allocated_bytes", "reserved_bytes", "active_bytes")
        found = {f"{kind}.all.{when}": n for kind in kinds for when, n in vars(usage).items()}
        return defaultdict(int, found)

    return {
        "memory_allocated": lambda device=None: usage.current,
        "memory_reserved": lambda device=None: usage.current,
        "max_memory_allocated": lambda device=None: usage.peak,
        "max_memory_reserved": lambda device=None: usage.peak,
        "mem_get_info": lambda device=None: (_TOTAL_MEMORY - usage.current, _TOTAL_MEMORY),
        "memory_stats": memory_stats,
        "reset_peak_memory_stats": reset_peak,
        "reset_max_memory_allocated": reset_peak,
        "empty_cache": _nothing_to_do,
    }


def _device_functions() -> dict[str, Any]:
    streams = _Streams()
    return {
        "synchronize": _nothing_to_do,
        "init": _nothing_to_do,
        "set_device": _nothing_to_do,  # every index names the one emulated chip
        "set_compile_mode": _nothing_to_do,
        "set_option": _nothing_to_do,
        "device": contextlib.nullcontext,
        "device_of": contextlib.nullcontext,
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "is_bf16_supported": lambda including_emulation=True: True,
        "get_amp_supported_dtype": lambda: [torch.float16, torch.bfloat16, torch.float32],
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_name": lambda device=None: device_properties().name,
        "get_device_properties": device_properties,
        "Stream": Stream,
        "Event": Event,
        "stream": streams.stream,
        "set_stream": streams.set_stream,
        "current_stream": streams.current_stream,
        "default_stream": streams.default_stream,
        "NPUGraph": graphs.NPUGraph,
        "graph": graphs.graph,
        "graph_pool_handle": graphs.graph_pool_handle,
        "is_current_stream_capturing": graphs.is_capturing,
    }


@functools.cache
def modules() -> dict[str, ModuleType]:
    shared = _device_functions() | _memory_statistics() | generators.module_functions()
    amp = stand_in(
        "torch_npu.npu.amp",
        autocast=_autocast,
        GradScaler=functools.partial(torch.amp.GradScaler, "npu"),
        custom_fwd=functools.partial(torch.amp.custom_fwd, device_type="npu"),
        custom_bwd=functools.partial(torch.amp.custom_bwd, device_type="npu"),
    )
    parts = {name: stand_in(f"torch_npu.npu.{name}", **shared) for name in ("utils", "memory")}
    switches = {name: SimpleNamespace(allow_hf32=False) for name in ("config", "matmul", "conv")}
    npu = stand_in("torch_npu.npu", amp=amp, **parts, **switches, **shared)
    vars(npu).update(internals.MODULE_HOOKS)
    version = torch.__version__.partition("+")[0]  # its releases are numbered as Torch's are
    package = stand_in("torch_npu", npu=npu, __version__=version, **OPERATORS)
    return {module.__name__: module for module in (package, npu, amp, *parts.values())}


def _autocast(enabled: bool = True, dtype: Any = torch.float16, cache_enabled: bool = True) -> Any:
    return torch.autocast("npu", dtype, enabled, cache_enabled)


def _compile_without_inductor() -> None:
    """Inductor has no code generator for this device, so its functions run as they are written."""
    original = torch.compile

    @functools.wraps(original)
    def compile_(model: Any = None, *, backend: Any = "inductor", **settings: Any) -> Any:
        if backend == "inductor":
            backend, settings = "eager", {"disable": True}
        return original(model, backend=backend, **settings)

    torch.compile = compile_


def install() -> None:
    npu = modules()["torch_npu.npu"]
    internals.register_device("npu", npu)
    # A backward pass stays on the caller's thread, and so within its `tile.record()`.
    torch.autograd.set_multithreading_enabled(False)
    memory.allow_device_storages()
    dispatch.install()
    autocast.install()
    host_tensors.install()
    _compile_without_inductor()
    vars(torch.ops.npu).update(OPERATORS)
    shared = vars(npu).keys() & set(torch.accelerator.__all__)
    additions: list[tuple[Any, str, Any]] = [
        (torch, "Generator", generators.Generator),
        (torch.Tensor, "npu", _to_npu),
        (torch.Tensor, "record_stream", _nothing_to_do),
        (torch.Tensor, HOST_VIEW, memory.host_view),
        (torch.nn.Module, "npu", lambda module, device=None: module.to("npu")),
        *((torch.accelerator, name, getattr(npu, name)) for name in sorted(shared)),
    ]
    for owner, name, member in additions:
        setattr(owner, name, member)


def _to_npu(tensor: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
    return tensor.to(memory.device())
