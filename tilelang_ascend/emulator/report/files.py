"""Writes what was drawn."""

from __future__ import annotations

import os
from pathlib import Path

from ...errors import TileError


def save(path: str | os.PathLike[str], text: str) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TileError(f"expected the path of a file to write, but got {path!r}")
    try:
        Path(path).write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise TileError(f"cannot write {path}: {error.strerror}") from None
