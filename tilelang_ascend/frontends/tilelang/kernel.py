"""`tilelang.compile` and `tilelang.jit`. Symbolic sizes and integer scalars stay open."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...driver.compiled import Source
from ...emulator.report.report import Report
from ...errors import NeedsData, TileError, entry_point
from ...ir.index import Index, OpenSize
from ...lang.markers import Spec
from ...options import Options
from ...runtime.cache import Specializer
from ...runtime.open_sizes import open_program
from ...runtime.program import Program
from ...runtime.session import session
from ...target.chips import chip_named
from ...tracer.outside.guards import Guards
from ...tracer.outside.keys import key_of
from ...tracer.outside.reachable import guard_reachable
from .arguments import Pointer, as_declared, check_devices, share_storage, zeros
from .dialects import dialect_of
from .options import by_name, settings_for
from .scalars import cast
from .state import NPUIR
from .symbols import Symbolic, Tensor, as_sizes, element_type
from .translate import Call, PrimFunc, shape_for, translate

PLATFORMS = {"A2": "a2", "A3": "a3", "A5": "950"}


class JITKernel:
    def __init__(
        self,
        func: PrimFunc,
        out_idx: Any = None,
        workspace_idx: Any = None,
        target: Any = "auto",
        pass_configs: dict[Any, Any] | None = None,
        platform: str = "auto",
        compile_flags: str | Sequence[str] | None = None,
        **others: Any,
    ) -> None:
        if not isinstance(func, PrimFunc):
            raise TileError(f"expected a T.prim_func, but got a {type(func).__name__}")
        self.prim_func, self._platform = func, PLATFORMS.get(platform.upper(), "a2")
        if platform.upper() not in (*PLATFORMS, "AUTO"):
            warnings.warn(
                f"unknown platform {platform!r}, so {func.name} is compiled for A2. The platforms "
                f"are {', '.join(PLATFORMS)}.",
                RuntimeWarning,
                stacklevel=2,
            )
        options = by_name(pass_configs)
        dialect = dialect_of(func.source, target, options)
        self._settings = settings_for(dialect, target, options, compile_flags, list(others))
        self._options = Options(
            multibuffer=self._settings.multibuffer,
            blockify=self._settings.dialect == NPUIR,  # AscendC is launched with the grid as it is
        )
        self.out_idx, self.workspace_idx = self._positions(out_idx), self._positions(workspace_idx)
        self._programs = Specializer()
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

    def _sizes(self, given: dict[str, Any]) -> dict[str, Any]:
        """The value of each scalar parameter and each symbolic size."""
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
        return sizes | scalars

    def _program(
        self,
        sizes: dict[str, Any],
        owners: dict[str, tuple[int, ...]],
        pointers: dict[str, Pointer],
    ) -> Program:
        chip = chip_named(session().target or self._platform)
        declared = {name: shape_for(p, sizes) for name, p in self.prim_func.tensors.items()}
        opened = {
            OpenSize(name, typical=value): value
            for name, value in sizes.items()
            if type(value) is int and name.isascii() and name.isidentifier()
        }
        call = Call(
            sizes | dict.fromkeys(size.name for size in opened),
            {name: None if shape == declared[name] else shape for name, shape in owners.items()},
            {n: p._replace(shape=()) if p.shape == declared[n] else p for n, p in pointers.items()},
        )

        def source(forms: Mapping[str, Index]) -> Source:
            settings = replace(self._settings, family=chip.family)
            return translate(self.prim_func, settings, call._replace(sizes={**sizes, **forms}))

        return open_program(self._programs, key_of(call), opened, chip, self._options, source)

    def _shape(self, declared: tuple[int, ...], value: Any) -> tuple[int, ...]:
        """An npuir copy does not stop at the declared edge, so it can reach all the rows given."""
        actual = tuple(getattr(value, "shape", ()))
        longer = len(actual) == len(declared) and actual[1:] == declared[1:] and actual > declared
        return (actual if longer and self._settings.dialect == NPUIR else declared) or (1,)

    @entry_point
    def __call__(self, *args: Any) -> Any:
        given = self._named(args)
        check_devices(given)
        sizes = self._sizes(given)
        arrays, shapes = {}, {}
        for name, declared in self.prim_func.tensors.items():
            shapes[name] = self._shape(shape_for(declared, sizes), given.get(name))
            if name in given and given[name] is None:  # a null pointer, which must stay unused
                given[name] = np.broadcast_to(
                    zeros((), declared.dtype, [np.empty(0)]), shapes[name]
                )
            elif name not in given:
                given[name] = zeros(shape_for(declared, sizes), declared.dtype, args)
            arrays[name] = as_declared(given[name], shapes[name], declared.dtype, name)
        owners, pointers = share_storage(arrays, shapes)
        program = self._program(sizes, {name: a.shape for name, a in owners.items()}, pointers)
        self.report = program(*owners.values())
        results = [given[list(self.prim_func.parameters)[at]] for at in self.out_idx]
        return results[0] if len(results) == 1 else results or None

    @entry_point
    def estimate(self, *args: Any) -> Report:
        """The report of a launch, without computing any data or running the checks.

        Pass the arguments of a call where sizes are symbolic, or where a scalar or a tensor steers
        the work. Any other tensor may be a `tile.Spec`.
        """
        given = self._named(args) if args else {}
        for name, declared in self.prim_func.parameters.items():
            is_open = not isinstance(declared, Tensor) or any(
                isinstance(size, Symbolic) for size in declared.shape
            )
            if is_open and not args:
                raise NeedsData(
                    f"the time of {self.prim_func.name} depends on `{name}`. Give estimate() the "
                    "arguments of a call; a tensor may be a tile.Spec."
                )
        sizes, arrays, pointers = self._sizes(given), {}, {}
        for name, declared in self.prim_func.tensors.items():
            value = given.get(name)
            shape = self._shape(shape_for(declared, sizes), value)
            pointers[name], arrays[name] = (
                Pointer(shape, name),
                Spec(shape, element_type(declared.dtype)),
            )
            if isinstance(value, Spec) and math.prod(value.shape) != math.prod(shape):
                raise TileError(
                    f"argument `{name}` is declared with shape {shape}, but has {value.shape}"
                )
            if value is not None and not isinstance(value, Spec):
                arrays[name] = as_declared(value, shape, declared.dtype, name)
        program = self._program(sizes, {name: a.shape for name, a in arrays.items()}, pointers)
        return program.estimate(*arrays.values())

    @entry_point
    def get_kernel_source(self) -> str:
        """The HIVM of the latest launch, or, for symbolic sizes before any, the TileLang source."""
        parameters = self.prim_func.parameters.values()
        if not self._programs.latest and all(
            isinstance(p, Tensor) and not any(isinstance(size, Symbolic) for size in p.shape)
            for p in parameters
        ):
            shapes = {name: shape_for(p, {}) or (1,) for name, p in self.prim_func.tensors.items()}
            self._program({}, shapes, {name: Pointer(shapes[name], name) for name in shapes})
        latest = self._programs.latest
        return latest.mlir() if latest else str(self.prim_func)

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


def jit(func: Any = None, **options: Any) -> Any:
    """Decorates a function that returns a `T.prim_func`, or a `T.prim_func` itself."""
    if func is None:
        return functools.partial(jit, **options)
    if isinstance(func, PrimFunc):
        return JITKernel(func, **options)
    kernels = Specializer()

    @functools.wraps(func)
    def build(*args: Any, **keywords: Any) -> JITKernel:
        def make() -> tuple[JITKernel, Guards]:
            guards = Guards()
            guard_reachable(guards, map(guards.adopt, (func, *args, *keywords.values())))
            return JITKernel(func(*args, **keywords), **options), guards

        return kernels.cached(key_of((args, keywords)), make, lambda entry: entry[1].hold())[0]

    vars(build)["__jit_impl__"] = SimpleNamespace(**{"target": "auto"} | options)
    return build
