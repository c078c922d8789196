"""Times the emulator against whole-array NumPy and Triton's interpreter, and checks each result.

Times are CPU seconds with one BLAS thread, the best of several calls.
"""

from __future__ import annotations

import os

os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "TILE_ASCEND_VERIFY": ""}
os.environ |= {"TILE_ASCEND_CACHE": "off"}

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from workloads import IRREGULAR, PEERS, Array, Workload, normal

import tilelang_ascend as tile

REPEATS = 5
ENOUGH_SECONDS = 1


def seconds(call: Callable[[], Any], repeats: int = REPEATS) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
        if len(times) > 1 and sum(times) > ENOUGH_SECONDS:
            break
    return min(times)


def arguments_of(work: Workload, seed: int = 0) -> tuple[list[Array], Array]:
    inputs = work.inputs(np.random.default_rng(seed))
    expected = work.numpy(*inputs)
    return [*inputs, np.full_like(expected, np.nan)], expected


def compiled(work: Workload, arguments: list[Array], checks: bool = True) -> Any:
    """A program that has never run."""
    kernel = tile.kernel(work.kernel.__wrapped__)
    return kernel.compile(*arguments, options=tile.Options(checks=checks), **work.consts)


def check(work: Workload, actual: Array, expected: Array) -> None:
    np.testing.assert_allclose(actual, expected, rtol=0, atol=work.tolerance)


def measure(work: Workload) -> dict[str, float]:
    """Warm calls alternate between two sets of data, so that none repeats the one before."""
    sets = [arguments_of(work, seed) for seed in range(2)]
    turns = itertools.cycle(arguments for arguments, _ in sets)
    times = {"numpy": seconds(lambda: work.numpy(*next(turns)[:-1]), 2 * REPEATS)}
    for checks, suffix in ((True, ""), (False, " unchecked")):
        fresh = [compiled(work, sets[0][0], checks) for _ in range(3)]
        program = fresh[-1]
        times["first" + suffix] = seconds(lambda f=fresh: f.pop()(*next(turns)), len(fresh))
        program(*next(turns))  # so that the first timed call has other data than the one before
        for arguments, _ in sets:
            arguments[-1].fill(np.nan)
        times["warm" + suffix] = seconds(lambda p=program: p(*next(turns)), 2 * REPEATS)
        for arguments, expected in sets:
            check(work, arguments[-1], expected)
    program(*sets[0][0])
    times["same data"] = seconds(lambda: program(*sets[0][0]))
    return times


def triton_seconds(python: str, name: str) -> float:
    arguments, expected = arguments_of(PEERS[name])
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "arguments.npz"), Path(folder, "result.npz")
        np.savez(given, *arguments)
        peer = Path(__file__).with_name("triton_peer.py")
        subprocess.run([python, peer, name, given, result], check=True)
        with np.load(result) as found:
            check(PEERS[name], found["output"], expected)
            return float(found["seconds"])


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["-"] * len(cells))


def against_peers(triton: str | None) -> None:
    ratios = []
    heading(
        *("Workload", "NumPy, ms", "Warm, ms", "Triton / warm", "Warm / NumPy"),
        *("Checks, warm", "First launch / NumPy", "Checks, first launch"),
    )
    for name, work in PEERS.items():
        t = measure(work)
        peer = triton_seconds(triton, name) if triton else float("nan")
        pairs = [(peer, t["warm"]), (t["warm"], t["numpy"]), (t["warm"], t["warm unchecked"])]
        pairs += [(t["first"], t["numpy"]), (t["first"], t["first unchecked"])]
        ratios.append([a / b for a, b in pairs])
        row(name, f"{t['numpy'] * 1e3:.1f}", f"{t['warm'] * 1e3:.1f}", *map(times, ratios[-1]))
    row("geometric mean", "", "", *(times(geometric_mean(column)) for column in zip(*ratios)))


def times(ratio: float) -> str:
    return "not run" if np.isnan(ratio) else f"{ratio:.{0 if ratio >= 10 else 1}f}x"


def irregular() -> None:
    heading("Workload", "NumPy, ms", "New data / NumPy", "Checks, new data", "Same data / NumPy")
    for name, work in IRREGULAR.items():
        t = measure(work)
        ratios = (
            t["warm"] / t["numpy"],
            t["warm"] / t["warm unchecked"],
            t["same data"] / t["numpy"],
        )
        row(name, f"{t['numpy'] * 1e3:.1f}", *map(times, ratios))


def import_seconds(module: str) -> float:
    code = f"import time; t = time.process_time(); import {module}; print(time.process_time() - t)"
    command = [sys.executable, "-c", code]
    return min(float(subprocess.check_output(command)) for _ in range(REPEATS))


def first_and_warm(work: Workload) -> tuple[float, float]:
    arguments, expected = arguments_of(work)
    program = compiled(work, arguments)
    found = seconds(lambda: program(*arguments), 1), seconds(lambda: program(*arguments), 3)
    check(work, arguments[-1], expected)
    return found


def extra_megabytes(work: Workload) -> float:
    """The peak of a first and a warm launch, beyond the arguments and one copy of the output."""
    arguments, _ = arguments_of(work)
    program = compiled(work, arguments)
    tracemalloc.start()
    program(*arguments)
    program(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak - arguments[-1].nbytes) / 2**20


def overheads() -> None:
    heading("Measure", "Result")
    arguments, _ = arguments_of(PEERS["attention"])
    compiling = seconds(lambda: compiled(PEERS["attention"], arguments))
    row("Compiling attention", f"{compiling:.2f} s")
    tiny, add = [np.ones(64, np.float32) for _ in range(3)], PEERS["add"].kernel
    launching = seconds(lambda: [add(*tiny) for _ in range(100)]) / 100
    row("A cached launch of a tiny kernel", f"{launching * 1e3:.2f} ms")
    ours, numpy = import_seconds("tilelang_ascend"), import_seconds("numpy")
    row("`import tilelang_ascend` / `import numpy`", times(ours / numpy))


def large_sizes() -> None:
    heading("Measure", "Warm", "First launch", "Extra memory, MB")
    for name, inputs in (
        ("add", normal(np.float32, *[(10 * 2**22,)] * 2)),
        ("softmax, 8 rows", normal(np.float32, (40960, 1024))),
        ("attention", normal(np.float16, *[(80, 1024, 64)] * 3)),
    ):
        large = replace(PEERS[name], inputs=inputs)
        first, warm = np.divide(first_and_warm(large), first_and_warm(PEERS[name]))
        row(f"{name}: ten times the data", times(warm), times(first), round(extra_megabytes(large)))
    gemm = replace(PEERS["matmul"], inputs=normal(np.float16, *[(4096, 4096)] * 2), tolerance=1e-2)
    a, b = normal(np.float32, *[(4096, 4096)] * 2)(np.random.default_rng(0))
    first, warm = np.divide(first_and_warm(gemm), seconds(lambda: a @ b, 2))
    title = "4096³ float16 GEMM / NumPy's float32 product"
    row(title, times(warm), times(first), round(extra_megabytes(gemm)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triton", metavar="PYTHON", help="a Python with stock triton and torch")
    tables = {
        "peers": lambda: against_peers(arguments.triton),
        "irregular": irregular,
        "overheads": overheads,
        "large": large_sizes,
    }
    parser.add_argument("--only", nargs="+", choices=list(tables), default=list(tables))
    arguments = parser.parse_args()
    for name in arguments.only:
        tables[name]()


if __name__ == "__main__":
    main()
