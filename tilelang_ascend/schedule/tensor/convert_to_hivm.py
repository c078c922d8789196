"""HFusion to HIVM on tensors.

Needs a tile-level function. Afterwards every tensor op is a HIVM op, a view, a pin or a
`linalg.copy`; arguments are in GM; and a `while` tests a carried flag, so it has one real body.

    %a = memref.alloc; memref.copy %view, %a; %t = to_tensor %a    =>    %t = linalg.copy %view
    linalg.elemwise_binary {add} ins(%t, %u)                       =>    hivm.hir.vadd ins(%t, %u)
"""

from __future__ import annotations

from collections.abc import Callable

from ...errors import CompileError, TileError, locate
from ...ir import abi, tile
from ...ir.builders.hfusion import identity_of
from ...ir.builders.hivm import HivmBuilder, is_zero, splat_value
from ...ir.core import Block, Op, Value
from ...ir.effects import ops_between, written_roots
from ...ir.elementwise import BY_HFUSION, ELEMENTWISE
from ...ir.index import constant_of, expr_of
from ...ir.ops import COPY, PIN, RESHAPES, memory_of
from ...ir.registry import Registry
from ...ir.shapes import index_list, kept_axes, largest, root_of, shape_of
from ...ir.simplify import simplify
from ...ir.types import I1
from ..analysis.views import set_memory
from ..context import Context

Rule = Callable[[HivmBuilder, Op], Value | list[Value] | None]
# A rule returns the op's new results, or `None` to keep the op.
RULES: Registry[Rule] = Registry()
rule = RULES.register
_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "max", "min": "min"}
_REDUCTIONS |= {"and": "andi", "or": "ori", "xor": "xori"}
_AS_THEY_ARE = (PIN, *RESHAPES, "tensor.empty", "tensor.extract", "bufferization.to_tensor")


def convert_to_hivm(function: Op, context: Context) -> None:
    _require_bounds(function)
    for argument in function.body.args:
        if argument.is_memref:
            set_memory(argument, "GM")
    abi.update_signature(function)
    for op in function.find("scf.while"):
        _test_at_the_end(op)
    for op in function.find("memref.alloc"):
        if op.result.memref.memory is None and not _becomes_load(op):
            set_memory(op.result, "UB")
    for op in function.body.walk():
        if op.parent and op.operands and op.block.op.name.startswith(("scf.", "func.")):
            try:
                _convert(op)
            except TileError as error:
                raise locate(error, op.loc) from None
    simplify(function)


def _convert(op: Op) -> None:
    if op.name in RULES:
        results = RULES[op.name](HivmBuilder.before(op), op)
        if results is not None:
            op.replace_with(*([results] if isinstance(results, Value) else results))
        return
    known = op.name in _AS_THEY_ARE or op.name.startswith(("hivm.", "scf.", "memref."))
    if not known and any(value.is_tensor for value in (*op.operands, *op.results)):
        raise CompileError(f"the op `{op.name}` is not supported on tensors")


def _require_bounds(function: Op) -> None:
    """Every later pass takes a tile to have a largest size."""
    for op in function.body.walk():
        for tensor in (x for x in op.results if x.is_tensor and None in x.shaped.shape):
            try:
                largest(shape_of(tensor))
            except CompileError as error:
                raise locate(error, op.loc) from None


def _test_at_the_end(op: Op) -> None:
    before, after = op.blocks

    def test(b: HivmBuilder, carried: tuple[Value, ...]) -> list[Value]:
        mapping = dict(zip(before.args, carried))
        for inner in before.ops[:-1]:
            b.insert(inner.clone(mapping))
        going, *values = (mapping.get(value, value) for value in before.terminator.operands)
        return [*values, going]

    op.set_group("inits", test(HivmBuilder.before(op), op.operands))
    end = after.terminator
    end.set_group("values", test(HivmBuilder.before(end), end.operands))
    for inner in list(before.ops):
        inner.erase()
    after.add_arg(I1)
    op.add_result(I1)
    head = op.regions[0][0] = Block(value.type for value in op.operands)
    head.parent = op
    head.append(Op("scf.condition", op.loc, [head.args[-1:], head.args]))


def _becomes_load(alloc: Op) -> bool:
    """Recognise a buffer that is filled, copied into at its corner, and then read as a tensor."""
    users = list(alloc.result.users)
    corners = [op for op in users if op.name == "memref.subview" and _is_corner(op)]
    users = [op for op in users if op not in corners] + [u for c in corners for u in c.result.users]
    fills, copies, reads = (
        [op for op in users if op.name == name]
        for name in ("linalg.fill", "memref.copy", "bufferization.to_tensor")
    )
    if len(copies) != 1 or len(reads) != 1 or len(fills) > 1 or len(users) != 2 + len(fills):
        return False
    copy, read = copies[0], reads[0]
    ops = alloc.block.ops
    if copy not in ops or read not in ops or ops.index(copy) > ops.index(read):
        return False
    if copy["src"].memref.memory != "GM" or read["src"] is not alloc.result:
        return False
    padding = [fill["src"] for fill in fills]
    if fills and (
        fills[0] not in ops_between(alloc, copy)
        or padding[0].block not in (alloc.block, *(a.parent for a in alloc.ancestors()))
    ):
        return False
    sources = [copy["src"], *padding]
    loaded = HivmBuilder.before(copy).into_new(
        COPY, sources, shape_of(alloc.result), read.result.element
    )
    read.replace_with(loaded)
    for op in (copy, *fills):
        op.erase()
    return True


def _is_corner(view: Op) -> bool:
    plain = not any(index_list(view, "offsets")) and set(index_list(view, "strides")) <= {1}
    return plain and view.result.shaped.rank == view["src"].shaped.rank


@rule("linalg.elemwise_unary", "linalg.elemwise_binary")
@rule("hfusion.elemwise_unary", "hfusion.elemwise_binary")
def _elementwise(b: HivmBuilder, op: Op) -> Value:
    function, sources = f"{op.name.partition('.')[0]}.{op.case('fun')}", op.group("src")
    if function in ("linalg.floor", "linalg.ceil"):
        return b.vcast(sources[0], sources[0].element, op.case("fun"))
    if function not in BY_HFUSION:
        raise CompileError(f"the elementwise function `{function}` is not supported")
    return b.apply(BY_HFUSION[function].name, *_spread(b, op))


def _spread(b: HivmBuilder, op: Op) -> list[Value]:
    return [x if x.is_tensor else b.fill(x, shape_of(op.result)) for x in op.group("src")]


@rule("hfusion.compare")
def _compare(b: HivmBuilder, op: Op) -> Value:
    name = op.case("compare_fn")[1:]
    if name not in ELEMENTWISE:
        raise CompileError(f"the comparison `{op.case('compare_fn')}` is not supported")
    return b.apply(name, *_spread(b, op))


@rule("hfusion.select")
def _select(b: HivmBuilder, op: Op) -> Value:
    return b.apply("select", *_spread(b, op))


@rule("hfusion.cast")
def _cast(b: HivmBuilder, op: Op) -> Value:
    unsigned = op.case("cast") == "cast_unsigned"
    return b.vcast(op["src"], op.result.element, op.case("round_mode", "rint"), unsigned)


@rule("hfusion.bitcast")
def _bitcast(b: HivmBuilder, op: Op) -> Value:
    return b.convert("hivm.hir.bitcast", op["src"], op.result.type)


@rule("linalg.fill")
def _fill(b: HivmBuilder, op: Op) -> Value | list[Value]:
    filled = b.fill(op["src"], shape_of(op["dst"]))
    return filled if op.results else b.write(filled, op["dst"]).results


@rule("linalg.broadcast")
def _broadcast(b: HivmBuilder, op: Op) -> Value:
    shape = shape_of(op.result)
    if scalar := splat_value(op["src"]):
        return b.fill(scalar, shape)
    sizes = iter(shape_of(op["src"]))
    ones = tuple(1 if axis in op.attrs["dimensions"] else next(sizes) for axis in range(len(shape)))
    return b.spread(b.reshape(op["src"], ones), shape)


@rule("linalg.transpose")
def _transpose(b: HivmBuilder, op: Op) -> Value:
    return b.transpose(op["src"], op.attrs["permutation"])


def combiner_of(body: Block) -> str | None:
    """The elementwise op that a reduction's body applies to its two arguments."""
    step = body.ops[0]
    if len(body.ops) != 2 or len(body.args) != 2 or set(step.operands) != set(body.args):
        return None
    names = (
        n
        for n in _REDUCTIONS
        if step.name in (ELEMENTWISE[n].on_floats, ELEMENTWISE[n].on_integers)
    )
    return next(names, None)


@rule("linalg.reduce")
def _reduce(b: HivmBuilder, op: Op) -> Value:
    combiner, value, init = combiner_of(op.body), op["src"], op["dst"]
    if combiner is None:
        raise CompileError(
            "this linalg.reduce does not add, multiply, or take a maximum or minimum"
        )
    for axis in reversed(op.attrs["dimensions"]):
        value = b.vreduce(value, _REDUCTIONS[combiner], axis)[0]
    value = b.reshape(value, shape_of(op.result))
    start = splat_value(init)
    if init.defined_by("tensor.empty") or (
        start and constant_of(start) == identity_of(combiner, init.element)
    ):
        return value
    return b.apply(combiner, init, value)


@rule("hfusion.reduce_with_index")
def _reduce_with_index(b: HivmBuilder, op: Op) -> list[Value]:
    side = "left" if op.attrs.get("tie_break_left", True) else "right"
    kind = f"{op.case('reduce_kind')}_with_index_{side}"
    found = b.vreduce(op["src"], kind, op.attrs["dimensions"][0])
    return [b.reshape(value, shape_of(op.result)) for value in found]


@rule("hfusion.cumsum", "hfusion.cumprod")
def _scan(b: HivmBuilder, op: Op) -> Value:
    attrs = {"cum_dims": op.attrs["cum_dims"], "reverse": op.attrs.get("reverse", False)}
    name, source = op.name.replace("hfusion.", "hivm.hir.v"), op["src"]
    return b.into_new(name, [source], shape_of(source), source.element, attrs)


@rule("hfusion.sort")
def _sort(b: HivmBuilder, op: Op) -> list[Value]:
    inits = [b.empty(shape_of(op["src"]), result.element) for result in op.results]
    attrs = {name: op.attrs[name] for name in ("descending", "sort_axis")}
    types = [init.type for init in inits]
    return b.op("hivm.hir.vsort", types, attrs, src=op["src"], dst=inits).results


@rule("hfusion.gather")
def _gather(b: HivmBuilder, op: Op) -> Value:
    """`vgather` works along the last axis."""
    table, positions = (b.swap_axes(x, op.attrs["axis"], -1) for x in op.group("src"))
    init = b.empty(shape_of(positions), table.element)
    attrs = tile.own_attributes(op.attrs)
    taken = b.op("hivm.hir.vgather", [init.type], attrs, src=table, indices=positions, dst=init)
    return b.swap_axes(taken.result, op.attrs["axis"], -1)


@rule("hfusion.flip")
def _flip(b: HivmBuilder, op: Op) -> Value:
    source, attrs = op["src"], {"flip_axis": op.attrs["flip_axis"]}
    return b.into_new("hivm.hir.vflip", [source], shape_of(source), source.element, attrs)


@rule("hfusion.histogram")
def _histogram(b: HivmBuilder, op: Op) -> Value:
    values, result = op["src"], op.result
    if op.group("mask"):
        values = b.apply("select", op["mask"], values, b.like(-1, values))
    attrs = tile.HISTOGRAM.attributes()
    return b.into_new("hivm.hir.custom", [values], shape_of(result), result.element, attrs)


@rule("hfusion.atomic_cas")
def _compare_and_swap(b: HivmBuilder, op: Op) -> list[Value]:
    attrs = tile.COMPARE_AND_SWAP.attributes()
    return b.op("hivm.hir.custom", (), attrs, src=op.group("src"), dst=op["dst"]).results


@rule("hfusion.assert")
def _assert(b: HivmBuilder, op: Op) -> list[Value]:
    attrs = {"debugtype": "assert", "prefix": op.attrs["msg"], "hex": False}
    return b.op("hivm.hir.debug", (), attrs, src=op["condition"]).results


@rule("hfusion.arange")
def _arange(b: HivmBuilder, op: Op) -> Value:
    groups = {name: op.group(name) for name in ("offset", "strides")}
    init = b.empty(shape_of(op.result), op.result.element)
    return b.op("hivm.hir.varange", [init.type], None, (), dst=init, **groups).result


@rule("linalg.matmul", "linalg.batch_matmul")
def _matmul(b: HivmBuilder, op: Op) -> Value:
    left, right = op.group("src")
    if op.name == "linalg.matmul":
        result = b.mmad(left, right)
    else:
        shape = shape_of(op.result)
        element = b.mmad(*(b.empty(shape_of(x)[1:], x.element) for x in (left, right))).element
        loop = b.loop(0, shape[0], 1, [b.empty(shape, element)])
        with b.inside(loop.body):
            at = [expr_of(loop.body.args[0]), 0, 0]
            sizes = [shape_of(x)[1:] for x in (left, right)]
            parts = [b.reshape(b.slice(x, at, (1, *s)), s) for x, s in zip((left, right), sizes)]
            one = b.reshape(b.mmad(*parts), (1, *shape[1:]))
            loop.body.terminator.set_group("values", [b.update(loop.body.args[1], one, at)])
        result = loop.result
    return _added_to_init(b, op, result)


@rule("hfusion.matmul_mx")
def _scaled_matmul(b: HivmBuilder, op: Op) -> Value:
    left, right, left_scale, right_scale = op.group("src")
    swap = right_scale.defined_by("hivm.hir.vtranspose")
    right_scale = swap["src"] if swap else b.transpose(right_scale, (1, 0))
    return _added_to_init(b, op, b.mmad(left, right, left_scale, right_scale))


def _added_to_init(b: HivmBuilder, op: Op, result: Value) -> Value:
    if result.element is not op.result.element:
        result = b.vcast(result, op.result.element)
    unset = is_zero(op["dst"]) or op["dst"].defined_by("tensor.empty")
    return result if unset else b.apply("add", op["dst"], result)


@rule("bufferization.to_tensor")
def _to_tensor(b: HivmBuilder, op: Op) -> Value | None:
    return b.read(op["src"]) if memory_of(op["src"]) == "GM" else None


@rule("bufferization.materialize_in_destination", "hfusion.store")
def _store(b: HivmBuilder, op: Op) -> Value | list[Value]:
    atomic = op.case("atomic_kind", "none")
    if op.results:
        return op["src"]
    return b.write(op["src"], op["dst"], "" if atomic == "none" else atomic).results


@rule("hfusion.load", "memref.copy", COPY)
def _copy(b: HivmBuilder, op: Op) -> Value | list[Value] | None:
    source, target = op["src"], op["dst"]
    if op.results:
        return source if source.is_tensor else None
    if source.is_memref and memory_of(source) == memory_of(target) == "GM":
        if tile.BY_HAND in op.attrs:
            raise CompileError("there is no path from GM to GM; copy through a UB buffer")
        source = b.read(source)
    return b.op(COPY, (), dict(op.attrs), src=source, dst=target).results


@rule("memref.store")
def _scalar_store(b: HivmBuilder, op: Op) -> list[Value] | None:
    """The scalar unit writes GM in whole cache lines, which would clobber other cores' data."""
    if memory_of(op["dst"]) != "GM" or tile.VERBATIM in op.attrs:
        return None
    at = [expr_of(index) for index in op.group("indices")]
    ones = (1,) * len(at)
    return b.write(b.fill(op["value"], ones), b.subview(op["dst"], at, ones)).results


@rule("tensor.extract_slice")
def _slice(b: HivmBuilder, op: Op) -> Value | None:
    if scalar := splat_value(op["src"]):
        return b.fill(scalar, shape_of(op.result))
    offsets, sizes = index_list(op, "offsets"), index_list(op, "sizes")
    if len(kept_axes(op)) == len(sizes):
        return None
    return b.reshape(
        b.slice(op["src"], offsets, sizes, op.attrs["static_strides"]), shape_of(op.result)
    )


@rule("tensor.insert_slice")
def _update(b: HivmBuilder, op: Op) -> Value:
    part = b.reshape(op["src"], index_list(op, "sizes"))
    return b.update(op["dst"], part, index_list(op, "offsets"), op.attrs["static_strides"])


@rule("tensor.insert")
def _insert(b: HivmBuilder, op: Op) -> Value:
    at = [expr_of(index) for index in op.group("indices")]
    return b.update(op["dst"], b.fill(op["value"], (1,) * len(at)), at)


@rule("tensor.reshape")
def _reshape(b: HivmBuilder, op: Op) -> Value:
    if None in op.result.shaped.shape:
        raise CompileError("tensor.reshape needs a result of known shape")
    return b.reshape(op["src"], shape_of(op.result))


@rule("hfusion.print")
def _print(b: HivmBuilder, op: Op) -> list[Value]:
    return b.op("hivm.hir.debug", (), op.attrs | {"debugtype": "print"}, src=op["src"]).results


def is_stable(load: Op, until: Op) -> bool:
    """Whether `load` would read the same data at `until`."""
    return root_of(load["src"]) not in written_roots(ops_between(load, until))
