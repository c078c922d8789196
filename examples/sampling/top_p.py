"""Nucleus sampling: draws from the likeliest tokens that hold a share `p` of the probability."""

import numpy as np

import tilelang_ascend as tile

INF = float("inf")


@tile.kernel
def top_p(Logits, Draws, p, Tokens, CANDIDATES: tile.Const = 256, COLUMNS: tile.Const = 3584):
    """The nucleus is cut off at `CANDIDATES` tokens. `Draws` are uniform in [0, 1)."""
    for b in tile.grid(Logits.shape[0]):
        best, tokens = (
            tile.full((CANDIDATES,), -INF, tile.float32),
            tile.zeros((CANDIDATES,), tile.int32),
        )
        total = tile.zeros((1,), tile.float32)
        for n in tile.steps(Logits.shape[1], COLUMNS):
            x, old_peak = Logits[b, n], best[:1]
            best, order = tile.topk(tile.concatenate([best, x]), CANDIDATES)
            tokens = tile.take_along_axis(tile.concatenate([tokens, tile.arange(n)]), order, 0)
            total = total * tile.exp(old_peak - best[:1]) + tile.exp(x - best[:1]).sum()
        shares = tile.exp(best - best[:1]) / total
        reached = shares.cumsum(axis=0)
        mass = tile.where(reached - shares < p, shares, 0).sum()
        Tokens[b] = tokens[(reached < Draws[b] * mass).sum()]


def reference(logits, draws, p, candidates=256):
    order = np.argsort(-logits, axis=1, kind="stable")
    shares = np.take_along_axis(np.exp(logits - logits.max(1, keepdims=True)), order, axis=1)
    shares = (shares / shares.sum(1, keepdims=True))[:, :candidates]
    reached = shares.cumsum(1)
    mass = np.where(reached - shares < p, shares, 0).sum(1)
    return order[np.arange(len(order)), (reached < (draws * mass)[:, None]).sum(1)]


def specs(batch="batch", vocabulary="vocabulary"):
    logits = tile.Spec((batch, vocabulary), "float32")
    return logits, tile.Spec((batch,), "float32"), 0.9, tile.Spec((batch,), "int32")


def test(examples=20, target="a2"):
    """A draw is a probability, so this draws sizes and makes its own arrays."""
    from hypothesis import given, settings

    program = top_p.compile(*specs(), target=target)

    @settings(max_examples=examples, deadline=None)
    @given(tile.testing.sizes(max_size=5), tile.testing.sizes(256, 3584, min_size=1))
    def picks_the_same_tokens(batch, vocabulary):
        random, tokens = np.random.default_rng(vocabulary), np.zeros(batch, np.int32)
        logits, draws = (
            4 * random.standard_normal((batch, vocabulary), "f4"),
            random.random(batch, "f4"),
        )
        program(logits, draws, 0.9, tokens)
        np.testing.assert_array_equal(tokens, reference(np.float64(logits), draws, 0.9))

    picks_the_same_tokens()
    return f"top_p passed on {target}"


if __name__ == "__main__":
    print(test())
