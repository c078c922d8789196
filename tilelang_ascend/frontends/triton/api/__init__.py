"""The Python API of Triton-Ascend 3.2.1 and later, over the 3.2.0 wheel that can be installed."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import triton.language as tl

from ....errors import TileError
from ....runtime.session import default_target
from ....target.chips import chip_named
from ...host import bench
from ...host.imports import stand_in
from . import extension, language, libdevice, syntax


class TensorDescriptor:
    """Libraries import it for their GPU kernels."""

    def __init__(self, *_: Any, **__: Any) -> None:
        raise TileError("host tensor descriptors are not provided; use tl.make_tensor_descriptor")

    from_tensor = classmethod(lambda cls, *args, **keywords: cls())


def _publish(name: str, /, **members: Any) -> ModuleType:
    module = sys.modules[name] = stand_in(name, **members)
    module.__path__, module.__spec__ = [], ModuleSpec(name, None, is_package=True)
    parent, _, last = name.rpartition(".")
    setattr(sys.modules[parent], last, module)
    return module


def install() -> None:
    import triton.backends.ascend

    syntax.install()
    vars(tl).update(language.MEMBERS)
    for name, method in language.METHODS.items():
        setattr(tl.tensor, name, method)
    _publish("triton.language.extra.cann")
    _publish("triton.language.extra.cann.extension", **extension.MEMBERS)
    _publish("triton.language.extra.cann.libdevice", **libdevice.MEMBERS)
    _publish("triton.tools.tensor_descriptor", TensorDescriptor=TensorDescriptor)
    is_950 = chip_named(default_target()).vendor_dialect == "950"
    _publish("triton.tools.get_ascend_devices", is_compile_on_910_95=is_950)
    _publish("triton.backends.ascend.testing", do_bench_npu=bench.do_bench_npu)
    _publish("triton.backends.ascend.runtime")  # importing it selects an autotuner: here, ours
    triton.constexpr_function = tl.constexpr_function = language.constexpr_function
    triton.set_allocator = lambda allocator: None  # only a GPU's descriptors ask it for memory
