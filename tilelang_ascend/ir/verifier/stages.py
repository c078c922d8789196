"""The ops, types and attributes that are legal at each stage."""

from __future__ import annotations

from typing import Any

from .. import (
    abi,
    dialects,  # noqa: F401  (fills the table of ops)
    tile,
)
from ..attributes import Number
from ..core import Op, Value
from ..elementwise import ELEMENTWISE
from ..ops import (
    COPY,
    CROSS_CORE_OPS,
    HFUSION_ELEMENTWISE,
    IN_CORE_SYNC,
    PIN,
    RESHAPES,
    STORES,
    VIEWS,
)
from ..registry import OPS
from ..tile import Stage
from .structure import require, verify


def _dialects(*names: str) -> set[str]:
    return {name for name in OPS if name.partition(".")[0] in names}


def _hivm(names: str) -> set[str]:
    return {f"hivm.hir.{name}" for name in names.split()}


# The MLIR front end expands these, so no stage holds them.
_EXPANDED = {
    *("arith.mulsi_extended", "arith.mului_extended"),
    *(
        f"math.{name}"
        for name in ("cbrt", "copysign", "cosh", "ctlz", "ctpop", "cttz", "fma", "fpowi")
    ),
}
_EVERYWHERE = {
    *(_dialects("arith", "math") - _EXPANDED),
    *("func.func", "func.return", "scf.for", "scf.while", "scf.if", "scf.yield", "scf.condition"),
    *("cf.assert", "memref.load", "memref.store", *VIEWS, *IN_CORE_SYNC, *CROSS_CORE_OPS),
    *_hivm("get_block_idx get_block_num get_sub_block_idx get_sub_block_num"),
    *_hivm("mmadL1 mmadmxL1 debug bitcast"),
}
_ON_TENSORS = {
    *("tensor.empty", "tensor.extract", "tensor.extract_slice", "tensor.insert_slice", *RESHAPES),
    *("bufferization.to_tensor", PIN),
}
_HFUSION = {
    *HFUSION_ELEMENTWISE,
    *STORES,
    *(f"linalg.{name}" for name in ("fill", "broadcast", "transpose", "reduce", "yield")),
    *("linalg.matmul", "linalg.batch_matmul", "memref.copy", "tensor.insert", "tensor.reshape"),
    *(f"hfusion.{name}" for name in ("load", "arange", "cumsum", "cumprod", "reduce_with_index")),
    *(f"hfusion.{name}" for name in ("sort", "gather", "flip", "histogram", "atomic_cas")),
    *("hfusion.print", "hfusion.assert", "hfusion.matmul_mx"),
}
_VECTOR_INSTRUCTIONS = {
    *(f"hivm.hir.{entry.hivm}" for entry in ELEMENTWISE.values() if entry.hivm),
    *_hivm("vcast vbrc vtranspose vreduce vcumsum vcumprod varange vsort vgather vflip"),
    "hivm.hir.custom",
}
_ON_BUFFERS = {*_VECTOR_INSTRUCTIONS, *_hivm("load store copy nd2nz nz2nd fixpipe"), "func.call"}

LEGAL_OPS = {
    Stage.HFUSION: _EVERYWHERE | _ON_TENSORS | _HFUSION | {COPY, "memref.alloc"},
    Stage.TENSORS: _EVERYWHERE | _ON_TENSORS | _VECTOR_INSTRUCTIONS | {COPY, "memref.alloc"},
    Stage.BUFFERS: _EVERYWHERE | _ON_BUFFERS | {COPY, "memref.alloc"},
    Stage.HIVM: _EVERYWHERE | _ON_BUFFERS | _hivm("pointer_cast"),
}


def verify_stage(function: Op, stage: Stage, wanted_by: str = "") -> None:
    verify(function)
    here = f"at the stage {stage.name}" + (f", which {wanted_by} takes" if wanted_by else "")
    for attrs in abi.argument_attrs(function):
        _verify_attributes(function, "argument", attrs, stage, here)
    for op in function.walk():
        require(op.name in LEGAL_OPS[stage], op, f"is not legal {here}")
        _verify_attributes(op, op.name, op.attrs, stage, here)
        for value in (*op.results, *(arg for block in op.blocks for arg in block.args)):
            if not _is_legal(value, stage):
                require(False, op, f"has the type {value.type}, which is not legal {here}")
        if op.name == "hivm.hir.custom":
            require(tile.custom_op(op), op, f"calls {op.attrs['name']!r}, which is not declared")


def _is_legal(value: Value, stage: Stage) -> bool:
    if value.is_tensor:
        return stage in Stage.HFUSION | Stage.TENSORS
    return not value.is_memref or stage == Stage.HFUSION or value.memref.memory is not None


def _verify_attributes(op: Op, owner: str, attrs: dict[str, Any], stage: Stage, here: str) -> None:
    for name, value in attrs.items():
        if name.partition(".")[0] == "tile":
            declared = tile.ATTRIBUTES.get(name)
            legal = (
                declared is not None
                and stage in declared.stages
                and owner in (declared.owners or [owner])
                and isinstance(
                    value, declared.type | Number if declared.type is int else declared.type
                )
            )
            require(legal, op, f"has the attribute {name}, which is not legal {here}")
