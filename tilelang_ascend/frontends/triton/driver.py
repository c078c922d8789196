"""What Triton asks of a device driver, answered from the chip's record."""

from __future__ import annotations

import importlib.util
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

from triton.backends.compiler import GPUTarget

from ...errors import CapacityError, TileError
from ...runtime.session import default_target, overriding, record
from ...target.chips import Chip, chip_named


def current_chip() -> Chip:
    return chip_named(default_target())


def rank_by_estimate(
    call: Callable[[], object], quantiles: Sequence[float] = (0.5,)
) -> list[float]:
    """The autotuner's benchmark. A configuration that does not fit the chip comes last."""
    try:
        with overriding(estimate_only=True, listeners=()), record() as reports:
            call()
    except CapacityError:
        return [math.inf] * len(quantiles)
    return [1e3 * sum(report.seconds for report in reports)] * len(quantiles)


class Utilities:
    def get_device_properties(self, device: object = None) -> dict[str, int]:
        chip = current_chip()
        cores = {"num_aicore": chip.cube_cores, "num_vectorcore": chip.vector_cores}
        return {"max_shared_mem": 1, **cores}

    def get_arch(self) -> str:
        return current_chip().name

    def get_aicore_num(self) -> int:
        return current_chip().cube_cores

    def get_aivector_core_num(self) -> int:
        return current_chip().vector_cores


class Driver:
    utils = Utilities()

    def get_current_target(self) -> Any:
        if not importlib.util.find_spec("triton.backends.ascend"):
            raise TileError(
                "the installed Triton has no Ascend front end. Uninstall it, then install "
                "our extra `triton`."
            )
        return GPUTarget("npu", current_chip().name, 0)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: object) -> None:
        """Every index names the one emulated chip."""

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return rank_by_estimate

    def get_device_interface(self) -> Any:
        return sys.modules["torch"].npu
