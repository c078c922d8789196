"""Averages the table rows of each bag. Bags differ in length, so on the 950 the threads diverge."""

import numpy as np

import tilelang_ascend as tile


@tile.kernel
def embedding_bag(Table, Ids, Offsets, Out, BAGS: tile.Const = 8):
    width = Table.shape[1]
    for m in tile.grid(Out.shape[0], BAGS):
        sums = tile.alloc((m, width), tile.float32, tile.UB)
        for bag in tile.threads(m):
            first, last = Offsets[bag], Offsets[bag + 1]
            for column in tile.threads(width):
                total = 0.0
                for at in range(first, last):
                    total += Table[Ids[at], column]
                sums[bag - m.start, column] = total
        lengths = Offsets[m.start + 1 : m.stop + 1] - Offsets[m]
        Out[m, :] = sums / tile.maximum(lengths, 1)[:, None]


def main():
    rng = np.random.default_rng(0)
    table = rng.standard_normal((1000, 16), np.float32)
    offsets = np.cumsum([0, *rng.integers(0, 9, 203)]).astype(np.int32)
    ids = rng.integers(0, 1000, offsets[-1], np.int32)
    out = np.empty((203, 16), np.float32)
    print(embedding_bag(table, ids, offsets, out))
    bags = np.split(ids, offsets[1:-1])
    expected = [table[bag].sum(0) / max(len(bag), 1) for bag in bags]
    np.testing.assert_allclose(out, expected, 1e-5, 1e-5)


if __name__ == "__main__":
    main()
