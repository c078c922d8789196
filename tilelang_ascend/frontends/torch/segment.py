"""A stretch of ATen ops: traced as one whole-tensor function, and run kernel by kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from ...errors import CompileError, Location, TileError, amend, in_stage, locate, message_of
from ...ir.core import Op
from ...ir.index import Expr, Index, OpenSize, evaluate
from ...ir.numerics import DType
from ...ir.parameters import Layout
from ...ir.sizes import sizes_in
from ...ir.types import row_major
from ...options import Options, compile_switches
from ...runtime.arguments import as_array, element_type
from ...runtime.graph import GraphCompiler, GraphProgram
from ...runtime.open_sizes import Opening, with_open_sizes
from ...target.chips import Chip
from ...tracer.outline import outline
from ...tracer.trace import tracing
from ...tracer.values import Array, Int, Tile, builder, integer
from .aten import translate
from .nodes import is_on_numbers, location_of, name_of
from .sizes import form_of

Forms = Mapping[str, Index]


class Segment:
    def __init__(self, nodes: list[Node], compiler: GraphCompiler) -> None:
        self.compiler = compiler
        self.nodes, inside = nodes, set(nodes)
        sources = (source for node in nodes for source in node.all_input_nodes)
        self.inputs = [node for node in dict.fromkeys(sources) if node not in inside]
        self.outputs = [node for node in nodes if not inside.issuperset(node.users)]
        # Torch has put off every write to an input until the end of the graph.
        self.writes = [(n.all_input_nodes[0], n) for n in nodes if name_of(n) == "copy_"]

    def run(
        self,
        values: Mapping[Node, Any],
        sizes: Mapping[OpenSize, int],
        chip: Chip,
        options: Options,
    ) -> dict[Node, Any]:
        given = {node: _on_device(values[node]) for node in self.inputs}
        numbers = {size.name: value for size, value in sizes.items()}
        actual = {node: _kind(value, node) for node, value in given.items()}
        # Where the graph says what an input is, the key need not.
        symbolic = {
            node
            for node, kind in actual.items()
            if sizes and _declared(node, kind, numbers) == kind
        }
        shapes = [
            getattr(kind, "dtype", None) if n in symbolic else kind for n, kind in actual.items()
        ]
        switches = compile_switches(options)

        def compiled(opening: Opening) -> Any:
            def make() -> Any:
                opened = {n: _declared(n, actual[n], opening.forms) for n in symbolic}
                with in_stage("the front end"):
                    return self.compile(actual | opened, opening.forms, chip, switches)

            return self.compiler.cached(opening.key, make)

        key = (self.nodes[0], chip.name, switches, repr(shapes))
        made = with_open_sizes(self.compiler, key, sizes, compiled)
        results = self.launch(made, given, numbers, options)
        for target, _ in self.writes:
            if given[target] is not values[target]:  # a number, which `_on_device` converted
                values[target].detach().copy_(given[target])
        return results

    def launch(
        self, compiled: Any, given: dict[Node, Any], sizes: Mapping[str, int], options: Options
    ) -> dict[Node, Any]:
        program, outputs = compiled
        results = {node: _allocate(node, kind, sizes) for node, kind in outputs.items()}
        tensors = {node.name: value for node, value in (given | results).items()}

        def storage(name: str, size: int) -> Any:
            return as_array(tensors[name].detach().as_strided((size,), (1,)), name)

        program.run(storage, options, sizes)
        return results

    def compile(
        self, inputs: dict[Node, Any], forms: Forms, chip: Chip, options: Options
    ) -> tuple[GraphProgram, dict[Node, Any]]:
        """Also gives, for each output, the layout of its tensor or else its value."""
        # The outputs are arguments of the function, so a first trace finds their sizes.
        outputs = self.trace(inputs, {}, forms)[1]
        module = outline(self.trace(inputs, outputs, forms)[0])
        return self.compiler.compile(module, chip, options), outputs

    def trace(
        self, inputs: dict[Node, Any], outputs: dict[Node, Any], forms: Forms
    ) -> tuple[Op, dict[Node, Any]]:
        both = inputs | outputs
        arrays = {node.name: kind for node, kind in both.items() if isinstance(kind, Layout)}
        sizes = sizes_in(forms.values())
        with tracing("model", arrays, Location("<model>", 0), sizes) as (trace, buffers):
            values: dict[Node, Any] = {
                node: Int(kind) if isinstance(kind, Expr) else buffers.get(node.name, kind)
                for node, kind in inputs.items()
            }
            for node in self.nodes:
                trace.builder.loc = location_of(node)
                args, keywords = map_arg((node.args, node.kwargs), values.__getitem__)
                try:
                    values[node] = _evaluate(node, args, keywords, forms)
                except TileError as error:
                    raise locate(
                        amend(error, before=f"{node.target}: "), trace.builder.loc
                    ) from None
            for node in (node for node in outputs if node.name in buffers):
                trace.builder.loc = location_of(node)
                buffers[node.name][...] = values[node]
            for target, node in self.writes:
                trace.builder.loc = location_of(node)
                values[target][...] = values[node]
        return trace.function, {node: _result_kind(values[node], node) for node in self.outputs}


def _evaluate(node: Node, args: Any, keywords: Any, forms: Forms) -> Any:
    example = node.meta.get("val")
    if not is_on_numbers(node):
        return _as_inferred(translate(name_of(node), args, keywords, example), example, forms)
    if (form := form_of(example, forms)) is not None and any(isinstance(x, Int) for x in args):
        return integer(form)
    assert callable(node.target)
    return node.target(*(int(x) if isinstance(x, Int) else x for x in args), **keywords)


def _as_inferred(value: Any, example: Any, forms: Forms) -> Any:
    """Torch's guards may know `min(n, 1024)` to be `n`. Later ops need it written their way."""
    if isinstance(value, list):
        return [_as_inferred(*pair, forms) for pair in zip(value, example)]
    if not isinstance(value, Tile) or not value.value.is_tensor or not sizes_in(value.dims):
        return value
    inferred = [form_of(size, forms) for size in example.shape]
    shape = tuple(own if size is None else size for size, own in zip(inferred, value.dims))
    if shape == value.dims:
        return value
    return Tile(builder().slice(value.value, [0] * len(shape), shape), value.dtype)


def _declared(node: Node, kind: Any, forms: Forms) -> Any:
    """The `kind` of an input, as the graph states it over the `forms` of its symbols."""
    example = node.meta.get("val")
    if not isinstance(kind, Layout):
        return form_of(example, forms)
    if not isinstance(example, torch.Tensor):
        return None
    shape = tuple(form_of(size, forms) for size in example.shape)
    return _layout(shape, [form_of(step, forms) for step in example.stride()], kind.dtype)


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
    return _layout(tuple(value.shape), value.stride(), dtype)


def _layout(shape: tuple[Any, ...], strides: Sequence[Any], dtype: DType) -> Layout:
    """The step along an axis of one element means nothing, and Torch's accounts of it differ."""
    plain = row_major(shape)
    return Layout(shape, tuple(p if n == 1 else s for n, s, p in zip(shape, strides, plain)), dtype)


def _result_kind(value: Any, node: Node) -> Any:
    """An output's axes lie in memory in the order that eager Torch would give them."""
    if not isinstance(value, Array):
        return value.index if isinstance(value, Int) else value
    shape = value.dims
    steps = [x if isinstance(x, int) else x.node.hint for x in node.meta["val"].stride()]
    order = sorted(range(len(shape)), key=lambda axis: -steps[axis] if all(steps) else axis)
    strides = row_major(tuple(shape[axis] for axis in order))
    return Layout(shape, tuple(strides[order.index(a)] for a in range(len(shape))), value.dtype)


def _allocate(node: Node, kind: Any, sizes: Mapping[str, int]) -> Any:
    if not isinstance(kind, Layout):
        return evaluate(kind, sizes) if isinstance(kind, Expr) else kind
    kind = kind.at(sizes)
    dtype, device = getattr(torch, kind.dtype.name), node.meta["val"].device
    return torch.empty_strided(kind.shape, kind.strides, dtype=dtype, device=device)
