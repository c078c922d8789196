"""The functions that the Vector unit has no instruction for, made of those that it has.

They use add, sub, mul, div, min, max, abs, exp, log, sqrt, rounding, comparisons and select, all
in float32; `exp2` also shifts and reinterprets an int32.

    rsqrt(%x)    =>    div(1, sqrt(%x))
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..core import Value
from ..shapes import shape_of
from ..types import F32, I32
from .decompose import uniform
from .hfusion import TensorBuilder

_LN2 = math.log(2)
# Pi in parts of at most 12 bits, so that each part's product with 12 bits of a multiple is exact.
_PI_PARTS = (3.140625, 9.675025939941406e-4, 1.5099067240953445e-7, 5.126688303189038e-12)
# Abramowitz and Stegun 7.1.26.
_ERF_TAIL = (0.0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)


@dataclass(frozen=True)
class _Real:
    """A tensor with Python's operators, so that a formula reads as one."""

    b: TensorBuilder
    value: Value

    def apply(self, name: str, *others: _Real | float) -> _Real:
        operands = [self.value, *(self.like(other).value for other in others)]
        return _Real(self.b, self.b.apply(name, *operands))

    def like(self, other: _Real | float) -> _Real:
        if isinstance(other, _Real):
            return other
        return _Real(self.b, self.b.fill(self.b.constant(other, F32), shape_of(self.value)))

    def pick(self, chosen: _Real | float, otherwise: _Real | float) -> _Real:
        """Of a condition."""
        return self.apply("select", chosen, otherwise)

    def rounded(self, mode: str = "rint") -> _Real:
        return _Real(self.b, self.b.round(self.value, mode))

    def clipped(self, low: float, high: float) -> _Real:
        return self.apply("max", low).apply("min", high)

    def signed_as(self, model: _Real) -> _Real:
        return model.apply("lt", 0).pick(self * -1, self)

    def __add__(self, other: _Real | float) -> _Real:
        return self.apply("add", other)

    def __sub__(self, other: _Real | float) -> _Real:
        return self.apply("sub", other) if isinstance(other, _Real) else self + -other

    def __rsub__(self, other: float) -> _Real:
        return self * -1 + other

    def __mul__(self, other: _Real | float) -> _Real:
        return self.apply("mul", other)

    def __truediv__(self, other: _Real | float) -> _Real:
        return self.apply("div", other)

    def __rtruediv__(self, other: float) -> _Real:
        return self.like(other) / self

    def __abs__(self) -> _Real:
        return self.apply("abs")


def _polynomial(x: _Real, coefficients: Sequence[float]) -> _Real:
    """The constant term comes first."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return total


def _expm1(x: _Real) -> _Real:
    series = x * _polynomial(x, [1 / math.factorial(n + 1) for n in range(7)])
    return abs(x).apply("lt", 0.35).pick(series, x.apply("exp") - 1)


def _log1p(x: _Real) -> _Real:
    """The quotient makes up for what adding 1 rounded away."""
    bounded = x.apply("min", 2.0**30)
    kept = bounded + 1 - 1
    return kept.apply("eq", 0).pick(x, (x + 1).apply("log") * (bounded / kept))


def _tanh(x: _Real) -> _Real:
    grown = _expm1(x.clipped(-10, 10) * 2)
    return grown / (grown + 2)


def _erf(x: _Real) -> _Real:
    size, square = abs(x), x * x
    tail = 1 - _polynomial(1 / (size * 0.3275911 + 1), _ERF_TAIL) * (square * -1).apply("exp")
    terms = [(-1) ** n * 2 / math.sqrt(math.pi) / math.factorial(n) / (2 * n + 1) for n in range(6)]
    return size.apply("lt", 0.5).pick(x * _polynomial(square, terms), tail.signed_as(x))


def _is_odd(whole: _Real) -> _Real:
    """1 or 0."""
    return whole - (whole * 0.5).rounded("floor") * 2


def _sine(x: _Real, turn: float) -> _Real:
    """sin(x + turn * pi). It is accurate up to 2 ** 23, beyond which floats are a radian apart."""
    multiple = (x * (1 / math.pi) + turn).rounded()
    high = (multiple * (1 / 2048)).rounded() * 2048
    low = multiple - high - turn
    for part in _PI_PARTS:
        x = x - high * part - low * part
    x = x.clipped(-math.pi, math.pi)
    series = x * _polynomial(x * x, [(-1) ** n / math.factorial(2 * n + 1) for n in range(8)])
    return series * (_is_odd(multiple) * -2 + 1)


def _two_to_the(whole: _Real) -> _Real:
    """Exactly, from -126 to 127: the number is written into a float's exponent field."""
    b = whole.b
    field = b.cast((whole + 127).value, I32, "rint")
    bits = b.apply("shl", field, b.like(23, field))
    return _Real(b, b.into_new("hfusion.bitcast", [bits], shape_of(bits), F32))


def _exp2(x: _Real) -> _Real:
    """Exact for whole numbers, as scales that are powers of two need."""
    whole = x.clipped(-126, 127).rounded()
    return ((x - whole) * _LN2).apply("exp") * _two_to_the(whole)


def _log2(x: _Real) -> _Real:
    """Exact for powers of two."""
    whole = (x.apply("log") * (1 / _LN2)).clipped(-126, 126).rounded()
    return (x * _two_to_the(whole * -1)).apply("log") * (1 / _LN2) + whole


def _power(x: _Real, y: _Real) -> _Real:
    base = uniform(x.value)
    if base is not None and 0 < base < math.inf and base != 1:
        return _exp2(y if base == 2 else y * math.log2(base))
    size = (y * abs(x).apply("log")).apply("exp")
    size = abs(x).apply("eq", 1).pick(1, size)
    unreal = x.apply("eq", -math.inf).pick(size, math.nan)
    signed = _is_odd(y).apply("eq", 1).pick(size * -1, size)
    negative = y.rounded().apply("eq", y).pick(signed, unreal)
    return y.apply("eq", 0).pick(1, x.apply("lt", 0).pick(negative, size))


def _halves(x: _Real) -> tuple[_Real, _Real]:
    """Veltkamp's split into two numbers of 12 bits."""
    scaled = x * 4097
    high = scaled - (scaled - x)
    return high, x - high


def _remainder(x: _Real, y: _Real) -> _Real:
    """C's `fmod`. Dekker's product keeps it exact while the quotient is below 2 ** 24."""
    size, divisor = abs(x), abs(y)
    quotient = (size / divisor).rounded("floor")
    product = quotient * divisor
    (q_high, q_low), (d_high, d_low) = _halves(quotient), _halves(divisor)
    error = q_high * d_high - product + q_high * d_low + q_low * d_high + q_low * d_low
    rest = size - product - error
    rest = rest.apply("lt", 0).pick(rest + divisor, rest)
    return size.apply("lt", divisor).pick(x, rest.signed_as(x))


def _atan(x: _Real) -> _Real:
    size = abs(x)
    small = size.apply("min", 1 / size)
    half = small / ((small * small + 1).apply("sqrt") + 1)  # the tangent of half the angle
    angle = half * _polynomial(half * half, [2 * (-1) ** n / (2 * n + 1) for n in range(9)])
    return size.apply("gt", 1).pick(math.pi / 2 - angle, angle).signed_as(x)


def _atan2(y: _Real, x: _Real) -> _Real:
    rise, run = abs(y), abs(x)
    diagonal = rise.apply("eq", 0).pick(0, 1)  # for 0 / 0 and inf / inf
    angle = _atan(rise.apply("eq", run).pick(diagonal, rise / run))
    return x.apply("lt", 0).pick(math.pi - angle, angle).signed_as(y)


def _asinh(x: _Real) -> _Real:
    size = abs(x)
    near = _log1p(size + size * size / ((size * size + 1).apply("sqrt") + 1))
    return size.apply("gt", 2.0**30).pick(size.apply("log") + _LN2, near).signed_as(x)


def _acosh(x: _Real) -> _Real:
    near = _log1p(x - 1 + (x - 1).apply("sqrt") * (x + 1).apply("sqrt"))
    return x.apply("gt", 2.0**30).pick(x.apply("log") + _LN2, near)


_FORMULAS: dict[str, Callable[..., _Real]] = {
    "rec": lambda x: 1 / x,  # the instructions for these two give only about 8 bits
    "rsqrt": lambda x: 1 / x.apply("sqrt"),
    "expm1": _expm1,
    "log1p": _log1p,
    "exp2": _exp2,
    "log2": _log2,
    "log10": lambda x: x.apply("log") * (1 / math.log(10)),
    "ilogb": lambda x: _log2(abs(x)).rounded("floor"),
    "pow": _power,
    "mod": _remainder,
    "erf": _erf,
    "sin": lambda x: _sine(x, 0),
    "cos": lambda x: _sine(x, 0.5),
    "tan": lambda x: _sine(x, 0) / _sine(x, 0.5),
    "tanh": _tanh,
    "sinh": lambda x: (_expm1(x) - _expm1(x * -1)) * 0.5,
    "atan": _atan,
    "atan2": _atan2,
    "asin": lambda x: _atan(x / ((1 - x) * (x + 1)).apply("sqrt")),
    "acos": lambda x: _atan(((1 - x) / (x + 1)).apply("sqrt")) * 2,
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": lambda x: (_log1p(abs(x) * 2 / (1 - abs(x))) * 0.5).signed_as(x),
}
APPROXIMATED = frozenset(_FORMULAS)


def approximate(b: TensorBuilder, name: str, *operands: Value) -> Value:
    """The entry `name` of the elementwise table, in HFusion, on tensors of one float type."""

    def widened(value: Value) -> _Real:
        known, real = uniform(value), _Real(b, value)
        return _Real(b, b.cast(value, F32)) if known is None else real.like(known)

    return b.cast(_FORMULAS[name](*map(widened, operands)).value, operands[0].element)
