"""The types, casts, limits and events of the routines that TileLang emits.

A source such as `Add.md` is a page of the Ascend C manual (hicann/asc-devkit). A path, a pull
request or an issue is tile-ai/tilelang-ascend's.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

FLOATS = ("float16", "float32")
NUMBERS = (*FLOATS, "int16", "int32")
_BYTES, _SHORTS, _WORDS = ("int8", "uint8"), ("int16", "uint16"), ("int32", "uint32")
_MOVABLE = (*FLOATS, "bfloat16", *_SHORTS, *_WORDS)

# The parameters that hold a routine's data, and so have the routine's type.
DATA = ("dst", "out", "buffer", "src", "src0", "src1", "src2", "src3")


@dataclass(frozen=True)
class Routine:
    """`types` are those of A2 and A3, where `target="pto"` adds `pto_types`. With none, any do."""

    parameters: str
    types: tuple[str, ...]
    source: str
    pto_types: tuple[str, ...] = ()
    flat: bool = True  # it runs over as many elements in a row of each operand
    in_place: bool = True  # the destination may be a source
    other_type: str = ""  # a parameter of `DATA` with a type of its own
    takes_tmp: bool = False  # the author may supply its scratch space


def _each(names: str, routine: Routine) -> dict[str, Routine]:
    return dict.fromkeys(names.split(), routine)


def _whole(parameters: str, types: tuple[str, ...], source: str) -> Routine:
    """A routine that reads all over its sources, so that none can be its destination."""
    return Routine(parameters, types, source, flat=False, in_place=False, takes_tmp=True)


def _library(parameters: str, types: tuple[str, ...], name: str) -> Routine:
    """Several instructions, which use the destination for their partial results."""
    source = f"docs/language/tile_{name}.md"
    return Routine(parameters, types, source, in_place=False, takes_tmp=True)


_UNARY, _BINARY, _SCALAR = "dst src0", "dst src0 src1", "dst src0 scalar_value"
ROUTINES: dict[str, Routine] = {
    **_each("add sub mul max min", Routine(_BINARY, NUMBERS, "Add.md, and pull request 1613")),
    "div": Routine(_BINARY, FLOATS, "Div.md"),
    "pow": Routine(_BINARY, (*FLOATS, "int32"), "pull request 1636", takes_tmp=True),
    **_each("exp ln abs reciprocal sqrt rsqrt", Routine(_UNARY, FLOATS, "pull request 1636")),
    "relu": Routine(_UNARY, (*FLOATS, "int32"), "Relu.md"),
    "leaky_relu": Routine(_SCALAR, FLOATS, "LeakyRelu.md"),
    "axpy": Routine(_SCALAR, FLOATS, "docs/language/tile_axpy.md"),
    "mul_add_dst": Routine(_BINARY, FLOATS, "MulAddDst.md", other_type="dst"),
    "sigmoid": _library("dst src", FLOATS, "sigmoid"),
    "silu": _library("dst src", FLOATS, "silu"),
    **_each("sin cos", _library("dst src", FLOATS, "sin")),
    "round": Routine("out buffer count", FLOATS, "docs/language/tile_round.md", takes_tmp=True),
    **_each(
        "clamp_max clamp_min",
        Routine(
            "out buffer scalar_value count", NUMBERS, "docs/language/tile_clamp.md", takes_tmp=True
        ),
    ),
    "clamp": Routine(
        "out buffer min_scalar max_scalar count",
        NUMBERS,
        "docs/language/tile_clamp.md",
        takes_tmp=True,
    ),
    # Ascend C takes bytes here too, though it works on pairs of them.
    **_each("bitwise_and bitwise_or", Routine(_BINARY, (*_SHORTS, *_BYTES), "pull request 1651")),
    "bitwise_not": Routine(_UNARY, _SHORTS, "docs/language/tile_bitwise_not.md", _BYTES),
    "bitwise_xor": Routine(
        _BINARY,
        _SHORTS,
        "docs/language/tile_bitwise_xor.md",
        _BYTES,
        in_place=False,
        takes_tmp=True,
    ),
    **_each(
        "bitwise_lshift bitwise_rshift",
        Routine(
            "dst src0 scalarValue", (*_SHORTS, *_WORDS), "docs/language/tile_bitwise_lshift.md"
        ),
    ),
    "sub_experiment": Routine("dst src0 src1 count", NUMBERS, "Sub.md"),
    "abs_experiment": Routine("dst src count", FLOATS, "Abs.md"),
    "mins_experiment": Routine("dst src scalarValue count", NUMBERS, "Mins.md"),
    **_each("fill clear", Routine("buffer value", _MOVABLE, "docs/language/tile_fill.md", _BYTES)),
    "cast": Routine("dst src mode count", (), "Cast.md", other_type="dst"),
    "compare": Routine("dst src0 src1 mode", (*FLOATS, "int32"), "Compare.md", other_type="dst"),
    "select": Routine(
        "dst selMask src0 src1 selMode", FLOATS, "docs/api_docs/T.tile.select.md", takes_tmp=True
    ),
    "arith_progression": Routine(
        "buffer first_value diff_value count",
        NUMBERS,
        "docs/api_docs/T.tile.arith_progression.md",
        ("uint16", "uint32"),
    ),
    "createvecindex": Routine("dst firstValue", NUMBERS, "CreateVecIndex.md", ("uint16", "uint32")),
    "broadcast": _whole("dst src axis", (*_MOVABLE, *_BYTES), "docs/api_docs/T.tile.broadcast.md"),
    "transpose": _whole("dst src", (), "docs/api_docs/T.tile.transpose.md"),
    "gather": Routine(
        "dst src src_offset src_base_addr",
        _MOVABLE,
        "docs/api_docs/T.tile.gather.md",
        flat=False,
        takes_tmp=True,
    ),
    "sort": _whole("dst src actual_num", FLOATS, "docs/api_docs/T.tile.sort.md"),
    "topk": _whole("dst src K actual_num", FLOATS, "docs/api_docs/T.tile.topk.md"),
    "merge_sort": _whole(
        "dst src0 src1 src2 src3", ("float32",), "docs/api_docs/T.tile.merge_sort.md"
    ),
    "sort32": Routine("dst src0 src1", FLOATS, "Sort32.md", flat=False, other_type="src1"),
    "brcb_experiment": Routine("dst src repeat", _MOVABLE, "Brcb.md", flat=False),
    **_each(
        "block_reduce_sum block_reduce_max block_reduce_min",
        Routine("dst src repeat mask", FLOATS, "ReduceDataBlock.md", flat=False),
    ),
    **_each(
        "wholereducesum wholereducemax wholereducemin",
        Routine("dst src mask repeat", FLOATS, "ReduceRepeat.md", flat=False),
    ),
}
REDUCTION = Routine("buffer out", FLOATS, "docs/api_docs/T.reduce_sum.md", flat=False)
ATOMIC_ADD = Routine(
    "dst src", (*NUMBERS, "bfloat16"), "docs/api_docs/T.tile.atomic_add.md", ("int8",), flat=False
)
# The 950 has far more types, which are not listed here. These routines keep to floats there too.
FLOATS_ON_EVERY_CHIP = ("exp", "ln", "sqrt", "rsqrt", "sigmoid", "silu", "sin", "cos", "round")

# What the Cube sums each type into: docs/api_docs/T.gemm_v0.md.
ACCUMULATORS = {"float16": "float32", "bfloat16": "float32", "float32": "float32", "int8": "int32"}

_NONE = ("NONE",)
_ROUNDS = ("RINT", "FLOOR", "CEIL", "ROUND", "TRUNC")
_EITHER = (*_NONE, *_ROUNDS)
Casts = dict[str, dict[str, tuple[str, ...]]]  # from, to, and the modes

# Both are from Cast.md. int32 to float16 ignores its mode, and uses `T.set_deq_scale`.
A2_CASTS: Casts = {
    "int4": {"float16": _NONE},
    "int8": {"float16": _NONE},
    "uint8": {"float16": _NONE},
    "int16": {"float16": _EITHER, "float32": _NONE},
    "int32": {"int16": _NONE, "int64": _NONE, "float16": (*_EITHER, "ODD"), "float32": _EITHER},
    "int64": {"int32": _NONE, "float32": _ROUNDS},
    "float16": {
        **dict.fromkeys(("int4", *_BYTES), _EITHER),
        **dict.fromkeys(("int16", "int32"), _ROUNDS),
        "float32": _NONE,
    },
    "bfloat16": {"int32": _ROUNDS, "float32": _NONE},
    "float32": {
        **dict.fromkeys(("int16", "int32", "int64", "bfloat16", "float32"), _ROUNDS),
        "float16": (*_EITHER, "ODD"),
    },
}
_FP8 = ("float8_e4m3fn", "float8_e5m2")
CASTS_950: Casts = {
    "int4": dict.fromkeys(("int16", "float16", "bfloat16"), _NONE),
    "int8": dict.fromkeys(("int16", "int32", "float16"), _NONE),
    "uint8": dict.fromkeys(("uint16", "uint32", "float16"), _NONE),
    "int16": {
        **dict.fromkeys(("int4", "uint8", *_WORDS, "float32"), _NONE),
        "float16": _ROUNDS,
    },
    "uint16": dict.fromkeys(("uint8", "uint32"), _NONE),
    "int32": {
        **A2_CASTS["int32"],
        **dict.fromkeys(("uint8", "uint16"), _NONE),
        "float32": _ROUNDS,
    },
    "uint32": dict.fromkeys(("uint8", *_SHORTS), _NONE),
    "int64": A2_CASTS["int64"],
    "float16": {
        **dict.fromkeys(("int4", *_BYTES, "int16", "int32", "bfloat16"), _ROUNDS),
        "float32": _NONE,
    },
    "bfloat16": {**A2_CASTS["bfloat16"], "float16": _ROUNDS},
    "float32": {**A2_CASTS["float32"], **dict.fromkeys(_FP8, ("RINT",))},
    **{name: {"float32": _NONE} for name in _FP8},
}


class Limit(NamedTuple):
    value: int
    source: str


REPEAT_BYTES = 256  # what a Vector instruction takes of each operand at a time
MOST_REPEATS = Limit(255, "a repeat count has eight bits")
MOST_SORTED = Limit(8160, "docs/api_docs/T.tile.sort.md")
MOST_MERGED = Limit(4095, "docs/api_docs/T.tile.merge_sort.md")
MOST_ROWS = Limit(4095, "DataCopyPad_GMToUB.md")
MOST_BLOCKS = Limit(65535, "the runtime's limit on blockDim")
MOST_K = Limit(4095, "pull request 1387")
RESERVED_BYTES = Limit(256, "src/target/codegen_ascend.cc")  # at the end of UB, and of L1


class Events(NamedTuple):
    """The flags that a routine sets and waits for around its work, as "source target id"."""

    before: tuple[str, ...]
    after: tuple[str, ...]


# By back end, from src/tl_templates/ascend/common.h and src/tl_templates/pto/common.h.
GEMM_EVENTS = {
    "ascendc": Events(
        ("MTE2 MTE1 0", "FIX M 0"), ("MTE1 M 0", "M MTE1 0", "M MTE1 1", "MTE1 MTE2 0", "M FIX 0")
    ),
    "pto": Events(("MTE2 MTE1 1", "FIX M 1"), ("MTE1 M 1", "M MTE1 1", "MTE1 MTE2 1", "M FIX 1")),
}
SECOND_SLOT_EVENT = "MTE1 M 1"  # of Ascend C's product, if it takes more than one step
PADDING_EVENTS = {
    "ascendc": Events(("MTE2 V 0", "MTE3 V 0"), ("V MTE2 0",)),
    "pto": Events(("MTE2 V 0",), ("V MTE2 0", "V MTE3 0")),
}
