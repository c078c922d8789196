"""Symbolic sizes against brute force: every value of the loop counters that they are made of."""

import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from tilelang_ascend.ir import index
from tilelang_ascend.ir.builders.base import Builder
from tilelang_ascend.ir.core import Value
from tilelang_ascend.ir.index import algebra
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


SIZES = [index.OpenSize("in", 0, 12), index.OpenSize("max", 4, None, 4)]
SIZE_POINTS = [(n, i, i) for n in range(13) for i in (4, 8, 20)]


@settings(max_examples=400)
@given(trees)
def test_formulas_keep_their_values(tree):
    try:
        expected = [fold(tree, point, 1) for point in SIZE_POINTS]
    except ZeroDivisionError:
        return
    form = fold(tree, [SIZES[0].index, SIZES[1].index, SIZES[1].index], 0)
    text = str(index.formula_of(form))
    read = index.index_of(text, SIZES)
    assert [index.evaluate(read, {"in": n, "max": i}) for n, i, _ in SIZE_POINTS] == expected
    assert index.lower(form) <= min(expected) and index.upper(form) >= max(expected)


@settings(max_examples=400)
@given(trees, trees, trees)
def test_bounds_under_conditions(tree, other, fact):
    if not all(values := [truths(each) for each in (tree, other, fact)]):
        return
    counters = [index.expr_of(counter) for counter in nest()[1]]
    form, extent, known = (fold(each, counters, 0) for each in (tree, other, fact))
    found = [values[0][p] + values[1][p] * (values[0][p] < 0) for p in POINTS if values[2][p] >= 0]
    assert all(x <= index.upper(index.wrapped(form, extent), [known]) for x in found)


def test_a_long_chain_is_read_in_linear_work(monkeypatch):
    def work(length):
        body, (n, i, _) = nest()
        b, value, calls = Builder.at_start(body), i, []
        for at in range(length):
            total = b.binary("arith.addi", b.binary("arith.muli", value, b.constant(3)), n)
            capped = b.binary("arith.minsi", total, b.binary("arith.addi", value, b.constant(at)))
            value = b.binary("arith.remsi", b.binary("arith.maxsi", capped, i), b.constant(97 + at))
        with monkeypatch.context() as patch:
            patch.setattr(algebra, "_upper", lambda *x, f=algebra._upper: calls.append(0) or f(*x))
            assert index.upper(index.expr_of(value)) < 97 + length
        return len(calls)

    assert work(200) < 12 * work(20)
