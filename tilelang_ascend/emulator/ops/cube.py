"""The Cube's matrix product."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...errors import AccessError, CompileError
from ...ir import numerics
from ...ir.core import Op
from ...ir.numerics import Array
from ..machine.decoder import Decoder, Step, decodes
from ..machine.log import Instruction
from ..machine.refs import Ref
from .macro_matmul import MacroProduct
from .transfers import matrix
from .vector import issuing

LARGEST_SIDE = 4095


def product(decoder: Decoder, op: Op) -> Instruction:
    """Takes A in L0A, B in L0B, whether to overwrite, m, k, n, and C in L0C."""
    chip, element = decoder.chip, op["a"].element

    def bind(
        a: Ref, b: Ref, fresh: bool, m: int, k: int, n: int, c: Ref
    ) -> tuple[list[Any], list[Any]]:
        if max(m, k, n) > LARGEST_SIDE:
            raise AccessError(
                f"a product of {m} x {k} x {n} exceeds the Cube's {LARGEST_SIDE}", op.loc
            )
        total = matrix(op, chip, c, 0, 0, m, n)
        ins = [matrix(op, chip, a, 0, 0, m, k), matrix(op, chip, b, 0, 0, k, n)]
        return ins if fresh else [*ins, total], [total]

    def compute(a: Array, b: Array, total: Array | None = None) -> Any:
        result = numerics.matmul(a, b)
        return result if total is None else np.add(result, total, out=result)

    def propagate(marks: list[Any], _: list[Any]) -> Any:
        rows, columns = (
            marks[0].max(2, keepdims=True, initial=0),
            marks[1].max(1, keepdims=True, initial=0),
        )
        return np.maximum(np.maximum(rows, columns), marks[2] if marks[2:] else 0)

    known = element in chip.matmul_types and element.bits == op["b"].element.bits
    fault = "" if known else f"the Cube of {chip.name} cannot multiply {element.numpy}"
    return Instruction(
        op, "M", bind, compute, wide=compute, propagate=propagate, uniform=(2, 3, 4, 5), fault=fault
    )


@decodes("hivm.hir.mmadL1")
def _mmad(decoder: Decoder, op: Op) -> Step:
    memories = [op[side].memref.memory for side in ("a", "b", "dst")]
    if memories == ["L1", "L1", "L0C"]:
        return MacroProduct(decoder, op, product(decoder, op)).step()
    if memories != ["L0A", "L0B", "L0C"]:
        raise CompileError(
            "a product takes its operands from L1, or from L0A and L0B, and puts its result in L0C"
        )
    return issuing(decoder, product(decoder, op), op.operands[:7])
