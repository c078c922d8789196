"""HIVM: transfers, Vector and Cube instructions, and synchronisation."""

from __future__ import annotations

from typing import Any

from ..attributes import Enum
from ..core import Op
from ..elementwise import ELEMENTWISE
from ..text.formats import FIELD_KINDS, Draft, Field, define
from ..text.parser import Parser
from ..text.printer import Printer
from ..text.scanner import WORD
from .linalg import INS_OUTS, STRUCTURED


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


def define_hivm(names: str, groups: str, syntax: str, **facts: Any) -> None:
    define(" ".join(f"hivm.hir.{name}" for name in names.split()), groups, syntax, **facts)


def typed(name: str) -> str:
    return f"<? {name} = {{{name}}} : {{{name}:t}}?>"


def option(name: str, kind: str = "attr") -> str:
    return f"<? {name} = {{{name}:{kind}}}?>"


RESULTS = "<? -> {results}?>"
TEMP = "<? temp_buffer({temp} : {temp:t})?>"
_PAD = option("pad_mode", "hivm.padmode") + typed("pad_value")
VECTOR = {**STRUCTURED, "writes": ("dst", "temp"), "pipe": "V"}
_UNIT_FLAG = "<? unit_flag_mode({unit_flag_mode:attr})?>" + "<? unit_flag_cond({unit_flag_cond})?>"

define_hivm(
    "load",
    "src dst pad_value? left_padding_num? right_padding_num? init_condition?",
    INS_OUTS + "{attrs}" + _PAD + typed("left_padding_num") + option("init_out_buffer")
    + typed("right_padding_num") + typed("init_condition")
    + option("may_implicit_transpose_with_last_axis")
    + option("eviction_policy", "hivm.eviction_policy")
    + "<? core_type = {tcoretype:hivm.tcore_type}?>" + RESULTS,
    pipe="MTE2",
    **STRUCTURED,
)  # fmt: skip
define_hivm(
    "store",
    "src dst",
    INS_OUTS + "{attrs}<? atomic = {atomic_kind:hivm.atomic_kind}?>" + RESULTS,
    pipe="MTE3",
    **STRUCTURED,
)
define_hivm(
    "copy",
    "src dst pad_value?",
    INS_OUTS + "{attrs}" + _PAD + option("collapse_reassociation") + RESULTS,
    **STRUCTURED,
)
define_hivm(
    "nd2nz",
    "src dst pad_value? init_condition?",
    "{attrs}" + INS_OUTS + option("init_out_buffer") + typed("pad_value")
    + typed("init_condition") + RESULTS,
    pipe="MTE2",
    **STRUCTURED,
)  # fmt: skip
define_hivm("nz2nd", "src dst", "{attrs}" + INS_OUTS + RESULTS, pipe="MTE3", **STRUCTURED)
define_hivm(
    "fixpipe",
    "src dst unit_flag_cond* quant_scale?",
    "{attrs}" + INS_OUTS + typed("quant_scale")
    + option("dual_dst_mode", "hivm.fixpipe_dual_dst_mode") + _UNIT_FLAG + RESULTS,
    pipe="FIX",
    **STRUCTURED,
)  # fmt: skip
define_hivm(
    "mmadL1 batchMmadL1",
    "a b init m k n dst sync* unit_flag_cond* bias?",
    "{attrs} ins({a}, {b}, {init}, {m}, {k}, {n}<?, {bias}?> : {a:t}, {b:t}, {init:t}, {m:t},"
    " {k:t}, {n:t}<?, {bias:t}?>) outs({dst} : {dst:t})"
    "<? sync_related_args({sync} : {sync:t})?>" + _UNIT_FLAG + RESULTS,
    pure=True,
    reads=("a", "b", "bias", "dst"),
    writes=("dst",),
    pipe="M",
)
define_hivm(
    "mmadmxL1",  # only the 950 has it. Operands of i4 are float4_e2m1, and scales float8_e8m0.
    "a b a_scale b_scale init m k n dst sync*",
    "{attrs} ins({a}, {b}, {a_scale}, {b_scale}, {init}, {m}, {k}, {n} : {a:t}, {b:t}, {a_scale:t},"
    " {b_scale:t}, {init:t}, {m:t}, {k:t}, {n:t}) outs({dst} : {dst:t})"
    "<? sync_related_args({sync} : {sync:t})?>" + RESULTS,
    pure=True,
    reads=("a", "b", "a_scale", "b_scale", "dst"),
    writes=("dst",),
    pipe="M",
)
define_hivm(
    "custom",
    "src* dst* temp*",
    "{attrs} {name:attr}" + INS_OUTS + "<? tmps({temp} : {temp:t})?>" + RESULTS,
    **{**VECTOR, "pipe": None},
)

_WITHOUT_TEMP = {"vtanh", "vsin", "vcos", "verf", "vmod", "vcmp"}
for _name in sorted({entry.hivm for entry in ELEMENTWISE.values() if entry.hivm} | {"vcast"}):
    define_hivm(
        _name,
        "src* dst*" if _name in _WITHOUT_TEMP else "src* dst* temp?",
        "{attrs}" + INS_OUTS + TEMP + option("round_mode", "hivm.round_mode")
        + option("cast", "hivm.cast") + option("compare_mode", "hivm.compare_mode")
        + "<? round : {round:attr}?>" + option("broadcast", "ints") + option("transpose", "ints")
        + RESULTS,
        **VECTOR,
    )  # fmt: skip
define_hivm(
    "vbrc",
    "src dst temp?",
    "{attrs}" + INS_OUTS + TEMP + option("broadcast_dims", "ints") + RESULTS,
    **VECTOR,
)
define_hivm(
    "vreduce",
    "src dst* temp? indices?",
    "{attrs} {arith:hivm.reduce_op} ins({src} : {src:t})<? indices({indices} : {indices:t})?>"
    " outs({dst} : {dst:t})" + TEMP + option("unsigned_src")
    # Only the 950 tools spell `tie_break_left` here, and only they have `unsigned_src`.
    + option("tie_break_left") + " reduce_dims = {reduce_dims:ints}" + RESULTS,
    **{**VECTOR, "reads": ("src", "indices")},
)  # fmt: skip
define_hivm(
    "vtranspose",
    "src dst temp?",
    "{attrs}" + INS_OUTS + TEMP + option("permutation", "ints") + option("disable_align")
    + RESULTS,
    **VECTOR,
)  # fmt: skip
define_hivm(
    "varange",
    "dst offset? strides*",
    "{attrs}<? offset[{offset}]?> strides[{strides}] outs({dst} : {dst:t})" + RESULTS,
    **VECTOR,
)
define_hivm(
    "vcumsum vcumprod",
    "src dst temp?",
    "{attrs}" + INS_OUTS + TEMP + " cum_dims = {cum_dims:ints}" + option("reverse") + RESULTS,
    **VECTOR,
)

define_hivm("pointer_cast", "addresses* sizes*", "({addresses})<?[{sizes}]?>{attrs} : {results}")
define_hivm("bitcast", "src", " {src} : {src:t} -> {results}{attrs}", pure=True)
define_hivm(
    "get_block_idx get_block_num get_sub_block_idx get_sub_block_num",
    "",
    "{attrs} -> {results}",
    pure=True,
)
define_hivm("set_mask_norm init_debug finish_debug", "", "{attrs}")
define_hivm("set_ffts_base_addr", "address", "{attrs} {address}")
define_hivm("set_ctrl", "", " {enable:attr} at ctrl[{idx:int}]{attrs}")
define_hivm("debug", "src", "{attrs} {src} : {src:t}", reads=("src",), pipe="S")

define_hivm(
    "set_flag wait_flag",
    "event_id?",
    "[{set_pipe:hivm.pipe}, {wait_pipe:hivm.pipe}, {event_id:flag_id}]{attrs}",
)
define_hivm("pipe_barrier", "", "[{pipe:hivm.pipe}]{attrs}")
_CROSS = (
    "{attrs}[{tcore_type:hivm.tcore_type}, {tpipe:hivm.pipe}, {pipe:hivm.pipe}]"
    " flag = {flag_id:flag_id}<? ffts_base_addr = {ffts}?>"
    "<? sync_instr_mode = {tsync_instr_mode:hivm.sync_block_instr_mode}?>"
)
define_hivm("sync_block_set", "flag_id? ffts?", _CROSS)
define_hivm("sync_block_wait", "flag_id?", _CROSS)
define_hivm(
    "sync_block",
    "ffts?",
    "{attrs}[{sync_block_mode:hivm.sync_block_mode}<?, {flag_id:attr}?>]"
    "<? ffts_base_addr = {ffts}?>"
    + option("tcube_pipe", "hivm.pipe")
    + option("tvector_pipe", "hivm.pipe"),
)
