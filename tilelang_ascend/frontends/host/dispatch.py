"""Torch's own operators on the "npu" device: the CPU's kernels, run on host views.

These are the operators that a device takes from CANN, such as the references of a test. They have
no report and no estimate.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import empty

from ...runtime.session import session
from . import internals
from .generators import Generator
from .memory import bytes_of, device_view, follow, host_storage, host_view
from .numerics import NARROW, RULES

# They only change metadata, so the CPU's kernels take device tensors as they are.
_METADATA = {"aten::set_.source_Storage", "aten::set_.source_Tensor", "aten::is_set_to"}
# Where a device takes host tensors too: as the other side of a copy, and as indices or lengths.
_COPIES = {"aten::copy_", "aten::_to_copy", "aten::_copy_from", "aten::_copy_from_and_resize"}
_HOST_ARGUMENTS = {"indices", "lengths", "input_lengths", "target_lengths", "batch_sizes"}
# Composite kernels that would go on to ask for a C++ back end.
_TAKEN_WHOLE = {"aten::convolution", "aten::convolution_backward", "aten::_to_copy", "aten::copy_"}


@dataclass(frozen=True)
class _Signature:
    name: str
    arguments: tuple[str, ...]
    written: frozenset[str]
    boxed: frozenset[str]  # tensors that arrive as numbers, and cannot be passed on as numbers
    from_host: frozenset[str]
    is_view: bool
    call: Callable[..., Any]


@cache
def _signature(op: Any) -> _Signature:
    schema = internals.schema_of(op)
    name, arguments = schema.name, schema.arguments
    numbers = internals.takes_numbers_for_tensors(name.partition("::")[2])
    lists = {a.name for a in arguments if str(a.type).startswith("List")}
    return _Signature(
        name,
        tuple(a.name for a in arguments),
        frozenset(a.name for a in arguments if a.alias_info and a.alias_info.is_write),
        frozenset(a.name for a in arguments if str(a.type) == "Tensor" and not numbers),
        frozenset(
            {a.name for a in arguments}
            if name in _COPIES
            else _HOST_ARGUMENTS - ({"indices"} - lists)
        ),
        op.is_view or op.name() in _METADATA,
        partial(RULES[name], op) if name in RULES else op,
    )


def run_on_host(op: Any, *args: Any, **keywords: Any) -> Any:
    signature = _signature(op)
    if signature.is_view:
        return internals.call_cpu_kernel(op, *args, **keywords)
    with internals.no_function_modes():
        return _run(signature, dict(zip(signature.arguments, args)) | keywords, len(args))


def _each_tensor(convert: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    if isinstance(value, list | tuple):
        items = [_each_tensor(convert, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return convert(value) if isinstance(value, torch.Tensor) else value


def _run(signature: _Signature, given: dict[str, Any], positional: int) -> Any:
    originals: dict[int, torch.Tensor] = {}  # by the id of the host view
    views: dict[int, torch.Tensor] = {}  # by the id of the original

    def view(name: str, value: torch.Tensor) -> torch.Tensor:
        if id(value) not in views:
            if value.is_cpu:
                _require_allowed_on_host(signature, name, value)
            views[id(value)] = value if value.is_cpu else host_view(value)
            originals[id(views[id(value)])] = value
        return views[id(value)]

    def back(value: torch.Tensor) -> torch.Tensor:
        return originals[id(value)] if id(value) in originals else device_view(value)

    host = {name: _each_tensor(partial(view, name), x) for name, x in given.items()}
    for name in signature.boxed:
        if isinstance(host.get(name), int | float | complex):
            host[name] = _boxed(host[name], next(iter(views.values()), None))
    if type(host.get("generator")) is Generator:
        host["generator"] = host["generator"].draw()
    leaves_device = host.get("device") is not None and host["device"].type != "npu"
    if host.get("device") is not None and not leaves_device:
        host["device"] = "cpu"
    for name in host.keys() & {"pin_memory", "non_blocking"}:
        host[name] = False
    values = list(host.items())
    call = partial(
        signature.call, *(x for _, x in values[:positional]), **dict(values[positional:])
    )
    result = _captured(call, signature, host, leaves_device) if session().capture else call()
    for name in signature.written & given.keys():
        for tensor in given[name] if isinstance(given[name], list | tuple) else [given[name]]:
            if tensor is not None and not tensor.is_cpu:
                follow(tensor, views[id(tensor)])
    return result if leaves_device else _each_tensor(back, result)


def _require_allowed_on_host(signature: _Signature, name: str, tensor: torch.Tensor) -> None:
    is_number = not tensor.dim() and name not in signature.written
    if not is_number and name not in signature.from_host:
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"npu:0 and cpu! (argument `{name}` of {signature.name} is on the cpu)"
        )


def _boxed(number: complex, beside: torch.Tensor | None) -> torch.Tensor:
    """A tensor that promotes types as the number would."""
    dtype = None if beside is None else torch.result_type(beside, number)
    if dtype in (torch.float16, torch.bfloat16) and beside is not None and beside.dim():
        dtype = torch.float32 if beside.is_floating_point() else dtype
    return torch.tensor(number, dtype=dtype, device="cpu")


def _captured(
    call: Callable[[], Any], signature: _Signature, host: dict[str, Any], leaves_device: bool
) -> Any:
    """Add the op to the graph that is being captured. A replay fills the same results again."""
    capture = session().capture
    assert capture
    if leaves_device or signature.name == "aten::_local_scalar_dense":
        raise RuntimeError("the host cannot read a tensor while a graph is being captured")
    written = internals.leaves([host.get(name) for name in signature.written])
    results: list[Any] = []

    def step() -> None:
        with internals.no_function_modes():
            fresh = call()
            if not results:
                results.append(fresh)
            for old, new in zip(internals.leaves(results), internals.leaves(fresh)):
                if isinstance(old, torch.Tensor) and old is not new:
                    old.copy_(new)

    capture(step, [bytes_of(x.untyped_storage()) for x in written if x is not None])
    return results[0]


def _set_storage(op: Any, tensor: torch.Tensor, storage: Any, *layout: Any) -> torch.Tensor:
    """The storage grows if it must, which only the host's can do."""
    with internals.no_function_modes():
        host = op(empty(0, dtype=tensor.dtype, device="cpu"), host_storage(storage), *layout)
        internals.call_cpu_kernel(op, tensor, storage, 0, [0], [1])
        follow(tensor, host)
        return tensor


def _attention(op: Any, *args: Any, **keywords: Any) -> Any:
    """By the CPU's fused kernel. On any other device, Torch would store all the scores."""
    tensors = [x for x in internals.leaves((args, keywords)) if isinstance(x, torch.Tensor)]
    if session().capture or any(x.is_cpu for x in tensors):
        return op.decompose(*args, **keywords)

    def on_host(x: torch.Tensor) -> torch.Tensor:
        return x.to("cpu", torch.float32 if x.dtype in NARROW else x.dtype)

    query = args[0]
    args, keywords = internals.map_only(torch.Tensor, on_host, (args, keywords))
    return op(*args, **keywords).to(query.device, query.dtype)


def install() -> None:
    for key in (internals.DEVICE_KEY, internals.AUTOGRAD_KEY):
        internals.register_kernels(key, ["aten::scaled_dot_product_attention"], _attention)
    name = "aten::set_.source_Storage_storage_offset"
    internals.register_kernels(internals.DEVICE_KEY, [name], _set_storage)
    internals.register_fallback(internals.DEVICE_KEY, run_on_host)
    # Torch prefers a composite kernel to a fallback. Those round between their steps.
    fused = internals.operators_with_kernel("CPU") & (
        internals.operators_with_kernel("CompositeExplicitAutograd")
    )
    names = sorted(
        name for name in fused | _TAKEN_WHOLE | RULES.keys() if name.startswith("aten::")
    )
    internals.register_kernels(internals.DEVICE_KEY, names, run_on_host)
