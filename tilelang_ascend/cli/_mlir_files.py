"""`tile-ascend run FILE.mlir`: arguments from `.npy` files, or random ones."""

from __future__ import annotations

import argparse
import ast
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import TileError
from ..frontends.mlir.load import load
from ..frontends.mlir.loaded import DynamicProgram
from ..ir.index import OpenSize
from ..ir.numerics import Array, DType, is_float
from ..ir.parameters import Parameter
from ..runtime.sizes import shown_by
from ._console import is_same_file, protect

_DYNAMIC_SIZE = 64
_POINTER_ELEMENTS = 2**20
_SHAPE = re.compile(r"[0-9]{1,12}(?:x[0-9]{1,12})+|\[[0-9]{1,12}\]")
_HELP = """In order: a .npy file, a number, or the shape of a random array (128x64, or [128]).
What is left out is random. An output that is named by a .npy file is written to it."""


def _parser(file: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"tile-ascend run {file}".replace("%", "%%"))
    add = parser.add_argument
    add("args", nargs="*", metavar="ARG", help=_HELP)
    add("--grid", type=grid_of, help="x[,y[,z]], for a function that one block runs")
    add("--entry", help="the function to run, if there are several")
    add("--target", help="default: the file's own, or a2")
    add("--seed", type=int, default=0, help="for the random arguments")
    add("--save", type=Path, metavar="FOLDER", help="write every array to FOLDER/argN.npy")
    return parser


def grid_of(text: str) -> tuple[int, ...]:
    return tuple(int(size) for size in re.split("[,x]", text))


def run_mlir(file: str, words: Sequence[str], target: str | None, quiet: bool) -> int:
    given = _parser(file).parse_intermixed_args(words)
    program = load(file, given.target or target, given.grid, entry=given.entry)
    texts, random = list(given.args), np.random.default_rng(abs(given.seed))
    values: list[Any] = []
    if isinstance(program, DynamicProgram):  # its inputs decide what else it takes
        declared = program._dims.function.body.args
        for arg, text in zip(declared, texts + [""] * len(declared)):
            shape = arg.shaped.shape if arg.is_tensor or arg.is_memref else None
            values.append(_argument(text, shape, arg.element.numpy, random, _DYNAMIC_SIZE))
        program = program._specialised(values)
    parameters = program._own
    if len(texts) > len(parameters):
        raise TileError(f"{file} takes {len(parameters)} arguments, but got {len(texts)}")
    texts += [""] * (len(parameters) - len(texts))
    sizes = {size.name: _made_up(size) for size in program._compiled.sizes} | {**program._presets}
    for parameter, text in list(zip(parameters, texts))[len(values) :]:
        layout = parameter.layout and parameter.layout.at(sizes)
        source = "" if parameter.written and _is_file(text) and not os.path.exists(text) else text
        shape, dtype = (layout.shape, layout.dtype) if layout else (None, parameter.element.numpy)
        size = _POINTER_ELEMENTS if shape == (None,) else _DYNAMIC_SIZE
        size = sizes[parameter.size.name] if parameter.size else size
        values.append(_argument(source, shape, dtype, random, size))
        sizes |= {open_.name: value for open_, value, _ in shown_by(parameter, values[-1])}
    destinations = _destinations(file, parameters, texts, given.save)
    program(*values)
    for parameter, paths, value in zip(parameters, destinations, values):
        for path in paths:
            _save(value, path)
        if parameter.written and not quiet:
            print(_summary(parameter, value) + (f"; written to {paths[0]}" if paths else ""))
    return 0


def _made_up(size: OpenSize) -> int:
    least, most = size.interval
    return int(min(max(_DYNAMIC_SIZE // size.multiple, least, 1), most)) * size.multiple


def _destinations(
    file: str, parameters: Sequence[Parameter], texts: Sequence[str], folder: Path | None
) -> list[list[Path]]:
    """Where each argument is written. No file gets any array but the one that it was read for."""
    found = []
    for number, (parameter, text) in enumerate(zip(parameters, texts)):
        paths = [Path(text)] if parameter.written and _is_file(text) else []
        saved = folder / f"arg{number}.npy" if folder and parameter.layout else None
        paths += [saved] if saved and not is_same_file(saved, text) else []
        others = [other for at, other in enumerate(texts) if at != number and _is_file(other)]
        for path in paths:
            protect([file, *others], path, f"`{parameter.name}`")
        found.append(paths)
    return found


def _is_file(text: str) -> bool:
    return text.lower().endswith(".npy")


def _argument(
    text: str,
    shape: Sequence[int | None] | None,
    dtype: DType,
    random: np.random.Generator,
    size: int,
) -> Any:
    if _is_file(text):
        array = _read(text, dtype)
        return array[()] if shape is None else array
    if shape is None:
        return _number(text) if text else 1.0 if is_float(dtype) else dtype.kind == "b" or size
    if text and not _SHAPE.fullmatch(text):
        raise TileError(
            f"`{text}` stands for an array; give a .npy file, or a shape such as 128x64"
        )
    sizes = [int(n) for n in re.findall("[0-9]+", text)] or [
        size if n is None else n for n in shape
    ]
    try:
        # Small whole numbers are valid as indices and as shifts.
        data = (
            random.standard_normal(sizes, np.float32)
            if is_float(dtype)
            else random.integers(0, 2, sizes, np.int8)
        )
        return np.asarray(data).astype(dtype)
    except (MemoryError, ValueError):
        raise TileError(
            f"an array of shape {tuple(sizes)} does not fit this computer's memory"
        ) from None


def _number(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        raise TileError(f"`{text}` stands for a scalar; give a number") from None


def _read(path: str, dtype: DType) -> Array:
    try:
        array = np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError, MemoryError) as error:
        raise TileError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None
    if not isinstance(array, np.ndarray):
        raise TileError(f"{path} is an archive, not one array")
    # NumPy saves bfloat16 and fp8 as raw bytes.
    return array.view(dtype) if array.dtype == np.dtype(f"V{dtype.itemsize}") else array


def _save(array: Array, path: Path) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            np.save(file, array)
        partial.replace(path)
    except OSError as error:
        raise TileError(f"cannot write {path}: {error.strerror}") from None


def _summary(parameter: Parameter, array: Array) -> str:
    text = f"{parameter.name}: {array.dtype}{list(array.shape)}"
    if not array.size:
        return text
    with np.errstate(all="ignore"):
        wide = array.astype(np.float64)
        return f"{text}, from {wide.min():.6g} to {wide.max():.6g}, mean {wide.mean():.6g}"
