"""Runs `@triton.jit` kernels: Triton's own code generator makes TTIR, and we do the rest."""

from __future__ import annotations

import dataclasses
import importlib.util
import sys


def install() -> None:
    """Called once `triton` has been imported."""
    import triton

    from ..host import bench
    from . import driver

    if importlib.util.find_spec("triton.backends.ascend"):
        from . import api, autotune
        from .kernel import compile_kernel
        from .options import Backend

        api.install()
        autotune.install()
        registry = triton.backends.backends
        registry["ascend"] = dataclasses.replace(registry["ascend"], compiler=Backend)
        # 3.2.0 prints a complaint about every launch option, which later releases dropped.
        sys.modules["triton.runtime.jit"].__dict__["print"] = lambda *_: None
        triton.compile = triton.compiler.compile = compile_kernel
    triton.runtime.driver.set_active(driver.Driver())
    triton.testing.do_bench = triton.testing.do_bench_cudagraph = bench.do_bench
    triton.testing.do_bench_npu = bench.do_bench_npu
