"""A Llama-style decoder with a static KV cache: a prefill, then greedy decoding, against eager
Torch. The weights are random."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

import tilelang_ascend as tile

WORDS, WIDTH, HEADS, KV_HEADS, HEAD, LONGEST = 100, 64, 4, 2, 16, 32


def rotate(x, angles):
    low, high = x.chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, (HEADS + 2 * KV_HEADS) * HEAD, bias=False)
        self.out = nn.Linear(HEADS * HEAD, WIDTH, bias=False)
        self.up = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.down = nn.Linear(2 * WIDTH, WIDTH, bias=False)
        self.register_buffer("keys", torch.zeros(1, KV_HEADS, LONGEST, HEAD))
        self.register_buffer("values", torch.zeros(1, KV_HEADS, LONGEST, HEAD))

    def forward(self, x, positions, angles):
        heads = self.qkv(self.attention_norm(x)).unflatten(-1, (-1, HEAD)).transpose(1, 2)
        q, k, v = heads.split([HEADS, KV_HEADS, KV_HEADS], 1)
        self.keys.index_copy_(2, positions, rotate(k, angles))
        self.values[:, :, positions] = v
        seen = torch.arange(LONGEST) <= positions[:, None]
        mixed = F.scaled_dot_product_attention(
            rotate(q, angles), self.keys, self.values, seen, enable_gqa=True
        )
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        gate, hidden = self.up(self.mlp_norm(x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * hidden)


class Decoder(nn.Module):
    def __init__(self, depth=2):
        super().__init__()
        self.embed, self.layers = nn.Embedding(WORDS, WIDTH), nn.ModuleList()
        self.layers.extend(Layer() for _ in range(depth))
        self.head = nn.Sequential(nn.RMSNorm(WIDTH), nn.Linear(WIDTH, WORDS, bias=False))
        self.register_buffer("rates", 10_000 ** -(torch.arange(0, HEAD, 2) / HEAD))

    def forward(self, tokens, positions):
        x, angles = self.embed(tokens), positions[:, None] * self.rates
        for layer in self.layers:
            x = layer(x, positions, angles)
        logits = self.head(x[:, -1:])
        return logits, logits.argmax(-1)


@torch.no_grad()
def main():
    torch.manual_seed(0)
    model = Decoder()
    eager = copy.deepcopy(model)
    emulated = torch.compile(model, backend="tilelang_ascend", fullgraph=True, dynamic=False)
    tokens, positions = torch.randint(WORDS, (1, 6)), torch.arange(6)
    for _ in range(4):
        with tile.record() as reports:
            logits, chosen = emulated(tokens, positions)
        torch.testing.assert_close((logits, chosen), eager(tokens, positions), rtol=0, atol=1e-4)
        micros = sum(report.seconds for report in reports) * 1e6
        print(f"token {chosen.item():3}: {len(reports)} launches, estimated {micros:.0f} us")
        tokens, positions = chosen, positions[-1:] + 1
    torch.testing.assert_close(model.state_dict(), eager.state_dict(), rtol=0, atol=1e-4)


if __name__ == "__main__":
    main()
