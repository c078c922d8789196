"""TileLang-Ascend's two dialects, under the module names that scripts import."""

from __future__ import annotations

import functools
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from ...runtime.session import default_target
from ...target.chips import chip_named
from ..host.bench import do_bench
from .autotune import autotune
from .dialects import TABLES
from .interpreter import Macro, Operation
from .kernel import PLATFORMS, JITKernel, Profiler, jit
from .options import PassConfigKey
from .scalars import FUNCTIONS, ScalarType, ceildiv
from .symbols import DataType, Symbolic, Tensor
from .translate import PrimFunc, prim_func

_TYPES = (
    "float16", "float32", "bfloat16", "int8", "int16", "int32", "int64", "uint8", "uint16",
    "uint32", "uint64", "bool", "float8_e4m3", "float8_e5m2",
)  # fmt: skip


def _nothing(*_: Any, **__: Any) -> None:
    """For caches, logs and layout hints, none of which exist here."""


def _macro(function: Any = None, hygienic: bool = True) -> Any:
    return Macro if function is None else Macro(function)


def _symbolic(name: str, dtype: str = "int32") -> Symbolic:
    return Symbolic(name)


def _platform(platform: str = "auto") -> str:
    names = {family: name for name, family in PLATFORMS.items()}
    return names[chip_named(default_target()).family] if platform == "auto" else platform


class _Cores:
    @classmethod
    def get(cls) -> _Cores:
        return cls()

    def get_aicore_num(self) -> int:
        return chip_named(default_target()).cube_cores

    def get_aivector_core_num(self) -> int:
        return 2 * self.get_aicore_num()

    get_aicube_core_num = get_aicore_num


def _run_tests() -> None:
    import pytest

    sys.exit(pytest.main([sys._getframe(1).f_code.co_filename, *sys.argv[1:]]))


def _contents() -> dict[str, dict[str, Any]]:
    names = sorted({name for table in TABLES.values() for name in table})
    tile = {name[5:]: Operation(name) for name in names if name.startswith("tile.")}
    language = {
        **{name: Operation(name) for name in names if "." not in name},
        **FUNCTIONS,
        **{name: ScalarType(name) for name in _TYPES},
        **dict.fromkeys(("Tensor", "Buffer"), Tensor),
        **dict.fromkeys(("symbolic", "dynamic"), _symbolic),
        "prim_func": prim_func,
        "macro": _macro,
        "tile": SimpleNamespace(**tile),
    }
    caches = dict.fromkeys(("clear_cache", "disable_cache", "enable_cache"), _nothing)
    compiling = {"jit": jit, "compile": JITKernel, "JITKernel": JITKernel}
    return {
        "": {
            **caches,
            **compiling,
            "lower": JITKernel,
            "autotune": autotune,
            "PassConfigKey": PassConfigKey,
            "DataType": DataType,
            "Profiler": Profiler,
            "cdiv": ceildiv,
            "set_log_level": _nothing,
        },
        "language": language,
        "cache": caches,
        "autotuner": {"autotune": autotune},
        "math": {"cdiv": ceildiv, "next_power_of_2": lambda x: 1 << (x - 1).bit_length()},
        "transform": {"PassConfigKey": PassConfigKey},
        "profiler": {"do_bench": do_bench, "Profiler": Profiler},
        "intrinsics": {f"make_{order}_layout": _nothing for order in ("zn", "nz", "col_major")},
        "engine": {"lower": JITKernel},
        "tvm": {"DataType": DataType},
        "utils": {"NPUUtils": _Cores},
        "utils.target": {"determine_platform": _platform},
        "testing": {"main": _run_tests},
    }


@functools.cache
def _modules() -> dict[str, ModuleType]:
    modules: dict[str, ModuleType] = {}
    for name, contents in _contents().items():
        module = ModuleType(f"tilelang.{name}".rstrip("."))
        vars(module).update(contents, __path__=[])
        modules[module.__name__] = module
        if name:
            package, _, last = module.__name__.rpartition(".")
            setattr(modules[package], last, module)
    return modules


def module_named(name: str) -> ModuleType | None:
    """What `import name` gives, for `tilelang` and the modules under it."""
    return _modules().get(name)


__all__ = ["PrimFunc", "module_named"]
