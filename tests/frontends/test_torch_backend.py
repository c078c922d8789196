"""torch.compile on the emulator gives what eager Torch gives."""

import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn

import tilelang_ascend as tile
from tilelang_ascend.driver import graph
from tilelang_ascend.runtime.session import overriding

pytestmark = pytest.mark.needs("models")

TOLERANCE = {torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 4e-2}


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(graph, "_TRIALS", 1)  # results do not depend on the tiles
    torch.manual_seed(0)
    torch.compiler.reset()


def compiled(function, **options):
    return torch.compile(function, backend="tilelang_ascend", fullgraph=True, options=options)


def compare(function, *args, dtype=torch.float32, **options):
    with torch.no_grad(), tile.record() as reports:
        got, wanted = compiled(function, **options)(*args), function(*args)
    torch.testing.assert_close(got, wanted, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])
    return reports


@pytest.mark.parametrize("dtype, target", [(torch.float16, "a2"), (torch.bfloat16, "950")])
def test_mlp_in_16_bits(dtype, target):
    model = nn.Sequential(nn.LayerNorm(40), nn.Linear(40, 72), nn.SiLU(), nn.Linear(72, 9))
    x = torch.randn(3, 11, 40, dtype=dtype)
    reports = compare(model.to(dtype), x, dtype=dtype, target=target)
    assert reports[0].to_dict()["target"].startswith("Ascend950") == (target == "950")


def test_encoder_layer():
    layer = nn.TransformerEncoderLayer(32, 4, 48, batch_first=True, activation="gelu").eval()
    padding = torch.arange(9) >= torch.tensor([[9], [5]])
    compare(lambda x: layer(x, src_key_padding_mask=padding), torch.randn(2, 9, 32))


def test_identical_decoder_layers_compile_once():
    config = transformers.LlamaConfig(
        vocab_size=50, hidden_size=32, intermediate_size=48, num_hidden_layers=3,
        num_attention_heads=4, num_key_value_heads=2,
    )  # fmt: skip
    model = transformers.LlamaForCausalLM(config).eval()
    reports = compare(lambda ids: model(ids, use_cache=False).logits, torch.randint(50, (2, 7)))
    assert len({report.name for report in reports}) < 0.6 * len(reports)


OPS = {
    "pointwise": lambda x, i: (
        F.elu(x), F.leaky_relu(x), F.softplus(x), F.hardtanh(x), x.sign(), x.floor(), 2**x,
        x.clamp(min=0.1), x.cosh(), torch.sub(x, 2, alpha=3), x.masked_fill(x > 1, -1), i // 2,
        torch.div(-i, 2, rounding_mode="trunc"), i % 3, i / 2, (x > 0) & ~x.isinf(), x.bool(),
    ),
    "reduce": lambda x, i: (
        x.sum(), x.var(1), *x.max(-1), x.argmin(), (x > 1).any(0), (x > -2).all(-1), i.sum(),
        x.log_softmax(0), x.cumsum(1), i.cumsum(0), F.group_norm(x, 3), F.rms_norm(x, (10,)),
    ),
    "join": lambda x, i: (
        torch.cat([x, x[:, :2] * 2], 1), torch.stack([x, -x], -1), F.pad(x, (1, -2, 0, 3), value=2),
        x.repeat(2, 1, 2), x.flip(0, 2), x[0].tril(), x.slice_scatter(x[:, :3], 1, 1, 6, 2),
    ),
    "convolve": lambda x, i: (
        F.conv1d(x, x[:, :3, :3], x[:, 0, 0], stride=2, padding=1, groups=2),
        F.conv2d(x[None], x.reshape(10, 4, 2, 3), dilation=(2, 1)),
    ),
    "pick": lambda x, i: (
        x[i], x[:, i, 1:], x.index_select(2, i), x.gather(1, i.expand(4, 2, 5)) + 1,
        F.embedding(i, x[0]), x[1, 2, 3] * 2, x[i, i] * 2,
    ),
}  # fmt: skip


@pytest.mark.parametrize("group", OPS)
def test_ops(group):
    compare(OPS[group], torch.randn(4, 6, 10), torch.tensor([3, 0, 1, 3, 2]))


def test_views_cost_no_copy():
    x = torch.randn(8, 64, 48)[1:]
    (report,) = compare(lambda x: x.transpose(0, 1)[::2, :, 16:].unsqueeze(0).exp(), x)
    assert report.bytes("GM", "UB") == report.bytes("UB", "GM") == 32 * 7 * 32 * 4


def test_shapes_and_numbers_may_change_between_calls():
    def function(x, scale):
        return x.reshape(x.shape[0] * 2, -1).softmax(-1) * scale

    fast = compiled(function)
    for rows, scale in [(3, 0.5), (5, 1.5), (8, 2.5)]:
        x = torch.randn(rows, 12)
        torch.testing.assert_close(fast(x, scale), function(x, scale))


def test_missing_op_is_named_with_its_line():
    def function(x):
        return torch.lgamma(x + 1)

    with pytest.raises(tile.CompileError, match=r"(?s)no aten\.lgamma.*torch\.lgamma\(x \+ 1\)"):
        compiled(function)(torch.randn(5))


def test_other_refusals():
    with pytest.raises(tile.CompileError, match="float64"):
        compiled(lambda x: x + 1)(torch.zeros(3, dtype=torch.float64))
    with pytest.raises(tile.TileError, match="no option 'speed'"):
        compiled(lambda x: x + 2, speed=1)(torch.zeros(3))
    with pytest.raises(tile.AccessError):
        compiled(F.embedding)(torch.tensor([1, 4]), torch.zeros(4, 8))
    with pytest.raises(tile.CompileError, match="every place must get the same value"):
        compiled(lambda x, y: x.index_put((x > 0,), y))(torch.ones(3), torch.zeros(3))


@tile.kernel
def cube(X, Out):
    for m in tile.grid(X.shape[0], 4):
        Out[m, :] = X[m, :] ** 3


@torch.library.custom_op("tile_tests::cubed", mutates_args=())
def cubed(x: torch.Tensor, on_host: bool) -> torch.Tensor:
    out = x**3 if on_host else torch.empty_like(x)
    if not on_host:
        cube(x, out)
    return out


cubed.register_fake(lambda x, on_host: torch.empty_like(x))


@torch.library.custom_op("tile_tests::cube_into", mutates_args=["out"])
def cube_into(x: torch.Tensor, out: torch.Tensor) -> None:
    cube(x, out)


def test_kernels_as_custom_ops():
    def function(x):
        out = torch.empty_like(x)
        cube_into(cubed(x.tanh(), False), out)
        return out + x

    x = torch.randn(10, 7)
    with tile.record() as reports:
        result = compiled(function, target="950")(x)
    torch.testing.assert_close(result, x.tanh() ** 9 + x)
    assert [report.name for report in reports].count("cube") == 2
    assert {report.to_dict()["target"] for report in reports} == {"Ascend950PR_9589"}
    with pytest.raises(tile.CompileError, match="launched no kernel"):
        compiled(lambda x: cubed(x, True))(x)


def test_dynamic_sizes_compile_once():
    def step(past, new):
        keys = torch.cat([past, new])
        return (new @ keys.T + torch.arange(keys.shape[0])).softmax(-1)

    function, programs = torch.compile(step, backend="tilelang_ascend", dynamic=True), []
    with overriding(on_compile=programs.append):
        for at, length in enumerate((3, 4, 700)):
            args, before = (torch.randn(length, 16), torch.randn(2, 16)), len(programs)
            torch.testing.assert_close(function(*args), step(*args), rtol=1e-3, atol=1e-3)
            assert (len(programs) > before) == (at == 0)
