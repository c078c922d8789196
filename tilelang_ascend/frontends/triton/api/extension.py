"""`triton.language.extra.cann.extension`. Most of it was in `triton.language` before."""

from __future__ import annotations

from typing import Any

import triton.language as tl
from triton.language import core
from triton.language.extra.ascend import libdevice

from ....ir.abi import SUB_BLOCKS
from ..ttir.vector_cores import SUB_VECTOR_ID


def sub_vec_id(_builder: Any = None) -> Any:
    zero = _builder.get_int64(0)
    call = _builder.create_extern_elementwise(
        "", "", SUB_VECTOR_ID, [zero], tl.int64.to_ir(_builder), False
    )
    return tl.tensor(call, tl.int64)


def sub_vec_num(_builder: Any = None) -> Any:
    return tl.constexpr(SUB_BLOCKS)


_FROM_LANGUAGE = """cast compile_hint extract_slice flip get_element insert_slice multibuffer
parallel sort sync_block_all sync_block_set sync_block_wait"""

MEMBERS: dict[str, Any] = {
    **{name: getattr(tl, name) for name in _FROM_LANGUAGE.split()},
    **{name: getattr(tl.math, name) for name in ("atan2", "finitef", "isfinited")},
    **{f.__name__: core.builtin(f) for f in (sub_vec_id, sub_vec_num)},
    "index_select_simd": libdevice.index_select_simd,
    "builtin": core.builtin,
    "is_builtin": core.is_builtin,
}
