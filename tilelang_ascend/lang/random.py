"""Counter-based random numbers: Philox 4x32-10, from Salmon and others (SC 2011)."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import CompileError
from . import dtypes
from .dispatch import primitive
from .eager import kind_of, tile_of
from .tiles import Integer, Tile

ROUNDS = 10
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
SCALE = 4.6566127342e-10  # the largest float32 that keeps 2**31 times it below 1
WORD = 2**32 - 1


def check_counters(seed: dtypes.Kind, seed_axes: int, offsets: dtypes.Kind) -> None:
    for name, kind in (("seed", seed), ("offsets", offsets)):
        if dtypes.promote(kind).kind not in "iu":
            raise CompileError(f"the {name} of tile.random must be an integer type")
    if seed_axes:
        raise CompileError("the seed of tile.random is one integer, not a tile of them")


@primitive
def random(seed: Integer, offsets: Integer) -> Tile:
    """Uniform float32 in [0, 1), with the shape of the integer `offsets`.

    Each element depends only on the 64-bit `seed` and on its own offset, so any tiling draws the
    same numbers. For 32-bit offsets they are those of Triton's `tl.rand`.
    """
    check_counters(kind_of(seed), np.asarray(seed).ndim, kind_of(offsets))
    keys, given = [int(seed) & WORD, int(seed) >> 32 & WORD], np.asarray(offsets)
    wide = given.astype(np.int64).astype(np.uint64).ravel()
    words: list[Any] = [wide & WORD, wide >> 32 if given.itemsize == 8 else 0, 0 * wide, 0]
    for _ in range(ROUNDS):
        first, second = words[0] * MULTIPLIERS[0], words[2] * MULTIPLIERS[1]
        words = [
            second >> 32 ^ words[1] ^ keys[0],
            second & WORD,
            first >> 32 ^ words[3] ^ keys[1],
            first & WORD,
        ]
        keys = [key + step & WORD for key, step in zip(keys, KEY_STEPS)]
    bits = words[0].astype(np.int32).reshape(given.shape)
    return tile_of(np.where(bits < 0, ~bits, bits).astype(np.float32) * np.float32(SCALE))
