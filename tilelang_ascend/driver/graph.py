"""Cuts a whole-tensor function into kernels that can be compiled, and reused, one by one."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..errors import CompileError
from ..ir import abi
from ..ir.core import Op
from ..options import Options
from ..schedule.auto import schedule_function
from ..schedule.auto.explain import explain
from ..schedule.auto.graph import Buffer
from ..schedule.auto.kernels import Kernel, Search, standalone
from ..schedule.auto.values import NotAGraph
from ..target.chips import Chip
from .compile import trial_seconds
from .compiled import Estimator, Source

_NAMED_IN_KERNELS = 4
_TRIALS = 2  # a model has many kernels, so fewer tilings of each are timed


@dataclass(frozen=True)
class GraphKernel:
    """`key` is equal for kernels that differ only in which `buffers` they are given."""

    key: str
    buffers: list[Buffer]
    source: Callable[[str], Source]  # given a prefix for its name


def cut_into_kernels(
    module: Op, chip: Chip, options: Options, estimate: Estimator, tilings: dict[str, int]
) -> list[GraphKernel]:
    """`tilings` remembers each search, by the kernel's key."""
    cost = partial(trial_seconds, chip=chip, options=options, estimate=estimate)
    try:
        schedule = schedule_function(abi.functions(module)[0], Search(chip, cost, _TRIALS, tilings))
    except NotAGraph as why:
        raise CompileError(f"this op cannot be tiled: it needs {why}", why.loc) from None

    def source(kernel: Kernel, prefix: str) -> Source:
        name, names = prefix + _summary(kernel), [buffer.name for buffer in kernel.nest.buffers]
        alone = standalone(kernel, schedule.source, name, names)
        return Source(name, alone, explanation=explain(name, kernel, schedule.reasons))

    return [GraphKernel(k.key, k.nest.buffers, partial(source, k)) for k in schedule.kernels]


def _summary(kernel: Kernel) -> str:
    """A name made of the kernel's weightiest ops."""
    terms = kernel.nest.find("matmul", "reduce", "scan", "gather") + kernel.nest.find("map")[::-1]
    labels = dict.fromkeys(term.node.label for term in terms if term.node.label != "cast")
    return re.sub(r"\W", "_", "_".join([*labels][:_NAMED_IN_KERNELS])) or "copy"
