"""Rotates queries and keys by their positions, and writes keys and values into the KV cache."""

import numpy as np

import tilelang_ascend as tile


def rotate(x, cos, sin):
    low, high = x[:, : x.shape[1] // 2], x[:, x.shape[1] // 2 :]
    return tile.concatenate([low * cos - high * sin, high * cos + low * sin], axis=1)


@tile.kernel
def rope_cache(Q, K, V, Cos, Sin, Positions, Slots, KCache, VCache):
    for t in tile.grid(Q.shape[0]):
        cos, sin = Cos[Positions[t]], Sin[Positions[t]]
        Q[t] = rotate(Q[t].astype(tile.float32), cos, sin)
        KCache[Slots[t]] = rotate(K[t].astype(tile.float32), cos, sin)
        VCache[Slots[t]] = V[t]


def reference(q, k, v, cos, sin, positions, slots, k_cache, v_cache):
    def rotated(x):
        low, high = np.split(x, 2, axis=2)
        turned = (low + 1j * high) * (cos + 1j * sin)[positions, None]
        return np.concatenate([turned.real, turned.imag], axis=2)

    k_cache, v_cache = k_cache.copy(), v_cache.copy()
    k_cache[slots], v_cache[slots] = rotated(k), v
    return rotated(q), k_cache, v_cache


def specs(tokens="tokens", positions="positions", slots="slots"):
    q, kv = tile.Spec((tokens, 64, 128), "bfloat16"), tile.Spec((tokens, 8, 128), "bfloat16")
    table, index = tile.Spec((positions, 64), "float32"), tile.Spec((tokens,), "int32")
    cache = tile.Spec((slots, 8, 128), "bfloat16")
    return q, kv, kv, table, table, index, index, cache, cache


def test(examples=20, target="a2"):
    signature = (
        "t 4 32!, t 2 32, t 2 32, p 16: float32, p 16: float32, t < p, t = distinct(t+s), "
        "t+s 2 32!, t+s 2 32!"
    )
    return tile.testing.check(
        rope_cache,
        signature,
        reference=reference,
        examples=examples,
        targets=target,
        layouts=["dense"],
        dtype="bfloat16",
        max_size=60,
    )


if __name__ == "__main__":
    print(test())
