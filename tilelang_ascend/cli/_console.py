"""The standard streams, and the files that a command may write."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO

from ..errors import TileError


class _Stream:
    """Once its reader has gone, as `head` does, it drops its text. The work goes on, so that the
    files are still written and the exit status is still the script's."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        if isinstance(stream, io.TextIOWrapper) and stream.errors == "strict":
            stream.reconfigure(errors="backslashreplace")  # for a console that is not UTF-8

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _attempt(self, action: Callable[..., Any], *args: Any) -> None:
        try:
            action(*args)
        except BrokenPipeError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)


@contextmanager
def tolerant_streams() -> Iterator[None]:
    streams: list[Any] = [stream and _Stream(stream) for stream in (sys.stdout, sys.stderr)]
    try:
        with redirect_stdout(streams[0]), redirect_stderr(streams[1]):
            yield
    finally:
        for stream in filter(None, streams):
            with suppress(ValueError):  # the script closed it
                stream.flush()


def is_standard_output(path: Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(1)) and not is_same_file(path, os.devnull)
    except OSError:
        return False


def write_to_standard_output(text: str) -> None:
    """As a file: in UTF-8, and after what is there, where opening it again would truncate it."""
    with suppress(BrokenPipeError), open(1, "wb", closefd=False) as file:
        file.write(text.encode(errors="replace"))


def is_same_file(a: str | Path, b: str | Path) -> bool:
    """Through any link, and in any letter case where the file system ignores that."""
    try:
        return os.path.samefile(a, b)
    except (OSError, ValueError):
        return False


def protect(inputs: Iterable[str | Path], path: Path, writer: str) -> None:
    for given in inputs:
        if is_same_file(given, path) and path.is_file():
            raise TileError(f"{writer} would overwrite {given}, which is an input of this command")


def is_mlir(name: str) -> bool:
    return name.lower().endswith(".mlir")
