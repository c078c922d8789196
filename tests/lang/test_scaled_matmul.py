"""The MX product of the 950, against float64."""

import ml_dtypes
import numpy as np
import pytest
from support import assert_close, integers, matches_eager, normal, vendor_verifies

import tilelang_ascend as tile

e4m3, e5m2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
fp4, e8m0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu


@tile.kernel
def mx(A, SA, B, SB, C, BK: tile.Const = 512):
    for m, n in tile.grid(C.shape, (64, 256)):
        total = tile.zeros((m, n), tile.float32)
        for k in tile.steps(A.shape[1], BK):
            groups = slice(k.start // 32, tile.cdiv(k.stop, 32))
            total += tile.scaled_matmul(A[m, k], SA[m, groups], B[k, n], SB[groups, n])
        C[m, n] = total


def operands(left, right, m=70, k=730, n=261):
    sa, sb = (2.0 ** integers(int, -3, 3, *shape) for shape in [(m, -(-k // 32)), (-(-k // 32), n)])
    return [normal(left, m, k), sa.astype(e8m0), normal(right, k, n), sb.astype(e8m0)]


def reference(*given):
    a, sa, b, sb = (x.astype(np.float64) for x in given)
    return (a * sa.repeat(32, 1)[:, : len(b)]) @ (b * sb.repeat(32, 0)[: len(b)])


@pytest.mark.parametrize(
    "left, right, layout",
    [(e4m3, e5m2, np.asarray), (fp4, fp4, np.asarray), (fp4, fp4, np.asfortranarray)],
)
def test_tails_and_cuts_of_k(left, right, layout):
    a, sa, b, sb = operands(left, right)
    given, c = (a, sa, layout(b), layout(sb)), np.zeros((70, 261), np.float32)
    matches_eager(mx, *given, c, target="950", tolerance=1e-3)
    assert_close(c, reference(*given), 1e-3)
    if left is e4m3:
        vendor_verifies(mx.compile(*given, c, target="950").mlir(), "950")


def test_operands_of_two_widths():
    given, c = operands(e4m3, fp4, k=100, n=40), np.zeros((70, 40), np.float32)
    mx(*given, c, target="950", BK=64)
    assert_close(c, reference(*given), 1e-3)


def test_extreme_scales_cancel_and_nan_spreads():
    a, sa, b, sb = operands(e4m3, e4m3, 16, 64, 16)
    sa[:], sb[:], sa[3, 1] = 2.0**127, 2.0**-127, np.nan
    mx(a, sa, b, sb, c := np.zeros((16, 16), np.float32), target="950")
    assert_close(c, reference(a, sa, b, sb), 1e-4)
    assert np.isnan(c).any(1).nonzero()[0].tolist() == [3]


def test_operands_quantised_in_the_same_kernel():
    @tile.kernel
    def fused(X, B, SB, C):
        for m in tile.grid(C.shape[0], 32):
            x = X[m].reshape(m.size, -1, 32)
            scale = (tile.abs(x).max(2) / 6).astype(tile.float8_e8m0, "ceil")
            a = (x / scale[:, :, None]).astype(tile.float4_e2m1).reshape(m.size, X.shape[1])
            C[m] = tile.scaled_matmul(a, scale, B[:], SB[:])

    x, (_, _, b, sb) = normal(np.float32, 40, 128), operands(fp4, fp4, k=128, n=48)
    matches_eager(fused, x, b, sb, np.zeros((40, 48), np.float32), target="950", tolerance=1e-4)


def test_four_bits_take_half_the_time_of_the_cube():
    def busy(dtype):
        specs = [tile.Spec(x.shape, x.dtype) for x in operands(dtype, dtype, 64, 1024, 256)]
        report = mx.compile(*specs, tile.Spec((64, 256), tile.float32), target="950").estimate()
        return report._times[0].busy["M"]

    assert busy(fp4) == pytest.approx(busy(e4m3) / 2, rel=0.05)


@pytest.mark.parametrize(
    "at, wrong, target, message",
    [
        (0, lambda x: x, "a3", 'no scaled product; the target "950" has it'),
        (0, lambda x: x.astype(np.float16), "950", "`a` of tile.scaled_matmul must be a matrix"),
        (3, lambda x: x.view(np.uint8), "950", "`b_scale` of tile.scaled_matmul must be"),
        (1, lambda x: x[:, :1], "950", "each scale serves 32 elements"),
    ],
)
def test_wrong_use_is_refused(at, wrong, target, message):
    given = operands(fp4, fp4, 16, 64, 16)
    given[at] = wrong(given[at])
    with pytest.raises(tile.CompileError, match=message):
        mx(*given, np.zeros((16, 16), np.float32), target=target)
