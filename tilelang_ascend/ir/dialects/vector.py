"""What the 950's vector functions are made of: registers, predicates, and threads' atomics."""

from __future__ import annotations

from ...errors import Location
from ..core import Block, Op
from ..text.formats import FIELD_KINDS, Draft, Field, Syntax, define
from ..text.parser import Parser
from ..text.printer import Printer

ATOMIC_KINDS = [
    "addf", "addi", "assign", "maximumf", "maxs", "maxu", "minimumf", "mins", "minu", "mulf",
    "muli", "ori", "andi", "maxnumf", "minnumf",
]  # fmt: skip


def _atomic_kind(name: str) -> Field:
    def read(parser: Parser, draft: Draft) -> None:
        word = parser.name()
        if word not in ATOMIC_KINDS:
            parser.fail(f"`{word}` is not a kind of atomic update")
        draft.attrs[name] = ATOMIC_KINDS.index(word)

    return Field(read, lambda _, op: ATOMIC_KINDS[op.attrs[name]], attributes=(name,))


def _parse_mask(parser: Parser, name: str, loc: Location) -> Op:
    operands = parser.separated(parser.value)
    (body,) = parser.region() or [Block()]
    attrs = parser.optional_dictionary()
    parser.expect(":")
    parser.check_types(operands[:1], [parser.type()])
    types = parser.result_types() if parser.accept("->") else []
    if not body.ops or body.terminator.name != "vector.yield":
        body.append(Op("vector.yield", loc, [body.terminator.results if body.ops else []]))
    return Op(name, loc, [operands[:1], operands[1:]], types, attrs, [[body]])


def _print_mask(printer: Printer, op: Op) -> str:
    """The masked op's results are those of the mask, and have no names of their own."""
    inner = "".join(o.definition.syntax.print(printer, o) for o in op.body.ops[:-1])
    results = f" -> {printer.types(op.results)}" if op.results else ""
    head = f"vector.mask {printer.values(op.operands)} {{ {inner} }}{printer.dictionary(op)}"
    return f"{head} : {op['mask'].type}{results}"


FIELD_KINDS["rmw_kind"] = _atomic_kind

define(
    "vector.transfer_read",
    "src indices* padding mask?",
    " {src}[{indices}], {padding}<?, {mask}?>{attrs} : {src:t}, {results}",
    pure=True,
    reads=("src",),
    pipe="V",
)
define(
    "vector.transfer_write",
    "value dst indices* mask?",
    " {value}, {dst}[{indices}]<?, {mask}?>{attrs} : {value:t}, {dst:t}",
    infer=lambda op: [op["dst"].type] if op["dst"].is_tensor else [],
    pure=True,
    writes=("dst",),
    pipe="V",
)
define(
    "vector.broadcast vector.shape_cast vector.bitcast",
    "src",
    " {src}{attrs} : {src:t} to {results}",
    pure=True,
)
define(
    "builtin.unrealized_conversion_cast",
    "src*",
    "<? {src} : {src:t}?> to {results}{attrs}",
    pure=True,
)
define(
    "vector.gather",
    "src indices* offsets mask padding",
    " {src}[{indices}] [{offsets}], {mask}, {padding}{attrs}"
    " : {src:t}, {offsets:t}, {mask:t}, {padding:t} into {results}",
    pure=True,
    reads=("src",),
    pipe="V",
)
define(
    "vector.extract",
    "src",
    " {src}{static_position:ints}{attrs} : {results} from {src:t}",
    pure=True,
)
define("vector.mask", "mask passthru?", Syntax(_parse_mask, _print_mask))
define("vector.yield", "values*", "{attrs}<? {values} : {values:t}?>")
define("vector.create_mask", "sizes*", " {sizes}{attrs} : {results}", pure=True)
define("vector.constant_mask", "", " {mask_dim_sizes:attr}{attrs} : {results}", pure=True)
define(
    "vector.reduction",
    "src acc?",
    " {kind:vector.kind}, {src}<?, {acc}?>{fastmath:flags}{attrs} : {src:t} into {results}",
    pure=True,
)
define(
    "memref.atomic_rmw",
    "value dst indices*",
    " {kind:rmw_kind} {value}, {dst}[{indices}]{attrs} : ({value:t}, {dst:t}) -> {results}",
    writes=("dst",),
    pipe="V",
)
