"""A stretch of ATen ops: traced as one whole-tensor function, and run kernel by kernel."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.fx.node import map_arg

from ...driver.compile import compile_hfusion
from ...errors import CompileError, Location, TileError, locate
from ...ir import abi
from ...ir.core import Op
from ...options import Options
from ...runtime.arguments import as_array, element_type, row_major
from ...runtime.cost import estimated_seconds
from ...runtime.program import Program
from ...schedule.auto import NotAGraph, schedule_function
from ...schedule.auto.explain import explain
from ...schedule.auto.graph import Buffer
from ...schedule.auto.kernels import Kernel, Search, standalone
from ...target.chips import Chip
from ...tracer.outline import outline
from ...tracer.trace import ArrayKind, tracing
from ...tracer.values import Array
from .aten import translate
from .nodes import is_on_numbers, location_of, name_of

_MOST_SIGNATURES = 32
_NAMED_IN_KERNELS = 4
_TRIALS = 2  # a model has many kernels, so fewer tilings of each are timed


@dataclass
class _Compiled:
    """`results` holds, for each output, the kind of its tensor or else its value."""

    launches: list[tuple[Program, list[Buffer]]]
    results: dict[Node, Any]


@dataclass
class Library:
    """The kernels that a graph's segments have compiled, and the tilings found, by kernel key."""

    programs: dict[str, Program] = field(default_factory=dict)
    tilings: dict[str, int] = field(default_factory=dict)


class Segment:
    def __init__(self, nodes: list[Node], libraries: dict[Any, Library]) -> None:
        self.libraries = libraries
        self.nodes, inside = nodes, set(nodes)
        sources = (source for node in nodes for source in node.all_input_nodes)
        self.inputs = [node for node in dict.fromkeys(sources) if node not in inside]
        self.outputs = [node for node in nodes if not inside.issuperset(node.users)]
        self.compiled: dict[Any, _Compiled] = {}

    def run(self, values: Mapping[Node, Any], chip: Chip, options: Options) -> dict[Node, Any]:
        given = {node: _on_device(values[node]) for node in self.inputs}
        kinds = {node: _kind(value, node) for node, value in given.items()}
        key = (chip.name, options, repr([*kinds.values()]))
        if key not in self.compiled:
            if len(self.compiled) >= _MOST_SIGNATURES:
                del self.compiled[next(iter(self.compiled))]
            self.compiled[key] = self.compile(kinds, chip, options)
        compiled = self.compiled[key]
        results = {node: _allocate(kind) for node, kind in compiled.results.items()}
        tensors = {node.name: value for node, value in (given | results).items()}
        last = {buffer: at for at, (_, used) in enumerate(compiled.launches) for buffer in used}
        memory: dict[Buffer, Any] = {}
        for at, (program, buffers) in enumerate(compiled.launches):
            memory |= {b: _memory(b, tensors) for b in buffers if b not in memory}
            program(*(memory[buffer] for buffer in buffers))
            memory = {buffer: array for buffer, array in memory.items() if last[buffer] > at}
        return results

    def compile(self, inputs: dict[Node, Any], chip: Chip, options: Options) -> _Compiled:
        # Sizes may be symbolic in the graph, so a first trace finds those of the outputs.
        results = self.trace(inputs, {})[1]
        function = abi.functions(outline(self.trace(inputs, results)[0]))[0]
        judge = partial(estimated_seconds, chip=chip, options=options)
        library = self.libraries.setdefault((chip.name, options), Library())
        try:
            schedule = schedule_function(function, Search(chip, judge, _TRIALS, library.tilings))
        except NotAGraph as why:
            raise CompileError(f"this op cannot be tiled: it needs {why}", why.loc) from None
        programs = library.programs
        for kernel in (kernel for kernel in schedule.kernels if kernel.key not in programs):
            name = f"k{len(programs)}_{_summary(kernel)}"
            names = [buffer.name for buffer in kernel.nest.buffers]
            module = standalone(kernel, schedule.source, name, names)
            program = programs[kernel.key] = compile_hfusion(name, module, chip, options)
            program._explanation = explain(name, kernel, schedule.reasons)
        return _Compiled([(programs[k.key], k.nest.buffers) for k in schedule.kernels], results)

    def trace(
        self, inputs: dict[Node, Any], outputs: dict[Node, Any]
    ) -> tuple[Op, dict[Node, Any]]:
        both = inputs | outputs
        arrays = {node.name: kind for node, kind in both.items() if isinstance(kind, ArrayKind)}
        with tracing("model", arrays, Location("<model>", 0)) as (trace, buffers):
            values = {node: buffers.get(node.name, kind) for node, kind in inputs.items()}
            for node in self.nodes:
                trace.builder.loc = location_of(node)
                args, keywords = map_arg((node.args, node.kwargs), values.__getitem__)
                try:
                    values[node] = _evaluate(node, args, keywords)
                except TileError as error:
                    error._message = f"{node.target}: {error._message}"
                    raise locate(error, trace.builder.loc) from None
            for node in (node for node in outputs if node.name in buffers):
                trace.builder.loc = location_of(node)
                buffers[node.name][...] = values[node]
        return trace.function, {node: _result_kind(values[node], node) for node in self.outputs}


def _evaluate(node: Node, args: Any, keywords: Any) -> Any:
    if is_on_numbers(node):
        assert callable(node.target)
        return node.target(*args, **keywords)
    return translate(name_of(node), args, keywords, node.meta.get("val"))


def _on_device(value: Any) -> Any:
    """Torch passes a Python float that varies between calls as a float64 with no axes."""
    number = isinstance(value, torch.Tensor) and value.dtype == torch.float64 and not value.ndim
    return value.float() if number else value


def _kind(value: Any, node: Node) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    try:
        dtype = element_type(value.dtype, node.name)
    except TileError as error:
        raise CompileError(error._message, location_of(next(iter(node.users)))) from None
    return ArrayKind(tuple(value.shape), tuple(value.stride()), dtype)


def _result_kind(value: Any, node: Node) -> Any:
    """An output's axes lie in memory in the order that eager Torch would give them."""
    if not isinstance(value, Array):
        return value
    shape, example = tuple(int(size) for size in value.shape), node.meta["val"]
    known = all(isinstance(stride, int) and stride for stride in example.stride())
    order = sorted(range(len(shape)), key=lambda axis: -example.stride(axis) if known else axis)
    strides = row_major(tuple(shape[axis] for axis in order))
    return ArrayKind(shape, tuple(strides[order.index(a)] for a in range(len(shape))), value.dtype)


def _allocate(kind: Any) -> Any:
    if not isinstance(kind, ArrayKind):
        return kind
    return torch.empty_strided(kind.shape, kind.strides, dtype=getattr(torch, kind.dtype.name))


def _memory(buffer: Buffer, tensors: Mapping[str, Any]) -> Any:
    """The flat array that a kernel takes for `buffer`; a tensor's is its own storage."""
    if buffer.argument is None:
        return np.empty(buffer.size, buffer.element.numpy)
    flat = tensors[buffer.name].detach().as_strided((buffer.size,), (1,))
    return as_array(flat, buffer.name).view(buffer.element.numpy)


def _summary(kernel: Kernel) -> str:
    """A name made of the kernel's weightiest ops."""
    terms = kernel.nest.find("matmul", "reduce", "scan", "gather") + kernel.nest.find("map")[::-1]
    labels = dict.fromkeys(term.node.label for term in terms if term.node.label != "cast")
    return re.sub(r"\W", "_", "_".join([*labels][:_NAMED_IN_KERNELS])) or "copy"
