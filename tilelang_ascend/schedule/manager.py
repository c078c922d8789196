"""Runs passes: verifies what they leave, and tells our bugs from faults of the kernel."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..errors import CompileError, in_stage, internal_error
from ..ir.core import Op
from ..ir.tile import Stage
from ..ir.verifier.stages import verify_stage
from .context import Context

Step = Callable[[Op, Context], None]
VERIFY_VARIABLE = "TILE_ASCEND_VERIFY"  # set it to verify the IR after every pass


@dataclass(frozen=True)
class Pass:
    """It takes IR of the stage `needs`, and leaves IR of the stage `gives`."""

    run: Step
    needs: Stage
    gives: Stage

    @property
    def name(self) -> str:
        return self.run.__name__


def run_passes(
    function: Op, context: Context, passes: Sequence[Pass], verifying: bool = False
) -> list[Op]:
    """The functions that `function` becomes. It is changed on the way."""
    verifying = verifying or bool(os.environ.get(VERIFY_VARIABLE))
    for step in passes:
        with in_stage(f"the pass `{step.name}`"):
            step.run(function, context)
        try:
            for part in (context.parts or [function]) if verifying else ():
                verify_stage(part, step.gives)
        except CompileError as error:
            raise internal_error(f"the pass `{step.name}`", error) from error
    return context.extra + (context.parts or [function])
