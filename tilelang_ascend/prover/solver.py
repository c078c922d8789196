"""Asks Z3 whether a goal can fail, and for the smallest sizes at which it does."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import TileError
from .products import linearised
from .terms import LOCAL, TRUE, Atom, Claim, Num, all_of, behind

# On products, one seed may be lost where the next is not. Each has a limit in Z3's own steps, so
# that a verdict does not depend on how busy the computer is. A million take a third of a second.
_STEPS = (1_000_000, 1_000_000, 3_000_000, 10_000_000)
_LINEAR_STEPS = 5_000_000
_BUSIEST = 4  # how much slower a busy computer may be
_SMALL_TOTALS = (16, 1024)  # of the sizes; within these, a product is a few cases


def renamed(claim: Claim, block: str) -> Claim:
    """`claim` of one of two blocks, "a" or "b"."""
    return Claim(claim.text.replace(LOCAL, block), claim.atoms)


@dataclass(frozen=True)
class Model:
    """A run in which a goal fails. `doubts` say why there may be no such run."""

    sizes: dict[str, int]
    numbers: list[int]
    doubts: list[str]


@dataclass(frozen=True)
class Question:
    """Whether all of `claims` can hold. With `blocks`, they have been renamed for two.

    `hints` follow from the claims and the atoms' definitions. A model gives the `shown` texts.
    """

    claims: Sequence[Claim]
    blocks: tuple[str, ...] = (LOCAL,)
    shown: Sequence[Claim] = ()
    hints: Sequence[Claim] = ()


class Unknown(Exception):
    """The solver found neither a proof nor a model in its time."""


@dataclass
class Solver:
    """`given` is what every launch checks, and `sizes` what a counterexample names."""

    seconds: float
    sizes: dict[str, Num] = field(default_factory=dict)
    given: list[Claim] = field(default_factory=list)
    costly: list[Claim] = field(default_factory=list)  # also checked, but slow to reason with

    def __post_init__(self) -> None:
        try:
            import z3
        except ImportError:
            raise TileError("proofs need Z3: pip install 'tilelang-ascend-py[prove]'") from None
        self._z3, self._context = z3, z3.Context()
        self._deadline = time.thread_time() + self.seconds
        self._answers: dict[str, bool] = {}

    def is_impossible(self, question: Question, summaries: bool) -> bool:
        """With `summaries`, from fewer facts, so that `False` means nothing."""
        if any(claim.is_false for claim in question.claims):
            return True
        script = self._script([*question.claims, *question.hints], question.blocks, summaries)
        if script not in self._answers:
            try:
                self._answers[script] = self._check(script, 1 if summaries else 2) is None
            except Unknown:
                self._answers[script] = False
        return self._answers[script]

    def smallest(self, question: Question, under: int | None = None) -> Model | None:
        """The model with the least sum of sizes, if that is `under`. Raises `Unknown`."""
        texts = [f"(abs {size.text})" for size in self.sizes.values()]
        atoms = frozenset[Atom]().union(*(size.atoms for size in self.sizes.values()))

        def solve(most: int | None, attempts: int) -> Model | None:
            limit = TRUE if most is None else Claim(f"(<= (+ 0 0 {' '.join(texts)}) {most})", atoms)
            return self._model(question, limit, attempts)

        if under == 0:
            return None
        try:
            best = solve(None if under is None else under - 1, 2)
        except Unknown:
            best = self._search(solve, under)
        low = 0
        while best and low < (total := sum(map(abs, best.sizes.values()))):
            trial = min(2 * low + 4, (low + total - 1) // 2)
            try:
                smaller = solve(trial, 2)
            except Unknown:
                smaller = None
            best, low = smaller or best, low if smaller else trial + 1
        return best

    def _search(
        self, solve: Callable[[int | None, int], Model | None], under: int | None
    ) -> Model | None:
        for most in (most for most in _SMALL_TOTALS if under is None or most < under):
            try:
                if found := solve(most, 2):
                    return found
            except Unknown:
                break
        return solve(None if under is None else under - 1, len(_STEPS))

    def _model(self, question: Question, limit: Claim, attempts: int) -> Model | None:
        shown = [*(Claim(size.text, size.atoms) for size in self.sizes.values()), *question.shown]
        names = [Claim(f"(= shown{at} {x.text})", x.atoms) for at, x in enumerate(shown)]
        script = "".join(f"(declare-const shown{at} Int)" for at in range(len(shown)))
        claims = [*question.claims, *question.hints, limit, *names]
        model = self._check(script + self._script(claims, question.blocks, False), attempts)
        if model is None:
            return None
        values = [
            model.eval(self._z3.Int(f"shown{at}", self._context), True).as_long()
            for at in range(len(shown))
        ]
        involved = behind(all_of(question.claims).atoms)
        doubts = list(dict.fromkeys(atom.doubt for atom in involved if atom.doubt))
        return Model(dict(zip(self.sizes, values)), values[len(self.sizes) :], doubts)

    def _script(self, claims: Sequence[Claim], blocks: tuple[str, ...], summaries: bool) -> str:
        claims = [*self.given, *(() if summaries else self.costly), *claims]
        atoms = behind((atom for claim in claims for atom in claim.atoms), summaries)
        declared, stated_ = [], [claim.text for claim in claims]
        for atom in atoms:
            for block in blocks if atom.is_local else blocks[:1]:
                declared.append(f"(declare-const {atom.name.replace(LOCAL, block)} {atom.sort})")
                stated_ += [fact.text.replace(LOCAL, block) for fact in atom.facts(summaries)]
        return "".join(declared) + "".join(f"(assert {x})" for x in stated_ if x != "true")

    def _check(self, script: str, attempts: int) -> Any:
        """A model, or `None` if there is none."""
        linear = linearised(script)
        if linear and self._ask(linear, _LINEAR_STEPS, 0)[0] == self._z3.unsat:
            return None
        for seed, steps in enumerate(_STEPS[:attempts] if linear else [_STEPS[-1]]):
            verdict, solver = self._ask(script, steps, seed)
            if verdict != self._z3.unknown:
                return solver.model() if verdict == self._z3.sat else None
        raise Unknown

    def _ask(self, script: str, steps: int, seed: int) -> tuple[Any, Any]:
        if (left := self._deadline - time.thread_time()) <= 0:
            raise Unknown
        solver = (self._z3.Solver if seed % 2 else self._z3.SimpleSolver)(ctx=self._context)
        waiting = int(left * _BUSIEST * 1000) + 1  # Z3's clock is the wall's
        solver.set("timeout", waiting, "rlimit", steps, "random_seed", seed)
        solver.from_string(script)
        return solver.check(), solver
