"""The hand schedules of FALite, Huawei's attention sample for the 950, from their description.

Each KV tile takes four steps: the Cube's scores (C1), the Vector cores' softmax (V1), the Cube's
product with V (C2), and the Vector cores' running sum (V2). The versions differ in the routes
between those, in their order, and in how many slots each buffer has. Buffers, order and cross-core
flags are written out here. The flags inside a core follow from them, and are left to the compiler.
A copy by hand cannot transpose, so each tile of K is given transposed.
"""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from types import SimpleNamespace

import tilelang_ascend as tile

TILE, HALF, F32 = 128, 64, tile.float32
SCORES, WEIGHTS, PRODUCT, DONE = 0, 1, 2, 3  # cross-core flags
FREE = {SCORES: 4, PRODUCT: 5}  # the last version hands these slots back
ROLLING = 4  # tiles in flight in the last version


def slots(count, rows, dtype, memory, columns=TILE):
    return [tile.alloc((rows, columns), dtype, memory) for _ in range(count)]


def turn(buffers, at):
    return buffers[at % len(buffers)]


def multiply(b, at, halves, through_gm, flag):
    total = turn(b.l0c, at)
    total[...] = turn(b.l0a, at) @ turn(b.l0b, at)
    if b.rolls:
        tile.wait_cross_flag(FREE[flag], "FIX")
    tile.copy(total, halves if through_gm is None else through_gm)
    tile.set_cross_flag("FIX", flag)


def receive(flag, half, through_gm, core):
    tile.wait_cross_flag(flag, "V" if through_gm is None else "MTE2")
    if through_gm is not None:
        tile.copy(through_gm[core * HALF : core * HALF + HALF], half)


def c1(b, K, V, j, at, l0):
    with tile.cube():
        tile.copy(K[0, j * TILE : j * TILE + TILE], turn(b.k, at))
        if b.prefetch:
            tile.copy(V[0, j * TILE : j * TILE + TILE], turn(b.v, at))
        tile.copy(b.q, turn(b.l0a, l0))
        tile.copy(turn(b.k, at), turn(b.l0b, l0))
        multiply(b, l0, turn(b.s, at), b.s_gm, SCORES)


def v1(b, at):
    for core in tile.vector_cores():
        s, p, rows = turn(b.s, at), turn(b.p_ub, at), slice(core * HALF, core * HALF + HALF)
        receive(SCORES, s, b.s_gm, core)
        b.new[...] = tile.maximum(b.peak, tile.max(s * TILE**-0.5, axis=1, keepdims=True))
        turn(b.decay, at)[...] = tile.exp(b.peak - b.new)
        b.peak[...] = b.new
        if b.rolls:
            p[...], b.new[...] = summed(tile.exp(s * TILE**-0.5 - b.peak), p.dtype)
            tile.set_cross_flag("V", FREE[SCORES])
        else:
            s[...], b.new[...] = summed(tile.exp(s * TILE**-0.5 - b.peak), F32)
            p[...] = s.astype(p.dtype)
        b.total[...] = b.total * turn(b.decay, at) + b.new
        tile.copy(p, turn(b.p, at)[rows] if b.p_gm is None else b.p_gm[rows])
        tile.set_cross_flag("MTE3", WEIGHTS)


def summed(weights, dtype):
    return weights.astype(dtype), tile.sum(weights, axis=1, keepdims=True)


def c2(b, V, j, at, l0):
    with tile.cube():
        tile.wait_cross_flag(WEIGHTS, "MTE1" if b.p_gm is None else "MTE2")
        if b.p_gm is not None:
            tile.copy(b.p_gm, turn(b.p, at))
        tile.copy(turn(b.p, at), turn(b.l0a, l0))
        if not b.prefetch:  # V is only asked for once P has come
            tile.set_flag("MTE1", "MTE2", 7)
            tile.wait_flag("MTE1", "MTE2", 7)
            tile.copy(V[0, j * TILE : j * TILE + TILE], turn(b.v, at))
        tile.copy(turn(b.v, at), turn(b.l0b, l0))
        multiply(b, l0, turn(b.o, at), b.o_gm, PRODUCT)


def v2(b, at, signal):
    for core in tile.vector_cores():
        receive(PRODUCT, turn(b.o, at), b.o_gm, core)
        b.acc[...] = b.acc * turn(b.decay, at) + turn(b.o, at)
        if signal is not None:
            tile.set_cross_flag("V", signal)


def drain_cube(wanted):
    if wanted:
        with tile.cube():
            tile.barrier()


@tile.kernel
def schedule(Q, K, V, Out, CORES: tile.Const, VERSION: tile.Const):
    depth = ROLLING if VERSION == 8 else 2 if VERSION >= 3 else 1
    pair, l0, tiles = min(depth, 2), 2 if VERSION >= 4 else 1, K.shape[1] // TILE
    for first in tile.grid(CORES):
        b = SimpleNamespace(
            prefetch=VERSION >= 5,
            rolls=VERSION == 8,
            q=tile.alloc((TILE, TILE), Q.dtype, tile.L1),
            k=slots(pair, TILE, Q.dtype, tile.L1),
            v=slots(depth, TILE, Q.dtype, tile.L1),
            p=slots(depth, TILE, Q.dtype, tile.L1),
            l0a=slots(l0, TILE, Q.dtype, tile.L0A),
            l0b=slots(l0, TILE, Q.dtype, tile.L0B),
            l0c=slots(ROLLING if VERSION == 8 else l0, TILE, F32, tile.L0C),
            s=slots(pair, HALF, F32, tile.UB),
            o=slots(pair, HALF, F32, tile.UB),
            p_ub=slots(pair, HALF, Q.dtype, tile.UB),
            decay=slots(depth, HALF, F32, tile.UB, 1),
            acc=tile.alloc((HALF, TILE), F32),
            peak=tile.alloc((HALF, 1), F32),
            new=tile.alloc((HALF, 1), F32),
            total=tile.alloc((HALF, 1), F32),
            s_gm=tile.alloc((TILE, TILE), F32, tile.GM) if VERSION == 0 else None,
            o_gm=tile.alloc((TILE, TILE), F32, tile.GM) if VERSION == 0 else None,
            p_gm=tile.alloc((TILE, TILE), Q.dtype, tile.GM) if VERSION <= 1 else None,
        )
        for task in range(first, tiles, CORES):
            tile.copy(Q[0, task * TILE : task * TILE + TILE], b.q)
            for _ in tile.vector_cores():
                b.acc[...], b.total[...], b.peak[...] = 0, 0, -1e30
            if VERSION == 8:
                roll(b, K, V, tiles)
            else:
                in_groups(b, K, V, tiles, pair, drains=VERSION == 3)
            for core in tile.vector_cores():
                row = task * TILE + core * HALF
                b.p_ub[0][...] = (b.acc / b.total).astype(Out.dtype)
                tile.copy(b.p_ub[0], Out[0, row : row + HALF])


def in_groups(b, K, V, tiles, size, drains):
    """Each step is done for a group of tiles. A lone tile is finished before the next starts."""
    group = list(range(size))
    for j in range(0, tiles, size):
        for at in group:
            c1(b, K, V, j + at, at, at)
            drain_cube(drains)
        for at in group:
            v1(b, at)
        for at in group:
            c2(b, V, j + at, at, at)
            drain_cube(drains)
        for at in group:
            v2(b, at, DONE if size == 1 else None)
        if size == 1:
            with tile.cube():
                tile.wait_cross_flag(DONE, "MTE1" if b.p_gm is None else "MTE2")


def roll(b, K, V, tiles):
    """Epoch t has C1(t) and C2(t - 3), beside V1(t - 1) and V2(t - 4)."""

    def epoch(t, at, starts, ends):
        if not ends:
            c1(b, K, V, t, at, 2 * at)
        if (not starts or at >= 1) and (not ends or at < 1):
            v1(b, at - 1)
        if (not starts or at >= 3) and (not ends or at < 3):
            c2(b, V, t - 3, at - 3, 2 * at + 1)
        if not starts:
            v2(b, at, FREE[PRODUCT])

    for _ in tile.vector_cores():
        for flag in [*FREE.values()] * 2:
            tile.set_cross_flag("V", flag)
    for at in list(range(ROLLING)):
        epoch(at, at, True, False)
    for t in range(ROLLING, tiles, ROLLING):
        for at in list(range(ROLLING)):
            epoch(t + at, at, False, False)
    for at in list(range(ROLLING)):
        epoch(tiles + at, at, False, True)
    with tile.cube():
        for flag in [*FREE.values()] * 2:
            tile.wait_cross_flag(flag, "FIX")


def falite(size, target, **consts):
    """The language cannot ask fixpipe for a half in each Vector core, so the HIVM is edited."""
    specs = [tile.Spec(size, tile.bfloat16)] * 4
    text = schedule.compile(*specs, target=target, **consts).mlir()
    text = re.sub(r"(hivm\.hir\.fixpipe.*<ub>>\))", r"\1 dual_dst_mode = <ROW_SPLIT>", text)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "falite.mlir"
        path.write_text(text)
        return tile.load(path, target=target)
