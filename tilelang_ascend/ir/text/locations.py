"""Reads `loc(...)`, so that errors point at the source that an MLIR file was made from."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...errors import Location
from ..attributes import Opaque
from .scanner import ALIAS, INTEGER, Scanner

_LARGEST_SOURCE = 16 * 2**20  # bytes; a line of anything larger is not quoted


@dataclass(frozen=True)
class Origin(Location):
    """A line of the original source. `written` is the MLIR that came of it."""

    written: Location | None = None

    def quote(self, callers: int = 5) -> str:
        text = super().quote(callers)
        return f"{text}\n  as MLIR at{self.written.quote()[1:]}" if self.written else text


class LocationReader:
    """Aliases of locations stand at the end of a file, so this reads them once all is parsed."""

    def __init__(self, scanner: Scanner, renamed: Mapping[str, str]) -> None:
        self._scanner, self._renamed = scanner, renamed
        self._aliases: dict[str, Origin | None] = {}
        self._is_readable = functools.cache(_is_readable)

    def at(self, position: int, written: Location) -> Location:
        """What the `loc(...)` whose parenthesis is at `position` says, or else `written`."""
        self._scanner.position = position
        found = self._enclosed()
        if found is None or found.file == written.file:
            return written
        return replace(found, written=None if found.file in self._renamed.values() else written)

    def _enclosed(self) -> Origin | None:
        self._scanner.expect("(")
        found = self._location()
        self._scanner.expect(")")
        return found

    def _location(self) -> Origin | None:
        s = self._scanner
        with s.nested():
            if name := s.match(ALIAS):
                return self._alias(name)
            if s.accept("callsite"):
                s.expect("(")
                callee = self._location()
                s.expect("at")
                caller = self._location()
                s.expect(")")
                return _called_from(callee, caller) if callee else caller
            if s.accept("fused"):
                if s.peek("<"):
                    s.balanced()
                return next(filter(None, s.enclosed("[]", self._location)), None)
            if s.accept("unknown"):
                return None
            file = s.string()
            if not s.accept(":"):
                return self._enclosed() if s.peek("(") else None
            line, column = s.integer(), s.integer() if s.accept(":") else 1
            if s.accept("to"):
                s.match(INTEGER)  # the line on which the range ends, if that is another
                s.expect(":")
                s.integer()
            file = self._renamed.get(file, file)
            return Origin(
                file, line, column - 1, text="" if self._is_readable(file) else " ", statement=line
            )

    def _alias(self, name: str) -> Origin | None:
        s = self._scanner
        if name not in self._aliases:
            self._aliases[name] = None  # also what a location that contains itself comes to
            definition = s.aliases.get(name)
            if isinstance(definition, Opaque) and definition.text.startswith("loc"):
                resume, s.position = s.position, s.alias_positions[name]
                s.expect("loc")
                self._aliases[name], s.position = self._enclosed(), resume
        return self._aliases[name]


def _called_from(callee: Origin, caller: Origin | None) -> Origin:
    """`caller` goes at the far end of the calls that `callee` already has."""
    inner = callee.caller
    return replace(
        callee, caller=_called_from(inner, caller) if isinstance(inner, Origin) else caller
    )


def _is_readable(file: str) -> bool:
    return os.path.isfile(file) and os.path.getsize(file) <= _LARGEST_SOURCE
