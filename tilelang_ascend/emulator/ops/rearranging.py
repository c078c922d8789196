"""The Vector ops that only Huawei's compiler makes: channels, and the high half of a product."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ir import numerics
from ...ir.core import Op
from ...ir.numerics import Array
from ..machine.decoder import Decoder, Step, decodes
from ..machine.log import Instruction
from ..machine.refs import Ref, access_of
from .vector import issuing, vector_instruction


@decodes("hivm.hir.vdeinterleave")
def _deinterleave(decoder: Decoder, op: Op) -> Step:
    """The source is either whole, or already a view of the first channel."""
    count, outputs = op.attrs.get("channel_num", 2), op.group("dst")
    first = int(op.case("index_mode", "ALL_CHANNELS") == "CHANNEL_1")

    def bind(source: Ref, *targets: Ref) -> tuple[list[Any], list[Any]]:
        step = source.strides[-1]
        whole = step != count
        strides, apart = (
            (*source.strides[:-1], step * count if whole else step),
            step if whole else 1,
        )
        channels = [
            access_of(source, target.sizes, strides, (first + at) * apart)
            for at, target in enumerate(targets)
        ]
        return channels, [access_of(target) for target in targets]

    def same(*channels: Array) -> Any:
        return channels if outputs[1:] else channels[0]

    instruction = Instruction(
        op, "V", bind, same, propagate=lambda marks, _: same(*marks), alignment="any"
    )
    return issuing(decoder, instruction, [op["src"], *outputs])


@decodes("hivm.hir.vinterleave")
def _interleave(decoder: Decoder, op: Op) -> Step:
    def interleave(*channels: Array) -> Any:
        stacked = np.stack(np.broadcast_arrays(*channels), -1)
        return stacked.reshape(*stacked.shape[:-2], -1)

    return vector_instruction(
        decoder, op, interleave, propagate=lambda marks, _: interleave(*marks)
    )


@decodes("hivm.hir.vmulext", "hivm.hir.vmulextui", "hivm.hir.vmulextended")
def _extended_product(decoder: Decoder, op: Op) -> Step:
    """Gives the low half and the high half."""
    element = op["dst"].element
    prepare = numerics.unsigned if op.name.endswith("ui") else np.asarray

    def halves(x: Array, y: Array) -> Any:
        product = prepare(x).astype(np.int64) * prepare(y).astype(np.int64)
        return product.astype(element.numpy), (product >> element.bits).astype(element.numpy)

    return vector_instruction(decoder, op, halves)
