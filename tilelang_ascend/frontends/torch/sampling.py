"""ATen's sorts and random numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph

from ...ir.numerics import DType
from ...lang import dtypes
from ...tracer import functions
from ...tracer.library import order
from ...tracer.library.random import random
from .table import TABLE, aten


@aten("sort")
def _sort(x: Any, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Any:
    if not x.ndim:
        return x, functions.full((), 0, dtypes.int32)
    return order.sort_with_positions(x, dim % x.ndim, descending)


@aten("topk")
def _topk(x: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    if not x.ndim:
        return _sort(x)
    if largest:
        return order.topk(x, int(k), dim)
    return [TABLE["slice"](part, dim, 0, k) for part in _sort(x, dim)]


def draw_seed() -> torch.Tensor:
    """From Torch's generator, so that `torch.manual_seed` settles it."""
    return torch.randint(2**62, (1,))


def seed_random_ops(graph: Graph) -> None:
    """Give each `rand` a seed that is drawn anew at the start of each call."""
    first = next(node for node in graph.nodes if node.op != "placeholder")
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.rand.default):
        with graph.inserting_before(first):
            node.update_kwarg("seed", graph.call_function(draw_seed))


@aten("rand")
def _rand(size: Sequence[int], *, seed: Any, result: DType) -> Any:
    offsets = functions.arange(math.prod(size), None).reshape(tuple(size))
    uniform: Any = random(seed[0], offsets)
    if result == dtypes.float32:
        return uniform
    steps = 2 / torch.finfo(getattr(torch, result.name)).eps  # rounding to nearest could give 1
    return TABLE["floor"](uniform * steps) / steps
