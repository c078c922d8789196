"""Shrunk kernels on which the compiler was once wrong. Each must agree with eager mode."""

# ruff: noqa: B007, F841  (a shrunk kernel keeps whatever it needed to fail)
import numpy as np
import pytest

import tilelang_ascend as tile
from tilelang_ascend.fuzz.judge import Setting, Verdict, given, judge


def once_failed(**setting):
    def make_test(function):
        def test():
            assert judge(function, Setting(**setting)) == Verdict("pass")

        return test

    return make_test


@once_failed(target="950")
def test_cube_skips_a_branch_that_only_the_vector_cores_need(
    In0: given("int8", 2, 3),
    In2: given("int32", 3),
    In3: given("int8", 1, 3),
    In4: given("int8", 1, 3, 2),
    Out10: given("float32", 3, 3, 1, 12),
):
    for m1, m2 in tile.grid((1, 48), (8, 20)):
        x3 = In0[:, m1.index][::-1]
        for i4 in range(int(In2[m2.index])):
            x3 = In3[m1, m2.index] @ In4[m1, 1, :]
        if tile.full((), 1, tile.float32):
            Out10[m1.index, m2.index, m1.index, 3:7:2] = x3


@pytest.mark.needs("vendor")
@once_failed(target="a3", off="register_fusion", route="verify")
def test_atomic_store_is_valid_for_the_vendor(
    Out5: given("int16", 5, 8), In6: given("int32", 3, 10), Out7: given("float32", 7, 16)
):
    tile.atomic_add(Out7, np.s_[In6[1, 0:5:1], 8:16:1], Out5[:, :])


@once_failed(off="cv_pipeline")
def test_vector_times_matrix_is_stored(In4: given("int8", 8), Out5: given("int32", 3, 10)):
    for (m1,) in tile.grid((12,), (4,)):
        x6 = In4[1:3:1] @ tile.full((2, 2), 3, tile.int8)
        Out5[m1.index, 8:10:1] = x6


@pytest.mark.needs("vendor")
@once_failed(target="950", route="verify")
def test_argmin_is_valid_for_the_950_tools(
    In0: given("float32", 302, 4), Out6: given("bool", 101, 4)
):
    for m1, m2 in tile.grid((302, 4), (3, 4)):
        x3 = tile.argmin(In0[m1, m2], axis=0)
        Out6[m1.index, m2] = x3


@once_failed(off="in_place")
def test_halved_work_shares_no_workspace(
    In0: given("float32", 32, 3, 32), In4: given("float16", 32, 32), Out5: given("int32", 3, 32, 16)
):
    for (m1,) in tile.grid((32,), (32,)):
        acc2 = tile.zeros((m1, 16), tile.float32)
        i3 = 0
        acc2 = In0[m1, i3, m1] @ acc2
        acc2 = In4[m1, m1] @ tile.round(acc2.astype(tile.float16))
        Out5[m1.index, m1, :] = acc2


@pytest.mark.needs("vendor")
@once_failed(target="950", route="verify")
def test_module_names_the_950(In4: given("int8", 401, 401), Out5: given("int64", 7, 401)):
    for (m1,) in tile.grid((401,), (4,)):
        acc7 = tile.zeros((7, m1), tile.float32)
        Out5[:, m1] = acc7.astype(tile.int8) @ In4[m1, m1]


@once_failed(target="950")
def test_remainder_of_a_carried_counter_keeps_its_bounds(
    In4: given("int32", 3), In10: given("float16", 17, 5)
):
    for (m1,) in tile.grid((17,), (16,)):
        for i2 in range(int(tile.full((), 3, tile.int32))):
            i5 = 0
            while i5 < int(In4[i2]):
                i5 += 1
                for k8 in tile.steps(min(5, i5 % 4), 4):
                    acc4 = In10[m1, k8]


@once_failed(target="a3")
def test_only_its_own_core_forgets_a_buffer(
    In0: given("int8", 3, 12, 8),
    In1: given("int8", 38, 3),
    In3: given("int8", 3, 404),
    In4: given("int8", 33, 404, 3),
    Out5: given("int8", 101, 3, 33),
):
    for (m1,) in tile.grid((404,), (4,)):
        x2 = tile.alloc((3, 33), tile.int32)
        x2[...] = In0[1, 1:7:2, 0:3:1] @ In1[0:33:1, 0:3:1].T
        x2[...] -= In3[:, m1] @ In4[:, m1, 1].T
        Out5[m1.index, :, :] = x2[...]


@once_failed(target="950")
def test_product_of_sizes_has_one_form(
    In9: given("float16", 13, 13, 7), Out10: given("float16", 13, 7, 13)
):
    for (m1,) in tile.grid((13,), (3,)):
        Out10[m1, :, m1] = In9[m1, m1, :].reshape((m1, 7, m1))


@once_failed()
def test_transpose_and_reshape_of_a_tile_are_values(
    X: given("int32", 4, 4), Out: given("int32", 3, 4, 4)
):
    for _ in tile.grid(1):
        x = X[:, :]
        flipped, flat = x.T, x.reshape(16)
        x += 1
        Out[0], Out[1] = flipped, flat.reshape(4, 4)
        Out.transpose(0, 2, 1)[2] = x


@once_failed(target="a3", off="hoist")
def test_branch_on_what_the_block_wrote(
    In1: given("float16", 3),
    Out2: given("float16", 1, 5),
    In3: given("float16", 104, 162),
    In5: given("float16", 96, 104, layout="transposed"),
    Out7: given("float16", 3, 162, 96, 5, 1),
):
    for m1, m2 in tile.grid((300, 1), (60, 24)):
        for k4 in tile.steps(162, 48):
            Out2[m2.index, m1.index] = In1[k4.index % 3]
            if Out2[m2.index, m1.index]:
                continue
            acc6 = In3[3:99:1, k4].T @ In5[:, 3:99:1]
            Out7[m1.index, k4, :, m1.index, m2.index] = acc6


@once_failed(target="950", off="blockify")
def test_both_vector_cores_do_not_both_write_l1(
    In3: given("float32", 3, 65),
    Out4: given("float32", 2, 2, 65),
    In11: given("int8", 36, 3, 101),
    In12: given("int8", 48, 48, layout="transposed"),
    In13: given("int32", 36, layout="strided"),
    Out14: given("int32", 7, 48, layout="strided"),
):
    for m1, m2 in tile.grid((65, 36), (32, 20)):
        for core3 in tile.vector_cores():
            Out4[core3, m2.index, m1] = In3[1, m1]
        tile.atomic_add(Out14, np.s_[In13[m2], :], In11[m2, 1, 0:96:2] @ In12[:, :])


@once_failed(target="950")
def test_both_vector_cores_get_a_product(
    A: given("float16", 16, 16), Out: given("float32", 2, 16, 16)
):
    for _ in tile.grid(1):
        product = A[:, :] @ A[:, :] + 1
        for core in tile.vector_cores():
            Out[core] = product


@once_failed(target="950")
def test_the_cube_fills_a_buffer_that_was_allocated_by_hand(
    A: given("float16", 16, 16), Out: given("int32", 16, 16)
):
    for _ in tile.grid(1):
        product = tile.alloc((16, 16), tile.float32)
        product[...] = A[:, :] @ A[:, :]
        Out[:, :] = product[...]


@once_failed(target="950", off="multibuffer")
def test_a_tile_in_l1_is_not_halved(
    In3: given("float8_e4m3", 22, 128),
    In4: given("float32", 272, 100),
    In5: given("float32", 302, 113),
    In6: given("float32", 302, 128),
    Out7: given("float32", 3, 101, 121, 128),
):
    for m1, m2 in tile.grid((302, 121), (3, 60)):
        for k5 in tile.steps(22, 12):
            x6: tile.L1 = (tile.full((m2, k5), 1, tile.float8_e4m3) @ In3[k5, :]).astype(
                tile.float16
            )
            Out7[k5.index, m1.index, m2, :] = (x6.astype(tile.float32) @ In4[16:272:2, :]).astype(
                tile.float16
            ) @ (In5[m1, 8:108:1].T @ In6[m1, :]).astype(tile.float16)


@once_failed(target="950", off="cv_pipeline")
def test_each_block_reads_its_own_bit(In2: given("bool", 3, 3, 114), Out4: given("float32", 3, 29)):
    for (m1,) in tile.grid((114,), (4,)):
        x3 = tile.max(In2[m1.index % 3, :, m1], axis=1)[m1.index % 3]
        Out4[m1.index % 3, m1.index] = x3


@once_failed(target="950")
def test_only_a_launch_with_threads_loses_ub(
    In1: given("int32", 3, layout="transposed"),
    In3: given("int32", 40),
    In4: given("float8_e5m2", 8, 3, 209),
    Out6: given("float32", 3, 3, 40, 209),
    In13: given("int8", 400, 3, 9),
    In14: given("int8", 9, 3, 9),
    Out16: given("int32", 803, 9),
):
    for m1, m2 in tile.grid((209, 51), (4, 24)):
        for i3 in range(int(In1[m1.index % 3]), 0, 1):
            Out6[m2.index, m2.index, :, m1] = In4[:, i3, m1][In3[:]]
    for m7, m8 in tile.grid((113, 9), (4, 3)):
        tile.atomic_add(Out16, np.s_[3:803:2, m8], (In13[:, :, m8] @ In14[m8, m8.index, m8])[:, 2])


@once_failed(target="950", route="hivm")
def test_each_vector_core_has_its_own_workspace(
    In3: given("float32", 53), Out4: given("int32", 3, 53, 2)
):
    for (m1,) in tile.grid((53,), (1,)):
        for core5 in tile.vector_cores():
            Out4[core5, m1, core5] = tile.pin(tile.cumsum(In3[m1], axis=0), tile.GM)


@once_failed(target="950", off="in_place")
def test_both_vector_cores_get_a_tile_from_l1(
    In0: given("float16", 404, 1), Out12: given("float32", 3, 404, 1, 2)
):
    for (m1,) in tile.grid((404,), (4,)):
        x2: tile.L1 = In0[m1, :]
        for core7 in tile.vector_cores():
            Out12[m1.index % 3, m1, :, core7] = x2


@once_failed(target="a3", off="blockify", route="hfusion")
def test_a_ragged_tile_is_padded_before_its_pin(
    In1: given("int8", 10, 10), In2: given("int8", 10, 211), Out6: given("int8", 3, 1, 10, 211)
):
    for m1, m2 in tile.grid((211, 1), (4, 1)):
        for k4 in tile.steps(10, 3):
            x5 = tile.pin(In1[k4, k4], tile.L0A) @ In2[k4, m1]
            Out6[m1.index % 3, m2.index, k4, m1] = x5


@once_failed(target="a3")
def test_a_core_that_skips_a_branch_does_not_run_far_ahead(
    In0: given("int32", 3),
    In3: given("float32", 16, 16),
    In4: given("float32", 401, 16),
    Out5: given("uint8", 16, 401, layout="strided"),
):
    for (m1,) in tile.grid((401,), (4,)):
        for k4 in tile.steps(21, 8):
            if In0[m1.index % 3]:
                pass
            else:
                Out5[:, m1] = In3[:, :] @ In4[m1, 0:16].T


@once_failed(off="multibuffer", route="hfusion")
def test_a_branch_on_each_blocks_own_bit(
    In0: given("int32", 3), In4: given("float32", 3, 11, 11), Out5: given("float32", 3, 11, 11)
):
    for (m1,) in tile.grid((11,), (4,)):
        if tile.arange(3).astype(tile.bool)[In0[m1.index]]:
            Out5[m1.index, m1, m1] = In4[1, m1, m1]


@once_failed(target="a3", route="hfusion")
def test_a_product_leaves_l0c_before_the_vector_cores_part(
    In6: given("float32", 7, 14),
    In7: given("float32", 3, 14, 40, layout="strided"),
    Out8: given("int32", 2, 7, 48, 2),
):
    for m6, m7 in tile.grid((7, 14), (3, 9)):
        x8 = In6[m6, m7] @ In7[m6.index, m7, :]
        for core9 in tile.vector_cores():
            Out8[core9, m6, 8:48:1, m7.index] = x8


@once_failed()
def test_a_scalar_for_the_cube_has_workspace_of_its_own(
    In0: given("bool", 3, 1, 1),
    In4: given("float16", 1, 12),
    In5: given("float16", 12, 1),
    Out6: given("float32", 3, 1, 1),
    In8: given("int8", 1, 3),
    Out9: given("int32", 7, 1),
):
    for (m1,) in tile.grid((1,), (1,)):
        acc2 = In0[1, m1, m1]
        Out6[m1.index, m1, m1] = (
            In4[m1, :] @ In5[:, m1] @ tile.pin(acc2.astype(tile.float32), tile.L1)
        )
        acc5 = tile.zeros((m1, m1), tile.int32)
        for i6 in range(int(tile.full((), 0, tile.int32))):
            Out9[In8[m1, m1.index] @ acc5.astype(tile.int8), m1] = acc5


@once_failed(off="multibuffer")
def test_halves_of_a_sliding_store_would_overlap(Out0: given("bool", 3, 206, 60)):
    for (m1,) in tile.grid((60,), (60,)):
        for k3 in tile.steps(192, 48):
            acc4 = tile.pin(tile.zeros((200, m1), tile.float32), tile.L0C)
            i5 = 0
            while i5 < k3.index:
                i5 += 1
                for i7 in range(i5):
                    x9 = acc4
                    Out0[m1.index, i7 % 3 * 3 : i7 % 3 * 3 + 200, m1] = x9
