"""Replaces each pointer by integers: the number of its root, and an offset in elements.

A root is an argument, or the heap for a pointer that was made from an integer. A block pointer also
has a shape, strides and a position. Loops and branches carry all these as they would any integer.

    %q = addptr %p, %i; load %q, %mask    =>    load %p.root, (%p.offset + %i), %mask

Afterwards an access has the operands root, offset and mask, and then its values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ....errors import CompileError, TileError, locate
from ....ir import abi
from ....ir.builders.base import Builder
from ....ir.core import Op, Value
from ....ir.dialects.memref import ADDRESS_OF
from ....ir.index import constant_of
from ....ir.types import I32, I64, INDEX, Scalar, Tensor, Type
from .arithmetic import Tiles
from .control import merged_values, sources_of
from .parsing import Pointer, number, numbers, pointer_type, shape

POINTER_TO, HEAP = "tt.pointer_to", -1
ACCESSES = LOAD, STORE, ATOMIC, SWAP = "tt.load", "tt.store", "tt.atomic_rmw", "tt.atomic_cas"
MOVES = ("tt.splat", "tt.broadcast", "tt.expand_dims", "tt.reshape", "tt.trans")
_SELECTS = ("arith.select", "tt.cat", "tt.join", "tt.split", "tensor.extract")
_PAD_WITH_NAN = 2

Parts = list[Value]


def root_number(b: Builder, position: int) -> Value:
    return b.constant(position, I32)


def roots_of(root: Value) -> list[int]:
    """The numbers that a pointer's root can be."""
    found, seen, work = set(), set(), [root]
    while work:
        for source in sources_of(work.pop()):
            if (known := constant_of(source)) is not None:
                found.add(int(known))
            elif source not in seen and source.op:
                seen.add(source)
                work += [x for x in source.op.operands if x.element is I32]
    return sorted(found)


def _part_types(pointer: Pointer) -> list[Type]:
    if pointer.is_block:
        return [I32, *[I64] * (1 + 3 * len(pointer.shape))]
    return [Tensor(pointer.shape, kind) if pointer.shape else kind for kind in (I32, I64)]


def _pointer(value: Value) -> Pointer:
    pointer = pointer_type(value.type)
    assert pointer
    return pointer


def pointers_to_offsets(function: Op) -> None:
    parts: dict[Value, Parts] = {}
    regions = function.find("scf.for", "scf.while", "scf.if")
    for op in regions:
        op.results = _expanded(op.results, parts)
        for block in op.blocks:
            block.args = _expanded(block.args, parts)
    for op in function.body.walk():
        try:
            _rewrite(op, parts)
        except TileError as error:
            raise locate(error, op.loc) from None
    assert not any(pointer_type(x.type) for op in regions for x in merged_values(op))


def _expanded(values: Sequence[Value], parts: dict[Value, Parts]) -> list[Value]:
    for value in values:
        if pointer := pointer_type(value.type):
            parts[value] = [Value(type_, value.owner) for type_ in _part_types(pointer)]
    return _flattened(values, parts)


def _flattened(values: Sequence[Value], parts: dict[Value, Parts]) -> list[Value]:
    return [part for value in values for part in parts.get(value, [value])]


def _rewrite(op: Op, parts: dict[Value, Parts]) -> None:
    if not any(x in parts for x in op.operands) and op.name not in (POINTER_TO, "tt.int_to_ptr"):
        return
    b = Tiles.before(op)
    if op.name.startswith("scf."):
        group = "inits" if op.regions else "values"
        op.set_group(group, _flattened(op.group(group), parts))
    elif op.name in (*MOVES, *_SELECTS, "tensor.extract_slice", "tensor.insert_slice"):
        _move_each_part(op, parts)
    elif op.name in _MAKERS:
        parts[op.result] = _MAKERS[op.name](b, op, *_flattened(op.operands, parts))
        op.erase()
    elif op.name in _USERS:
        op.replace_with(*_USERS[op.name](b, op, parts[op.operands[0]], *op.operands[1:]))
    else:
        raise CompileError(f"`{op.name}` is not supported on pointers")


def _move_each_part(op: Op, parts: dict[Value, Parts]) -> None:
    for at, type_ in enumerate(_part_types(_pointer(op.result))):
        copy = op.clone({x: parts[x][at] for x in op.operands if x in parts})
        for old, new in zip(op.results, Builder.before(op).insert(copy).results):
            new.type = type_
            parts.setdefault(old, []).append(new)
    op.erase()


def _rescaled(b: Tiles, offset: Value, old: int, new: int) -> Value:
    """From elements of `old` bytes to elements of `new` bytes."""
    if old == new:
        return offset
    name = "arith.muli" if old > new else "arith.divsi"
    return b.binary(name, offset, b.spread(max(old // new, new // old), offset))


def _size(value: Value) -> int:
    return _pointer(value).element.numpy.itemsize


def _from_integer(b: Tiles, op: Op, address: Value) -> Parts:
    root = b.splat(root_number(b, HEAP), shape(address))
    return [root, _rescaled(b, address, 1, _size(op.result))]


def _block(b: Tiles, op: Op, root: Value, *numbers: Value) -> Parts:
    """A descriptor has no position until it is accessed."""
    missing = len(_part_types(_pointer(op.result))) - 1 - len(numbers)
    return [root, *map(b.widened, numbers), *[b.constant(0, I64)] * missing]


def _advanced(b: Tiles, block: Parts, steps: Sequence[Value]) -> Parts:
    fixed, position = block[: -len(steps)], block[-len(steps) :]
    return [*fixed, *(b.plus(at, step) for at, step in zip(position, steps))]


def _advance(b: Tiles, op: Op, *values: Value) -> Parts:
    rank = len(op.operands) - 1
    return _advanced(b, list(values[:-rank]), values[-rank:])


_MAKERS: dict[str, Callable[..., Parts]] = {
    POINTER_TO: lambda b, op, root: [root, b.constant(0, I64)],
    "tt.addptr": lambda b, op, root, offset, step: [root, b.plus(offset, step)],
    "tt.bitcast": lambda b, op, root, offset: [
        root,
        _rescaled(b, offset, _size(op.operands[0]), _size(op.result)),
    ],
    "tt.int_to_ptr": _from_integer,
    "tt.make_tensor_ptr": _block,
    "tt.make_tensor_descriptor": _block,
    "tt.advance": _advance,
}


def _to_integer(b: Tiles, op: Op, pointer: Parts) -> list[Value]:
    root, offset = pointer
    function = next(outer for outer in op.ancestors() if outer.name == "func.func")
    base = b.spread(0, offset)
    for position, argument in enumerate(abi.KernelSignature(function).arguments):
        if argument.is_memref and position in _known_roots(root, position):
            start = b.convert("arith.index_cast", b.convert(ADDRESS_OF, argument, INDEX), I64)
            is_this = b.test("eq", root, b.spread(position, root))
            base = b.choose(is_this, b.splat(start, shape(offset)), base)
    return [b.plus(base, _rescaled(b, offset, _size(op.operands[0]), 1))]


def _known_roots(root: Value, otherwise: int) -> list[int]:
    """Inside a loop, what it will carry round is not rewritten yet."""
    while op := root.defined_by(*MOVES):
        root = op.operands[0]
    return [otherwise if (known := constant_of(root)) is None else int(known)]


def _lanes_of_block(
    b: Tiles, block: Parts, sizes: tuple[int, ...], checked: Sequence[int]
) -> tuple[Value, Value, Value]:
    """The root, offset and mask of each element."""
    (root, start, *rest), rank = block, len(sizes)
    offset, mask = b.splat(start, sizes), b.true(sizes)
    for axis, (limit, stride, first) in enumerate(zip(rest, rest[rank:], rest[2 * rank :])):
        at = b.plus(b.splat(first, sizes), b.position(axis, sizes))
        offset = b.plus(offset, b.binary("arith.muli", at, b.splat(stride, sizes)))
        if axis in checked:
            mask = b.binary("arith.andi", mask, b.test("sge", at, b.spread(0, at)))
            mask = b.binary("arith.andi", mask, b.test("slt", at, b.splat(limit, sizes)))
    return b.splat(root, sizes), offset, mask


def _access(b: Tiles, op: Op, name: str, *operands: Value) -> list[Value]:
    types = [result.type for result in op.results]
    return b.insert(Op(name, op.loc, [operands], types, op.attrs)).results


def _padding(b: Tiles, op: Op, element: Scalar) -> Value:
    padding = float("nan") if number(op, "padding") == _PAD_WITH_NAN else 0
    return b.splat(b.constant(padding, element), shape(op.result))


def _load(b: Tiles, op: Op, pointer: Parts, *rest: Value) -> list[Value]:
    kind = _pointer(op.operands[0])
    if not kind.is_block:
        return _access(b, op, LOAD, *pointer, *(rest or [b.true(kind.shape)]))
    lanes = _lanes_of_block(b, pointer, kind.shape, numbers(op, "boundaryCheck"))
    return _access(b, op, LOAD, *lanes, _padding(b, op, op.result.element))


def _store(
    b: Tiles, op: Op, pointer: Parts, value: Value, mask: Value | None = None
) -> list[Value]:
    kind = _pointer(op.operands[0])
    if not kind.is_block:
        return _access(b, op, op.name, *pointer, mask or b.true(kind.shape), value)
    lanes = _lanes_of_block(b, pointer, kind.shape, numbers(op, "boundaryCheck"))
    return _access(b, op, STORE, *lanes, value)


def _swap(b: Tiles, op: Op, pointer: Parts, *values: Value) -> list[Value]:
    return _access(b, op, SWAP, *pointer, b.true(shape(op.result)), *values)


def _descriptor_access(b: Tiles, op: Op, block: Parts, *rest: Value) -> list[Value]:
    sizes = _pointer(op.operands[0]).shape
    moved = _advanced(b, block, rest[-len(sizes) :])
    lanes = _lanes_of_block(b, moved, sizes, range(len(sizes)))
    if op.results:
        return _access(b, op, LOAD, *lanes, _padding(b, op, op.result.element))
    return _access(b, op, STORE, *lanes, rest[0])


def _select_rows(b: Tiles, op: Op, pointer: Parts, index: Value, *rest: Value) -> list[Value]:
    """`index_select_simd`: a window of a dense array, with `index` as its positions on an axis."""
    sizes, (root, start) = shape(op.result), pointer
    offset = b.splat(b.constant(0, I64), sizes)
    for axis, (extent, first) in enumerate(zip(rest, rest[len(sizes) :])):
        if axis == number(op, "dim"):
            at = b.along(index, axis, sizes)
        else:
            at = b.plus(b.splat(b.widened(first), sizes), b.position(axis, sizes))
        offset = b.plus(b.binary("arith.muli", offset, b.splat(b.widened(extent), sizes)), at)
    offset = b.plus(offset, b.splat(start, sizes))
    return _access(b, op, LOAD, b.splat(root, sizes), offset, b.true(sizes))


_USERS: dict[str, Callable[..., list[Value]]] = {
    LOAD: _load,
    STORE: _store,
    ATOMIC: _store,
    SWAP: _swap,
    "tt.descriptor_load": _descriptor_access,
    "tt.descriptor_store": _descriptor_access,
    "tt.index_select_simd": _select_rows,
    "tt.ptr_to_int": _to_integer,
    "tt.annotation": lambda b, op, pointer: [],
}
