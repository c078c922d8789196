"""Kernels of the kinds that serving and training use, each with small, ragged arguments.

`benchmarks/routes.py` sends all of them down each route to a device, and the tests send a few.
"""

from dataclasses import dataclass, field

import numpy as np
from ml_dtypes import bfloat16 as bf16

import tilelang_ascend as tile

f16, f32, i8, i32, i64 = np.float16, np.float32, np.int8, np.int32, np.int64
INF = float("inf")


@dataclass
class Case:
    kernel: tile.Kernel
    given: tuple
    tolerance: float
    consts: dict = field(default_factory=dict)

    def arguments(self):
        return [x.copy() if isinstance(x, np.ndarray) else x for x in self.given]

    def compile(self, target="a2", options=None):
        return self.kernel.compile(*self.given, target=target, options=options, **self.consts)

    def verify(self, program):
        """`program` must leave what plain Python leaves."""
        expected, actual = self.arguments(), self.arguments()
        self.kernel.eager(*expected, **self.consts)
        program(*actual)
        for got, wanted in zip(actual, expected):
            if np.asarray(got).dtype.kind in "iub":
                np.testing.assert_array_equal(got, wanted)
            else:
                wide = np.float64(got), np.float64(wanted)
                np.testing.assert_allclose(*wide, self.tolerance, self.tolerance)


CASES = {}
_random = np.random.default_rng(0)


def case(*given, tolerance=1e-4, **consts):
    def register(function):
        CASES[function.__name__] = Case(tile.kernel(function), given, tolerance, consts)
        return CASES[function.__name__].kernel

    return register


def normal(dtype, *shape):
    return _random.standard_normal(shape).astype(dtype)


def uniform(*shape):
    return _random.uniform(0.05, 0.95, shape).astype(f32)


def whole(dtype, low, high, *shape):
    return _random.integers(low, high, shape).astype(dtype)


def zeros(dtype, *shape):
    return np.zeros(shape, dtype)


def softmax_step(scores, values, peak, total, acc):
    new_peak = tile.maximum(peak, scores.max(axis=1, keepdims=True))
    weights, decay = tile.exp(scores - new_peak), tile.exp(peak - new_peak)
    total = total * decay + weights.sum(axis=1, keepdims=True)
    return new_peak, total, acc * decay + weights.astype(values.dtype) @ values


def softmax_start(rows, width):
    return (
        tile.full((rows, 1), -INF, f32),
        tile.zeros((rows, 1), f32),
        tile.zeros((rows, width), f32),
    )


# Attention

PAGES = _random.permutation(12).reshape(3, 4).astype(i32)
STARTS = i32([0, 70, 75, 170])


@case(normal(f16, 3, 8, 64), *normal(f16, 2, 12, 32, 64), PAGES, i32([100, 7, 64]),
      zeros(f16, 3, 8, 64), tolerance=3e-3)  # fmt: skip
def paged_attention(Q, K, V, Pages, Lengths, Out):
    for b in tile.grid(Q.shape[0]):
        q = Q[b]
        peak, total, acc = softmax_start(*q.shape)
        for n in tile.steps(Lengths[b], K.shape[1]):
            page = Pages[b, n.index]
            scores = q @ K[page, : n.size, :].T * 0.125
            peak, total, acc = softmax_step(scores, V[page, : n.size, :], peak, total, acc)
        Out[b] = acc / total


@case(normal(bf16, 3, 16, 64), *normal(bf16, 2, 12, 32, 64), PAGES, i32([100, 7, 64]),
      zeros(bf16, 3, 16, 64), tolerance=2e-2)  # fmt: skip
def paged_attention_masked(Q, K, V, Pages, Lengths, Out):
    size = K.shape[1]
    for b in tile.grid(Q.shape[0]):
        length = Lengths[b]
        peak, total, acc = softmax_start(*Q.shape[1:])
        for p in range((length + size - 1) // size):
            scores = 30 * tile.tanh(Q[b] @ K[Pages[b, p]].T / 240)
            scores = tile.where(p * size + tile.arange(size)[None, :] < length, scores, -INF)
            peak, total, acc = softmax_step(scores, V[Pages[b, p]], peak, total, acc)
        Out[b] = acc / total


@case(*normal(f16, 3, 170, 2, 64), STARTS, zeros(f16, 170, 2, 64), tolerance=3e-3)
def varlen_attention(Q, K, V, Starts, Out):
    for b, h in tile.grid((Starts.shape[0] - 1, Q.shape[1])):
        first, last = Starts[b], Starts[b + 1]
        for m in tile.steps(last, 32, start=first):
            peak, total, acc = softmax_start(m, Q.shape[2])
            for n in tile.steps(m.stop, 64, start=first):
                scores = Q[m, h, :] @ K[n, h, :].T * 0.125
                scores = tile.where(tile.arange(m)[:, None] >= tile.arange(n), scores, -INF)
                peak, total, acc = softmax_step(scores, V[n, h, :], peak, total, acc)
            Out[m, h, :] = acc / total


@case(normal(f16, 4, 100, 32), *normal(f16, 2, 2, 100, 32), uniform(4), zeros(f16, 4, 100, 32),
      zeros(f32, 4, 100), tolerance=3e-3)  # fmt: skip
def windowed_attention(Q, K, V, Slopes, Out, Lse):
    for h, m in tile.grid(Q.shape[:2], (None, 32)):
        peak, total, acc = softmax_start(m, Q.shape[2])
        for n in tile.steps(m.stop, 32, start=max(m.start - 32, 0)):
            distance = tile.arange(m)[:, None] - tile.arange(n)[None, :]
            scores = Q[h, m, :] @ K[h // 2, n, :].T * 0.2 - Slopes[h] * distance.astype(f32)
            scores = tile.where((distance >= 0) & (distance <= 32), scores, -1e30)
            peak, total, acc = softmax_step(scores, V[h // 2, n, :], peak, total, acc)
        Out[h, m, :] = acc / total
        Lse[h, m] = (peak + tile.log(total))[:, 0]


@case(*normal(f16, 4, 90, 32), normal(f32, 90) + 9, normal(f32, 90), *zeros(f32, 3, 90, 32),
      tolerance=3e-3)  # fmt: skip
def attention_backward(Q, K, V, dO, Lse, Delta, dQ, dK, dV):
    for n in tile.grid(K.shape[0], 32):
        k, v = K[n, :], V[n, :]
        dk, dv = tile.zeros((n, 32), f32), tile.zeros((n, 32), f32)
        for m in tile.steps(Q.shape[0], 32):
            p = tile.exp(Q[m, :] @ k.T * 0.2 - Lse[m][:, None])
            dv += p.astype(f16).T @ dO[m, :]
            ds = (p * (dO[m, :] @ v.T - Delta[m][:, None])).astype(f16)
            dk += ds.T @ Q[m, :]
            tile.atomic_add(dQ, (m, slice(None)), ds @ k)
        dK[n, :], dV[n, :] = dk, dv


@case(normal(f32, 5, 21, 64), normal(f32, 5, 21), zeros(f16, 21, 64), tolerance=2e-3)
def merge_attention_splits(Parts, Lse, Out):
    for m in tile.grid(Out.shape[0], 8):
        weights = tile.exp(Lse[:, m] - Lse[:, m].max(axis=0))
        weights = weights / weights.sum(axis=0)
        Out[m, :] = (Parts[:, m, :] * weights[:, :, None]).sum(axis=0)


@case(normal(f16, 37, 4, 64), *normal(f32, 2, 50, 32), whole(i32, 0, 50, 37),
      zeros(f16, 37, 4, 64), tolerance=2e-3)  # fmt: skip
def rotary(X, Cos, Sin, Positions, Out):
    for t in tile.grid(X.shape[0]):
        x, cos, sin = X[t].astype(f32), Cos[Positions[t], :], Sin[Positions[t], :]
        low, high = x[:, :32], x[:, 32:]
        Out[t] = tile.concatenate([low * cos - high * sin, high * cos + low * sin], axis=1)


@case(normal(f32, 37, 64), zeros(f32, 37, 64), tolerance=2e-4)
def rotary_interleaved(X, Out):
    for m in tile.grid(X.shape[0], 8):
        angle = tile.arange(m)[:, None].astype(f32) * 10000.0 ** (tile.arange(32) / -32)
        even, odd, cos, sin = X[m, 0::2], X[m, 1::2], tile.cos(angle), tile.sin(angle)
        Out[m, 0::2], Out[m, 1::2] = even * cos - odd * sin, odd * cos + even * sin


@case(normal(bf16, 9, 2, 40), i64([3, 60, -1, 17, 18, 0, 33, -1, 5]), zeros(bf16, 4, 16, 2, 40))
def append_to_cache(New, Slots, Cache):
    for t in tile.grid(New.shape[0]):
        slot = Slots[t]
        if slot >= 0:
            Cache[slot // 16, slot % 16] = New[t]


# Quantised and grouped products


@case(whole(i8, -128, 128, 70, 300), whole(i8, -128, 128, 100, 300), uniform(70) / 99,
      uniform(100) / 99, normal(f32, 100), zeros(f16, 70, 100), tolerance=2e-3)  # fmt: skip
def w8a8(A, W, RowScale, ColumnScale, Bias, C):
    for m, n in tile.grid(C.shape, (64, 64)):
        acc = tile.zeros((m, n), i32)
        for k in tile.steps(A.shape[1], 128):
            acc += A[m, k] @ W[n, k].T
        C[m, n] = acc.astype(f32) * RowScale[m][:, None] * ColumnScale[n] + Bias[n]


@case(normal(f16, 20, 192), whole(i8, -128, 128, 192, 80), uniform(3, 80).astype(f16) / 99,
      zeros(f16, 20, 80), tolerance=3e-3)  # fmt: skip
def w8a16(A, W, Scales, C):
    for m, n in tile.grid(C.shape, (32, 64)):
        acc = tile.zeros((m, n), f32)
        for k in tile.steps(A.shape[1], 64):
            acc += A[m, k] @ (W[k, n].astype(f16) * Scales[k.index, n])
        C[m, n] = acc


@case(normal(f16, 20, 128), whole(np.uint8, 0, 256, 64, 80), uniform(2, 80).astype(f16),
      zeros(f32, 20, 80), tolerance=3e-3)  # fmt: skip
def w4a16(A, W, Scales, C):
    for n in tile.grid(C.shape[1], 64):
        acc = tile.zeros((A.shape[0], n), f32)
        for k in tile.steps(W.shape[0], 32):
            packed = W[k, n]
            codes = tile.concatenate([packed & 15, packed >> 4], axis=0)
            weights = (codes.astype(f16) - 8) * Scales[k.index, n]
            acc += A[:, 2 * k.start : 2 * k.start + 64] @ weights
        C[:, n] = acc


@case(whole(i8, -9, 9, 40, 256), whole(i8, -9, 9, 256, 96), uniform(40, 2), uniform(2, 2),
      zeros(bf16, 40, 96), tolerance=1e-2)  # fmt: skip
def block_scaled_product(A, B, ScaleA, ScaleB, C):
    for m, n in tile.grid(C.shape, (32, 64)):
        acc = tile.zeros((m, n), f32)
        for k in tile.steps(A.shape[1], 128):
            scale = ScaleA[m, k.index] * ScaleB[k.index, n.index]
            acc += (A[m, k] @ B[k, n]).astype(f32) * scale[:, None]
        C[m, n] = acc


@case(normal(f16, 170, 96), normal(f16, 3, 96, 72), STARTS, zeros(f16, 170, 72), tolerance=2e-3)
def grouped_product(X, W, Starts, Out):
    for group, n in tile.grid((W.shape[0], W.shape[2]), (None, 64)):
        for m in tile.steps(Starts[group + 1], 64, start=Starts[group]):
            acc = tile.zeros((m, n), f32)
            for k in tile.steps(X.shape[1], 64):
                acc += X[m, k] @ W[group, k, n]
            Out[m, n] = acc


@case(normal(f16, 50, 64), *normal(f16, 2, 3, 64, 48), whole(i32, 0, 50, 80), i32([2, 0, 1]),
      zeros(f16, 80, 48), tolerance=4e-3)  # fmt: skip
def gathered_experts(X, Gate, Up, Tokens, Experts, Out):
    for m in tile.grid(Tokens.shape[0], 32):
        x, expert = X[Tokens[m], :], Experts[m.index]
        gate = x @ Gate[expert]
        Out[m, :] = gate * tile.sigmoid(gate) * (x @ Up[expert])


@case(normal(f16, 40, 300), normal(f16, 300, 50), zeros(f32, 40, 50), tolerance=1e-3)
def split_k(A, B, C):
    for m, k in tile.grid(A.shape, (32, 128)):
        tile.atomic_add(C, (m, slice(None)), A[m, k] @ B[k, :])


@case(normal(f16, 70, 64), normal(f16, 64, 80), normal(f16, 64, 8), normal(f16, 8, 80),
      zeros(f32, 70, 80), tolerance=5e-3)  # fmt: skip
def low_rank_adapter(X, W, A, B, Out):
    for m in tile.grid(X.shape[0], 32):
        Out[m, :] = X[m, :] @ W[:, :] + 0.25 * ((X[m, :] @ A[:, :]).astype(f16) @ B[:, :])


@case(normal(f16, 21, 200), zeros(i8, 21, 200), zeros(f32, 21))
def quantise_rows(X, Out, Scales):
    for m in tile.grid(X.shape[0], 8):
        x = X[m, :].astype(f32)
        scale = tile.maximum(abs(x).max(axis=1), 1e-6) / 127
        Out[m, :], Scales[m] = (x / scale[:, None]).astype(i8, rounding="rint"), scale


@case(normal(f32, 21, 128), zeros(np.uint8, 21, 128), zeros(f32, 21, 4))
def quantise_groups(X, Out, Scales):
    for m in tile.grid(X.shape[0], 8):
        x = X[m, :].reshape(m.size, 4, 32)
        low = x.min(axis=2, keepdims=True)
        scale = (x.max(axis=2, keepdims=True) - low) / 255
        Out[m, :] = tile.round((x - low) / scale).clip(0, 255).astype(np.uint8).reshape(m.size, 128)
        Scales[m, :] = scale[:, :, 0]


# Norms and their gradients


@case(*normal(bf16, 2, 21, 300), normal(bf16, 300), zeros(bf16, 21, 300), tolerance=2e-2)
def add_rms_norm(X, Residual, Gain, Out):
    for m in tile.grid(X.shape[0], 4):
        x = X[m, :] + Residual[m, :]
        Residual[m, :] = x
        x = x.astype(f32)
        Out[m, :] = (x * tile.rsqrt((x * x).mean(axis=1, keepdims=True) + 1e-6)).astype(
            bf16
        ) * Gain[:]


@case(*normal(f32, 2, 21, 300), normal(f32, 300), uniform(21), zeros(f32, 21, 300), zeros(f32, 300))
def rms_norm_backward(X, dY, Gain, Rstd, dX, dGain):
    for m in tile.grid(X.shape[0], 8):
        normed, scaled = X[m, :] * Rstd[m][:, None], dY[m, :] * Gain[:]
        along = (scaled * normed).mean(axis=1, keepdims=True)
        dX[m, :] = (scaled - normed * along) * Rstd[m][:, None]
        tile.atomic_add(dGain, slice(None), (dY[m, :] * normed).sum(axis=0))


@case(*normal(f16, 2, 45, 100), normal(f16, 100), zeros(f16, 45, 100), *zeros(f32, 2, 3, 100),
      tolerance=3e-3)  # fmt: skip
def layer_norm_backward(X, dY, Gain, dX, dGain, dBias):
    for share in tile.grid(X.shape[0], 16):
        gain, bias = tile.zeros((100,), f32), tile.zeros((100,), f32)
        for m in tile.steps(share.stop, 4, start=share.start):
            x, dy = X[m, :].astype(f32), dY[m, :].astype(f32)
            x -= x.mean(axis=1, keepdims=True)
            rstd = 1 / tile.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-5)
            normed, g = x * rstd, dy * Gain[:]
            centred = g - g.mean(axis=1, keepdims=True)
            dX[m, :] = (centred - normed * (g * normed).mean(axis=1, keepdims=True)) * rstd
            gain += (dy * normed).sum(axis=0)
            bias += dy.sum(axis=0)
        dGain[share.index, :], dBias[share.index, :] = gain, bias


@case(normal(f32, 2, 12, 50), *normal(f32, 2, 12), zeros(f32, 2, 12, 50))
def group_norm(X, Gain, Bias, Out):
    for b, c in tile.grid(X.shape[:2], (None, 4)):
        x = X[b, c, :] - X[b, c, :].mean()
        y = x * tile.rsqrt((x * x).mean() + 1e-5) * Gain[c][:, None] + Bias[c][:, None]
        Out[b, c, :] = y * tile.sigmoid(y)


@case(*normal(bf16, 3, 3000), *zeros(bf16, 2, 3000), tolerance=2e-2)
def geglu_backward(Gate, Up, dY, dGate, dUp):
    for i in tile.grid(Gate.shape[0], 1024):
        x, dy = Gate[i].astype(f32), dY[i].astype(f32)
        below = 0.5 + 0.5 * tile.erf(x * 0.70710678)
        dUp[i] = dy * x * below
        dGate[i] = dy * Up[i] * (below + x * 0.39894228 * tile.exp(-0.5 * x * x))


@case(normal(f16, 9, 700), i64([5, -100, 699, 0, 256, 3, -100, 77, 512]), zeros(f32, 9),
      tolerance=2e-3)  # fmt: skip
def cross_entropy(Logits, Labels, Loss):
    for row in tile.grid(Logits.shape[0]):
        label, peak, total = Labels[row], -INF, 0.0
        if label == -100:
            Loss[row] = 0
            continue
        for n in tile.steps(Logits.shape[1], 256):
            x = Logits[row, n].astype(f32)
            new_peak = tile.maximum(peak, x.max())
            total = total * tile.exp(peak - new_peak) + tile.exp(x - new_peak).sum()
            peak = new_peak
        Loss[row] = peak + tile.log(total) - Logits[row, label]
        for n in tile.steps(Logits.shape[1], 256):
            p = tile.exp(Logits[row, n].astype(f32) - peak) / total
            Logits[row, n] = tile.where(tile.arange(n) == label, p - 1, p)


@case(*normal(f32, 3, 3000), uniform(3000), 1e-2, 7)
def adamw(P, G, M, V, rate, step):
    for i in tile.grid(P.shape[0], 1024):
        m, v = 0.9 * M[i] + 0.1 * G[i], 0.99 * V[i] + 0.01 * G[i] ** 2
        update = m / (1 - 0.9**step) / (tile.sqrt(v / (1 - 0.99**step)) + 1e-8)
        P[i], M[i], V[i] = P[i] - rate * (update + 0.1 * P[i]), m, v


@case(normal(f32, 45, 40), whole(i64, 0, 11, 45), zeros(f32, 11, 40))
def embedding_backward(dY, Ids, dTable):
    for m in tile.grid(Ids.shape[0], 16):
        tile.atomic_add(dTable, (Ids[m], slice(None)), dY[m, :])


# Scans


@case(normal(f32, 11, 300), zeros(f32, 11, 300))
def running_sum(X, Out):
    for m in tile.grid(X.shape[0], 4):
        carry = tile.zeros((m, 1), f32)
        for n in tile.steps(X.shape[1], 128):
            Out[m, n] = X[m, n].cumsum(axis=1) + carry
            carry += X[m, n].sum(axis=1, keepdims=True)


@case(*normal(f32, 2, 20, 24), -uniform(24, 16), *normal(f32, 2, 20, 16), zeros(f32, 20, 24))
def selective_scan(X, Step, A, B, C, Out):
    for d in tile.grid(X.shape[1], 16):
        state = tile.zeros((d, 16), f32)
        for t in range(X.shape[0]):
            step = tile.log(1 + tile.exp(Step[t, d]))[:, None]
            state = state * tile.exp(step * A[d, :]) + step * X[t, d][:, None] * B[t, :]
            Out[t, d] = (state * C[t, :]).sum(axis=1)


@case(*normal(f16, 3, 2, 80, 32) / f16(3), -uniform(2, 80) / 9, zeros(f32, 2, 80, 32),
      tolerance=3e-3)  # fmt: skip
def gated_linear_attention(Q, K, V, G, Out):
    for h in tile.grid(Q.shape[0]):
        state = tile.zeros((32, 32), f32)
        for c in tile.steps(Q.shape[1], 32):
            q, k, v, g, i = (
                Q[h, c, :],
                K[h, c, :],
                V[h, c, :],
                G[h, c].cumsum(axis=0),
                tile.arange(c),
            )
            a = tile.where(i[:, None] >= i[None, :], q @ k.T * tile.exp(g[:, None] - g[None, :]), 0)
            Out[h, c, :] = a.astype(f16) @ v + q @ state.astype(f16) * tile.exp(g)[:, None]
            state = state * tile.exp(g[-1]) + (k * tile.exp(g[-1] - g)[:, None]).astype(f16).T @ v


@case(*normal(f32, 3, 2, 9, 32) / f32(6), uniform(2, 9), zeros(f32, 2, 9, 32))
def delta_rule(Q, K, V, Beta, Out):
    for h in tile.grid(Q.shape[0]):
        state = tile.zeros((32, 32), f32)
        for t in range(Q.shape[1]):
            k = K[h, t, :][:, None]
            state += k * (Beta[h, t] * (V[h, t, :] - (state * k).sum(axis=0)))
            Out[h, t, :] = (state * Q[h, t, :][:, None]).sum(axis=0)


@case(normal(f16, 20, 103), normal(f16, 20, 4), zeros(f16, 20, 100), tolerance=3e-3)
def causal_convolution(X, W, Out):
    for d, t in tile.grid(Out.shape, (8, 64)):
        acc, w = tile.zeros((d, t), f32), W[d, :].astype(f32)
        for tap in range(4):
            acc += X[d, t.start + tap : t.stop + tap] * w[:, tap : tap + 1]
        Out[d, t] = acc * tile.sigmoid(acc)


@case(whole(i32, 0, 6, 100), zeros(i32, 6), zeros(i32, 6))
def expert_offsets(Experts, Counts, Ends):
    for _ in tile.grid(1):
        counts = (Experts[:][:, None] == tile.arange(6)[None, :]).sum(axis=0)
        Counts[:], Ends[:] = counts, ((counts + 15) // 16 * 16).cumsum(axis=0)


# Sampling


@case(normal(f16, 11, 700), zeros(i64, 11))
def greedy(Logits, Tokens):
    for m in tile.grid(Logits.shape[0], 4):
        best, token = tile.full((m,), -INF, f32), tile.zeros((m,), i32)
        for n in tile.steps(Logits.shape[1], 256):
            x = Logits[m, n].astype(f32)
            token = tile.where(x.max(axis=1) > best, x.argmax(axis=1) + n.start, token)
            best = tile.maximum(best, x.max(axis=1))
        Tokens[m] = token


@case(normal(f32, 11, 200), uniform(11), uniform(11), zeros(i32, 11))
def min_p_sampling(Logits, Temperature, Draws, Tokens):
    for m in tile.grid(Logits.shape[0], 4):
        x = Logits[m, :] / Temperature[m][:, None]
        p = tile.exp(x - x.max(axis=1, keepdims=True))
        p = tile.where(p >= 0.05, p, 0)
        Tokens[m] = (p.cumsum(axis=1) < (Draws[m] * p.sum(axis=1))[:, None]).sum(axis=1)


@case(normal(f32, 5, 200), 1234, zeros(i32, 5))
def gumbel_sampling(Logits, seed, Tokens):
    for row in tile.grid(Logits.shape[0]):
        bits = tile.arange(200).astype(i64) + row * 200 + seed
        for _ in range(2):
            bits = ((bits ^ (bits >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
        draw = ((bits >> 9).astype(f32) + 0.5) / 2**23
        Tokens[row] = (Logits[row, :] - tile.log(-tile.log(draw))).argmax()


@case(normal(f32, 21, 16), zeros(i32, 21, 2), zeros(f32, 21, 2))
def top_2_gating(Scores, Experts, Weights):
    for m in tile.grid(Scores.shape[0], 8):
        p = tile.exp(Scores[m, :])
        p = p / p.sum(axis=1, keepdims=True)
        for rank in range(2):
            best = p.argmax(axis=1)
            Experts[m, rank], Weights[m, rank] = best, p.max(axis=1)
            p = tile.where(tile.arange(16)[None, :] == best[:, None], -1, p)


@case(normal(f32, 11, 200), whole(i32, 0, 3, 11, 200), uniform(11, 200) > 0.2, uniform(11) + 1)
def penalties(Logits, Counts, Allowed, Penalty):
    for m in tile.grid(Logits.shape[0], 4):
        x, penalty = Logits[m, :], Penalty[m][:, None]
        x = tile.where(Counts[m, :] > 0, tile.where(x > 0, x / penalty, x * penalty), x)
        Logits[m, :] = tile.where(Allowed[m, :], x - 0.1 * Counts[m, :].astype(f32), -INF)


@case(*uniform(2, 5, 4, 30), whole(i32, 0, 30, 5, 4), uniform(5, 4), zeros(i32, 5))
def accept_drafts(Target, Draft, Tokens, Draws, Accepted):
    for b in tile.grid(Tokens.shape[0]):
        count = 0
        while count < Tokens.shape[1]:
            token = Tokens[b, count]
            if Draws[b, count] * Draft[b, count, token] > Target[b, count, token]:
                break
            count += 1
        Accepted[b] = count


@case(normal(f32, 11, 200), uniform(11), zeros(i32, 11))
def top_p_sampling(Logits, Draws, Tokens):
    for m in tile.grid(Logits.shape[0], 4):
        values, order = tile.topk(Logits[m, :], 32, axis=1)
        p = tile.exp(values - values[:, :1])
        p = p / p.sum(axis=1, keepdims=True)
        p = tile.where(p.cumsum(axis=1) - p < 0.9, p, 0)
        rank = (p.cumsum(axis=1) < (Draws[m] * p.sum(axis=1))[:, None]).sum(axis=1, keepdims=True)
        Tokens[m] = tile.take_along_axis(order, rank, axis=1)[:, 0]


@case(normal(f16, 3000), 77, zeros(f16, 3000), tolerance=2e-3)
def dropout(X, seed, Out):
    for i in tile.grid(X.shape[0], 1024):
        Out[i] = tile.where(tile.random(seed, tile.arange(i)) > 0.1, X[i] / 0.9, 0)


# More of each kind, with wider tiles and other idioms


@case(normal(f16, 2, 8, 128), *normal(f16, 2, 9, 16, 2, 128), whole(i32, 0, 9, 2, 9),
      i32([130, 40]), zeros(f32, 2, 2, 8, 128), zeros(f32, 2, 2, 8), tolerance=3e-3)  # fmt: skip
def split_decoding(Q, K, V, Pages, Lengths, Parts, Lse):
    for b, h, split in tile.grid((Q.shape[0], K.shape[2], Parts.shape[0])):
        heads = slice(4 * h, 4 * h + 4)
        q, pages = Q[b, heads, :].astype(f32) * 0.1, tile.cdiv(Lengths[b], 16)
        peak, total, acc = softmax_start(4, 128)
        for p in range(split, pages, 2):
            k, v = K[Pages[b, p], :, h, :].astype(f32), V[Pages[b, p], :, h, :].astype(f32)
            scores = (q[:, None, :] * k[None, :, :]).sum(axis=2)
            scores = tile.where(16 * p + tile.arange(16) < Lengths[b], scores, -INF)
            peak, total, acc = softmax_step(scores, v, peak, total, acc)
        Parts[split, b, heads, :] = acc / total
        Lse[split, b, heads] = (peak + tile.log(total)).reshape(4)


@case(*normal(bf16, 3, 1, 300, 128), zeros(bf16, 1, 300, 128), tolerance=2e-2)
def prefill_attention(Q, K, V, Out):
    for h, m in tile.grid(Q.shape[:2], (None, 128)):
        peak, total, acc = softmax_start(m, 128)
        for n in tile.steps(m.stop, 128):
            scores = Q[h, m, :] @ K[h, n, :].T * 0.09
            if n.stop > m.start:
                scores = tile.where(tile.arange(m)[:, None] >= tile.arange(n), scores, -INF)
            peak, total, acc = softmax_step(scores, V[h, n, :], peak, total, acc)
        Out[h, m, :] = acc / total


@case(normal(f16, 2, 16, 64), *whole(i8, -128, 128, 2, 200, 64), uniform(200) / 99,
      whole(i32, 0, 200, 2, 100), i32([100, 33]), zeros(f16, 2, 16, 64),
      tolerance=4e-3)  # fmt: skip
def int8_cache_attention(Q, K, V, Scales, Slots, Lengths, Out):
    for b in tile.grid(Q.shape[0]):
        peak, total, acc = softmax_start(16, 64)
        for n in tile.steps(Lengths[b], 64):
            slots = Slots[b, n]
            scale = Scales[slots][:, None]
            k, v = (K[slots, :] * scale).astype(f16), (V[slots, :] * scale).astype(f16)
            peak, total, acc = softmax_step(Q[b] @ k.T * 0.125, v, peak, total, acc)
        Out[b] = acc / total


@case(*normal(f16, 3, 128, 64), i32([[1, 0, 0, 0], [0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 1]]),
      zeros(f16, 128, 64), tolerance=3e-3)  # fmt: skip
def block_sparse_attention(Q, K, V, Present, Out):
    for m in tile.grid(Q.shape[0], 32):
        peak, total, acc = softmax_start(m, 64)
        for n in tile.steps(K.shape[0], 32):
            if Present[m.index, n.index] == 0:
                continue
            peak, total, acc = softmax_step(Q[m, :] @ K[n, :].T / 8, V[n, :], peak, total, acc)
        Out[m, :] = acc / total


@case(normal(f16, 20, 128), whole(i32, -(2**31), 2**31, 16, 72), whole(i32, 0, 16, 2, 72),
      uniform(2, 72).astype(f16) / f16(9), zeros(f16, 20, 72), tolerance=4e-3)  # fmt: skip
def packed_words_product(A, W, Zeros, Scales, C):
    for n in tile.grid(C.shape[1], 64):
        acc = tile.zeros((A.shape[0], n), f32)
        for k in tile.steps(A.shape[1], 64):
            words = W[k.start // 8 : k.start // 8 + 8, n]
            codes = (words[:, None, :] >> (4 * tile.arange(8))[None, :, None]) & 15
            codes = codes.reshape(64, n.size) - Zeros[k.index, n]
            acc += A[:, k] @ (codes.astype(f16) * Scales[k.index, n])
        C[:, n] = acc


@case(normal(f16, 140, 256), whole(i8, -128, 128, 256, 140), uniform(140) / 999,
      zeros(i8, 140, 140))  # fmt: skip
def quantise_and_multiply(X, W, Scales, Out):
    for m, n in tile.grid(Out.shape, (64, 128)):
        codes = (X[m, :].astype(f32) * 32).astype(i8, rounding="round")
        Out[m, n] = ((codes @ W[:, n]).astype(f32) * Scales[n]).astype(i8, rounding="rint")


@case(normal(bf16, 170, 72), normal(bf16, 170, 40), STARTS, zeros(f32, 3, 72, 40), tolerance=1e-3)
def grouped_weight_gradient(X, dY, Starts, dW):
    for group, k in tile.grid(dW.shape[:2], (None, 64)):
        acc = tile.zeros((k, 40), f32)
        for m in tile.steps(Starts[group + 1], 64, start=Starts[group]):
            acc += X[m, k].T @ dY[m, :]
        dW[group, k, :] = acc


@case(normal(f16, 70, 64), normal(f16, 3, 64, 40), i32([1, -1, 2]), whole(i32, 0, 30, 70),
      uniform(70), zeros(f32, 30, 40), tolerance=1e-3)  # fmt: skip
def combine_experts(X, W, Experts, Tokens, Weights, Out):
    for m in tile.grid(X.shape[0], 32):
        if Experts[m.index] >= 0:
            y = (X[m, :] @ W[Experts[m.index]]) * Weights[m][:, None]
            tile.atomic_add(Out, (Tokens[m], slice(None)), y)


@case(normal(bf16, 9, 4096), *normal(bf16, 2, 4096), zeros(bf16, 9, 4096), *zeros(f32, 2, 9),
      tolerance=2e-2)  # fmt: skip
def wide_layer_norm(X, Gain, Bias, Out, Mean, Rstd):
    for m in tile.grid(X.shape[0], 4):
        x = X[m, :].astype(f32)
        mean = x.mean(axis=1)
        x -= mean[:, None]
        rstd = tile.rsqrt((x * x).mean(axis=1) + 1e-5)
        Out[m, :], Mean[m], Rstd[m] = x * rstd[:, None] * Gain[:] + Bias[:], mean, rstd


@case(*normal(f32, 2, 5, 6, 49), uniform(6), zeros(f32, 5, 6, 49), zeros(f32, 6))
def batch_norm_backward(X, dY, Gain, dX, dGain):
    for c in tile.grid(X.shape[1], 4):
        x, dy = X[:, c, :], dY[:, c, :]
        x = x - x.mean(axis=(0, 2), keepdims=True)
        rstd = tile.rsqrt((x * x).mean(axis=(0, 2), keepdims=True) + 1e-5)
        along = (dy * x * rstd).sum(axis=(0, 2), keepdims=True)
        centred = dy - dy.mean(axis=(0, 2), keepdims=True)
        dX[:, c, :] = (centred - x * rstd * along / 245) * rstd * Gain[c][None, :, None]
        dGain[c] = along.flatten()


@case(normal(f32, 9, 70), uniform(9, 70), zeros(f32, 9, 70))
def discounted_returns(Rewards, Decay, Out):
    for m in tile.grid(Rewards.shape[0], 8):
        total = tile.zeros((m,), f32)
        for t in range(Rewards.shape[1] - 1, -1, -1):
            total = total * Decay[m, t] + Rewards[m, t]
            Out[m, t] = total


@case(
    uniform(2, 100, 24) / 9 + 0.9, normal(f32, 2, 100, 24), zeros(f32, 2, 100, 24), tolerance=1e-3
)
def gated_scan(Gates, X, Out):
    for b in tile.grid(X.shape[0]):
        carry = tile.zeros((1, 24), f32)
        for t in tile.steps(X.shape[1], 32):
            decay = tile.cumprod(Gates[b, t, :], axis=0)
            h = decay * ((X[b, t, :] / decay).cumsum(axis=0) + carry)
            Out[b, t, :], carry = h, h[-1:, :]


@case(normal(f32, 5, 500), i32([1, 50, 7, 500, 20]))
def top_k_by_bisection(Logits, Ks):
    for row in tile.grid(Logits.shape[0]):
        x = Logits[row, :]
        low, high = x.min(), x.max() + 1
        while high - low > 1e-4:
            middle = (low + high) / 2
            if (x >= middle).sum() >= Ks[row]:
                low = middle
            else:
                high = middle
        Logits[row, :] = tile.where(x >= low, x, -INF)


@case(normal(f32, 9, 200), whole(i32, -(2**31), 2**31, 9, 7), whole(i64, 0, 200, 9), zeros(f32, 9))
def constrained_log_probabilities(Logits, Bits, Tokens, Out):
    for m in tile.grid(Logits.shape[0], 4):
        allowed = (Bits[m, :][:, :, None] >> tile.arange(32)) & 1
        x = tile.where(allowed.reshape(m.size, 224)[:, :200] == 1, Logits[m, :], -30)
        chosen = tile.where(tile.arange(200) == Tokens[m][:, None], x, 0).sum(axis=1)
        Out[m] = chosen - tile.log(tile.exp(x).sum(axis=1))


@case(normal(bf16, 40, 64), normal(bf16, 200, 64), whole(i64, 0, 200, 40), zeros(f32, 40),
      tolerance=2e-3)  # fmt: skip
def linear_cross_entropy(X, W, Labels, Loss):
    for m in tile.grid(X.shape[0], 32):
        peak, total, chosen = (
            tile.full((m,), -INF, f32),
            tile.zeros((m,), f32),
            tile.zeros((m,), f32),
        )
        for n in tile.steps(W.shape[0], 128):
            logits = X[m, :] @ W[n, :].T
            chosen += tile.where(tile.arange(n) == Labels[m][:, None], logits, 0).sum(axis=1)
            new_peak = tile.maximum(peak, logits.max(axis=1))
            total = total * tile.exp(peak - new_peak) + tile.exp(logits - new_peak[:, None]).sum(
                axis=1
            )
            peak = new_peak
        Loss[m] = peak + tile.log(total) - chosen


@case(normal(f32, 19, 256), zeros(np.uint8, 19, 128), zeros(f32, 19, 4))
def quantise_to_nibbles(X, Out, Scales):
    for m in tile.grid(X.shape[0], 8):
        x = X[m, :].reshape(m.size, 4, 64)
        scale = tile.exp2(tile.ceil(tile.log2(abs(x).max(axis=2, keepdims=True) / 7)))
        codes = ((x / scale).astype(i32, rounding="rint") + 8).reshape(m.size, 256)
        Out[m, :], Scales[m, :] = codes[:, 0::2] | (codes[:, 1::2] << 4), scale[:, :, 0]
