"""What a search found."""

from __future__ import annotations

import html
from dataclasses import dataclass, field
from typing import Any

_MOST_ROWS = 20


def spelled(consts: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in consts.items())


@dataclass(frozen=True)
class Trial:
    """`seconds` is estimated, and `None` if there is an `error`. `bottleneck` names a unit."""

    consts: dict[str, Any]
    seconds: float | None = None
    bottleneck: str = ""
    error: str = ""
    _cause: type | None = field(default=None, repr=False, compare=False)
    _room: int = field(default=0, repr=False, compare=False)  # how often its blocks fit the chip


@dataclass(frozen=True, repr=False)
class Tuning:
    """`trials` are ranked: the fastest first, and those with an error last."""

    best: dict[str, Any]
    trials: list[Trial]
    _title: str
    _verified: str

    def __str__(self) -> str:
        timed = [trial for trial in self.trials if trial.seconds is not None]
        failed = self.trials[len(timed) :]
        width = max(len(spelled(trial.consts)) for trial in self.trials) + 2
        lines = [f"{self._title}: {len(timed)} of {len(self.trials)} trials have an estimate"]
        lines.append(f"{'rank':>4}  {'constants':<{width}}{'time':>12}{'vs best':>9}  bottleneck")
        for rank, trial in enumerate(timed[:_MOST_ROWS], 1):
            seconds, best = trial.seconds or 0, timed[0].seconds or 0
            figures = f"{seconds * 1e6:>9,.1f} us{seconds / best if best else 1:>8.2f}x"
            lines.append(
                f"{rank:>4}  {spelled(trial.consts):<{width}}{figures}  {trial.bottleneck}"
            )
        for trial in failed[:_MOST_ROWS]:
            reason = trial.error.partition("\n")[0].removesuffix(" Live together:")
            lines.append(f"{'-':>4}  {spelled(trial.consts):<{width}}{reason}")
        if hidden := sum(max(len(group) - _MOST_ROWS, 0) for group in (timed, failed)):
            lines.append(f"and {hidden} more in `.trials`")
        return "\n".join([*lines, f"best: {spelled(self.best)} ({self._verified})"])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"
