"""Builds a program by each route, runs it on a device, and compares it with the emulator."""

from __future__ import annotations

import importlib.metadata
import platform
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..errors import CompileError, InternalError, TileError
from ..runtime.program import Program
from ..target import cann
from ..target.chips import chip_named
from . import acl
from .building import Folder, Shipment, missing_tool, ship
from .rehearsal import Example, differences, run_quietly
from .trial import Trial, run_apart


class SelfTest:
    """An outcome is "same", "different" or "failed" on the device; or else "refused" by the route,
    or "not run" for want of a tool."""

    def __init__(self, target: str | None, device: int, simulated: bool, timeout: float) -> None:
        if target is None and not simulated:
            target = acl.runtime().chip_name()
            if not target:
                raise TileError("CANN finds no device. Use --simulator, or name a --target.")
        self.chip = chip_named(target or "a2")
        self._simulator = cann.simulator(self.chip) if simulated else None
        if not simulated:
            acl.runtime()  # without it, say so before any script has run
        self._device, self._timeout = device, timeout

    @property
    def setting(self) -> dict[str, Any]:
        """What a bug report needs to know of this machine."""
        wheels = importlib.metadata.distributions(name="ascendnpu-ir")
        return {
            "python": platform.python_version(),
            "platform": platform.platform(),
            "cann": str(home.resolve()) if (home := cann.home()) else None,
            "ascendnpu_ir": next((wheel.version for wheel in wheels), None),
            "target": self.chip.name,
            "ran_on": "simulator" if self._simulator else "device",
        }

    def results(
        self, program: Program, arguments: Sequence[Any], routes: Sequence[str]
    ) -> Iterator[dict[str, Any]]:
        chip = program._compiled.chip
        if chip.vendor_dialect != self.chip.vendor_dialect:
            return  # the script named another family of chips
        example = run_quietly(program, arguments)
        for route in routes:
            yield {"kernel": program._name, "route": route, **self._result(program, route, example)}

    def _result(self, program: Program, route: str, example: Example) -> dict[str, Any]:
        try:
            shipment = ship(program, route, example)
        except TileError as error:
            outcome = "refused" if isinstance(error, CompileError) else "not run"
            outcome = "failed" if isinstance(error, InternalError) else outcome
            return {"outcome": outcome, "detail": str(error)}
        if missing := missing_tool(shipment.export):
            return {"outcome": "not run", "detail": missing}
        try:
            return self._run(program, shipment, example)
        except TileError as error:
            return {"outcome": "failed", "detail": str(error), "text": shipment.export.text}

    def _run(self, program: Program, shipment: Shipment, example: Example) -> dict[str, Any]:
        assert shipment.rehearsed
        with tempfile.TemporaryDirectory() as name:
            folder = Folder(Path(name))
            written = [*folder.write_sources(shipment.export)]
            written += folder.write_binaries(simulated=bool(self._simulator))
            first = next(path for path in written if path.suffix == ".json")
            trial = Trial(
                first, example.before, dict(program._presets), self._device, self._simulator
            )
            result = run_apart(trial, self._timeout)
        found = {
            "chip": result.chip,
            "seconds": result.seconds,
            "estimate": shipment.rehearsed.report.seconds,
        }
        if wrong := differences(program, example, result.arguments):
            return {
                "outcome": "different",
                **found,
                "detail": "; ".join(wrong),
                "text": shipment.export.text,
            }
        return {"outcome": "same", **found}
