"""Looks up rows of a table: a subscript that is a tile of integers gathers."""

import numpy as np

import tilelang_ascend as tile


@tile.kernel
def embedding(Table, Ids, Out, BLOCK: tile.Const = 16):
    for m in tile.grid(Ids.shape[0], BLOCK):
        Out[m, :] = Table[Ids[m], :]


def main():
    rng = np.random.default_rng(0)
    table, ids = rng.standard_normal((5000, 300), np.float32), rng.integers(0, 5000, 2001, np.int32)
    out = np.empty((2001, 300), np.float32)
    print(embedding(table, ids, out))
    np.testing.assert_array_equal(out, table[ids])


if __name__ == "__main__":
    main()
