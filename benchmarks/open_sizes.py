"""What open sizes cost, and how long a proof takes, for each dense example.

Prints the estimate of the one open program over that of a program for the very sizes, at large and
at small ones, and the CPU seconds of `prove()`.
"""

import argparse
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "examples"), str(ROOT / "tests" / "helpers")]

from open_examples import EXAMPLES, at, half, product, single  # noqa: E402

import tilelang_ascend as tile  # noqa: E402

LARGE = {"count": 2**24, "rows": 4096, "cols": 1024, "m": 4096, "k": 1024, "n": 4096}
SMALL = {"count": 10**5, "rows": 300, "cols": 1000, "m": 500, "k": 700, "n": 1000}
LARGE |= {"heads": 32, "tokens": 2048}
SMALL |= {"heads": 8, "tokens": 300}


@tile.kernel
def whole_softmax(X, Out):
    e = tile.exp(X - tile.max(X, axis=1, keepdims=True))
    Out[...] = e / tile.sum(e, axis=1, keepdims=True)


@tile.kernel
def whole_matmul(A, B, C):
    C[...] = A @ B


@tile.kernel
def whole_linear(X, W, Bias, Out):
    Out[...] = tile.maximum(X @ W + Bias, 0)


WHOLE = {
    "whole softmax": (whole_softmax, EXAMPLES["softmax"][1], {}),
    "whole softmax, no bound": (whole_softmax, [single("rows", "cols")] * 2, {}),
    "whole matmul": (whole_matmul, product("k"), {}),
    "whole linear": (
        whole_linear,
        [half("m", 768), half(768, 768), single(768), half("m", 768)],
        {},
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="a2")
    target = parser.parse_args().target
    print(f"{'':26}{'large':>7}{'small':>7}{'proof, s':>10}")
    for name, (kernel, specs, consts) in (EXAMPLES | WHOLE).items():
        program, ratios = kernel.compile(*specs, target=target, **consts), ""
        for fixed in (at(specs, LARGE), at(specs, SMALL)):
            special = kernel.compile(*fixed, target=target, **consts).estimate()
            ratios += f"{program.estimate(*fixed).seconds / special.seconds:7.2f}"
        start = time.process_time()
        verdict = "" if program.prove().holds else "  undecided"
        print(f"{name:26}{ratios}{time.process_time() - start:10.1f}{verdict}", flush=True)


if __name__ == "__main__":
    main()
