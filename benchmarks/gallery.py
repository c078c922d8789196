"""The gallery at production sizes: estimated times, shares of the roofline, and routes.

python benchmarks/gallery.py            # the table of docs/results/gallery.md
python benchmarks/gallery.py --tune     # the best tiles on each chip, for the examples' defaults
"""

from __future__ import annotations

import argparse
import math
import runpy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import tilelang_ascend as tile
from tilelang_ascend.backends.routes import ROUTES
from tilelang_ascend.ir.numerics import bits_of
from tilelang_ascend.target.chips import chip_named
from tilelang_ascend.target.costs import costs_of

EXAMPLES = Path(__file__).parents[1] / "examples"
TARGETS = ("a2", "a3", "950")


@dataclass(frozen=True)
class Job:
    """`steering` has real arrays by position. `moved` is for a kernel that touches only some of
    its arrays' bytes, or some twice; `multiplies` are the Cube's, on operands of `bits`."""

    what: str
    sizes: dict[str, int]
    space: dict[str, list[int]] = field(default_factory=dict)
    steering: dict[int, Any] = field(default_factory=dict)
    multiplies: float = 0
    bits: int = 16
    moved: float | None = None


def _lengths(count: int, length: int) -> Any:
    return np.full(count, length, np.int32)


def _starts(count: int, length: int) -> Any:
    return np.arange(count + 1, dtype=np.int32) * length


_SIDES = {"BM": [128, 256], "BN": [128, 256]}
_PRODUCT = {"m": 4096, "n": 8192, "k": 8192}
_PRODUCT_SIZE = math.prod(_PRODUCT.values())
JOBS = {
    "attention/paged_decode": Job(
        "64 sequences of 4,096; 64 heads on 8",
        {"batch": 64, "pages": 2048, "longest": 32},
        steering={4: _lengths(64, 4096)},
        multiplies=2 * 64 * 64 * 4096 * 128,
    ),
    "attention/varlen_prefill": Job(
        "3 sequences of 2,048; 32 heads",
        {"tokens": 6144, "starts": 4},
        {"BN": [128, 256]},
        {3: _starts(3, 2048)},
        3 * 32 * 2048**2 * 128,
    ),
    "attention/mla_decode": Job(
        "48 sequences of 4,096; 128 heads",
        {"batch": 48, "longest": 4096},
        {"HEADS": [32, 64], "BN": [128, 256]},
        {4: _lengths(48, 4096)},
        48 * 128 * 4096 * (576 + 512),
    ),
    "attention/attention_backward": Job(
        "16 heads of 4,096 x 128",
        {"heads": 16, "length": 4096},
        {"BM": [64, 128], "BN": [64, 96, 128]},
        multiplies=5 * 16 * 4096**2 * 128,
    ),
    "attention/linear_attention": Job(
        "96 heads of 8,192 x 128",
        {"heads": 96, "length": 8192},
        {"CHUNK": [64, 128]},
        multiplies=96 * 8192 * 2 * 128**2,
    ),
    "products/w8a8": Job(
        "4,096 x 8,192 x 8,192", _PRODUCT, _SIDES | {"BK": [256, 512]}, {}, _PRODUCT_SIZE, 8
    ),
    "products/w4a16": Job("128 x 8,192 x 8,192", {"m": 128}, {"BN": [128, 176, 256]}, {}, 2**33),
    "products/mxfp8": Job(
        "4,096 x 8,192 x 8,192", _PRODUCT, _SIDES | {"BK": [256, 512]}, {}, _PRODUCT_SIZE, 8
    ),
    "products/mxfp4": Job(
        "4,096 x 8,192 x 8,192", _PRODUCT, _SIDES | {"BK": [512, 1024]}, {}, _PRODUCT_SIZE, 4
    ),
    "products/grouped_matmul": Job(
        "32 experts of 512 x 7,168 x 4,096",
        {"tokens": 16384},
        _SIDES | {"BK": [128, 256]},
        {2: _starts(32, 512)},
        16384 * 7168 * 4096,
    ),
    "fused/add_rms_norm_quantise": Job(
        "16,384 x 7,168", {"tokens": 16384}, {"ROWS": [1, 2]}, moved=16384 * 7168 * 7
    ),
    "fused/rope_cache": Job(
        "16,384 tokens; 64 heads on 8",
        {"tokens": 16384, "positions": 16384, "slots": 65536},
        moved=16384 * (2 * 80 * 128 * 2 + 512),
    ),
    "fused/cross_entropy": Job(
        "4,096 x 128,256", {"tokens": 4096, "vocabulary": 128256}, {"COLUMNS": [4096, 8192, 16384]}
    ),
    "sampling/top_k_routing": Job("16,384 tokens; 8 of 256", {"tokens": 16384}, {"ROWS": [16, 32]}),
    "sampling/top_p": Job(
        "256 x 128,256", {"batch": 256, "vocabulary": 128256}, {"COLUMNS": [1024, 2048, 3584]}
    ),
    "sampling/dropout": Job("2²⁶ elements", {"count": 2**26}, {"BLOCK": [1024, 2048, 3072]}),
}


def load(name: str) -> tuple[tile.Kernel, dict[str, Any]]:
    names = runpy.run_path(str(EXAMPLES / f"{name}.py"))
    return names[Path(name).name], names


def production_arguments(name: str, names: dict[str, Any]) -> list[Any]:
    specs = names["specs"](**JOBS[name].sizes)
    return [JOBS[name].steering.get(at, spec) for at, spec in enumerate(specs)]


def roofline_seconds(job: Job, arguments: list[Any], target: str) -> float:
    """The longer of moving each byte once at the rate of HBM, and of the Cube at its peak."""
    chip, arrays = chip_named(target), [x for x in arguments if hasattr(x, "shape")]
    costs = costs_of(chip)
    moved = job.moved or sum(math.prod(x.shape) * bits_of(np.dtype(x.dtype)) / 8 for x in arrays)
    rate = costs.products_per_cycle[job.bits] * chip.cube_cores * chip.megahertz * 1e6
    return max(moved / costs.hbm_bytes_per_second, job.multiplies / rate)


def routes_of(program: tile.Program) -> str:
    def exports(route: str) -> bool:
        try:
            return bool(program.export(route))
        except tile.InternalError:
            raise
        except tile.CompileError:
            return False

    return ", ".join(filter(exports, ROUTES)) or "none"


def row(name: str) -> str:
    """The program that is timed and exported is the one with open sizes."""
    kernel, names = load(name)
    arguments, times, routes = production_arguments(name, names), [], {}
    for target in TARGETS:
        if target not in names.get("TARGETS", TARGETS):
            times.append("")
            continue
        tiles = names.get("TILES_950", {}) if target == "950" else {}
        program = kernel.compile(*names["specs"](), target=target, **tiles)
        seconds = program.estimate(*arguments).seconds
        share = roofline_seconds(JOBS[name], arguments, target) / seconds
        times.append(f"{seconds * 1e6:,.0f} ({share:.0%})")
        routes[target] = routes_of(program) if target != "a3" else ""
    link = f"[`{Path(name).name}`](../../examples/{name}.py)"
    cells = [link, JOBS[name].what, *times, routes.get("a2", ""), routes["950"]]
    return f"| {' | '.join(cells)} |"


def tune(name: str) -> str:
    kernel, names = load(name)
    arguments, space = production_arguments(name, names), JOBS[name].space
    targets = [target for target in ("a3", "950") if target in names.get("TARGETS", TARGETS)]
    best = {t: tile.tune(kernel, *arguments, space=space, target=t).best for t in targets if space}
    return f"{name}: {best}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="such as fused/rope_cache; the default is all")
    parser.add_argument("--tune", action="store_true")
    chosen = parser.parse_args()
    if not chosen.tune:
        print("| Kernel | Size | A2 | A3 | 950 | Routes on A2 and A3 | Routes on the 950 |")
        print("|---|---|--:|--:|--:|---|---|")
    for name in chosen.names or JOBS:
        print((tune if chosen.tune else row)(name), flush=True)


if __name__ == "__main__":
    main()
