"""Reads launch descriptions back, as the signature that a call is checked against."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Location, TileError
from ..ir import tile
from ..ir.core import Block, Op
from ..ir.index import Index, OpenSize, index_of
from ..ir.numerics import dtype_named
from ..ir.parameters import Layout, Parameter
from ..ir.sizes import Requirement, declaration, requirements_of
from ..ir.types import I8, SCALARS, Scalar
from ..target.chips import Chip, chip_named

_LATEST_FORMAT = 2


@dataclass(frozen=True)
class Step:
    """One launch. `values` has the formula of each scalar that follows from the open sizes."""

    path: Path
    fields: Mapping[str, Any]
    parameters: list[Parameter]
    values: dict[int, Index]
    blocks: Index
    workspace_bytes: Index

    @property
    def binary(self) -> Path:
        return self.path.with_suffix(".so" if self.fields["route"] == "pto" else ".o")


@dataclass(frozen=True)
class Described:
    """A program's launches, in order. Its attributes are those that `settle` reads."""

    name: str
    chip: Chip
    steps: list[Step]
    sizes: list[OpenSize]
    requirements: list[Requirement]

    @property
    def parameters(self) -> list[Parameter]:
        """An argument counts as written if any launch writes it."""
        written = {p.position for step in self.steps for p in step.parameters if p.written}
        return [replace(p, written=p.position in written) for p in self.steps[0].parameters]


def read_descriptions(path: Path) -> Described:
    """`path` describes one launch, and names the description of the next if there is one."""
    try:
        return _read(path)
    except OSError as error:
        raise TileError(f"cannot read {error.filename}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise TileError(f"{path} is not a launch description ({error!r})") from None


def _read(first: Path) -> Described:
    files: dict[Path, Any] = {}
    path: Path | None = first
    while path and path not in files:
        files[path] = fields = json.loads(path.read_text(encoding="utf-8"))
        if fields["format"] > _LATEST_FORMAT:
            raise TileError(f"{path} has format {fields['format']}, which needs a later release")
        path = path.with_name(fields["next"]) if "next" in fields else None
    sizes = [
        OpenSize(size["name"], size["min"], size["max"], size["multiple_of"], size["min"])
        for size in files[first].get("sizes", ())
    ]
    steps = [_step(path, fields, sizes) for path, fields in files.items()]
    requires = [text for fields in files.values() for text in fields.get("requires", ())]
    name, chip = files[first].get("program", files[first]["symbol"]), files[first]["target"]
    return Described(name, chip_named(chip), steps, sizes, _requirements(requires, sizes, first))


def _requirements(texts: list[str], sizes: list[OpenSize], path: Path) -> list[Requirement]:
    declared = [declaration(size) for size in sizes]
    attrs = {"arg_attrs": [attrs for _, attrs in declared], tile.REQUIRES: texts}
    body = Block(type_ for type_, _ in declared)
    return requirements_of(Op("func.func", Location(str(path), 1), attrs=attrs, regions=[[body]]))


def _step(path: Path, fields: Mapping[str, Any], sizes: list[OpenSize]) -> Step:
    def formula(text: Any) -> Any:
        return index_of(text, tuple(sizes)) if isinstance(text, str) else text

    parameters, values = [], {}
    for position, argument in enumerate(fields["arguments"]):
        dtype, role, layout = dtype_named(argument["dtype"]), argument["role"], None
        if argument["kind"] == "pointer":
            shape = tuple(map(formula, argument.get("shape", (None,))))
            strides = argument.get("strides") and tuple(map(formula, argument["strides"]))
            layout = Layout(shape, () if not shape else strides, dtype)
        named = (size for size in sizes if size.name == argument.get("value") and role != "grid")
        data = argument.get("data") and np.frombuffer(base64.b64decode(argument["data"]), np.uint8)
        element, written = I8 if layout else _scalar(dtype), argument.get("written", False)
        parameters.append(
            Parameter(
                position,
                argument["name"],
                role,
                element,
                layout,
                True,
                written,
                data,
                next(named, None),
            )
        )
        if "value" in argument:
            values[position] = formula(argument["value"])
    counts = formula(fields["blocks"]), formula(fields["workspace_bytes"])
    return Step(path, fields, parameters, values, *counts)


def _scalar(dtype: np.dtype[Any]) -> Scalar:
    return next(type_ for type_ in SCALARS.values() if type_.numpy == dtype)
