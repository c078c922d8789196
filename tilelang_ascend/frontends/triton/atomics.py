"""The front end spells an atomic as a `linalg.generic` that updates GM in place.

linalg.generic ins(%gm, %tile) outs(%gm) {GenericAtomicRMW = "add"}
    =>    hfusion.store {atomic_kind = add} ins(%tile) outs(%gm)
"""

from __future__ import annotations

from ...errors import CompileError
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.shapes import index_list, shape_of

_KIND = "GenericAtomicRMW"
_STORES = {kind: kind for kind in ("add", "max", "min", "and", "or", "xor", "umax", "umin")}
_STORES |= {"fadd": "add", "exch": "xchg", "xchg": "xchg"}


def rewrite_atomics(function: Op) -> None:
    for op in function.find("linalg.generic"):
        if _KIND in op.attrs:
            _rewrite(op)


def _rewrite(op: Op) -> None:
    b, kind, target = TensorBuilder.before(op), op.attrs[_KIND], op["dst"]
    values = [_as_tensor(b, value) for value in op.group("src")[1:]]
    values = [x if x.is_tensor else b.fill(x, shape_of(target)) for x in values]
    if kind == "cas":
        b.op("hfusion.atomic_cas", src=values, dst=target)
    elif kind in _STORES:
        b.write(values[0], target, _STORES[kind])
    else:
        raise CompileError(f"the atomic `{kind}` is not supported", op.loc)
    op.erase()


def _as_tensor(b: TensorBuilder, value: Value) -> Value:
    if not value.is_memref:
        return value
    if op := value.defined_by("bufferization.to_memref"):
        return op["src"]
    if op := value.defined_by("memref.subview"):
        whole = _as_tensor(b, op["src"])
        return b.slice(whole, index_list(op, "offsets"), index_list(op, "sizes"))
    reads = [op for op in value.users if op.name == "bufferization.to_tensor"]
    earlier = [op for op in reads if op.block is b.block and _precedes(op, b.next_op)]
    return earlier[0].result if earlier else b.to_tensor(value)


def _precedes(op: Op, other: Op | None) -> bool:
    return other is None or op.block.ops.index(op) < op.block.ops.index(other)
