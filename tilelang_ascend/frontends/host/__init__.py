"""What scripts written for a device expect of their host: `tilelang`, `torch_npu` and Triton."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from tilelang_ascend_hooks import pass_to_children

from ...runtime.session import overriding, set_defaults
from ...target.chips import chip_named
from .imports import Finder

_FRONTENDS = __name__.rpartition(".")[0]


def _tilelang(name: str) -> ModuleType | None:
    module: ModuleType | None = importlib.import_module(f"{_FRONTENDS}.tilelang").module_named(name)
    return module


def _torch_npu(name: str) -> ModuleType | None:
    importlib.import_module("torch")  # first, since adapting it imports the module below
    from .torch_npu import modules

    return modules().get(name)


def _tbe(name: str) -> ModuleType | None:
    from .cann import modules

    return modules().get(name)


def _adapt_torch() -> None:
    from .torch_npu import install

    install()


def _adapt_triton() -> None:
    importlib.import_module("torch")  # as above
    importlib.import_module(f"{_FRONTENDS}.triton").install()


def emulate_npu(target: str | None = None, vendor_check: bool = False) -> None:
    """Let TileLang-Ascend and Triton-Ascend code run on the emulator, for the rest of the process.

    `tile-ascend run` and `pytest --npu` do this themselves; call it at the top of a notebook or a
    script. `import tilelang` and `import torch_npu` then give our modules, Torch gets an "npu"
    device, and `@triton.jit` kernels launch here. Nothing is imported until you import it, and
    child processes inherit all this.

    `target` is the chip for launches that name none. With `vendor_check`, each Triton kernel goes
    through Huawei's compiler too, which needs the extra `vendor`.
    """
    settings: dict[str, Any] = {"vendor_check": True} if vendor_check else {}
    emulate_with(settings | ({"target": chip_named(target).name} if target else {}))


def emulate_with(settings: dict[str, Any]) -> None:
    """`settings` are fields of the `Session`, for this process and its children."""
    _install()
    set_defaults(**settings)
    pass_to_children(settings)


@contextmanager
def emulating(settings: dict[str, Any]) -> Iterator[None]:
    """As `emulate_with`, but the settings end with the block."""
    _install()
    environment = dict(os.environ)
    pass_to_children(settings)
    try:
        with overriding(**settings):
            yield
    finally:
        os.environ.clear()
        os.environ.update(environment)


def _install() -> None:
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        Finder(
            provided={"tilelang": _tilelang, "torch_npu": _torch_npu, "tbe": _tbe},
            adapted={"torch": _adapt_torch, "triton": _adapt_triton},
        ).install()
