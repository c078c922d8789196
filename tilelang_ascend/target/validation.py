"""How far the time model is from published device timings, for each class of kernel.

`benchmarks/validate_time.py` measures these, and a test holds them to it.
"""

from __future__ import annotations

from typing import NamedTuple


class Accuracy(NamedTuple):
    """Relative errors over so many `rows`. If `fitted`, the model was shaped on those very rows."""

    rows: int
    median: float
    worst: float
    fitted: bool = False


STREAMING, PRODUCTS, MIXED = "Vector kernels", "Cube kernels", "mixed Cube and Vector kernels"
STEPS, LAUNCHES = "kernels that wait on small steps", "kernels that are mostly launch cost"
THREADS = "kernels that run on threads"

# The other classes have no published timing.
MEASURED = {
    STREAMING: Accuracy(18, 0.04, 0.22),
    PRODUCTS: Accuracy(15, 0.03, 0.38),
    MIXED: Accuracy(12, 0.11, 0.21),
    STEPS: Accuracy(7, 0.07, 0.13, fitted=True),
}
