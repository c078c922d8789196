"""`sub_vec_id()`: from its first use on, each Vector core of a block runs the kernel."""

from __future__ import annotations

from ....ir import tile
from ....ir.attributes import UNIT
from ....ir.builders.base import Builder
from ....ir.core import Op
from ....ir.types import I1, I64

# Triton-Ascend 3.2.0 has no op for it, so it travels as a call to a function of this name.
SUB_VECTOR_ID = "__hmf_sub_vec_id"


def number_vector_cores(function: Op) -> None:
    calls = function.find("tt.extern_elementwise")
    calls = [op for op in calls if op.attrs["symbol"] == SUB_VECTOR_ID]
    is_mixed = bool(function.find("tt.dot"))  # otherwise a block is one Vector core
    if calls and is_mixed:
        first, ops = calls[0].ancestor_in(function.body), function.body.ops
        assert first
        b, rest = Builder.before(first), ops[ops.index(first) : -1]
        both = b.branch(b.constant(True, I1))
        both.attrs[tile.EACH_VECTOR_CORE] = UNIT
        for op in rest:
            op.move_before(both.body.terminator)
    for call in calls:
        b = Builder.before(call)
        number = b.op("hivm.hir.get_sub_block_idx", [I64]).result if is_mixed else None
        call.replace_with(number or b.constant(0, I64))
