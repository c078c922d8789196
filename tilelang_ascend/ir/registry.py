"""The table of ops: each fact about an op is declared once, in `dialects/`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

_T = TypeVar("_T")


@dataclass(frozen=True)
class OpDef:
    """What is known about one op.

    `groups` names the operand groups; `x*` is variadic and `x?` optional. `syntax` parses and
    prints the op, from `format` if it has one (see `text/formats.py`). `infer` gives result types
    that the syntax leaves out. `reads` and `writes` name the groups whose memrefs the op accesses.
    """

    name: str
    groups: tuple[str, ...]
    syntax: Any
    format: str | None = None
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


class Registry(dict[str, _T]):
    """Rules by op name. A name is registered once, so the order of imports cannot matter."""

    def register(self, *names: str) -> Callable[[_T], _T]:
        def add(rule: _T) -> _T:
            if twice := self.keys() & names:
                raise ValueError(f"there is already a rule for {', '.join(sorted(twice))}")
            self.update(dict.fromkeys(names, rule))
            return rule

        return add


OPS: Registry[OpDef] = Registry()
GROUP_NAMES: set[str] = set()  # of all ops, so that a misspelt one is noticed
