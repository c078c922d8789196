"""The table of ops: each fact about an op is declared once, in `dialects/`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class OpDef:
    """What is known about one op.

    `groups` names the operand groups; `x*` is variadic and `x?` optional. `syntax` is a format
    (see `formats.py`) or a `Syntax`. `infer` gives result types that the syntax leaves out.
    `reads` and `writes` name the groups whose memrefs the op accesses.
    """

    name: str
    groups: tuple[str, ...]
    syntax: Any
    infer: Callable[[Any], list[Any]] | None = None
    pure: bool = False
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    pipe: str | None = None
    sized: bool | None = None  # whether the generic form spells out `operandSegmentSizes`
    positions: dict[str, int] = field(default_factory=dict)

    @property
    def has_segment_sizes(self) -> bool:
        if self.sized is not None:
            return self.sized
        return sum(group[-1] in "*?" for group in self.groups) > 1


OPS: dict[str, OpDef] = {}


def define(names: str, groups: str, syntax: Any, **facts: Any) -> None:
    """Declare the ops in `names`, which share all their facts."""
    split = tuple(groups.split())
    positions = {group.rstrip("*?"): index for index, group in enumerate(split)}
    for name in names.split():
        OPS[name] = OpDef(name, split, syntax, positions=positions, **facts)
