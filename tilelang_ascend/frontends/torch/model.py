"""Runs a graph of ATen ops: stretches of them as our kernels, and custom ops in between."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from ...errors import CheckError, CompileError, TileError, entry_point
from ...options import Options
from ...runtime.graph import GraphCompiler
from ...runtime.session import default_target, overriding, record
from ...target.chips import chip_named
from .aten import TABLE
from .nodes import is_on_numbers, location_of, name_of
from .sampling import draw_seed, seed_random_ops
from .scatter import SCATTER_ROWS, Scatter, copy_shared_tables
from .segment import Segment
from .sizes import shown_by

_TORCH_OWN = ("aten", "prims")
_ASSERT = torch.ops.aten._assert_async.msg
_ALONE = (SCATTER_ROWS, draw_seed, _ASSERT)


def _custom_op(node: Node) -> Any:
    """The user's op that `node` calls, if any. Torch wraps those that write their arguments."""
    wrapped = name_of(node).startswith("auto_functionalized")
    op = node.args[0] if wrapped else node.target
    return op if isinstance(op, torch._ops.OpOverload) and op.namespace not in _TORCH_OWN else None


def _stretches(nodes: list[Node]) -> list[list[Node] | Node]:
    """Lists of ops for the auto-scheduler, and between them the ops that run alone."""
    stretches: list[list[Node] | Node] = []
    place: dict[Node, list[Node] | Node] = {}
    for node in (node for node in nodes if node.op == "call_function"):
        source = place.get(node.args[0]) if node.target is operator.getitem else None  # type: ignore[arg-type]
        if node.target in _ALONE or _custom_op(node) or isinstance(source, Node):
            stretches.append(place.setdefault(node, node))
            continue
        if source is None and not (stretches and isinstance(stretches[-1], list)):
            stretches.append([])
        stretch = place[node] = source or stretches[-1]
        assert isinstance(stretch, list)
        stretch.append(node)
    return stretches


def _step(stretch: list[Node] | Node, compiler: GraphCompiler) -> Segment | Node:
    if isinstance(stretch, list):
        return Segment(stretch, compiler)
    return Scatter([stretch], compiler) if stretch.target is SCATTER_ROWS else stretch


class CompiledGraph:
    """Compiles when it is called, once: the sizes that Torch has made symbolic stay open."""

    def __init__(self, module: GraphModule, options: Mapping[str, Any]) -> None:
        self.module, self.options = module, dict(options)
        self._boxed_call = True  # arguments come as one list; Torch's wrappers copy `vars(self)`
        module.graph.eliminate_dead_code()
        copy_shared_tables(module.graph)
        seed_random_ops(module.graph)
        self.nodes: list[Node] = list(module.graph.nodes)
        self.sizes = shown_by([node for node in self.nodes if node.op == "placeholder"])
        compiler, stretches = GraphCompiler(), _stretches(self.nodes)
        self.steps = [_step(stretch, compiler) for stretch in stretches]
        self.missing = [
            node
            for stretch in stretches
            if isinstance(stretch, list)
            for node in stretch
            if name_of(node) not in TABLE and not is_on_numbers(node)
        ]

    def settings(self) -> tuple[str, Options]:
        known = ["target", *(field.name for field in fields(Options))]
        if unknown := [name for name in self.options if name not in known]:
            raise TileError(f"there is no option {unknown[0]!r}; use {', '.join(known)}")
        own = {name: value for name, value in self.options.items() if name != "target"}
        return self.options.get("target") or default_target(), Options(**own)

    @entry_point
    def __call__(self, arguments: list[Any]) -> Any:
        if self.missing:
            names = ", ".join(dict.fromkeys(str(node.target) for node in self.missing))
            raise CompileError(
                f"the tilelang_ascend backend has no {names}. Write it as a @tile.kernel and "
                "register that with torch.library.custom_op, or keep it out of torch.compile.",
                location_of(self.missing[0]),
            )
        target, options = self.settings()
        values = dict(zip((node for node in self.nodes if node.op == "placeholder"), arguments))
        for node in (node for node in self.nodes if node.op == "get_attr"):
            values[node] = operator.attrgetter(str(node.target))(self.module)
        sizes = {size: read(values) for size, read in self.sizes.items()}
        for step in self.steps:
            if isinstance(step, Segment):
                values |= step.run(values, sizes, chip_named(target), options)
            else:
                values[step] = _call(step, values, target)
        return map_arg(self.nodes[-1].args[0], values.__getitem__)


def _call(node: Node, values: dict[Node, Any], target: str) -> Any:
    args, keywords = map_arg((node.args, node.kwargs), values.__getitem__)
    if node.target is _ASSERT:  # kernels have computed the condition
        if not values[node.all_input_nodes[0]].item():
            raise CheckError(f"assertion failed: {args[1]}", location_of(node))
        return None
    assert callable(node.target)
    with overriding(target=target), record() as reports:
        result = node.target(*args, **keywords)
    if (op := _custom_op(node)) and not reports:
        raise CompileError(
            f"the custom op {op} launched no kernel, so it ran on the host and not on the emulator",
            location_of(node),
        )
    return result
