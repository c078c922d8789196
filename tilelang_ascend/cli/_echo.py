"""Prints each launch's report once, whether or not the script prints it too."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

from ..emulator.report.report import Report
from ..runtime.session import listening


class _Output:
    """Standard output, less the script's own `print(report)` of a report that was just shown."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._shown: Counter[int] = Counter()  # by hash, as a script may launch without end
        self._at_line_start, self._dropped = True, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def show(self, report: Report) -> None:
        text = str(report)
        sys.stdout.write(f"{text}\n")  # wherever the script has pointed it
        self._shown[hash(text)] += 1

    def write(self, text: str) -> int:
        ends_dropped_line = self._dropped and text == "\n"
        self._dropped = self._at_line_start and self._shown[hash(text)] > 0
        if self._dropped:
            self._shown[hash(text)] -= 1
        elif text and not ends_dropped_line:
            self._stream.write(text)
            self._at_line_start = text.endswith("\n")
        return len(text)


@contextmanager
def echoing_reports() -> Iterator[None]:
    output = _Output(sys.stdout)
    with redirect_stdout(output), listening(output.show):
        yield
