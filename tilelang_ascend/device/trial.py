"""Runs one built program through CANN's runtime alone, in a process of its own.

A kernel that faults or hangs then ends that process, and not the self-test.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import TileError
from ..runtime.arguments import bytes_of, from_layout, in_layout
from . import acl
from .launcher import Launcher

_TIMED_RUNS = 10


@dataclass(frozen=True)
class Trial:
    description: Path
    arguments: list[Any]
    sizes: dict[str, int]  # those that no argument shows
    device: int
    simulator: Path | None


@dataclass(frozen=True)
class Result:
    arguments: list[Any]
    seconds: float
    chip: str


def run_apart(trial: Trial, seconds: float) -> Result:
    path = trial.description.with_suffix(".trial")
    path.write_bytes(pickle.dumps(trial))
    environment = dict(os.environ)
    if trial.simulator:  # it needs the libraries beside it
        folders = [str(trial.simulator.parent), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(folders)
    try:
        done = subprocess.run(
            [sys.executable, "-m", __name__, path],
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise TileError(f"it did not end within {seconds:g} s") from None
    if done.returncode:
        raise TileError(f"it ended with status {done.returncode}: {done.stderr[-2000:].strip()}")
    return Result(*pickle.loads(path.read_bytes()))


def _run(trial: Trial) -> tuple[list[Any], float, str]:
    if trial.simulator:
        acl.open_library(trial.simulator, shared=True)  # its symbols then hide the real runtime's
    launcher, runtime = Launcher(trial.description), acl.runtime()
    call, stream = launcher.match(trial.arguments, trial.sizes), runtime.start(trial.device)
    staged = {at: in_layout(call.given[at], layout) for at, layout in call.layouts.items()}
    memory = {at: bytes_of(array, call.layouts[at]) for at, array in staged.items()}
    addresses = {at: runtime.upload(data.tobytes()) for at, data in memory.items()}
    pool = _Pool(runtime)

    def timed(runs: int) -> float:
        first = runtime.mark(stream)
        for _ in range(runs):
            launcher.launch(call, addresses, pool.again(), trial.device, stream)
        last = runtime.mark(stream)
        runtime.wait(stream)
        return runtime.seconds_between(first, last) / runs

    seconds = timed(1)
    for at, data in memory.items():
        data[...] = np.frombuffer(runtime.download(addresses[at], len(data)), np.uint8)
    found = call.given | {at: from_layout(array, call.layouts[at]) for at, array in staged.items()}
    seconds = seconds if trial.simulator else timed(_TIMED_RUNS)
    return list(found.values()), seconds, runtime.chip_name()


class _Pool:
    """Gives each run the memory of the first, so that no allocation is timed."""

    def __init__(self, runtime: acl.Runtime) -> None:
        self._runtime, self._used = runtime, 0
        self._addresses: list[int] = []

    def again(self) -> _Pool:
        self._used = 0
        return self

    def allocate(self, size: int) -> int:
        return self._next(lambda: self._runtime.allocate(size))

    def upload(self, data: bytes) -> int:
        return self._next(lambda: self._runtime.upload(data))

    def _next(self, make: Callable[[], int]) -> int:
        if self._used == len(self._addresses):
            self._addresses.append(make())
        self._used += 1
        return self._addresses[self._used - 1]


if __name__ == "__main__":
    file = Path(sys.argv[1])
    try:
        file.write_bytes(pickle.dumps(_run(pickle.loads(file.read_bytes()))))
    except TileError as error:
        sys.exit(str(error))
