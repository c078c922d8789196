"""What scripts written for a device expect of their host: `tilelang`, `torch_npu` and Triton."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType

from .imports import Finder

_FRONTENDS = __name__.rpartition(".")[0]


def _tilelang(name: str) -> ModuleType | None:
    module: ModuleType | None = importlib.import_module(f"{_FRONTENDS}.tilelang").module_named(name)
    return module


def _torch_npu(name: str) -> ModuleType | None:
    from .torch_npu import module_named

    return module_named(name)


def _adapt_torch() -> None:
    from .torch_npu import install

    install()


def _adapt_triton() -> None:
    importlib.import_module(f"{_FRONTENDS}.triton").install()


def emulate_npu() -> None:
    """Let TileLang-Ascend and Triton-Ascend code run on the emulator, for the rest of the process.

    `tile-ascend run` does this itself; call it at the top of a notebook or a `conftest.py`.
    `import tilelang` and `import torch_npu` then give our modules, Torch's "npu" device is kept
    in host memory, and `@triton.jit` kernels launch here. Nothing is imported until you import it.
    """
    if any(isinstance(finder, Finder) for finder in sys.meta_path):
        return
    Finder(
        provided={"tilelang": _tilelang, "torch_npu": _torch_npu},
        adapted={"torch": _adapt_torch, "triton": _adapt_triton},
    ).install()
