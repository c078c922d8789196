"""Cross-entropy and its gradient, for a vocabulary of any size: a row is walked twice."""

import numpy as np

import tilelang_ascend as tile

INF = float("inf")


@tile.kernel
def cross_entropy(Logits, Labels, Loss, Gradient, COLUMNS: tile.Const = 16384):
    tokens, vocabulary = Logits.shape
    for t in tile.grid(tokens):
        peak, total = tile.full((1,), -INF, tile.float32), tile.zeros((1,), tile.float32)
        for n in tile.steps(vocabulary, COLUMNS):
            x = Logits[t, n].astype(tile.float32)
            new_peak = tile.maximum(peak, x.max(keepdims=True))
            total = total * tile.exp(peak - new_peak) + tile.exp(x - new_peak).sum(keepdims=True)
            peak = new_peak
        label = Labels[t]
        chosen = Logits[t, label].astype(tile.float32) - peak[0]
        Loss[t] = tile.log(total[0]) - chosen
        for n in tile.steps(vocabulary, COLUMNS):
            Gradient[t, n] = tile.exp(Logits[t, n].astype(tile.float32) - peak) / total
        Gradient[t, label] = tile.exp(chosen) / total[0] - 1


TILES_950 = {"COLUMNS": 8192}  # the defaults are tuned for A2 and A3


def reference(logits, labels):
    shifted = logits - logits.max(1, keepdims=True)
    log_p = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    return -log_p[np.arange(len(labels)), labels], np.exp(log_p) - (
        np.arange(logits.shape[1]) == labels[:, None]
    )


def specs(tokens="tokens", vocabulary="vocabulary"):
    logits = tile.Spec((tokens, vocabulary), "bfloat16")
    return logits, tile.Spec((tokens,), "int32"), tile.Spec((tokens,), "float32"), logits


def test(examples=20, target="a2"):
    signature = "t v, t < v -> t: float32, t v"
    return tile.testing.check(
        cross_entropy,
        signature,
        reference=reference,
        examples=examples,
        targets=target,
        layouts=["dense"],
        dtype="bfloat16",
        min_size={"v": 1},
        max_size={"t": 9},
        COLUMNS=256,
    )


if __name__ == "__main__":
    print(test())
