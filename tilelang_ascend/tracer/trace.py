"""From a Python function and the kinds of its arguments to an HFusion module."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ..errors import CompileError, Location
from ..ir import abi, tile
from ..ir.abi import SyncPolicy
from ..ir.builders.hfusion import TensorBuilder
from ..ir.core import Op, Value
from ..ir.index import Expr, OpenSize, expr_of, open_sizes
from ..ir.mlir import print_mlir
from ..ir.numerics import is_int4
from ..ir.parameters import Layout
from ..ir.sizes import as_attribute, declaration, sizes_in
from ..ir.types import F32, I1, I64, MemRef, Type, scalar_for
from ..lang import dtypes
from ..lang.dispatch import TRACED
from . import by_hand, functions, indexing, loops, scalars
from .library import bit_views, order, products, random
from .outline import outline
from .outside.guards import Guards
from .statements import run_function
from .text.source import signature_of, source_of
from .values import ACTIVE, Buffer, Tile, Trace, builder, integer, storage

_TABLE: dict[str, Callable[..., Any]] = {
    **functions.TABLE,
    **by_hand.TABLE,
    **loops.TABLE,
    **order.TABLE,
    "random": random.random,
    "scaled_matmul": products.scaled_matmul,
    "view": bit_views.view,
    "getitem": indexing.getitem,
    "setitem": indexing.setitem,
}


# A scalar's kind is `int`, `float` or `bool` for a Python number, the form of an open size, and
# otherwise its dtype.
ArgumentKind = Layout | Expr | dtypes.Kind


def _declaration(name: str, kind: ArgumentKind) -> tuple[Type, dict[str, Any]]:
    attrs: dict[str, Any] = {tile.NAME: name}
    if isinstance(kind, Expr):
        return I64, attrs | declaration(open_sizes(kind)[0])[1]
    if isinstance(kind, type):
        return {int: I64, float: F32, bool: I1}[kind], attrs
    dtype = kind.dtype if isinstance(kind, Layout) else kind
    if dtype != storage(dtype).numpy:
        attrs[tile.DTYPE] = dtype.name
    if not isinstance(kind, Layout):
        if dtypes.is_coded(dtype) or is_int4(dtype):
            raise CompileError(f"`{name}` is a scalar of {dtype}, which only arrays can hold")
        return scalar_for(dtype), attrs
    attrs |= {tile.SHAPE: as_attribute(kind.shape), tile.STRIDES: as_attribute(kind.strides)}
    return MemRef((None,), storage(dtype)), attrs


def _parameter(value: Value, kind: ArgumentKind) -> Any:
    if isinstance(kind, Layout):
        return Buffer(builder().reinterpret(value, 0, kind.shape, kind.strides), kind.dtype)
    if kind is int or isinstance(kind, Expr):
        return integer(expr_of(value))
    return Tile(value, dtypes.promote(kind), weak=isinstance(kind, type))


@contextmanager
def tracing(
    name: str,
    kinds: Mapping[str, ArgumentKind],
    loc: Location,
    sizes: Sequence[OpenSize] = (),
    python: bool = False,
) -> Iterator[tuple[Trace, dict[str, Any]]]:
    """While this is open the language builds HFusion. Afterwards, `outline` the function.

    `sizes` are open sizes that may occur in no argument.
    """
    declarations = [_declaration(parameter, kind) for parameter, kind in kinds.items()]
    layouts = [kind for kind in kinds.values() if isinstance(kind, Layout)]
    passed = sizes_in(kind for kind in kinds.values() if isinstance(kind, Expr))
    shown = sizes_in(extent for layout in layouts for extent in (*layout.shape, *layout.strides))
    declarations += [declaration(s) for s in dict.fromkeys([*shown, *sizes]) if s not in passed]
    function = abi.new_kernel(name, declarations, (1, 1, 1), loc)
    trace = Trace(TensorBuilder(function.body, loc), function, python=python)
    tokens = ACTIVE.set(trace), TRACED.set(_TABLE | scalars.TABLE_FOR_PYTHON if python else _TABLE)
    try:
        pairs = zip(kinds, abi.KernelSignature(function).arguments)
        yield trace, {key: _parameter(value, kinds[key]) for key, value in pairs}
    finally:
        ACTIVE.reset(tokens[0])
        TRACED.reset(tokens[1])


def trace_kernel(
    function: Any, kinds: Mapping[str, ArgumentKind], consts: Mapping[str, Any], manual: bool
) -> tuple[Op, Guards]:
    """The module, and guards on the outside values that it was specialised on."""
    trace = _trace(function, kinds, consts, manual)
    module = outline(trace.function)
    if trace.side_effect:
        # If Python's state made no difference to a second trace, it makes none to a second trip.
        again = outline(_trace(function, kinds, consts, manual).function)
        if print_mlir(module) != print_mlir(again):
            raise CompileError(
                "Python runs this once, as the kernel is traced, but it would give another result "
                "in each block or iteration. Work the values out first, and pass them in.",
                trace.side_effect,
            )
    return module, trace.guards


def _trace(
    function: Any, kinds: Mapping[str, ArgumentKind], consts: Mapping[str, Any], manual: bool
) -> Trace:
    source = source_of(inspect.unwrap(function))
    loc = source.location(source.tree)
    for reads_branches in (True, False):
        with tracing(function.__name__, kinds, loc, python=True) as (trace, parameters):
            trace.function.attrs |= SyncPolicy(manual=manual, manual_cross=manual).attributes()
            trace.reads_branches, adopt = reads_branches, trace.guards.adopt
            bound = signature_of(function).bind_partial()
            bound.arguments = parameters | {name: adopt(value) for name, value in consts.items()}
            owner = [adopt(function.__self__)] if inspect.ismethod(function) else []
            plain = getattr(function, "__func__", function)
            try:
                result = run_function(plain, [*owner, *bound.args], bound.kwargs)
                break
            except CompileError:
                # A tile that an `if` has bounded no longer matches its twin from outside.
                if not trace.bounded_by_branches:
                    raise
    if result is not None:
        raise CompileError("a kernel returns nothing; write results to an argument", loc)
    return trace
