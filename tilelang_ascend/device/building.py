"""From a program to its files: the route's text, the launch descriptions, and the binaries."""

from __future__ import annotations

import json
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..backends.export import Export, Unit
from ..backends.routes import ROUTES, export
from ..errors import CompileError, InternalError, TileError
from ..runtime.program import Program, estimated_seconds
from ..target import cann, toolchain
from .rehearsal import Example, rehearse

_BINARY_SUFFIXES = (".o", ".so")


@dataclass(frozen=True)
class Shipment:
    """`rehearsed` is the emulator's run of it. `passed_over` has the better routes' refusals."""

    export: Export
    rehearsed: Example | None
    passed_over: dict[str, CompileError] = field(default_factory=dict)


def ship(program: Program, route: str, example: Example | None) -> Shipment:
    exported = export(program._compiled, route, estimated_seconds)
    return Shipment(exported, example and rehearse(program, exported.shipped, route, example))


def ship_by_best_route(program: Program, example: Example | None) -> Shipment:
    """The route that keeps the most of what was checked, of those that take the program."""
    refusals: dict[str, CompileError] = {}
    for route in ROUTES:
        try:
            shipment = ship(program, route, example)
        except InternalError:
            raise
        except CompileError as error:
            refusals[route] = error
        else:
            return Shipment(shipment.export, shipment.rehearsed, refusals)
    reasons = "".join(f"\n{route}: {error}" for route, error in refusals.items())
    raise CompileError(f"no route takes {program._name}.{reasons}")


class Folder:
    """Gives each launch that is written into a folder a name of its own."""

    def __init__(self, path: Path, keep: Path | None = None) -> None:
        """`keep` is the input, which no output may replace."""
        self._path, self._keep, self._seen = path, keep, Counter[str]()
        self._pending: list[tuple[Path, Unit, Export]] = []

    def write_sources(self, exported: Export) -> Iterator[Path]:
        """The first JSON file leads to the others."""
        stems = [self._stem(unit.symbol) for unit in exported.units]
        for source in (stem.with_suffix(unit.suffix) for stem, unit in zip(stems, exported.units)):
            if self._keep and source.resolve() == self._keep.resolve():
                raise TileError(f"this would write over its input, {source}. Choose another -o.")
        for at, (stem, unit) in enumerate(zip(stems, exported.units)):
            for suffix in _BINARY_SUFFIXES:  # they would not match the files beside them
                _remove(stem.with_suffix(suffix))
            fields = unit.description | {"program": exported.shipped.name}
            fields |= {"next": f"{stems[at + 1].name}.json"} if stems[at + 1 :] else {}
            yield _write(
                stem.with_suffix(unit.suffix), unit.text.encode("utf-8", "surrogateescape")
            )
            yield _write(stem.with_suffix(".json"), f"{json.dumps(fields, indent=2)}\n".encode())
            self._pending.append((stem, unit, exported))

    def write_binaries(self, simulated: bool = False) -> Iterator[Path]:
        while self._pending:
            stem, unit, exported = self._pending.pop(0)
            chip = exported.shipped.chip
            if missing := missing_tool(exported):
                raise TileError(f"no device binary was built: {missing} {cann.ADVICE}")
            if unit.suffix == ".cpp":
                library = cann.compile_library(
                    unit.text, chip, unit.description["cores"], simulated
                )
                yield _write(stem.with_suffix(".so"), library)
            else:
                made = toolchain.compile_object(unit.text, chip, unit.flags)
                yield _write(stem.with_suffix(".o"), made)

    def _stem(self, symbol: str) -> Path:
        name = re.sub(r"\W", "_", symbol)
        self._seen[name] += 1
        return self._path / (name if self._seen[name] == 1 else f"{name}-{self._seen[name]}")


def missing_tool(exported: Export) -> str:
    if exported.route == "pto":
        return cann.missing_for_cpp()
    name = toolchain.back_end(exported.shipped.chip)
    last_stage = f"`{name}`, the last stage of Huawei's compiler, is not on PATH or in its wheel."
    return "" if shutil.which(name) else last_stage


def _remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise TileError(f"cannot write {path}: {error.strerror}") from None


def _write(path: Path, data: bytes) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise TileError(f"cannot write {path}: {error.strerror}") from None
    return path
