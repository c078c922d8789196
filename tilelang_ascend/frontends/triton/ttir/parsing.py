"""Reads TTIR, and the types and attributes that our parser keeps as text."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace

import triton

from ....errors import CompileError, Location
from ....ir.attributes import Dense, Number
from ....ir.core import Op, Value
from ....ir.dense import array_of
from ....ir.index import constant_of
from ....ir.mlir import parse
from ....ir.types import I1, I8, SCALARS, OpaqueType, Scalar, Type

_TRITON = os.path.dirname(triton.__file__) + os.sep
_SIZES = r"((?:\d+x)*)"
_POINTER = re.compile(rf"(?:tensor<{_SIZES})?!tt\.ptr<(\w+)(?:, \d+)?>>?")
_BLOCK = re.compile(rf"!tt\.(?:ptr|tensordesc)<tensor<{_SIZES}(\w+)>.*")


def read_ttir(text: str, name: str) -> Op:
    file = f"<TTIR of {name}>"
    module = parse(text, file)
    for op in reversed(module.walk()):
        user = next((user for result in op.results for user in result.users), None)
        # Triton keeps no place for a constant.
        op.loc = user.loc if user and op.loc.file == file else _in_source(op.loc)
        op.properties = frozenset()
        for default in ("fastmath", "overflowFlags"):
            op.attrs.pop(default, None)
    return module


def _in_source(place: Location) -> Location:
    """Without the line of TTIR, and the lines of Triton's library, which the author never wrote."""
    if place.caller and place.file.startswith(_TRITON):
        return _in_source(place.caller)
    caller = place.caller and _in_source(place.caller)
    return Location(place.file, place.line, place.column, place.end_column, place.text, caller)


@dataclass(frozen=True)
class Pointer:
    """A pointer, a tile of them, or with `is_block` a block pointer or a tensor descriptor."""

    shape: tuple[int, ...]
    element: Scalar
    is_block: bool = False


def pointer_type(type_: Type) -> Pointer | None:
    text = str(type_) if isinstance(type_, OpaqueType) else ""
    found = _POINTER.fullmatch(text) or _BLOCK.fullmatch(text)
    if not found:
        return None
    if found[2] not in SCALARS:
        raise CompileError(f"pointers to {found[2]} are not supported")
    shape = tuple(map(int, (found[1] or "").split("x")[:-1]))
    pointer = Pointer(shape, SCALARS[found[2]], found.re is _BLOCK)
    return replace(pointer, element=I8) if pointer.element is I1 else pointer


def number(op: Op, name: str, default: int = 0) -> int:
    value = op.attrs.get(name, default)
    return int(value.value if isinstance(value, Number) else value)


def numbers(op: Op, name: str) -> tuple[int, ...]:
    """An `array<i32: ...>`."""
    text = op.attrs[name].text if name in op.attrs else ""
    return tuple(map(int, re.findall(r"-?\d+", text.partition(":")[2])))


def uniform_number(value: Value) -> int | float | None:
    """Of a constant, or of a tile that holds one constant throughout."""
    if op := value.defined_by("tt.splat", "tt.broadcast", "tt.expand_dims"):
        return uniform_number(op.operands[0])
    op = value.defined_by("arith.constant")
    if op and isinstance(op.attrs["value"], Dense):
        data = array_of(op.attrs["value"])
        first = data.flat[:1]
        return first.item() if data.tobytes() == first.tobytes() * data.size else None
    return constant_of(value)


def shape(value: Value) -> tuple[int, ...]:
    """Triton's tiles have static sizes. A scalar has none."""
    return tuple(size or 0 for size in value.shaped.shape) if value.is_tensor else ()
