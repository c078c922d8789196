"""A second process does not compile, and never gets a program that is stale or damaged."""

import os
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from flash_attention import attention
from support import TARGETS, assert_close, normal

import tilelang_ascend as tile
from tilelang_ascend.driver import compile as driver
from tilelang_ascend.driver import disk_cache

SCALE = """
import tilelang_ascend as tile
FACTORS = {"x": %r}
@tile.kernel
def scale(X, Out):
    for m in tile.grid(X.shape[0], 8):
        Out[m] = X[m] * FACTORS["x"]
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILE_ASCEND_CACHE", str(tmp_path / "cache"))
    return lambda: sorted(path for path in (tmp_path / "cache").rglob("*") if path.is_file())


@pytest.fixture
def lowerings(monkeypatch):
    calls, lower = [], driver.lower
    monkeypatch.setattr(driver, "lower", lambda *args: calls.append(args) or lower(*args))
    return calls


def afresh(kernel):
    """As in a new process: the cache in memory knows nothing of it."""
    return tile.kernel(kernel.__wrapped__)


def scaled(folder, factor, **keywords):
    (folder / "scale.py").write_text(SCALE % factor)
    x, out = np.ones((16, 8), np.float32), np.empty((16, 8), np.float32)
    runpy.run_path(str(folder / "scale.py"))["scale"](x, out, **keywords)
    return out[0, 0]


@pytest.mark.parametrize("target", TARGETS)
def test_a_hit_is_the_same_program(target, lowerings):
    qkv = [normal(np.float16, 1, 200, 32, seed=seed) for seed in range(3)]
    outs = np.zeros((2, 1, 200, 32), np.float16)
    first, second = (afresh(attention).compile(*qkv, out, target=target) for out in outs)
    assert len(lowerings) == 1
    assert first.mlir(locations=True) == second.mlir(locations=True)
    assert first.remarks and first.explain() == second.explain()
    assert str(first(*qkv, outs[0])) == str(second(*qkv, outs[1]))
    assert_close(outs[1], outs[0])
    assert len(lowerings) == 1
    assert first.mlir("plan") == second.mlir("plan")


def test_the_key_covers_values_read_options_and_the_chip(tmp_path, lowerings):
    assert [scaled(tmp_path, factor) for factor in (2.0, 3.0, 2.0)] == [2, 3, 2]
    assert [np.signbit(scaled(tmp_path, zero)) for zero in (0.0, -0.0)] == [False, True]
    scaled(tmp_path, 2.0, target="a3")
    scaled(tmp_path, 2.0, options=tile.Options(multibuffer=False))
    scaled(tmp_path, 2.0, options=tile.Options(checks=False))
    assert len(lowerings) == 6


def test_the_key_covers_our_own_source(tmp_path, cache):
    package = tmp_path / "tilelang_ascend"
    shutil.copytree(Path(tile.__file__).parent, package)
    compiles = "scale.compile(*[tile.Spec((16, 8), tile.float32)] * 2)"
    (tmp_path / "main.py").write_text(SCALE % 2.0 + compiles)

    def entries():
        subprocess.run([sys.executable, tmp_path / "main.py"], check=True)
        return len(cache())

    assert [entries(), entries()] == [1, 1]
    with (package / "schedule" / "pipeline.py").open("a") as file:
        file.write("# changed\n")
    assert entries() == 2


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"vmul", b"vadd")],
)
def test_a_damaged_entry_is_a_miss(damage, tmp_path, cache, lowerings):
    scaled(tmp_path, 2.0)
    (entry,) = cache()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [scaled(tmp_path, 2.0), scaled(tmp_path, 2.0)] == [2, 2]
    assert len(lowerings) == 2


def test_an_overflow_and_its_advice_are_kept_too(lowerings):
    def message():
        with pytest.raises(tile.CapacityError) as caught:
            afresh(attention).compile(
                *[tile.Spec((2, 2048, 128), np.float16)] * 4, BM=1024, BN=1024
            )
        return str(caught.value)

    first, trials = message(), len(lowerings)
    assert "It fits with" in first and trials < 10
    assert (message(), len(lowerings)) == (first, trials)


def test_a_folder_that_cannot_be_made_is_no_error(tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert scaled(tmp_path, 2.0) == 2


def test_it_stays_bounded_under_many_writers(cache, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 64_000)
    root = disk_cache.folder()

    def write_and_read(number):
        key, data = disk_cache.key_of(number % 150), [number % 150] * 200
        disk_cache.write(root, key, data)
        return disk_cache.read(root, key) in (data, None)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, range(600)))
    assert 30_000 < sum(map(os.path.getsize, cache())) <= 64_000
