"""Gives a file's function the signature that the compiler takes, and translates its body."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import CompileError, TileError
from ...ir import abi, tile
from ...ir.attributes import UNIT, Enum
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.index import Index, size_arguments
from ...ir.ops import HFUSION_ELEMENTWISE
from ...ir.shapes import root_of, shape_of
from ...ir.simplify import simplify
from ...ir.sizes import as_attribute, declaration, grid_of, is_formula, require_at_launch, sizes_in
from ...ir.types import I1, I8, I32, MemRef, Scalar
from .in_place import keep_in_gm, launches
from .translator import Translator, agree, signless, tile_element

MAX_BLOCKS = 2**31 - 1
_HIDDEN = {"SyncBlockLockArgIdx": "sync_block_lock", "WorkspaceArgIdx": "workspace"}


def checked_grid(grid: Any) -> tuple[int, ...]:
    """Three extents, from one to three."""
    sizes = list(grid) if isinstance(grid, list | tuple) else [grid]
    whole = all(hasattr(size, "__index__") and size >= 0 for size in sizes)
    if not whole or not 1 <= len(sizes) <= 3 or math.prod(map(int, sizes)) > MAX_BLOCKS:
        raise TileError(
            f"grid must be one to three whole numbers, with a product below 2**31; got {grid!r}"
        )
    return (*map(int, sizes), 1, 1)[:3]


def roles_of(function: Op) -> list[str]:
    """For each argument: "user", "grid", "block", or the vendor's name for a hidden one."""
    args = function.body.args
    roles = [abi.role_of(attrs) for attrs in abi.argument_attrs(function)]
    for name, role in _HIDDEN.items():
        if function.attrs.get(name) in range(len(args)):
            roles[function.attrs[name]] = role
    tail = []
    if "global_kernel" in function.attrs or tile.GRID in function.attrs:
        tail = ["grid"] * abi.GRID_RANK + ["block"] * abi.GRID_RANK
    elif "sync_block_lock" in roles and not {"hacc.block_dim", tile.BLOCKS} & function.attrs.keys():
        # With this attribute, the vendor's compiler puts get_block_idx in place of the ids.
        counts_blocks = {"func_dyn_memref_args", abi.CORE_TYPE} & {*function.attrs}
        tail = ["grid"] * abi.GRID_RANK + ["block"] * (0 if counts_blocks else abi.GRID_RANK)
    if tail and [arg.type for arg in args[-len(tail) :]] != [I32] * len(tail):
        raise CompileError(
            f"a tile-level function must end in {len(tail)} i32 arguments for the grid",
            function.loc,
        )
    return roles[: len(roles) - len(tail)] + tail


def _declared(function: Op, position: int) -> dict[str, Any]:
    attrs = abi.argument_attrs(function)[position]
    ours = tile.own_attributes(attrs)
    return ours if tile.SIZE in ours else {tile.NAME: f"%arg{position}", **ours}


def _scalar(t: Translator, type_: Scalar, attrs: dict[str, Any]) -> Value:
    tile_element(type_)  # refuses f64
    extra = {tile.DTYPE: type_.numpy.name} if type_.numpy.kind == "u" else {}
    return t.add_argument(signless(type_), attrs | extra)


def _array(t: Translator, old: Value, shape: Sequence[Any], attrs: dict[str, Any]) -> Value:
    strides = old.memref.strided.strides if old.is_memref else (None,)
    return t.add_array(tuple(shape), old.element, attrs, None if None in strides else strides)  # type: ignore[arg-type]


def _start(module: Op, function: Op, grid: Sequence[int | str]) -> Translator:
    if len(function.blocks) != 1:
        raise CompileError("a function of several blocks is not supported; use scf", function.loc)
    new = abi.new_kernel(function.attrs["sym_name"], [], grid, function.loc)
    new.attrs = tile.own_attributes(function.attrs) | new.attrs
    t = Translator(module, new)
    t.calls.append(function)
    for arg in function.body.args:
        if not (arg.is_tensor or arg.is_memref or isinstance(arg.type, Scalar)):
            raise CompileError(f"an argument of type {arg.type} is not supported", function.loc)
    return t


def _finish(t: Translator) -> Op:
    function = t.function
    simplify(function)
    for op in function.find("bufferization.materialize_in_destination"):
        if _is_only_written(root_of(op["dst"]), function):
            op.erase()
    simplify(function)
    attrs, args = function.attrs["arg_attrs"], function.body.args
    for at in reversed(range(len(args))):
        if args[at] in t.supplied and not args[at].users:
            del args[at], attrs[at]
    abi.update_signature(function)
    return function


def _is_only_written(root: Value, function: Op) -> bool:
    def unread(view: Value) -> bool:
        return all(
            unread(user.result)
            if user.results and user.result.is_memref
            else view in user.group("dst")
            for user in view.users
        )

    args = function.body.args
    return (
        root in args
        and tile.SCRATCH in abi.argument_attrs(function)[args.index(root)]
        and unread(root)
    )


def tile_function(module: Op, function: Op, grid: Sequence[Index]) -> Op:
    """`function` is one block's program, in Triton-Ascend's form or with `get_block_idx`."""
    opened = sizes_in(grid)
    t = _start(module, function, as_attribute(grid) if opened else checked_grid(grid))
    signature, args = abi.KernelSignature(t.function), []
    hidden = {"sync_block_lock": signature.lock, "workspace": signature.workspace}
    ends = {"grid": iter(signature.grid_sizes), "block": iter(signature.block_ids)}
    with t.at(function):
        for position, (arg, role) in enumerate(zip(function.body.args, roles_of(function))):
            attrs = _declared(function, position)
            if role != "user":
                supplied = next(ends[role]) if role in ends else hidden.get(role)
                args.append(supplied or t.b.constant(0, arg.element))
            elif isinstance(arg.type, Scalar):
                args.append(_scalar(t, arg.type, attrs))
            elif arg.is_tensor or (None in arg.shaped.shape and arg.shaped.rank > 1):
                raise CompileError(
                    f"a function that runs on a grid cannot take {arg.type}; give it a flat "
                    "memref, or one of known shape"
                )
            elif arg.shaped.shape == (None,):
                stored = I8 if arg.element is I1 else tile_element(arg.type)
                extra = {tile.DTYPE: arg.element.numpy.name} if stored is not arg.element else {}
                args.append(t.add_argument(MemRef((None,), stored), attrs | extra))
                t.truth_buffers |= {args[-1]} if arg.element is I1 else set()
            else:
                args.append(_array(t, arg, arg.shaped.shape, attrs))
        for size in opened:
            if size not in size_arguments(t.function):
                t.add_argument(*declaration(size))
        if t.block(function.body, args):
            raise CompileError("a function that runs on a grid cannot return values")
        t.b.op("func.return")
        return _finish(t)


def tile_module(
    module: Op, grid: Sequence[Index] | None = None, functions: Sequence[Op] = ()
) -> Op:
    """Tile-level HFusion for `compile_hfusion`. Without `grid`, each function states its own."""
    return abi.new_module(
        module.loc,
        [
            tile_function(module, function, grid_of(function) if grid is None else grid)
            for function in functions or entries_of(module)
        ],
    )


def whole_module(
    module: Op,
    function: Op,
    known: Mapping[int, Any] | None = None,
    grid: Sequence[int] | None = None,
) -> Op:
    """A function over whole tensors, for `compile_hfusion`. Results become trailing arguments.

    `known` gives, by position, the shape of each dynamic argument and the value of each `index`,
    as numbers or open sizes.
    With `grid`, the function tiles itself by `get_block_idx`.
    """
    t, known = _start(module, function, grid or (1, 1, 1)), known or {}
    t.function.attrs[tile.WHOLE] = UNIT
    args, outputs = [], {}
    forms = [
        x for given in known.values() for x in (given if isinstance(given, tuple) else [given])
    ]
    for size in sizes_in(forms):
        t.add_argument(*declaration(size))
    with t.at(function):
        for position, (arg, given) in enumerate(
            zip(function.body.args, abi.argument_attrs(function))
        ):
            attrs = _declared(function, position)
            if abi.role_of(given) == "ffts_base_address":
                args.append(t.b.constant(0, arg.element))
            elif isinstance(arg.type, Scalar):
                scalar = _scalar(t, arg.type, attrs)
                args.append(t.b.index(known[position]) if position in known else scalar)
            else:
                view = _array(t, arg, known.get(position, arg.shaped.shape), attrs)
                args.append(t.read(view) if arg.is_tensor else view)
                if isinstance(number := given.get("hacc.output_idx"), Enum):
                    outputs[int(number.case)] = view  # the vendor's way to pass a result's array
        results = t.block(function.body, args)
    with t.at(function.body.terminator):
        for number, (new, old) in enumerate(zip(results, function.body.terminator.operands)):
            value = t.read(new)
            if not value.is_tensor:
                value = t.b.fill(t.b.cast(value, tile_element(value.type)), ())
            if not all(map(is_formula, shape_of(value))):
                raise CompileError("the size of this result depends on the data")
            attrs = {tile.NAME: f"result {number}" if len(results) > 1 else "the result"}
            t.write(value, outputs.get(number) or t.add_array(shape_of(value), old.element, attrs))
        t.b.op("func.return")
        if sizes_in(forms):
            _state_requirements(t.function)
        on_tensors = not any(op.is_memref for inner in function.walk() for op in inner.operands)
        tiled = on_tensors and keep_in_gm(t, always=bool(grid))
        if grid:
            del t.function.attrs[tile.WHOLE]
        return abi.new_module(
            function.loc, launches(_finish(t)) if tiled and not grid else [_finish(t)]
        )


def _state_requirements(function: Op) -> None:
    """What the file asserts of its sizes, and what its elementwise ops take for granted."""
    simplify(function)
    for op in function.find(*HFUSION_ELEMENTWISE):
        for source in (value for value in op.group("src") if value.is_tensor):
            agree(TensorBuilder.before(op), shape_of(op["dst"]), shape_of(source))
    for op in function.find("cf.assert"):
        require_at_launch(op)


def entries_of(module: Op) -> list[Op]:
    """The functions that a launch starts: those marked so, or else those that nothing calls."""
    functions = abi.functions(module)
    called = abi.callees(module)
    marked = [f for f in functions if {"hacc.entry", "global_kernel", tile.GRID} & {*f.attrs}]
    free = [f for f in functions if f.attrs["sym_name"] not in called]
    device = [f for f in free if f.case("hacc.function_kind") != "HOST"]
    public = [f for f in device if f.attrs.get("sym_visibility") != "private"]
    found = [f for f in marked if f in free] or public or device or free or functions
    if not found:
        raise CompileError("this file has no function", module.loc)
    return found
