"""Tensors as values. Ops that mirror a memref op are declared beside it."""

from ..text.formats import define
from .memref import SLICE, element_type

define("tensor.empty", "sizes*", "({sizes}){attrs} : {results}", pure=True)
define(
    "tensor.extract_slice",
    "src offsets* sizes* strides*",
    " {src}" + SLICE + "{attrs} : {src:t} to {results}",
    pure=True,
)
define(
    "tensor.insert_slice",
    "src dst offsets* sizes* strides*",
    " {src} into {dst}" + SLICE + "{attrs} : {src:t} into {results}",
    pure=True,
)
define(
    "tensor.extract",
    "src indices*",
    " {src}[{indices}]{attrs} : {src:t}",
    infer=element_type,
    pure=True,
)
define(
    "tensor.insert",
    "value dst indices*",
    " {value} into {dst}[{indices}]{attrs} : {results}",
    pure=True,
)
define(
    "tensor.reshape memref.reshape",
    "src shape",
    " {src}({shape}){attrs} : ({src:t}, {shape:t}) -> {results}",
    pure=True,
)
define(
    "tensor.parallel_insert_slice",
    "src dst offsets* sizes* strides*",
    " {src} into {dst}" + SLICE + "{attrs} : {src:t} into {dst:t}",
)
define("tensor.splat", "src sizes*", " {src}<?[{sizes}]?>{attrs} : {results}", pure=True)
define("tensor.from_elements", "values*", " {values}{attrs} : {results}", pure=True)
define("tensor.bitcast", "src", " {src}{attrs} : {src:t} to {results}", pure=True)
define(
    "tensor.concat",
    "src*",
    " dim({dim:int}) {src}{attrs} : ({src:t}) -> {results}",
    pure=True,
)
define(
    "tensor.pad",
    "src low* high*",
    " {src}{nofold:keyword} low{low:mixed} high{high:mixed} {0:region}{attrs} : {src:t} to "
    "{results}",
    pure=True,
)
define("tensor.generate", "sizes*", " {sizes} {0:region}{attrs} : {results}", pure=True)
define("tensor.yield", "value", " {value}{attrs} : {value:t}")
