"""What editors and type checkers are told is true, and lets them find a misspelling."""

import inspect
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import matches_eager, normal

import tilelang_ascend as tile
from tilelang_ascend.lang.eager import EagerTile
from tilelang_ascend.tracer import values

ROOT = Path(__file__).parents[2]
KERNEL = """\
import tilelang_ascend as tile


def softmax(x: tile.Tile) -> tile.Tile:
    e = tile.exp(x - x.max(axis=1, keepdims=True))
    return e / tile.sum(e, axis=1, keepdims=True)


@tile.kernel
def route(
    X: tile.Tensor, W: tile.Tensor, Rows: tile.Tensor, Out: tile.Tensor, BM: tile.Const = 16
) -> None:
    X = X.reshape(-1, W.shape[0])
    for m, n in tile.grid(Out.shape, (BM, 4)):
        scores: tile.L0C = tile.zeros((m, W.shape[1]), tile.float32)
        for k in tile.steps(W.shape[0], 32):
            x: tile.L1 = X[m, k]
            scores += x @ tile.pin(W[k, :], tile.L1, buffers=2)
        best, _ = tile.topk(softmax(scores), 4)
        count: tile.Tile | int = 0
        for i in range(min(int(Rows[0]), 3)):
            count += Rows[i]
        kept = tile.alloc((m, n), tile.float16, tile.UB)
        kept[...] = tile.where(best > 0.1, 1 - best * count, 0).astype(tile.float16)
        Out[m, n] = kept
"""
TYPOS = {"astype": "astpye", "tile.exp": "tile.expp", "tile.L0C": "tile.L0D", "x.max": "x.maxx"}
CHECKERS = {
    "mypy": ["mypy", "--strict", "--follow-imports=silent"],
    "pyright": ["pyright", "--pythonpath", sys.executable],
}


@pytest.mark.needs("dev")
@pytest.mark.parametrize("checker", CHECKERS)
def test_a_checker_passes_a_kernel_and_finds_each_misspelling(checker, tmp_path):
    (tmp_path / "right.py").write_text(KERNEL)
    for number, typo in enumerate(TYPOS.items()):
        (tmp_path / f"wrong{number}.py").write_text(KERNEL.replace(*typo))
    paths = dict.fromkeys(["MYPYPATH", "PYTHONPATH"], str(ROOT))
    quiet = {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # or it asks the network for a newer version
    command = [sys.executable, "-m", *CHECKERS[checker], "."]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | paths | quiet, capture_output=True, text=True
    )
    assert "right.py" not in done.stdout, done.stdout
    for number, wrong in enumerate(TYPOS.values()):
        assert re.search(f"wrong{number}.py.*{wrong.partition('.')[2] or wrong}", done.stdout), done


def test_that_kernel_runs(tmp_path):
    (tmp_path / "right.py").write_text(KERNEL)
    route = runpy.run_path(str(tmp_path / "right.py"))["route"]
    x, w, out = normal(np.float16, 20, 50), normal(np.float16, 50, 8), np.zeros((20, 4), np.float16)
    matches_eager(route, x, w, np.int32([2, 1, 5]), out, tolerance=1e-2)


def test_tiles_have_the_members_that_are_declared():
    def public(cls):
        return {name for name in dir(cls) if name[0] != "_"}

    declared = public(tile.Tile)
    assert declared <= public(EagerTile)
    assert declared - {"dtype"} <= public(values.Array)  # each instance has its own
    for name in declared:
        if inspect.isfunction(method := getattr(tile.Tile, name)):
            traced = inspect.signature(getattr(values.Array, name)).parameters
            assert list(inspect.signature(method).parameters) == list(traced), name


def test_the_api_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "api_reference.py"))
    written = script["PAGE"].read_text(encoding="utf-8")
    assert script["page"]() == written, "run python scripts/api_reference.py"
