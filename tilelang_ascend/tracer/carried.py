"""How Python values cross the edge of a run-time loop or branch as SSA values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ..ir.core import Op, Value
from ..ir.index import Shape, expr_of, leaves
from ..ir.types import scalar_for
from ..lang import dtypes
from ..lang.eager import Span
from .coercion import as_index, could_match, fit, is_number, kind_of, require_exact, to_dtype
from .outside import native
from .outside.keys import key_of
from .values import Buffer, Int, Tile, Unset, builder, describe, integer


@dataclass(frozen=True)
class Numeric:
    """A number or tile. `dims` is `None` for a scalar."""

    kind: dtypes.Kind
    dims: Shape | None = None

    def __eq__(self, other: object) -> bool:  # NumPy would call `int64` equal to `int`
        return isinstance(other, Numeric) and (str(self.kind), self.dims) == (
            str(other.kind),
            other.dims,
        )


@dataclass(frozen=True)
class Group:
    """A tuple, named tuple, list or span."""

    make: type
    parts: tuple[Form, ...]


@dataclass(frozen=True, eq=False)
class Fixed:
    """Any other object: it cannot vary at run time."""

    value: Any


Form = Numeric | Group | Fixed | Unset


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Span):
        return [value.start, value.size, value.index]
    return list(native.as_is(value))


def form_of(value: Any) -> Form:
    if isinstance(value, Tile):
        if value.storage.stale:
            return Unset(value.storage.stale)
        return Numeric(kind_of(value), value.dims if value.held.is_tensor else None)
    if isinstance(value, Int) or is_number(value):
        return Numeric(kind_of(value))
    if type(value) in (tuple, list, Span) or (isinstance(value, tuple) and hasattr(value, "_make")):
        parts = tuple(map(form_of, _parts(value)))
        return next((part for part in parts if isinstance(part, Unset)), Group(type(value), parts))
    return value if isinstance(value, Unset) else Fixed(value)


def is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Int) and isinstance(b, Int):
        return type(a) is type(b) and a.index == b.index
    return a is b or (type(a) is type(b) and key_of(a, False) == key_of(b, False))


def join(old: Form, new: Form, may_grow: bool) -> Form:
    """A form that holds both. With `may_grow`, `old` may broadcast to the shape of `new`."""
    for form in (old, new):
        if isinstance(form, Unset):
            return form
    if isinstance(old, Numeric) and isinstance(new, Numeric):
        return _join_numeric(old, new, may_grow)
    if isinstance(old, Fixed) and isinstance(new, Fixed) and is_same(old.value, new.value):
        return old
    if isinstance(old, Group) and isinstance(new, Group) and len(old.parts) == len(new.parts):
        parts = tuple(join(a, b, may_grow) for a, b in zip(old.parts, new.parts))
        return next((part for part in parts if isinstance(part, Unset)), replace(old, parts=parts))
    if all(isinstance(form, Fixed) and isinstance(form.value, Buffer) for form in (old, new)):
        return Unset("is a different array on each path (read or write it inside the branch)")
    return Unset("holds different kinds of object on different paths")


def _join_numeric(old: Numeric, new: Numeric, may_grow: bool) -> Form:
    kind: dtypes.Kind
    if isinstance(old.kind, type) and isinstance(new.kind, type):
        kind = max(old.kind, new.kind, key=[bool, int, float].index)
    else:
        kind = dtypes.promote(old.kind, new.kind)
    a, b = old.dims, new.dims
    if not a or not b:
        return Numeric(kind, a or b or (None if a is None and b is None else ()))
    if len(a) == len(b) and all(map(could_match, a, b)):
        return Numeric(kind, a)
    if may_grow and len(a) <= len(b) and all(x in (1, y) for x, y in zip(a[::-1], b[::-1])):
        return Numeric(kind, b)
    return Unset(f"has shape {describe(a)} on one path and {describe(b)} on another")


def outside(form: Form, op: Op) -> Form:
    """`form`, unless its shape is only known inside `op`."""
    if isinstance(form, Group):
        parts = [outside(part, op) for part in form.parts]
        return next((part for part in parts if isinstance(part, Unset)), form)
    dims = form.dims or () if isinstance(form, Numeric) else ()
    if any(op.contains(leaf) for size in dims for leaf in leaves(size)):
        return Unset("has a shape that changes from one iteration or branch to the next")
    return form


def pack(value: Any, form: Form) -> list[Value]:
    """`value` as SSA values; `None` gives placeholders."""
    if isinstance(form, Group):
        parts = [None] * len(form.parts) if value is None else _parts(value)
        return [packed for part, inner in zip(parts, form.parts) for packed in pack(part, inner)]
    if not isinstance(form, Numeric):
        return []
    if form.kind is int:
        return [builder().index(as_index(0 if value is None else value))]
    dtype = dtypes.promote(form.kind)
    if value is None and form.dims is not None:
        return [builder().empty(form.dims, scalar_for(dtype))]
    require_exact(value, dtype)
    converted = to_dtype(False if value is None else value, dtype)
    return [converted if form.dims is None else fit(converted, form.dims)]


def unpack(form: Form, values: Iterator[Value]) -> Any:
    if isinstance(form, Group):
        parts = [unpack(part, values) for part in form.parts]
        return form.make(parts) if form.make in (tuple, list) else form.make(*parts)
    if not isinstance(form, Numeric):
        return form.value if isinstance(form, Fixed) else form
    if form.kind is int:
        return integer(expr_of(next(values)))
    return Tile(next(values), dtypes.promote(form.kind), weak=isinstance(form.kind, type))
