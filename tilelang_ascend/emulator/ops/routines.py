"""Vector library routines that HIVM has no op for: gathering by position, and sorting."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ir import numerics
from ...ir.core import Op
from ...ir.numerics import Array
from ..machine.decoder import Decoder, Step
from .vector import CUSTOM, vector_instruction


def _gathered(table: Array, positions: Array, outside: Any) -> Any:
    inside = (positions >= 0) & (positions < table.shape[-1])
    found = np.take_along_axis(table, np.where(inside, positions, 0), -1)
    return found if inside.all() else np.where(inside, found, np.array(outside, table.dtype))


def _take(decoder: Decoder, op: Op) -> Step:
    """A position outside the table reads whatever lies there, which a NaN stands for."""
    junk = np.nan if op["dst"].element.is_float else -1

    def spread(marks: list[Any], data: list[Any]) -> Any:
        return np.maximum(_gathered(marks[0], data[1], 0), marks[1])

    return vector_instruction(decoder, op, lambda x, at: _gathered(x, at, junk), spread=spread)


def _descending_order(decoder: Decoder, op: Op) -> Step:
    return vector_instruction(
        decoder,
        op,
        lambda keys: np.argsort(-numerics.widened(keys), -1, kind="stable"),
        spread=lambda marks, _: marks[0].max(-1, keepdims=True, initial=0),
    )


CUSTOM.update(take=_take, descending_order=_descending_order)
