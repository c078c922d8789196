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
from tilelang_ascend.runtime.vendor_backend import flag_sets, lower_by_vendor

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


def vendor_seconds(ours: tile.Program) -> list[float]:
    """The estimate for each set of flags that compiles, in the order that the backend tries."""
    found, chip, options = [], ours._chip, ours._options
    for flags in flag_sets(options):
        try:
            hivm = lower_by_vendor(ours._stages["tiled"](), chip, [flags])
        except tile.CompileError as error:
            print(f"{ours._name}, {flags[5:]}: {str(error).splitlines()[:2]}", file=sys.stderr)
            continue
        found.append(tile.Program(ours._name, hivm, chip, options).estimate().seconds)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=["a2", "950"])
    parser.add_argument(
        "--verbose", action="store_true", help="show the time for each set of flags"
    )
    arguments = parser.parse_args()
    print("| Target | Kernel | Ours, µs | Huawei's best, µs | Ratio |\n| - | - | - | - | - |")
    for target in arguments.targets:
        ratios = []
        for name, (kernel, specs, consts) in CASES.items():
            program = kernel.compile(*specs, target=target, **consts)
            ours, theirs = program.estimate().seconds, vendor_seconds(program)
            if arguments.verbose:
                print([round(seconds * 1e6) for seconds in theirs], file=sys.stderr)
            ratios += [min(theirs) / ours] if theirs else []
            rival = f"{min(theirs) * 1e6:,.0f} | {ratios[-1]:.2f}" if theirs else "refused | "
            print(f"| {target} | {name} | {ours * 1e6:,.0f} | {rival} |", flush=True)
        print(f"| {target} | geometric mean | | | {geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
