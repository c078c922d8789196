"""Keys that are equal only for values that a kernel cannot tell apart.

`==` will not do: it calls 1, 1.0 and True equal, and 0.0 and -0.0, and NaN unequal to itself.
Nor will `repr`, which depends on NumPy's print options. Numbers are compared by type and bits.
"""

from __future__ import annotations

import dataclasses
import struct
from collections.abc import Hashable
from types import BuiltinMethodType, EllipsisType, MethodType, MethodWrapperType, NoneType
from typing import Any

import numpy as np

_EQUAL_IF_SAME = {NoneType, EllipsisType, bool, int, str, bytes, type}
_EQUAL_IF_SAME |= {BuiltinMethodType, MethodWrapperType}  # their `==` asks `is` of the owner
ATOMS = frozenset({NoneType, EllipsisType, bool, int, float, complex, str, bytes, range})
_DEEPEST = 16  # a list may hold itself


class Identity:
    """Equal for the very same object, which it keeps alive so that its id is not used again."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return type(other) is Identity and other.value is self.value


def key_of(value: Any, by_contents: bool = True, depth: int = 0) -> Hashable:
    """Lists, dicts, sets, arrays and dataclasses count by what they hold, or else by identity."""
    kind: Any = type(value)
    if kind in _EQUAL_IF_SAME:
        return kind, value
    if kind is float:
        return kind, struct.pack("d", value)
    if isinstance(value, np.generic):
        return kind, value.dtype, value.tobytes()
    if isinstance(value, np.dtype):
        return kind, value
    if kind is MethodType:
        return kind, Identity(value.__func__), Identity(value.__self__)
    if by_contents and kind is np.ndarray and not value.dtype.hasobject:
        return kind, value.dtype, value.shape, value.tobytes()
    parts = _parts(value, by_contents) if depth < _DEEPEST else None
    if parts is None:
        return Identity(value)
    return kind, *[key_of(part, by_contents, depth + 1) for part in parts]


def _parts(value: Any, by_contents: bool) -> Any:
    kind = type(value)
    if kind is frozenset or (isinstance(value, tuple) and not hasattr(value, "__dict__")):
        return value
    if kind in (range, slice):
        return value.start, value.stop, value.step
    if kind is complex:
        return value.real, value.imag
    if by_contents and kind in (list, set):
        return value
    if by_contents and kind is dict:
        return [*value, *value.values()]
    if dataclasses.is_dataclass(kind) and (by_contents or kind.__dataclass_params__.frozen):  # type: ignore[attr-defined]
        fields = [getattr(value, field.name, None) for field in dataclasses.fields(kind)]
        return [*fields, *getattr(value, "__dict__", {}).items()]
    return None
