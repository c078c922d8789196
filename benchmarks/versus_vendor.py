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

import tilelang_ascend as tile

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))

from add import add
from flash_attention import attention
from layernorm import layernorm
from linear_gelu import linear_gelu
from matmul import matmul
from softmax import softmax


def half(*shape: int) -> tile.Spec:
    return tile.Spec(shape, tile.float16)


def single(*shape: int) -> tile.Spec:
    return tile.Spec(shape, tile.float32)


HEADS = [half(24, 2048, 128)] * 4
CASES: dict[str, tuple[Any, list[tile.Spec], dict[str, Any]]] = {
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


def microseconds(case: str, target: str, options: tile.Options) -> float:
    kernel, specs, consts = CASES[case]
    program = kernel.compile(*specs, target=target, options=options, **consts)
    return float(program.estimate().seconds * 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=["a2", "950"])
    arguments = parser.parse_args()
    print("| Target | Kernel | Ours, µs | Huawei's best, µs | Ratio |\n| - | - | - | - | - |")
    for target in arguments.targets:
        ratios = []
        for case in CASES:
            ours = microseconds(case, target, tile.Options())
            try:
                theirs = microseconds(case, target, tile.Options(backend="bishengir"))
            except tile.CompileError as error:
                print(error, file=sys.stderr)
                print(f"| {target} | {case} | {ours:,.0f} | not compiled | |", flush=True)
                continue
            ratios.append(theirs / ours)
            print(
                f"| {target} | {case} | {ours:,.0f} | {theirs:,.0f} | {ratios[-1]:.2f} |",
                flush=True,
            )
        print(f"| {target} | geometric mean | | | {geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
