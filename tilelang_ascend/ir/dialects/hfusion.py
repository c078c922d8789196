"""HFusion: the vendor's additions to Linalg."""

from __future__ import annotations

from ..text.formats import FIELD_KINDS, Draft, Field, define
from ..text.parser import Parser
from .linalg import INS_OUTS, NAMED, STRUCTURED

_ALL_CHANNELS = -1


def _channel(name: str) -> Field:
    def read(parser: Parser, draft: Draft) -> None:
        draft.attrs[name] = _ALL_CHANNELS if parser.accept("all") else parser.integer()

    return Field(
        read,
        lambda _, op: str(op.attrs[name]).replace(str(_ALL_CHANNELS), "all"),
        attributes=(name,),
    )


FIELD_KINDS["channel"] = _channel

HFUSION_NAMED_OPS = tuple(
    f"hfusion.{name}"
    for name in (
        "elemwise_unary",
        "elemwise_binary",
        "compare",
        "select",
        "cast",
        "bitcast",
        "load",
        "store",
        "group_matmul",
    )
)

define(" ".join(HFUSION_NAMED_OPS), "src* dst*", NAMED, **STRUCTURED)
define(
    "hfusion.arange",
    "offset? strides* dst",
    "<? offset[{offset}]?> strides[{strides}]{attrs} outs({dst} : {dst:t})<? -> {results}?>",
    pure=True,
    writes=("dst",),
)
define(
    "hfusion.cumsum hfusion.cumprod",
    "src",
    " {src}{attrs} : {src:t} cum_dims = {cum_dims:ints}<? reverse = {reverse:attr}?> -> {results}",
    pure=True,
)
define(
    "hfusion.reduce_with_index",
    "src* dst*",
    "{attrs} {reduce_kind:hfusion.reduce_with_index_kind}"
    + INS_OUTS
    + " dimensions = {dimensions:ints}<? -> {results}?>",
    **STRUCTURED,
)
define("hfusion.print", "src", " {prefix:attr}{attrs} {src} : {src:t}", reads=("src",))
define(
    "hfusion.isnan hfusion.isinf hfusion.isfinite hfusion.erfinv hfusion.cyl_bessel_i0",
    "src",
    " {src}{attrs} : {src:t} -> {results}",
    pure=True,
)
define(
    "hfusion.interleave hfusion.hypot hfusion.nextafter",
    "src*",
    " {src}{attrs} : {src:t} -> {results}",
    pure=True,
)
define(
    "hfusion.deinterleave",
    "src",
    " {src} channel<{channelIndex:channel}>{attrs} : {src:t} -> {results}",
    pure=True,
)
define(
    "hfusion.flip",
    "src",
    " {src}{attrs} : {src:t} flip_axis = {flip_axis:int} -> {results}",
    pure=True,
)
define(
    "hfusion.gather",
    "src* dst",
    "{attrs}" + INS_OUTS + " axis = {axis:int}<? -> {results}?>",
    **STRUCTURED,
)
define(
    "hfusion.sort",
    "src",
    "{attrs} ins({src} : {src:t}) descending = {descending:attr} sort_axis = {sort_axis:int} -> "
    "{results}",
    pure=True,
)
define(
    "hfusion.histogram",
    "src mask?",
    " {src}, {num_bins:int}<?, {mask}?>{attrs} : {src:t}<?, {mask:t}?> -> {results}",
    pure=True,
)
define("hfusion.matmul_mx", "src* dst", NAMED, **STRUCTURED)
define(
    "hfusion.mulext hfusion.mulextui",
    "left right",
    " {left}, {right}{attrs} : {left:t}",
    infer=lambda op: [op["left"].type] * 2,
    pure=True,
)
define("hfusion.assert", "condition", " {msg:attr}{attrs} {condition} : {condition:t}")
define("hfusion.atomic_cas", "src* dst", NAMED, reads=("src", "dst"), writes=("dst",))
