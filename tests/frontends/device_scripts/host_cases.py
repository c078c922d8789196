"""Run by test_device_scripts.py, under `tile-ascend run -m pytest`."""

import math

import numpy as np
import pytest
import torch
import torch_npu

import tilelang_ascend as tile


@tile.kernel
def double(X, Y):
    for i in tile.grid(X.shape[0], 256):
        Y[i] = X[i] * 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(3).npu(),
        lambda: torch.ones(3).to("npu:0"),
        lambda: torch.ones(3, device=torch.device("npu")),
        lambda: torch.tensor([1.0] * 3, device="npu"),
        lambda: torch.ones(3, device=torch.zeros(1).npu().device),
        lambda: torch.ones_like(torch.zeros(3).npu()),
        lambda: torch.zeros(3).npu() + 1,
    ],
)
def test_ways_onto_the_device(make):
    x = make()
    assert x.is_npu and x.npu() is x and not x.cpu().is_npu
    assert x.tolist() == [1, 1, 1]


def test_moving_a_tensor_copies_it():
    host = torch.zeros(3)
    device = host.npu()
    device += 1
    back = device.cpu()
    device += 1
    assert (host[0], back[0], device[0]) == (0, 1, 2)


def test_default_device():
    with torch.device("npu"):
        assert torch.ones(1).is_npu
    assert not torch.ones(1).is_npu


def test_modules_and_backward_passes():
    class Negate(torch.autograd.Function):
        forward = staticmethod(lambda context, x: -x)
        backward = staticmethod(lambda context, g: torch.full(g.shape, -1.0, device="npu"))

    layer = torch.nn.Linear(2, 2).npu()
    Negate.apply(layer(torch.ones(2, device="npu"))).sum().backward()
    assert layer.weight.grad.tolist() == [[-1, -1], [-1, -1]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_products_accumulate_in_float32(dtype):
    a, b = torch.randn(2, 8, 512).to(dtype).npu()
    expected = (a.float() @ b.float().T).to(dtype)
    assert torch.equal(a @ b.T, expected)
    assert torch.equal(torch.einsum("ik,jk->ij", a, b), expected)


def test_events_give_the_estimate_of_the_launches_between_them():
    x = np.ones(4096, np.float32)
    start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
    start.record()
    report = double(x, x.copy())
    end.record()
    double(x, x.copy())
    assert start.elapsed_time(end) == pytest.approx(1e3 * report.seconds)
    assert math.isnan(end.elapsed_time(end))


def test_what_needs_a_device_is_refused_by_name():
    assert torch_npu.npu.get_device_properties(0).cube_core_num == 24
    with pytest.raises(tile.TileError, match=r"torch_npu\.npu_format_cast"):
        torch_npu.npu_format_cast(torch.ones(1), 29)
    with pytest.raises(ModuleNotFoundError, match=r"torch_npu\.contrib"):
        import torch_npu.contrib as _  # noqa: F401


def test_fused_attention_as_a_reference():
    q, k, v = torch.randn(3, 1, 2, 5, 8).npu()
    hidden = torch.ones(5, 5).triu(1).bool()
    found = torch_npu.npu_fusion_attention(q, k, v, 2, "BNSD", atten_mask=hidden, scale=0.5)[0]
    scores = (q @ k.mT * 0.5).masked_fill(hidden, -math.inf)
    torch.testing.assert_close(found, scores.softmax(-1) @ v)
    with pytest.raises(tile.TileError, match="keep_prob"):
        torch_npu.npu_fusion_attention(q, k, v, 2, "BNSD", keep_prob=0.5)


def test_a_tensor_may_be_assigned_a_view_of_itself():
    x = torch.arange(6).npu()
    x[1:] = x[:-1]
    assert x.tolist() == [0, 0, 1, 2, 3, 4]


def test_a_product_of_mixed_types_has_the_first_type():
    product = torch.ones(2, 3).half().npu() @ torch.ones(3, 2).npu()
    assert product.dtype == torch.float16 and product.eq(3).all()
