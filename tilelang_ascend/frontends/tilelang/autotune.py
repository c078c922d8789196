"""`tilelang.autotune`: every configuration is run once, and the best estimate wins."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

from ...errors import CompileError, TileError
from ...tracer.outside.keys import key_of
from .kernel import JITKernel


def _configurations(configs: Any, args: Any, keywords: dict[str, Any]) -> list[dict[str, Any]]:
    if callable(configs):
        configs = configs(
            *(args, tuple(keywords.items()))[: len(inspect.signature(configs).parameters)]
        )
    if isinstance(configs, dict):
        return [dict(zip(configs, values)) for values in itertools.product(*configs.values())]
    return list(configs)


def autotune(
    configs: Any,
    ref_prog: Any = None,
    supply_prog: Any = None,
    atol: float = 1e-2,
    rtol: float = 1e-2,
    skip_check: bool = False,
    **_: Any,
) -> Callable[..., Any]:
    def measure(kernel: JITKernel) -> None:
        declared = list(kernel.prim_func.parameters.values())
        inputs = supply_prog(declared) if supply_prog else kernel.example_inputs()
        if ref_prog and not skip_check:
            kernel.get_profiler().assert_allclose(ref_prog, inputs, atol, rtol)
            kernel.latency = kernel.report.seconds * 1e3
        else:
            kernel.latency = kernel.milliseconds(inputs)

    def decorate(build: Callable[..., JITKernel]) -> Callable[..., JITKernel]:
        winners: dict[Any, JITKernel] = {}

        @functools.wraps(build)
        def tuned(*args: Any, **keywords: Any) -> JITKernel:
            key, candidates = key_of((args, keywords)), _configurations(configs, args, keywords)
            given = inspect.signature(build).bind_partial(*args, **keywords).arguments
            if candidates and given.keys() & candidates[0].keys():
                return build(*args, **keywords)
            kernels, refusals = [], []
            for config in candidates if key not in winners else ():
                try:
                    kernel = build(*args, **keywords, **config)
                    kernel.config = config
                    measure(kernel)
                    kernels.append(kernel)
                except (CompileError, AssertionError) as error:
                    refusals.append(f"{config}: {error}")
            if kernels:
                winners[key] = min(kernels, key=lambda kernel: kernel.latency or 0)
            if key not in winners:
                raise TileError("\n".join(["no configuration works:", *refusals]))
            return winners[key]

        return tuned

    return decorate
