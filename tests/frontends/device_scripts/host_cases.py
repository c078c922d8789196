"""Run by test_device_scripts.py, under `pytest --npu`."""

import copy
import gc
import io
import math
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
import torch_npu

import tilelang_ascend as tile
from tilelang_ascend.runtime.session import overriding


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
    assert x.is_npu and x.device == torch.device("npu", 0) and x.npu() is x and not x.cpu().is_npu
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
    hidden = torch.ones(5, 5).triu(1).bool().npu()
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


OPERATIONS = [
    lambda x: x.t().contiguous().view(-1)[1::2],
    lambda x: x.unfold(1, 2, 1) * 2.5,
    lambda x: x.long() % 3 + 0.5,
    lambda x: torch.where(x > 3, x, 0.25),
    lambda x: 2**x // 3,
    lambda x: x[x > 2],
    lambda x: x[torch.tensor([1, 0])],
    lambda x: x.nonzero(),
    lambda x: torch.stack(x.sort(descending=True)),
    lambda x: torch.cat([x, x], out=x.new_empty(0)),
    lambda x: x.clone().resize_(40)[:12],
    lambda x: x.new_empty(0).set_(x.clone().untyped_storage(), 2, (40,))[:10],
    lambda x: x.clone().masked_fill_(x > 4, torch.tensor(7.0)).clamp_(max=6),
    lambda x: x.view(torch.int16),
    lambda x: x.int().repeat_interleave(x[0].long(), dim=1).unique(),
    lambda x: torch.view_as_real(torch.view_as_complex(x.view(3, 2, 2)).conj() * 1j),
    lambda x: torch.nn.functional.conv1d(x[None], x[None, :, :2]),
    lambda x: torch.nn.functional.layer_norm(x, (4,)),
    lambda x: torch.nn.functional.scaled_dot_product_attention(*[x[None, None]] * 3),
    lambda x: torch.nn.functional.embedding(x.long() % 3, x),
    lambda x: torch.zeros_like(x).index_put_((x[0].long() % 3,), x[1], accumulate=True),
    lambda x: copy.deepcopy(x[1:]),
]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_operators_agree_with_the_cpu(operation):
    x = torch.arange(12.0).view(3, 4)
    found = operation(x.npu())
    assert found.is_npu
    torch.testing.assert_close(found.cpu(), operation(x))


def test_tensors_print_save_and_load():
    x, file = torch.arange(3.0).npu(), io.BytesIO()
    torch.save(x, file)
    file.seek(0)
    assert repr(torch.load(file)) == "tensor([0., 1., 2.], device='npu:0')"


def test_an_optimizer_takes_the_steps_that_it_takes_on_the_cpu():
    host = torch.nn.Sequential(torch.nn.Conv1d(2, 2, 3), torch.nn.GroupNorm(1, 2))
    device, x = copy.deepcopy(host).npu(), torch.randn(3, 2, 8)
    for model, batch in ((host, x), (device, x.npu())):
        model(batch)[0].sin().sum().backward()
        torch.optim.SGD(model.parameters(), 0.1, momentum=0.9).step()
    torch.testing.assert_close(device[0].weight.cpu(), host[0].weight)


def test_a_16_bit_cross_entropy_sums_in_float32():
    logits, classes = torch.randn(2048, 1500).bfloat16(), torch.randint(1500, (2048,))
    found = torch.nn.functional.cross_entropy(logits.npu(), classes.int().npu())
    expected = torch.nn.functional.cross_entropy(logits.double(), classes)
    assert found.dtype == torch.bfloat16 and found.item() == pytest.approx(expected, rel=2**-8)


def test_attention_stores_no_scores():
    x = torch.randn(1, 1, 512, 8, device="npu", requires_grad=True)
    torch.npu.reset_peak_memory_stats()
    before = torch.npu.memory_allocated()
    torch.nn.functional.scaled_dot_product_attention(x, x, x).sum().backward()
    assert x.grad.is_npu and torch.npu.max_memory_allocated() - before < 512 * 512


def test_autocast():
    layer, x = torch.nn.Linear(4, 4).npu(), torch.ones(2, 4).npu()
    with torch.autocast("npu", torch.bfloat16):
        y = layer(x)
        assert (y.dtype, y.softmax(-1).dtype, (x + x).dtype) == (torch.bfloat16, x.dtype, x.dtype)
    y.sum().backward()
    assert layer.weight.grad.dtype == torch.float32 and layer.weight.grad.eq(2).all()


def test_memory_statistics():
    gc.collect()
    torch.npu.reset_peak_memory_stats()
    before = torch.npu.memory_allocated()
    x = torch.empty(1000, device="npu").zero_()[:1]
    assert torch.npu.memory_allocated() - before == 4096
    del x
    assert torch.npu.max_memory_allocated() - 4096 == torch.npu.memory_allocated() == before


def test_a_graph_runs_nothing_until_it_is_replayed():
    x, y, graph = torch.ones(256).npu(), torch.zeros(256).npu(), torch.npu.NPUGraph()
    with tile.record() as reports:
        with torch.npu.graph(graph):
            double(x + 1, y)
            x += y
            total = y.sum()
            with pytest.raises(RuntimeError, match="being captured"):
                total.item()
        assert (x[0], y[0], reports) == (1, 0, [])
        graph.replay()
        graph.replay()
    assert (x[0], y[0], total, len(reports)) == (17, 12, 12 * 256, 2)


def test_streams_generators_and_pinned_memory():
    side = torch.npu.Stream()
    with torch.npu.stream(side):
        assert torch.npu.current_stream() is side
        x = torch.ones(2, pin_memory=True).npu(non_blocking=True)
    torch.npu.current_stream().wait_stream(side)
    torch.accelerator.synchronize()
    assert torch.npu.current_stream() is not side and x.to("cpu", non_blocking=True).sum() == 2
    generators = [torch.Generator("npu").manual_seed(1) for _ in range(2)]
    assert torch.equal(*(torch.rand(4, device=g.device, generator=g) for g in generators))
    assert isinstance(torch.default_generator, torch.Generator)


def test_a_generators_state_is_a_seed_and_an_offset():
    torch.manual_seed(5)
    generator = torch.npu.default_generators[0]
    state, draws = generator.get_state(), []
    assert state.view(torch.int64).tolist() == [5, 0]
    for _ in range(2):
        generator.set_state(state)
        draws += [torch.rand(4, device="npu", generator=generator).tolist() for _ in range(2)]
    assert draws[0] != draws[1] and draws[:2] == draws[2:]


def test_fused_norm_and_quantisation_as_references():
    x = torch.tensor([[1.0, -4.0], [0.0, 2.0]]).npu()
    normed, _, total = torch_npu.npu_add_rms_norm(x, x, torch.ones(2).npu())
    torch.testing.assert_close(normed, torch.nn.functional.rms_norm(total, (2,), eps=1e-6))
    assert total.tolist() == [[2, -8], [0, 4]]
    assert torch_npu.npu_dynamic_quant(x)[0].tolist() == [[32, -127], [0, 127]]


MIXED = [
    lambda host, device: host + device,
    lambda host, device: host.add_(device),
    lambda host, device: torch.cat([device, host]),
    lambda host, device: host[device.long()],
    lambda host, device: device.numpy(),
    lambda host, device: torch.testing.assert_close(host, device) or host,
]


@pytest.mark.parametrize("mix", MIXED)
def test_mixed_devices_are_refused_or_warned_of(mix):
    with pytest.raises((RuntimeError, TypeError, AssertionError), match=r"device|npu"):
        mix(torch.ones(2), torch.ones(2).npu())
    with overriding(strict_devices=False), pytest.warns(tile.DeviceWarning, match="lambda host"):
        found = mix(torch.ones(2), torch.ones(2).npu())
    assert found.tolist() == mix(torch.ones(2), torch.ones(2)).tolist()


def test_gradients_cross_between_mixed_devices():
    host = torch.ones(2, requires_grad=True)
    with overriding(strict_devices=False), pytest.warns(tile.DeviceWarning):
        (host * torch.arange(2.0).npu()).sum().backward()
    assert host.grad.is_cpu and host.grad.tolist() == [0, 1]


def test_threads_and_children_have_the_device():
    x = torch.ones(2, device="npu", requires_grad=True)
    thread = threading.Thread(target=lambda: (x * 3).sum().backward())
    thread.start()
    thread.join()
    assert x.grad.tolist() == [3, 3]
    child = "import triton, tbe.common.platform as p; print(p.get_soc_spec('UB_SIZE'))"
    assert subprocess.check_output([sys.executable, "-c", child]) == b"196608\n"


def test_dynamo_traces_the_methods_that_torch_writes_in_python():
    def heads(x):
        return 1 - x.unflatten(-1, (2, -1)).split(1)[0] ** 2

    x = torch.arange(8.0).reshape(2, 4)
    assert torch.equal(torch.compile(heads, backend="eager", fullgraph=True)(x), heads(x))


def test_a_number_can_be_copied_into_a_tensor():
    assert torch.empty(2, device="npu").copy_(3).tolist() == [3, 3]


def test_memory_can_be_pinned_inside_an_operator():
    @torch.library.custom_op("cases::staged", mutates_args=())
    def staged(x: torch.Tensor) -> torch.Tensor:
        host = torch.ones(2).pin_memory()
        return x + host.npu() * host.is_pinned()

    assert staged(torch.ones(2).npu()).tolist() == [2, 2]
