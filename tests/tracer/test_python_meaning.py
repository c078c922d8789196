"""Scalars, aliases and everyday Python give what plain Python on plain NumPy arrays gives."""

import collections
import copy
import dataclasses
import functools
import linecache
import logging
import math
import operator
import pickle
import subprocess
import sys
import textwrap
import types

import numpy as np
import pytest
from support import by_rows

import tilelang_ascend as tile


@dataclasses.dataclass(slots=True)
class Slotted:
    a: int


def defined(body, library):
    text = "def case(X, U, Out, n, s, flag):\n    for _ in tile.grid(1):\n"
    text += textwrap.indent(textwrap.dedent(body).strip("\n"), " " * 8) + "\n"
    file = f"<{hash(text)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(True), file)
    names = {"tile": library, "np": np, "math": math, "types": types, "__name__": "case"}
    names |= {
        "Pair": collections.namedtuple("Pair", "a b"),
        "deque": collections.deque,
        "Slotted": Slotted,
    }
    exec(compile(text, file, "exec"), names)
    return names["case"]


NUMPY = types.SimpleNamespace(
    grid=range, UB=None, pin=lambda x, _: x, exp=np.exp, maximum=np.maximum, zeros=np.zeros
)


def outcome(function, n):
    x, u = np.array([1, np.nan, 3, 2], np.float32), np.array([0, 50, 100, 255], np.uint8)
    out = np.zeros(4, np.float32)
    with np.errstate(all="ignore"):
        function(x, u, out, n, 0.5, True)
    return out


def agrees(body, *ns):
    kernel = tile.kernel(defined(body, tile))
    for n in ns:
        wanted = outcome(defined(body, NUMPY), n)
        np.testing.assert_allclose(outcome(kernel, n), wanted, rtol=1e-6)
        np.testing.assert_allclose(outcome(kernel.eager, n), wanted, rtol=1e-6)


@pytest.mark.parametrize(
    "expression",
    [
        "(flag is True) + 2 * (n is None) + 4 * ((n > 0) is not False) + 8 * (X[0] > 0 is True)",
        "(n in (1, 9)) + 2 * (n not in {9}) + 4 * (n in range(-3, 10, 4)) + 8 * (s in {0.5: 1})",
        "((n, 1) in [(9, 1)]) + 2 * ((n, s) != (9, 0.5)) + 4 * (3 in X) + 8 * (9 in [n])",
        "flag + flag - ~flag + -(n > 0) + (flag & (n > 0))",
        "max(X[0], X[1]) + min(s, X[1], n)",
        "max(X[1], X[0])",
        "max(x for x in X) + min([n, 2]) + max(flag, n < 0)",
        "n ** -1 + n ** 0 + n ** 3 + 2.0 ** -n + (-2) ** abs(n) + s ** -2",
        "(n << 3) + (n >> 70) + (3 << abs(n)) + n // -2 + n % -4 + 7 // n + s // n + s % n",
        "(U < n * 100) + 2 * (U >= n) + 4 * (U[3] == n + 502)",
        "(U < 256) + 2 * (U > -1) + 4 * (U == 50.5) + 8 * (U <= 99.9) + 16 * (n < 2**70)",
        "math.ceil((2**40 + n) / 8) - 2**37 + math.floor(n / 2) + int(n / -2) + round(n * s)",
        "isinstance(n, int) + 2 * isinstance(s, float) + 4 * (type(flag) is bool)",
        "hasattr(n, 'shape') + 2 * isinstance(X[:], np.ndarray) + 4 * math.isnan(X[1])",
        "any(x > n for x in X) + 2 * all([n, s, flag])",
        "(X.astype(np.float16) * 20000 * tile.exp(1.0) < 1e6) + 0.0",
        "X.astype(np.float16) * 20000 * ((n > 0) * 2)",
        "U * tile.maximum(n, 2)",
        "U[3].item() + n + X[2].item() + math.pow(n, 2) + len(range(tile.maximum(2, 3)))",
        "(lambda x: 1 if x > 0 else 2)(n)",
    ],
)
def test_expression(expression):
    agrees(f"Out[:] = {expression}".replace("X[0] > 0 is", "(X[0] > 0) is"), 9, -3)


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(4): Out[i] = 2 ** -i + (i in {1, 3}) + {2: 5}.get(i, 0) + len(str(i * 5))",
        "Out += X; Out *= 2",
        "a = X * 1; b: tile.UB = a; b += 1; a *= 2; Out[:] = a + b",
        "a = X * 1; b = tile.pin(a, tile.UB)\nfor i in range(n): b += 1\nOut[:] = a",
        "a = X * 1; b = +a; b += 1; Out[:] = a",
        "a = X * 1; b = a\nif n > 0: b = b * 2\nb += 1; Out[:] = b",
        "a, b = X * 1, X * 2\nfor i in range(n):\n a += 1; a, b = b, a\nOut[:] = a - b",
        "a = X * 1; b = X * 2\nfor i in range(3):\n b += 1; Out[:] += a; b = a",
        "a = X * 1; p = (X * 2, 1)\nif n > 0:\n a += 1; p = (a, 2)\nOut[:] = p[0]",
        "def f(x):\n for j in range(n):\n  x += 1\n  if j > 2: return x\n return x\nOut += f(+X)",
        "h = 1\nfor i in range(n): h = (h * 6364136223846793005 + 1) % 2**32\nOut[:] = h",
        "h = 1\nfor i in range(n): h = (h * 6364136223846793005 ^ i) & 0xFFFFFFF\nOut[:] = h",
        "p = Pair(+X, 0)\nfor i in range(n): p = Pair(p.a + 1, p.b + i)\nOut[:] = p.a + p.b",
        "xs = []\nwhile len(xs) < 100: xs.append(2)\nOut[:] = sum(xs)",
        "size = 2\nfor i in range(3): size = 8 // size\nOut[:] = [0, 1, 2, 3, 4][size]",
        "q = deque()\nfor i in range(3): q.append(i)\nOut[:] = sum(q)",
        "o = Slotted(0)\nfor i in range(4):\n o.a += 1; Out[i] = o.a",
        "for i in range(4):\n if X[i] > 2: break\nOut[:] = i",
        "for i in range(4):\n if U[i] > 99: continue\n y = U[i]\nOut[:] = y + i",
        "for i in range(4):\n y = i * 2\n if U[i] > 9: break\n z = i + 5\nOut[:] = y + z",
        "xs = [1]; ys = xs; ys += [2]; Out[:] = len(xs)",
        "d = {'a': []}\nfor i in range(3): d['a'].append(i)\nOut[:] = sum(d['a'])",
        "it = iter([5, 6, 7, 8])\nfor i in range(4): Out[i] = next(it)",
        "o = types.SimpleNamespace(a=0)\nfor i in range(4):\n o.a += 1; Out[i] = o.a",
        "i = 0\nwhile (i := i + 2) < n: Out[0] += i\nOut[1] = i",
        "i = 0\nwhile (i := i + 2) < n:\n if i > 4: break\nOut[1] = i",
        "fs = [lambda: k for k in range(3)]; Out[:] = fs[0]()",
        "a = 1; g = (a for k in range(3)); a = 2; Out[:] = sum(g) + sum(g)",
        "Out[:] = 0.0 if n > 0 else -0.0; Out[:] = 1 / Out",
        "if n > 99:\n assert False, f'{n}'\nOut[:] = 9 // (n - 9) if n != 9 else 1",
    ],
)
def test_statements(body):
    agrees(body, 9, -3)


@pytest.mark.parametrize(
    ("body", "n", "message"),
    [
        ("Out[:] = 9 // n", 0, "division by zero"),
        ("Out[:] = s / n", 0, "division by zero"),
        ("Out[:] = 9 % n", 0, "division by zero"),
        ("Out[:] = n ** -1", 0, "zero has no negative power"),
        ("Out[:] = 1 << n", -1, "cannot be negative"),
        ("Out[:] = math.sqrt(n)", -1, "math.sqrt is not defined"),
        ("Out[:] = int(X[n])", 1, "NaN or infinite"),
        ("Out[:] = U + n", 256, "does not fit uint8"),
        ("U[0] = n", -1, "does not fit uint8"),
        ("Out[:] = U.astype(np.int32) ** n", -1, "negative power"),
        ("for i in range(0, 4, n): Out[i] = 1", 0, "step cannot be zero"),
        ("for i in range(n): pass\nOut[:] = i", 0, "loop that did not run"),
        ("def f():\n if n > 0: return 1\nOut[:] = f() + 1", 0, "reached its end"),
        ("if n > 0: y = 1\nOut[:] = y", 0, "only assigned in one branch"),
        ("y = 1\ndef f():\n z = y; y = 2\nf()", 0, "before it is assigned"),
        ("for i in range(4):\n if i > n: break\n y = i\nOut[:] = y", -1, "did not run"),
        ("Out[:] = max(X, 0)", 0, "use tile.maximum"),
    ],
)
def test_where_python_fails_so_does_the_kernel(body, n, message):
    with pytest.raises((ArithmeticError, ValueError, NameError, TypeError)):
        outcome(defined(body, NUMPY), n)
    with pytest.raises(tile.TileError, match=message):
        outcome(tile.kernel(defined(body, tile)), n)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("Out[:] = 2 ** -n", "Make the base a float"),
        ("Out[:] = 3 ** (n * 5)", "64 bits"),
        ("p = 1\nfor i in range(n * 3): p *= n\nOut[:] = p", "64 bits"),
        ("Out[:] = 1 << n * 8", "64 bits"),
        ("Out[:] = n is n + 0", "use `==`"),
        ("y = -math.inf\nfor i in range(n): y = max(y, i << 24)\nOut[:] = y", "use ints alone"),
        ("y = Out if n > 0 else X; y[:] = 1", "different array on each path"),
        ("Out[:] = list(range(20))[n + 1]", "Make the argument a tile.Const"),
        ("Out[:] = np.ones(2)[U[0]]", "here. Use an operator.*pass the table as an array"),
        ("Out[:] = locals().get('n', 0)", "cannot see a kernel's variables"),
        ("Out[:] = X[flag]", "mask"),
        ("Out[1:][:] = 1", "store would be lost"),
        ("Out[1:][0] += 1", "store would be lost"),
        ("a = X * 1; b = a if n > 0 else X * 2; b += 1; Out[:] = a", r"use \.copy"),
        ("a = X * 1; b = a if n > 0 else X * 2; a[0] = 5; Out[:] = b", r"use \.copy"),
        ("a, b = X * 1, X * 2\nfor i in range(n):\n Out[:] += a; b += 1; b = a", r"use \.copy"),
        ("a, b = X * 1, X * 2\nfor i in range(n):\n b += 1; Out[:] += a; a = b", r"use \.copy"),
        ("a = X * 1\nfor i in range(n): b = a\nb += 1; Out[:] = a", r"use \.copy"),
        ("a: tile.UB = Out; a += 1", "pins a whole buffer"),
        ("a: tile.UB = Out; Out[:] = 1; Out[:] += a", "pinned copy"),
        ("a = [1]; b = a if n > 0 else [2]; b[0] = 5; Out[:] = a[0]", "another name"),
        ("d = {'a': [0]}\nif n > 0: d['a'][0] = 1\nOut[:] = d['a'][0]", "cannot change"),
        ("it = iter([1] * 9)\nfor i in range(n): Out[0] += next(it)", "cannot advance"),
        ("y = 0; Out[:] = n > 0 and (y := 5); Out[0] = y", "`:=`"),
        ("xs = []\nfor i in range(4097): xs.append(i)", "at most 4,096 are unrolled"),
    ],
)
def test_what_the_tracer_cannot_follow_is_refused(body, message):
    outcome(defined(body.replace("X[flag]", "X[flag][0]"), NUMPY), 9)
    with pytest.raises(tile.TileError, match=message):
        outcome(tile.kernel(defined(body, tile)), 9)


def test_a_long_while():
    agrees("i = 0\nwhile i < n: i += 1\nOut[:] = i", 100_001)


def test_a_numpy_float_argument_does_not_adapt():
    @tile.kernel
    def scale(X, Out, s):
        Out[:] = X * s

    x, out = np.full(4, 60000, np.float16), np.zeros(4, np.float32)
    scale(x, out, np.float64(2))
    assert out.tolist() == [120000] * 4


def test_an_array_of_no_axes_changes_in_place():
    @tile.kernel
    def bump(Total):
        Total += 2

    total = np.array(1, np.int32)
    bump(total)
    bump.eager(total)
    assert total == 5


def test_a_copy_takes_a_slice_as_a_place_in_both_modes():
    @tile.kernel
    def late(X, Out):
        for _ in tile.grid(1):
            part, changed, buffer = X[:4][:2], X[:2], tile.alloc((2, 2), X.dtype)
            changed += 1
            X[:] = 7
            tile.copy(part, buffer[0])
            tile.copy(changed, buffer[1])
            Out[:] = buffer

    for run in (late, late.eager):
        run(np.zeros(8, np.float32), out := np.zeros((2, 2), np.float32))
        assert out.tolist() == [[7, 7], [1, 1]]


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **keywords):
        try:
            return function(*args, **keywords)
        finally:
            logging.getLogger(__name__).debug("done")

    return wrapper


class Layer:
    def __init__(self, scale):
        self.__scale = scale

    @tile.kernel
    @logged
    def apply(self, X, Out, BLOCK: tile.Const = 2):
        for i in tile.grid(4, BLOCK):
            Out[i] = X[i] * self.__scale


def test_a_decorated_method_with_a_private_name():
    x, out = np.ones(4, np.float32), np.zeros(4, np.float32)
    for layer, scale in ((Layer(2), 2), (Layer(3), 3), (pickle.loads(pickle.dumps(Layer(4))), 4)):
        for run in (layer.apply, layer.apply.eager, functools.partial(Layer.apply, layer)):
            run(x, out, BLOCK=4)
            assert out.tolist() == [scale] * 4
            out[:] = 0
    pickle.loads(pickle.dumps(Layer(5).apply))(x, out)
    assert out.tolist() == [5] * 4


def test_kernels_can_be_pickled():
    scale = 3

    @tile.kernel
    def local(Out):
        Out[:] = scale

    for kernel in (by_rows, local):
        assert pickle.loads(pickle.dumps(kernel)) is copy.deepcopy(kernel) is kernel
    script = "import pickle, sys, numpy; x = numpy.zeros(2, 'i4')\n"
    script += "pickle.load(sys.stdin.buffer)(x); print(x)"
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(local))
    assert printed.strip() == b"[3 3]"


def test_a_pickled_report_tells_the_same(tmp_path):
    x = np.ones((16, 8), np.float32)
    report = by_rows(x, x, x.copy(), F=operator.add)
    copied = pickle.loads(pickle.dumps(copy.deepcopy(report)))
    questions = {"bytes": ("GM", "UB"), "transfers": ("GM", "UB"), "peak": ("UB",), "busy": ("v",)}
    for name in (name for name in dir(tile.Report) if not name.startswith(("_", "save_"))):
        answers = [getattr(side, name) for side in (report, copied)]
        first, second = (a(*questions.get(name, ())) if callable(a) else a for a in answers)
        assert first == second
    assert repr(copied) == str(report)
    copied.save_html(tmp_path / "page")
    assert "Out[m]" in (tmp_path / "page").read_text("utf-8")
    report.save_trace(tmp_path / "first")
    copied.save_trace(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@tile.kernel
def accumulated(A, B, C, DECAY: tile.Const, START: tile.Const, K: tile.Const):
    for m in tile.grid(64, 64):
        acc: tile.L0C = A[m, :64] @ B[:64, :] if START else tile.zeros((m, 64))
        for k in tile.steps(K, 64):
            acc = (acc * DECAY if DECAY else acc) + A[m, k] @ B[k, :]
        C[m, :] = acc


@pytest.mark.parametrize(("start", "k"), [(False, 128), (True, 128), (False, 64)])
def test_a_pin_that_is_not_kept_says_why(start, k):
    args = np.ones((64, 128), "f2"), np.ones((128, 64), "f2"), np.zeros((64, 64), "f4")
    assert not accumulated(*args, None, start, k).warnings
    with pytest.warns(
        tile.DeviceWarning, match=r"L0C is not kept[\s\S]*acc: tile.L0C[\s\S]*acc \* DECAY"
    ):
        accumulated(*args, 0.5, start, k)


def test_a_pin_to_l1_that_a_loop_drops_says_so():
    @tile.kernel
    def doubling(A, C):
        for m in tile.grid(64, 64):
            a: tile.L1 = A[m, :]
            for _ in range(2):
                C[m, :] += a @ a
                a = a * 2

    with pytest.warns(tile.DeviceWarning, match="L1 is not kept"):
        doubling(np.ones((64, 64), "f2"), np.zeros((64, 64), "f4"))
