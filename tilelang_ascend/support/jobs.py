"""Runs independent jobs here or on any `concurrent.futures.Executor`, whose workers may die."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from ..errors import TileError

_R = TypeVar("_R")
_IN_FLIGHT = 512
_ATTEMPTS = 2


@dataclass(frozen=True)
class Lost:
    """Stands for the result of a job that failed on every attempt."""

    reason: str


def results(
    function: Callable[..., _R], jobs: Sequence[tuple[Any, ...]], executor: Executor | None
) -> Iterator[tuple[int, _R | Lost]]:
    """Each job's number and `function(*job)`, as they finish."""
    if executor is None:
        yield from ((number, function(*job)) for number, job in enumerate(jobs))
        return
    if not callable(getattr(executor, "submit", None)):
        raise TileError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
    if hasattr(executor, "get_executor"):  # a Dask client, whose own futures are of another kind
        executor = executor.get_executor(pure=False)
    waiting = deque((number, 1) for number in range(len(jobs)))
    running: dict[Future[_R], tuple[int, int]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < _IN_FLIGHT:
                number, attempt = waiting.popleft()
                running[_submit(executor, function, jobs[number])] = number, attempt
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                number, attempt = running.pop(future)
                error = "cancelled" if future.cancelled() else future.exception()
                if error is None:
                    yield number, future.result()
                elif attempt < _ATTEMPTS:
                    waiting.append((number, attempt + 1))
                else:
                    yield number, Lost(f"{type(error).__name__}: {error}")
    finally:
        for future in running:
            future.cancel()


def _submit(executor: Executor, function: Callable[..., _R], job: tuple[Any, ...]) -> Future[_R]:
    try:
        return executor.submit(function, *job)
    except BrokenExecutor as error:  # a process pool does not outlive any of its workers
        failed: Future[_R] = Future()
        failed.set_exception(error)
        return failed
