"""The one cache of programs, behind kernels, Triton, TileLang, Torch and MLIR files."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import LRUCache

from .._cpython import heavy
from ..diagnostics import collecting
from ..driver.compile import compile_source
from ..driver.compiled import Source
from ..errors import in_stage
from ..options import Options, compile_switches
from ..target.chips import Chip
from .blame import error_context
from .program import Program, estimated_seconds
from .session import session

_T = TypeVar("_T")
MOST_ENTRIES = 1024
_ENTRIES: LRUCache[tuple[int, Hashable], Any] = LRUCache(MOST_ENTRIES)
_LOCK = threading.Lock()
_OWNERS = itertools.count()
_GONE: list[int] = []  # a finalizer may run at any time, so it only leaves a note


def build_program(translate: Callable[[], Source], chip: Chip, options: Options) -> Program:
    """Translate and compile, past the cache."""
    return _build(translate, chip, options)[0]


@heavy
def _build(
    translate: Callable[[], Source], chip: Chip, options: Options
) -> tuple[Program, Callable[[], bool] | None]:
    with collecting():
        with in_stage("the front end"):
            source = translate()
        with error_context("the compiler", source.from_file, source.module.loc):
            switches = compile_switches(options)
            compiled = compile_source(source, chip, switches, estimated_seconds)
    return announced(Program(compiled, options)), source.is_current


def announced(program: Program) -> Program:
    if hook := session().on_compile:
        hook(program)
    return program


class Specializer:
    """One kernel's share of the cache, which is freed with it. `latest` is its last program."""

    def __init__(self) -> None:
        self._owner = next(_OWNERS)
        self.latest: Program | None = None
        weakref.finalize(self, _GONE.append, self._owner)

    def __reduce__(self) -> tuple[Any, ...]:
        return Specializer, ()  # a copy, perhaps in another process, starts empty

    def program(
        self, key: Hashable, chip: Chip, options: Options, translate: Callable[[], Source]
    ) -> Program:
        """`key` holds all that `translate` depends on, but for what its `is_current` guards."""
        key = key, chip.name, compile_switches(options)
        program, _ = self.cached(
            key,
            lambda: _build(translate, chip, options),
            lambda entry: entry[1] is None or entry[1](),
        )
        self.latest = program._under(options)
        return self.latest

    def cached(
        self, key: Hashable, make: Callable[[], _T], holds: Callable[[_T], bool] = lambda _: True
    ) -> _T:
        with _LOCK:
            entry: _T | None = _ENTRIES.get((self._owner, key))
        if entry is None or not holds(entry):
            entry = make()
            with _LOCK:
                gone = {_GONE.pop() for _ in range(len(_GONE))}
                for stale in [stale for stale in _ENTRIES if stale[0] in gone]:
                    del _ENTRIES[stale]
                _ENTRIES[self._owner, key] = entry
        return entry
