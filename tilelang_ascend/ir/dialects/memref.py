"""Buffers, views of them, and the bridge to tensors."""

from __future__ import annotations

from typing import Any

from ..registry import define
from ..types import INDEX, Shaped, Tensor, Type

SLICE = "{offsets:mixed} {sizes:mixed} {strides:mixed}"
VIEWS = (
    "memref.subview",
    "memref.reinterpret_cast",
    "memref.cast",
    "memref.view",
    "memref.collapse_shape",
    "memref.expand_shape",
    "memref.memory_space_cast",
)


def element_type(op: Any) -> list[Type]:
    type_ = op["src"].type
    return [type_.element if isinstance(type_, Shaped) else type_]


def _tensor_type(op: Any) -> list[Type]:
    type_ = op["src"].type
    return [Tensor(type_.shape, type_.element) if isinstance(type_, Shaped) else type_]


define(
    "memref.alloc memref.alloca",
    "sizes* symbols*",
    "({sizes})<?[{symbols}]?>{attrs} : {results}",
)
define("memref.dealloc", "src", " {src}{attrs} : {src:t}")
define(
    "memref.subview",
    "src offsets* sizes* strides*",
    " {src}" + SLICE + "{attrs} : {src:t} to {results}",
    pure=True,
)
define(
    "memref.reinterpret_cast",
    "src offsets* sizes* strides*",
    " {src} to offset: {offsets:mixed}, sizes: {sizes:mixed}, strides: {strides:mixed}{attrs}"
    " : {src:t} to {results}",
    pure=True,
)
define(
    "memref.cast memref.memory_space_cast tensor.cast",
    "src",
    " {src}{attrs} : {src:t} to {results}",
    pure=True,
)
define(
    "memref.view",
    "src shift sizes*",
    " {src}[{shift}][{sizes}]{attrs} : {src:t} to {results}",
    pure=True,
)
define(
    "memref.collapse_shape tensor.collapse_shape",
    "src",
    " {src} {reassociation:attr}{attrs} : {src:t} into {results}",
    pure=True,
)
define(
    "memref.expand_shape tensor.expand_shape",
    "src output_shape*",
    " {src} {reassociation:attr} output_shape {output_shape:mixed}{attrs} : {src:t} into {results}",
    pure=True,
)
define(
    "memref.dim tensor.dim",
    "src index",
    "{attrs} {src}, {index} : {src:t}",
    infer=lambda op: [INDEX],
    pure=True,
)
define(
    "memref.copy",
    "src dst",
    " {src}, {dst}{attrs} : {src:t} to {dst:t}",
    reads=("src",),
    writes=("dst",),
)
define(
    "memref.load",
    "src indices*",
    " {src}[{indices}]{attrs} : {src:t}",
    infer=element_type,
    reads=("src",),
    pipe="S",
)
define(
    "memref.store",
    "value dst indices*",
    " {value}, {dst}[{indices}]{attrs} : {dst:t}",
    writes=("dst",),
    pipe="S",
)
define(
    "bufferization.to_tensor",
    "src",
    " {src}{restrict:keyword}{writable:keyword}{attrs} : {src:t}",
    infer=_tensor_type,
    reads=("src",),
)
define(
    "bufferization.materialize_in_destination",
    "src dst",
    " {src} in{restrict:keyword}{writable:keyword} {dst}{attrs}"
    " : ({src:t}, {dst:t}) -> {results:signature}",
    writes=("dst",),
)
define(
    "bufferization.alloc_tensor",
    "sizes* copy? size_hint?",
    "({sizes})<? copy({copy})?><? size_hint={size_hint}?>{attrs} : {results}",
    pure=True,
)
define(
    "bufferization.to_memref",
    "src",
    " {src}{read_only:keyword}{attrs} : {results}",
    pure=True,
)
define("memref.get_global", "", " {name:attr} : {results}{attrs}", pure=True)
