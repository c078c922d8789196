"""Each pass keeps its one structural promise, and changes no result."""

import re

import numpy as np
import pytest
from add import add
from flash_attention import attention
from hypothesis import given, settings
from hypothesis import strategies as st
from layernorm import layernorm
from linear_gelu import linear_gelu
from matmul import matmul
from support import ALL_TARGETS, by_rows, matches_eager, normal

import tilelang_ascend as tile

f16, f32 = np.float16, np.float32


def spec(*shape, dtype=f16):
    return tile.Spec(shape, dtype)


def count(program, op, stage="hivm"):
    return len(re.findall(rf"{op}\b", program.mlir(stage)))


def off(*names):
    return tile.Options(**dict.fromkeys(names, False))


def test_a_chain_works_in_place():
    x, out = normal(f32, 8, 256), np.zeros((8, 256), f32)

    def chain(x, y):
        return tile.exp(x * 2 + 1) - 3

    assert matches_eager(by_rows, x, x, out, F=chain).peak("UB") == x.nbytes
    assert (
        matches_eager(by_rows, x, x, out, F=chain, options=off("in_place")).peak("UB")
        == 2 * x.nbytes
    )


def test_blocks_loop_over_the_cores():
    x = normal(f32, 200 * 64)
    for options, blocks in ((None, 48), (off("blockify"), 200)):
        report = matches_eager(add, x, x, x * 0, BLOCK=64, options=options)
        assert report.to_dict()["launches"][0]["blocks"] == blocks


def test_blocks_in_patches_cover_the_grid():
    a, b = normal(f16, 19 * 16, 16), normal(f16, 16, 27 * 16)
    matches_eager(matmul, a, b, np.zeros((19 * 16, 27 * 16), f32), BM=16, BN=16)


def test_invariant_loads_leave_the_block_loop():
    x, gain = normal(f32, 960, 64), normal(f32, 64)
    for options, loads in ((None, 48), (off("hoist"), 120)):
        report = matches_eager(layernorm, x, gain, gain, x * 0, options=options)
        assert report.bytes("GM", "UB") == x.nbytes + 2 * loads * gain.nbytes


def test_slots_are_given_up_one_buffer_at_a_time():
    def slots(block, options=None):
        text = add.compile(*[spec(2**23, dtype=f32)] * 3, BLOCK=block, options=options).mlir("plan")
        return sorted(map(int, re.findall(r"tile.buffers = (\d)", text)))

    assert [slots(4096), slots(12288), slots(16384), slots(24576)] == [
        [2, 3],
        [2, 2],
        [1, 2],
        [1, 1],
    ]
    assert slots(4096, off("multibuffer")) == [1, 1]


@tile.kernel
def placed(X, Out, SLOTS: tile.Const, AT: tile.Const):
    for m in tile.grid(1):
        for i in tile.steps(X.shape[0], 256):
            Out[i] = tile.pin(X[i], tile.UB, buffers=SLOTS, address=AT) + m


def test_a_pin_sets_slots_and_address():
    x = normal(f32, 4096)
    assert matches_eager(placed, x, x * 0, SLOTS=4, AT=65536).peak("UB") == 65536 + 4 * 1024
    with pytest.raises(tile.CompileError, match="not a multiple of 32"):
        placed(x, x * 0, SLOTS=1, AT=4)


@tile.kernel
def relu_product(A, B, C):
    for m in tile.grid(A.shape[0], 64):
        C[m, :] = tile.maximum(A[m, :] @ B[:, :].T, 0)


def test_cast_relu_and_transpose_stay_on_the_cube():
    a, b, c = normal(f16, 100, 70), normal(f16, 50, 70), np.zeros((100, 50), f16)
    report = matches_eager(relu_product, a, b, c, tolerance=2e-3)
    assert report.bytes("L0C", "GM") == c.nbytes and report.peak("UB") == 0


def test_a_column_major_operand_needs_no_vector_work():
    a, b = normal(f16, 70, 100).T, normal(f16, 90, 70).T
    assert matches_eager(matmul, a, b, np.zeros((100, 90), f32), tolerance=1e-4).peak("UB") == 0


def test_l1_tiles_are_cut_to_fit_l0():
    a, b = normal(f16, 128, 500), normal(f16, 500, 256)
    report = matches_eager(matmul, a, b, np.zeros((128, 256), f32), tolerance=1e-4, BK=512)
    assert (report.transfers("GM", "L1"), report.transfers("L1", "L0B")) == (2, 8)
    assert report.bytes("L1", "L0B") == b.nbytes


@tile.kernel
def prefetching(A, B, C, Choice):
    for m in tile.grid(A.shape[0], 32):
        a: tile.L1 = A[m, :32]
        acc = tile.zeros((m, 32))
        for k in range(3):
            b = B[:32, :] if Choice[k] > 0 else B[32:, :]
            acc += a @ b
            a: tile.L1 = A[m, (k + 1) * 32 : (k + 2) * 32]
        C[m, :] = acc


def test_l1_is_kept_through_loops_and_branches():
    arguments = normal(f16, 50, 128), normal(f16, 64, 32), np.zeros((50, 32), f32)
    report = matches_eager(prefetching, *arguments, np.array([1, 0, 1]), tolerance=1e-4)
    assert report.peak("UB") == 0


def test_both_vector_cores_share_the_rows():
    x, w = normal(f16, 128, 64), normal(f16, 64, 128)
    arguments = x, w, normal(f32, 128), np.zeros((128, 128), f16)
    shared, alone = (
        matches_eager(linear_gelu, *arguments, tolerance=2e-3, options=o)
        for o in (None, off("subtile"))
    )
    assert (shared.transfers("UB", "GM"), alone.transfers("UB", "GM")) == (2, 1)
    assert shared.bytes("UB", "GM") == alone.bytes("UB", "GM")


@pytest.mark.parametrize("causal", [False, True])
def test_stages_of_a_loop_are_skewed(causal):
    arguments = [spec(2, 512, 64)] * 4
    assert count(attention.compile(*arguments, CAUSAL=causal), "tile.lag", "cv_pipeline") >= 3
    plain = attention.compile(*arguments, CAUSAL=causal, options=off("cv_pipeline"))
    assert count(plain, "tile.lag", "cv_pipeline") == 0


def test_implied_sync_is_dropped():
    programs = [
        attention.compile(*[spec(30, 512, 64)] * 4, options=o) for o in (None, off("prune_sync"))
    ]
    assert count(programs[0], "set_flag") < count(programs[1], "set_flag")


@tile.kernel
def many_streams(X, Out):
    for m in tile.grid(X.shape[1], 8):
        rows = [X[k, m] for k in range(12)]
        for k in range(12):
            Out[k, m] = rows[k] * 2


def test_more_buffers_than_event_ids():
    x = normal(f32, 12, 1300)
    matches_eager(many_streams, x, x * 0)


def test_the_same_input_gives_the_same_bytes():
    arguments = [spec(30, 500, 64)] * 4
    first, second = (
        tile.kernel(attention.__wrapped__).compile(*arguments, CAUSAL=True) for _ in range(2)
    )
    assert first.mlir("hivm") == second.mlir("hivm")


@tile.kernel
def mixed(A, B, Bias, C, Peak, TILES: tile.Const, PINS: tile.Const):
    def pinned(value, at):
        return value if PINS[at] is None else tile.pin(value, PINS[at])

    for m in tile.grid(A.shape[0], TILES[0]):
        peak = tile.full((m,), -1e9)
        for n in tile.steps(B.shape[1], TILES[1]):
            acc = tile.zeros((m, n))
            for k in tile.steps(A.shape[1], TILES[2]):
                acc += pinned(A[m, k], 0) @ pinned(B[k, n], 1)
            y = pinned(tile.tanh(pinned(acc, 2) + Bias[n]), 3)
            peak = tile.maximum(peak, tile.max(y, axis=1))
            C[m, n] = y
        Peak[m] = peak


def _memories(*names):
    return st.sampled_from([None, *(getattr(tile, name) for name in names)])


@settings(max_examples=120)
@given(
    sizes=st.tuples(*[st.integers(0, 90)] * 3),
    tiles=st.tuples(*[st.integers(5, 70)] * 3),
    pins=st.tuples(
        _memories("GM", "UB", "L1", "L0A"),
        _memories("GM", "UB", "L1", "L0B"),
        _memories("GM", "UB", "L0C"),
        _memories("GM", "UB", "L1"),
    ),
    dtype=st.sampled_from([tile.float16, tile.bfloat16, tile.float32]),
    target=st.sampled_from(ALL_TARGETS),
    without=st.sets(
        st.sampled_from(["multibuffer", "subtile", "cv_pipeline", "hoist", "in_place"]), max_size=1
    ),
)
def test_compiled_equals_eager_for_any_shapes_tiles_and_pins(
    sizes, tiles, pins, dtype, target, without
):
    m, n, k = sizes
    arguments = (
        normal(dtype, m, k),
        normal(dtype, k, n),
        normal(f32, n),
        normal(f32, m, n),
        normal(f32, m),
    )
    matches_eager(
        mixed,
        *arguments,
        tolerance=1e-4,
        target=target,
        options=off(*without),
        TILES=tiles,
        PINS=pins,
    )


@tile.kernel
def transposed_into_l0(A, B, C):
    for share in tile.grid(B.shape[0], 48):
        for n in tile.steps(share.stop, 32, start=share.start):
            b: tile.L0B = B[n, :].T
            acc = tile.zeros((A.shape[0], n))
            acc += A[:, :] @ b
            C[:, n] = acc


def test_a_pinned_transpose_happens_on_the_way_into_l0():
    a, b, c = normal(f16, 20, 40), normal(f16, 100, 40), np.zeros((20, 100), f32)
    assert matches_eager(transposed_into_l0, a, b, c, tolerance=1e-4).peak("UB") == 0


@tile.kernel
def summed_in(A, B, C, MEMORY: tile.Const):
    for m in tile.grid(A.shape[0], 32):
        acc = tile.pin(tile.zeros((m, B.shape[1])), MEMORY)
        for k in tile.steps(A.shape[1], 32):
            part: tile.L0C = A[m, k] @ B[k, :]
            acc += part
        C[m, :] = acc


@pytest.mark.parametrize(("memory", "trips"), [(tile.L0C, 1), (tile.UB, 3)])
def test_a_pin_decides_where_products_are_summed(memory, trips):
    a, b, c = normal(f16, 50, 96), normal(f16, 96, 40), np.zeros((50, 40), f32)
    report = matches_eager(summed_in, a, b, c, tolerance=1e-4, MEMORY=memory)
    assert report.bytes("L0C", "GM") == trips * c.nbytes


def test_a_guarded_loop_body_keeps_its_two_slots_busy():
    def copy_rows(X, Out, GUARDED: tile.Const):
        for m in tile.grid(X.shape[0], 64):
            for row in range(m.start, m.stop):
                if not GUARDED or row != 5:
                    Out[row, :] = X[row, :]

    kernel, rows = tile.kernel(copy_rows), [spec(3072, 1024)] * 2
    guarded, plain = (kernel.compile(*rows, GUARDED=g).estimate().seconds for g in (True, False))
    assert guarded < 1.1 * plain
