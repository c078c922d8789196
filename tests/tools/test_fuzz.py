"""A seeded slice of the random kernels, and proof that the fuzzer can fail."""

import pytest

from tilelang_ascend.cli import main
from tilelang_ascend.fuzz.campaign import ALL_ROUTES, MUTANTS, fuzz
from tilelang_ascend.fuzz.judge import Setting, judge_source
from tilelang_ascend.fuzz.kernels import random_kernel
from tilelang_ascend.fuzz.shrink import shrink
from tilelang_ascend.schedule.tensor import fold_operands


@pytest.mark.parametrize("first", range(0, 40, 20))
def test_random_kernels_agree_with_eager_mode(first):
    trials = list(fuzz(range(first, first + 20), ALL_ROUTES))
    assert [trial for trial in trials if trial.verdict.is_fault] == []
    assert sum(trial.verdict.kind == "pass" for trial in trials) >= 16


def test_mutants_run_or_raise_a_tile_error():
    assert {trial.verdict.kind for trial in fuzz(range(40), MUTANTS)} == {"pass", "refused"}


@pytest.mark.parametrize(
    "feature",
    ["while", "break", "continue", "else:", " @ ", "tile.pin", "tile.alloc", "atomic_add",
     "tile.threads", ".reshape", "::-1", "float8", "bfloat16", "uint8", "int64", "uint32", "int4",
     "tile.sort", "topk", "take_along_axis", "tile.random", "scaled_matmul", "atomic_max"],
)  # fmt: skip
def test_the_generator_reaches(feature):
    assert any(feature in random_kernel(seed, float8=True) for seed in range(200))


def test_a_compiler_fault_is_found_and_shrunk(monkeypatch):
    source = (
        "def case(A: given('int32', 9), B: given('int32', 9), C: given('int32', 9)):\n"
        "    for m in tile.grid(9, 4):\n"
        "        B[m] = A[m] * 2\n"
        "        if m.index > 0:\n"
        "            C[m] = tile.abs(1 - A[m])\n"
    )
    assert judge_source(source, Setting()).kind == "pass"
    monkeypatch.setitem(fold_operands._COMMUTES, "sub", "sub")
    small = shrink(source, lambda text: judge_source(text, Setting()).kind == "mismatch")
    assert small.splitlines()[2:] == ["        C[m] = 1 - A[m]"]


def test_command_counts_verdicts(capsys):
    assert main(["fuzz", "--count", "2", "--seed", "7"]) == 0
    assert capsys.readouterr().out == "2 kernels: 2 pass\n"
