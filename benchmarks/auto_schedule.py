"""Estimated time of auto-scheduled kernels over that of the best hand tiling of the examples.

Run `python benchmarks/auto_schedule.py [TARGET ...]`. Times come from the time model, not a device.
"""

import itertools
import sys
from pathlib import Path

import tilelang_ascend as tile

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
import add
import layernorm
import linear_gelu
import matmul
import softmax

f16, f32 = tile.float16, tile.float32


@tile.kernel
def whole_add(X, Y, Out):
    Out[...] = X + Y


@tile.kernel
def whole_softmax(X, Out):
    x = X.astype(f32)
    e = tile.exp(x - tile.max(x, axis=1, keepdims=True))
    Out[...] = e / tile.sum(e, axis=1, keepdims=True)


@tile.kernel
def whole_layernorm(X, Gain, Bias, Out):
    x = X.astype(f32)
    x = x - tile.mean(x, axis=1, keepdims=True)
    x = x * tile.rsqrt(tile.mean(x * x, axis=1, keepdims=True) + 1e-5)
    Out[...] = x * Gain.astype(f32) + Bias.astype(f32)


@tile.kernel
def whole_matmul(A, B, C):
    C[...] = A @ B


@tile.kernel
def whole_linear_gelu(X, W, Bias, Out):
    Out[...] = linear_gelu.gelu(X @ W + Bias)


ROWS = {"ROWS": [1, 2, 4, 8, 16, 32, 64, 128, 256]}
CUBE = {"BM": [32, 64, 128, 256], "BN": [64, 128, 256], "BK": [128, 256, 512]}


def cases():
    for n in (100_000, 16_000_000):
        yield whole_add, add.add, {"BLOCK": [1024, 2048, 4096, 8192, 16384]}, [(n,)] * 3, f32
    for shape, dtype in [
        ((256, 1024), f32),
        ((4096, 1024), f32),
        ((65536, 64), f16),
        ((1000, 8192), f16),
    ]:
        yield whole_softmax, softmax.softmax, ROWS, [shape] * 2, dtype
        yield (
            whole_layernorm,
            layernorm.layernorm,
            ROWS,
            [shape, shape[1:], shape[1:], shape],
            dtype,
        )
    for m, k, n in [(4096, 4096, 4096), (1024, 1024, 1024), (300, 768, 3072), (16, 4096, 4096)]:
        yield whole_matmul, matmul.matmul, CUBE, [(m, k), (k, n), (m, n)], f16
        yield whole_linear_gelu, linear_gelu.linear_gelu, CUBE, [(m, k), (k, n), (n,), (m, n)], f16


def best_by_hand(kernel, space, specs, target):
    trials = []
    for values in itertools.product(*space.values()):
        try:
            program = kernel.compile(*specs, target=target, **dict(zip(space, values)))
        except tile.CapacityError:
            continue
        trials.append((program.estimate().seconds, values))
    return min(trials)


def main():
    print(
        f"{'target':<7}{'kernel':<13}{'input':<22}{'auto, us':>10}{'by hand, us':>13}{'ratio':>7}"
    )
    for target in sys.argv[1:] or ["a2", "950"]:
        for whole, tiled, space, shapes, dtype in cases():
            specs = [tile.Spec(shape, dtype) for shape in shapes]
            auto = whole.compile(*specs, target=target).estimate().seconds
            hand, tiles = best_by_hand(tiled, space, specs, target)
            given = f"{'x'.join(map(str, shapes[0]))} {dtype}"
            times = f"{auto * 1e6:>10.1f}{hand * 1e6:>13.1f}{auto / hand:>7.2f}"
            print(f"{target:<7}{tiled.__name__:<13}{given:<22}{times}  {tiles}", flush=True)


if __name__ == "__main__":
    main()
