"""From Triton's IR to the Linalg that Triton-Ascend gives Huawei's compiler.

The 3.2.0 wheel's own translation crashes on, or silently changes, many kernels that later releases
take. This one makes the same kind of program: a DMA for each strided run of an access, and a loop
over whatever is irregular. Each step rewrites the function in place.
"""

from __future__ import annotations

from ....errors import TileError, locate
from ....ir import abi
from ....ir.builders.hfusion import TensorBuilder
from ....ir.core import Op
from ....ir.effects import has_effect
from ....ir.simplify import remove_dead_code
from . import reductions, tiles  # noqa: F401  (they fill the table of rules)
from .accesses import Memory
from .control import drop_unchanged_values, single_function
from .induction import carry_scalars
from .offsets import ACCESSES, pointers_to_offsets
from .parsing import read_ttir
from .rules import RULES
from .signature import to_kernel
from .sinking import sink_cheap_tiles
from .vector_cores import number_vector_cores


def to_linalg(text: str, name: str) -> Op:
    """`text` is TTIR in MLIR's generic form."""
    module = read_ttir(text, name)
    function = to_kernel(single_function(module))
    pointers_to_offsets(function)
    drop_unchanged_values(function)
    carry_scalars(function)
    number_vector_cores(function)
    memory = Memory(function)
    # Accesses and reductions come first, since they read the ops that compute positions.
    for op in function.find(*ACCESSES):
        memory.lower(op)
    for op in function.find("tt.reduce", "tt.scan"):
        _apply_rule(op)
    remove_dead_code(function, _has_effect)
    sink_cheap_tiles(function)
    for op in function.find(*RULES):
        _apply_rule(op)
    remove_dead_code(function)
    return abi.new_module(module.loc, [function.detach()])


def _has_effect(op: Op) -> bool:
    return not op.results if op.name in RULES else has_effect(op)


def _apply_rule(op: Op) -> None:
    try:
        results = RULES[op.name](TensorBuilder.before(op), op)
    except TileError as error:
        raise locate(error, op.loc) from None
    op.replace_with(*(results if isinstance(results, list) else [results]))
