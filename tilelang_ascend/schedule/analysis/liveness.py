"""When a tensor is last used."""

from __future__ import annotations

from ...ir.core import Op, Value
from ...ir.ops import LOOPS, RESHAPES

TENSOR_VIEWS = (*RESHAPES, "tensor.extract_slice", "hivm.hir.bitcast")


def base_of(value: Value) -> Value:
    while op := value.defined_by(*TENSOR_VIEWS):
        value = op["src"]
    return value


def readers(value: Value) -> list[Op]:
    """The users of a tensor and of its views."""
    found = []
    for user in value.users:
        found += readers(user.result) + [user] if user.name in TENSOR_VIEWS else [user]
    return found


class Liveness:
    def __init__(self, function: Op) -> None:
        self.order = {op: number for number, op in enumerate(function.walk())}

    def dies_at(self, value: Value, op: Op) -> bool:
        """Whether nothing reads `value` after `op` has started."""
        base = base_of(value)
        around = list(op.ancestors())
        inner = around[: around.index(base.block.op)]
        if any(other.name in LOOPS for other in inner[1:]):
            return False
        others = [user for user in readers(base) if user is not op]
        return all(self.order[user] < self.order[op] or _exclusive(user, inner) for user in others)


def _exclusive(user: Op, around: list[Op]) -> bool:
    """Whether `user` is in the other branch of one of the ops `around`."""
    for inner, outer in zip(around, around[1:]):
        if outer.name == "scf.if" and outer in user.ancestors():
            return user.ancestor_in(inner.block) is None
    return False
