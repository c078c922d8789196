"""One flash-attention kernel on A2 and on the 950: traffic on each path, and estimated time.

On A2 the Cube and Vector cores meet in GM. On the 950 they pass tiles directly.
"""

import itertools

import numpy as np
from flash_attention import attention, reference

TARGETS = ("a2", "950")
MEMORIES = ("GM", "L1", "L0A", "L0B", "L0C", "UB", "REG")


def main():
    q, k, v = np.random.default_rng(0).standard_normal((3, 8, 1024, 128)).astype(np.float16)
    expected, reports = reference(q, k, v), []
    for target in TARGETS:
        out = np.empty_like(q)
        reports.append(attention(q, k, v, out, target=target))
        np.testing.assert_allclose(out, expected, 2e-3, 2e-3)

    print(f"{'':18}" + "".join(f"{target:>12}" for target in TARGETS))
    for path in itertools.product(MEMORIES, MEMORIES):
        moved = [report.bytes(*path) for report in reports]
        if any(moved):
            print(f"{' to '.join(path):18}" + "".join(f"{n / 2**20:8.1f} MiB" for n in moved))
    print(f"{'estimated time':18}" + "".join(f"{r.seconds * 1e6:9.1f} us" for r in reports))


if __name__ == "__main__":
    main()
