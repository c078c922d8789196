"""Kernels of many statements: they stay right, and the compiler's work grows in step with them."""

import cProfile
import pstats
import runpy

import numpy as np
import pytest
from support import TARGETS, integers, matches_eager

BODIES = {
    "updates": "Out[{i} % 4] += X[0] + {i}",
    "loads": "x = x + X[{i} % 64]",
    "stores": "Out[{i} % 64] = x + {i}",
    "branches": "if n > {i}: x = x + X[{i} % 64]",
    "loops": "for j in range(n): x = x + X[j]",
    "products": "x = x * 0.5 + (A[{i} % 4 * 16 : {i} % 4 * 16 + 16] @ A[:16]).sum(axis=0)",
}


def long_kernel(folder, kind, statements):
    lines = ["x = X[0]", *(BODIES[kind].format(i=i) for i in range(statements)), "Out[64] = x"]
    path = folder / f"{kind}_{statements}.py"
    path.write_text(
        "import tilelang_ascend as tile\n@tile.kernel\ndef long(X, A, Out, n):\n"
        "    for _ in tile.grid(1):\n" + "".join(f"        {line}\n" for line in lines)
    )
    return runpy.run_path(str(path))["long"]


def arguments():
    x, a = (integers(dtype, 0, 3, 64, 16) for dtype in (np.float32, np.float16))
    return x, a, np.zeros((65, 16), np.float32), 3


@pytest.mark.parametrize("kind", BODIES)
def test_work_is_close_to_linear(kind, tmp_path):
    def calls(statements):
        kernel, profile = long_kernel(tmp_path, kind, statements), cProfile.Profile()
        profile.runcall(kernel.compile, *arguments())
        return pstats.Stats(profile).total_calls

    calls(1)  # imports
    assert calls(40) < 6 * calls(8)


@pytest.mark.parametrize("target", TARGETS)
def test_cube_cannot_overflow_a_shared_counter(target, tmp_path):
    """With more handovers than flag ids, the Cube would otherwise set one id dozens of times."""
    matches_eager(long_kernel(tmp_path, "products", 40), *arguments(), target=target)
