"""Buffers, views of them, and the bridge to tensors."""

from __future__ import annotations

from typing import Any

from ...errors import Location
from ..attributes import UNIT, Dense, Symbol, quoted
from ..core import Op
from ..text.formats import FIELD_KINDS, Draft, Field, Syntax, define
from ..text.parser import Parser
from ..text.printer import Printer
from ..types import INDEX, Shaped, Tensor, Type

SLICE = "{offsets:mixed} {sizes:mixed} {strides:mixed}"


def element_type(op: Any) -> list[Type]:
    type_ = op["src"].type
    return [type_.element if isinstance(type_, Shaped) else type_]


def _ignored_type(keyword: str) -> Field:
    """Later versions of MLIR spell out a type that follows from the operand's."""

    def read(parser: Parser, draft: Draft) -> None:
        if parser.accept(keyword):
            parser.type()

    return Field(read, lambda printer, op: "")


FIELD_KINDS["ignored"] = _ignored_type


def _tensor_type(op: Any) -> list[Type]:
    type_ = op["src"].type
    return [Tensor(type_.shape, type_.element) if isinstance(type_, Shaped) else type_]


def _parse_global(parser: Parser, name: str, loc: Location) -> Op:
    attrs: dict[str, Any] = {"sym_visibility": parser.string()} if parser.peek('"') else {}
    attrs |= {"constant": UNIT} if parser.accept("constant") else {}
    attrs["sym_name"] = parser.symbol()
    parser.expect(":")
    type_ = attrs["type"] = parser.type()
    if parser.accept("="):
        literal = parser.name()
        if literal == "uninitialized" or not isinstance(type_, Shaped):
            attrs["initial_value"] = UNIT
        else:
            attrs["initial_value"] = Dense(
                literal + parser.balanced(), Tensor(type_.shape, type_.element)
            )
    return Op(name, loc, attrs=attrs | parser.optional_dictionary())


def _print_global(printer: Printer, op: Op) -> str:
    attrs, words = op.attrs, [op.name]
    words += [quoted(attrs["sym_visibility"])] if "sym_visibility" in attrs else []
    words += ["constant"] * ("constant" in attrs) + [
        f"{Symbol(attrs['sym_name'])} : {attrs['type']}"
    ]
    if "initial_value" in attrs:
        words += ["=", getattr(attrs["initial_value"], "literal", "uninitialized")]
    spelled = ("sym_visibility", "constant", "sym_name", "type", "initial_value")
    return " ".join(words) + printer.dictionary(op, spelled)


define("memref.global", "", Syntax(_parse_global, _print_global))
define("memref.extract_strided_metadata", "src", " {src} : {src:t} -> {results}{attrs}", pure=True)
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
    " {src}{restrict:keyword}{writable:keyword}{attrs} : {src:t}{to:ignored}",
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


ADDRESS_OF = "memref.extract_aligned_pointer_as_index"
define(ADDRESS_OF, "src", " {src} : {src:t} -> {results}{attrs}")
define("gpu.barrier", "", "{attrs}")  # Triton's front end orders accesses to memrefs with it
