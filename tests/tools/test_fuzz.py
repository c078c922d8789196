"""A seeded slice of the random kernels, and proof that the fuzzer can fail."""

import pytest

from tilelang_ascend.cli import main
from tilelang_ascend.fuzz.campaign import ALL_ROUTES, MUTANTS, PYTHON_ROUTES, fuzz
from tilelang_ascend.fuzz.judge import Setting, judge_source
from tilelang_ascend.fuzz.kernels import random_kernel
from tilelang_ascend.fuzz.python_programs import random_program
from tilelang_ascend.fuzz.shrink import shrink
from tilelang_ascend.ir import numerics
from tilelang_ascend.schedule.tensor import fold_operands
from tilelang_ascend.tracer import arithmetic, scalars, values
from tilelang_ascend.tracer.outside.guards import Guards


@pytest.mark.parametrize("first", range(0, 40, 20))
def test_random_kernels_agree_with_numpy(first):
    trials = list(fuzz(range(first, first + 20), ALL_ROUTES))
    assert [trial for trial in trials if trial.verdict.is_fault] == []
    assert sum(trial.verdict.kind == "pass" for trial in trials) >= 16


def test_random_python_agrees_with_python():
    trials = list(fuzz(range(150), PYTHON_ROUTES, grammar="python"))
    assert [trial for trial in trials if trial.verdict.is_fault] == []
    assert sum(trial.verdict.kind == "pass" for trial in trials) >= 130


@pytest.mark.parametrize(
    ("owner", "name", "wrong", "feature", "route"),
    [
        (Guards, "hold", lambda self: True, "TABLE", "change"),
        (values.Storage, "lose", lambda self, reason: None, "Rows[", "run"),
        (scalars, "extreme", arithmetic.operate, "max(F", "run"),
        (scalars, "fail_unless", lambda test, message: None, "// b", "run"),
    ],
)
def test_a_fault_planted_in_the_tracer_is_found(monkeypatch, owner, name, wrong, feature, route):
    monkeypatch.setattr(owner, name, wrong)
    sources = (source for source in map(random_program, range(3000)) if feature in source)
    setting = Setting(route=route, grammar="python")
    assert any(judge_source(source, setting).is_fault for source in sources)


def test_the_oracle_does_not_share_the_emulators_arithmetic(monkeypatch):
    source = "def case(A: given('float32', 9), B: given('int32', 9)):\n    B[:] = A[:] * 0.75\n"
    assert judge_source(source, Setting()).kind == "pass"
    monkeypatch.setitem(numerics.TO_WHOLE, "trunc", numerics.TO_WHOLE["floor"])
    assert judge_source(source, Setting()).kind == "mismatch"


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
