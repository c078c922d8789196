"""What a test suite pays: compilation and a first checked launch, and whatever could be a cliff.

    python benchmarks/cold_start.py --triton peer/bin/python [--earlier CHECKOUT] [--only ROW ...]

Each figure is CPU time on one thread, with default checks, in a fresh process with an empty disk
cache. Imports are left out. `--earlier` measures another checkout in the same run.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import pkgutil
import resource
import runpy
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from emulator_speed import arguments_of, check, heading, row, seconds, times, triton_seconds
from workloads import IRREGULAR, PEERS

import tilelang_ascend as tile

ROOT = Path(__file__).parent.parent
FRESH_PROCESSES = 3
LIMIT_SECONDS = 120
RAGGED = IRREGULAR["the same, each row with its own tail"]


def cold_and_warm(name: str) -> list[float]:
    work = PEERS[name]
    arguments, expected = arguments_of(work)
    cold = seconds(lambda: work.kernel(*arguments, **work.consts), 1)
    check(work, arguments[-1], expected)
    return [cold, seconds(lambda: work.kernel(*arguments, **work.consts))]


def ragged() -> float:
    sets = [arguments_of(RAGGED, seed) for seed in range(4)]
    RAGGED.kernel(*sets[0][0])
    ours = min(seconds(lambda new=new: RAGGED.kernel(*new), 1) for new, _ in sets[1:])
    check(RAGGED, sets[-1][0][-1], sets[-1][1])
    return ours / seconds(lambda: RAGGED.numpy(*sets[0][0][:-1]))


def statements() -> float:
    def cost(count: int) -> float:
        lines = ["import tilelang_ascend as tile", "@tile.kernel", "def long(X, Out):"]
        lines += ["    for _ in tile.grid(1):"]
        lines += [f"        Out[{n % 4}] += X[:] * {n}" for n in range(count)]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "long.py").write_text("\n".join(lines))
            kernel = runpy.run_path(str(Path(folder, "long.py")))["long"]
            return seconds(lambda: kernel(np.ones(8, np.float32), np.zeros((4, 8), np.float32)), 1)

    cost(2)
    return cost(200) / cost(20)


@tile.kernel
def prefill(Q, K, V, Starts, Out, longest, BLOCK: tile.Const = 64):  # type: ignore[no-untyped-def]
    """Causal attention over sequences that lie end to end, from `Starts[s]` to `Starts[s + 1]`."""
    _, heads, width = Q.shape
    for s, h, part in tile.grid((Starts.shape[0] - 1, heads, (longest + BLOCK - 1) // BLOCK)):
        first, end = Starts[s] + part * BLOCK, Starts[s + 1]
        if first < end:
            last = min(first + BLOCK, end)
            q = Q[first:last, h, :]
            peak = tile.full((q.shape[0], 1), -np.inf, tile.float32)
            total, sums = tile.zeros_like(peak), tile.zeros(q.shape, tile.float32)
            for n in tile.steps(last, BLOCK, start=Starts[s]):
                seen = first + tile.arange(q.shape[0])[:, None] >= tile.arange(n)[None, :]
                scores = tile.where(seen, (q @ K[n, h, :].T) * width**-0.5, -np.inf)
                higher = tile.maximum(peak, tile.max(scores, axis=1, keepdims=True))
                weights, decay = tile.exp(scores - higher), tile.exp(peak - higher)
                total = total * decay + tile.sum(weights, axis=1, keepdims=True)
                sums, peak = sums * decay + weights.astype(V.dtype) @ V[n, h, :], higher
            Out[first:last, h, :] = sums / total


def compile_prefill() -> float:
    x, starts = tile.Spec((8192, 32, 128), tile.float16), tile.Spec((9,), tile.int32)
    return seconds(lambda: prefill.compile(x, x, x, starts, x, 2048), 1)


def property_cases() -> float:
    planted_bugs = importlib.import_module("planted_bugs")
    importlib.import_module("tilelang_ascend.testing")
    return seconds(lambda: planted_bugs.check("flash_attention", seed=0), 1)


@tile.kernel
def long_loop(X, Out, trips):  # type: ignore[no-untyped-def]
    for _ in tile.grid(1):
        total = tile.zeros((8,), tile.float32)
        for trip in range(trips):
            total += X[trip % 64]
        Out[:] = total


def _loop_megabytes(trips: int) -> float:
    """How far the launch raises the process's peak."""
    before, out = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, np.zeros(8, np.float32)
    long_loop(np.ones((64, 8), np.float32), out, trips)
    np.testing.assert_array_equal(out, trips)
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return growth / (2**20 if sys.platform == "darwin" else 2**10)


def loop() -> float:
    return _loop_megabytes(150_000)


def longer_loop() -> float:
    return _loop_megabytes(300_000)


def gain_of_threads(name: str, threads: str) -> float:
    """The two take turns in one process, since its speed varies by more than they differ."""
    work, best = PEERS[name], {"1": float("inf"), threads: float("inf")}
    arguments, _ = arguments_of(work)
    for count in [*best] * 10:
        os.environ["TILE_ASCEND_THREADS"] = count
        start = time.perf_counter()
        work.kernel(*arguments, **work.consts)
        best[count] = min(best[count], time.perf_counter() - start)
    return best["1"] / best[threads]


ROWS: dict[Callable[[], float], tuple[str, Callable[[float], str]]] = {
    ragged: ("A ragged kernel on new lengths / NumPy", times),
    statements: ("Ten times the statements / the time", times),
    compile_prefill: ("Compiling variable-length prefill attention", "{:.1f} s".format),
    property_cases: ("A hundred property-test cases of attention", "{:.1f} s".format),
    loop: ("Memory of a loop of 150,000 trips", "{:.0f} MB".format),
    longer_loop: ("The same, of 300,000 trips", "{:.0f} MB".format),
}


def in_fresh_process(tree: Path, function: Any, *arguments: str) -> Any:
    """`None` if it takes too long, or if an earlier checkout cannot do it."""
    environment = os.environ | {"PYTHONPATH": str(tree), "TILE_ASCEND_THREADS": "1"}
    command = [sys.executable, __file__, "--measure", function.__name__, *arguments]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False)
    if done.returncode > 0 and tree == ROOT:
        sys.exit(f"{function.__name__} failed in {tree}")
    return json.loads(done.stdout) if done.stdout else None


def measure(name: str, *arguments: str) -> None:
    signal.alarm(LIMIT_SECONDS)  # a limit on CPU time would make Linux count that in whole ticks
    for package in ("runtime", "schedule", "emulator", "tracer"):
        path = importlib.import_module(prefix := f"tilelang_ascend.{package}").__path__
        for module in pkgutil.walk_packages(path, f"{prefix}."):
            importlib.import_module(module.name)
    with tempfile.TemporaryDirectory() as os.environ["TILE_ASCEND_CACHE"]:
        print(json.dumps(globals()[name](*arguments)))


def against_triton(trees: dict[str, Path], triton: str | None) -> None:
    kinds = [f"{kind}, {tree}" for tree in trees for kind in ("Cold", "Warm")]
    heading("Workload", "Triton, s", "Cold, ms", *(f"Triton / {kind.lower()}" for kind in kinds))
    ratios = []
    for name in PEERS:
        peer, ours = triton_seconds(triton, name) if triton else np.nan, []
        for tree in trees.values():
            runs = [in_fresh_process(tree, cold_and_warm, name) for _ in range(FRESH_PROCESSES)]
            ours += np.min(runs, axis=0).tolist()
        ratios.append([peer / time for time in ours])
        row(name, f"{peer:.1f}", f"{ours[0] * 1e3:.0f}", *map(times, ratios[-1]))
    row("geometric mean", "", "", *(times(geometric_mean(column)) for column in zip(*ratios)))


def cliffs(trees: dict[str, Path], chosen: list[str]) -> None:
    heading("Measure", *trees)
    for function, (title, shown) in ROWS.items():
        if function.__name__ in chosen:
            found = (in_fresh_process(tree, function) for tree in trees.values())
            row(
                title,
                *(f"no result in {LIMIT_SECONDS} s" if x is None else shown(x) for x in found),
            )


def with_threads() -> None:
    cores = os.cpu_count() or 1
    heading("Workload", f"Warm wall-clock time: one thread / {cores}")
    for name in PEERS:
        row(name, times(in_fresh_process(ROOT, gain_of_threads, name, str(cores))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triton", metavar="PYTHON", help="a Python with stock triton and torch")
    parser.add_argument("--earlier", type=Path, metavar="CHECKOUT")
    names = ["peers", *(function.__name__ for function in ROWS), "threads"]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--measure", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(*arguments.measure)
        return
    trees = {"now": ROOT} | ({"earlier": arguments.earlier} if arguments.earlier else {})
    if "peers" in arguments.only:
        against_triton(trees, arguments.triton)
    cliffs(trees, arguments.only)
    if "threads" in arguments.only:
        with_threads()


if __name__ == "__main__":
    main()
