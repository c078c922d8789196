"""HFusion: the vendor's additions to Linalg."""

from ..registry import define
from .linalg import INS_OUTS, NAMED, STRUCTURED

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
    "hfusion.isnan hfusion.isinf hfusion.isfinite",
    "src",
    " {src}{attrs} : {src:t} -> {results}",
    pure=True,
)
