"""`nan_check`, and the warnings for arithmetic that a device does less exactly."""

import numpy as np
import pytest
from support import TARGETS, by_rows, normal

import tilelang_ascend as tile

f16, f32 = np.float16, np.float32
CHECKED = tile.Options(nan_check=True)


def run(function, x, y, target, dtype=f32, out=None, options=CHECKED):
    x, y = (np.full((9, 5), value, dtype) for value in (x, y))
    return by_rows(x, y, np.zeros((9, 5), out or dtype), F=function, options=options, target=target)


def guarded(x, y):
    return tile.where(y > 0, x / y, 0)


def saturating(x, y):
    return 1 / (1 + tile.exp(x)) + tile.exp(tile.log(y))


def replaced(x, y):
    ratio = x / y
    return tile.where(tile.isnan(ratio), 0, ratio)


def passed_on(x, y):
    return x * 2 + y


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("function", "x", "y"),
    [(guarded, 0, 0), (saturating, 1000, 0), (replaced, 0, 0), (passed_on, np.nan, np.inf)],
)
def test_what_is_discarded_or_was_given_is_no_finding(function, x, y, target):
    assert not run(function, x, y, target).findings


def one_of_two(x, y):
    discarded = tile.where(y > 0, x / y, 0)
    root = tile.sqrt(x - 1)
    return tile.sum(root, axis=1, keepdims=True) + discarded


def masked_twice(x, y):
    masked = tile.where(y > 0, x, float("-inf"))
    shifted = masked - tile.max(masked, axis=1, keepdims=True)
    return tile.exp(shifted)


def laundered(x, y):
    ratio = x / y
    return ratio.astype(tile.int32)


def overflowing(x, y):
    total = x + y
    square = total * total
    return square


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("function", "x", "types", "message"),
    [
        (one_of_two, 0, (f32, f32), r"vsqrt .* NaN that reaches `Out`\n.*\n *root = "),
        (masked_twice, 0, (f32, f32), r"vsub .* NaN .*\n.*\n *shifted = "),
        (laundered, 0, (f32, np.int32), r"vdiv .* NaN .*\n.*\n *ratio = "),
        (overflowing, 300, (f16, f16), r"vmul .* infinity .*\n.*\n *square = "),
    ],
)
def test_the_line_that_made_what_reaches_a_result_is_named(function, x, types, message, target):
    with pytest.raises(tile.CheckError, match=message):
        run(function, x, 0, target, *types)


@tile.kernel
def scalars(X, Out, GUARD: tile.Const):
    for _ in tile.grid(1):
        for t in tile.threads(8):
            ratio = X[t] / X[t]
            Out[t] = tile.where(X[t] != 0, ratio, 0) if GUARD else ratio + 1


@tile.kernel
def two_launches(X, Out, GUARD: tile.Const):
    ratios = tile.alloc((8,), tile.float32, tile.GM)
    for i in tile.grid(8, 8):
        ratio = X[i] / X[i]
        ratios[i] = ratio
    for i in tile.grid(8, 8):
        Out[i] = tile.where(X[i] != 0, ratios[i], 0) if GUARD else ratios[i]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kernel", [scalars, two_launches])
def test_nan_is_followed_through_scalars_and_scratch(kernel, target):
    x, out = np.arange(8, dtype=f32), np.zeros(8, f32)
    kernel(x, out, GUARD=True, options=CHECKED, target=target)
    with pytest.raises(tile.CheckError, match=r"NaN .*\n.*\n *ratio = "):
        kernel(x, out, GUARD=False, options=CHECKED, target=target)


def test_the_nan_check_runs_the_code_that_ships():
    x = normal(f32, 9, 5)
    programs = [
        by_rows.compile(x, x, x, F=one_of_two, target="950", options=o) for o in (None, CHECKED)
    ]
    assert programs[0].mlir() == programs[1].mlir()


def inverse_root(x, y):
    return tile.rsqrt(x)


@pytest.mark.parametrize("dtype", [f32, f16, tile.bfloat16])
def test_the_approximate_instruction_is_not_used(dtype):
    x = np.abs(normal(dtype, 9, 5))
    out, expected = np.zeros_like(x), np.zeros_like(x)
    program = by_rows.compile(x, x, out, F=inverse_root)
    by_rows.eager(x, x, expected, F=inverse_root)
    assert not program(x, x, out).warnings and out.tobytes() == expected.tobytes()
    assert "vrsqrt" not in program.mlir() and "vrec" not in program.mlir()


def test_a_tile_with_no_room_for_the_division_gets_the_instruction_and_a_warning():
    x = np.full((1, 40_000), 4, f32)
    program = by_rows.compile(x, x, x, F=inverse_root, ROWS=1)
    assert "without `exact_reciprocals`" in program.remarks[-1]
    with pytest.warns(tile.DeviceWarning, match=r"(?s)3e-3.*tile.rsqrt"):
        program(x, x, out := x * 0)
    assert (out == 0.5).all()


@pytest.mark.parametrize("name", ["vrsqrt", "vrec"])
def test_loaded_hivm_that_uses_it_gets_a_warning(name, tmp_path):
    x = np.ones((8, 8), f32)
    text = by_rows.compile(x, x, x, F=lambda x, y: tile.sqrt(x)).mlir()
    (tmp_path / "edited.mlir").write_text(text.replace("vsqrt", name))
    with pytest.warns(tile.DeviceWarning, match=f"(?s)only good to about 3e-3.*{name}"):
        tile.load(tmp_path / "edited.mlir")(x, x, x * 0)


@pytest.mark.parametrize("precision", ["hf32", "ieee"])
@pytest.mark.filterwarnings("ignore::tilelang_ascend.DeviceWarning")
def test_a_product_that_asks_for_hf32_gets_a_warning(precision, tmp_path):
    t = "tensor<16x16xf32>"
    (tmp_path / "product.mlir").write_text(f"""func.func @product(%a: {t}, %b: {t}) -> {t} {{
        %zero = arith.constant dense<0.0> : {t}
        %c = linalg.matmul {{input_precision = "{precision}"}} ins(%a, %b : {t}, {t})
            outs(%zero : {t}) -> {t}
        return %c : {t}
    }}""")
    x = normal(f32, 16, 16)
    report = tile.load(tmp_path / "product.mlir")(x, x, x * 0)
    assert ["HF32" in str(w) for w in report.warnings] == [True] * (precision == "hf32")


def ratio(x, y):
    return x / y


@pytest.mark.filterwarnings("ignore::tilelang_ascend.DeviceWarning")
def test_the_950_would_flush_a_subnormal_divisor():
    """The second and third launches are replays."""
    found = [run(ratio, 1e-30, y, "950", options=None).warnings for y in (0, 1e-40, 2)]
    assert list(map(len, found)) == [0, 1, 0] and "return x / y" in str(found[1][0])
    assert not run(ratio, 1e-30, 1e-40, "a2", options=None).warnings
