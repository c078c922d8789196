"""torch_npu's fused operators, which scripts use as references, in plain Torch on the host."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

from ...errors import TileError


def npu_gelu(x: Any, approximate: str = "none") -> Any:
    return F.gelu(x.float(), approximate=approximate).to(x.dtype)


def npu_gelu_backward(grad: Any, x: Any, approximate: str = "none") -> Any:
    found = torch.ops.aten.gelu_backward(grad.float(), x.float(), approximate=approximate)
    return found.to(x.dtype)


def npu_swiglu(x: Any, dim: int = -1) -> Any:
    gate, value = x.float().chunk(2, dim)
    return (F.silu(gate) * value).to(x.dtype)


def npu_swiglu_backward(grad: Any, x: Any, dim: int = -1) -> Any:
    gate, value = x.float().chunk(2, dim)
    parts = torch.ops.aten.silu_backward(grad.float() * value, gate), grad.float() * F.silu(gate)
    return torch.cat(parts, dim).to(x.dtype)


def npu_rms_norm(x: Any, gamma: Any, epsilon: float = 1e-6) -> tuple[Any, Any]:
    scale = torch.rsqrt(x.float().square().mean(tuple(range(-gamma.dim(), 0)), True) + epsilon)
    return (x.float() * scale * gamma.float()).to(x.dtype), scale


def npu_add_rms_norm(x1: Any, x2: Any, gamma: Any, epsilon: float = 1e-6) -> tuple[Any, Any, Any]:
    total = x1 + x2
    return (*npu_rms_norm(total, gamma, epsilon), total)


def npu_dynamic_quant(x: Any, *, smooth_scales: Any = None) -> tuple[Any, Any]:
    """Each row as int8, and its scale."""
    wide = x.float() if smooth_scales is None else x.float() * smooth_scales.float()
    scale = wide.abs().amax(-1) / 127
    return (wide / scale[..., None]).round().to(torch.int8), scale


def npu_rotary_mul(x: Any, cos: Any, sin: Any, rotary_mode: str = "half") -> Any:
    wide = x.float()
    if rotary_mode == "interleave":
        turned = torch.stack((-wide[..., 1::2], wide[..., ::2]), -1).flatten(-2)
    else:
        first, second = wide.chunk(2, -1)
        turned = torch.cat((-second, first), -1)
    return (wide * cos.float() + turned * sin.float()).to(x.dtype)


def npu_cross_entropy_loss(
    x: Any, target: Any, weight: Any = None, reduction: str = "mean", ignore_index: int = -100
) -> tuple[Any, ...]:
    """The loss and the log-probabilities; the two z-loss results are empty."""
    logs = F.log_softmax(x.float(), -1)
    loss = F.nll_loss(logs, target.long(), weight, ignore_index=ignore_index, reduction=reduction)
    return loss.to(x.dtype), logs.to(x.dtype), x.new_empty(0), x.new_empty(0)


def npu_moe_token_permute(tokens: Any, indices: Any, num_out_tokens: Any = None) -> tuple[Any, Any]:
    """The tokens in the order of their experts, and where each (token, choice) went."""
    order = torch.argsort(indices.flatten(), stable=True)
    rows = order[: num_out_tokens or None] // (indices.numel() // len(tokens))
    return tokens.float()[rows].to(tokens.dtype), torch.argsort(order).int()


def npu_moe_token_unpermute(permuted_tokens: Any, sorted_indices: Any, probs: Any = None) -> Any:
    rows = permuted_tokens.float()[sorted_indices.long()]
    if probs is not None:
        rows = (rows.view(*probs.shape, -1) * probs.float()[..., None]).sum(1)
    return rows.to(permuted_tokens.dtype)


def npu_fusion_attention(
    query: Any,
    key: Any,
    value: Any,
    head_num: int,
    input_layout: str,
    *,
    atten_mask: Any = None,
    scale: float = 1.0,
    pre_tockens: int = 2**31 - 1,
    next_tockens: int = 2**31 - 1,
    **others: Any,
) -> tuple[Any]:
    """Only the first result. `atten_mask` is true where a key is hidden."""
    plain = {"pse": None, "padding_mask": None, "keep_prob": 1.0, "sparse_mode": 0}
    refused = [name for name, given in others.items() if name not in plain or given != plain[name]]
    refused += ["input_layout"] * (input_layout not in ("BNSD", "BSND"))
    q, k, v = (x.float().transpose(1, input_layout.find("N")) for x in (query, key, value))
    banded = atten_mask is not None and min(pre_tockens, next_tockens) < k.shape[2]
    if refused := refused + ["pre_tockens and next_tockens"] * banded:
        raise TileError(f"npu_fusion_attention is not provided with this {', '.join(refused)}")
    seen = None if atten_mask is None else ~atten_mask.bool()
    found = F.scaled_dot_product_attention(q, k, v, seen, scale=scale, enable_gqa=True)
    return (found.transpose(1, input_layout.find("N")).to(query.dtype),)


OPERATORS = {name: function for name, function in vars().items() if name.startswith("npu_")}
