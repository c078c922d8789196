"""`scaled_dot_product_attention`, and the fused ops that `nn.MultiheadAttention` and
`nn.TransformerEncoderLayer` use in inference."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.fx import GraphModule

from ...lang import dtypes
from ...tracer import functions
from ...tracer.arithmetic import where
from .table import TABLE, aten, wide

_PADDING_MASK = 1  # [batch, keys]; the other kinds broadcast as they are
FUSED_ATTENTION = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default


def keep_attention_whole(graph: GraphModule) -> None:
    """Where Torch has no fused kernel, it would take attention apart into float32 products."""
    for node in graph.graph.nodes:
        if node.target is torch.nn.functional.scaled_dot_product_attention:
            node.target = _as_fused_op
    graph.recompile()


def _as_fused_op(
    query: Any, key: Any, value: Any, attn_mask: Any = None, dropout_p: float = 0.0,
    is_causal: bool = False, *, scale: float | None = None, enable_gqa: bool = False,
) -> Any:  # fmt: skip
    leading = 1 if enable_gqa and query.ndim == 4 else query.ndim - 2
    alike = key.shape == value.shape and key.shape[:leading] == query.shape[:leading]
    both_masks = is_causal and attn_mask is not None
    learnt = attn_mask is not None and attn_mask.requires_grad and torch.is_grad_enabled()
    if dropout_p or both_masks or learnt or not alike or query.ndim != key.ndim or query.ndim > 4:
        return torch.nn.functional.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, 0.0, -math.inf)
    q, k, v = (x[(None,) * (4 - x.ndim)] for x in (query, key, value))
    mixed, _ = FUSED_ATTENTION(q, k, v, 0.0, is_causal, attn_mask=attn_mask, scale=scale)
    return mixed.reshape(query.shape)


def _scores(query: Any, key: Any, is_causal: bool, attn_mask: Any, scale: float | None) -> Any:
    """[batch, heads of keys, group, rows, keys]"""
    (batch, heads, length, width), (_, shared, keys, _) = query.shape, key.shape
    group = heads // shared
    # The heads that share keys are more rows of one product, unless a mask tells the rows apart.
    rows = (group, length) if is_causal or attn_mask is not None else (1, group * length)
    scores = query.reshape(batch, shared, *rows, width) @ key[:, :, None].mT
    scores = scores * (width**-0.5 if scale is None else scale)
    if attn_mask is not None:
        bias = functions.full((batch, heads, length, keys), wide(attn_mask), None)
        scores = scores + bias.reshape(scores.shape)
    if is_causal:
        seen = functions.arange(length, None)[:, None] >= functions.arange(keys, None)[None, :]
        scores = where(seen, scores, -math.inf)
    return scores


@aten("_scaled_dot_product_flash_attention_for_cpu")
def _scaled_dot_product(
    query: Any, key: Any, value: Any, dropout_p: float = 0.0, is_causal: bool = False,
    attn_mask: Any = None, scale: float | None = None,
) -> Any:  # fmt: skip
    """Also gives the logarithm of each row's sum. The auto-scheduler makes the softmax online."""
    scores = _scores(query, key, is_causal, attn_mask, scale)
    peak = scores.max(-1, True)
    weights = TABLE["exp"](scores - peak, result=dtypes.float32)
    total = weights.sum(-1, True)
    mixed = (weights.astype(value.dtype) @ value[:, :, None]) / total
    if attn_mask is not None:  # a row that sees nothing gives zeros
        mixed = where(peak == -math.inf, 0, mixed)
    spread = peak + TABLE["log"](total, result=dtypes.float32)
    return mixed.reshape(query.shape), spread.reshape(query.shape[:3])


@aten("_scaled_dot_product_flash_attention_for_cpu_backward")
def _scaled_dot_product_backward(
    grad: Any, query: Any, key: Any, value: Any, out: Any, logsumexp: Any, dropout_p: float,
    is_causal: bool, attn_mask: Any = None, scale: float | None = None,
) -> Any:  # fmt: skip
    """The weights are made again from the scores and the logarithms of their sums."""
    scores = _scores(query, key, is_causal, attn_mask, scale)
    weights = TABLE["exp"](scores - logsumexp.reshape(*scores.shape[:4], 1), result=dtypes.float32)
    if attn_mask is not None:  # a row that sees nothing has no sum
        weights = where(scores == -math.inf, 0, weights)

    def stacked(x: Any) -> Any:
        """The heads that share keys, as more rows."""
        return x.reshape(*key.shape[:2], -1, x.shape[-1])

    weights, grad = stacked(weights), stacked(grad)
    expected = (wide(grad) * wide(stacked(out))).sum(-1, True)
    of_scores = weights * (grad @ value.mT - expected)
    of_scores = (of_scores * (key.shape[-1] ** -0.5 if scale is None else scale)).astype(key.dtype)
    of_query, of_key = (of_scores @ key).reshape(query.shape), of_scores.mT @ stacked(query)
    return of_query, of_key, weights.astype(grad.dtype).mT @ grad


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
