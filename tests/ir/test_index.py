"""Symbolic sizes against brute force: every value of the loop counters that they are made of."""

import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from tilelang_ascend.ir import index
from tilelang_ascend.ir.builders.base import Builder
from tilelang_ascend.ir.core import Value
from tilelang_ascend.ir.mlir import parse

NEST = """
func.func @nest(%unknown: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c14 = arith.constant 14 : index
  scf.for %i = %c0 to %c14 step %c4 {
    scf.for %j = %c1 to %i step %c1 {
    }
  }
  return
}
"""
POINTS = [(n, i, j) for n in (-9, -1, 0, 5, 64) for i in range(0, 14, 4) for j in range(1, i)]
# Each operation on indices, and on Python's integers.
OPERATIONS = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "//": (operator.floordiv, operator.floordiv),
    "%": (operator.mod, operator.mod),
    "min": (index.minimum, min),
    "max": (index.maximum, max),
}
trees = st.recursive(
    st.sampled_from("iijjn") | st.integers(-3, 9),
    lambda inner: st.tuples(st.sampled_from(list(OPERATIONS)), inner, inner),
    max_leaves=7,
)


def nest():
    function = parse(NEST).find("func.func")[0]
    outer, inner = function.find("scf.for")
    return inner.body, [function.body.args[0], outer.body.args[0], inner.body.args[0]]


def fold(tree, leaves, side):
    if isinstance(tree, tuple):
        return OPERATIONS[tree[0]][side](*(fold(part, leaves, side) for part in tree[1:]))
    return tree if isinstance(tree, int) else leaves["nij".index(tree)]


def value_of(item, known):
    """Reads a form as its definition says, with none of the simplifier."""
    if isinstance(item, int):
        return item
    if isinstance(item, Value):
        return known[item]
    if isinstance(item, index.Expr):
        return item.constant + sum(value_of(atom, known) * factor for atom, factor in item.terms)
    left, right = value_of(item.left, known), value_of(item.right, known)
    meaning = {"min0": min, "mul": operator.mul, "div": operator.floordiv, "mod": operator.mod}
    return meaning[item.kind](left, right)


def truths(tree):
    """The true value at each point; none if any divides by zero, which is undefined."""
    try:
        return {point: fold(tree, point, 1) for point in POINTS}
    except ZeroDivisionError:
        return {}


@settings(max_examples=1500)
@given(trees)
def test_values_bounds_and_multiples(tree):
    if not (expected := truths(tree)):
        return
    body, counters = nest()
    form = fold(tree, [index.expr_of(counter) for counter in counters], 0)
    built = Builder.at_start(body).index(form)
    for found in (form, index.expr_of(built)):
        assert {p: value_of(found, dict(zip(counters, p))) for p in POINTS} == expected
        assert index.lower(found) <= min(expected.values())
        assert index.upper(found) >= max(expected.values())
        for of in (2, 3, 4):
            assert not index.is_multiple(found, of) or all(v % of == 0 for v in expected.values())


def test_equal_sizes_are_equal_however_written():
    n, i, j = map(index.expr_of, nest()[1])
    assert (i + j) * 2 - j == j + i + i
    assert n * i * j == j * (i * n)
    assert index.minimum(i + 4, 14) - i == index.minimum(4, 14 - i)
    assert (8 * i + j - j) // 4 == 2 * i


def test_a_tail_is_bounded_by_its_tile():
    n, i, _ = map(index.expr_of, nest()[1])
    assert index.upper(index.minimum(i + 4, n) - i) == 4
    assert index.lower(index.minimum(4, 14 - i)) == 2
