"""The Linalg ops that HFusion builds on."""

from __future__ import annotations

from typing import Any

from ...errors import Location
from ..attributes import Enum, attribute_text
from ..core import Block, Op, Value
from ..registry import OPS
from ..text.formats import Syntax, define
from ..text.parser import Parser
from ..text.printer import Printer
from ..types import Type

INS_OUTS = "<? ins({src} : {src:t})?><? outs({dst} : {dst:t})?>"
NAMED = "{attrs}" + INS_OUTS + "<? -> {results}?>"
STRUCTURED: dict[str, Any] = {"pure": True, "reads": ("src",), "writes": ("dst",)}


ELEMENTWISE_OPS = tuple(
    f"linalg.{name}"
    for name in [
        "exp",
        "log",
        "abs",
        "ceil",
        "floor",
        "negf",
        "reciprocal",
        "round",
        "sqrt",
        "rsqrt",
        "square",
        "tanh",
        "erf",
        "add",
        "sub",
        "mul",
        "div",
        "div_unsigned",
        "max",
        "min",
        "powf",
    ]
)
CONTRACTIONS = {
    "linalg.matmul": "mk,kn->mn",
    "linalg.matmul_transpose_a": "km,kn->mn",
    "linalg.matmul_transpose_b": "mk,nk->mn",
    "linalg.batch_matmul": "bmk,bkn->bmn",
    "linalg.batch_matmul_transpose_a": "bkm,bkn->bmn",
    "linalg.batch_matmul_transpose_b": "bmk,bnk->bmn",
    "linalg.batch_reduce_matmul": "bmk,bkn->mn",
    "linalg.matvec": "mk,k->m",
    "linalg.vecmat": "k,kn->n",
    "linalg.batch_matvec": "bmk,bk->bm",
    "linalg.batch_vecmat": "bk,bkn->bn",
    "linalg.dot": "k,k->",
}
# The layouts of the input, the filter or window, and the output. `d`, `h` and `w` are spatial.
WINDOWED = {
    "linalg.conv_1d": "w,w,w",
    "linalg.conv_2d": "hw,hw,hw",
    "linalg.conv_1d_nwc_wcf": "nwc,wcf,nwf",
    "linalg.conv_1d_ncw_fcw": "ncw,fcw,nfw",
    "linalg.conv_2d_nhwc_hwcf": "nhwc,hwcf,nhwf",
    "linalg.conv_2d_nhwc_fhwc": "nhwc,fhwc,nhwf",
    "linalg.conv_2d_nchw_fchw": "nchw,fchw,nfhw",
    "linalg.depthwise_conv_1d_nwc_wc": "nwc,wc,nwc",
    "linalg.depthwise_conv_2d_nhwc_hwc": "nhwc,hwc,nhwc",
    "linalg.depthwise_conv_2d_nchw_chw": "nchw,chw,nchw",
    **{f"linalg.pooling_nhwc_{kind}": "nhwc,hw,nhwc" for kind in ("sum", "max", "min")},
    **{f"linalg.pooling_nchw_{kind}": "nchw,hw,nchw" for kind in ("sum", "max")},
}


def destination_types(op: Any) -> list[Type]:
    return [value.type for value in op.group("dst") if value.is_tensor]


def parse_operands(parser: Parser, keyword: str) -> list[Value]:
    """`ins(%a, %b : t, t)`, if it is there."""
    if not parser.accept(keyword):
        return []
    parser.expect("(")
    if parser.accept(")"):
        return []
    values = parser.separated(parser.value)
    parser.expect(":")
    parser.check_types(values, parser.separated(parser.type))
    parser.expect(")")
    return values


def print_operands(printer: Printer, keyword: str, values: tuple[Value, ...]) -> str:
    return f" {keyword}({printer.values(values)} : {printer.types(values)})" if values else ""


def _parse_payload(parser: Parser) -> tuple[str, dict[str, Any]] | None:
    """The one op that the short form of `map` and `reduce` names."""
    if not parser.accept("{"):
        return None
    payload = parser.name(), parser.optional_dictionary()
    if payload[0] not in OPS:
        parser.fail(f"the op `{payload[0]}` is not supported")
    parser.expect("}")
    return payload


def _payload_body(
    payload: tuple[str, dict[str, Any]],
    values: list[Value],
    result: Value,
    loc: Location,
    rotate: int,
) -> list[Block]:
    body = Block(value.element for value in values)
    operands = [[arg] for arg in body.args[rotate:] + body.args[:rotate]]
    step = body.append(Op(payload[0], loc, operands, [result.element], payload[1]))
    body.append(Op("linalg.yield", loc, [step.results]))
    return [body]


def _parse_reduce(parser: Parser, name: str, loc: Location) -> Op:
    payload = _parse_payload(parser)
    sources, inits = parse_operands(parser, "ins"), parse_operands(parser, "outs")
    attrs: dict[str, Any] = {}
    if name == "linalg.reduce":
        parser.expect("dimensions")
        parser.expect("=")
        attrs["dimensions"] = tuple(parser.enclosed("[]", parser.integer))
    attrs |= parser.optional_dictionary()
    if not payload:
        body = parser.region(parser.enclosed("()", parser.parameter))
    elif len(inits) != 1:
        parser.fail(f"the short form of {name} takes one output")
    elif name == "linalg.map":
        body = _payload_body(payload, sources, inits[0], loc, 0)
    else:
        body = _payload_body(payload, sources + inits, inits[0], loc, -1)
    types = [value.type for value in inits if value.is_tensor]
    return Op(name, loc, [sources, inits], types, attrs, [body])


def _parse_generic(parser: Parser, name: str, loc: Location) -> Op:
    attrs = parser.attribute()
    if not isinstance(attrs, dict) or not isinstance(attrs.get("iterator_types"), list):
        parser.fail("expected indexing maps and iterator types")
    kinds = [
        Enum("linalg.iterator_type", kind) if isinstance(kind, str) else kind
        for kind in attrs["iterator_types"]
    ]
    attrs = attrs | {"iterator_types": kinds}
    groups = parse_operands(parser, "ins"), parse_operands(parser, "outs")
    if parser.accept("attrs"):
        parser.expect("=")
        attrs |= parser.dictionary()
    body = parser.region()
    return Op(
        name, loc, groups, parser.result_types() if parser.accept("->") else [], attrs, [body]
    )


def _print_generic(printer: Printer, op: Op) -> str:
    traits = {name: op.attrs[name] for name in _TRAITS if name in op.attrs}
    traits["iterator_types"] = [kind.case for kind in traits["iterator_types"]]
    text = f"{op.name} {attribute_text(traits)}{_print_ins_outs(printer, op)}"
    text += printer.dictionary(op, _TRAITS, " attrs = ")
    text += f" {printer.region(op.regions[0], header=True)}"
    return text + (f" -> ({printer.types(op.results)})" if op.results else "")


def _print_ins_outs(printer: Printer, op: Op) -> str:
    inputs = print_operands(printer, "ins", op.group("src"))
    return inputs + print_operands(printer, "outs", op.group("dst"))


def _print_reduce(printer: Printer, op: Op) -> str:
    text = op.name + _print_ins_outs(printer, op)
    if op.name == "linalg.reduce":
        text += f" dimensions = {attribute_text(list(op.attrs['dimensions']))}"
    text += printer.dictionary(op, ["dimensions"])
    return f"{text} ({printer.parameters(op.body)}) {printer.region(op.regions[0])}"


_TRAITS = ("doc", "indexing_maps", "iterator_types", "library_call")
NAMED_OPS = (
    "linalg.fill", "linalg.copy", "linalg.select", "linalg.elemwise_unary",
    "linalg.elemwise_binary", *ELEMENTWISE_OPS, *CONTRACTIONS, *WINDOWED,
)  # fmt: skip

define(" ".join(NAMED_OPS), "src* dst*", NAMED, **STRUCTURED)
define("linalg.generic", "src* dst*", Syntax(_parse_generic, _print_generic), **STRUCTURED)
define("linalg.map", "src* dst", Syntax(_parse_reduce, _print_reduce), **STRUCTURED)
define("linalg.index", "", " {dim:int}{attrs} : {results}")
define(
    "linalg.softmax",
    "src dst",
    "{attrs} dimension({dimension:int})" + INS_OUTS + "<? -> {results}?>",
    **STRUCTURED,
)
for _name, _list in (("broadcast", "dimensions"), ("transpose", "permutation")):
    define(
        f"linalg.{_name}",
        "src dst",
        f"{INS_OUTS} {_list} = {{{_list}:ints}}{{attrs}}",
        infer=destination_types,
        **STRUCTURED,
    )
define(
    "linalg.reduce", "src* dst*", Syntax(_parse_reduce, _print_reduce), sized=False, **STRUCTURED
)
define("linalg.yield", "values*", "{attrs}<? {values} : {values:t}?>")
