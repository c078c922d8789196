"""The `torch.compile` backend "tilelang_ascend", which an entry point registers.

Torch reduces a model, and its backward pass, to core ATen ops. `aten` gives their meaning in the
tile language, and `segment` auto-schedules each stretch of them between scatters and custom ops
and runs its kernels.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule

from .attention import keep_attention_whole
from .decompositions import decompositions
from .model import CompiledGraph


def backend(
    graph: GraphModule, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """`options` may hold "target", and any field of `tile.Options`."""

    def compiler(module: GraphModule, _: Any) -> CompiledGraph:
        return CompiledGraph(module, options or {})

    keep_attention_whole(graph)
    return aot_autograd(
        fw_compiler=compiler,
        bw_compiler=compiler,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,  # or Torch would write them back itself
    )(graph, example_inputs)
