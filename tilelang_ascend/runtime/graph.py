"""Runs a whole-tensor function kernel by kernel, so that the layers of a model share theirs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ..driver.graph import GraphKernel, cut_into_kernels
from ..errors import in_stage
from ..ir.core import Op
from ..ir.index import evaluate
from ..ir.numerics import Array
from ..options import Options
from ..schedule.auto.graph import Buffer
from ..target.chips import Chip
from .cache import Specializer
from .program import Program, estimated_seconds


@dataclass(frozen=True)
class GraphProgram:
    launches: list[tuple[Program, list[Buffer]]]

    def run(
        self, argument: Callable[[str, int], Array], options: Options, sizes: Mapping[str, int]
    ) -> None:
        """`argument` gives the flat array behind a name, of so many elements."""
        last = {buffer: at for at, (_, used) in enumerate(self.launches) for buffer in used}
        memory: dict[Buffer, Array] = {}
        for at, (program, buffers) in enumerate(self.launches):
            for buffer in (buffer for buffer in buffers if buffer not in memory):
                count = evaluate(buffer.size, sizes)
                if buffer.argument is None:
                    memory[buffer] = np.empty(count, buffer.element.numpy)
                else:
                    memory[buffer] = argument(buffer.name, count).view(buffer.element.numpy)
            program._under(options)._preset(sizes)(*(memory[buffer] for buffer in buffers))
            memory = {buffer: array for buffer, array in memory.items() if last[buffer] > at}


class GraphCompiler(Specializer):
    """Equal kernels of all the functions that it is given are tiled and compiled once."""

    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count()

    def compile(self, module: Op, chip: Chip, options: Options) -> GraphProgram:
        tilings = self.cached((chip.name, options), dict[str, int])

        def program(kernel: GraphKernel) -> Program:
            return self.program(
                kernel.key, chip, options, lambda: kernel.source(f"k{next(self._numbers)}_")
            )

        with in_stage("the auto-scheduler"):
            kernels = cut_into_kernels(module, chip, options, estimated_seconds, tilings)
        return GraphProgram([(program(kernel), kernel.buffers) for kernel in kernels])
