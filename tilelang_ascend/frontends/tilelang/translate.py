"""From a `T.prim_func` and what a launch gives it to HFusion."""

from __future__ import annotations

import ast
import copy
import inspect
import sys
from argparse import Namespace
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ...diagnostics import attempt, remark, warn
from ...driver.compiled import Fallback, Source
from ...errors import CompileError, InternalError, locations_of, message_of
from ...ir import abi, tile
from ...ir.abi import SyncPolicy
from ...ir.attributes import UNIT
from ...ir.core import Op
from ...ir.effects import uses_both_vector_cores
from ...ir.index import Expr, Shape
from ...ir.parameters import Layout
from ...ir.sizes import sizes_in
from ...ir.types import row_major
from ...tracer.expressions import Frame
from ...tracer.outline import outline
from ...tracer.outside.guards import outside_variables
from ...tracer.text.source import source_of
from ...tracer.trace import tracing
from ...tracer.values import Int, builder
from .arguments import Pointer
from .buffers import Store
from .dialects import TABLES
from .interpreter import Script
from .rules.copies import check_exchanges
from .rules.tables import RESERVED_BYTES
from .state import CURRENT, NPUIR, InferredFacts, Retrace, Settings, Translation
from .symbols import DataType, Tensor, element_type, settled


def _frozen(value: Any, depth: int = 8) -> Any:
    """TileLang reads a kernel's constants where it is defined, and we do so at its first launch."""
    if type(value) is dict and depth:
        return {key: _frozen(item, depth - 1) for key, item in value.items()}
    if type(value) in (list, tuple) and depth:
        return type(value)(_frozen(item, depth - 1) for item in value)
    is_record = isinstance(value, SimpleNamespace | Namespace | set | np.ndarray)
    return copy.copy(value) if is_record else value


class PrimFunc:
    """A kernel, with the outside values as they were when it was defined."""

    def __init__(self, function: Any, defined_in: Mapping[str, Any]) -> None:
        self.function, self.source, self.name = function, source_of(function), function.__name__
        self.outside = outside_variables(function)
        for node in ast.walk(self.source.tree):
            if isinstance(node, ast.Name) and node.id in self.outside:
                self.outside[node.id] = _frozen(self.outside[node.id])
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

    sizes: Mapping[str, Any]  # symbolic sizes and scalar parameters: numbers, or open sizes
    arrays: Mapping[str, Shape | None]  # `None` for one that is as it is declared
    pointers: Mapping[str, Pointer]


def prim_func(function: Any = None, **_: Any) -> Any:
    if function is None:
        return lambda later: PrimFunc(later, sys._getframe(1).f_locals)
    return PrimFunc(function, sys._getframe(1).f_locals)


def shape_for(declared: Tensor, sizes: Mapping[str, Any]) -> tuple[int, ...]:
    return tuple(int(settled(size, sizes)) for size in declared.shape)


def _trace(kernel: PrimFunc, state: Translation, call: Call) -> Op:
    def shape_of(name: str, given: Shape | None) -> Shape:
        declared = (settled(size, call.sizes) for size in kernel.tensors[name].shape)
        return given or tuple(x if isinstance(x, Expr) else int(x) for x in declared) or (1,)

    arrays = {name: shape_of(name, shape) for name, shape in call.arrays.items()}
    kinds = {
        name: Layout(shape, row_major(shape), element_type(kernel.tensors[name].dtype))
        for name, shape in arrays.items()
    }
    sizes = sizes_in(size for size in call.sizes.values() if isinstance(size, Expr))
    source, token = kernel.source, CURRENT.set(state)
    try:
        with tracing(kernel.name, kinds, source.location(source.tree), sizes) as (trace, given):
            variables = {name: state.sizes.get(name) for name in kernel.parameters}
            for name, (seen, owner, offset) in call.pointers.items():
                shape = shape_of(name, seen)
                variables[name] = store = Store(shape, kernel.tensors[name].dtype, "GM")
                store.value = given[owner].value
                if offset or shape != arrays[owner]:
                    store.value = builder().reinterpret(
                        store.value, offset, shape, row_major(shape)
                    )
            trace.function.attrs |= state.settings.sync.attributes()
            outside = trace.guards.adopt(Frame(source, kernel.outside, kernel.function))
            Script(Frame(source, variables, outside)).run(source.tree.body)
    finally:
        CURRENT.reset(token)
    return trace.function


def _settled_trace(kernel: PrimFunc, settings: Settings, call: Call, facts: InferredFacts) -> Op:
    sizes = {name: Int(x) if isinstance(x, Expr) else x for name, x in call.sizes.items()}
    while True:
        state = Translation(settings, TABLES[settings.dialect], sizes, facts)
        try:
            with attempt():
                function = _trace(kernel, state, call)
        except Retrace:
            continue
        except CompileError as error:
            if not state.halves or isinstance(error, InternalError):
                raise
            place = next(iter(locations_of(error)), kernel.source.location(kernel.source.tree))
            remark(f"both Vector cores hold whole buffers. Halved: {message_of(error)}", place)
            facts.can_halve = False  # the survey traced it with whole buffers
            continue
        if facts.surveyed or not state.needs_survey:
            return function
        facts.surveyed = True


def translate(kernel: PrimFunc, settings: Settings, call: Call) -> Source:
    facts, has_reserve = InferredFacts(), settings.dialect != NPUIR and settings.family != "950"
    for text in settings.warnings:
        warn(text, kernel.source.location(kernel.source.tree))

    def hfusion(shared: bool = False, as_values: bool = False, reserves: bool = True) -> Op:
        facts.as_values = as_values
        function = _settled_trace(kernel, settings, call, facts)
        if reserves and has_reserve:
            function.attrs[tile.RESERVED_BYTES] = RESERVED_BYTES.value
        if settings.dialect != NPUIR and not SyncPolicy.of(function).manual_cross:
            function.attrs[tile.CONCURRENT_CORES] = UNIT
            check_exchanges(function)
        if settings.dialect != NPUIR and not settings.sync.manual:
            function.attrs[tile.ADJACENT_FLAGS] = UNIT
        function.attrs |= SyncPolicy(shared_buffers=shared).attributes()
        module = outline(function)
        for launch in filter(uses_both_vector_cores, abi.functions(module)):
            launch.attrs[tile.BOTH_VECTOR_CORES] = UNIT
        return module

    def with_reserve() -> Op:
        warn(
            f"this kernel needs the last {RESERVED_BYTES.value} bytes of UB or L1, which TileLang "
            f"reserves ({RESERVED_BYTES.source}). Only its memory planning refuses that.",
            kernel.source.location(kernel.source.tree),
        )
        return hfusion(reserves=False)

    fallbacks = []
    if has_reserve and not settings.shares_memory:
        fallbacks.append(Fallback("the reserved bytes are used", with_reserve))
    if settings.shares_memory:
        fallbacks.append(Fallback("buffers share memory inside loops", lambda: hfusion(True)))
    if settings.dialect == NPUIR and not settings.sync.manual:
        fallbacks.append(Fallback("buffers are held as values", lambda: hfusion(True, True)))
    captured = {name: kernel.outside.get(name) for name in kernel.function.__code__.co_freevars}
    constants = {name: x for name, x in captured.items() if isinstance(x, int | float | str)}
    return Source(kernel.name, hfusion(), fallbacks, constants=constants)
