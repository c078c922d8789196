"""TileLang kernels whose device times others have published, written from their descriptions.

Each function gives a compiled kernel. The first four are what people write first: float32, with
every automatic pass on. The others are the schedules of tilelang-ascend's attention scripts.
"""

from tilelang_ascend.frontends.tilelang import module_named

tilelang, T = module_named("tilelang"), module_named("tilelang.language")
F16, F32, TILE, HALF = "float16", "float32", 128, 64
AUTOMATIC = dict.fromkeys(
    ["tl.ascend_auto_sync", "tl.ascend_auto_cv_combine", "tl.ascend_memory_planning"], True
)


def running_sum(size):
    rows, columns = size

    @T.prim_func
    def main(X: T.Tensor(size, F32), Y: T.Tensor(size, F32)):
        with T.Kernel(rows, is_npu=True) as (row, core):
            x, total = T.alloc_ub((1, 1), F32), T.alloc_ub((1, 1), F32)
            if core == 0:
                T.tile.fill(total, 0.0)
                for column in T.serial(columns):
                    T.copy(X[row, column], x)
                    T.tile.add(total, total, x)
                    T.copy(total, Y[row, column])

    return tilelang.compile(main, out_idx=[1], pass_configs=AUTOMATIC)


def divergence(size):
    rows, columns = size

    @T.prim_func
    def main(P: T.Tensor(size, F32), Q: T.Tensor(size, F32), Sum: T.Tensor((1, 1), F32)):
        with T.Kernel(1, is_npu=True) as (_, core):
            p, log_p = T.alloc_ub((1, 1), F32), T.alloc_ub((1, 1), F32)
            q, term = T.alloc_ub((1, 1), F32), T.alloc_ub((1, 1), F32)
            total = T.alloc_ub((1, 1), F32)
            if core == 0:
                T.tile.fill(total, 0.0)
                for row in T.serial(rows):
                    for column in T.serial(columns):
                        T.copy(P[row, column], p)
                        T.copy(Q[row, column], q)
                        T.tile.ln(log_p, p)
                        T.tile.ln(term, q)
                        T.tile.sub(term, term, log_p)
                        T.tile.mul(term, term, q)
                        T.tile.add(total, total, term)
                T.copy(total, Sum[0, 0])

    return tilelang.compile(main, out_idx=[2], pass_configs=AUTOMATIC)


def squared_error(size, BLOCK):
    rows, columns = size

    @T.prim_func
    def main(X: T.Tensor(size, F32), Y: T.Tensor(size, F32), Sums: T.Tensor((2, 8), F32)):
        with T.Kernel(1, is_npu=True) as (_, core):
            x, y = T.alloc_ub((1, BLOCK), F32), T.alloc_ub((1, BLOCK), F32)
            part, total = T.alloc_ub((1, 1), F32), T.alloc_ub((1, 1), F32)
            T.tile.fill(total, 0.0)
            for row in T.serial(rows):
                for step in T.serial(T.ceildiv(columns, BLOCK)):
                    T.copy(X[row, step * BLOCK], x, pad_value=0.0)
                    T.copy(Y[row, step * BLOCK], y, pad_value=0.0)
                    T.tile.sub(x, x, y)
                    T.tile.mul(x, x, x)
                    T.reduce_sum(x, part, dim=-1)
                    T.tile.add(total, total, part)
            T.copy(total, Sums[core, 0])

    return tilelang.compile(main, out_idx=[2], pass_configs=AUTOMATIC)


def relu(size, BLOCK):
    (rows, columns), across = BLOCK, size[1] // BLOCK[1]

    @T.prim_func
    def main(X: T.Tensor(size, F32), Y: T.Tensor(size, F32)):
        with T.Kernel(size[0] // rows * across, is_npu=True) as (block, core):
            x = T.alloc_ub((rows // 2, columns), F32)
            row, column = block // across * rows + core * rows // 2, block % across * columns
            T.copy(X[row, column], x)
            T.tile.relu(x, x)
            T.copy(x, Y[row, column])

    return tilelang.compile(main, out_idx=[1], pass_configs=AUTOMATIC)


# Cross-core flags: a workspace is full, and it is free again.
S_FULL, S_FREE, P_FULL, P_FREE, O_FULL, O_FREE = range(6)
K_SLOT, P_SLOT, V_SLOT, L0_SLOT, L0C_SLOT = 0, 1, 2, 3, 5  # events; those of L0 come in pairs


def cube_buffers():
    in_l1 = [T.alloc_L1((TILE, TILE), F16) for _ in "qkpv"]
    shape = (2, TILE, TILE)
    return *in_l1, T.alloc_L0A(shape, F16), T.alloc_L0B(shape, F16), T.alloc_L0C(shape, F32)


@T.macro
def softmax(wide, spare, peak, old_peak):
    """Leaves the weights of the scores `wide` in their place. Peaks are scaled and negated."""
    T.reduce_max(wide, peak, dim=-1)
    T.tile.mul(peak, peak, -(TILE**-0.5))
    T.tile.min(peak, peak, old_peak)
    T.tile.broadcast(spare, peak)
    T.tile.axpy(spare, wide, TILE**-0.5)
    T.tile.exp(wide, spare)


@T.macro
def rescale(acc, total, spare, decay, row_sums):
    T.tile.exp(decay, decay)
    T.tile.mul(total, total, decay)
    T.tile.add(total, total, row_sums)
    T.tile.broadcast(spare, decay)
    T.tile.mul(acc, acc, spare)


@T.macro
def normalise(acc, total, spare, narrow):
    T.tile.broadcast(spare, total)
    T.tile.div(acc, acc, spare)
    T.copy(acc, narrow)


@T.macro
def guarded(source, target, pipes, event, transpose=False):
    """A copy into a slot that the second pipe has given back, and then gets again."""
    T.wait_flag(pipes[1], pipes[0], event)
    T.copy(source, target, transpose=transpose)
    T.set_flag(*pipes, event)


@T.macro
def product_out(l0a, l0b, l0c, side, target):
    T.set_flag("MTE1", "M", L0_SLOT + side)
    T.wait_flag("MTE1", "M", L0_SLOT + side)
    T.wait_flag("FIX", "M", L0C_SLOT + side)
    T.mma(l0a[side, :, :], l0b[side, :, :], l0c[side, :, :], init=True)
    T.set_flag("M", "MTE1", L0_SLOT + side)
    T.set_flag("M", "FIX", L0C_SLOT + side)
    T.wait_flag("M", "FIX", L0C_SLOT + side)
    T.copy(l0c[side, :, :], target)
    T.set_flag("FIX", "M", L0C_SLOT + side)


@T.macro
def from_l1(source, target, event, transpose=False):
    T.wait_flag("MTE2", "MTE1", event)
    T.copy(source, target, transpose=transpose)
    T.set_flag("MTE1", "MTE2", event)


@T.macro
def widened(source, narrow, wide):
    guarded(source, narrow, ("MTE2", "V"), 0)
    T.wait_flag("MTE2", "V", 0)
    T.copy(narrow, wide)
    T.set_flag("V", "MTE2", 0)


def expert_attention(size, CORES=24, BATCH=14):
    """Each step runs for a batch of KV tiles, with a signal for every second. All flags by hand."""
    (heads, length, _), shared = size, (1, *size[1:])
    tiles, slots = length // TILE, T.Tensor((CORES, BATCH, TILE, TILE), F16)
    cube_flags = {
        "MTE1": {"MTE2": [K_SLOT, P_SLOT, V_SLOT]},
        "M": {"MTE1": [L0_SLOT, L0_SLOT + 1]},
        "FIX": {"M": [L0C_SLOT, L0C_SLOT + 1]},
    }
    vector_flags, loading = {"V": {"MTE2": [0]}, "MTE3": {"V": [1]}}, ("MTE2", "MTE1")

    @T.prim_func
    def main(
        Q: T.Tensor(size, F16), K: T.Tensor(shared, F16), V: T.Tensor(shared, F16),
        Out: T.Tensor(size, F16), S: slots, P: slots, PV: slots,
    ):  # fmt: skip
        with T.Kernel(CORES, is_npu=True) as (block, core):
            q, k, p, v, l0a, l0b, l0c = cube_buffers()
            acc, wide, spare = [T.alloc_ub((HALF, TILE), F32) for _ in range(3)]
            taken, given = [T.alloc_ub((HALF, TILE), F16) for _ in range(2)]
            decays, sums = [T.alloc_ub((BATCH, HALF, 1), F32) for _ in range(2)]
            total, peaks = T.alloc_ub((HALF, 1), F32), T.alloc_ub((2, HALF, 1), F32)
            with T.Scope("C"):
                T.set_cross_flag("MTE2", P_FREE)
                T.init_flag(cube_flags)
                for task in T.serial(block, heads * tiles, CORES):
                    T.copy(Q[task // tiles, task % tiles * TILE, 0], q)
                    T.barrier_all()
                    for first in T.serial(0, tiles, BATCH):
                        count = T.min(BATCH, tiles - first)
                        T.wait_cross_flag(S_FREE)
                        for i in T.serial(count):
                            guarded(K[0, (first + i) * TILE, 0], k, loading, K_SLOT)
                            T.wait_flag("M", "MTE1", L0_SLOT + i % 2)
                            if i < 2:
                                T.copy(q, l0a[i % 2, :, :])
                            from_l1(k, l0b[i % 2, :, :], K_SLOT, True)
                            product_out(l0a, l0b, l0c, i % 2, S[block, i, :, :])
                            if i % 2 == 1:
                                T.set_cross_flag("FIX", S_FULL)
                        T.wait_cross_flag(O_FREE)
                        for i in T.serial(count):
                            guarded(V[0, (first + i) * TILE, 0], v, loading, V_SLOT)
                            if i % 2 == 0:
                                T.wait_cross_flag(P_FULL)
                            guarded(P[block, i, :, :], p, loading, P_SLOT)
                            T.wait_flag("M", "MTE1", L0_SLOT + i % 2)
                            from_l1(v, l0b[i % 2, :, :], V_SLOT)
                            from_l1(p, l0a[i % 2, :, :], P_SLOT)
                            product_out(l0a, l0b, l0c, i % 2, PV[block, i, :, :])
                            if i % 2 == 1:
                                T.set_cross_flag("FIX", O_FULL)
                        T.set_cross_flag("MTE2", P_FREE)
                T.clear_flag(cube_flags)
                T.wait_cross_flag(S_FREE)
                T.wait_cross_flag(O_FREE)
            with T.Scope("V"):
                T.set_cross_flag("MTE2", S_FREE)
                T.set_cross_flag("MTE2", O_FREE)
                T.init_flag(vector_flags)
                for task in T.serial(block, heads * tiles, CORES):
                    T.tile.fill(acc, 0.0)
                    T.tile.fill(total, 0.0)
                    T.tile.fill(peaks, 2**30)
                    for first in T.serial(0, tiles, BATCH):
                        count = T.min(BATCH, tiles - first)
                        T.wait_cross_flag(P_FREE)
                        for i in T.serial(count):
                            if i % 2 == 0:
                                T.wait_cross_flag(S_FULL)
                            widened(S[block, i, core * HALF, 0], taken, wide)
                            softmax(wide, spare, peaks[i % 2, :, :], peaks[1 - i % 2, :, :])
                            guarded(wide, given, ("V", "MTE3"), 1)
                            T.wait_flag("V", "MTE3", 1)
                            T.copy(given, P[block, i, core * HALF, 0])
                            T.set_flag("MTE3", "V", 1)
                            if i % 2 == 1:
                                T.set_cross_flag("MTE3", P_FULL)
                            T.reduce_sum(wide, sums[i, :, :], dim=-1)
                            T.tile.sub(decays[i, :, :], peaks[i % 2, :, :], peaks[1 - i % 2, :, :])
                        T.set_cross_flag("MTE2", S_FREE)
                        for i in T.serial(count):
                            rescale(acc, total, spare, decays[i, :, :], sums[i, :, :])
                            if i % 2 == 0:
                                T.wait_cross_flag(O_FULL)
                            widened(PV[block, i, core * HALF, 0], taken, wide)
                            T.tile.add(acc, acc, wide)
                        T.set_cross_flag("MTE2", O_FREE)
                    T.barrier_all()
                    normalise(acc, total, spare, given)
                    T.barrier_all()
                    T.copy(given, Out[task // tiles, task % tiles * TILE + core * HALF, 0])
                    T.barrier_all()
                T.clear_flag(vector_flags)
                T.wait_cross_flag(P_FREE)

    return tilelang.compile(main, out_idx=[3], workspace_idx=[4, 5, 6], target="ascendc")


def pipelined_attention(size, CORES=24, STAGES=4):
    """The same steps for two KV tiles in each iteration of `T.Pipelined`, with automatic flags."""
    (heads, length, _), shared = size, (1, *size[1:])
    tiles, slots = length // TILE, T.Tensor((CORES, 2, TILE, TILE), F16)

    @T.prim_func
    def main(
        Q: T.Tensor(size, F16), K: T.Tensor(shared, F16), V: T.Tensor(shared, F16),
        Out: T.Tensor(size, F16), workspace_s: slots, workspace_p: slots, workspace_o: slots,
    ):  # fmt: skip
        with T.Kernel(CORES, is_npu=True) as (block, core):
            q, k, p, v, l0a, l0b, l0c = cube_buffers()
            acc, wide, spare = [T.alloc_ub((HALF, TILE), F32) for _ in range(3)]
            taken, given = [T.alloc_ub((HALF, TILE), F16) for _ in range(2)]
            decays, sums, peaks = [T.alloc_ub((2, HALF, 1), F32) for _ in range(3)]
            total = T.alloc_ub((HALF, 1), F32)
            for task in T.serial(block, heads * tiles, CORES):
                T.copy(Q[task // tiles, task % tiles * TILE, 0], q)
                T.tile.fill(acc, 0.0)
                T.tile.fill(total, 0.0)
                T.tile.fill(peaks, 2**30)
                for pair in T.Pipelined(tiles // 2, num_stages=STAGES):
                    for i in (0, 1):
                        T.copy(K[0, (2 * pair + i) * TILE, 0], k)
                        T.copy(q, l0a[i, :, :])
                        T.copy(k, l0b[i, :, :], transpose=True)
                        T.mma(l0a[i, :, :], l0b[i, :, :], l0c[i, :, :], init=True)
                        T.copy(l0c[i, :, :], workspace_s[block, i, :, :])
                    T.copy(workspace_s[block, 0, core * HALF, 0], taken)
                    for i in (0, 1):
                        T.copy(taken, wide)
                        if i == 0:
                            T.copy(workspace_s[block, 1, core * HALF, 0], taken)
                        softmax(wide, spare, peaks[i, :, :], peaks[1 - i, :, :])
                        T.copy(wide, given)
                        T.copy(given, workspace_p[block, i, core * HALF, 0])
                        T.reduce_sum(wide, sums[i, :, :], dim=-1)
                        T.tile.sub(decays[i, :, :], peaks[i, :, :], peaks[1 - i, :, :])
                    for i in (0, 1):
                        T.copy(workspace_p[block, i, :, :], p)
                        T.copy(V[0, (2 * pair + i) * TILE, 0], v)
                        T.copy(v, l0b[i, :, :])
                        T.copy(p, l0a[i, :, :])
                        T.mma(l0a[i, :, :], l0b[i, :, :], l0c[i, :, :], init=True)
                        T.copy(l0c[i, :, :], workspace_o[block, i, :, :])
                    for i in (0, 1):
                        rescale(acc, total, spare, decays[i, :, :], sums[i, :, :])
                        if i == 0:
                            T.copy(workspace_o[block, 0, core * HALF, 0], taken)
                        T.copy(taken, wide)
                        if i == 0:
                            T.copy(workspace_o[block, 1, core * HALF, 0], taken)
                        T.tile.add(acc, acc, wide)
                normalise(acc, total, spare, given)
                T.copy(given, Out[task // tiles, task % tiles * TILE + core * HALF, 0])

    options = {
        "tl.ascend_auto_sync": True,
        "tl.ascend_auto_cv_combine": True,
        "tl.ascend_auto_cross_core_sync": True,
    }
    return tilelang.compile(main, out_idx=[3], workspace_idx=[4, 5, 6], pass_configs=options)
