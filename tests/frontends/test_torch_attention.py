"""`scaled_dot_product_attention` under `torch.compile`."""

import pytest

import tilelang_ascend as tile

pytestmark = pytest.mark.needs("torch")


@pytest.mark.parametrize("form", ["plain", "causal", "masked", "grouped", "three axes"])
def test_it_is_one_kernel_that_stores_no_scores(form):
    import torch

    torch.compiler.reset()
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 1, 600, 4, 32).half().transpose(2, 3)
    visible = torch.rand(600, 600) < 0.5
    visible[:100, :550], visible[7] = False, False
    keywords = {
        "causal": {"is_causal": True},
        "masked": {"attn_mask": visible},
        "grouped": {"enable_gqa": True, "scale": 0.1},
    }.get(form, {})
    k, v = (k[:, :2], v[:, :2]) if form == "grouped" else (k, v)
    q, k, v = (q[0], k[0], v[0]) if form == "three axes" else (q, k, v)

    def attend(q, k, v):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, **keywords)

    with tile.record() as reports:
        found = torch.compile(attend, backend="tilelang_ascend", options={"target": "950"})(q, k, v)
    torch.testing.assert_close(found, attend(q, k, v), atol=2e-3, rtol=2e-3)
    (report,) = reports
    assert report.bytes("UB", "GM") + report.bytes("L0C", "GM") == 2 * found.numel()
