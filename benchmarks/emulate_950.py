"""How long the emulator takes for the 950, as a ratio to the same kernel on A2.

python benchmarks/emulate_950.py [NAME ...]
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from workloads import IRREGULAR, PEERS, Workload


def cpu_seconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def measure(workload: Workload, target: str) -> tuple[float, float]:
    """The first run with its checks, and the fastest of three more runs."""
    inputs = workload.inputs(np.random.default_rng(0))
    expected = workload.numpy(*inputs)
    out = np.zeros_like(expected, np.float32 if expected.itemsize > 4 else None)
    program = workload.kernel.compile(*inputs, out, target=target, **workload.consts)
    run = partial(program, *inputs, out)
    first, again = cpu_seconds(run), min(cpu_seconds(run) for _ in range(3))
    np.testing.assert_allclose(out, expected, workload.tolerance, workload.tolerance)
    return first, again


def main() -> None:
    workloads = PEERS | IRREGULAR
    measure(workloads["add"], "a3")  # imports are not what is measured
    print("| kernel | first run | later runs |\n|---|---|---|")
    for name in sys.argv[1:] or workloads:
        pairs = zip(*(measure(workloads[name], target) for target in ("a2", "950")))
        cells = (f"{new * 1e3:.0f} ms, {new / old:.1f}x" for old, new in pairs)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
