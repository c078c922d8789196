"""Runs `@triton.jit` kernels: Triton-Ascend's own front end makes Linalg, and we do the rest."""

from __future__ import annotations


def install() -> None:
    """Called once `triton` has been imported."""
    import triton.testing

    from ..host.bench import do_bench

    triton.testing.do_bench = do_bench
