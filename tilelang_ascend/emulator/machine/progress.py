"""A line on the terminal that says how far a long launch is."""

from __future__ import annotations

import sys
import time

QUIET_SECONDS = 2.0
REDRAW_SECONDS = 0.2
_CLEAR_LINE = "\r\x1b[K"


class Progress:
    """Silent unless stderr is a terminal. As a context manager, it wipes its line at the end."""

    def __init__(self, name: str) -> None:
        self._name, self._shown = name, False
        self._start = time.monotonic()
        self._next = self._start + QUIET_SECONDS

    def update(self, share: float) -> None:
        now = time.monotonic()
        if now < self._next:
            return
        self._next = now + REDRAW_SECONDS
        if sys.stderr is not None and sys.stderr.isatty():
            self._shown = True
            line = f"emulating {self._name}: {share:.0%} after {now - self._start:.0f} s"
            print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
