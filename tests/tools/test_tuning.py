"""`tile.tune`, here and on executors."""

import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from matmul import matmul
from softmax import softmax

import tilelang_ascend as tile
from tilelang_ascend.support.jobs import Lost, results

SPECS = [tile.Spec((1024, 1024), "float16")] * 3
ROWS = [tile.Spec((4096, 1000), "float32")] * 2


def test_trials_are_ranked_with_bottlenecks_and_reasons(capsys):
    tuned = tile.tune(matmul, *SPECS, space={"BM": [16, 128, 512]}, BK=64, progress=True)
    fast, slow, large = tuned.trials
    assert tuned.best == fast.consts == {"BM": 128} and fast.seconds < slow.seconds
    assert fast.seconds == matmul.compile(*SPECS, BM=128, BK=64).estimate().seconds
    assert large.seconds is None and "L0C overflow" in large.error
    shown = capsys.readouterr()
    assert "3 of 3" in shown.err and "agrees with eager mode" in shown.out
    assert fast.bottleneck and fast.bottleneck in shown.out.splitlines()[2]


def test_proposed_space_follows_the_chip_and_spares_other_constants():
    @tile.kernel
    def scaled(X, Out, POWER: tile.Const = 2, ROWS: tile.Const = 4):
        for m in tile.grid(X.shape[0], ROWS):
            Out[m, :] = X[m, :] ** POWER

    specs = [tile.Spec((4096, 900), "float32")] * 2
    tried = [tile.tune(scaled, *specs, target=target).trials for target in ("a2", "950")]
    assert all(list(trial.consts) == ["ROWS"] and trial.seconds for trial in tried[0])
    assert [max(trial.consts["ROWS"] for trial in trials) for trials in tried] == [32, 64]


def test_wrong_winner_is_set_aside():
    @tile.kernel
    def copy(X, Out, RACE: tile.Const):
        for m in tile.grid(X.shape[0], 8):
            if RACE:
                Out[0, :8] = X[m.start, :8]
            else:
                Out[m, :] = X[m, :]

    tuned = tile.tune(copy, *ROWS, space=[{"RACE": True}, {"RACE": False}])
    assert tuned.best == {"RACE": False} and "RaceError" in tuned.trials[-1].error


def test_kernel_steered_by_data_needs_that_data():
    @tile.kernel
    def repeated(X, Count, Out, ROWS: tile.Const = 8):
        for m in tile.grid(X.shape[0], ROWS):
            for _ in range(Count[0]):
                Out[m, :] += X[m, :]

    x, count, out = np.ones((64, 8), np.float32), np.array([3], np.int32), np.zeros((64, 8), "f")
    assert tile.tune(repeated, x, count, out, space={"ROWS": [1, 8]}).trials[1].seconds
    assert not out.any()
    with pytest.raises(tile.TileError, match="depends on its data"):
        tile.tune(repeated, x, tile.Spec((1,), "int32"), out, space={"ROWS": [8]})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"space": {"COLS": [1]}}, "`COLS` is not one of"),
        ({"space": {"ROWS": []}}, "space is empty"),
        ({"space": {"ROWS": 8}}, "space must be like"),
        ({"space": {"ROWS": [8]}, "ROWS": 4}, "both in the space and fixed"),
        ({"ROWS": 4}, "no free tile.Const"),
        ({"space": {"ROWS": [512]}}, "(?s)none of the 1 trials works.*UB overflow"),
        ({"space": {"ROWS": [8]}, "executor": 2}, "must be a concurrent.futures.Executor"),
    ],
)
def test_wrong_use_is_explained(keywords, message):
    with pytest.raises(tile.TileError, match=message):
        tile.tune(softmax, *ROWS, **keywords)


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_executors_give_the_same_trials(pool):
    space = {"ROWS": [2, 8, 512]}
    with pool(2) as executor:
        found = tile.tune(softmax, *ROWS, space=space, executor=executor)
    assert found.trials == tile.tune(softmax, *ROWS, space=space).trials


def test_broken_process_pool_loses_jobs_instead_of_hanging():
    with ProcessPoolExecutor(1) as pool:
        found = dict(results(os._exit, [(1,), (1,)], pool))
    assert all(isinstance(found[number], Lost) for number in (0, 1))


ON_DASK = """
import os
from pathlib import Path

from distributed import Client, LocalCluster

import tilelang_ascend as tile
from tilelang_ascend.fuzz.campaign import fuzz

DRIVER, DEATH = os.getpid(), Path("death").absolute()


def rows(count):
    if count == 8 and os.getpid() != DRIVER and not DEATH.exists():
        DEATH.touch()
        os._exit(1)
    return count


def twice(x):
    return x + x


@tile.kernel
def double(X, Out, ROWS: tile.Const = 8):
    for m in tile.grid(X.shape[0], rows(ROWS)):
        Out[m, :] = twice(X[m, :])


if __name__ == "__main__":
    specs, space = [tile.Spec((4096, 512), "float32")] * 2, {"ROWS": [1, 8, 32, 1024]}
    here = tile.tune(double, *specs, space=space)
    where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=1, threads_per_worker=1, **where)
    with cluster, Client(cluster) as client:
        Path(__file__).write_text("")  # the workers must not need it
        there = tile.tune(double, *specs, space=space, executor=client.get_executor())
        assert DEATH.exists() and there.trials == here.trials, there
        assert [trial.verdict.kind for trial in fuzz(range(3), ["run"], client)] == ["pass"] * 3
    print("same")
"""


@pytest.mark.needs("dask")
def test_dask_with_a_kernel_in_main_and_a_worker_that_dies(tmp_path):
    (tmp_path / "script.py").write_text(ON_DASK)
    paths = [str(Path(tile.__file__).parent.parent), os.environ.get("PYTHONPATH", "")]
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stdout.strip()) == (0, "same"), done.stderr[-3000:]
