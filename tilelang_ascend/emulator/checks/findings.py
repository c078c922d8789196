"""Where the checks put what they find."""

from __future__ import annotations

from typing import Any

from ...errors import CheckError


class Findings:
    """Raises the first finding; or, in mode "warn", keeps one of each kind and place."""

    def __init__(self, mode: bool | str) -> None:
        self.enabled = bool(mode)
        self.lenient = mode == "warn"
        self._distinct: dict[Any, CheckError] = {}

    def add(self, error: CheckError) -> None:
        if not self.lenient:
            raise error
        places = frozenset((place.file, place.line) for place in error._locations)
        self._distinct.setdefault((type(error), error._message.partition(":")[0], places), error)

    @property
    def kept(self) -> list[CheckError]:
        return list(self._distinct.values())
