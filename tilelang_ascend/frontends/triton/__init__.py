"""Runs `@triton.jit` kernels: Triton-Ascend's own front end makes Linalg, and we do the rest."""

from __future__ import annotations

import importlib.util


def install() -> None:
    """Called once `triton` has been imported."""
    import triton

    from ..host import bench
    from . import driver

    if importlib.util.find_spec("triton.backends.ascend"):
        from .kernel import compile_kernel

        triton.compile = triton.compiler.compile = compile_kernel
    triton.runtime.driver.set_active(driver.Driver())
    triton.testing.do_bench = triton.testing.do_bench_cudagraph = bench.do_bench
    triton.testing.do_bench_npu = bench.do_bench_npu
