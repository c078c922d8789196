"""Gives each nest of a plan its tiles, and writes it as a function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...errors import CapacityError
from ...ir import abi, tile
from ...ir.abi import Declaration
from ...ir.core import Op, Value
from ...ir.mlir import print_mlir
from ...ir.sizes import as_attribute
from ...ir.types import MemRef
from ...target.chips import Chip
from ..hfusion.split_k import split_k
from .emit import emit
from .footprint import Tiling
from .graph import Buffer
from .nest import Nest
from .online.tilings import shares_of
from .tiles import reloads, tilings

_MOST_SEARCHED_TERMS = 100  # a longer chain is bound by its arithmetic, and slow to compile

# The seconds that a one-function module takes, if that can be told. Raises `CapacityError`.
CostFunction = Callable[[Op], float | None]


@dataclass
class Search:
    """`trials` tilings of a kernel are timed. `chosen` saves its twins from being searched."""

    chip: Chip
    cost: CostFunction
    trials: int = 5
    chosen: dict[str, int] = field(default_factory=dict)


@dataclass
class Kernel:
    """`key` is equal for kernels that differ only in which buffers they are given."""

    nest: Nest
    sizes: Tiling
    cores: int
    key: str = ""


def declare(buffer: Buffer, name: str) -> Declaration:
    attrs = {tile.NAME: name, tile.SHAPE: as_attribute([buffer.size]), tile.STRIDES: (1,)}
    return MemRef((None,), buffer.element), attrs


def scalar_arguments(source: Op) -> list[Value]:
    return [value for value in abi.KernelSignature(source).arguments if not value.is_memref]


def _undeclared(scalar: Value) -> Declaration:
    """Without its name, which would tell equal kernels apart. An open size stays one."""
    attrs = abi.argument_attrs(scalar.block.op)[scalar.block.args.index(scalar)]
    return scalar.type, {key: attrs[key] for key in attrs.keys() & {tile.SIZE}}


def standalone(kernel: Kernel, source: Op, name: str, names: Sequence[str] = ()) -> Op:
    """A module whose one function takes the nest's buffers, flat, and then the scalars."""
    nest = kernel.nest
    buffers, scalars = nest.buffers, scalar_arguments(source)
    names = names or [f"buffer{at}" for at in range(len(buffers))]
    arguments = [*map(declare, buffers, names), *map(_undeclared, scalars)]
    function = abi.new_kernel(name, arguments, (1, 1, 1), nest.outputs[-1].store.loc)
    own = abi.KernelSignature(function).arguments
    emit(
        nest,
        kernel.sizes,
        kernel.cores,
        function,
        dict(zip(buffers, own)),
        dict(zip(scalars, own[len(buffers) :])),
    )
    module = abi.new_module(source.loc, [function])
    share_out(function, kernel)
    return module


def share_out(function: Op, kernel: Kernel) -> None:
    """Divide the walk of an emitted chain between the cores that it leaves idle, if it has one."""
    if (shares := shares_of(kernel.nest, kernel.sizes, kernel.cores // abi.SUB_BLOCKS)) > 1:
        split_k(function, shares)


def choose_tiles(nest: Nest, source: Op, search: Search) -> Kernel:
    options, chosen = tilings(nest, search.chip), search.chosen
    cores = search.chip.vector_cores
    key = print_mlir(standalone(Kernel(nest, options[0], cores), source, "kernel"))
    if key not in chosen:
        chosen[key] = _search(nest, options, source, search)
    return Kernel(nest, options[chosen[key]], cores, key)


def _search(nest: Nest, options: Sequence[Tiling], source: Op, search: Search) -> int:
    times: dict[int, float] = {}
    failed: list[Tiling] = []
    overflow = None
    for at, sizes in enumerate(options):
        if any(_covers(sizes, other) for other in failed):
            continue
        if times and reloads(nest, sizes) and not reloads(nest, options[min(times)]):
            break
        try:
            seconds = search.cost(
                standalone(Kernel(nest, sizes, search.chip.vector_cores), source, "kernel")
            )
        except CapacityError as error:
            overflow = error
            failed.append(sizes)
            continue
        times[at] = seconds or 0
        if seconds is None or len(times) == search.trials or len(nest.terms) > _MOST_SEARCHED_TERMS:
            break
    if not times:
        assert overflow
        raise overflow
    return min(times, key=times.__getitem__)


def _covers(sizes: Tiling, other: Mapping[Any, int]) -> bool:
    return all(sizes[loop] >= size for loop, size in other.items())
