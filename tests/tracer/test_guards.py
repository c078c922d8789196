"""A cached program is used only while all that its kernel read is as it was."""

import collections
import dataclasses
import enum
import functools
import importlib
import itertools
import os
import random
import sys
import types

import numpy as np
import pytest

import tilelang_ascend as tile
from tilelang_ascend.runtime.kernel import Kernel

# How `s` is made, how the kernel reads a number from it, and a change to that number.
READS = [
    ("s = 0.0", "s", "s = -0.0"),
    ("s = np.float32(0)", "s", "s = -s"),
    ("s = 1", "s is True", "s = True"),
    ("s = {'a': [1, 2]}", "s['a'][1]", "s['a'][1] = 5"),
    ("s = {}", "s.get('a', 1)", "s['a'] = 5"),
    ("s = {}", "s.get((1, 2), 1)", "s[1, 2] = 5"),
    ("", "globals().get('s', 1)", "s = 5"),
    ("s = {'a': 1}", "sum(s.values())", "s['b'] = 5"),
    ("s = {'y': 1}", "(lambda y: y)(**s)", "s['y'] = 5"),
    ("s = [1, 2]", "len(s)", "s.append(0)"),
    ("s = [1, 2]", "sum(x for x in s)", "s[0] = 7"),
    ("s = [1, 2]", "sum(s[1:])", "s[1] = 7"),
    ("s = [1, 2]", "max(*s)", "s[1] = 7"),
    ("s = [1]", "[s][0][0]", "s[0] = 7"),
    ("s = []", "2 if s else 3", "s.append(0)"),
    ("s = [1]", "(s if X[0] > 0 else [0])[0]", "s[0] = 7"),
    ("s = [1]", "int(X[0]) in s", "s[0] = 7"),
    ("s = [1]", "s == [1]", "s[0] = 7"),
    ("s = [1]", "len(f'{s}')", "s[0] = 77"),
    ("s = {1}", "2 in s", "s.add(2)"),
    ("s = ([1],)", "s[0][0]", "s[0][0] = 7"),
    ("s = collections.deque([1])", "sum(s)", "s.append(4)"),
    ("s = collections.OrderedDict(a=1)", "s.get('a')", "s['a'] = 4"),
    ("s = bytearray(b'a')", "sum(s)", "s[0] = 4"),
    ("s = np.ones((2, 2), 'f4')", "s[1][0]", "s[1, 0] = 3"),
    ("s = np.ones(4, 'f4')", "s.sum()", "s[3] = 3"),
    ("s = np.ones(4, 'f4')", "np.sum(s * 2)", "s[3] = 3"),
    ("s = np.ones(4, 'f4')", "s[0]", "s = s * 2"),
    ("s = types.SimpleNamespace(a=None)", "s.a or 2", "s.a = 3"),
    ("s = types.SimpleNamespace()", "getattr(s, 'a', 1)", "s.a = 3"),
    ("s = types.SimpleNamespace()", "hasattr(s, 'a')", "s.a = 3"),
    ("s = types.ModuleType('m'); s.a = 1", "s.a", "s.a = 3"),
    ("class s: a = 1", "s().a", "s.a = 3"),
    ("class S:\n __slots__ = 'a'\n def __float__(self): return self.a\ns = S(); s.a = 1.0",
     "float(s)", "s.a = 3.0"),
    ("g = 1\nclass S:\n a = property(lambda self: g)\ns = S()", "s.a", "g = 3"),
    ("g = 1\nclass S:\n def __init__(self): self.a = g", "S().a", "g = 3"),
    ("g = 1\nclass S:\n def __call__(self, x): return x * g\ns = S()", "s(X[0])", "g = 3"),
    ("class S:\n def f(self): return 1\ns = S()", "s.f()", "S.f = lambda self: 3"),
    ("class B:\n def f(self): return self.a\nclass S(B):\n def f(self): return super().f()\n"
     "s = S(); s.a = 1", "s.f()", "s.a = 3"),
    ("class E(enum.Enum): A = 1; B = 2\ns = E.A", "s.value", "s = E.B"),
    ("g = 1; s = lambda x: x * g", "s(X[0])", "g = 3"),
    ("g = 1; s = eval('lambda x: x * g')", "s(X[0])", "g = 3"),
    ("g = 1\ndef s():\n yield g", "sum(s())", "g = 3"),
    ("m = types.ModuleType('m'); m.a = [1]\ndef s():\n try: return m.a[0]\n finally: pass",
     "s()", "m.a[0] = 3"),
    ("def s(a=1): return a", "s()", "s.__defaults__ = (3,)"),
    ("def s(*, a=[1]): return a[0]", "s()", "s.__kwdefaults__['a'][0] = 3"),
    ("def s(): return 1\ndef t(): return 3", "s()", "s.__code__ = t.__code__"),
    ("def m(a):\n return lambda: a\ns = m(1)", "s()", "s.__closure__[0].cell_contents = 3"),
    ("g = [1]; s = functools.partial(lambda a, b: a[0] * b, g)", "s(2)", "g[0] = 3"),
    ("g = 1; s = functools.cache(lambda: g)", "s()", "g = 3; s.cache_clear()"),
    ("g = 1; s = lambda x: x * g", "max(map(s, [1, 2]))", "g = 3"),
    ("", "abs(-1)", "abs = lambda x: 3"),
    ("", "int(os.getenv('GUARDED', '1'))", "os.environ['GUARDED'] = '3'"),
]  # fmt: skip
UNGUARDABLE = [
    ("", "int(os.environ.get('GUARDED', '1'))", "os.environ['GUARDED'] = '3'"),
    ("def s():\n import os\n return len(os.environ)", "s()", "os.environ['GUARDED'] = '3'"),
]
KERNEL = """
@tile.kernel
def kernel(X, Out):
    for i in tile.grid(2):
        Out[i] = {}
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Makes a module of some text."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("GUARDED", "")
    del os.environ["GUARDED"]

    def make(text, name="guarded"):
        libraries = (collections, enum, functools, os, types)
        imports = "".join(f"import {library.__name__}\n" for library in libraries)
        header = f"{imports}import numpy as np\nimport tilelang_ascend as tile\n"
        (tmp_path / f"{name}.py").write_text(header + text)
        importlib.invalidate_caches()
        return importlib.import_module(name)

    yield make
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.fixture
def traces(monkeypatch):
    found, trace = [], Kernel._trace
    monkeypatch.setattr(Kernel, "_trace", lambda *args: found.append(0) or trace(*args))
    return found


def result(run, *consts):
    out = np.zeros(2, np.float32)
    run(np.ones(2, np.float32), out, *consts)
    return out.tobytes()


@pytest.mark.parametrize(("setup", "read", "change"), READS + UNGUARDABLE)
def test_a_change_is_noticed(module, traces, setup, read, change):
    made = module(setup + KERNEL.format(read))
    before = result(made.kernel)
    assert before == result(made.kernel) == result(made.kernel.eager)
    assert len(traces) == (1 if (setup, read, change) in READS else 2)
    exec(change, vars(made))
    assert before != result(made.kernel) == result(made.kernel.eager)


def test_only_the_item_that_was_read_is_guarded(module, traces):
    made = module("s = {'a': 1, 'b': 2}; w = np.ones(9, 'f4')" + KERNEL.format("s['a'] * w[0]"))
    result(made.kernel)
    made.s["b"], made.w[1] = 5, 5
    result(made.kernel)
    assert len(traces) == 1


@dataclasses.dataclass(frozen=True)
class Frozen:
    a: float


@tile.kernel
def first_of(X, Out, C: tile.Const):
    Out[:] = C[0] if hasattr(C, "__len__") else getattr(C, "a", C)


@pytest.mark.parametrize(
    "make",
    [float, np.float16, Frozen, lambda x: [x], lambda x: {0: x}, lambda x: np.array([x], "f4")],
)
def test_constants_count_by_their_bits(traces, make):
    for number in (0.0, -0.0, 0.0, float("nan"), float("nan")):
        assert result(first_of, make(number)) == np.full(2, number, np.float32).tobytes()
    assert len(traces) == 3


def test_a_constant_object_may_change():
    settings = types.SimpleNamespace(a=1.0)
    before = result(first_of, settings)
    settings.a = 2.0
    assert before != result(first_of, settings) == result(first_of.eager, settings)


def test_hidden_state_is_read_again_at_each_launch():
    counter = itertools.count()

    @tile.kernel
    def count(X, Out):
        for i in tile.grid(2, 2):
            Out[i] = next(counter)

    assert [result(count) for _ in range(3)] == [np.full(2, n, "f4").tobytes() for n in range(3)]


@pytest.mark.parametrize("draw", [random.Random(0).random, itertools.count().__next__])
def test_state_that_would_differ_between_blocks_is_refused(draw):
    @tile.kernel
    def noise(X, Out):
        for i in tile.grid(2):
            Out[i] = draw()

    with pytest.raises(tile.CompileError, match=r"another result in each block[\s\S]*draw\(\)"):
        result(noise)


def test_a_memo_may_be_filled(module):
    helper = "memo = {}\ndef s(n):\n if n not in memo: memo[n] = n * 2\n return memo[n]"
    assert result(module(helper + KERNEL.format("s(2)")).kernel) == np.full(2, 4, "f4").tobytes()


def edit(made, old, new):
    with open(made.__file__) as file:
        text = file.read()
    with open(made.__file__, "w") as file:
        file.write(text.replace(old, new))


def test_a_kernel_keeps_the_text_that_it_was_defined_with(module):
    made = module(KERNEL.format("X[i] * 2"))
    edit(made, "* 2", "* 3")
    assert result(made.kernel) == np.full(2, 2, "f4").tobytes()


@pytest.mark.parametrize("helper", ["def f(x):\n    return x * 2\n", "f = lambda x: x * 2\n"])
def test_a_helper_means_what_was_imported(module, helper):
    helpers = module(helper, "helpers_of_guarded")
    edit(helpers, "* 2", "* 30")
    made = module("import helpers_of_guarded as h" + KERNEL.format("h.f(X[i])"))
    assert result(made.kernel) == np.full(2, 2, "f4").tobytes()
    importlib.reload(helpers)
    assert result(made.kernel) == np.full(2, 30, "f4").tobytes()


def test_a_helper_is_found_where_it_has_moved(module):
    helpers = module("def f(x):\n    return 5 if x > 0 else 6\n", "helpers_of_guarded")
    edit(helpers, "def f", "def g(x):\n    return 0\ndef f")
    made = module("import helpers_of_guarded as h" + KERNEL.format("h.f(X[i])"))
    assert result(made.kernel) == np.full(2, 5, "f4").tobytes()


def test_a_kernel_whose_text_is_gone_is_refused(module):
    made = module("def plain(X, Out):\n    Out[:] = 2\n")
    edit(made, "= 2", "= 30")
    with pytest.raises(tile.CompileError, match="has changed since `plain` was defined"):
        result(tile.kernel(made.plain))


def test_a_scalar_argument_counts_by_its_bits_however_numpy_prints_it():
    @tile.kernel
    def fill(X, Out, s):
        Out[:] = X * s

    with np.printoptions(legacy="1.13"):
        for s in (1000.00006, 1000.0001, 0.0, -0.0):
            assert result(fill, s) == np.full(2, s, np.float32).tobytes()


TILELANG = """
from tilelang_ascend.frontends.tilelang import module_named
tilelang, T = module_named("tilelang"), module_named("tilelang.language")
s = {"a": 2.0}

@tilelang.jit(target="npuir")
def make(size):
    @T.prim_func
    def fill(Out: T.Tensor((size,), "float32")):
        with T.Kernel(1, is_npu=True) as (block, core):
            if core == 0:
                Out[0] = s["a"]
    return fill
"""


def test_a_tilelang_kernel_keeps_its_values_and_is_made_again_when_they_change(module):
    made, out = module(TILELANG), np.zeros((2, 8), np.float32)
    first = made.make(8)
    assert made.make(8) is first
    made.s["a"] = 3.0
    first(out[0])
    made.make(8)(out[1])
    assert out[:, 0].tolist() == [2, 3]
