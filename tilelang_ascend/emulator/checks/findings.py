"""Where the checks put what they find."""

from __future__ import annotations

from typing import Any

from ...errors import CheckError, DeviceWarning, locations_of, message_of


class Findings:
    """Raises the first finding; or, in mode "warn", keeps one of each kind and place."""

    def __init__(self, mode: bool | str) -> None:
        self.enabled = bool(mode)
        self.lenient = mode == "warn"
        self._distinct: dict[Any, CheckError] = {}
        self._warnings: dict[Any, DeviceWarning] = {}

    def add(self, error: CheckError) -> None:
        if not self.lenient:
            raise error
        self._distinct.setdefault(_identity(error), error)

    def warn(self, warning: DeviceWarning) -> None:
        self._warnings.setdefault(_identity(warning), warning)

    @property
    def warnings(self) -> list[DeviceWarning]:
        return list(self._warnings.values())

    @property
    def kept(self) -> list[CheckError]:
        return list(self._distinct.values())


def _identity(found: CheckError | DeviceWarning) -> Any:
    """A message opens with the rule that was broken, and gives its numbers after a colon."""
    places = frozenset((place.file, place.line) for place in locations_of(found))
    return type(found), message_of(found).partition(":")[0], places
