"""`triton.autotune`, by our estimates. Only the configuration that wins is launched."""

from __future__ import annotations

import functools
import math
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner

from ...errors import CapacityError, CheckError
from ...runtime.session import overriding
from ..host.bench import do_bench
from .options import INERT
from .vendor_check import VendorRefusal


def _distinct(configs: list[Any]) -> list[Any]:
    """The first of each group that differs only in what means nothing on an NPU."""
    firsts: dict[str, Any] = {}
    for config in configs:
        settings = {name: x for name, x in config.all_kwargs().items() if name not in INERT}
        firsts.setdefault(repr(settings), config)
    return list(firsts.values())


def install() -> None:
    time_config, prune = Autotuner._bench, Autotuner.prune_configs

    def prune_configs(tuner: Any, *args: Any) -> list[Any]:
        configs = _distinct(prune(tuner, *args))
        tuner.has_one_choice = len(configs) == 1
        return configs

    def estimate_config(tuner: Any, *args: Any, **keywords: Any) -> list[float]:
        """Whatever benchmarker the author chose would time the emulator.

        A configuration that does not fit, or has a fault, comes last. If all do, the launch of the
        first says why.
        """
        if vars(tuner).pop("has_one_choice", False):
            return [0.0] * 3
        tuner.do_bench = do_bench
        try:
            with overriding(estimate_only=True, listeners=(), size_advice=False):
                times: list[float] = time_config(tuner, *args, **keywords)
        except (CapacityError, CheckError, VendorRefusal):
            return [math.inf] * 3
        return [0.0 if math.isnan(time) else time for time in times]  # NaN is an empty grid

    Autotuner._bench, Autotuner.prune_configs = estimate_config, prune_configs
    decorate = triton.autotune

    @functools.wraps(decorate)
    def autotune(configs: Any, key: Any, *args: Any, **keywords: Any) -> Any:
        """Later releases took `hints` out of the positional arguments, and `key` may name axes."""
        keywords.pop("auto_prof_dir", None)  # there is no profile to write
        names = list(key.values()) if isinstance(key, dict) and configs else key
        return decorate(configs, names, keywords.pop("hints", None), *args, **keywords)

    triton.autotune = triton.runtime.autotune = autotune
