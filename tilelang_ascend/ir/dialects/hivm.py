"""HIVM: transfers, Vector and Cube instructions, and synchronisation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..attributes import Enum
from ..elementwise import ELEMENTWISE
from ..formats import FIELD_KINDS, Draft, Field
from ..registry import define
from ..scanner import WORD
from .linalg import INS_OUTS, STRUCTURED

if TYPE_CHECKING:
    from ..core import Op
    from ..parser import Parser
    from ..printer import Printer


def _flag_id(name: str) -> Field:
    """An event or flag id: a constant kept as an attribute, or a value."""
    static = f"static_{name}"

    def read(parser: Parser, draft: Draft) -> None:
        if parser.peek("%"):
            draft.groups[name] = [parser.value()]
        elif parser.accept("<"):
            draft.attrs[static] = Enum("hivm.event", parser.take(WORD, "an event id"))
            parser.expect(">")
        else:
            draft.attrs[static] = parser.attribute()

    def show(printer: Printer, op: Op) -> str:
        value = op.attrs.get(static)
        if value is None:
            return printer.value(op[name])
        return f"<{value.case}>" if isinstance(value, Enum) else str(value)

    return Field(read, show, attributes=(static,))


FIELD_KINDS["flag_id"] = _flag_id


def _define(names: str, groups: str, syntax: str, **facts: Any) -> None:
    define(" ".join(f"hivm.hir.{name}" for name in names.split()), groups, syntax, **facts)


def _typed(name: str) -> str:
    return f"<? {name} = {{{name}}} : {{{name}:t}}?>"


def _option(name: str, kind: str = "attr") -> str:
    return f"<? {name} = {{{name}:{kind}}}?>"


_RESULTS = "<? -> {results}?>"
_TEMP = "<? temp_buffer({temp} : {temp:t})?>"
_PAD = _option("pad_mode", "hivm.padmode") + _typed("pad_value")
_VECTOR = {**STRUCTURED, "writes": ("dst", "temp"), "pipe": "V"}
_UNIT_FLAG = _option("unit_flag_mode") + "<? unit_flag_cond({unit_flag_cond})?>"

_define(
    "load",
    "src dst pad_value? left_padding_num? right_padding_num? init_condition?",
    INS_OUTS + "{attrs}" + _PAD + _typed("left_padding_num") + _option("init_out_buffer")
    + _typed("right_padding_num") + _typed("init_condition")
    + _option("may_implicit_transpose_with_last_axis")
    + _option("eviction_policy", "hivm.eviction_policy")
    + "<? core_type = {tcoretype:hivm.tcore_type}?>" + _RESULTS,
    pipe="MTE2",
    **STRUCTURED,
)  # fmt: skip
_define(
    "store",
    "src dst",
    INS_OUTS + "{attrs}<? atomic = {atomic_kind:hivm.atomic_kind}?>" + _RESULTS,
    pipe="MTE3",
    **STRUCTURED,
)
_define("copy", "src dst pad_value?", INS_OUTS + "{attrs}" + _PAD + _RESULTS, **STRUCTURED)
_define(
    "nd2nz",
    "src dst pad_value? init_condition?",
    "{attrs}" + INS_OUTS + _option("init_out_buffer") + _typed("pad_value")
    + _typed("init_condition") + _RESULTS,
    pipe="MTE2",
    **STRUCTURED,
)  # fmt: skip
_define("nz2nd", "src dst", "{attrs}" + INS_OUTS + _RESULTS, pipe="MTE3", **STRUCTURED)
_define(
    "fixpipe",
    "src dst unit_flag_cond* quant_scale?",
    "{attrs}" + INS_OUTS + _typed("quant_scale")
    + _option("dual_dst_mode", "hivm.fixpipe_dual_dst_mode") + _UNIT_FLAG + _RESULTS,
    pipe="FIX",
    **STRUCTURED,
)  # fmt: skip
_define(
    "mmadL1",
    "a b init m k n dst sync* unit_flag_cond* bias?",
    "{attrs} ins({a}, {b}, {init}, {m}, {k}, {n}<?, {bias}?> : {a:t}, {b:t}, {init:t}, {m:t},"
    " {k:t}, {n:t}<?, {bias:t}?>) outs({dst} : {dst:t})"
    "<? sync_related_args({sync} : {sync:t})?>" + _UNIT_FLAG + _RESULTS,
    pure=True,
    reads=("a", "b", "bias", "dst"),
    writes=("dst",),
    pipe="M",
)
_define(
    "custom",
    "src* dst* temp*",
    "{attrs} {name:attr}" + INS_OUTS + _RESULTS,
    **{**_VECTOR, "pipe": None},
)

_WITHOUT_TEMP = {"vtanh", "vsin", "vcos", "verf", "vmod", "vcmp"}
for _name in sorted({entry.hivm for entry in ELEMENTWISE.values() if entry.hivm} | {"vcast"}):
    _define(
        _name,
        "src* dst*" if _name in _WITHOUT_TEMP else "src* dst* temp?",
        "{attrs}" + INS_OUTS + _TEMP + _option("round_mode", "hivm.round_mode")
        + _option("cast", "hivm.cast") + _option("compare_mode", "hivm.compare_mode")
        + "<? round : {round:attr}?>" + _option("broadcast", "ints") + _option("transpose", "ints")
        + _RESULTS,
        **_VECTOR,
    )  # fmt: skip
_define(
    "vbrc",
    "src dst temp?",
    "{attrs}" + INS_OUTS + _TEMP + _option("broadcast_dims", "ints") + _RESULTS,
    **_VECTOR,
)
_define(
    "vreduce",
    "src dst* temp? indices?",
    "{attrs} {arith:hivm.reduce_op} ins({src} : {src:t})<? indices({indices} : {indices:t})?>"
    " outs({dst} : {dst:t})" + _TEMP + _option("unsigned_src")
    # Only the 950 tools spell `tie_break_left` here, and only they have `unsigned_src`.
    + _option("tie_break_left") + " reduce_dims = {reduce_dims:ints}" + _RESULTS,
    **{**_VECTOR, "reads": ("src", "indices")},
)  # fmt: skip
_define(
    "vtranspose",
    "src dst temp?",
    "{attrs}" + INS_OUTS + _TEMP + _option("permutation", "ints") + _option("disable_align")
    + _RESULTS,
    **_VECTOR,
)  # fmt: skip
_define(
    "varange",
    "dst offset? strides*",
    "{attrs}<? offset[{offset}]?> strides[{strides}] outs({dst} : {dst:t})" + _RESULTS,
    **_VECTOR,
)
_define(
    "vcumsum vcumprod",
    "src dst temp?",
    "{attrs}" + INS_OUTS + _TEMP + " cum_dims = {cum_dims:ints}" + _option("reverse") + _RESULTS,
    **_VECTOR,
)

_define("pointer_cast", "addresses* sizes*", "({addresses})<?[{sizes}]?>{attrs} : {results}")
_define("bitcast", "src", " {src} : {src:t} -> {results}{attrs}", pure=True)
_define(
    "get_block_idx get_block_num get_sub_block_idx get_sub_block_num",
    "",
    "{attrs} -> {results}",
    pure=True,
)
_define("set_mask_norm init_debug finish_debug", "", "{attrs}")
_define("set_ffts_base_addr", "address", "{attrs} {address}")
_define("set_ctrl", "", " {enable:attr} at ctrl[{idx:int}]{attrs}")
_define("debug", "src", "{attrs} {src} : {src:t}", reads=("src",), pipe="S")

_define(
    "set_flag wait_flag",
    "event_id?",
    "[{set_pipe:hivm.pipe}, {wait_pipe:hivm.pipe}, {event_id:flag_id}]{attrs}",
)
_define("pipe_barrier", "", "[{pipe:hivm.pipe}]{attrs}")
_CROSS = (
    "{attrs}[{tcore_type:hivm.tcore_type}, {tpipe:hivm.pipe}, {pipe:hivm.pipe}]"
    " flag = {flag_id:flag_id}<? ffts_base_addr = {ffts}?>"
    "<? sync_instr_mode = {tsync_instr_mode:hivm.sync_block_instr_mode}?>"
)
_define("sync_block_set", "flag_id? ffts?", _CROSS)
_define("sync_block_wait", "flag_id?", _CROSS)
_define(
    "sync_block",
    "ffts?",
    "{attrs}[{sync_block_mode:hivm.sync_block_mode}<?, {flag_id:attr}?>]"
    "<? ffts_base_addr = {ffts}?>"
    + _option("tcube_pipe", "hivm.pipe")
    + _option("tvector_pipe", "hivm.pipe"),
)
