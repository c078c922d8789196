"""A stretch of ATen ops: traced as one whole-tensor function, and run kernel by kernel."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from ...errors import CompileError, Location, TileError, amend, locate, message_of
from ...ir.core import Op
from ...ir.parameters import Layout
from ...ir.types import row_major
from ...options import Options, compile_switches
from ...runtime.arguments import as_array, element_type
from ...runtime.graph import GraphCompiler, GraphProgram
from ...target.chips import Chip
from ...tracer.outline import outline
from ...tracer.trace import tracing
from ...tracer.values import Array
from .aten import translate
from .nodes import is_on_numbers, location_of, name_of


class Segment:
    def __init__(self, nodes: list[Node], compiler: GraphCompiler) -> None:
        self.compiler = compiler
        self.nodes, inside = nodes, set(nodes)
        sources = (source for node in nodes for source in node.all_input_nodes)
        self.inputs = [node for node in dict.fromkeys(sources) if node not in inside]
        self.outputs = [node for node in nodes if not inside.issuperset(node.users)]

    def run(self, values: Mapping[Node, Any], chip: Chip, options: Options) -> dict[Node, Any]:
        given = {node: _on_device(values[node]) for node in self.inputs}
        kinds = {node: _kind(value, node) for node, value in given.items()}
        switches = compile_switches(options)
        key = (self.nodes[0], chip.name, switches, repr([*kinds.values()]))
        program, outputs = self.compiler.cached(key, lambda: self.compile(kinds, chip, switches))
        results = {node: _allocate(kind) for node, kind in outputs.items()}
        tensors = {node.name: value for node, value in (given | results).items()}

        def storage(name: str, size: int) -> Any:
            return as_array(tensors[name].detach().as_strided((size,), (1,)), name)

        program.run(storage, options)
        return results

    def compile(
        self, inputs: dict[Node, Any], chip: Chip, options: Options
    ) -> tuple[GraphProgram, dict[Node, Any]]:
        """Also gives, for each output, the layout of its tensor or else its value."""
        # Sizes may be symbolic in the graph, so a first trace finds those of the outputs.
        outputs = self.trace(inputs, {})[1]
        module = outline(self.trace(inputs, outputs)[0])
        return self.compiler.compile(module, chip, options), outputs

    def trace(
        self, inputs: dict[Node, Any], outputs: dict[Node, Any]
    ) -> tuple[Op, dict[Node, Any]]:
        both = inputs | outputs
        arrays = {node.name: kind for node, kind in both.items() if isinstance(kind, Layout)}
        with tracing("model", arrays, Location("<model>", 0)) as (trace, buffers):
            values = {node: buffers.get(node.name, kind) for node, kind in inputs.items()}
            for node in self.nodes:
                trace.builder.loc = location_of(node)
                args, keywords = map_arg((node.args, node.kwargs), values.__getitem__)
                try:
                    values[node] = _evaluate(node, args, keywords)
                except TileError as error:
                    raise locate(
                        amend(error, before=f"{node.target}: "), trace.builder.loc
                    ) from None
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
        raise CompileError(message_of(error), location_of(next(iter(node.users)))) from None
    return Layout(tuple(value.shape), tuple(value.stride()), dtype)


def _result_kind(value: Any, node: Node) -> Any:
    """An output's axes lie in memory in the order that eager Torch would give them."""
    if not isinstance(value, Array):
        return value
    shape, example = tuple(int(size) for size in value.shape), node.meta["val"]
    known = all(isinstance(stride, int) and stride for stride in example.stride())
    order = sorted(range(len(shape)), key=lambda axis: -example.stride(axis) if known else axis)
    strides = row_major(tuple(shape[axis] for axis in order))
    return Layout(shape, tuple(strides[order.index(a)] for a in range(len(shape))), value.dtype)


def _allocate(kind: Any) -> Any:
    if not isinstance(kind, Layout):
        return kind
    return torch.empty_strided(kind.shape, kind.strides, dtype=getattr(torch, kind.dtype.name))
