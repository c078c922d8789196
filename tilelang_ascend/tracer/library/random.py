"""The traced meaning of `tile.random`: ten rounds of Philox, as integer ops."""

from __future__ import annotations

from typing import Any

from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Value
from ...ir.shapes import shape_of
from ...ir.types import F32, I32, I64
from ...lang import dtypes
from ...lang.random import KEY_STEPS, MULTIPLIERS, ROUNDS, SCALE, check_counters
from ..coercion import as_tile, kind_of, scalar_of, to_dtype
from ..values import Tile, builder


def random(seed: Any, offsets: Any) -> Tile:
    b = builder()
    check_counters(kind_of(seed), getattr(seed, "ndim", 0), kind_of(offsets))
    key = b.constant(seed, I64) if type(seed) is int else scalar_of(to_dtype(seed, dtypes.int64))
    if kind_of(offsets) is int or as_tile(offsets).dtype == dtypes.int64:
        counter = _halves(b, to_dtype(offsets, dtypes.int64))
    else:
        low = to_dtype(offsets, dtypes.int32)
        counter = low, b.like(0, low)
    bits = _philox(b, [*counter, *[b.like(0, counter[0])] * 2], _halves(b, key))
    magnitude = b.cast(b.apply("max", bits, b.apply("not", bits)), F32)
    return Tile(b.apply("mul", magnitude, b.like(SCALE, magnitude)), dtypes.float32)


def _halves(b: TensorBuilder, wide: Value) -> tuple[Value, Value]:
    return b.cast(wide, I32), b.cast(b.apply("shr", wide, b.like(32, wide)), I32)


def _philox(b: TensorBuilder, words: list[Value], keys: tuple[Value, ...]) -> Value:
    """The first of the four output words."""

    def product(word: Value, multiplier: int) -> tuple[Value, Value]:
        wide = b.cast(word, I64, unsigned=True)
        return _halves(b, b.apply("mul", wide, b.like(multiplier, wide)))

    def mixed(high: Value, word: Value, key: Value) -> Value:
        spread = b.fill(key, shape_of(word)) if word.is_tensor else key
        return b.apply("xor", b.apply("xor", high, word), spread)

    for _ in range(ROUNDS):
        (low0, high0), (low1, high1) = map(product, words[::2], MULTIPLIERS)
        words = [mixed(high1, words[1], keys[0]), low1, mixed(high0, words[3], keys[1]), low0]
        keys = tuple(b.apply("add", key, b.like(step, key)) for key, step in zip(keys, KEY_STEPS))
    return words[0]
