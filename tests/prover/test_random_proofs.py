"""The prover against the emulator, on random index arithmetic, at every size that is allowed.

`python tests/prover/test_random_proofs.py FIRST COUNT` runs more seeds.
"""

import itertools
import random
import runpy
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tilelang_ascend as tile

pytestmark = pytest.mark.needs("prove")

MOST = 5
SEEDS = 16
HEAD = "import tilelang_ascend as tile\n@tile.kernel\ndef k(X, O):\n    n, m = X.shape\n"


class Writer:
    """Most of what it writes is right, so that a slip is the only fault of its kernel."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, *choices):
        return self.random.choice(choices)

    def number(self, names, depth=2):
        if not depth or self.random.random() < 0.25:
            return self.pick(*names, *names, "1", "2", "3")
        a, b = self.number(names, depth - 1), self.number(names, depth - 1)
        k = self.pick(2, 3, 4)
        return self.pick(
            *(f"({a} + {b})", f"({a} - {b})", f"({a} * {b})", f"({a} // {k})", f"({a} % {k})"),
            *(f"min({a}, {b})", f"max({a}, {b})", f"({a} % ({self.pick('n', 'm')} + 1))"),
            *(f"({a} if {b} < {k} else {b})", f"(({a} + b) & 3)", f"(({a} + b) >> 1)"),
        )

    def slip(self, right, names):
        if self.random.random() < 0.85:
            return right
        return self.pick(f"({right} + 1)", f"({right} // 2)", self.number(names))

    def inside(self, extent, names):
        number = self.number(names)
        safe = self.pick(f"{number} % {extent}", f"min(max({number}, 0), {extent} - 1)")
        return self.slip(f"({safe})", names)

    def kernel(self):
        names, k = ["b", "n", "m"], self.pick(2, 3)
        lines, rows = self.pick(
            (["for b in tile.grid(n):"], self.pick("b", "(n - 1 - b)", "((b + 2) % n)")),
            (["for b in tile.grid((n + 1) // 2):", "if 2 * b + 1 < n:"], "(2 * b + 1)"),
            ([f"for s in tile.grid(n, {k}):", "for b in range(s.start, s.stop):"], "b"),
            ([f"for g in tile.grid({k}):", f"for b in range(g, n, {self.slip(k, ['3'])}):"], "b"),
        )
        row, kind = self.slip(rows, names), self.pick("loop", "carried", "while", "slice", "flat")
        names.append("j")
        source = self.pick("X", "X", "X", "O")
        read = f"{source}[{self.inside('n', names) if source == 'X' else self.slip(row, names)}, "
        store = f"O[{row}, {self.slip('j', names)}] = {read}{self.inside('m', names)}] + b"
        lines += {
            "loop": [f"for j in range({self.slip('m', names[:3])}):", store],
            "carried": ["j = 0", f"for _ in range({self.slip(f'm // {k}', names[:3])}):", store],
            "while": ["j = 0", f"while j < {self.slip('m', names[:3])}:", store],
            "slice": [f"for c in tile.steps(m, {k}):", f"O[{row}, c] = X[b, c] + b"],
            "flat": [
                "for j in range(m):",
                f"O.reshape(-1)[{row} * {self.slip('m', names)} + j] = b",
            ],
        }[kind]
        lines += [f"j += {k}"] * (kind in ("carried", "while"))
        depths = itertools.accumulate([1] + [line.endswith(":") for line in lines])
        body = "".join(f"{'    ' * depth}{line}\n" for depth, line in zip(depths, lines))
        return HEAD + body


def fails(program, n, m):
    x = np.random.default_rng(0).random((2, n, m), np.float32)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            report = program(*x)
        except tile.TileError:
            return True
    return any("equal stores" in str(warning) for warning in report.warnings)


def verdict(seed, folder):
    """Asserts that the prover and the runs agree, and says how."""
    path = Path(folder, f"kernel{seed}.py")
    path.write_text(text := Writer(seed).kernel())
    spec = tile.Spec((tile.Size("n", max=MOST), tile.Size("m", max=MOST)), "float32")
    try:
        program = runpy.run_path(str(path))["k"].compile(spec, spec, target=("a2", "950")[seed % 2])
    except tile.InternalError:
        raise
    except tile.CompileError:
        return "refused"
    failing = [sizes for sizes in np.ndindex(MOST + 1, MOST + 1) if fails(program, *sizes)]
    try:
        proof = program.prove()
    except tile.CheckError as error:
        found = error.sizes["n"], error.sizes["m"]
        assert found in failing, f"{error}\n{text}"
        return "refuted" if sum(found) == min(map(sum, failing)) else "refuted, not at the least"
    assert not (proof.holds and failing), f"a false proof: it fails at {failing}\n{text}"
    return "proved" if proof.holds else "undecided"


def test_verdicts_agree_with_runs_at_all_sizes(tmp_path):
    counts = Counter(verdict(seed, tmp_path) for seed in range(SEEDS))
    assert counts["proved"] >= SEEDS // 4 and counts["refuted"] >= SEEDS // 8, counts


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        print(Counter(verdict(seed, scratch) for seed in range(first, first + count)))
