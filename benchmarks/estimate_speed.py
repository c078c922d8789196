"""What an estimate costs on this machine, for large products. Compiling is not counted."""

from __future__ import annotations

import resource
import sys
import time

import tilelang_ascend as tile

CASES = [(8192, (128, 256, 256)), (8192, (16, 16, 16)), (8200, (32, 32, 32))]  # by rising memory


@tile.kernel
def matmul(A, B, C, TILES: tile.Const):
    for m, n in tile.grid(C.shape, TILES[:2]):
        acc = tile.zeros((m, n), tile.float32)
        for k in tile.steps(A.shape[1], TILES[2]):
            acc += A[m, k] @ B[k, n]
        C[m, n] = acc


def main() -> None:
    for size, tiles in CASES:
        program = matmul.compile(*[tile.Spec((size, size), tile.float16)] * 3, TILES=tiles)
        start = time.process_time()
        seconds = program.estimate().seconds
        spent = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        megabytes = peak >> (20 if sys.platform == "darwin" else 10)
        print(f"{size} in {tiles}: {seconds * 1e3:.2f} ms, found in {spent:.2f} s, {megabytes} MB")


if __name__ == "__main__":
    main()
