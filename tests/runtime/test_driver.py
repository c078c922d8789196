"""The driver and its cache: nothing is given up in silence, and our bugs are called ours."""

import gc
import subprocess
import sys
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from cachetools import LRUCache
from flash_attention import attention

import tilelang_ascend as tile
from tilelang_ascend.emulator.machine.decoder import RULES
from tilelang_ascend.frontends.tilelang import module_named
from tilelang_ascend.ir.attributes import UNIT
from tilelang_ascend.runtime import cache
from tilelang_ascend.schedule import pipeline
from tilelang_ascend.target.chips import chip_named
from tilelang_ascend.target.costs import costs_of

X = np.ones(20, np.float32)


@pytest.fixture
def add():
    @tile.kernel
    def add(X, Out):
        for i in tile.grid(X.shape[0], 8):
            Out[i] = X[i] + X[i]

    return add


def test_a_dropped_pass_leaves_a_remark_and_the_dump_shows_what_was_kept():
    specs = [tile.Spec((2, 2048, 128), tile.float16)] * 4
    program = attention.compile(*specs, BM=128, BN=512, target="950")
    (remark,) = [text for text in program.remarks if "without `cv_pipeline`" in text]
    assert "flash_attention.py" in remark and remark in program.explain()
    assert "tile.stage" not in program.mlir("cv_pipeline")


def test_released_stage_names_are_aliases(add):
    program = add.compile(X, X)
    assert program.mlir("plan") == program.mlir("plan_memory") != program.mlir("multibuffer")


def with_pass(monkeypatch, name, run):
    run.__name__ = name
    passes = [replace(p, run=run) if p.name == name else p for p in pipeline.LOWERING]
    monkeypatch.setattr(pipeline, "LOWERING", passes)


def test_a_crash_in_a_pass_names_it_and_keeps_its_cause(add, monkeypatch):
    with_pass(monkeypatch, "hoist", lambda function, context: {}["planted"])
    with pytest.raises(tile.InternalError, match="the pass `hoist`") as raised:
        add.compile(X, X)
    assert isinstance(raised.value.__cause__, KeyError) and "^" not in str(raised.value)


def test_a_pass_that_leaves_illegal_ir_is_named(add, monkeypatch):
    with_pass(monkeypatch, "hoist", lambda f, context: f.attrs.update({"tile.undeclared": UNIT}))
    with pytest.raises(tile.InternalError, match=r"the pass `hoist`.*tile\.undeclared"):
        add.compile(X, X)


def test_a_crash_in_the_emulator_is_not_the_users(add, monkeypatch):
    monkeypatch.setitem(RULES, "hivm.hir.vadd", lambda decoder, op: {}["planted"])
    with pytest.raises(tile.InternalError, match="the emulator") as raised:
        add(X, X.copy())
    assert isinstance(raised.value.__cause__, KeyError) and "^" not in str(raised.value)


def test_a_family_without_costs_is_an_error():
    with pytest.raises(tile.CompileError, match="no costs for the chip family 'next'"):
        costs_of(replace(chip_named("a2"), family="next"))


def test_run_switches_do_not_compile_again(add):
    first = add.compile(X, X)._compiled
    assert add.compile(X, X, options=tile.Options(checks=False))._compiled is first
    assert add.compile(X, X, options=tile.Options(multibuffer=False))._compiled is not first
    with pytest.raises(FrozenInstanceError):
        first.name = "other"


def test_the_cache_is_bounded_and_forgets_dead_kernels(monkeypatch):
    monkeypatch.setattr(cache, "_ENTRIES", LRUCache(3))
    first, second = cache.Specializer(), cache.Specializer()
    assert [first.cached(key, lambda key=key: key) for key in range(5)] == [0, 1, 2, 3, 4]
    assert [first.cached(key, lambda: "again") for key in (4, 0)] == [4, "again"]
    del first
    gc.collect()
    assert second.cached(4, lambda: "own") == "own"
    assert list(cache._ENTRIES.values()) == ["own"]


def test_the_driver_works_without_the_emulator():
    code = (
        "import sys, tilelang_ascend.driver.compile\n"
        "assert not [name for name in sys.modules if '.emulator' in name]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_unknown_tilelang_platform_gets_a_warning():
    tilelang, T = module_named("tilelang"), module_named("tilelang.language")

    @T.prim_func
    def main(X: T.Tensor((16,), "float32")):
        with T.Kernel(1, is_npu=True):
            T.copy(X, T.alloc_ub((16,), "float32"))

    with pytest.warns(RuntimeWarning, match="unknown platform 'B7'"):
        tilelang.compile(main, platform="B7", target="ascendc")
