"""Makes constant and broadcast tiles where they are used.

Triton hoists them out of loops and shares them, which is free in a GPU's registers. In UB each
would hold a whole tile for as long as the kernel runs.
"""

from __future__ import annotations

from ....ir.core import Op

_CHEAP = ("arith.constant", "tt.splat", "tt.broadcast")


def sink_cheap_tiles(function: Op) -> None:
    for op in reversed(function.find(*_CHEAP)):
        for user in list(op.result.users) if op.result.is_tensor else ():
            copy = user.block.insert(user.block.ops.index(user), op.clone())
            copy.loc = user.loc
            user.replace_operand(op.result, copy.result)
