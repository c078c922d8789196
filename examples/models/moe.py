"""A mixture-of-experts layer with top-2 routing and a capacity: its result and its gradients,
against eager Torch. The weights are random."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

import tilelang_ascend as tile

WIDTH, HIDDEN, EXPERTS, CHOSEN, CAPACITY = 32, 48, 4, 2, 12


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(WIDTH, EXPERTS, bias=False)
        self.up = nn.Parameter(torch.randn(EXPERTS, WIDTH, HIDDEN) * WIDTH**-0.5)
        self.down = nn.Parameter(torch.randn(EXPERTS, HIDDEN, WIDTH) * HIDDEN**-0.5)

    def forward(self, x):
        scores, experts = self.router(x).topk(CHOSEN)
        gates, experts = scores.softmax(-1).flatten(), experts.flatten()
        tokens = torch.arange(len(experts)) // CHOSEN
        # Each choice takes its expert's next free slot. What overflows goes to one spare slot.
        picked = experts[:, None] == torch.arange(EXPERTS)
        rank = picked.cumsum(0).gather(1, experts[:, None])[:, 0] - 1
        slots = torch.where(rank < CAPACITY, experts * CAPACITY + rank, EXPERTS * CAPACITY)
        batches = x.new_zeros(EXPERTS * CAPACITY + 1, WIDTH).index_put((slots,), x[tokens])
        answers = F.silu(batches[:-1].view(EXPERTS, CAPACITY, WIDTH) @ self.up) @ self.down
        answers = F.pad(answers.flatten(0, 1), (0, 0, 0, 1))[slots] * gates[:, None]
        return x.scatter_add(0, tokens[:, None].expand_as(answers), answers)


def main():
    torch.manual_seed(0)
    model, x, grad = Experts(), torch.randn(24, WIDTH), torch.randn(24, WIDTH)
    eager = copy.deepcopy(model)
    with tile.record() as reports:
        result = torch.compile(model, backend="tilelang_ascend", fullgraph=True)(x)
        result.backward(grad)
    expected = eager(x)
    expected.backward(grad)
    torch.testing.assert_close(result, expected, rtol=1e-4, atol=1e-4)
    for ours, theirs in zip(model.parameters(), eager.parameters()):
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-4, atol=1e-4)
    micros = sum(report.seconds for report in reports) * 1e6
    print(f"forward and backward: {len(reports)} launches, estimated {micros:.0f} us")


if __name__ == "__main__":
    main()
