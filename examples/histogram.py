"""A histogram: dense code finds each value's bin, and atomics on those indices count them."""

import numpy as np

import tilelang_ascend as tile


@tile.kernel
def histogram(X, Counts, low, width, BLOCK: tile.Const = 256):
    for i in tile.grid(X.shape[0], BLOCK):
        bins = tile.floor((X[i] - low) / width).astype(tile.int32)
        tile.atomic_add(Counts, tile.clip(bins, 0, Counts.shape[0] - 1), 1)


def main():
    x = np.random.default_rng(0).standard_normal(10_001, np.float32)
    counts = np.zeros(32, np.int32)
    print(histogram(x, counts, -4.0, 0.25))
    bins = np.clip(np.floor((x + 4) / 0.25), 0, 31).astype(int)
    np.testing.assert_array_equal(counts, np.bincount(bins, minlength=32))


if __name__ == "__main__":
    main()
