"""`torch.autocast("npu")`. torch_npu follows the lists that Torch documents for CUDA."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from . import internals

_TO_16_BITS = """
    addbmm addmm addmv addr baddbmm bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d
    conv_transpose3d convolution einsum linalg_multi_dot linalg_vecdot linear matmul mm mv prelu
    scaled_dot_product_attention
"""
_TO_FLOAT32 = """
    acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss cosine_similarity
    cumprod cumsum dist erfinv exp expm1 group_norm hinge_embedding_loss huber_loss kl_div l1_loss
    layer_norm linalg_matrix_norm linalg_vector_norm log log10 log1p log2 log_softmax logsumexp
    margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss nll_loss nll_loss2d norm
    pdist poisson_nll_loss pow prod reciprocal renorm rsqrt sinh smooth_l1_loss soft_margin_loss
    softmax softplus sum tan triplet_margin_loss
"""
_TO_WIDEST = "addcdiv addcmul atan2 bilinear cross dot index_put scatter_add tensordot vdot"
_CASTABLE = (torch.float16, torch.bfloat16, torch.float32)


def _call(op: Any, *args: Any, policy: str, **keywords: Any) -> Any:
    def castable(x: Any) -> bool:
        return isinstance(x, torch.Tensor) and x.device.type == "npu" and x.dtype in _CASTABLE

    dtype = torch.get_autocast_dtype("npu")
    types = {x.dtype for x in internals.leaves((args, keywords)) if castable(x)}
    if policy == _TO_FLOAT32 or (policy == _TO_WIDEST and types != {dtype}):
        dtype = torch.float32
    with internals.without_autocast():
        args, keywords = internals.map_only(castable, lambda x: x.to(dtype), (args, keywords))
        return op(*args, **keywords)


def install() -> None:
    internals.register_fallback(internals.AUTOCAST_KEY, torch.library.fallthrough_kernel)
    overloads = sorted(internals.operators_with_kernel("AutocastCUDA"))
    for policy in (_TO_16_BITS, _TO_FLOAT32, _TO_WIDEST):
        listed = {f"aten::{name}" for name in policy.split()}
        names = [name for name in overloads if name.partition(".")[0] in listed]
        internals.register_kernels(internals.AUTOCAST_KEY, names, partial(_call, policy=policy))
