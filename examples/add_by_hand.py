"""A hand-pipelined add: while one slot is added, the next is loaded and the last is stored."""

import numpy as np

import tilelang_ascend as tile


@tile.kernel(sync="manual")
def add_by_hand(X, Y, Out, SHARE: tile.Const = 32768, TILE: tile.Const = 4096):
    for share in tile.grid(X.shape[0], SHARE):
        x, y, z = (tile.alloc((2, TILE), X.dtype, tile.UB) for _ in range(3))
        for slot in (0, 1):  # both slots start out free
            tile.set_flag("V", "MTE2", slot)
            tile.set_flag("MTE3", "V", slot)
        for i in tile.steps(share.stop, TILE, start=share.start):
            slot = i.index % 2
            tile.wait_flag("V", "MTE2", slot)
            tile.copy(X[i], x[slot])
            tile.copy(Y[i], y[slot])
            tile.set_flag("MTE2", "V", slot)

            tile.wait_flag("MTE2", "V", slot)
            tile.wait_flag("MTE3", "V", slot)
            z[slot] = x[slot] + y[slot]
            tile.set_flag("V", "MTE2", slot)
            tile.set_flag("V", "MTE3", slot)

            tile.wait_flag("V", "MTE3", slot)
            tile.copy(z[slot], Out[i])
            tile.set_flag("MTE3", "V", slot)
        for slot in (0, 1):  # no flag may stay set
            tile.wait_flag("V", "MTE2", slot)
            tile.wait_flag("MTE3", "V", slot)


def main():
    x, y = np.random.default_rng(0).standard_normal((2, 300_001), np.float32)
    out = np.empty_like(x)
    print(add_by_hand(x, y, out))
    np.testing.assert_array_equal(out, x + y)


if __name__ == "__main__":
    main()
