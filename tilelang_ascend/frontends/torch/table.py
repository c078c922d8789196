"""The table of ATen ops, and the type rules that its entries share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ...errors import CompileError
from ...ir.numerics import DType, is_narrow_float
from ...ir.registry import Registry
from ...lang import dtypes
from ...tracer.functions import astype
from ...tracer.values import Array

# An entry takes the op's arguments, and `result`, the type of its first result, if it asks for it.
TABLE: Registry[Callable[..., Any]] = Registry()
aten = TABLE.register
# These say where a tensor lives or what type it has, which the graph's own types settle.
_SETTLED = ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking")


def translate(name: str, args: Sequence[Any], keywords: Mapping[str, Any], example: Any) -> Any:
    """Trace one op. `example` is its result as Torch infers it, which gives the types."""
    entry, several = TABLE[name], isinstance(example, tuple | list)
    examples = example if several else [example]
    types = [_type_of(each) for each in examples]
    keywords = {key: value for key, value in keywords.items() if key not in _SETTLED}
    signature = inspect.signature(entry)
    if "result" in signature.parameters:
        keywords["result"] = types[0]
    try:
        signature.bind(*args, **keywords)
    except TypeError as error:
        raise CompileError(f"this form of the op is not supported ({error})") from None
    made = entry(*args, **keywords)
    if name == "getitem":
        return made
    cast = [as_type(value, dtype) for value, dtype in zip(made if several else [made], types)]
    return cast if several else cast[0]


def _type_of(example: Any) -> DType | None:
    if not isinstance(example, torch.Tensor):
        return None
    number = example.dtype == torch.float64 and not example.ndim  # a Python float
    return dtypes.float32 if number else dtypes.as_dtype(example.dtype)


def as_type(x: Any, dtype: DType | None) -> Any:
    return astype(x, dtype) if isinstance(x, Array) and dtype not in (None, x.dtype) else x


def working(dtype: DType) -> DType:
    """Torch computes on 16-bit floats in float32, and rounds each op's result."""
    return dtypes.float32 if is_narrow_float(dtype) else dtype


def wide(x: Any) -> Any:
    return as_type(x, working(x.dtype)) if isinstance(x, Array) else x


def axes_of(x: Array, dims: Any) -> tuple[int, ...]:
    """No axes mean all axes."""
    given = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    return tuple(axis % x.ndim for axis in given) if x.ndim else ()
