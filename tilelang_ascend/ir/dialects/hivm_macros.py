"""The HIVM ops that stand for many instructions: whole products, convolutions, moves and locks."""

from ..text.formats import define
from .hivm import RESULTS, TEMP, VECTOR, define_hivm, option, typed
from .linalg import INS_OUTS, STRUCTURED


def _listed(keyword: str, group: str) -> str:
    return f"<? {keyword}({{{group}}} : {{{group}:t}})?>"


_OUTS = " outs({dst} : {dst:t})"
_SYNC = _listed("sync_related_args", "sync")
_PRODUCT_OPTIONS = (
    typed("bias") + typed("descale") + "<? a_transpose{aTranspose:flag}?>"
    "<? b_transpose{bTranspose:flag}?>"
    "<? descale_mode = {descaleMode:attr}?>" + _listed("block_sizes", "blocks")
    + _listed("process_sizes", "process") + typed("swizzle_offset") + typed("swizzle_direction")
    + typed("epilogue_p_tiles") + RESULTS
)  # fmt: skip
_PRODUCT_TAIL = (
    "bias? descale? blocks* process* swizzle_offset? swizzle_direction? epilogue_p_tiles? dst"
)
_PRODUCT = {"pure": True, "reads": ("a", "b", "bias"), "writes": ("dst",)}

define_hivm(
    "matmul",
    f"a b tiling_params? {_PRODUCT_TAIL}",
    "{attrs} ins({a}, {b} : {a:t}, {b:t})" + _OUTS + typed("tiling_params") + _PRODUCT_OPTIONS,
    **_PRODUCT,
)
define_hivm(
    "mix_matmul",
    f"a b epilogue* workspace* tiling_params? comm_params? {_PRODUCT_TAIL}",
    "{attrs} ins({a}, {b} : {a:t}, {b:t})" + _listed("post_vector_func_ins", "epilogue")
    + _listed("workspace_ins", "workspace") + _OUTS + typed("tiling_params") + typed("comm_params")
    + _PRODUCT_OPTIONS,
    **_PRODUCT,
)  # fmt: skip
define_hivm(
    "Conv1dL1 Conv2dL1 Conv3dL1",
    "a b bias? dst init sync*",
    "{attrs} ins({a}, {b}, {init}<?, {bias}?> : {a:t}, {b:t}, {init:t}<?, {bias:t}?>)"
    + _OUTS
    + _SYNC
    + RESULTS,
    **_PRODUCT,
)
define_hivm(
    "custom_macro",
    "src* dst* temp* sync*",
    "{attrs} {name:attr}" + INS_OUTS + _listed("tmps", "temp") + RESULTS + _SYNC,
    **STRUCTURED,
)

define_hivm(
    "vpad",
    "src dst pad_value low* high*",
    "{attrs}"
    + INS_OUTS
    + " low{low:mixed} high{high:mixed} pad_value {pad_value} : {pad_value:t}"
    + RESULTS,
    **VECTOR,
)
define_hivm("vconcat", "src* dst", " dim({dim:int}){attrs}" + INS_OUTS + RESULTS, **VECTOR)
define_hivm(
    "vflip", "src dst", "{attrs}" + INS_OUTS + " flip_axis = {flip_axis:int}" + RESULTS, **VECTOR
)
define_hivm(
    "vinterleave",
    "src* dst temp?",
    "{attrs}"
    + INS_OUTS
    + " interleave_channel_nums = {interleave_channel_nums:int}"
    + TEMP
    + RESULTS,
    **VECTOR,
)
define_hivm(
    "vdeinterleave",
    "src dst*",
    "{attrs}"
    + INS_OUTS
    + option("channel_num", "int")
    + option("index_mode", "hivm.deinterleave_mode")
    + RESULTS,
    **VECTOR,
)
define_hivm(
    "vgather",
    "src indices dst temp?",
    "{attrs} ins({src} : {src:t}) indices({indices} : {indices:t})"
    + _OUTS
    + TEMP
    + option("gather_axis", "int")
    + RESULTS,
    **{**VECTOR, "reads": ("src", "indices")},
)
define_hivm(
    "vsort",
    "src dst* temp?",
    "{attrs}"
    + INS_OUTS
    + " descending = {descending:attr} sort_axis = {sort_axis:int}"
    + TEMP
    + RESULTS,
    **VECTOR,
)
define_hivm("vmulextended", "src* dst* temp?", "{attrs}" + INS_OUTS + TEMP + RESULTS, **VECTOR)
define_hivm(
    "vmulext vmulextui",
    "src* dst*",
    "{attrs}" + INS_OUTS + option("broadcast", "ints") + option("transpose", "ints") + RESULTS,
    **VECTOR,
)
define_hivm(
    "convert_layout",
    "src output_shape*",
    " {src} output_shape {output_shape:mixed}{attrs} : ({src:t}) -> {results}",
    pure=True,
)

_FROM = "<?from {src:t} to ?>{results}"
define_hivm("create_sync_block_lock", "src?", "<? from {src}?>{attrs} : " + _FROM)
define_hivm(
    "sync_block_lock sync_block_unlock free_lock_var", "src", "{attrs} lock_var({src} : {src:t})"
)
define_hivm("set_atomic", "", "{attrs} kind = {kind:hivm.atomic_kind}<?[type = {type:attr}]?>")
define(
    "memref_ext.alloc_workspace",
    "src? sizes* offsets*",
    "({sizes})<? from {src}?><? offset = [{offsets}]?>{attrs} : " + _FROM,
)
