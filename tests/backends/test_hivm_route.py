"""The route `hivm`. Each export holds every call to the signature that Huawei's library defines."""

import re

import numpy as np
import pytest
from add_by_hand import add_by_hand
from matmul import matmul_pinned
from matmul_by_hand import matmul_by_hand
from production_kernels import CASES, Case
from shipping import shipped
from softmax import softmax
from support import TARGETS, normal

import tilelang_ascend as tile
from tilelang_ascend.backends.library_calls import check_calls
from tilelang_ascend.backends.routes import export
from tilelang_ascend.runtime.program import estimated_seconds
from tilelang_ascend.target import toolchain
from tilelang_ascend.target.chips import chip_named

pytestmark = pytest.mark.needs("vendor")

f16, f32 = np.float16, np.float32
PRODUCT = normal(f16, 70, 200), normal(f16, 200, 48), np.zeros((70, 48), f32)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "name", ["paged_attention", "w4a16", "rotary_interleaved", "top_p_sampling"]
)
def test_production_kernels(name, target):
    CASES[name].verify(shipped(CASES[name].compile(target), "hivm"))


@tile.kernel
def stationary(A, B, C):
    for m in tile.grid(A.shape[0], 32):
        weights = tile.pin(B[:, :], tile.L1, buffers=1, address=98304)
        acc = tile.zeros((m, 48), f32)
        for k in tile.steps(A.shape[1], 64):
            acc += A[m, k] @ weights[k, :]
        C[m, :] = tile.pin(acc * 2, tile.UB, buffers=1, address=65536)


@pytest.mark.parametrize("target", TARGETS)
def test_pins_in_ub_and_l1_survive(target):
    program = stationary.compile(*PRODUCT, target=target)
    text = program.export("hivm")
    assert re.search(r"pointer_cast\(%c98304\w*\).*<cbuf>", text)
    assert re.search(r"pointer_cast\(%c65536\w*\).*<ub>", text)
    assert re.search(r"memref<3x13x16x16xf16, strided<\[3328, 256, 16, 1\], offset: \?>", text)
    for case in (Case(stationary, PRODUCT, 1e-3), Case(matmul_pinned, PRODUCT, 1e-3)):
        case.verify(shipped(case.compile(target), "hivm"))


def test_the_authors_flags_survive():
    case = Case(add_by_hand, (*normal(f32, 2, 9000), np.zeros(9000, f32)), 0)
    program = case.compile()
    for kind in ("set_flag", "wait_flag"):
        assert program.export("hivm").count(kind) == program.mlir().count(kind) > 0
    case.verify(shipped(program, "hivm"))


def test_a_buffer_in_l0_is_refused_by_name():
    with pytest.raises(tile.CompileError, match=r"(?s)buffer in L0A.*tile.alloc"):
        matmul_by_hand.compile(*PRODUCT).export("hivm")


@pytest.mark.parametrize("target", TARGETS)
def test_the_description_matches_the_entry(target):
    program = stationary.compile(*PRODUCT, target=target)
    (unit,) = export(program._compiled, "hivm", estimated_seconds).units
    described = [argument["kind"] for argument in unit.description["arguments"]]
    entries = re.findall(r"func.func @stationary_mix_ai[cv]\((.*?)\) attributes", unit.text)
    assert len(entries) == 2
    for entry in entries:
        types = re.findall(r"%arg\d+: (memref<\d+x|i64)", entry)  # a static shape is a bare pointer
        assert [{"i": "scalar", "m": "pointer"}[type_[0]] for type_ in types] == described
    assert unit.description["argument_bytes"] == 8 * len(described)
    set_up = ["set_mask_norm", "set_ffts_base_addr %arg0"] if target == "a2" else ["set_ctrl false"]
    assert [unit.text.count(step) for step in set_up] == [2] * len(set_up)
    assert not re.search(r"= vector\.|hivm.hir.v", unit.text)


@tile.kernel
def exchange(A, B, Middle, Out):
    for m in tile.grid(A.shape[0], 16):
        Middle[m, :] = tile.exp(A[m, :] @ B[:, :] / 9 if B is not None else A[m, :] * 1)
        tile.sync_all()
        Out[m, :] = Middle[32 - m.start : 48 - m.start, :] + 1


@pytest.mark.parametrize("mixed", [False, True])
def test_a_barrier_over_all_blocks_becomes_flags(mixed):
    a, b, (middle, out) = normal(f16, 48, 16), normal(f16, 16, 16), np.zeros((2, 48, 16), f32)
    program = exchange.compile(a, b if mixed else None, middle, out)
    text = program.export("hivm")
    assert "INTER_BLOCK" in text and "set_ffts_base_addr" in text and "sync_block[" not in text
    shipped(program, "hivm")(a, *[b] * mixed, middle, out)
    np.testing.assert_array_equal(out, middle.reshape(3, 16, 16)[::-1].reshape(48, 16) + 1)


def test_the_check_of_calls_can_fail():
    chip, x = chip_named("a2"), normal(f32, 20, 300)
    text = softmax.compile(x, x.copy()).export("hivm")
    handed = toolchain.handed_on(text, chip, ["--enable-hivm-compile=false"])
    check_calls(handed)
    short = re.sub(r"(private @vsub_2d_float\()memref<.*?<ub>>, ", r"\1", handed)
    for broken, message in (
        (handed.replace("vexp_", "vexpo_"), "has no routine `vexpo_"),
        (short, r"`vsub_2d_float` takes \(ptr, ptr, ptr, ptr\)"),
        (
            handed.replace("hivm.hir.set_mask_norm", "hivm.hir.vtanh"),
            "instruction for `hivm.hir.vtanh`",
        ),
    ):
        with pytest.raises(tile.CompileError, match=message):
            check_calls(broken)


@pytest.mark.parametrize("shape", [(4, 8), (4, 6), (5, 8), (5, 6)])
def test_short_rows_get_one_scratch_operand(shape):
    @tile.kernel
    def sums(X, Planes, Rows):
        for m, n in tile.grid(X.shape[:2], (2, 4)):
            Planes[m, n, :] = X[m, n, :].sum(axis=2, keepdims=True)
            Rows[m.start, n, :] = X[m.start, n, :].max(axis=1, keepdims=True)

    x, planes, rows = normal(f32, *shape, 50), *np.zeros((2, *shape, 1), f32)
    shipped(sums.compile(x, planes, rows), "hivm")(x, planes, rows)
    np.testing.assert_allclose(planes, x.sum(2, keepdims=True), atol=1e-4)
    np.testing.assert_array_equal(rows[::2], x[::2].max(2, keepdims=True))
