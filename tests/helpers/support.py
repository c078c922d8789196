"""What several test files share."""

import numpy as np
from extras import have

import tilelang_ascend as tile
from tilelang_ascend.target import toolchain
from tilelang_ascend.target.chips import chip_named

TARGETS = ["a2", "950"]  # A3 has the same cores as A2
ALL_TARGETS = ["a2", "a3", "950"]


def normal(dtype, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def integers(dtype, low, high, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def assert_close(actual, expected, tolerance=0):
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.dtype.kind in "iub":
        np.testing.assert_array_equal(actual, expected)
    else:
        wide = actual.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance)


def vendor_verifies(text, target):
    """Huawei's verifier must accept `text`. Without its wheel, the rest of the test still runs."""
    if have("vendor"):
        toolchain.verify(text, chip_named(target))


def matches_eager(kernel, *args, tolerance=1e-5, target="a2", options=None, **consts):
    """Run compiled on `args` and eagerly on copies; returns the report."""
    copies = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
    kernel.eager(*copies, **consts)
    report = kernel(*args, target=target, options=options, **consts)
    for actual, expected in zip(args, copies):
        assert_close(actual, expected, tolerance)
    return report


@tile.kernel
def by_rows(X, Y, Out, F: tile.Const, ROWS: tile.Const = 8):
    """Applies `F` to blocks of rows."""
    for m in tile.grid(X.shape[0], ROWS):
        Out[m] = F(X[m], Y[m])
