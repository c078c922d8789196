"""Where the checks put what they find."""

from __future__ import annotations

from typing import Any

from ...errors import CheckError, DeviceWarning, locations_of


class Findings:
    """Raises the first finding; or, in mode "warn", keeps one for each rule and place."""

    def __init__(self, mode: bool | str) -> None:
        self.enabled = bool(mode)
        self.lenient = mode == "warn"
        self._distinct: dict[Any, CheckError] = {}
        self._warnings: dict[Any, DeviceWarning] = {}

    def add(self, error: CheckError, rule: str = "") -> None:
        """`rule` tells apart the findings of one class that one line may have."""
        if not self.lenient:
            raise error
        self._distinct.setdefault(_identity(error, rule), error)

    def warn(self, warning: DeviceWarning, rule: str = "") -> None:
        self._warnings.setdefault(_identity(warning, rule), warning)

    def adopt(self, other: Findings) -> None:
        self._distinct |= other._distinct
        self._warnings |= other._warnings

    @property
    def warnings(self) -> list[DeviceWarning]:
        return list(self._warnings.values())

    @property
    def kept(self) -> list[CheckError]:
        return list(self._distinct.values())


def _identity(found: CheckError | DeviceWarning, rule: str) -> Any:
    return type(found), rule, frozenset((place.file, place.line) for place in locations_of(found))
