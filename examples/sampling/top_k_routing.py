"""Routes each token to its best experts, with weights that sum to 1."""

import numpy as np

import tilelang_ascend as tile


@tile.kernel
def top_k_routing(Scores, Experts, Weights, ROWS: tile.Const = 32):
    for m in tile.grid(Scores.shape[0], ROWS):
        best, Experts[m] = tile.topk(Scores[m], Experts.shape[1])
        weights = tile.exp(best - best[:, :1])
        Weights[m] = weights / weights.sum(axis=1, keepdims=True)


TILES_950 = {"ROWS": 16}  # the defaults are tuned for A2 and A3


def reference(scores):
    experts = np.argsort(-scores, axis=1, kind="stable")[:, :8]
    best = np.take_along_axis(scores, experts, axis=1)
    weights = np.exp(best - best[:, :1])
    return experts, weights / weights.sum(1, keepdims=True)


def specs(tokens="tokens"):
    scores = tile.Spec((tokens, 256), "float32")
    return scores, tile.Spec((tokens, 8), "int32"), tile.Spec((tokens, 8), "float32")


def test(examples=20, target="a2"):
    signature = "t 40 -> t 8: int32, t 8"
    return tile.testing.check(
        top_k_routing,
        signature,
        reference=reference,
        examples=examples,
        targets=target,
        layouts=["dense"],
    )


if __name__ == "__main__":
    print(test())
