"""The formulas for functions that have no instruction, against NumPy in float64."""

import math

import numpy as np
import pytest

from tilelang_ascend.ir import numerics
from tilelang_ascend.ir.builders import approximations
from tilelang_ascend.ir.elementwise import ELEMENTWISE

SPECIAL = [0, 1, -1, 2, 0.5, 8, -3, 1e-20, -1e-7, 1e30, np.inf, -np.inf, np.nan]
RANDOM = np.random.default_rng(0)
SAMPLES = np.float32([*SPECIAL, *RANDOM.standard_normal(400) * 10 ** RANDOM.uniform(-3, 1.3, 400)])


class OnArrays:
    """Stands in for a builder, and computes each op as the emulator does."""

    def apply(self, name, *operands):
        return ELEMENTWISE[name].compute(*operands)

    def constant(self, number, element):
        return element.numpy.type(number)

    def fill(self, scalar, shape):
        return scalar

    def like(self, number, model):
        return model.dtype.type(number)

    def round(self, value, mode):
        return numerics.TO_WHOLE[mode](value)

    def cast(self, value, to, mode):
        return numerics.convert(value, to.numpy, mode)

    def into_new(self, name, sources, shape, element):
        return sources[0].view(element.numpy)


@pytest.fixture
def formula(monkeypatch):
    monkeypatch.setattr(approximations, "shape_of", np.shape)
    monkeypatch.setattr(approximations, "uniform", lambda value: None)

    def compute(name, *arrays):
        reals = (approximations._Real(OnArrays(), np.float32(array)) for array in arrays)
        with np.errstate(all="ignore"):
            return approximations._FORMULAS[name](*reals).value

    return compute


@pytest.mark.parametrize("name", sorted(approximations.APPROXIMATED))
def test_accuracy(name, formula):
    operands = [SAMPLES]
    if ELEMENTWISE[name].arity == 2:
        x, y = (grid.ravel() for grid in np.meshgrid(SAMPLES[:60], SAMPLES[:60]))
        kept = ~(np.abs(x) >= 2.0**24 * np.abs(y)) | (y == 0) if name == "mod" else slice(None)
        operands = [x[kept], y[kept]]
    if name in ("sin", "cos", "tan"):
        operands = [np.float32([*SAMPLES[~(np.abs(SAMPLES) > 1e6)], 31415.9, -654321.5, 4e6])]
    exact = np.vectorize(math.erf) if name == "erf" else ELEMENTWISE[name].compute
    with np.errstate(all="ignore"):
        expected = np.float32(exact(*map(np.float64, operands)))
    tolerance = {"pow": 2e-5, "mod": 0, "ilogb": 0}.get(name, 1e-6)
    np.testing.assert_allclose(formula(name, *operands), expected, tolerance, 1e-37)


def test_powers_of_two_are_exact(formula):
    exponents = np.arange(-126, 128)
    np.testing.assert_array_equal(formula("exp2", exponents), 2.0**exponents)
    np.testing.assert_array_equal(formula("log2", 2.0**exponents), exponents)
