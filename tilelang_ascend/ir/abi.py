"""The calling convention: how a module's functions are launched, and who synchronises them.

A module holds one or more entry functions, launched in order with the same arguments.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

from ..errors import Location
from . import tile
from .attributes import UNIT, Enum, Number
from .core import Block, Op, Value
from .types import I8, I32, Function, MemRef, Type

FORMAT_VERSION = 2  # the latest; only a module with open sizes needs more than 1
GRID_RANK = 3
SUB_BLOCKS = 2  # the Vector cores beside each Cube core

# The vendor's attributes.
CORE_TYPE = "hivm.func_core_type"
PART_OF_MIX = "hivm.part_of_mix"  # on the Cube's half of a kernel, and on the Vector cores'
ROLE = "hacc.arg_type"
CORE_TYPES = {"cube": "AIC", "vector": "AIV"}
MIX_SUFFIXES = {"cube": "_mix_aic", "vector": "_mix_aiv"}

Declaration = tuple[Type, dict[str, Any]]  # of an argument: its type and its attributes
_LEADING, _TRAILING = 2, 2 * GRID_RANK


@dataclass(frozen=True)
class KernelSignature:
    """A view of a tile-level HFusion function, which has Triton-Ascend's signature:

    (lock, workspace, *arguments, three grid sizes, three block ids)
    """

    function: Op

    @property
    def lock(self) -> Value:
        return self.function.body.args[0]

    @property
    def workspace(self) -> Value:
        return self.function.body.args[1]

    @property
    def arguments(self) -> list[Value]:
        return self.function.body.args[_LEADING:-_TRAILING]

    @property
    def grid_sizes(self) -> list[Value]:
        return self.function.body.args[-_TRAILING:-GRID_RANK]

    @property
    def block_ids(self) -> list[Value]:
        return self.function.body.args[-GRID_RANK:]

    @property
    def declarations(self) -> list[Declaration]:
        attrs = argument_attrs(self.function)[_LEADING:-_TRAILING]
        return [(value.type, own) for value, own in zip(self.arguments, attrs)]

    def add_argument(self, type_: Type, attrs: dict[str, Any]) -> Value:
        function, value = self.function, Value(type_, self.function.body)
        function.attrs["arg_attrs"] = list(argument_attrs(function))
        function.attrs["arg_attrs"].insert(-_TRAILING, attrs)
        function.body.args.insert(-_TRAILING, value)
        update_signature(function)
        return value


@dataclass(frozen=True)
class SyncPolicy:
    """Which hazards of a function are its author's to order. By default, none is."""

    manual: bool = False  # add no flags inside a core, but for the last three fields
    manual_cross: bool = False  # add no flags between cores
    synced_temporaries: bool = False  # we order the buffers that the author did not make
    back_end: bool = False  # we order V against V, and the scalar unit, as AscendC's compiler does
    shared_buffers: bool = False  # the author's buffers may share bytes, which we then order

    @staticmethod
    def of(function: Op) -> SyncPolicy:
        return SyncPolicy(*(name in function.attrs for name in _POLICY))

    def attributes(self) -> dict[str, Any]:
        return {name: UNIT for name, holds in zip(_POLICY, astuple(self)) if holds}


_POLICY = (
    tile.MANUAL_SYNC,
    tile.MANUAL_CROSS_SYNC,
    tile.SYNCED_TEMPORARIES,
    tile.BACK_END_SYNC,
    tile.SHARED_BUFFERS,
)


def new_module(loc: Location, functions: Sequence[Op] = ()) -> Op:
    body = Block()
    for function in functions:
        body.append(function)
    return with_format(Op("builtin.module", loc, regions=[[body]]))


def with_format(module: Op) -> Op:
    """Give `module` the earliest format that holds it, so that older releases can read it."""
    is_open = any(tile.SIZE in attrs for f in functions(module) for attrs in argument_attrs(f))
    module.attrs[tile.FORMAT] = Number(2 if is_open else 1, I32)
    return module


def new_kernel(
    name: str, arguments: Sequence[Declaration], grid: Sequence[int | str], loc: Location
) -> Op:
    """An empty tile-level function."""
    declared: list[Declaration] = [(MemRef((None,), I8), {})] * _LEADING
    declared += [*arguments, *[(I32, dict[str, Any]())] * _TRAILING]
    types = [type_ for type_, _ in declared]
    attrs = {
        "sym_name": name,
        "function_type": Function(tuple(types)),
        "arg_attrs": [dict(attrs) for _, attrs in declared],
        "SyncBlockLockArgIdx": 0,
        "WorkspaceArgIdx": 1,
        "global_kernel": "local",
        "mix_mode": "mix",
        "parallel_mode": "simd",
        tile.GRID: grid if isinstance(grid, list) and str in map(type, grid) else tuple(grid),
    }
    return Op("func.func", loc, attrs=attrs, regions=[[Block(types)]])


def functions(module: Op) -> list[Op]:
    return [op for op in module.body.ops if op.name == "func.func" and op.blocks]


def function_named(module: Op, name: str) -> Op | None:
    return next((f for f in functions(module) if f.attrs["sym_name"] == name), None)


def callees(op: Op) -> set[str]:
    return {call.attrs["callee"].name for call in op.find("func.call")}


def kernel_name(function: Op) -> str:
    """The name that the two halves of a mixed kernel share."""
    name: str = function.attrs["sym_name"]
    return name.removesuffix(MIX_SUFFIXES["cube"]).removesuffix(MIX_SUFFIXES["vector"])


def argument_attrs(function: Op) -> list[dict[str, Any]]:
    attrs: list[dict[str, Any]] | None = function.attrs.get("arg_attrs")
    return attrs or [{} for _ in function.body.args]


def role_of(attrs: dict[str, Any]) -> str:
    """ "user", or the vendor's name for an argument that the runtime supplies."""
    role = attrs.get(ROLE)
    hidden = isinstance(role, Enum) and role.case not in ("input", "output", "input_and_output")
    return str(attrs[ROLE].case) if hidden else "user"


def update_signature(function: Op) -> None:
    results = function.attrs["function_type"].results
    function.attrs["function_type"] = Function(tuple(a.type for a in function.body.args), results)
