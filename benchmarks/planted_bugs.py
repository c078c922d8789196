"""Plants one bug at a time in the examples, and sees whether `tile.testing.check` finds it.

python benchmarks/planted_bugs.py [SEED ...]
"""

# ruff: noqa: E501  (a bug is easiest to read on one line)
import runpy
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import tilelang_ascend as tile

EXAMPLES = Path(__file__).parent.parent / "examples"
HALF = {"dtype": "float16"}

# For each example: its kernel, its signature, and what else `check` must be told.
CHECKS = {
    "add": ("add", "n, n -> n", {"reference": np.add}),
    "add_by_hand": ("add_by_hand", "n, n -> n", {"reference": np.add}),
    "softmax": ("softmax", "m n -> m n", {}),
    "layernorm": ("layernorm", "m n, n, n -> m n", {"dtype": "bfloat16"}),
    "embedding": ("embedding", "v d, n < v -> n d", {"reference": lambda table, ids: table[ids]}),
    "matmul": ("matmul", "m k, k n -> m n", HALF),
    "matmul_by_hand": (
        "matmul_by_hand",
        "m k, k n -> m n: float32",
        {**HALF, "reference": np.matmul, "min_size": {"k": 1}, "layouts": ["dense", "padded"]},
    ),
    "linear_gelu": ("linear_gelu", "m k, k n, n: float32 -> m n", HALF),
    "flash_attention": (
        "attention",
        "2 s d, 2 s d, 2 s d -> 2 s d",
        {**HALF, "CAUSAL": [False, True]},
    ),
}

# fmt: off
BUGS = [
    ("add", "dropped tail", "grid(X.shape[0], BLOCK)", "grid(X.shape[0] // 8 * 8, BLOCK)"),
    ("add", "input overwritten", "Out[i] = X[i] + Y[i]", "X[i] += Y[i]; Out[i] = X[i]"),
    ("add_by_hand", "missing flag before a store", 'tile.set_flag("V", "MTE3", slot)\n\n            tile.wait_flag("V", "MTE3", slot)', "pass"),
    ("add_by_hand", "wrong slot", "x[slot] + y[slot]", "x[slot] + y[0]"),
    ("add_by_hand", "flag left set", 'stay set\n            tile.wait_flag("V", "MTE2", slot)', "stay set"),
    ("softmax", "no maximum subtracted", "x - tile.max(x, axis=1, keepdims=True)", "x"),
    ("softmax", "sum over the wrong axis", "tile.sum(e, axis=1", "tile.sum(e, axis=0"),
    ("softmax", "last element of a long row dropped", "tile.sum(e, axis=1", "tile.sum(e[:, :128], axis=1"),
    ("softmax", "maximum of the whole tile", "tile.max(x, axis=1, keepdims=True)", "tile.max(x)"),
    ("layernorm", "mean over the padded length", "x - tile.mean(x, axis=1, keepdims=True)", "x - tile.sum(x, axis=1, keepdims=True) / (-(-X.shape[1] // 16) * 16)"),
    ("layernorm", "variance over n - 1", "tile.mean(x * x, axis=1, keepdims=True)", "tile.sum(x * x, axis=1, keepdims=True) / max(X.shape[1] - 1, 1)"),
    ("layernorm", "no epsilon", "keepdims=True) + EPSILON)\n        Out", "keepdims=True))\n        Out"),
    ("embedding", "last row out of reach", "Table[Ids[m], :]", "Table[tile.clip(Ids[m], 0, max(Table.shape[0] - 2, 0)), :]"),
    ("embedding", "every block reads the first ids", "Ids[m]", "Ids[: m.size]"),
    ("matmul", "float16 accumulator", "A.dtype == tile.int8 else tile.float32", "A.dtype == tile.int8 else tile.float16"),
    ("matmul", "dropped tail of K", "steps(K, BK):\n            acc += A", "steps(max(K // BK * BK, min(K, BK)), BK):\n            acc += A"),
    ("matmul", "= for +=", "acc += A[m, k]", "acc = A[m, k]"),
    ("matmul", "swapped grid extents", "grid((M, B.shape[1]), (BM, BN))", "grid((B.shape[1], M), (BM, BN))"),
    ("matmul_by_hand", "missing barrier", 'tile.barrier("M")', "pass"),
    ("matmul_by_hand", "missing flag before fixpipe", 'tile.set_flag("M", "FIX", 0)\n        tile.wait_flag("M", "FIX", 0)', "pass"),
    ("linear_gelu", "bias of the first block", "Bias[n]", "Bias[: n.size]"),
    ("linear_gelu", "mistyped constant", "0.044715 * x * x * x", "0.04715 * x * x * x"),
    ("flash_attention", "off-by-one mask", "[:, None] >= tile", "[:, None] + 1 >= tile"),
    ("flash_attention", "wrong padding identity", "visible, scores, -INF)", "visible, scores, 0)"),
    ("flash_attention", "running maximum starts at 0", "(m, 1), -INF,", "(m, 1), 0,"),
    ("flash_attention", "sum not rescaled", "total * decay + ", "total + "),
    ("flash_attention", "swapped index", "V[h, n, :]", "V[0, n, :]"),
    ("flash_attention", "mask counts within the tile", "tile.arange(m)[", "tile.arange(m.size)["),
]
# fmt: on


def check(example, old="", new="", **settings):
    """Check an example, with `old` replaced by `new`."""
    text = (EXAMPLES / f"{example}.py").read_text()
    assert not old or text.count(old) == 1, f"{old!r} is not in {example}.py exactly once"
    name, signature, keywords = CHECKS[example]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{example}.py")
        path.write_text(text.replace(old, new) if old else text)
        module = runpy.run_path(str(path))
        keywords = {"reference": module.get("reference"), **keywords, **settings}
        if example == "flash_attention":
            keywords["reference"] = lambda q, k, v, CAUSAL: module["reference"](q, k, v, CAUSAL)
        return tile.testing.check(module[name], signature, **keywords)


def finding(example, old="", new="", **settings):
    """What `check` says is wrong; `None` if it passes."""
    try:
        check(example, old, new, **settings)
    except tile.testing.Counterexample as error:
        return error
    return None


def main(seeds):
    warnings.simplefilter("ignore")
    wrong = 0
    for example, what, old, new in [(name, "original", "", "") for name in CHECKS] + BUGS:
        start = time.process_time()
        found = [finding(example, old, new, seed=seed, shrink=seed == seeds[0]) for seed in seeds]
        count = sum(error is not None for error in found)
        wrong += len(seeds) - count if old else count
        shapes = found[0].shapes if found[0] else ""
        seconds = (time.process_time() - start) / len(seeds)
        print(
            f"{example:<16}{what:<36}fails {count}/{len(seeds)}{seconds:6.1f} s  {shapes}",
            flush=True,
        )
    print(f"{len(BUGS)} bugs, {len(CHECKS)} originals, {wrong} wrong verdicts")
    return wrong


if __name__ == "__main__":
    sys.exit(main([int(seed) for seed in sys.argv[1:]] or [0]) > 0)
