"""Write, check and tune Ascend NPU kernels without a device.

The names in `__all__` are the public interface. The subpackages are internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import (
    AccessError,
    CapacityError,
    CheckError,
    CompileError,
    DeviceWarning,
    InternalError,
    RaceError,
    SyncError,
    TileError,
)
from .lang.by_hand import (
    alloc,
    atomic_add,
    atomic_max,
    atomic_min,
    barrier,
    copy,
    cube,
    pin,
    print,
    set_cross_flag,
    set_flag,
    sync_all,
    vector,
    wait_cross_flag,
    wait_flag,
)
from .lang.dtypes import bool_ as bool
from .lang.dtypes import (
    float16,
    float32,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
)
from .lang.functions import (
    abs,
    cdiv,
    ceil,
    clip,
    cos,
    erf,
    exp,
    exp2,
    expm1,
    floor,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    log2,
    maximum,
    minimum,
    round,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sqrt,
    tanh,
    where,
)
from .lang.loops import grid, steps, threads, vector_cores
from .lang.markers import GM, L0A, L0B, L0C, L1, UB, Const, Size, Spec
from .lang.order import argsort, sort, topk
from .lang.products import scaled_matmul
from .lang.random import random
from .lang.reductions import argmax, argmin, cumprod, cumsum, max, mean, min, prod, sum
from .lang.shapes import (
    arange,
    broadcast_to,
    concatenate,
    expand_dims,
    flip,
    full,
    squeeze,
    stack,
    take_along_axis,
    zeros,
    zeros_like,
)
from .lang.tiles import Tensor, Tile
from .options import Options
from .runtime.kernel import Kernel, kernel
from .runtime.session import record

if TYPE_CHECKING:
    from . import testing as testing
    from .device.torch_launch import load_built
    from .emulator.report.report import Report
    from .frontends.host import emulate_npu
    from .frontends.mlir.load import load
    from .lang.dtypes import bfloat16, float4_e2m1, float8_e4m3, float8_e5m2, float8_e8m0, int4
    from .runtime.program import Program
    from .tuning.tuner import tune

__version__ = "0.1.0"

# Imported on first use, which keeps `import tilelang_ascend` quick.
_LAZY = {
    "bfloat16": "lang.dtypes",
    "float8_e4m3": "lang.dtypes",
    "float8_e5m2": "lang.dtypes",
    "float8_e8m0": "lang.dtypes",
    "float4_e2m1": "lang.dtypes",
    "int4": "lang.dtypes",
    "emulate_npu": "frontends.host",
    "Report": "emulator.report.report",
    "Program": "runtime.program",
    "load": "frontends.mlir.load",
    "load_built": "device.torch_launch",
    "tune": "tuning.tuner",
}

__all__ = [
    "GM",
    "L0A",
    "L0B",
    "L0C",
    "L1",
    "UB",
    "AccessError",
    "CapacityError",
    "CheckError",
    "CompileError",
    "Const",
    "DeviceWarning",
    "InternalError",
    "Kernel",
    "Options",
    "Program",
    "RaceError",
    "Report",
    "Size",
    "Spec",
    "SyncError",
    "Tensor",
    "Tile",
    "TileError",
    "abs",
    "alloc",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "atomic_add",
    "atomic_max",
    "atomic_min",
    "barrier",
    "bfloat16",
    "bool",
    "broadcast_to",
    "cdiv",
    "ceil",
    "clip",
    "concatenate",
    "copy",
    "cos",
    "cube",
    "cumprod",
    "cumsum",
    "emulate_npu",
    "erf",
    "exp",
    "exp2",
    "expand_dims",
    "expm1",
    "flip",
    "float4_e2m1",
    "float8_e4m3",
    "float8_e5m2",
    "float8_e8m0",
    "float16",
    "float32",
    "floor",
    "full",
    "grid",
    "int4",
    "int8",
    "int16",
    "int32",
    "int64",
    "isfinite",
    "isinf",
    "isnan",
    "kernel",
    "load",
    "load_built",
    "log",
    "log1p",
    "log2",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "pin",
    "print",
    "prod",
    "random",
    "record",
    "round",
    "rsqrt",
    "scaled_matmul",
    "set_cross_flag",
    "set_flag",
    "sigmoid",
    "sign",
    "sin",
    "sort",
    "sqrt",
    "squeeze",
    "stack",
    "steps",
    "sum",
    "sync_all",
    "take_along_axis",
    "tanh",
    "threads",
    "topk",
    "tune",
    "uint8",
    "uint16",
    "uint32",
    "vector",
    "vector_cores",
    "wait_cross_flag",
    "wait_flag",
    "where",
    "zeros",
    "zeros_like",
]  # fmt: skip


def _lazy(name: str) -> Any:
    if name == "testing":  # not in `__all__`, since it needs an extra
        return importlib.import_module(f"{__name__}.testing")
    if name not in _LAZY:
        raise AttributeError(f"tilelang_ascend has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)


if not TYPE_CHECKING:  # a checker that saw this would take any misspelt name
    __getattr__ = _lazy
