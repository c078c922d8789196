"""From a `T.prim_func` and the sizes of one launch to a `Program`."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ...driver.compile import compile_hfusion
from ...errors import CapacityError, CompileError
from ...ir import abi
from ...ir.attributes import UNIT
from ...ir.core import Op
from ...ir.effects import uses_both_vector_cores
from ...options import Options
from ...runtime.arguments import row_major
from ...runtime.program import Program
from ...schedule.hfusion.pair_copies import pair_workspace_copies
from ...schedule.hfusion.sink_allocations import shorten_lifetimes
from ...target.chips import Chip
from ...tracer.expressions import Frame
from ...tracer.outline import outline
from ...tracer.source import source_of
from ...tracer.trace import ArrayKind, tracing
from ...tracer.values import builder
from .arguments import Pointer
from .buffers import Store
from .dialects import TABLES
from .interpreter import Script
from .state import CURRENT, NPUIR, Lessons, Retrace, Settings, Translation
from .symbols import DataType, Tensor, element_type, settled


class PrimFunc:
    """A kernel, with the outside values as they were when it was defined."""

    def __init__(self, function: Any, defined_in: Mapping[str, Any]) -> None:
        self.function, self.source, self.name = function, source_of(function), function.__name__
        self.outside = dict(function.__globals__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):  # not assigned on this path
                self.outside[name] = cell.cell_contents
        self.parameters: dict[str, Tensor | DataType] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            declared = parameter.annotation
            if type(declared) is str:
                declared = eval(declared, self.outside | dict(defined_in))
            if not isinstance(declared, Tensor | DataType):
                raise CompileError(
                    f"annotate `{name}` with T.Tensor(shape, dtype) or a type such as T.int32",
                    self.source.location(self.source.tree),
                )
            self.parameters[name] = declared
        self.tensors = {name: p for name, p in self.parameters.items() if isinstance(p, Tensor)}

    def __str__(self) -> str:
        return "".join(self.source.lines)

    script = __str__


class Call(NamedTuple):
    """What a kernel is compiled for."""

    sizes: Mapping[str, Any]  # symbolic sizes and scalar parameters
    arrays: Mapping[str, tuple[int, ...]]
    pointers: Mapping[str, Pointer]


def prim_func(function: Any = None, **_: Any) -> Any:
    if function is None:
        return lambda later: PrimFunc(later, sys._getframe(1).f_locals)
    return PrimFunc(function, sys._getframe(1).f_locals)


def shape_for(declared: Tensor, sizes: Mapping[str, Any]) -> tuple[int, ...]:
    return tuple(int(settled(size, sizes)) for size in declared.shape)


def _trace(kernel: PrimFunc, state: Translation, call: Call) -> Op:
    kinds = {
        name: ArrayKind(shape, row_major(shape), element_type(kernel.tensors[name].dtype))
        for name, shape in call.arrays.items()
    }
    source, token = kernel.source, CURRENT.set(state)
    try:
        with tracing(kernel.name, kinds, source.location(source.tree)) as (trace, given):
            variables = {name: call.sizes.get(name) for name in kernel.parameters}
            for name, (shape, owner, offset) in call.pointers.items():
                variables[name] = store = Store(shape, kernel.tensors[name].dtype, "GM")
                store.value = given[owner].value
                if offset or shape != call.arrays[owner]:
                    store.value = builder().reinterpret(
                        store.value, offset, shape, row_major(shape)
                    )
            attrs = trace.function.attrs
            attrs[abi.SYNCED_TEMPORARIES] = UNIT
            attrs |= {abi.MANUAL_SYNC: UNIT} if state.settings.manual_sync else {}
            attrs |= {abi.MANUAL_CROSS_SYNC: UNIT} if state.settings.manual_cross_sync else {}
            attrs |= {abi.BACK_END_SYNC: UNIT} if state.settings.back_end_sync else {}
            outside = Frame(source, kernel.outside, kernel.function)
            Script(Frame(source, variables, outside)).run(source.tree.body)
    finally:
        CURRENT.reset(token)
    return trace.function


def _settled_trace(kernel: PrimFunc, settings: Settings, call: Call, lessons: Lessons) -> Op:
    while True:
        state = Translation(settings, TABLES[settings.dialect], call.sizes, lessons)
        try:
            function = _trace(kernel, state, call)
        except Retrace:
            continue
        except CompileError:
            if not state.halves:
                raise
            lessons.can_halve = False  # the survey traced it with whole buffers
            continue
        if lessons.surveyed or not state.needs_survey:
            return function
        lessons.surveyed = True


def translate(
    kernel: PrimFunc, settings: Settings, call: Call, chip: Chip, options: Options
) -> Program:
    lessons = Lessons()

    def attempt(shorten: bool) -> Program:
        function = _settled_trace(kernel, settings, call, lessons)
        if settings.dialect != NPUIR and abi.MANUAL_CROSS_SYNC not in function.attrs:
            pair_workspace_copies(function)
        if shorten:
            shorten_lifetimes(function)
            function.attrs[abi.SHARED_BUFFERS] = UNIT
        module = outline(function)
        for launch in filter(uses_both_vector_cores, abi.functions(module)):
            launch.attrs[abi.BOTH_VECTOR_CORES] = UNIT
        return compile_hfusion(kernel.name, module, chip, options)

    if not settings.shares_memory:
        return attempt(shorten=False)
    with suppress(CapacityError):
        return attempt(shorten=False)
    if settings.dialect == NPUIR and not settings.manual_sync:
        with suppress(CapacityError):
            return attempt(shorten=True)
        lessons.as_values = True
    return attempt(shorten=True)
