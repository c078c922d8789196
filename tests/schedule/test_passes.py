"""Each pass alone: `tile-ascend opt` is given the text of the IR that the pass would meet.

A case is a small kernel with two patterns. `before` matches only the IR before the pass, and
`after` only the IR after it. In a pattern, `...` stands for anything, line ends included.
"""

import re

import numpy as np
import pytest

import tilelang_ascend as tile
from tilelang_ascend.cli import main
from tilelang_ascend.schedule.pipeline import LOWERING, PASSES

F32, F16 = tile.Spec((64, 64), tile.float32), tile.Spec((64, 64), tile.float16)
BF16, IDS = tile.Spec((64, 64), tile.bfloat16), tile.Spec((64,), tile.int32)
TALL, DEEP = tile.Spec((4096, 64), tile.float32), tile.Spec((256, 256), tile.float16)


def double(X: TALL, Y: TALL):
    for m in tile.grid(X.shape[0], 16):
        Y[m] = X[m] * 2


def add_halves(X: BF16, Y: BF16):
    for m in tile.grid(64, 64):
        Y[m] = X[m] + X[m]


def order(X: IDS, Y: IDS):
    for m in tile.grid(64, 64):
        Y[m] = tile.argsort(X[m])


def centre(X: F32, Y: F32):
    for m in tile.grid(64, 64):
        x = X[m]
        Y[m] = x - tile.max(x, axis=1, keepdims=True)


def scale(X: F32, Gain: F32, Y: F32):
    for _ in tile.grid(1, 1):
        for m in tile.steps(64, 8):
            Y[m] = X[m] * Gain[0:8]


def matmul(A: F16, B: F16, C: F32):
    for m in tile.grid(64, 64):
        total = tile.zeros((64, 64))
        for k in tile.steps(64, 32):
            total += A[m, k] @ B[k, :]
        C[m] = total


def deep_matmul(A: DEEP, B: DEEP, C: DEEP):
    for m, n in tile.grid((256, 256), (128, 256)):
        C[m, n] = (A[m, :] @ B[:, n]).astype(tile.float16)


def scores(Q: F16, K: F16, S: F32):
    for m in tile.grid(64, 64):
        S[m] = tile.exp(Q[m] @ K[:].T)


def wide_scores(Q: tile.Spec((512, 64), tile.float16), S: tile.Spec((512, 512), tile.float32)):
    for m in tile.grid(512, 128):
        S[m] = tile.exp(Q[m] @ Q[:].T)


def chain(Q: F16, K: DEEP, S: F32):
    for m in tile.grid(64, 64):
        total = tile.zeros((64, 64))
        for n in tile.steps(256, 64):
            total += tile.exp(Q[m] @ K[n, 0:64]).astype(tile.float16) @ K[n, 64:128]
        S[m] = total


def steered(A: F16, Counts: IDS, C: F32):
    for m in tile.grid(64, 64):
        if tile.sum(Counts[:]) > 0:
            C[m] = A[m] @ A[m]


def spill(A: F16, C: F32, D: F32):
    for m in tile.grid(64, 64):
        kept: tile.GM = tile.exp(C[m])
        for core in tile.vector_cores():
            D[32 * core : 32 * core + 32] = kept[0:32] + 1
        C[m] = A[m] @ A[m]


def lookup(Table: F32, Ids: IDS, Y: F32):
    for m in tile.grid(64, 64):
        Y[m] = Table[Ids[m]]


# The pass: its kernel, the target, `before` and `after`.
CASES = {
    "expand_ops": (
        order,
        "a2",
        r"hfusion.sort ins\S+ : tensor<64xi32",
        "sort.*xf32...gather...sort",
    ),
    "convert_to_hivm": (double, "a2", "linalg.elemwise_binary", "hivm.hir.vmul"),
    "blockify": (double, "a2", "tile.grid", "get_block_idx...scf.for...tile.block_loop"),
    "accumulate": (matmul, "a2", "mmadL1...vadd", "iter_args.*i1...mmadL1"),
    "fold_operands": (centre, "a2", "vbrc", r"vsub.* broadcast = \[1\]"),
    "fold_cube": (scores, "a2", "vtranspose", "mmadL1.*b_transpose"),
    "legalize": (add_halves, "a2", "vadd.*bf16", "vcast...vadd.*f32...vcast"),
    "hoist": (scale, "a2", "scf.for...linalg.copy...linalg.copy...vmul", "linalg.copy...scf.for"),
    "assign_memory_spaces": (
        scores,
        "a2",
        "mmadL1.*\n.*\n.*vexp",
        '"L0C"...mmadL1..."GM"..."UB"...vexp',
    ),
    "subtile": (scores, "a2", "vexp.*64x64", "vexp.*32x64"),
    "bufferize": (double, "a2", "tensor<", r"vmul ins\((%\w+),.* outs\(\1 "),
    "route_halves": (scores, "a2", "tile.halved", "get_sub_block_idx...subview.*32x64xf32.*gm"),
    "privatize_workspace": (spill, "a2", None, "memref.alloc.*tile.doubled"),
    "share_scalars": (steered, "a2", None, "sync_block_wait...memref.load.*<gm>"),
    "cv_pipeline": (chain, "a2", None, "tile.stage = 0...tile.stage = 1...tile.stage = 2"),
    "strip_mine": (wide_scores, "a2", "vexp.*64x512", "scf.for...mmadL1...scf.for...vexp.*16x512"),
    "tile_k_to_l0": (deep_matmul, "a2", "mmadL1.*cbuf", "scf.for...mmadL1.*<ca>.*<cb>"),
    "simt": (lookup, "950", None, "func.func @lookup_simt_0...call @lookup_simt_0"),
    "vectorize": (double, "950", "vmul ins", "arith.mulf.*vector<64xf32>...call @"),
    "multibuffer": (double, "a2", None, "memref.alloc.*tile.wanted_buffers = [23]"),
    "plan_memory": (double, "a2", None, "memref.alloc.*tile.buffers = [23].*tile.offset = 0"),
    "insert_sync": (double, "a2", None, "copy...set_flag.<PIPE_MTE2>, <PIPE_V>...wait_flag...vmul"),
    "select_transfers": (matmul, "a2", "linalg.copy", "nd2nz...copy_window...fixpipe"),
    "assign_addresses": (double, "a2", "memref.alloc", "pointer_cast"),
    "split_cores": (
        scores,
        "a2",
        r"@scores\(",
        "@scores_mix_aic...fixpipe...@scores_mix_aiv...vexp",
    ),
}

# Front ends ask for these passes. The pass: the IR, `before` and `after`.
ON_HFUSION = {
    "flatten": (
        """
func.func @f(%x: memref<8x3xf32>) attributes {tile.flat_tiles} {
  %buffer = memref.alloc() : memref<8x3xf32>
  memref.copy %x, %buffer : memref<8x3xf32> to memref<8x3xf32>
  %t = bufferization.to_tensor %buffer restrict writable : memref<8x3xf32>
  %u = linalg.elemwise_unary {fun = #linalg.unary_fn<exp>}
      ins(%t : tensor<8x3xf32>) outs(%t : tensor<8x3xf32>) -> tensor<8x3xf32>
  bufferization.materialize_in_destination %u in writable %x
      : (tensor<8x3xf32>, memref<8x3xf32>) -> ()
  return
}""",
        "tensor<8x3xf32>",
        "unary_fn<exp>.*tensor<24xf32>",
    ),
    "sink_allocations": (
        """
func.func @f(%x: memref<8xf32>, %n: index) attributes {tile.shared_buffers} {
  %buffer = memref.alloc() {tile.by_hand} : memref<8xf32>
  scf.for %i = %n to %n step %n {
    linalg.copy ins(%x : memref<8xf32>) outs(%buffer : memref<8xf32>)
    linalg.copy ins(%buffer : memref<8xf32>) outs(%x : memref<8xf32>)
  }
  return
}""",
        "memref.alloc...scf.for",
        "scf.for...memref.alloc",
    ),
    "pipeline_loops": (
        """
!gm = memref<8xf32, #hivm.address_space<gm>>
!ub = memref<8xf32, #hivm.address_space<ub>>
func.func @f(%x: !gm, %n: index) {
  %buffer = memref.alloc() {tile.by_hand, tile.tile_shape = array<i64: 8>} : !ub
  scf.for %i = %n to %n step %n {
    linalg.copy ins(%x : !gm) outs(%buffer : !ub)
    linalg.copy ins(%buffer : !ub) outs(%x : !gm)
  } {tile.pipelined = 3}
  return
}""",
        "memref.alloc...scf.for",
        "scf.for...memref.alloc.*tile.wanted_buffers = 3",
    ),
    "pair_copies": (
        """
!gm = memref<16x16xf32, #hivm.address_space<gm>>
!ub = memref<16x16xf32, #hivm.address_space<ub>>
!l1 = memref<16x16xf32, #hivm.address_space<cbuf>>
func.func @f(%workspace: !gm) attributes {tile.concurrent_cores} {
  %l1 = memref.alloc() : !l1
  %ub = memref.alloc() : !ub
  linalg.copy ins(%workspace : !gm) outs(%l1 : !l1)
  linalg.copy ins(%ub : !ub) outs(%workspace : !gm)
  return
}""",
        "tile.concurrent_cores",
        "sync_block_wait.<CUBE>...linalg.copy...linalg.copy...sync_block_set.<VECTOR>",
    ),
}


@pytest.fixture
def opt(tmp_path, capsys):
    def run(text, passes, target="a2"):
        (tmp_path / "in.mlir").write_text(text)
        status = main(["opt", "--passes", passes, "--target", target, str(tmp_path / "in.mlir")])
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def compiled(function, target):
    specs = list(function.__annotations__.values())
    return tile.kernel(function).compile(*specs, target=target)


def assert_changes(old, new, before, after):
    def has(text, pattern):
        return bool(re.search(pattern.replace("...", "(?s:.*?)"), text))

    assert not before or (has(old, before), has(new, before)) == (True, False), old + new
    assert (has(old, after), has(new, after)) == (False, True), old + new


@pytest.mark.parametrize("name", CASES)
def test_pass(name, opt):
    function, target, before, after = CASES[name]
    stages = ["tiled", *(step.name for step in LOWERING)]
    old = compiled(function, target).mlir(stages[stages.index(name) - 1])
    assert_changes(old, opt(old, name, target), before, after)


@pytest.mark.parametrize("name", ON_HFUSION)
def test_pass_on_hfusion(name, opt):
    old, before, after = ON_HFUSION[name]
    assert_changes(old, opt(old, name), before, after)


def test_every_pass_has_a_case():
    assert {step.name for step in PASSES.values()} == {*CASES, *ON_HFUSION}


@pytest.mark.parametrize("stage", ["tiled", *(step.name for step in LOWERING)])
def test_the_ir_of_every_stage_is_read_and_printed(stage, opt):
    text = compiled(chain, "950").mlir(stage)
    assert opt(text, "", "950").strip() == text.strip()


def test_all_passes_in_a_row_give_a_program_that_runs(opt, tmp_path):
    text = opt(compiled(matmul, "a2").mlir("tiled"), ",".join(step.name for step in LOWERING))
    (tmp_path / "out.mlir").write_text(text)
    ones, out = np.ones((64, 64), np.float16), np.zeros((64, 64), np.float32)
    tile.load(tmp_path / "out.mlir")(ones, ones, out)
    assert (out == 64).all()


@pytest.mark.parametrize(
    "passes, message",
    [
        ("nothing", "there is no pass `nothing`"),
        ("plan_memory", "is not legal at the stage BUFFERS, which the pass `plan_memory` takes"),
        ("convert_to_hivm,insert_sync", "`insert_sync` cannot follow `convert_to_hivm`"),
    ],
)
def test_a_pass_that_cannot_run_is_refused(passes, message, opt):
    assert message in opt(compiled(double, "a2").mlir("tiled"), passes)
