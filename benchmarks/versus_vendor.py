"""Estimated device time of each example at production sizes: our compiler against Huawei's.

Both lower the same tiles, and one time model judges both. Huawei's compiler is tried with each
set of flags, and its best result counts. Nothing here runs on a device.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import tilelang_ascend as tile

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))

from add import add
from embedding import embedding
from flash_attention import attention
from histogram import histogram
from layernorm import layernorm
from linear_gelu import linear_gelu
from matmul import matmul
from moe_dispatch import dispatch, route
from softmax import softmax


def half(*shape: int) -> tile.Spec:
    return tile.Spec(shape, tile.float16)


def single(*shape: int) -> tile.Spec:
    return tile.Spec(shape, tile.float32)


def indices(count: int) -> tile.Spec:
    return tile.Spec((count,), tile.int32)


TOKENS = np.arange(8192, dtype=np.int32)
HEADS = [half(24, 2048, 128)] * 4
Cases = dict[str, tuple[Any, list[Any], dict[str, Any]]]
DENSE: Cases = {
    "add, 64M": (add, [half(2**26)] * 3, {"BLOCK": 8192}),
    "softmax, 32768 x 1024": (softmax, [single(32768, 1024)] * 2, {}),
    "layernorm, 32768 x 1024": (
        layernorm,
        [half(32768, 1024), half(1024), half(1024), half(32768, 1024)],
        {},
    ),
    "matmul, 6144³": (matmul, [half(6144, 6144)] * 2 + [single(6144, 6144)], {}),
    "linear_gelu, 4096³": (
        linear_gelu,
        [half(4096, 4096), half(4096, 4096), single(4096), half(4096, 4096)],
        {},
    ),
    "attention, 24 x 2048 x 128": (attention, HEADS, {"BM": 64}),
    "causal attention, the same": (attention, HEADS, {"BM": 64, "CAUSAL": True}),
}
IRREGULAR: Cases = {
    "embedding, 32768 x 1024": (
        embedding,
        [half(50000, 1024), indices(32768), half(32768, 1024)],
        {},
    ),
    "histogram, 1M": (histogram, [single(2**20), indices(256), -4.0, 1 / 32], {}),
    "MoE routing, 32768 x 64": (route, [single(32768, 64), indices(32768)], {}),
    "MoE dispatch, 8192 x 1024": (
        dispatch,
        [np.ones((8192, 1024), "f2"), TOKENS % 8, TOKENS // 8, np.zeros((8, 1024, 1024), "f2")],
        {},
    ),
}
CASES = DENSE | IRREGULAR


def microseconds(case: str, target: str, options: tile.Options) -> float:
    """A kernel that its data steers has arrays for arguments, and is run."""
    kernel, arguments, consts = CASES[case]
    program = kernel.compile(*arguments, target=target, options=options, **consts)
    launch = program if isinstance(arguments[0], np.ndarray) else program.estimate
    return float(launch(*arguments).seconds * 1e6)


def compare(case: str, target: str) -> tuple[str, float | None]:
    ours = microseconds(case, target, tile.Options())
    try:
        theirs = microseconds(case, target, tile.Options(backend="bishengir"))
    except tile.CompileError as error:
        print(error, file=sys.stderr)
        return f"{ours:,.0f} | not compiled |", None
    return f"{ours:,.0f} | {theirs:,.0f} | {theirs / ours:.2f}", theirs / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=["a2", "950"])
    targets = parser.parse_args().targets
    print("| Kernel |", *(f"{t}: ours, µs | Huawei's, µs | Ratio |" for t in targets))
    print("| - " * (1 + 3 * len(targets)) + "|")
    ratios: dict[str, list[float | None]] = {}
    for title, cases in (("dense kernels", DENSE), ("all", IRREGULAR)):
        for case in cases:
            cells, ratios[case] = map(list, zip(*(compare(case, target) for target in targets)))
            print(f"| {case} | {' | '.join(cells)} |", flush=True)
        means = (geometric_mean(filter(None, column)) for column in zip(*ratios.values()))
        print(f"| **Geometric mean, {title}** |", *(f"| | **{mean:.2f}** |" for mean in means))


if __name__ == "__main__":
    main()
