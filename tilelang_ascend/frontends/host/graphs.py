"""`torch.npu.NPUGraph`: operators and launches, recorded once and replayed on the same memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from ...ir.numerics import Array
from ...runtime.session import overriding, session


class NPUGraph:
    """A device runs nothing while it captures. Here each step runs, since Torch needs the shapes of
    its results, and what it wrote is put back at the end."""

    def __init__(self) -> None:
        self._steps: list[Callable[[], object]] | None = None
        self._capturing = ExitStack()

    def capture_begin(self, *_: Any, **__: Any) -> None:
        if is_capturing():
            raise RuntimeError("a graph is already being captured")
        self._steps = []
        self._capturing.enter_context(overriding(capture=self._add))

    def _add(self, step: Callable[[], object], written: Sequence[Array]) -> None:
        assert self._steps is not None
        for array in written:
            self._capturing.callback(array.__setitem__, ..., array.copy())
        # The data is not yet what a replay will find, so this is no launch to check or report.
        with overriding(capture=None, listeners=(), checks=False):
            step()
        self._steps.append(step)

    def capture_end(self) -> None:
        self._capturing.close()

    def replay(self) -> None:
        if self._steps is None:
            raise RuntimeError("this graph has captured nothing to replay")
        for step in self._steps:
            step()

    def reset(self) -> None:
        self._steps = None

    def pool(self) -> tuple[int, int]:
        return graph_pool_handle()


def graph_pool_handle() -> tuple[int, int]:
    """A graph keeps its own tensors alive, so one pool serves all."""
    return 0, 0


def is_capturing() -> bool:
    return session().capture is not None


@contextmanager
def graph(npu_graph: NPUGraph, *_: Any, **__: Any) -> Iterator[None]:
    npu_graph.capture_begin()
    try:
        yield
    finally:
        npu_graph.capture_end()
