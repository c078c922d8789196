"""TileLang kernels whose device times others have published, written from their descriptions.

Each function gives a compiled kernel. The first four are what people write first: float32, with
every automatic pass on. The last is the schedule of tilelang-ascend's two fast attention scripts.
"""

import tilelang_ascend as tile

tile.emulate_npu()

import tilelang  # noqa: E402
import tilelang.language as T  # noqa: E402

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
