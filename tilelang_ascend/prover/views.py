"""Memrefs on symbols: where a view lies in its buffer, and what must hold if it is accessed."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..ir.core import Op, Value
from ..ir.parameters import Parameter
from ..ir.shapes import kept_axes
from ..ir.text.formats import mixed
from .terms import TRUE, Claim, Num, all_of, at_most, below, within

Nums = tuple[Num, ...]


@dataclass(frozen=True)
class Limit:
    """`claim` must hold, or else `fault` is the message. Its `{}` are filled with `numbers`."""

    claim: Claim
    fault: str
    numbers: Nums = ()


@dataclass(frozen=True)
class View:
    """`space` is an argument, or a memory on the chip. The buffer starts at bit `base` of it and
    has `length` bits, and the rest counts elements from there."""

    space: Parameter | str
    base: Num
    length: Num
    bits: int
    offset: Num
    sizes: Nums
    strides: Nums
    limits: tuple[Limit, ...] = ()

    @property
    def owner(self) -> str:
        if isinstance(self.space, str):
            return f"a buffer in {self.space}"
        name = self.space.name.replace("{", "{{").replace("}", "}}")
        return f"`{name}`"

    def part(self, starts: Sequence[Num], sizes: Sequence[Num], steps: Sequence[Num]) -> View:
        limits = [
            Limit(
                all_of(
                    [at_most(0, start), at_most(0, size), below(start + (size - 1) * step, end)]
                ),
                f"out of bounds: positions {{}} to {{}} are outside axis {axis} of {self.owner}, "
                "whose size is {}",
                (start, start + (size - 1) * step, end),
            )
            for axis, (start, size, step, end) in enumerate(zip(starts, sizes, steps, self.sizes))
        ]
        return replace(
            self,
            offset=self.offset + sum(a * b for a, b in zip(starts, self.strides)),
            sizes=tuple(sizes),
            strides=tuple(a * b for a, b in zip(steps, self.strides)),
            limits=(*self.limits, *limits),
        )

    def element(self, indices: Sequence[Num]) -> View:
        limits = [
            Limit(
                within(index, 0, end),
                f"out of bounds: index {{}} is outside axis {axis} of {self.owner}, whose size is "
                "{}",
                (index, end),
            )
            for axis, (index, end) in enumerate(zip(indices, self.sizes))
        ]
        offset = self.offset + sum(a * b for a, b in zip(indices, self.strides))
        return replace(self, offset=offset, sizes=(), strides=(), limits=(*self.limits, *limits))

    def demanding(self, claim: Claim, fault: str, *numbers: Num) -> View:
        return (
            self
            if claim is TRUE
            else replace(self, limits=(*self.limits, Limit(claim, fault, numbers)))
        )


def volume(sizes: Sequence[Num]) -> Num:
    return math.prod(sizes, start=Num.of(1))


def dense(sizes: Sequence[Num]) -> Nums:
    return tuple(volume(sizes[axis + 1 :]) for axis in range(len(sizes)))


def span(sizes: Sequence[Num], strides: Sequence[Num]) -> Num:
    """The elements from the first to the last. For dense strides that is their number."""
    return Num.of(1) + sum((size - 1) * stride for size, stride in zip(sizes, strides))


def _sizes(result: Value, dynamic: Sequence[Num]) -> Nums:
    given = iter(dynamic)
    return tuple(next(given) if size is None else Num.of(size) for size in result.shaped.shape)


def view_of(op: Op, known: Callable[[Value], Any]) -> View | None:
    """The memref that `op` makes; `None` if it is made in a way that is not followed."""

    def numbers(name: str) -> list[Num]:
        return [Num.of(item) if isinstance(item, int) else known(item) for item in mixed(op, name)]

    name, type_ = op.name.rpartition(".")[2], op.result.memref
    bits, zero = type_.element.bits, Num.of(0)
    if name == "pointer_cast" and len(op.group("addresses")) == 1 and type_.memory:
        sizes, stated = _sizes(op.result, [*map(known, op.group("sizes"))]), type_.strided.strides
        strides = dense(sizes) if None in stated else tuple(Num.of(step or 0) for step in stated)
        base = known(op["addresses"]) * 8
        return View(type_.memory, base, span(sizes, strides) * bits, bits, zero, sizes, strides)
    source = known(op["src"]) if op.group("src") else None
    if not isinstance(source, View):
        return None
    if name == "subview":
        part, kept = source.part(*map(numbers, ("offsets", "sizes", "strides"))), kept_axes(op)
        sizes, strides = (tuple(each[axis] for axis in kept) for each in (part.sizes, part.strides))
        return replace(part, sizes=sizes, strides=strides)
    if name == "reinterpret_cast":
        sizes, strides = tuple(numbers("sizes")), tuple(numbers("strides"))
        return replace(
            source, offset=numbers("offsets")[0], sizes=sizes, strides=strides, limits=()
        )
    if name in ("cast", "memory_space_cast", "bitcast"):
        return replace(source, bits=bits)
    if name == "view":
        sizes = _sizes(op.result, [*map(known, op.operands[2:])])
        base = source.base + (source.offset + known(op.operands[1])) * 8
        return View(source.space, base, volume(sizes) * bits, bits, zero, sizes, dense(sizes))
    groups = op.attrs.get("reassociation", ())
    if name == "collapse_shape":
        fixed = op["src"].memref.shape
        fastest = [([axis for axis in group if fixed[axis] != 1] or group)[-1] for group in groups]
        sizes = tuple(volume([source.sizes[axis] for axis in group]) for group in groups)
        return replace(source, sizes=sizes, strides=tuple(source.strides[a] for a in fastest))
    if name == "expand_shape":
        sizes = tuple(numbers("output_shape"))
        strides = tuple(
            stride * inner
            for group, stride in zip(groups, source.strides)
            for inner in dense([sizes[axis] for axis in group])
        )
        return replace(source, sizes=sizes, strides=strides or (Num.of(1),) * len(sizes))
    return None
