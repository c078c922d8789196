"""Decodes a function, once, into closures over a core's list of values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import CompileError, TileError, locate
from ...ir.core import Block, Op, Value
from ...ir.registry import Registry
from ...target.chips import Chip
from .core import Core

Step = Callable[["Core"], Any]


@dataclass(frozen=True)
class Suspends:
    """A step that is a generator, and yields while it waits for another core."""

    run: Callable[[Core], Iterator[Any]]


Rule = Callable[["Decoder", Op], Step | Suspends | None]
MarkSteps = Callable[["Decoder", Op], tuple[list[Step], list[Step]]]
RULES: Registry[Rule] = Registry()
decodes = RULES.register


@dataclass(frozen=True)
class Steps:
    steps: list[tuple[Any, bool]]

    def run(self, core: Core) -> Iterator[Any]:
        for step, suspends in self.steps:
            if suspends:
                yield from step(core)
            else:
                step(core)


class Decoder:
    """With `mark_steps`, each scalar has a second slot for its taint mark."""

    def __init__(self, module: Op, chip: Chip, mark_steps: MarkSteps | None = None) -> None:
        self.module, self.chip, self.mark_steps = module, chip, mark_steps
        self.marks = mark_steps is not None
        self.slots: dict[Value, int] = {}
        self.initial: list[Any] = []
        self.calling: list[str] = []

    def slot(self, value: Value) -> int:
        if value not in self.slots:
            self.slots[value] = len(self.initial)
            self.initial += [None, 0] if self.marks else [None]
        return self.slots[value]

    def all_slots(self, values: Sequence[Value]) -> list[int]:
        """The slots to copy when values are passed on: theirs, and those of their marks."""
        return [self.slot(value) + extra for value in values for extra in range(1 + self.marks)]

    def constant(self, value: Any) -> int:
        self.initial += [value, 0] if self.marks else [value]
        return len(self.initial) - 1 - self.marks

    def block(self, block: Block) -> Steps:
        """The steps of `block` without its terminator."""
        steps: list[tuple[Any, bool]] = []
        for op in block.ops[:-1]:
            if op.name not in RULES:
                raise CompileError(f"the emulator cannot run the op `{op.name}`", op.loc)
            try:
                step = RULES[op.name](self, op)
            except TileError as error:
                raise locate(error, op.loc) from None
            before, after = self.mark_steps(self, op) if self.mark_steps else ([], [])
            for one in filter(None, (*before, step, *after)):
                steps.append((one.run, True) if isinstance(one, Suspends) else (one, False))
        return Steps(steps)
