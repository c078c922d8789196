"""The Cube's matrix product."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import AccessError, CompileError
from ...ir import numerics
from ...ir.core import Op
from ...ir.numerics import Array
from ...ir.ops import SCALED_MATMUL, SCALES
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


@decodes(SCALED_MATMUL)
def _scaled_mmad(decoder: Decoder, op: Op) -> Step:
    """As `product`, with the two scales as further inputs, which it reads from L1."""
    plain, element = product(decoder, op), op["a"].element
    if [op[side].memref.memory for side in ("a", "b", *SCALES)] != ["L0A", "L0B", "L1", "L1"]:
        raise CompileError("a scaled product takes its operands from L0, and its scales from L1")

    def bind(a: Ref, b: Ref, fresh: bool, m: int, k: int, n: int, c: Ref, *scales: Ref) -> Any:
        assert plain.bind
        (ins, outs), groups = plain.bind(a, b, fresh, m, k, n, c), -(-k // numerics.SCALE_GROUP)
        shapes = (m, groups), (groups, n)
        more = [matrix(op, decoder.chip, ref, 0, 0, *shape) for ref, shape in zip(scales, shapes)]
        return [*ins[:2], *more, *ins[2:]], outs

    def compute(a: Array, b: Array, a_scale: Array, b_scale: Array, *total: Array) -> Any:
        sides = [_decoded(x, "float4_e2m1fn") if element.bits == 4 else x for x in (a, b)]
        scales = [_decoded(x, "float8_e8m0fnu") for x in (a_scale, b_scale)]
        result = numerics.scaled_matmul(*map(numerics.widened, sides), *scales)
        return np.add(result, total[0], out=result) if total else result

    def propagate(marks: list[Any], data: list[Any]) -> Any:
        assert plain.propagate
        sides = np.concatenate(marks[0:3:2], 2), np.concatenate(marks[1:4:2], 1)
        return plain.propagate([*sides, *marks[4:]], data)

    known = {element, op["b"].element} <= decoder.chip.scaled_types
    fault = "" if known else f"the Cube of {decoder.chip.name} has no scaled product of {element}"
    instruction = replace(
        plain, bind=bind, compute=compute, wide=compute, propagate=propagate, fault=fault
    )
    names = ("a", "b", "init", "m", "k", "n", "dst", *SCALES)
    return issuing(decoder, instruction, [op[name] for name in names])


def _decoded(codes: Array, name: str) -> Array:
    values: Array = _values_of(name)[codes.view(np.uint8)]
    return values


@functools.cache
def _values_of(name: str) -> Array:
    return np.arange(256, dtype=np.uint8).view(numerics.dtype_named(name)).astype(np.float32)
