"""Runs many random kernels, here or on an executor, and shrinks one case of each kind of fault."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, fields

from ..options import Options
from ..support.jobs import Lost, results
from .judge import Setting, Verdict, judge_source
from .kernels import random_kernel
from .mutate import judge_mutant, mutant
from .open_sizes import opened
from .python_programs import random_program
from .shrink import shrink

OPTIMISATIONS = [f.name for f in fields(Options) if f.default is True and f.name != "checks"]
OWN_ROUTES = (*["run"] * 11, *["open"] * 3, "hivm", "hfusion", "hfusion")
ALL_ROUTES = (*OWN_ROUTES, "verify", "verify", "vendor")
PYTHON_ROUTES = (*["run"] * 17, "change", "hivm", "hfusion")
MUTANTS = ("mutant",)


@dataclass(frozen=True)
class Trial:
    seed: int
    setting: Setting
    verdict: Verdict

    @property
    def source(self) -> str:
        return _source(self.seed, self.setting)

    def shrunk(self) -> str:
        wanted = self.verdict.signature
        return shrink(self.source, lambda text: _judge(text, self.setting).signature == wanted)


def setting_of(seed: int, routes: Sequence[str], grammar: str = "tiles") -> Setting:
    choose = random.Random(f"setting {seed}").choice
    target, off = choose(["a2", "a2", "a3", "950", "950"]), choose([choose(OPTIMISATIONS), ""])
    return Setting(target, off, choose(routes), grammar)


def attempt(seed: int, setting: Setting) -> Verdict:
    return _judge(_source(seed, setting), setting)


def _source(seed: int, setting: Setting) -> str:
    if setting.grammar == "python":
        return random_program(seed)
    mutated = setting.route in MUTANTS
    source = mutant(seed) if mutated else random_kernel(seed, float8=setting.target == "950")
    return opened(source) if setting.route == "open" else source


def _judge(source: str, setting: Setting) -> Verdict:
    mutated = setting.route in MUTANTS
    return judge_mutant(source, setting.target) if mutated else judge_source(source, setting)


def fuzz(
    seeds: Iterable[int],
    routes: Sequence[str] = OWN_ROUTES,
    executor: Executor | None = None,
    grammar: str = "tiles",
) -> Iterator[Trial]:
    """A seed decides the kernel, the target, which optimisation is off, and the route."""
    jobs = [(seed, setting_of(seed, routes, grammar)) for seed in seeds]
    for number, found in results(attempt, jobs, executor):
        verdict = Verdict("lost", found.reason) if isinstance(found, Lost) else found
        yield Trial(*jobs[number], verdict)
