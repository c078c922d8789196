"""What the emulator is timed on: each computation as a kernel and as whole-array NumPy."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilelang_ascend as tile

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))

from add import add
from flash_attention import attention
from layernorm import layernorm
from matmul import matmul
from softmax import softmax

Array = NDArray[Any]


@dataclass(frozen=True)
class Workload:
    """`inputs` makes the arguments, without the output, from a random generator."""

    kernel: Any
    inputs: Callable[[np.random.Generator], list[Array]]
    numpy: Callable[..., Array]
    tolerance: float
    consts: dict[str, Any] = field(default_factory=dict)


def normal(dtype: Any, *shapes: tuple[int, ...]) -> Callable[[np.random.Generator], list[Array]]:
    return lambda rng: [rng.standard_normal(shape, np.float32).astype(dtype) for shape in shapes]


def whole_softmax(x: Array) -> Array:
    weights = np.subtract(x, x.max(-1, keepdims=True))
    np.exp(weights, out=weights)
    return np.divide(weights, weights.sum(-1, keepdims=True), out=weights)


def whole_layernorm(x: Array, gain: Array, bias: Array) -> Array:
    wide = x.astype(np.float32)
    wide -= wide.mean(1, keepdims=True)
    wide *= (np.square(wide).mean(1, keepdims=True) + 1e-5) ** -0.5
    wide *= gain.astype(np.float32)
    wide += bias.astype(np.float32)
    return wide.astype(x.dtype)


def whole_product(a: Array, b: Array) -> Array:
    return np.matmul(a.astype(np.float32, copy=False), b.astype(np.float32, copy=False))


def whole_attention(q: Array, k: Array, v: Array) -> Array:
    scores = whole_product(q, k.transpose(0, 2, 1))
    scores /= np.float32(np.sqrt(q.shape[2]))
    return whole_product(whole_softmax(scores), v).astype(q.dtype)


@tile.kernel
def prefix_sums(X, Lengths, Out, COLUMNS: tile.Const = 256):  # type: ignore[no-untyped-def]
    """Sums the first `Lengths[row]` entries of each row: the data sets each trip count."""
    for row in tile.grid(X.shape[0]):
        total = tile.zeros((1,), tile.float32)
        for n in tile.steps(Lengths[row], COLUMNS):
            total += tile.sum(X[row, n], axis=0, keepdims=True)
        Out[row : row + 1] = total


def whole_prefix_sums(x: Array, lengths: Array) -> Array:
    return np.asarray((x * (np.arange(x.shape[1]) < lengths[:, None])).sum(1))


@tile.kernel
def scale_rows(X, Scales, Out, ROWS: tile.Const = 16):  # type: ignore[no-untyped-def]
    """A scalar loop over the rows of a block, with a scalar read for each."""
    for m in tile.grid(X.shape[0], ROWS):
        for row in range(m.start, m.stop):
            Out[row, :] = X[row, :] * Scales[row]


def _with_lengths(unit: int) -> Callable[[np.random.Generator], list[Array]]:
    return lambda rng: [
        rng.standard_normal((2048, 2048), np.float32),
        unit * rng.integers(0, 2048 // unit + 1, 2048, np.int32),
    ]


_LOGITS = normal(np.float32, (4096, 1024))
PEERS = {
    "add": Workload(add, normal(np.float32, (2**22,), (2**22,)), np.add, 0, {"BLOCK": 1024}),
    "softmax, 1 row": Workload(softmax, _LOGITS, whole_softmax, 1e-6, {"ROWS": 1}),
    "softmax, 8 rows": Workload(softmax, _LOGITS, whole_softmax, 1e-6, {"ROWS": 8}),
    "layernorm": Workload(
        layernorm, normal(np.float16, (4096, 1024), (1024,), (1024,)), whole_layernorm, 2e-2
    ),
    "matmul": Workload(
        matmul,
        normal(np.float16, (1024, 1024), (1024, 1024)),
        whole_product,
        1e-3,
        {"BM": 128, "BN": 128, "BK": 64},
    ),
    "attention": Workload(
        attention,
        normal(np.float16, *[(8, 1024, 64)] * 3),
        whole_attention,
        1e-3,
        {"BM": 64, "BN": 64},
    ),
}
IRREGULAR = {
    "matmul with tails": Workload(
        matmul,
        normal(np.float16, (1000, 1001), (1001, 999)),
        whole_product,
        1e-3,
        PEERS["matmul"].consts,
    ),
    "trip counts from data": Workload(prefix_sums, _with_lengths(256), whole_prefix_sums, 1e-3),
    "the same, each row with its own tail": Workload(
        prefix_sums, _with_lengths(1), whole_prefix_sums, 1e-3
    ),
    "scalar loop over rows": Workload(
        scale_rows, normal(np.float32, (4096, 1024), (4096,)), lambda x, s: x * s[:, None], 0
    ),
}
