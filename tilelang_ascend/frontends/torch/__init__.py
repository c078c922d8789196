"""The `torch.compile` backend "tilelang_ascend", which an entry point registers.

Torch reduces a model to core ATen ops. `aten` gives their meaning in the tile language, and
`segment` auto-schedules each stretch of them between custom ops and runs its kernels.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule

from ...errors import CompileError
from .attention import FUSED_ATTENTION, keep_attention_whole
from .model import CompiledGraph


def backend(
    graph: GraphModule, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """`options` may hold "target", and any field of `tile.Options`."""

    def forward(module: GraphModule, _: Any) -> CompiledGraph:
        return CompiledGraph(module, options or {})

    keep_attention_whole(graph)
    decompositions = dict(core_aten_decompositions().items())
    del decompositions[FUSED_ATTENTION]
    compiler = aot_autograd(
        fw_compiler=forward,
        bw_compiler=lambda *_: _refuse_backward,
        decompositions=decompositions,
    )
    return compiler(graph, example_inputs)


def _refuse_backward(arguments: list[Any]) -> NoReturn:
    raise CompileError("the tilelang_ascend backend runs forward passes only")


_refuse_backward._boxed_call = True  # type: ignore[attr-defined]
