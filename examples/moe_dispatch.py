"""Mixture-of-experts dispatch: each token goes to the next free row of its expert's batch, and is
dropped if that batch is full."""

import numpy as np

import tilelang_ascend as tile


@tile.kernel
def route(Scores, Experts, BLOCK: tile.Const = 64):
    for m in tile.grid(Scores.shape[0], BLOCK):
        Experts[m] = tile.argmax(Scores[m, :], axis=1)


@tile.kernel
def assign_rows(Experts, Rows, Counts, BLOCK: tile.Const = 32):
    """A thread for each expert numbers that expert's tokens in order."""
    for experts in tile.grid(Counts.shape[0], BLOCK):
        for expert in tile.threads(experts):
            taken = 0
            for token in range(Experts.shape[0]):
                if Experts[token] == expert:
                    Rows[token] = taken
                    taken += 1
            Counts[expert] = taken


@tile.kernel
def dispatch(Tokens, Experts, Rows, Batches, BLOCK: tile.Const = 32):
    for m in tile.grid(Tokens.shape[0], BLOCK):
        for token in tile.threads(m):
            if Rows[token] < Batches.shape[1]:
                Batches[Experts[token], Rows[token], :] = Tokens[token, :]


def main():
    rng = np.random.default_rng(0)
    tokens = rng.standard_normal((301, 96)).astype(np.float16)
    scores = rng.standard_normal((301, 8), np.float32)
    experts, rows, counts = np.empty(301, np.int32), np.empty(301, np.int32), np.empty(8, np.int32)
    batches = np.zeros((8, 40, 96), np.float16)
    route(scores, experts)
    assign_rows(experts, rows, counts)
    print(dispatch(tokens, experts, rows, batches))
    print(f"{np.maximum(counts - 40, 0).sum()} of {len(tokens)} tokens dropped")

    expected = np.zeros_like(batches)
    for expert, batch in enumerate(expected):
        chosen = tokens[scores.argmax(1) == expert]
        assert counts[expert] == len(chosen)
        batch[: len(chosen)] = chosen[:40]
    np.testing.assert_array_equal(batches, expected)


if __name__ == "__main__":
    main()
