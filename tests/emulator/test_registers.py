"""Register SIMD on the 950: what fusion keeps out of UB, and how vector functions are run."""

import re

import numpy as np
import pytest
from flash_attention import attention, reference
from support import assert_close, by_rows, matches_eager, normal, vendor_verifies

import tilelang_ascend as tile

f16, f32 = np.float16, np.float32
UNFUSED = tile.Options(register_fusion=False)


def run(function, columns=200, dtype=f32, out_columns=None, options=None, rows=19):
    x, y = normal(dtype, rows, columns), normal(dtype, rows, columns, seed=1)
    out = np.zeros((rows, out_columns or columns), f32)
    report = matches_eager(by_rows, x, y, out, F=function, target="950", options=options)
    return report, x, out


def hivm_of(function, columns=200, **keywords):
    x = tile.Spec((19, columns), f32)
    return by_rows.compile(x, x, x, F=function, target="950", **keywords).mlir("hivm")


def chain(x, y):
    return tile.where(x > y, tile.exp(x * 0.5) - y, tile.abs(x) * y + 1)


def softmax(x, y):
    e = tile.exp(x - tile.max(x, axis=1, keepdims=True))
    return e / tile.sum(e, axis=1, keepdims=True)


@pytest.mark.parametrize("columns", [1, 7, 64, 65, 200, 256])
def test_a_chain_loads_its_inputs_and_stores_its_result_once(columns):
    fused, x, out = run(chain, columns)
    plain, _, same = run(chain, columns, options=UNFUSED)
    np.testing.assert_array_equal(out, same)
    assert (fused.bytes("UB", "REG"), fused.bytes("REG", "UB")) == (2 * x.nbytes, x.nbytes)
    assert plain.bytes("REG", "UB") > 7 * x.nbytes


def test_casts_and_a_reduction_join_the_chain():
    def dot(x, y):
        return tile.sum(x.astype(tile.float32) * y.astype(tile.float32), axis=1, keepdims=True)

    report, x, out = run(dot, dtype=f16, out_columns=1)
    assert (report.bytes("UB", "REG"), report.bytes("REG", "UB")) == (2 * x.nbytes, out.nbytes)


def test_a_row_of_one_register_goes_through_two_reductions_without_touching_ub():
    short, x, _ = run(softmax, 50)
    assert (short.bytes("UB", "REG"), short.bytes("REG", "UB")) == (x.nbytes, x.nbytes)
    long, x, _ = run(softmax, 500)
    assert long.bytes("UB", "REG") > 3 * x.nbytes


def test_sums_down_columns_stay_in_a_register():
    report, x, _ = run(lambda x, y: y - tile.sum(x * x, axis=0, keepdims=True), rows=16)
    assert report.bytes("REG", "UB") == x.nbytes + 2 * 200 * 4


def many_live(count):
    def function(x, y):
        values = [x]
        for _ in [None] * count:
            values.append(tile.abs(values[-1]) - y)
        while len(values) > 1:
            values.append(tile.maximum(values.pop(), values.pop()))
        return values[0]

    return function


def test_values_beyond_the_register_count_spill():
    few, x, _ = run(many_live(20), 64)
    many, _, _ = run(many_live(40), 64)
    assert few.bytes("REG", "UB") == x.nbytes
    assert x.nbytes < many.bytes("REG", "UB") <= 41 * x.nbytes


def test_predicates_beyond_their_count_spill():
    def function(x, y):
        masks = [x > step / 10 for step in range(10)]
        for mask in masks:
            y = tile.where(mask, y + x, y)
        return y

    report, x, _ = run(function, 256)
    assert report.bytes("REG", "UB") > x.nbytes


def test_fusion_saves_ub_and_time():
    fused, plain = (run(chain, 1024, options=options)[0] for options in (None, UNFUSED))
    assert fused.peak("UB") < plain.peak("UB")
    assert fused.busy("V") < plain.busy("V")


def test_only_a_ragged_row_has_a_predicate():
    assert "create_mask" in hivm_of(chain, 200)
    assert "create_mask" not in hivm_of(chain, 256)


@tile.kernel
def half_written(X, Out, USED: tile.Const):
    for i in tile.grid(X.shape[0], 128):
        buffer = tile.alloc((128,), tile.float32, tile.UB)
        buffer[:100] = X[:100]
        doubled = buffer[:] * 2
        Out[i] = tile.where(tile.arange(128) < USED, doubled + 1, 0)


def test_unwritten_bytes_are_followed_through_registers():
    x, out = normal(f32, 128), np.zeros(128, f32)
    half_written(x, out, USED=100, target="950")
    assert_close(out, np.where(np.arange(128) < 100, x * 2 + 1, 0))
    with pytest.raises(tile.AccessError, match=r"(?s)never written.*doubled = buffer"):
        half_written(x, out, USED=101, target="950")


def load(tmp_path, text, target="950"):
    (tmp_path / "kernel.mlir").write_text(text)
    return tile.load(tmp_path / "kernel.mlir", target=target)


def test_checks_see_the_real_accesses_of_a_vector_function(tmp_path):
    text, (x, y, out) = hivm_of(chain), normal(f32, 3, 19, 200)
    load(tmp_path, text)(x, y, out)
    assert_close(out, np.where(x > y, np.exp(x / 2) - y, abs(x) * y + 1), 1e-5)
    with pytest.raises(tile.RaceError, match=r"pipe MTE2 writes .* pipe V reads"):
        load(tmp_path, re.sub(r".*_flag\[<PIPE_MTE2>, <PIPE_V>.*\n", "", text))(x, y, out)


UB = "memref<{}xf32, #hivm.address_space<ub>>".format
BY_HAND = """
func.func @f(%b: {ub}) attributes {{hivm.vector_function}} {{
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %stop = arith.constant {stop} : index
  %ahead = arith.constant {ahead} : index
  %pad = arith.constant 0.0 : f32
  %one = arith.constant dense<1.0> : vector<64xf32>
  scf.for %i = %c0 to %stop step %c64 {{
    %x = vector.transfer_read %b[%i], %pad {{in_bounds = [true]}} : {ub}, vector<64xf32>
    %y = arith.addf %x, %one : vector<64xf32>
    %j = arith.addi %i, %ahead : index
    vector.transfer_write %y, %b[%j] {{in_bounds = [true]}} : vector<64xf32>, {ub}
  }}
  return
}}
func.func @main(%x: {gm}) attributes {{hacc.entry}} {{
  %zero = arith.constant 0 : i64
  %b = hivm.hir.pointer_cast(%zero) : {ub}
  hivm.hir.load ins(%x : {gm}) outs(%b : {ub})
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  func.call @f(%b) : ({ub}) -> ()
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  hivm.hir.store ins(%b : {ub}) outs(%x : {gm})
  return
}}
"""


def shifting(stop, ahead):
    return BY_HAND.format(ub=UB(256), gm=UB(256).replace("<ub>", "<gm>"), stop=stop, ahead=ahead)


@pytest.mark.parametrize("ahead", [0, 8, 64])
def test_iterations_that_feed_each_other_run_in_order(tmp_path, ahead):
    x = normal(f32, 256)
    expected = x.copy()
    for at in range(0, 192, 64):
        expected[at + ahead : at + ahead + 64] = expected[at : at + 64] + 1
    load(tmp_path, shifting(192, ahead))(x)
    assert_close(x, expected)


def test_a_vector_function_must_stay_in_its_buffer(tmp_path):
    with pytest.raises(tile.AccessError, match="leaves its buffer of 1,024 bytes"):
        load(tmp_path, shifting(256, 8))(normal(f32, 256))


def test_a2_refuses_a_vector_function(tmp_path):
    with pytest.raises(tile.CompileError, match="SIMD vector function, which Ascend910B1 cannot"):
        load(tmp_path, shifting(192, 0), "a2")


@pytest.mark.parametrize(
    "backend", ["tile", pytest.param("bishengir", marks=pytest.mark.needs("vendor"))]
)
def test_attention_meets_on_chip_under_either_compiler(backend):
    q, k, v = normal(f16, 3, 1, 100, 32)
    out, options = np.zeros_like(q), tile.Options(backend=backend)
    program = attention.compile(
        q, k, v, out, CAUSAL=True, BM=64, BN=64, target="950", options=options
    )
    report = program(q, k, v, out)
    assert_close(out, reference(q, k, v, True), 2e-3)
    assert min(report.bytes(*path) for path in [("L0C", "UB"), ("UB", "L1"), ("UB", "REG")]) > 0
    assert report.bytes("L0C", "GM") == 0
    vendor_verifies(program.mlir("hivm"), "950")


def test_registers_have_no_bfloat16_division(tmp_path):
    text = shifting(192, 0).replace("f32", "bf16")
    load(tmp_path, text)(normal(tile.bfloat16, 256))
    with pytest.raises(tile.AccessError, match=r"has no arith\.divf on vector<64xbf16>"):
        load(tmp_path, text.replace("arith.addf", "arith.divf"))(normal(tile.bfloat16, 256))


def test_a_fixpipe_to_both_cores_cannot_apply_relu(tmp_path):
    q, k, v = normal(f16, 3, 1, 64, 32)
    text = attention.compile(q, k, v, q, BM=64, BN=64, target="950").mlir("hivm")
    relu = "fixpipe {pre_relu = #hivm.fixpipe_pre_relu_mode<NORMAL_RELU>, "
    with pytest.raises(tile.AccessError, match="both Vector cores cannot cast or apply ReLU"):
        load(tmp_path, text.replace("fixpipe {", relu))(q, k, v, np.zeros_like(q))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: tile.floor(x) + tile.round(y) + (x.T * y.T).T,
        lambda x, y: x * tile.max(y) - tile.sum(y, axis=0, keepdims=True),
    ],
    ids=["rounding and gathers", "masked and column reductions"],
)
@pytest.mark.needs("vendor")
def test_the_vendors_register_code_runs(function):
    run(function, 100, options=tile.Options(backend="bishengir", multibuffer=False))


def test_a_carried_tile_is_not_stored_after_its_last_use():
    def function(x, y):
        total = x
        for _ in tile.steps(300, 100):
            total = total + y
        return (total * 2).astype(tile.float16).astype(tile.float32)

    report, x, _ = run(function, 128)
    assert report.bytes("REG", "UB") == 4 * x.nbytes


COUNTED = """
func.func @main(%x: {gm}) attributes {{hacc.entry}} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0 : i64
  %step = arith.constant 32 : i64
  %address = memref.alloca() : memref<1xi64>
  memref.store %zero, %address[%c0] : memref<1xi64>
  %first = hivm.hir.pointer_cast(%zero) : {ub}
  hivm.hir.load ins(%x : {gm}) outs(%first : {ub})
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  scf.for %i = %c0 to %c3 step %c1 {{
    %old = memref.load %address[%c0] : memref<1xi64>
    %new = arith.addi %old, %step : i64
    memref.store %new, %address[%c0] : memref<1xi64>
    %from = hivm.hir.pointer_cast(%old) : {ub}
    %to = hivm.hir.pointer_cast(%new) : {ub}
    hivm.hir.vadd ins(%from, %from : {ub}, {ub}) outs(%to : {ub})
  }}
  %end = memref.load %address[%c0] : memref<1xi64>
  %last = hivm.hir.pointer_cast(%end) : {ub}
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  hivm.hir.store ins(%last : {ub}) outs(%x : {gm})
  return
}}
"""


def test_a_counter_on_the_stack_is_not_data(tmp_path):
    types = {"ub": UB(8), "gm": UB(8).replace("<ub>", "<gm>")}
    x = np.arange(8, dtype=f32)
    program = load(tmp_path, COUNTED.format(**types))
    assert program(x).seconds == program.estimate().seconds
    assert_close(x, np.arange(8) * 8)
