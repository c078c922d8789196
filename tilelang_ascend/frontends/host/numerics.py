"""Where the device's operators differ from the CPU's. A rule takes the op and its host tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from . import internals

NARROW = (torch.float16, torch.bfloat16)


def _accumulating(op: Any, *args: Any, typed_like: tuple[int | None, ...], **keywords: Any) -> Any:
    """Compute in float32 and round once. The CPU keeps some sums in 16 bits.

    `typed_like` gives, for each result, the argument whose type it has; `None` leaves it wide.
    Mixed operands are taken, as on the device.
    """
    types = {x.dtype for x in (*args, *keywords.values()) if isinstance(x, torch.Tensor)}
    if types.isdisjoint(NARROW) or torch.float64 in types or op.name().endswith("dtype"):
        return op(*args, **keywords)

    def widened(x: Any) -> Any:
        if isinstance(x, torch.dtype):
            return torch.float32 if x in NARROW else x
        return x.float() if isinstance(x, torch.Tensor) and x.dtype in NARROW else x

    wide = {name: widened(x) for name, x in keywords.items()}
    found = op(*map(widened, args), **wide)
    outs = [x for x in keywords.values() if isinstance(x, torch.Tensor)]
    results = []
    for at, (result, like) in enumerate(zip(internals.leaves(found), typed_like)):
        if outs:
            result = outs[at].resize_(result.shape).copy_(result)
        elif result is not None and like is not None and args[like] is not None:
            result = result.to(args[like].dtype)
        results.append(result)
    return tuple(results) if isinstance(found, tuple) else results[0]


def _softmax(op: Any, x: Any, dim: int, half_to_float: bool, **keywords: Any) -> Any:
    x = x.float() if half_to_float else x
    return _accumulating(op, x, dim, False, typed_like=(0,), **keywords)


def _softmax_backward(op: Any, grad: Any, y: Any, dim: int, dtype: Any, **keywords: Any) -> Any:
    found = _accumulating(op, grad, y, dim, dtype, typed_like=(None,), **keywords)
    return found.to(dtype)


def _with_classes(op: Any, *args: Any, at: int, **keywords: Any) -> Any:
    """The device takes 32-bit class numbers too."""
    classes = args[at].long() if args[at].dtype == torch.int32 else args[at]
    return _accumulating(op, *args[:at], classes, *args[at + 1 :], typed_like=(0, 0), **keywords)


def _copy(op: Any, target: Any, source: Any, non_blocking: bool = False) -> Any:
    """The CPU alone refuses a copy that may overlap."""
    shared = torch.is_tensor(source) and target.untyped_storage() is source.untyped_storage()
    return target.copy_(source.clone() if shared else source)


def _copy_from(op: Any, source: Any, target: Any, non_blocking: bool = False) -> Any:
    return _copy(op, target, source)


def _copy_from_and_resize(op: Any, source: Any, target: Any) -> Any:
    return _copy(op, target.resize_(source.shape), source)


def _draw(op: Any, x: Any, *args: Any, **keywords: Any) -> Any:
    """The device draws integers as floats, and casts them."""
    if x.is_floating_point() or x.is_complex():
        return op(x, *args, **keywords)
    return x.copy_(op(x.float(), *args, **keywords))


def _floor_divide(op: Any, x: Any, y: Any, **keywords: Any) -> Any:
    if keywords or torch.result_type(x, y) != torch.bool:
        return op(x, y, **keywords)
    return op(x.byte(), y).bool()


# Each op that sums, with the argument that gives each of its results its type.
_SUMS: dict[str, tuple[int | None, ...]] = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot", "convolution"), (0,)),
    **dict.fromkeys(("addmm", "addbmm", "baddbmm", "addmv"), (0,)),
    **dict.fromkeys(("embedding_dense_backward", "mse_loss", "smooth_l1_loss"), (0,)),
    "convolution_backward": (1, 2, 2),
    "native_layer_norm": (0, None, None),
    "native_layer_norm_backward": (1, 5, 6),
    "native_group_norm": (0, None, None),
    "native_group_norm_backward": (1, 4, 4),
}

_RULES: dict[str, Callable[..., Any]] = {
    **{name: partial(_accumulating, typed_like=like) for name, like in _SUMS.items()},
    **dict.fromkeys(("_softmax", "_log_softmax"), _softmax),
    **dict.fromkeys(("_softmax_backward_data", "_log_softmax_backward_data"), _softmax_backward),
    **dict.fromkeys(("nll_loss_forward", "nll_loss2d_forward"), partial(_with_classes, at=1)),
    **dict.fromkeys(("nll_loss_backward", "nll_loss2d_backward"), partial(_with_classes, at=2)),
    "copy_": _copy,
    "_copy_from": _copy_from,
    "_copy_from_and_resize": _copy_from_and_resize,
    **dict.fromkeys(("uniform_", "normal_"), _draw),
    "floor_divide": _floor_divide,
}
RULES = {f"aten::{name}": rule for name, rule in _RULES.items()}
