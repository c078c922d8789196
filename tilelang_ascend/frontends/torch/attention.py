"""The fused ops that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` use in inference."""

from __future__ import annotations

import math
from typing import Any

from ...lang import dtypes
from ...tracer.arithmetic import where
from .table import TABLE, aten, wide

_PADDING_MASK = 1  # [batch, keys]; the other kinds broadcast as they are


def _linear(x: Any, weight: Any, bias: Any) -> Any:
    return (x @ weight.T + wide(bias)).astype(x.dtype)


@aten("_native_multi_head_attention")
def _attention(
    query: Any, key: Any, value: Any, width: int, heads: int, weight: Any, bias: Any,
    out_weight: Any, out_bias: Any, mask: Any = None, need_weights: bool = True,
    average_attn_weights: bool = True, mask_type: int | None = None,
) -> Any:  # fmt: skip
    packed = _linear(query, weight, bias) if query is key is value else None

    def project(x: Any, at: int) -> Any:
        rows = slice(at * width, (at + 1) * width)
        own = _linear(x, weight[rows], bias[rows]) if packed is None else packed[..., rows]
        return own.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)

    q, k, v = (project(x, at) for at, x in enumerate((query, key, value)))
    scores = (q @ k.mT) / math.sqrt(width // heads)
    if mask is not None:
        mask = mask[:, None, None, :] if mask_type == _PADDING_MASK else mask
        scores = where(mask.astype(dtypes.bool_), -math.inf, scores)
    weights = TABLE["_softmax"](scores, -1, False).astype(v.dtype)
    mixed = (weights @ v).astype(v.dtype).swapaxes(1, 2).reshape(query.shape)
    shown = (weights.mean(1) if average_attn_weights else weights) if need_weights else None
    return _linear(mixed, out_weight, out_bias), shown


@aten("_transformer_encoder_layer_fwd")
def _encoder_layer(
    x: Any, width: int, heads: int, weight: Any, bias: Any, out_weight: Any, out_bias: Any,
    use_gelu: bool, norm_first: bool, eps: float, gain1: Any, shift1: Any, gain2: Any, shift2: Any,
    up: Any, up_bias: Any, down: Any, down_bias: Any, mask: Any = None,
    mask_type: int | None = None,
) -> Any:  # fmt: skip
    def attend(x: Any) -> Any:
        weights = weight, bias, out_weight, out_bias
        return _attention(x, x, x, width, heads, *weights, mask, False, mask_type=mask_type)[0]

    def feed_forward(x: Any) -> Any:
        hidden = _linear(x, up, up_bias)
        hidden = TABLE["gelu"](hidden, result=x.dtype) if use_gelu else TABLE["relu"](hidden)
        return _linear(hidden.astype(x.dtype), down, down_bias)

    def norm(x: Any, gain: Any, shift: Any) -> Any:
        return TABLE["native_layer_norm"](x, (width,), gain, shift, eps)[0].astype(x.dtype)

    for layer, gain, shift in ((attend, gain1, shift1), (feed_forward, gain2, shift2)):
        x = x + layer(norm(x, gain, shift)) if norm_first else norm(x + layer(x), gain, shift)
    return x
