"""`tile.load` and `tile-ascend run FILE.mlir`: every kind of file, and bad ones."""

import re

import numpy as np
import pytest
from mlir_cases import CASES, softmax
from mlir_files import CUBE, PLANNED, TILED, TORCH, UNPLANNED
from mlir_fuzzer import survey

import tilelang_ascend as tile
from tilelang_ascend.cli import main
from tilelang_ascend.target import toolchain
from tilelang_ascend.target.chips import chip_named

X = np.random.default_rng(0).normal(size=256).astype("f4")
EXP = """func.func @f(%x: tensor<256xf32>) -> tensor<256xf32> {
  %y = math.exp %x : tensor<256xf32>
  return %y : tensor<256xf32>
}
"""


@pytest.fixture
def load(tmp_path):
    def from_text(text, encoding="utf-8", **keywords):
        (tmp_path / "kernel.mlir").write_bytes(text.encode(encoding))
        return tile.load(tmp_path / "kernel.mlir", **keywords)

    return from_text


def result_of(program, *inputs, like=X):
    out = np.zeros_like(like)
    program(*inputs, out)
    return out


def without(text, pattern):
    return re.sub(rf"(?m)^.*{pattern}.*\n", "", text)


@pytest.mark.parametrize("target", ["a2", "950"])
@pytest.mark.parametrize("lowered", [False, pytest.param(True, marks=pytest.mark.needs("vendor"))])
def test_one_blocks_program_on_a_grid(load, target, lowered):
    text = TILED.replace("tensor.splat %factor : tensor<128xf32>", FILL)
    text = toolchain.lower(text, chip_named(target)) if lowered else TILED
    out = np.zeros_like(X)
    load(text, grid=(2,), target=target)(X, out, 3.0)
    np.testing.assert_array_equal(out, X * 3)
    with pytest.raises(tile.TileError, match="Pass `grid="):
        load(text, target=target)


FILL = "linalg.fill ins(%factor : f32) outs(%tile : tensor<128xf32>) -> tensor<128xf32>"


@pytest.mark.parametrize("grid", [(), (1, 1, 1, 1), (-1,), (1.5,), "4", (2**20, 2**20)])
def test_bad_grid(load, grid):
    with pytest.raises(tile.TileError, match="grid must be"):
        load(TILED, grid=grid)


@pytest.mark.parametrize("text", [UNPLANNED, PLANNED])
def test_hivm_gets_flags_only_if_it_has_none(load, text):
    np.testing.assert_array_equal(result_of(load(text), X), X * X)
    np.testing.assert_array_equal(result_of(load(without(text, "_flag")), X), X * X)
    with pytest.raises(tile.RaceError):
        result_of(load(without(text, "<PIPE_V>, <PIPE_MTE3>")), X)


def test_planned_addresses_are_kept_when_flags_are_added(load):
    assert load(without(PLANNED, "_flag"))(X, X.copy()).peak("UB") == 4096 + X.nbytes


def test_hivm_that_does_not_fit(load):
    with pytest.raises(tile.CapacityError, match=r"memref\.alloc"):
        load(UNPLANNED.replace("256x", "40000x"))


def test_cube_hivm_with_no_memories_layouts_or_flags(load):
    a, b = (np.resize(X, shape).astype("f2") for shape in ((40, 48), (48, 24)))
    wanted = a.astype("f4") @ b
    np.testing.assert_allclose(result_of(load(CUBE), a, b, like=wanted), wanted, atol=1e-4)


def test_dynamic_dimensions_follow_each_call(load):
    program = load(CASES["dynamic_softmax"][0])
    assert 'tile.shape = ["arg0_0", "arg0_1"]' in program.mlir()
    for x in (X.reshape(4, 64), X.reshape(32, 8), X[:0].reshape(0, 5)):
        np.testing.assert_allclose(result_of(program, x, like=x), softmax(x), atol=1e-6)
    assert program.estimate(*[tile.Spec((8, 16), "float32")] * 2).bytes("GM", "UB") == 512
    with pytest.raises(tile.TileError, match=r"4 in axis 0 of `%arg0`, but 32 in .* `the result`"):
        result_of(program, X.reshape(4, 64), like=X.reshape(32, 8))


@pytest.mark.parametrize("stage", ["hfusion", "hivm"])
def test_saved_program_keeps_its_constants(load, stage):
    text, reference = CASES["constants"]
    x = X[:6].reshape(2, 3)
    found = result_of(load(load(text).mlir(stage)), x, like=x)
    np.testing.assert_allclose(found, reference(x)[0], rtol=1e-6)


@pytest.mark.needs("torch_mlir")
def test_torch_dialect(load):
    x, w = np.resize(X, (20, 32)), np.resize(X[:99], (32, 32))
    np.testing.assert_allclose(
        result_of(load(TORCH), x, w, like=x), softmax(np.tanh(x @ w)), atol=1e-5
    )
    with pytest.raises(tile.CompileError, match=r"(?s)torch.aten.tanch.*kernel.mlir:7"):
        load(TORCH.replace("tanh", "tanch"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_windows_text(load, encoding, newline):
    program = load(("// größe\n" + EXP).replace("\n", newline), encoding)
    np.testing.assert_allclose(result_of(program, X), np.exp(X), rtol=1e-6)


def test_several_functions(load):
    text = EXP + EXP.replace("@f", "@g").replace("exp", "absf")
    with pytest.raises(tile.CompileError, match=r"several functions \(f, g\)"):
        load(text)
    np.testing.assert_array_equal(result_of(load(text, entry="g"), X), abs(X))


def test_errors_point_at_the_original_source(load, tmp_path):
    (source := tmp_path / "model.py").write_text("import x\ny = count_bits(x)\n")
    text = EXP.replace("exp %x : tensor<256xf32>", "ctpop %x : tensor<256xf32> loc(#a)")
    text = text.replace("f32", "i32")
    aliases = f'#a = loc(callsite("y"(#b) at "gone.py":7:1))\n#b = loc("{source}":2:5)'
    with pytest.raises(tile.CompileError) as caught:
        load(text + aliases)
    for part in (
        "`math.ctpop` is not supported",
        "y = count_bits(x)",
        "gone.py:7",
        "kernel.mlir:2",
    ):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("math.exp", "tosa.exp", "`tosa.exp` is not supported"),
        (
            "math.exp %x : tensor<256xf32>",
            '"a.b"(%x) : (tensor<256xf32>) -> tensor<256xf32>',
            "`a.b` is not",
        ),
        ("exp %x", "exp %z", "`%z` is used but not defined"),
        ("math.exp %x", "arith.andi %x, %x", "arith.andi does not take f32"),
        ("math.exp %x", "arith.constant dense<[1.0, 2.0]>", "data is not a tensor<256xf32>"),
        ("math.exp %x", "arith.constant dense_resource<w>", "does not hold the data"),
        (
            "math.exp %x : tensor<256xf32>",
            "call @f(%x) : (tensor<256xf32>) -> tensor<256xf32>",
            "recursive",
        ),
    ],
)
def test_refusals_quote_the_line(load, old, new, message):
    with pytest.raises(tile.CompileError, match=re.escape(message)) as caught:
        load(EXP.replace(old, new))
    assert f"kernel.mlir:2\n    %y = {new.split()[0]}" in str(caught.value).replace(
        "= math.exp %z", "= exp"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no function"),
        ("module attributes {tile.format = 3 : i32} {" + EXP + "}", "Install a newer one"),
        (EXP.replace("f32", "f64"), "no float64"),
        ("module {" * 200, "nested"),
        ("ML\xefR", "bytecode"),
    ],
    ids=["empty", "newer", "f64", "deep", "bytecode"],
)
def test_refused_files(load, text, message):
    with pytest.raises(tile.CompileError, match=message):
        load(text, "latin-1")


def test_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "exp.mlir").write_text(EXP.replace("256", "?"))
    (tmp_path / "tiled.mlir").write_text(TILED)
    np.save("x.npy", X)
    assert main(["run", "exp.mlir", "x.npy", "y.npy"]) == 0
    np.testing.assert_allclose(np.load("y.npy"), np.exp(X), rtol=1e-6)
    assert main(["run", "tiled.mlir", "--grid", "2", "[256]", "[256]", "-2", "--save", "all"]) == 0
    np.testing.assert_array_equal(np.load("all/arg1.npy"), np.load("all/arg0.npy") * -2)
    assert main(["run", "exp.mlir"]) == 0
    assert "the result: float32[64]" in capsys.readouterr().out
    assert main(["run", "exp.mlir", "missing.npy"]) == 1
    assert "cannot read missing.npy" in capsys.readouterr().err


def test_no_damage_gives_a_traceback(tmp_path):
    found = survey(range(200), tmp_path)
    assert (
        min(
            found[key]
            for key in ("refused by parse", "refused by verify", "refused by load", "ran")
        )
        > 0
    )


def test_float64_inside_a_function_is_narrowed_with_a_warning(load):
    wide = """%d = arith.extf %x : tensor<256xf32> to tensor<256xf64>
      %e = math.exp %d : tensor<256xf64>
      %y = arith.truncf %e : tensor<256xf64> to"""
    with pytest.warns(RuntimeWarning, match=r"(?s)computed in float32.*arith\.extf"):
        program = load(EXP.replace("%y = math.exp %x :", wide))
    np.testing.assert_allclose(result_of(program, X), np.exp(X), rtol=1e-6)
