"""What the ops of a file compute, and that both of our printed forms are MLIR."""

import numpy as np
import pytest
from mlir_cases import CASES, arguments

import tilelang_ascend as tile
from tilelang_ascend.ir.mlir import parse, print_mlir
from tilelang_ascend.target import toolchain
from tilelang_ascend.target.chips import chip_named


def run(text, reference, folder, dynamic=7):
    (folder / "case.mlir").write_text(text)
    inputs = arguments(text, dynamic)
    wanted = [np.asarray(result) for result in reference(*inputs)]
    found = [np.zeros_like(result, order="C") for result in wanted]
    report = tile.load(folder / "case.mlir")(*inputs, *found)
    for result, expected in zip(found, wanted):
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)
    return report


@pytest.mark.parametrize("name", CASES)
def test_equals_numpy(name, tmp_path):
    run(*CASES[name], tmp_path)


@pytest.mark.parametrize("name", ["convolution", "generic_argmax", "constants", "loop_on_i32"])
def test_generic_form_computes_the_same(name, tmp_path):
    text, reference = CASES[name]
    header = "".join(f"// {line}\n" for line in text.splitlines() if "@main" in line)
    run(header + print_mlir(parse(text), generic=True), reference, tmp_path)


def test_a_generic_product_runs_on_the_cube(tmp_path):
    assert run(*CASES["generic_matmul"], tmp_path).bytes("GM", "L1") > 0


def test_temporary_buffers_cost_no_traffic(tmp_path):
    report = run(*CASES["hivm_on_tensors"], tmp_path)
    assert report.bytes("GM", "UB") == report.bytes("UB", "GM") == 500 * 400 * 4


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.needs("vendor")
def test_printing_is_stable_and_the_vendor_reads_it(generic):
    texts = [print_mlir(parse(text), generic) for text, _ in CASES.values()]
    assert [print_mlir(parse(text), generic) for text in texts] == texts
    toolchain.optimise("// -----\n".join(texts), chip_named("a2"), ["--split-input-file"])


@pytest.mark.parametrize("target", ["a2", "950"])
@pytest.mark.needs("vendor")
def test_the_vendor_reads_compiled_programs_in_generic_form(target, tmp_path):
    texts = []
    for name in ("arith_on_tensors", "generic_matmul", "generic_argmax", "embedding", "constants"):
        (tmp_path / "case.mlir").write_text(CASES[name][0])
        program = tile.load(tmp_path / "case.mlir", target)
        texts += [program.mlir(stage, generic=True) for stage in ("hfusion", "hivm")]
    assert [print_mlir(parse(text), generic=True) for text in texts] == texts
    toolchain.optimise("// -----\n".join(texts), chip_named(target), ["--split-input-file"])
