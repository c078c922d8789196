"""Runs one workload on Triton's interpreter. `emulator_speed.py` starts it in Triton's environment.

Usage: triton_peer.py WORKLOAD ARGUMENTS.npz RESULT.npz
"""

from __future__ import annotations

import os
import sys
import time
from typing import Any

os.environ["TRITON_INTERPRET"] = "1"  # read when a kernel is decorated

import numpy as np
import torch
import triton
import triton.language as tl

REPEATS = 2


@triton.jit
def add(X: Any, Y: Any, Out: Any, count: Any, BLOCK: tl.constexpr) -> None:
    i = BLOCK * tl.program_id(0) + tl.arange(0, BLOCK)
    inside = i < count
    tl.store(Out + i, tl.load(X + i, mask=inside) + tl.load(Y + i, mask=inside), mask=inside)


@triton.jit
def softmax_of_row(X: Any, Out: Any, WIDTH: tl.constexpr) -> None:
    i = WIDTH * tl.program_id(0) + tl.arange(0, WIDTH)
    x = tl.load(X + i)
    weights = tl.exp(x - tl.max(x, axis=0))
    tl.store(Out + i, weights / tl.sum(weights, axis=0))


@triton.jit
def softmax(X: Any, Out: Any, ROWS: tl.constexpr, WIDTH: tl.constexpr) -> None:
    i = ROWS * WIDTH * tl.program_id(0) + tl.arange(0, ROWS * WIDTH).reshape(ROWS, WIDTH)
    x = tl.load(X + i)
    weights = tl.exp(x - tl.max(x, axis=1, keep_dims=True))
    tl.store(Out + i, weights / tl.sum(weights, axis=1, keep_dims=True))


@triton.jit
def layernorm(
    X: Any, Gain: Any, Bias: Any, Out: Any, ROWS: tl.constexpr, WIDTH: tl.constexpr
) -> None:
    i = ROWS * WIDTH * tl.program_id(0) + tl.arange(0, ROWS * WIDTH).reshape(ROWS, WIDTH)
    j = tl.arange(0, WIDTH)[None, :]
    x = tl.load(X + i).to(tl.float32)
    x -= tl.sum(x, axis=1, keep_dims=True) / WIDTH
    x *= tl.rsqrt(tl.sum(x * x, axis=1, keep_dims=True) / WIDTH + 1e-5)
    tl.store(Out + i, x * tl.load(Gain + j).to(tl.float32) + tl.load(Bias + j).to(tl.float32))


@triton.jit
def matmul(A: Any, B: Any, C: Any, SIDE: tl.constexpr, BMN: tl.constexpr, BK: tl.constexpr) -> None:
    m = SIDE * (BMN * tl.program_id(0) + tl.arange(0, BMN))[:, None]
    n = (BMN * tl.program_id(1) + tl.arange(0, BMN))[None, :]
    left, right = A + m + tl.arange(0, BK)[None, :], B + SIDE * tl.arange(0, BK)[:, None] + n
    total = tl.zeros((BMN, BMN), tl.float32)
    for k in range(0, SIDE, BK):
        total = tl.dot(tl.load(left + k), tl.load(right + SIDE * k), total)
    tl.store(C + m + n, total)


@triton.jit
def attention(
    Q: Any, K: Any, V: Any, Out: Any, S: tl.constexpr, D: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    first = S * D * tl.program_id(0) + tl.arange(0, BLOCK * D).reshape(BLOCK, D)
    own, keys, values = first + BLOCK * D * tl.program_id(1), K + first, V + first
    q = tl.load(Q + own)
    peak = tl.full((BLOCK, 1), -float("inf"), tl.float32)
    total, acc = tl.zeros((BLOCK, 1), tl.float32), tl.zeros((BLOCK, D), tl.float32)
    for n in range(0, S * D, BLOCK * D):
        scores = tl.dot(q, tl.load(keys + n).T) * D**-0.5
        new_peak = tl.maximum(peak, tl.max(scores, axis=1, keep_dims=True))
        weights, decay = tl.exp(scores - new_peak), tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, axis=1, keep_dims=True)
        acc = tl.dot(weights.to(tl.float16), tl.load(values + n), acc * decay)
        peak = new_peak
    tl.store(Out + own, acc / total)


LAUNCHES = {
    "add": lambda x, *rest: add[(len(x) // 1024,)](x, *rest, len(x), 1024),
    "softmax, 1 row": lambda x, out: softmax_of_row[(len(x),)](x, out, x.shape[1]),
    "softmax, 8 rows": lambda x, out: softmax[(len(x) // 8,)](x, out, 8, x.shape[1]),
    "layernorm": lambda x, *rest: layernorm[(len(x) // 8,)](x, *rest, 8, x.shape[1]),
    "matmul": lambda a, *rest: matmul[(len(a) // 128,) * 2](a, *rest, len(a), 128, 64),
    "attention": lambda q, *rest: attention[len(q), q.shape[1] // 64](q, *rest, *q.shape[1:], 64),
}


def main(name: str, arguments: str, result: str) -> None:
    arrays, times = list(np.load(arguments).values()), []
    for _ in range(REPEATS):
        start = time.process_time()
        LAUNCHES[name](*map(torch.from_numpy, arrays))
        times.append(time.process_time() - start)
    np.savez(result, output=arrays[-1], seconds=min(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
