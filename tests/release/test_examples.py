"""Every example checks itself on every target, and Huawei's compiler accepts its MLIR."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from extras import have
from support import ALL_TARGETS, vendor_verifies

from tilelang_ascend.ir.mlir import parse, print_mlir
from tilelang_ascend.runtime.session import overriding
from tilelang_ascend.target import toolchain
from tilelang_ascend.target.chips import chip_named

FOLDER = Path(__file__).parents[2] / "examples"
# These change Torch for good, so they run in processes of their own.
ELSEWHERE = {
    "gpt2.py": ["models"],
    "triton_softmax.py": ["triton"],
    "tilelang_matmul_relu.py": ["torch"],
}
EXAMPLES = sorted(path.name for path in FOLDER.glob("*.py") if path.name not in ELSEWHERE)
UNPINNED = ["add", "softmax", "layernorm", "matmul", "linear_gelu", "flash_attention", "embedding"]


def with_needs(example):
    needs = ["network"] if example.startswith("gpt2") else []
    return pytest.param(example, marks=pytest.mark.needs(*needs, *ELSEWHERE.get(example, [])))


def programs_of(example, target):
    programs = []
    for name in EXAMPLES:  # an imported kernel would keep what it compiled for another test
        sys.modules.pop(name.removesuffix(".py"), None)
    with overriding(target=target, on_compile=programs.append):
        runpy.run_path(str(FOLDER / example), run_name="__main__")
    return programs


@pytest.mark.parametrize("target", ALL_TARGETS)
@pytest.mark.parametrize("example", [with_needs(name) for name in EXAMPLES])
def test_example(example, target):
    programs = programs_of(example, target)
    assert programs
    for program in programs:
        for stage in ("hfusion", "hivm"):
            text = program.mlir(stage)
            vendor_verifies(text, program._compiled.chip.name)
            assert print_mlir(parse(text)) == text
        unpinned = example.removesuffix(".py") in UNPINNED and "pinned" not in program._name
        if unpinned and have("vendor"):
            lowered = toolchain.lower(program.mlir("hfusion"), program._compiled.chip)
            assert "hivm.hir.pointer_cast" in lowered


@pytest.mark.parametrize("target", ALL_TARGETS)
@pytest.mark.parametrize(
    "example",
    [with_needs(name) for name in ELSEWHERE],
)
def test_example_of_a_front_end(example, target):
    command = [sys.executable, "-m", "tilelang_ascend", "run", "--target", target, FOLDER / example]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert chip_named(target).name in done.stdout + done.stderr
