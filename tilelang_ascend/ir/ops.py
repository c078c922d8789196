"""Names for the ops and families of ops that many passes look for, and typed views of ops."""

from __future__ import annotations

from typing import NamedTuple

from .core import Op, Value

COPY = "linalg.copy"  # any transfer, until `select_transfers` chooses its instruction
MATMUL = "hivm.hir.mmadL1"
SCALED_MATMUL = "hivm.hir.mmadmxL1"
MATMULS = (MATMUL, SCALED_MATMUL)
SCALES = ("a_scale", "b_scale")  # the operands that a scaled product has besides
PIN = "bufferization.alloc_tensor"
RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")
LOOPS = ("scf.for", "scf.while")
VIEWS = (
    "memref.subview",
    "memref.reinterpret_cast",
    "memref.cast",
    "memref.view",
    "memref.collapse_shape",
    "memref.expand_shape",
    "memref.memory_space_cast",
)
STORES = ("bufferization.materialize_in_destination", "hfusion.store")
HFUSION_ELEMENTWISE = (
    "linalg.elemwise_unary",
    "linalg.elemwise_binary",
    "hfusion.elemwise_unary",
    "hfusion.elemwise_binary",
    "hfusion.compare",
    "hfusion.select",
    "hfusion.cast",
    "hfusion.bitcast",
)
FLAG_OPS = ("hivm.hir.set_flag", "hivm.hir.wait_flag")
IN_CORE_SYNC = (*FLAG_OPS, "hivm.hir.pipe_barrier")
CROSS_CORE_OPS = ("hivm.hir.sync_block", "hivm.hir.sync_block_set", "hivm.hir.sync_block_wait")
MASKS = ("vector.mask", "vector.create_mask", "vector.constant_mask")
# They prepare a device's control registers, and mean nothing to results or to time.
SET_UP = tuple(
    f"hivm.hir.{name}"
    for name in ("set_mask_norm", "set_ffts_base_addr", "set_ctrl", "init_debug", "finish_debug")
)


class ForLoop(NamedTuple):
    """A view of an `scf.for`."""

    bounds: tuple[Value, ...]  # start, stop and step
    counter: Value
    inits: tuple[Value, ...]
    carried: list[Value]
    yielded: tuple[Value, ...]

    @staticmethod
    def of(op: Op) -> ForLoop:
        counter, *carried = op.body.args
        bounds = op["start"], op["stop"], op["step"]
        return ForLoop(bounds, counter, op.group("inits"), carried, op.body.terminator.operands)


def memory_of(memref: Value) -> str:
    return memref.memref.memory or "GM"


def path_of(transfer: Op) -> tuple[str, str]:
    """The memories that a transfer between memrefs reads and writes."""
    return memory_of(transfer["src"]), memory_of(transfer["dst"])
