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
)
from .lang.functions import (
    abs,
    arange,
    argmax,
    argmin,
    ceil,
    clip,
    concatenate,
    cos,
    cumsum,
    erf,
    exp,
    floor,
    full,
    isnan,
    log,
    max,
    maximum,
    mean,
    min,
    minimum,
    round,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    sum,
    tanh,
    where,
    zeros,
    zeros_like,
)
from .lang.loops import grid, steps, threads, vector_cores
from .lang.markers import GM, L0A, L0B, L0C, L1, UB, Const, Size, Spec
from .options import Options
from .runtime.kernel import Kernel, kernel
from .runtime.session import record

if TYPE_CHECKING:
    from . import testing as testing
    from .emulator.report.report import Report
    from .frontends.host import emulate_npu
    from .frontends.mlir.load import load
    from .lang.dtypes import bfloat16, float8_e4m3, float8_e5m2
    from .runtime.program import Program
    from .tuning.tuner import tune

__version__ = "0.1.0"

# Imported on first use, which keeps `import tilelang_ascend` quick.
_LAZY = {
    "bfloat16": "lang.dtypes",
    "float8_e4m3": "lang.dtypes",
    "float8_e5m2": "lang.dtypes",
    "emulate_npu": "frontends.host",
    "Report": "emulator.report.report",
    "Program": "runtime.program",
    "load": "frontends.mlir.load",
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
    "TileError",
    "abs",
    "alloc",
    "arange",
    "argmax",
    "argmin",
    "atomic_add",
    "barrier",
    "bfloat16",
    "bool",
    "ceil",
    "clip",
    "concatenate",
    "copy",
    "cos",
    "cube",
    "cumsum",
    "emulate_npu",
    "erf",
    "exp",
    "float8_e4m3",
    "float8_e5m2",
    "float16",
    "float32",
    "floor",
    "full",
    "grid",
    "int8",
    "int16",
    "int32",
    "int64",
    "isnan",
    "kernel",
    "load",
    "log",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "pin",
    "print",
    "record",
    "round",
    "rsqrt",
    "set_cross_flag",
    "set_flag",
    "sigmoid",
    "sin",
    "sqrt",
    "steps",
    "sum",
    "sync_all",
    "tanh",
    "threads",
    "tune",
    "uint8",
    "vector",
    "vector_cores",
    "wait_cross_flag",
    "wait_flag",
    "where",
    "zeros",
    "zeros_like",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "testing":  # not in `__all__`, since it needs an extra
        return importlib.import_module(f"{__name__}.testing")
    if name not in _LAZY:
        raise AttributeError(f"tilelang_ascend has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
