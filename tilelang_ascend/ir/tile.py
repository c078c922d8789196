"""What we add to the vendor's IR: every `tile.*` attribute and every custom op.

Passes talk to each other, and to the emulator, through these. They are also in saved files, so a
released name keeps its meaning. `verifier/stages.py` holds modules to these declarations.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Flag, auto
from typing import Any

from .attributes import Dense, Enum, Number, Unit
from .core import Op, Value
from .elementwise import ELEMENTWISE
from .ops import MATMULS


class Stage(Flag):
    """The forms that a module goes through."""

    HFUSION = auto()  # the vendor's tile-level HFusion, as front ends emit it
    TENSORS = auto()  # HIVM on tensors
    BUFFERS = auto()  # HIVM on allocations, in one function for all cores
    HIVM = auto()  # at planned addresses, with its flags: what the emulator runs


@dataclass(frozen=True)
class Attribute:
    """`owners` are op names, or "argument"; any op may have an attribute that names none."""

    owners: tuple[str, ...]
    type: Any
    stages: Stage


ATTRIBUTES: dict[str, Attribute] = {}


def _declare(name: str, owners: str, stages: Stage, type_: Any = Unit) -> str:
    ATTRIBUTES[f"tile.{name}"] = Attribute(tuple(owners.split()), type_, stages)
    return f"tile.{name}"


_ALL = ~Stage(0)
_SOURCE, _TENSORS = Stage.HFUSION, Stage.TENSORS
_BUFFERED = Stage.BUFFERS | Stage.HIVM
_LOWERED = Stage.TENSORS | _BUFFERED
_COPIES = Stage.HFUSION | Stage.TENSORS | Stage.BUFFERS  # while a transfer is a `linalg.copy`
_MODULE, _FUNCTION, _ALLOC, _COPY = "builtin.module", "func.func", "memref.alloc", "linalg.copy"
_STORAGE = "memref.alloc tensor.empty bufferization.alloc_tensor"
_FORMULA, _EXTENTS = int | Number | str, tuple | list

# On the module.
FORMAT = _declare("format", _MODULE, _ALL, Number)
TARGET = _declare("target", _MODULE, _LOWERED, str)
RESOURCES = _declare("resources", _MODULE, _ALL, dict)  # a parsed file's blobs, as hexadecimal

# On functions: how they are launched.
# A number may be a formula of open sizes: see `sizes.py`.
GRID = _declare("grid", "func.func tile.grid", _SOURCE | _TENSORS, _EXTENTS)  # three logical ones
REQUIRES = _declare("requires", _FUNCTION, _ALL, list)  # conditions on sizes, which a launch checks
WHOLE = _declare("whole_tensors", _FUNCTION, _ALL)  # not tiled: there was no grid
BLOCKS = _declare("blocks", _FUNCTION, _LOWERED, _FORMULA)  # how many blocks to launch
WORKSPACE_BYTES = _declare("workspace_bytes", _FUNCTION, _BUFFERED, int)  # for each block
SCALAR_EVENT_TAKEN = _declare("scalar_event_taken", _FUNCTION, _BUFFERED)  # id 0 between V and S
RESERVED_BYTES = _declare("reserved_bytes", _FUNCTION, _ALL, int)  # at the end of UB, and of L1
BOTH_VECTOR_CORES = _declare("both_vector_cores", _FUNCTION, _ALL)  # both run the code as written

# On functions: who synchronises what. Read them through `abi.SyncPolicy`, which explains each.
MANUAL_SYNC = _declare("manual_sync", _FUNCTION, _ALL)
MANUAL_CROSS_SYNC = _declare("manual_cross_sync", _FUNCTION, _ALL)
SYNCED_TEMPORARIES = _declare("synced_temporaries", _FUNCTION, _ALL)
BACK_END_SYNC = _declare("back_end_sync", _FUNCTION, _ALL)
SHARED_BUFFERS = _declare("shared_buffers", _FUNCTION, _ALL)

# On functions: sync goes where TileLang's own pass puts it. See `schedule/sync/adjacent.py`.
ADJACENT_FLAGS = _declare("adjacent_flags", _FUNCTION, _ALL)

# On functions: a front end asks for a pass on HFusion, which removes the request.
CONCURRENT_CORES = _declare("concurrent_cores", _FUNCTION, _SOURCE)  # for `pair_copies`
FLAT_TILES = _declare("flat_tiles", _FUNCTION, _SOURCE)  # for `flatten`

# On arguments.
NAME = _declare("name", "argument", _ALL, str)
SHAPE = _declare("shape", "argument", _ALL, _EXTENTS)
STRIDES = _declare("strides", "argument", _ALL, _EXTENTS)
SIZE = _declare("size", "argument", _ALL, dict)  # it holds the open size of this name and bounds
DTYPE = _declare("dtype", "argument", _ALL, str)  # where the element type hides it, as for uint8
SCRATCH = _declare("scratch", "argument", _ALL)  # between launches; the runtime supplies it
DATA = _declare("data", "argument", _ALL, Dense)  # a constant; the runtime supplies it

# On any op.
CORE = _declare("core", "", _ALL, str)  # "cube" or "vector", from the author's scope or a pass
BELOW = _declare("below", "", _ALL, _FORMULA)  # the result is at least 0, and below this
SUCCESSORS = _declare("successors", "", _SOURCE, tuple)  # the blocks that a parsed jump may go to
# On an allocation or a copy that the author made. Such a buffer starts out unwritten.
BY_HAND = _declare("by_hand", "", _ALL)
# On a flag, a barrier or a scalar store to GM that reaches Ascend C as the author wrote it.
VERBATIM = _declare("verbatim", "", _ALL)

# On loops and branches.
THREADS = _declare("threads", "scf.for", _ALL)  # its iterations are independent
PARALLEL = _declare("parallel", "scf.for", _ALL)  # it was an `scf.forall`
SCATTER = _declare("scatter", "scf.for", _ALL)  # a repeated index keeps its last value
PIPELINED = _declare("pipelined", "scf.for", _ALL, int)  # the author asks for so many stages
BLOCK_LOOP = _declare("block_loop", "scf.for", _LOWERED)  # over a core's logical blocks
PIPELINED_BLOCKS = _declare("pipelined_blocks", "scf.for", _BUFFERED)  # it was a `block_loop`
LAST_STAGE = _declare("last_stage", "scf.for", _BUFFERED, int)  # a pipelined loop's extra trips
STAGE = _declare("stage", "scf.if", _BUFFERED, int)  # guards this stage of a pipelined loop
EACH_VECTOR_CORE = _declare("each_vector_core", "scf.if", _ALL)  # both Vector cores enter it

# On storage.
MEMORY = _declare("memory", "tensor.empty", _TENSORS, str)  # where a result written here lives
PINNED = _declare("pinned", _STORAGE, _LOWERED)  # the author chose its slots or its address
DENSE = _declare("dense", _ALLOC, _ALL)  # its rows must not be padded
BUFFERS = _declare("buffers", _STORAGE, _ALL, int)  # how many slots it rotates through
ADDRESS = _declare("address", _STORAGE, _ALL, int)  # as the author fixed it
TILE_SHAPE = _declare("tile_shape", _ALLOC, _BUFFERED, tuple)  # before padding, for messages
WANTED_BUFFERS = _declare("wanted_buffers", _ALLOC, _BUFFERED, int)  # the planner may grant fewer
LEAST_BUFFERS = _declare("least_buffers", _ALLOC, _BUFFERED, int)  # that a pipelined loop needs
OFFSET = _declare("offset", _ALLOC, _BUFFERED, int)  # the planned address of the first slot
DOUBLED = _declare("doubled", _ALLOC, _BUFFERED)  # each slot has a half for each Vector core
SYNCED = _declare("synced", _ALLOC, _BUFFERED)  # sync insertion must leave it alone
LAG = _declare("lag", "memref.cast", Stage.BUFFERS, int)  # the slot of that many rotations ago

# On transfers.
ATOMIC = _declare("atomic", _COPY, _COPIES, str)  # how it combines with what GM holds
RELU = _declare("relu", _COPY, _COPIES)  # fixpipe applies ReLU on the way
TRANSPOSE = _declare("transpose", "linalg.copy hivm.hir.custom", _ALL)
TOP_ROWS = _declare("top_rows", "", _BUFFERED)  # from L0C: of a product that fills its buffer
HALVED = _declare("halved", _COPY, _COPIES, tuple)  # the axis, and the first Vector core's share
DUAL = _declare("dual", _COPY, Stage.BUFFERS)  # from L0C: a half goes to each Vector core
SUB_BLOCK = _declare("sub_block", "", _BUFFERED, int)  # from the Cube: the receiving Vector core
UNALIGNED = _declare("unaligned", "", _BUFFERED)  # within UB, by gathering at any alignment

# On other ops.
CUT = _declare("cut", " ".join(MATMULS), _BUFFERED)  # it stands in our own loop over K
OUTPUTS = _declare("outputs", "func.call", _BUFFERED, int)  # it writes so many last operands
STANDS_FOR = _declare("stands_for", "func.call", _BUFFERED, str)  # from format 1; nothing reads it
TEXT_ONLY = _declare("text_only", "hfusion.print hivm.hir.debug", _ALL)  # print just the prefix
SHAPE_CHECK = _declare("shape_check", "cf.assert", _ALL, bool)  # failing is a `CompileError`
FINDING = _declare("finding", "cf.assert", _ALL)  # failing is a finding of the checks
CHECKED = _declare("checked", "hfusion.gather hivm.hir.vgather", _ALL)  # a stray index is a fault
ORDER_ONLY = _declare("order_only", "hivm.hir.vsort", _ALL)  # from format 1: no sorted values

# The tracer's op for a `tile.grid` loop. It lasts until the trace is cut into launches.
GRID_OP = "tile.grid"


@dataclass(frozen=True)
class CustomOp:
    """A `hivm.hir.custom`: the vendor's op for what its dialect has no op of its own for.

    It reads its `inputs`, and writes one output. With no `pipe`, the path of the data decides.
    """

    name: str
    inputs: tuple[str, ...]
    pipe: str | None = "V"
    reads_output: bool = False

    def attributes(self, core: str = "vector", pipe: str = "") -> dict[str, Any]:
        return {
            "name": self.name,
            "symbol": f"tile_{self.name}",
            "hivm.pipe": Enum("hivm.pipe", f"PIPE_{self.pipe or pipe}"),
            "hivm.tcore_type": Enum("hivm.tcore_type", core.upper()),
            "hivm.vf_mode": Enum("hivm.vf_mode", "SIMD"),
        }

    def operands(self, op: Op) -> dict[str, Value]:
        return dict(zip(self.inputs, op.group("src"), strict=True))


# Moves a window of a matrix between layouts. HIVM has no op for the paths into L0.
COPY_WINDOW = CustomOp(
    "copy_window", ("source", "row", "column", "to_row", "to_column", "rows", "columns"), None
)
COPY_PACKED = CustomOp("copy_packed", ("source",), None)  # HIVM's own transfers take no i4
HISTOGRAM = CustomOp("histogram", ("values",))  # values outside the bins are not counted
COMPARE_AND_SWAP = CustomOp("compare_and_swap", ("expected", "new"), "MTE3", reads_output=True)
CUSTOM_OPS = {op.name: op for op in (COPY_WINDOW, COPY_PACKED, HISTOGRAM, COMPARE_AND_SWAP)} | {
    name: CustomOp(name, ("x", "y")[: entry.arity])  # a routine of the vendor's library
    for name, entry in ELEMENTWISE.items()
    if not entry.hivm
}


def custom_op(op: Op) -> CustomOp | None:
    return CUSTOM_OPS.get(op.attrs["name"]) if op.name == "hivm.hir.custom" else None


def own_attributes(attrs: dict[str, Any]) -> dict[str, Any]:
    """Those of `attrs` that are declared here."""
    return {name: value for name, value in attrs.items() if name in ATTRIBUTES}
