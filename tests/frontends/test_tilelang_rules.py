"""What a device would reject in an ascendc_pto kernel, each beside a twin that it would accept."""

import numpy as np
import pytest

import tilelang_ascend as tile
from tilelang_ascend.frontends.tilelang import module_named
from tilelang_ascend.frontends.tilelang.ops.ascendc import TABLE
from tilelang_ascend.frontends.tilelang.rules.tables import ROUTINES
from tilelang_ascend.runtime.session import overriding

pytestmark = pytest.mark.filterwarnings("ignore::tilelang_ascend.DeviceWarning")

tilelang, T = module_named("tilelang"), module_named("tilelang.language")
KEYS = tilelang.PassConfigKey
AUTO = {KEYS.TL_ASCEND_AUTO_SYNC: True}


def vector_kernel(step, source="float32", result=None, shape=(4, 64), **options):
    """`step(y, x)` between two barriers. `y` starts as a copy of the argument `Y`."""
    result = result or source

    @T.prim_func
    def main(X: T.Tensor(shape, source), Y: T.Tensor(shape, result)):
        with T.Kernel(1, threads=1, is_npu=True), T.Scope("V"):
            x, y = T.alloc_ub(shape, source), T.alloc_ub(shape, result)
            T.copy(X, x)
            T.copy(Y, y)
            T.barrier_all()
            step(y, x)
            T.barrier_all()
            T.copy(y, Y)

    return tilelang.compile(main, out_idx=[1], **options)


def run(step, source="float32", result=None, x=None, **options):
    x = np.arange(256).reshape(4, 64) if x is None else x
    return vector_kernel(step, source, result, x.shape, **options)(x.astype(source))


def warnings_of(kernel):
    return " ".join(map(str, kernel.report.warnings))


def add(y, x):
    T.tile.add(y, x, x)


def cast(mode):
    return lambda y, x: T.tile.cast(y, x, mode, 256)


def test_each_routine_in_the_table_is_an_operation():
    assert {f"tile.{name}" for name in ROUTINES} <= set(TABLE)


@pytest.mark.parametrize(
    ("step", "source", "result", "message"),
    [
        (add, "int8", None, "T.tile.add has no form for int8 on A2"),
        (add, "bfloat16", None, "no form for bfloat16"),
        (add, "int64", None, "no form for int64"),
        (add, "float16", "float32", "one type, not float16 and float32"),
        (lambda y, x: T.tile.div(y, x, x), "int32", None, r"Div\.md"),
        (lambda y, x: T.tile.exp(y, x), "int32", None, "no form for int32"),
        (lambda y, x: T.tile.exp(y[0, :], x), "float32", None, "same size, not 64 and 256"),
        (lambda y, x: T.reduce_sum(x, y, dim=0), "float16", None, "only along rows"),
        (cast("CAST_RINT"), "float32", "int8", "no cast from float32 to int8"),
        (cast("CAST_NONE"), "int8", "float32", "int8 goes to float16"),
        (cast("CAST_NONE"), "float32", "int32", "no mode CAST_NONE"),
        (cast("CAST_RINT"), "float16", "float32", "It takes CAST_NONE"),
        (lambda y, x: T.copy(x, y), "float16", "bfloat16", "no cast from float16 to bfloat16"),
        (lambda y, x: T.tile.merge_sort(y, x[0, :], x[1, :]), "float16", None, "takes float32"),
        (lambda y, x: T.pipe_barrier("S"), "float32", None, "hardware error"),
        (lambda y, x: T.copy(x, y, unit_flag=3), "float32", None, "`unit_flag` of T.copy"),
    ],
)
def test_what_would_not_compile_is_refused(step, source, result, message):
    with pytest.raises(tile.CompileError, match=rf"(?s){message}.*step\(y, x\)"):
        run(step, source, result)


def test_the_types_follow_the_chip_and_the_back_end():
    x = np.arange(256).reshape(4, 64) % 50
    np.testing.assert_array_equal(run(add, "int16", x=x), 2 * x)
    np.testing.assert_array_equal(run(add, "int8", x=x, platform="A5"), 2 * x)
    np.testing.assert_array_equal(run(cast("CAST_RINT"), "float16", "float32", x, target="pto"), x)


@pytest.mark.parametrize("step", [cast("CAST_NONE"), lambda y, x: T.copy(x, y)])
@pytest.mark.parametrize(("wide", "narrow"), [("int32", "int16"), ("int64", "int32")])
def test_narrowing_saturates(step, wide, narrow):
    limits = np.iinfo(narrow)
    x = np.arange(-128, 128).reshape(4, 64) * (limits.max // 50)
    np.testing.assert_array_equal(run(step, wide, narrow, x), x.clip(limits.min, limits.max))


@T.macro
def scaled_by_an_element(y, x):
    T.tile.mul(y, x, x[0, 3])


@T.macro
def shifted_in_a_loop(y, x):
    for at in T.serial(2):
        T.tile.abs(x[0, at * 8 : at * 8 + 32], x[0, 0:32])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda y, x: T.tile.max(y[:, 8:24], x[:, 8:24], 1.0), "not contiguous"),
        (lambda y, x: T.tile.fill(y[:, 0:32], 1.0), "not contiguous"),
        (lambda y, x: T.tile.abs(x[0, 8:40], x[0, 0:32]), "covers a source in part"),
        (shifted_in_a_loop, "covers a source in part"),
        (lambda y, x: T.tile.silu(x, x), "over its own source"),
        (lambda y, x: T.tile.cast(y, x, "CAST_RINT", 512), r"more elements \(512\) than `dst`"),
        (scaled_by_an_element, "only the first index"),
        (lambda y, x: T.tile.sort(y, x, 0), r"a count \(0\) from 1"),
        (lambda y, x: T.tile.sort(y, x, 129), r"more elements \(320\) than `dst`"),
        (lambda y, x: T.tile.topk(y, x, 9, 8), r"K \(9\) from 1"),
        (lambda y, x: T.tile.compare(y, x[0, 0:32], 0.0, "GT"), "multiple of 256 bytes"),
        (lambda y, x: T.copy(x[0, 0:12], y[0, 0:12]), "rounded down"),
        (lambda y, x: T.copy(x[:, 0:12], y[:, 0:12]), "rounded down"),
    ],
)
def test_what_would_misbehave_is_a_finding(step, message):
    with pytest.raises(tile.AccessError, match=message):
        run(step)


@T.macro
def within_the_rules(y, x):
    T.tile.max(y[1:3, :], x[1:3, :], 100.0)
    T.tile.abs(x[0:3, :], x[1:4, :])  # the destination trails by a whole repeat
    for row in T.serial(2):
        T.tile.add(x[row, :], x[row, :], x[3, :])
    T.tile.sigmoid(y[3, :], x[3, :], tmp=x)
    T.copy(x[0, 0:16], y[0, 0:16])


def test_rows_and_trailing_destinations_are_no_finding():
    x = np.arange(256.0).reshape(4, 64)
    first = np.pad((x[1] + x[3])[:16], (0, 48))
    wanted = [first, *np.maximum(x[1:3], 100), np.ones(64)]
    np.testing.assert_allclose(run(within_the_rules), wanted)


def test_a_finding_can_be_a_warning_and_needs_its_line_to_run():
    @T.macro
    def guarded(y, x):
        if x[0, 0] > 0:
            T.tile.transpose(x, x)

    kernel = vector_kernel(guarded, shape=(32, 32))
    kernel(np.zeros((32, 32), np.float32))
    with pytest.raises(tile.AccessError, match="over its own source"):
        kernel(np.ones((32, 32), np.float32))
    with overriding(checks="warn"), pytest.warns(RuntimeWarning, match="over its own source"):
        kernel(np.ones((32, 32), np.float32))


def two_steps(y, x):
    T.tile.exp(y, x)
    T.tile.add(y, y, y)


@pytest.mark.parametrize(
    ("options", "ordered"),
    [
        ({}, True),
        ({"compile_flags": ["--cce-auto-sync=off"]}, False),
        ({"compile_flags": "--cce-auto-sync=off --cce-auto-sync=on"}, True),
        ({"compile_flags": ["--cce-auto-sync=off"], "pass_configs": AUTO}, True),
        ({"target": "pto"}, True),
        ({"target": "pto", "pass_configs": {KEYS.TL_ASCEND_AUTO_SYNC_VS: False}}, False),
    ],
)
def test_options_add_and_remove_sync(options, ordered):
    zeros = np.zeros((4, 64))
    if ordered:
        assert (run(two_steps, x=zeros, **options) == 2).all()
    else:
        with pytest.raises(tile.RaceError, match="pipe V"):
            run(two_steps, x=zeros, **options)


def test_the_environment_turns_the_compilers_sync_off(monkeypatch):
    monkeypatch.setenv("TL_CCE_AUTO_SYNC", "off")
    with pytest.raises(tile.RaceError):
        run(two_steps)
    with pytest.raises(tile.TileError, match="on or off, not 'maybe'"):
        run(two_steps, compile_flags=["--cce-auto-sync=maybe"])


def test_ignored_options_are_named():
    configs = {KEYS.TL_ASCEND_TAIL_MASK: True, KEYS.TL_ASCEND_AUTO_CV_SYNC: True, **AUTO}
    kernel = vector_kernel(add, pass_configs=configs, compile_flags=["-O3"], verbose=True)
    kernel(np.ones((4, 64), np.float32))
    said = warnings_of(kernel)
    assert len(kernel.report.warnings) == 3
    assert "tl.ascend_tail_mask" in said and "-O3" in said and "does nothing without" in said


def test_automatic_sync_between_cores_goes_by_the_name_workspace():
    @T.prim_func
    def main(A: T.Tensor((16, 16), "float16"), C: T.Tensor((16, 16), "float32")):
        with T.Kernel(1, is_npu=True) as (_, core):
            a, c = T.alloc_L1((16, 16), "float16"), T.alloc_L0C((16, 16), "float32")
            half = T.alloc_ub((8, 16), "float32")
            T.copy(A, a)
            T.gemm_v0(a, a, c, init=True)
            T.copy(c, C)
            T.copy(C[core * 8, 0], half)
            T.tile.abs(half, half)
            T.copy(half, C[core * 8, 0])

    a, configs = np.ones((16, 16), np.float16), {**AUTO, KEYS.TL_ASCEND_AUTO_CV_SYNC: True}
    with pytest.raises(tile.RaceError):
        tilelang.compile(main, 1, pass_configs=configs)(a)
    configs[KEYS.TL_ASCEND_AUTO_CV_COMBINE] = True
    kernel = tilelang.compile(main, 1, pass_configs=configs)
    assert (kernel(a) == 16).all() and "Rename `C`" in warnings_of(kernel)


def test_a_scalar_operand_from_a_buffer_drains_the_core():
    @T.prim_func
    def main(X: T.Tensor((64,), "float32"), Y: T.Tensor((64,), "float32")):
        with T.Kernel(1, threads=1, is_npu=True), T.Scope("V"):
            x = T.alloc_ub((64,), "float32")
            T.copy(X, x)
            T.tile.mul(x, x, x[3])
            T.barrier_all()
            T.copy(x, Y)

    x = np.arange(64, dtype=np.float32)
    kernel = tilelang.compile(main, out_idx=[1], compile_flags="--cce-auto-sync=off")
    np.testing.assert_array_equal(kernel(x), 3 * x)


def product(m, n, k, dtype="float16", held=None, target="ascendc", **keywords):
    @T.prim_func
    def main(A: T.Tensor((m, k), dtype), B: T.Tensor((k, n), dtype), C: T.Tensor((m, n), "float")):
        with T.Kernel(1, is_npu=True), T.Scope("C"):
            a, b = T.alloc_L1((m, k), dtype), T.alloc_L1((k, n), dtype)
            c = T.alloc_L0C((m, n), "float")
            T.copy(A, a)
            T.copy(B, b)
            if held is not None:
                T.set_flag("mte1", "mte2", held)
            T.gemm_v0(a, b, c, init=True, **keywords)
            if held is not None:
                T.wait_flag("mte1", "mte2", held)
            T.copy(c, C)

    kernel = tilelang.compile(main, out_idx=[2], target=target)
    assert (kernel(np.ones((m, k), dtype), np.ones((k, n), dtype)) == k).all()
    return kernel


def test_a_product_must_fit_as_its_routine_cuts_it():
    product(64, 512, 128)
    with pytest.raises(tile.CompileError, match=r"L0B overflow.*issue 1313"):
        product(64, 512, 128, target="pto")
    product(64, 512, 128, target="pto", kL0Size=64)
    with pytest.raises(tile.CompileError, match=r"L0A overflow.*two slots"):
        product(128, 128, 256, "float32")
    with pytest.raises(tile.CompileError, match="kL0Size is a multiple of 16"):
        product(16, 16, 16, kL0Size=24)


@pytest.mark.parametrize(("target", "taken"), [("ascendc", 0), ("pto", 1)])
def test_a_product_has_its_own_events(target, taken):
    with pytest.raises(tile.SyncError, match="set twice"):
        product(16, 16, 16, held=taken, target=target)
    assert not product(16, 16, 16, held=7, target=target).report.warnings


def test_event_ids_beyond_the_manual():
    assert "above 7" in warnings_of(product(16, 16, 16, held=10))
    with pytest.raises(tile.SyncError, match="id out of range"):
        product(16, 16, 16, held=11)


def test_sync_all_has_its_own_cross_core_ids():
    def kernel(flag):
        @T.prim_func
        def main(X: T.Tensor((8,), "float32")):
            with T.Kernel(1, is_npu=True):
                with T.Scope("C"):
                    T.set_cross_flag("FIX", flag)
                T.sync_all()
                with T.Scope("V"):
                    T.wait_cross_flag(flag)

        return tilelang.compile(main)

    kernel(10)(np.zeros(8, np.float32))
    with pytest.raises(tile.SyncError, match="flag 11 is still set at a barrier"):
        kernel(11)(np.zeros(8, np.float32))


def scalar_stores(pitch, copied=False):
    @T.prim_func
    def main(Y: T.Tensor((64,), "int32")):
        with T.Kernel(2, is_npu=True) as (block, _):
            if copied:
                y = T.alloc_ub((8,), "int32")
                T.tile.fill(y, 7)
                T.copy(y, Y[block * pitch + 8])
            Y[block * pitch] = block + 1

    kernel = tilelang.compile(main, out_idx=[0], pass_configs=AUTO)
    assert kernel(np.zeros(64, np.int32))[pitch] == 2
    return warnings_of(kernel)


def test_scalar_stores_go_through_cache_lines():
    assert "cache" not in scalar_stores(16)
    with pytest.raises(tile.RaceError, match=r"(?s)shared cache line.*bytes 0 to 63 of `Y`"):
        scalar_stores(15)
    assert "stale bytes" in scalar_stores(16, copied=True)


def copying(shape, dtype="float32", blocks=1, atomic=False, planned=True):
    @T.prim_func
    def main(X: T.Tensor(shape, dtype), Y: T.Tensor(shape, dtype)):
        with T.Kernel(blocks, threads=1, is_npu=True):
            x = T.alloc_ub(shape, dtype)
            T.copy(X, x)
            if atomic:
                T.tile.atomic_add(Y, x)
            else:
                T.copy(x, Y)

    configs = {**AUTO, KEYS.TL_ASCEND_MEMORY_PLANNING: planned}
    return tilelang.compile(main, out_idx=[1], pass_configs=configs)(np.ones(shape, dtype))


def test_the_limits_of_copies_and_memory():
    assert copying((4095, 8)).all() and copying((49088,)).all()
    with pytest.raises(tile.AccessError, match=r"too many rows \(4,096\)"):
        copying((4096, 8))
    with pytest.raises(tile.CapacityError, match="196,352 beside those that TileLang reserves"):
        copying((49152,))
    with pytest.warns(tile.DeviceWarning, match="last 256 bytes"):
        assert copying((49152,), planned=False).all()
    with pytest.raises(tile.CompileError, match="atomic_add has no form for int64"):
        copying((8,), "int64", atomic=True)


def test_the_limit_on_blocks():
    with pytest.raises(tile.CompileError, match="at most 65,535 blocks"):
        copying((8,), blocks=65536)
    rows = T.symbolic("rows")

    @T.prim_func
    def main(Y: T.Tensor((rows, 8), "float32")):
        with T.Kernel(rows, threads=1, is_npu=True) as block:
            y = T.alloc_ub((8,), "float32")
            T.tile.fill(y, 1)
            T.copy(y, Y[block, :])

    kernel = tilelang.compile(main, pass_configs=AUTO)
    kernel(y := np.zeros((3, 8), np.float32))
    assert y.all()
    with pytest.raises(tile.TileError, match=r"65,?535"):
        kernel(np.zeros((65536, 8), np.float32))
