"""What Triton asks of a device driver, answered from the chip's record."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from triton.backends.compiler import GPUTarget

from ...errors import TileError
from ...runtime.session import default_target
from ...target.chips import Chip, chip_named
from ..host.bench import do_bench


def current_chip() -> Chip:
    return chip_named(default_target())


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

    def get_benchmarker(self) -> Callable[..., Any]:
        return do_bench

    def get_active_torch_device(self) -> Any:
        return sys.modules["torch"].device("npu", 0)

    def get_device_interface(self) -> Any:
        return sys.modules["torch"].npu
