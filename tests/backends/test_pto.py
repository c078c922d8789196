"""The route `pto`: its C++, compiled on the host, gives what the emulator gives."""

import re
import runpy

import numpy as np
import op_sweep
import pytest
from add_by_hand import add_by_hand
from flash_attention import attention
from matmul import matmul_pinned
from production_kernels import CASES
from pto_on_host import HostProgram
from support import assert_close, integers, normal

import tilelang_ascend as tile

f16, f32 = np.float16, np.float32
compiled_on_the_host = pytest.mark.needs("cxx")


def is_dense(x):
    """A copy would lose other strides, so those are only for inputs."""
    return isinstance(x, np.ndarray) and x.flags.c_contiguous


def agree(program, *arguments, tolerance=1e-5):
    """The usual HIVM, the route's HIVM with every check, and the C++ leave the same."""
    host = program if isinstance(program, HostProgram) else HostProgram(program)
    results = []
    for run in (host.usual, host.checked, host):
        results.append([x.copy() if is_dense(x) else x for x in arguments])
        run(*results[-1])
    for usual, checked, printed in zip(*results):
        assert_close(checked, usual, tolerance)
        assert_close(printed, usual, tolerance)
    return host


def check(kernel, *arguments, tolerance=1e-5, **consts):
    return agree(kernel.compile(*arguments, **consts), *arguments, tolerance=tolerance)


@compiled_on_the_host
@pytest.mark.parametrize(
    "name",
    [
        *("varlen_attention", "attention_backward", "w8a8", "rotary_interleaved"),
        *("quantise_groups", "min_p_sampling", "top_2_gating", "accept_drafts"),
    ],
)
def test_production_kernels(name):
    host = HostProgram(CASES[name].compile())
    CASES[name].verify(host)
    CASES[name].verify(host.checked)


@compiled_on_the_host
@pytest.mark.parametrize("name", ["float32", "int16"])
def test_every_op_and_cast(name):
    def compile_(*arguments, **consts):
        return HostProgram(op_sweep.sweep.compile(*arguments, **consts))

    assert op_sweep.differences(name, op_sweep.operations(name, "a2"), compile_) == {}


@compiled_on_the_host
def test_one_file_serves_every_size():
    spec = tile.Spec((2, "length", 32), f16)
    host = HostProgram(attention.compile(spec, spec, spec, spec))
    for length in (1, 150):
        qkv = [normal(f16, 2, length, 32, seed=seed) for seed in range(3)]
        agree(host, *qkv, np.zeros_like(qkv[0]), tolerance=3e-3)


@tile.kernel
def pinned(A, B, C):
    for m in tile.grid(A.shape[0], 64):
        a: tile.L0A = A[m, :]
        for n in tile.steps(B.shape[1], 64):
            C[m, n] = a @ tile.pin(B[:, n], tile.L1, buffers=1, address=98304)


@compiled_on_the_host
@pytest.mark.parametrize("dtype", [f16, f32, np.int8])
def test_pins_and_ragged_products(dtype):
    a, b = integers(dtype, -3, 4, 70, 40), integers(dtype, -3, 4, 40, 100)
    host = check(pinned, a, b, np.zeros((70, 100), f32))
    assert "TASSIGN(l1, 98304)" in host.exported.text
    check(matmul_pinned, a, b, np.zeros((70, 100), f32))


@compiled_on_the_host
def test_the_top_rows_of_a_product():
    @tile.kernel
    def top(A, B, C, rows):
        for _ in tile.grid(1):
            total = tile.alloc((64, 48), f32, tile.L0C)
            total[:, :] = A[:, :] @ B[:, :]
            C[:rows, :] = total[:rows, :]

    a, b, c = integers(f16, -3, 4, 64, 32), integers(f16, -3, 4, 32, 48), np.zeros((64, 48), f32)
    host = check(top, a, b, c, 20)
    agree(host, a, b, c, 64)


@compiled_on_the_host
def test_rows_too_far_apart_for_one_load_into_l1():
    wide = integers(f16, -3, 4, 20, 70_000)
    check(pinned, wide[:, :32], integers(f16, -3, 4, 32, 16), np.zeros((20, 16), f32))


@compiled_on_the_host
def test_the_authors_flags_are_printed():
    x = normal(f32, 4096)
    program = add_by_hand.compile(x, x, x)
    text = agree(program, x, x + 1, np.zeros_like(x)).exported.text
    for op in ("set_flag", "wait_flag"):
        assert len(re.findall(rf"(?m)^ *{op}\(", text)) == program.mlir().count(op)


@compiled_on_the_host
def test_a_short_load_spares_its_neighbours():
    @tile.kernel
    def overwrite(X, Y, Out):
        for m in tile.grid(X.shape[0], 4):
            rows = tile.alloc((4, 16), f32, tile.UB)
            rows[:, :] = X[m, :]
            rows[:, :3] = Y[m, :]
            Out[m, :] = rows

    check(overwrite, normal(f32, 8, 16), normal(f32, 8, 3), np.zeros((8, 16), f32))


@compiled_on_the_host
def test_sort_and_gather_on_the_scalar_unit():
    @tile.kernel
    def largest(X, Values, Places, Rising):
        for m in tile.grid(X.shape[0], 2):
            Values[m, :], Places[m, :] = tile.topk(X[m, :], 5)
            Rising[m, :] = tile.take_along_axis(X[m, :], tile.argsort(X[m, :]), 1)

    x = integers(f32, 0, 9, 3, 21)
    x[1, 4] = np.nan
    host = check(largest, x, np.zeros((3, 5), f32), np.zeros((3, 5), np.int32), np.zeros_like(x))
    assert any("the scalar unit does this `vsort`" in remark for remark in host.checked.remarks)


@compiled_on_the_host
def test_four_bits_stay_packed():
    @tile.kernel
    def halve(A, W, C, Halves):
        for n in tile.grid(C.shape[1], 192):
            w = W[:, n].astype(f16)
            C[:, n], Halves[:, n] = A[:, :] @ w, (w * 0.5).astype(tile.int4)

    a, w = integers(f16, -3, 4, 5, 8), integers(np.int8, -8, 8, 8, 236).astype(tile.int4)
    check(halve, a, w, np.zeros((5, 236), f32), np.zeros_like(w))


@compiled_on_the_host
def test_whole_tensors_take_several_launches():
    @tile.kernel
    def layers(X, W, Out):
        hidden = tile.maximum(X[:, :] @ W[:, :], 0)
        Out[:, :] = hidden - hidden.sum(axis=0, keepdims=True)

    x, w = integers(f16, -3, 4, 300, 48), integers(f16, -3, 4, 48, 40)
    assert len(check(layers, x, w, np.zeros((300, 40), f32)).exported.units) > 1


@compiled_on_the_host
def test_the_authors_text_stays_text(tmp_path):
    path = tmp_path / "odd name.py"
    path.write_text(
        "import tilelang_ascend as tile\n@tile.kernel\ndef exp(größe, int, _):\n"
        "    for dst in tile.grid(1):\n"
        "        int[:] = größe[:] + _  # */ $0 ??/ \\\n",
        encoding="utf-8",
    )
    host = check(runpy.run_path(str(path))["exp"], normal(f32, 8), np.zeros(8, f32), 2.5)
    assert "// odd name.py:5: int[:] = größe[:] + _  # */ $0" in host.exported.text
    assert host.exported.units[0].description["symbol"] == "exp_kernel"


def test_a_kernel_that_fills_ub_runs_but_leaves_no_room_for_scratch():
    @tile.kernel
    def centre(X, Out):
        for m in tile.grid(X.shape[0], 47):
            x = X[m, :]
            Out[m, :] = x - x.sum(axis=1, keepdims=True)

    x, out = integers(f32, 0, 3, 47, 1024), np.zeros((47, 1024), f32)
    program = centre.compile(x, out)
    program(x, out)
    assert_close(out, x - x.sum(axis=1, keepdims=True))
    with pytest.raises(tile.CapacityError, match="scratch of the route"):
        program.export("pto")


def test_refusals_name_their_cause():
    @tile.kernel
    def peak(X, Out):
        for m in tile.grid(X.shape[0], 8):
            tile.atomic_max(Out, slice(None), X[m, :].max(axis=0))

    specs = tile.Spec((16, 8), f32), tile.Spec((8,), f32)
    with pytest.raises(tile.CompileError, match=r"(?s)atomic `max`.*tile\.atomic_max\(Out"):
        peak.compile(*specs).export("pto")
    with pytest.raises(tile.CompileError, match="950"):
        peak.compile(*specs, target="950").export("pto")
