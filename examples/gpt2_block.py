"""One whole transformer block of distilgpt2, from tile kernels alone, on its real weights.

Needs the `models` extra. The weights are downloaded once, by name, from huggingface.co.
"""

import numpy as np
from flash_attention import attention
from flash_attention import reference as attention_reference
from huggingface_hub import hf_hub_download
from layernorm import layernorm
from layernorm import reference as layernorm_reference
from linear_gelu import linear_gelu
from linear_gelu import reference as linear_gelu_reference
from safetensors import safe_open
from tokenizers import Tokenizer

import tilelang_ascend as tile

MODEL = "distilbert/distilgpt2"
HEADS = 12
SENTENCE = (
    "A kernel that passes on the emulator has had every transfer counted and every flag checked, "
    "which is more than can be said for most of the code that runs on a Friday evening."
)


@tile.kernel
def embed(Tokens, Positions, Ids, Out, ROWS: tile.Const = 8):
    for m in tile.grid(Ids.shape[0], ROWS):
        Out[m, :] = Tokens[Ids[m], :] + Positions[m, :]


@tile.kernel
def linear(
    X, W, Bias, Residual, Out, BM: tile.Const = 64, BN: tile.Const = 128, BK: tile.Const = 256
):
    M, K = X.shape
    for m, n in tile.grid((M, W.shape[1]), (BM, BN)):
        acc = tile.zeros((m, n), tile.float32)
        for k in tile.steps(K, BK):
            acc += X[m, k] @ W[k, n]
        y = acc + Bias[n]
        Out[m, n] = y if Residual is None else y + Residual[m, n]


def load_weights():
    """The embeddings and the first block."""
    with safe_open(hf_hub_download(MODEL, "model.safetensors"), "np") as file:
        names = {key: key.removeprefix("transformer.") for key in file.keys()}  # noqa: SIM118
        wanted = ("wte.", "wpe.", "h.0.")
        return {
            n.removeprefix("h.0."): file.get_tensor(k)
            for k, n in names.items()
            if n.startswith(wanted)
        }


def by_head(x):
    """A view of [tokens, width] as [heads, tokens, width / heads]: kernels take any strides."""
    return x.reshape(len(x), HEADS, -1).swapaxes(0, 1)


def block(weights, ids):
    """Matrices go to the Cube in float16; the residual stream stays in float32."""
    tokens, width = len(ids), weights["wte.weight"].shape[1]

    def dense(name):
        return weights[f"{name}.weight"].astype(np.float16), weights[f"{name}.bias"]

    x, attended, out = np.empty((3, tokens, width), np.float32)
    normed, mixed = np.empty((2, tokens, width), np.float16)
    qkv, hidden = (np.empty((tokens, factor * width), np.float16) for factor in (3, 4))
    embed(weights["wte.weight"], weights["wpe.weight"], ids, x)
    layernorm(x, weights["ln_1.weight"], weights["ln_1.bias"], normed)
    linear(normed, *dense("attn.c_attn"), None, qkv)
    attention(*map(by_head, np.split(qkv, 3, axis=1)), by_head(mixed), CAUSAL=True)
    linear(mixed, *dense("attn.c_proj"), x, attended)
    layernorm(attended, weights["ln_2.weight"], weights["ln_2.bias"], normed)
    linear_gelu(normed, *dense("mlp.c_fc"), hidden)
    linear(hidden, *dense("mlp.c_proj"), attended, out)
    return out


def reference(weights, ids):
    def layer(name):
        return (weights[f"{name}.{part}"].astype(np.float64) for part in ("weight", "bias"))

    def dense(x, name):
        w, bias = layer(name)
        return x @ w + bias

    x = weights["wte.weight"][ids].astype(np.float64) + weights["wpe.weight"][: len(ids)]
    qkv = dense(layernorm_reference(x, *layer("ln_1")), "attn.c_attn")
    mixed = attention_reference(*map(by_head, np.split(qkv, 3, axis=1)), causal=True)
    x = x + dense(mixed.swapaxes(0, 1).reshape(x.shape), "attn.c_proj")
    hidden = linear_gelu_reference(layernorm_reference(x, *layer("ln_2")), *layer("mlp.c_fc"))
    return x + dense(hidden, "mlp.c_proj")


def main():
    weights = load_weights()
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    ids = np.array(tokenizer.encode(SENTENCE).ids, np.int32)
    with tile.record() as reports:
        out = block(weights, ids)
    print(*reports, sep="\n")
    expected = reference(weights, ids)
    error = np.abs(out - expected).max() / np.sqrt(np.mean(expected**2))
    print(f"{len(ids)} tokens; the largest error is {error:.1e} of the output's root mean square")
    assert error < 1e-2


if __name__ == "__main__":
    main()
