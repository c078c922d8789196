"""What the translation of one kernel knows, and what it learns for its next attempt.

Memories that the author left open follow from every use of a buffer, and a `T.Parallel` axis is
only found to be scalar halfway through its body. So a kernel is traced until nothing is learnt.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ...errors import Location, TileError
from ...ir.abi import SyncPolicy
from ...ir.index import Index

ASCENDC, NPUIR = "ascendc_pto", "npuir"
Table = dict[str, Callable[..., Any]]


class Retrace(TileError):
    """This attempt cannot go on, but it has left a lesson for the next."""


@dataclass(frozen=True)
class Settings:
    dialect: str
    sync: SyncPolicy
    shares_memory: bool  # whether buffers that are not live together may have the same bytes
    multibuffer: bool = True
    back_end: str = ""  # of `ascendc_pto`: "ascendc" or "pto"
    warnings: tuple[str, ...] = ()  # about its options
    family: str = "a2"  # of the chip that a launch asks for


@dataclass
class InferredFacts:
    uses: dict[Location, set[str]] = field(default_factory=lambda: defaultdict(set))
    scalar_axes: set[Any] = field(default_factory=set)
    flag_setters: dict[int, str] = field(default_factory=dict)
    row_loops: set[Any] = field(default_factory=set)  # that the two Vector cores share out
    staging: set[Any] = field(default_factory=set)  # buffers that carry one row from GM to GM
    can_halve: bool = True
    uses_cube: bool = False
    has_flags: bool = False  # of the author's, inside a core
    surveyed: bool = False
    as_values: bool = False  # hold open buffers as tiles, which the compiler packs more tightly


@dataclass(frozen=True)
class Axis:
    """A `T.Parallel` axis that is being turned into vector instructions."""

    key: Any
    extent: Index


@dataclass
class Translation:
    settings: Settings
    table: Table
    sizes: Mapping[str, Any]
    facts: InferredFacts
    needs_survey: bool = False
    axes: list[Axis] = field(default_factory=list)
    loops: list[tuple[Any, Index, Any]] = field(default_factory=list)  # key, extent and counter
    mask: Any = None  # where the statement in a vectorised `if` applies
    loaded: dict[Any, Any] = field(default_factory=dict)  # elements that this statement has read
    vector_core: Any = None  # `vid`, where the kernel has one
    halves: bool = False  # each Vector core holds half the rows of every UB buffer
    last_core: str = "vector"
    scale: Any = None  # from `T.set_deq_scale`
    pipe: str = ""  # of the enclosing `T.rs`


CURRENT: ContextVar[Translation] = ContextVar("translation")


def current() -> Translation:
    found = CURRENT.get(None)
    if found is None:
        raise TileError("this TileLang operation can only be used inside a T.prim_func")
    return found


def make_scalar(axes: list[Axis]) -> None:
    """Start again with `axes`, if there are any, as ordinary loops."""
    if axes:
        current().facts.scalar_axes.update(axis.key for axis in axes)
        raise Retrace("")
