"""The dense examples with open sizes: each kernel, its `Spec`s, and its constants."""

from add import add
from add_by_hand import add_by_hand
from flash_attention import attention
from layernorm import layernorm
from linear_gelu import linear_gelu
from matmul import matmul, matmul_pinned
from matmul_by_hand import matmul_by_hand
from softmax import softmax

import tilelang_ascend as tile


def half(*shape):
    return tile.Spec(shape, tile.float16)


def single(*shape):
    return tile.Spec(shape, tile.float32)


def product(k):
    return [half("m", k), half(k, "n"), single("m", "n")]


COLS = tile.Size("cols", max=1024)
ROWS = half("rows", COLS)
EXAMPLES = {
    "add": (add, [single("count")] * 3, {}),
    "add_by_hand": (add_by_hand, [single("count")] * 3, {}),
    "softmax": (softmax, [single("rows", COLS)] * 2, {}),
    "layernorm": (layernorm, [ROWS, half(COLS), half(COLS), ROWS], {}),
    "matmul": (matmul, product("k"), {}),
    "matmul_pinned": (matmul_pinned, product(tile.Size("k", max=1024)), {}),
    "matmul_by_hand": (matmul_by_hand, product(tile.Size("k", min=1)), {}),
    "linear_gelu": (linear_gelu, [*product("k")[:2], single("n"), half("m", "n")], {}),
    "attention": (attention, [half("heads", "tokens", 64)] * 4, {}),
    "causal attention": (attention, [half("heads", "tokens", 64)] * 4, {"CAUSAL": True}),
}


def at(specs, sizes):
    """With numbers: `sizes` has them by name."""
    return [
        tile.Spec(
            [n if isinstance(n, int) else sizes[getattr(n, "name", n)] for n in x.shape], x.dtype
        )
        for x in specs
    ]
