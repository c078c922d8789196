"""`tilelang.compile` and `tilelang.jit`. A kernel is compiled for the sizes of each launch."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...errors import TileError, entry_point
from ...options import Options
from ...runtime.arguments import as_array
from ...runtime.program import Program
from ...runtime.settings import override
from ...target.chips import chip_named
from .buffers import squeezed
from .dialects import PassConfigKey, settings_for
from .scalars import cast
from .state import NPUIR
from .symbols import WIDE_UNSIGNED, Symbolic, Tensor, as_sizes, element_type, type_name
from .translate import PrimFunc, shape_for, translate

PLATFORMS = {"A2": "a2", "A3": "a3", "A5": "950"}


def _bits(value: Any, name: str) -> Any:
    """An argument as a NumPy array on the same bytes."""
    if not hasattr(value, "shape"):
        raise TileError(f"argument `{name}` must be a tensor, not a {type(value).__name__}")
    given = type_name(value.dtype)
    if given in WIDE_UNSIGNED:
        owner = np if isinstance(value, np.ndarray) else sys.modules["torch"]
        value = value.view(getattr(owner, given[1:]))
    return as_array(value, name)


def _as_declared(array: Any, shape: tuple[int, ...], declared: Tensor, name: str) -> Any:
    """A device kernel gets a pointer: it sees the bytes through its own declaration."""
    dtype, count = element_type(declared.dtype), int(np.prod(shape))
    if array.dtype == dtype and array.shape == shape:
        return array
    same_bits = array.dtype.kind in "iub" and dtype.kind in "iub"
    if array.dtype != dtype and not (same_bits and array.itemsize == dtype.itemsize):
        raise TileError(f"argument `{name}` is declared {declared.dtype}, but is {array.dtype}")
    if array.size < count or not array.flags.c_contiguous:
        raise TileError(f"argument `{name}` is declared with shape {shape}, but has {array.shape}")
    return array.reshape(-1)[:count].view(dtype).reshape(shape)


class JITKernel:
    def __init__(
        self,
        func: PrimFunc,
        out_idx: Any = None,
        workspace_idx: Any = None,
        target: Any = "auto",
        pass_configs: dict[Any, Any] | None = None,
        platform: str = "auto",
        **_: Any,
    ) -> None:
        if not isinstance(func, PrimFunc):
            raise TileError(f"expected a T.prim_func, but got a {type(func).__name__}")
        self.prim_func, self._platform = func, PLATFORMS.get(platform.upper(), "a2")
        self._settings = settings_for(func.source, target, pass_configs or {})
        key = PassConfigKey.NPUIR_ENABLE_AUTO_MULTI_BUFFER
        self._options = Options(multibuffer=bool((pass_configs or {}).get(key, True)))
        self.out_idx, self.workspace_idx = self._positions(out_idx), self._positions(workspace_idx)
        self._programs: dict[Any, Program] = {}
        self.config: Any = None
        self.latency: float | None = None

    def _positions(self, given: Any) -> list[int]:
        count, positions = len(self.prim_func.parameters), () if given is None else as_sizes(given)
        if not all(-count <= position < count for position in positions):
            raise ValueError(f"{given} is out of range for a kernel with {count} parameters")
        return [position % count for position in positions]

    def _named(self, args: Sequence[Any]) -> dict[str, Any]:
        names, made = list(self.prim_func.parameters), self.out_idx + self.workspace_idx
        inputs = [name for at, name in enumerate(names) if at not in made]
        if len(args) not in (len(inputs), len(names)):
            raise TileError(
                f"{self.prim_func.name} takes {len(inputs)} arguments ({', '.join(inputs)}), "
                f"but got {len(args)}"
            )
        return dict(zip(inputs if len(args) == len(inputs) else names, args))

    def _program(self, given: dict[str, Any]) -> tuple[Program, dict[str, Any]]:
        sizes: dict[str, Any] = {}
        scalars: dict[str, Any] = {}
        for name, value in given.items():
            declared = self.prim_func.parameters[name]
            if not isinstance(declared, Tensor):
                scalars[name] = cast(value.item() if hasattr(value, "item") else value, declared)
                continue
            for size, actual in zip(declared.shape, getattr(value, "shape", ())):
                if isinstance(size, Symbolic) and not size.function:
                    sizes.setdefault(size.name, int(actual))
        sizes = scalars | sizes
        arguments = scalars | {
            name: self._shape(shape_for(declared, sizes), given.get(name))
            for name, declared in self.prim_func.parameters.items()
            if isinstance(declared, Tensor)
        }
        chip = chip_named(override("target", self._platform))
        key = (chip, repr(sizes), repr(arguments))
        if key not in self._programs:
            self._programs[key] = translate(
                self.prim_func, self._settings, sizes, arguments, chip, self._options
            )
        return self._programs[key], arguments

    def _shape(self, declared: tuple[int, ...], value: Any) -> tuple[int, ...]:
        """The declared shape, unless the declaration only stands for a pointer."""
        actual = tuple(getattr(value, "shape", ()))
        if len(squeezed(declared)) == 1 < len(squeezed(actual)):  # a flat view with an upper limit
            return tuple(min(size, math.prod(actual)) for size in declared)
        # An npuir copy does not stop at the declared edge, so it can reach all the rows given.
        longer = len(actual) == len(declared) and actual[1:] == declared[1:] and actual > declared
        return actual if longer and self._settings.dialect == NPUIR else declared

    @entry_point
    def __call__(self, *args: Any) -> Any:
        given = self._named(args)
        program, shapes = self._program(given)
        on_numpy = any(isinstance(arg, np.ndarray) for arg in args)
        arrays = []
        for name, declared in self.prim_func.parameters.items():
            if isinstance(declared, Tensor):
                shape = shapes[name]
                if name in given and given[name] is None:  # a null pointer, which must stay unused
                    given[name] = np.broadcast_to(_zeros((), declared.dtype, True), shape)
                elif name not in given:
                    given[name] = _zeros(shape, declared.dtype, on_numpy)
                arrays.append(_as_declared(_bits(given[name], name), shape or (1,), declared, name))
        self.report = program(*arrays)
        results = [given[list(self.prim_func.parameters)[at]] for at in self.out_idx]
        return results[0] if len(results) == 1 else results or None

    @entry_point
    def get_kernel_source(self) -> str:
        """The HIVM of the latest launch, or, for symbolic sizes before any, the TileLang source."""
        parameters = self.prim_func.parameters.values()
        if not self._programs and all(
            isinstance(p, Tensor) and not any(isinstance(size, Symbolic) for size in p.shape)
            for p in parameters
        ):
            self._program({})
        latest = list(self._programs.values())[-1:]
        return latest[0].mlir() if latest else str(self.prim_func)

    kernel_source = property(get_kernel_source)

    def example_inputs(self) -> list[Any]:
        import torch

        found = []
        for at, (name, declared) in enumerate(self.prim_func.parameters.items()):
            if at not in self.out_idx + self.workspace_idx:
                if not isinstance(declared, Tensor):
                    raise TileError(f"no value can be made up for `{name}`; supply the inputs")
                dtype = getattr(torch, declared.dtype)
                numbers = torch.randn(shape_for(declared, {}))
                found.append((numbers if dtype.is_floating_point else numbers.abs()).to(dtype))
        return found

    def milliseconds(self, inputs: Sequence[Any]) -> float:
        """The estimated device time of one launch."""
        self(*inputs)
        return self.report.seconds * 1e3

    def get_profiler(self, *_: Any, **__: Any) -> Profiler:
        return Profiler(self)

    def get_tuner_result(self) -> dict[str, Any]:
        return {"latency": self.latency, "config": self.config, "ref_latency": None}


class Profiler:
    def __init__(self, kernel: JITKernel) -> None:
        self._kernel = kernel

    def do_bench(self, *_: Any, input_tensors: Any = None, **__: Any) -> float:
        return self._kernel.milliseconds(input_tensors or self._kernel.example_inputs())

    def assert_allclose(
        self,
        reference_program: Callable[..., Any],
        input_tensors: Any = None,
        atol: float = 1e-2,
        rtol: float = 1e-2,
        **_: Any,
    ) -> None:
        import torch

        inputs = input_tensors or self._kernel.example_inputs()
        found, wanted = self._kernel(*inputs), reference_program(*inputs)
        torch.testing.assert_close(found, wanted, atol=atol, rtol=rtol)


def _zeros(shape: tuple[int, ...], dtype: str, on_numpy: bool) -> Any:
    if on_numpy:
        return np.zeros(shape, dtype if dtype in WIDE_UNSIGNED else element_type(dtype))
    import torch

    return torch.zeros(shape, dtype=getattr(torch, dtype))


def jit(func: Any = None, **options: Any) -> Any:
    """Decorates a function that returns a `T.prim_func`, or a `T.prim_func` itself."""
    if func is None:
        return functools.partial(jit, **options)
    if isinstance(func, PrimFunc):
        return JITKernel(func, **options)
    kernels: dict[Any, JITKernel] = {}

    @functools.wraps(func)
    def build(*args: Any, **keywords: Any) -> JITKernel:
        key: Any = (args, tuple(keywords.items()))
        if not all(isinstance(x, int | float | str | None) for x in (*args, *keywords.values())):
            return JITKernel(func(*args, **keywords), **options)
        if repr(key) not in kernels:
            kernels[repr(key)] = JITKernel(func(*args, **keywords), **options)
        return kernels[repr(key)]

    vars(build)["__jit_impl__"] = SimpleNamespace(**{"target": "auto"} | options)
    return build
