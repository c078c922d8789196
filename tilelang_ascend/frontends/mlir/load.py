"""`tile.load`: a program from an MLIR file, which enters the pipeline wherever it has got to."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ...diagnostics import collecting
from ...driver.compile import compile_buffered
from ...driver.compiled import Source
from ...errors import CompileError, TileError, entry_point
from ...ir import abi, tile
from ...ir.attributes import Number
from ...ir.core import Op
from ...ir.implicit import drop_implicit_bodies
from ...ir.mlir import parse
from ...ir.text.scanner import MAX_CHARACTERS
from ...ir.tile import Stage
from ...ir.types import INDEX
from ...ir.verifier.parsed import check
from ...ir.verifier.stages import LEGAL_OPS
from ...options import Options, checked_options
from ...runtime.blame import blaming_file
from ...runtime.cache import announced, build_program
from ...runtime.program import Program
from ...runtime.session import default_target
from ...target.chips import Chip, chip_named
from . import entries_of, tile_module, whole_module
from .doubles import narrow_doubles
from .entries import checked_grid, roles_of
from .loaded import DynamicProgram
from .open_dims import OpenDims
from .torch_dialect import is_torch, to_linalg
from .upgrade import upgrade

_FROM_TORCH = "torch.lowered"
_USUAL_ENTRIES = ("main", "forward")
_HFUSION_HAS_THESE = ("get_", "sync_block", "set_flag", "wait_flag", "pipe_barrier", "debug")


@entry_point
def load(
    path: str | os.PathLike[str],
    target: str | None = None,
    grid: Sequence[int] | None = None,
    options: Options | None = None,
    *,
    entry: str | None = None,
) -> Program:
    """Read a Linalg, HFusion, HIVM or Torch-dialect file.

    The program takes the function's own arguments, then an array for each result. `grid` is for
    a function that one block runs, and `entry` picks one function of several. The target is by
    default the file's own, or else "a2".
    """
    module, options = read_module(path), checked_options(options)
    extents = None if grid is None else checked_grid(grid)
    with blaming_file(module.loc), collecting():
        _check_format(module)
        chip = chip_named(target or target_of(module) or default_target())
        return _program(Path(path).stem, module, _entries(module, entry), extents, chip, options)


def read_module(path: str | os.PathLike[str]) -> Op:
    try:
        with open(os.fspath(path), "rb") as file:
            data = file.read(MAX_CHARACTERS + 1)
    except (OSError, TypeError, ValueError) as error:
        raise TileError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if data.startswith(b"ML\xefR"):
        raise CompileError(f"{path} is MLIR bytecode; turn it into text with `bishengir-opt`")
    wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = data.decode("utf-16", "replace") if wide else data.decode("utf-8", "surrogateescape")
    name = os.fsdecode(path)
    if is_torch(text):
        text, renamed = to_linalg(text, name)
        module = parse(text, f"{name} as Linalg", renamed)
        module.attrs[_FROM_TORCH] = True
    else:
        module = parse(text, name)
    check(module)
    while [op.name for op in module.body.ops] == ["builtin.module"]:
        module.body.ops[0].attrs = module.attrs | module.body.ops[0].attrs
        module = module.body.ops[0].detach()
    drop_implicit_bodies(module)
    if tile.FORMAT in module.attrs:
        with blaming_file(module.loc):
            upgrade(module)
    return module


def _check_format(module: Op) -> None:
    version = module.attrs.get(tile.FORMAT, abi.FORMAT_VERSION)
    version = version.value if isinstance(version, Number) else version
    if version not in range(1, abi.FORMAT_VERSION + 1):
        raise CompileError(
            f"this file has {tile.FORMAT} {version}, but this version of tilelang_ascend reads up "
            f"to {abi.FORMAT_VERSION}. Install a newer one.",
            module.loc,
        )


def target_of(module: Op) -> str | None:
    vendors = getattr(module.attrs.get("hacc.target"), "text", "").split('"')[1:2]
    return module.attrs.get(tile.TARGET) or next(iter(vendors), None)


def _entries(module: Op, entry: str | None) -> list[Op]:
    if entry is None:
        return entries_of(module)
    names = {function.attrs["sym_name"]: function for function in abi.functions(module)}
    if entry not in names:
        raise TileError(f"this file has no function `{entry}`; it has {', '.join(names)}")
    return [names[entry]]


def _only(functions: list[Op]) -> Op:
    usual = [f for f in functions if f.attrs["sym_name"] in _USUAL_ENTRIES]
    if len(functions) > 1 and len(usual) != 1:
        names = ", ".join(function.attrs["sym_name"] for function in functions)
        raise CompileError(
            f"this file has several functions ({names}); pick one with `entry=` or `--entry`",
            functions[1].loc,
        )
    return (usual or functions)[0]


def _program(
    name: str,
    module: Op,
    functions: list[Op],
    grid: tuple[int, ...] | None,
    chip: Chip,
    options: Options,
) -> Program:
    def build(translate: Callable[[], Op]) -> Program:
        return build_program(lambda: source(translate), chip, options)

    def source(translate: Callable[[], Op]) -> Source:
        with blaming_file(module.loc):
            return Source(name, translate(), from_file=True)

    if all(map(_is_buffered, functions)):
        return _from_buffers(name, module, functions, grid, chip, options)
    if tile.FORMAT in module.attrs and tile.TARGET in module.attrs:
        raise CompileError(
            'this is the IR from between two passes; save the stage "hfusion" or "hivm"', module.loc
        )
    double = narrow_doubles(module, functions) if tile.FORMAT not in module.attrs else None
    if double and _FROM_TORCH not in module.attrs:  # there, f64 is the lowering's own idea
        message = f"the chips have no float64, so this is computed in float32:\n{double.quote()}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    if all(tile.GRID in function.attrs for function in functions):
        as_printed = grid is None and functions == module.body.ops and _is_native(module)
        return build(lambda: module if as_printed else tile_module(module, grid, functions))
    if any(abi.PART_OF_MIX in function.attrs for function in functions):
        raise CompileError(
            "this kernel is split between the cores, but still on tensors. Load it from before "
            "the split, or from after bufferization.",
            functions[0].loc,
        )
    function = _only(functions)
    grid = grid or _declared_grid(function)
    if grid and "grid" not in roles_of(function) and not function.find("hivm.hir.get_block_idx"):
        if math.prod(grid) != 1:
            raise TileError(
                f"`@{function.attrs['sym_name']}` never asks for its block, so it takes no grid",
                function.loc,
            )
        grid = None
    if grid and not any(arg.is_tensor for arg in function.body.args):
        return build(lambda: tile_module(module, grid, [function]))
    sized = [arg for arg in function.body.args if arg.is_tensor or arg.is_memref]
    if not any(None in arg.shaped.shape for arg in sized) and not _sizes_a_tensor(function):
        return build(lambda: whole_module(module, function, None, grid))
    dims = OpenDims(module, function, grid)
    if all(axis is not None for _, axis in dims.sizes):  # an `index` may be negative
        with suppress(CompileError):  # then a call shows which sizes to fix, or the error
            return build(lambda: dims.translate({s.name: s.index for s in dims.sizes.values()}))
    return DynamicProgram(name, dims, chip, options)


def _sizes_a_tensor(function: Op) -> bool:
    dynamic = any(
        r.is_tensor and None in r.shaped.shape for op in function.walk() for r in op.results
    )
    return dynamic and any(arg.type is INDEX for arg in function.body.args)


def _declared_grid(function: Op) -> tuple[int, ...] | None:
    if "grid" in roles_of(function):
        raise TileError(
            f"`@{function.attrs['sym_name']}` is the program of one block, and the file does not "
            "say how many there are. Pass `grid=(x, y, z)`, or `--grid x,y,z`.",
            function.loc,
        )
    blocks = function.attrs.get("hacc.block_dim")
    return checked_grid(blocks) if blocks and function.find("hivm.hir.get_block_idx") else None


def _is_native(module: Op) -> bool:
    """Whether the module has only what a front end makes, so that it needs no translation."""
    return all(op.name in LEGAL_OPS[Stage.HFUSION] for op in module.body.walk())


def _is_buffered(function: Op) -> bool:
    """Whether this is HIVM that has left tensors behind."""
    ops = function.walk()
    if any(
        op.name.startswith(("linalg.", "hfusion.")) or any(r.is_tensor for r in op.results)
        for op in ops
    ):
        return False
    if tile.GRID in function.attrs or any(arg.is_tensor for arg in function.body.args):
        return False
    names = [op.name.removeprefix("hivm.hir.") for op in ops if op.name.startswith("hivm.hir.")]
    return abi.CORE_TYPE in function.attrs or not all(
        n.startswith(_HFUSION_HAS_THESE) for n in names
    )


def _from_buffers(
    name: str,
    module: Op,
    functions: list[Op],
    grid: tuple[int, ...] | None,
    chip: Chip,
    options: Options,
) -> Program:
    ours = tile.FORMAT in module.attrs
    if not ours and not all(abi.PART_OF_MIX in function.attrs for function in functions):
        functions = [_only(functions)]
    for other in {*entries_of(module)} - {*functions}:
        other.erase()
    first = functions[0]
    if len({function.attrs["function_type"] for function in functions}) > 1:
        raise CompileError("the functions of one program must take the same arguments", first.loc)
    grid = grid or _declared_grid(first)
    takes_grid = grid is not None and "grid" in roles_of(first)
    extents = grid if grid and takes_grid else ()
    compiled = compile_buffered(name, module, chip, options, extents, math.prod(grid or ()))
    return announced(Program(compiled, options))
