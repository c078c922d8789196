"""The part of CANN's `tbe` package that libraries ask for the sizes of the chip."""

from __future__ import annotations

import functools
from types import ModuleType

from ...errors import TileError
from ...runtime.session import default_target
from ...target.chips import chip_named
from .imports import stand_in


def get_soc_spec(key: str) -> int | str:
    chip = chip_named(default_target())
    facts: dict[str, int | str] = {f"{name}_SIZE": size for name, size in chip.capacity.items()}
    facts |= {
        "L2_SIZE": chip.l2_megabytes * 2**20,
        "CORE_NUM": chip.vector_cores,
        "CUBE_CORE_CNT": chip.cube_cores,
        "VECTOR_CORE_CNT": chip.vector_cores,
        "FULL_SOC_VERSION": chip.name,
    }
    if key not in facts:
        raise TileError(f"get_soc_spec has no {key!r} here; it has {', '.join(facts)}")
    return facts[key]


def set_current_compile_soc_info(soc_version: str, *_: object, **__: object) -> str:
    if chip_named(soc_version) != chip_named(default_target()):
        raise TileError(f"the emulated chip is {default_target()}, not {soc_version}")
    return "success"


@functools.cache
def modules() -> dict[str, ModuleType]:
    platform = stand_in(
        "tbe.common.platform",
        get_soc_spec=get_soc_spec,
        set_current_compile_soc_info=set_current_compile_soc_info,
    )
    common = stand_in("tbe.common", platform=platform)
    return {m.__name__: m for m in (stand_in("tbe", common=common), common, platform)}
