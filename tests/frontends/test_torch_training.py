"""Gradients, scatters, sorts, pools and integer products give what eager Torch gives."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tilelang_ascend as tile
from tilelang_ascend.driver import graph

pytestmark = pytest.mark.needs("torch")


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(graph, "_TRIALS", 1)  # results do not depend on the tiles
    torch.manual_seed(0)
    torch.compiler.reset()


def compiled(function, **options):
    return torch.compile(function, backend="tilelang_ascend", fullgraph=True, options=options)


def results_and_gradients(function, args):
    args = [x.clone().requires_grad_(x.is_floating_point()) for x in args]
    results = function(*args)
    varying = [result for result in results if result.requires_grad]
    random = torch.Generator().manual_seed(1)
    torch.autograd.backward(varying, [torch.randn(y.shape, generator=random) for y in varying])
    return results, [x.grad for x in args]


def compare(function, *args, tolerance=1e-4, **options):
    got = results_and_gradients(compiled(function, **options), args)
    wanted = results_and_gradients(function, args)
    torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)


def test_a_training_step_of_a_transformer():
    layer = nn.TransformerEncoderLayer(16, 2, 24, dropout=0, batch_first=True)
    model = nn.Sequential(nn.Embedding(20, 16), layer, nn.Linear(16, 20))
    twin, ids = copy.deepcopy(model), torch.randint(20, (2, 7))

    def loss(net):
        return F.cross_entropy(net(ids).flatten(0, 1), ids.flatten())

    value = compiled(loss)(model)
    with tile.record() as reports:
        value.backward()
    loss(twin).backward()
    assert any("matmul" in report.name for report in reports)
    for ours, theirs in zip(model.parameters(), twin.parameters()):
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-3, atol=1e-5)


# x is [4, 6, 10], y is [4, 3, 10], i has three distinct rows, and j is [4, 3, 10] with repeats.
OPS = {
    "put": lambda x, y, i, j: (
        x.index_copy(1, i, y), x.index_add(1, j[0, :, 0], y, alpha=2),
        x.index_put((i - 4, i), y[0]), x[i, :, i],
        x.index_put((x[..., 0] > 0,), y[0, 0, 0].detach()),
    ),
    "scatter": lambda x, y, i, j: (
        x.scatter(1, i[:, None].expand(4, 3, 10), y), x.scatter(2, j[:2], 1.5),
        x.scatter_add(1, j, y),
    ),
    "reduce": lambda x, y, i, j: (
        x.detach().scatter_reduce(1, j, y.detach(), "amax"),
        x.scatter_reduce(1, j, y, "mean", include_self=False),
        j.scatter_add(2, j, j), x.detach().scatter(1, j, y.detach()),
    ),
    "order": lambda x, y, i, j: (
        *x.topk(3), *y.sort(1, descending=True), *y.topk(2, 0, largest=False),
        *j.sort(stable=True), *x.max(1),
    ),
    "max_pool": lambda x, y, i, j: (
        *F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
        *F.adaptive_max_pool2d(x, (4, 3), return_indices=True),
    ),
    "average_pool": lambda x, y, i, j: (
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.adaptive_avg_pool2d(x, (4, 3)),
    ),
    "convolve": lambda x, y, i, j: (
        F.conv2d(x[None], y[..., :4].reshape(4, 2, 3, 2), y[:, 0, 0], 2, (1, 2), (1, 2), 2),
        F.conv_transpose1d(y, x[:3, :2, :3], stride=2, padding=1, output_padding=1),
    ),
}  # fmt: skip


@pytest.mark.parametrize("group", OPS)
def test_ops_and_their_gradients(group):
    x, y, j = torch.randn(4, 6, 10), torch.randn(4, 3, 10), torch.randint(6, (4, 3, 10))
    compare(OPS[group], x, y, torch.tensor([3, 0, 1]), j)


def test_max_pool_picks_as_torch_does_among_ties_infinities_and_nans():
    x = torch.tensor([-torch.inf, 1, torch.nan])[torch.randint(8, (2, 7, 7)) // 3]
    x[0, :3, :3] = -torch.inf
    compare(lambda x: F.max_pool2d(x, 2, 2, 1, return_indices=True), x, target="950")


@pytest.mark.parametrize("kind", ["causal", "masked"])
def test_attention_gradients_with_shared_heads(kind):
    q, k, v = torch.randn(2, 4, 9, 16), torch.randn(2, 2, 9, 16), torch.randn(2, 2, 9, 16)
    mask = torch.rand(9, 9) > 0.4
    mask[3] = False
    options = {"is_causal": True} if kind == "causal" else {"attn_mask": mask}
    compare(lambda *x: [F.scaled_dot_product_attention(*x, enable_gqa=True, **options)], q, k, v)


def test_integer_products():
    def function(a, b, x):
        scaled = torch._weight_int8pack_mm(x, a, x[0, :24].contiguous())
        return (
            torch._int_mm(a, b),
            a @ b,
            a.int() @ b.int(),
            a.long()[None] @ b.long()[None],
            scaled,
        )

    a, b = (torch.randint(-128, 128, shape, dtype=torch.int8) for shape in [(24, 32), (32, 8)])
    x = torch.randn(5, 32)
    torch.testing.assert_close(compiled(function)(a, b, x), function(a, b, x), rtol=0, atol=1e-3)


def test_a_cache_is_written_in_place():
    cache, new = torch.randn(2, 500, 16).half(), torch.randn(2, 1, 16).half()
    wanted = cache.index_copy(1, torch.tensor([7]), new)
    with tile.record() as reports:
        compiled(lambda at: cache.index_copy_(1, at, new))(torch.tensor([7]))
    assert torch.equal(cache, wanted)
    assert sum(report.bytes("UB", "GM") for report in reports) < 4 * new.nbytes


def test_inputs_that_are_written_keep_their_old_values_for_other_readers():
    def function(a, b, at, count):
        before, old = a.sum(0), a.clone()
        a.index_fill_(0, at, 2)
        b.copy_(old + b.T)
        return before, old, count.add_(1).float()

    ours = (
        torch.randn(40, 40),
        torch.randn(40, 40),
        torch.tensor([1, 5]),
        torch.tensor(2.0).double(),
    )
    theirs = copy.deepcopy(ours)
    torch.testing.assert_close((compiled(function)(*ours), ours), (function(*theirs), theirs))


def test_sizes_may_change_between_training_steps():
    def function(table, ids):
        return [F.embedding(ids, table).tanh().sum(0)]

    fast = torch.compile(function, backend="tilelang_ascend", fullgraph=True, dynamic=True)
    for count in (3, 300):
        args = torch.randn(9, 12), torch.randint(9, (count,))
        got, wanted = (results_and_gradients(f, args) for f in (fast, function))
        torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)


def test_a_position_outside_its_axis_is_found_on_the_models_line():
    def function(x, rows, columns):
        return x.index_put((rows, columns), x[0, 0])

    with pytest.raises(tile.AccessError, match=r"x\.index_put\(\(rows, columns\)"):
        compiled(function)(torch.ones(4, 4), torch.tensor([0]), torch.tensor([5]))


def test_a_failed_assertion_is_found_on_the_models_line():
    fast = compiled(lambda classes: F.one_hot(classes, 3))
    assert fast(torch.tensor([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]
    with pytest.raises(tile.CheckError, match=r"F\.one_hot\(classes, 3\)"):
        fast(torch.tensor([3, 0]))


def test_dropout_follows_the_seed_and_its_gradient_has_the_same_mask():
    drop, x = (
        compiled(lambda x: F.dropout(x, 0.25), target="950"),
        torch.ones(4000, requires_grad=True),
    )
    torch.manual_seed(3)
    first, second = drop(x), drop(x)
    torch.manual_seed(3)
    assert torch.equal(drop(x), first) and not torch.equal(first, second)
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.03)
    first.backward(torch.ones(4000))
    torch.testing.assert_close(x.grad, first)


def test_multinomial_draws_by_weight():
    weights = torch.tensor([0.1, 0, 0.6, 0.3])
    drawn = compiled(lambda p: p.multinomial(1), target="950")(weights.repeat(2000, 1))
    torch.testing.assert_close(drawn.flatten().bincount() / 2000, weights, rtol=0.2, atol=0)
