"""What a kernel's pass options and compile flags ask for. Those that we ignore give a warning."""

from __future__ import annotations

import enum
import os
from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import TileError
from ...ir.abi import SyncPolicy
from .state import ASCENDC, NPUIR, Settings


class PassConfigKey(str, enum.Enum):
    TL_ASCEND_AUTO_SYNC = "tl.ascend_auto_sync"
    TL_ASCEND_AUTO_SYNC_VS = "tl.ascend_auto_sync_vs"
    TL_ASCEND_MEMORY_PLANNING = "tl.ascend_memory_planning"
    TL_ASCEND_AUTO_CV_COMBINE = "tl.ascend_auto_cv_combine"
    TL_ASCEND_AUTO_CV_SYNC = "tl.ascend_auto_cross_core_sync"
    NPUIR_ENABLE_AUTO_MULTI_BUFFER = "npuir.enable_auto_multi_buffer"
    NPUIR_DISABLE_HIVM_AUTO_INJECT_SYNC = "npuir.disable_hivm_auto_inject_sync"
    # The rest steer passes that have no counterpart here.
    TL_ASCEND_TAIL_MASK = "tl.ascend_tail_mask"
    TL_ASCEND_PTO_USE_PIPE_IN_CV_COPY = "tl.ascend_pto_use_pipe_in_cv_copy"
    TL_ENABLE_PLAN_AND_UPDATE_BUFFER_ALLOCATION = "tl.enable_plan_and_update_buffer_allocation"
    TL_SIMPLIFY = "tl.Simplify"
    TL_DYNAMIC_ALIGNMENT = "tl.dynamic_alignment"
    TL_DISABLE_DYNAMIC_TAIL_SPLIT = "tl.disable_dynamic_tail_split"
    TL_DISABLE_WARP_SPECIALIZED = "tl.disable_warp_specialized"
    TL_CONFIG_INDEX_BITWIDTH = "tl.config_index_bitwidth"
    TL_DISABLE_TMA_LOWER = "tl.disable_tma_lower"
    TL_DISABLE_SAFE_MEMORY_ACCESS = "tl.disable_safe_memory_legalize"
    TL_DEBUG_MERGE_SHARED_MEMORY_ALLOCATIONS = "tl.debug_merge_shared_memory_allocations"
    TIR_ENABLE_EQUIV_TERMS_IN_CSE = "tir.enable_equiv_terms_in_cse_tir"
    TIR_DISABLE_CSE = "tir.disable_cse_tir"
    TIR_SIMPLIFY = "tir.Simplify"
    TIR_DISABLE_STORAGE_REWRITE = "tir.disable_storage_rewrite"
    TIR_DISABLE_VECTORIZE = "tir.disable_vectorize"
    TIR_USE_ASYNC_COPY = "tir.use_async_copy"
    TIR_ENABLE_DEBUG = "tir.enable_debug"
    TIR_MERGE_STATIC_SMEM = "tir.merge_static_smem"
    TIR_ADD_LOWER_PASS = "tir.add_lower_pass"
    TIR_NOALIAS = "tir.noalias"


_Key = PassConfigKey
_AUTO_SYNC_FLAG = "--cce-auto-sync"
_SWITCH = {"on": True, "true": True, "1": True, "": True, "off": False, "false": False, "0": False}
# Arguments of `tilelang.compile` that only concern the host.
_HOST_ARGUMENTS = ("execution_backend", "target_host", "verbose", "debug_root_path")


def by_name(pass_configs: Mapping[Any, Any] | None) -> dict[str, Any]:
    return {str(getattr(key, "value", key)): value for key, value in (pass_configs or {}).items()}


def settings_for(
    dialect: str,
    target: Any,
    options: Mapping[str, Any],
    compile_flags: str | Sequence[str] | None,
    arguments: Sequence[str],
) -> Settings:
    """`arguments` names what else `tilelang.compile` was given."""
    left = dict(options)
    entries = [compile_flags] if isinstance(compile_flags, str) else compile_flags or ()
    flags = [flag for entry in entries for flag in str(entry).split()]

    def take(key: PassConfigKey, default: bool = False) -> bool:
        return bool(left.pop(key.value, default))

    def ignored() -> list[str]:
        names = [f"the pass option {name}" for name in left]
        names += [f"the compile flag {flag}" for flag in flags]
        names += [f"the argument {name}" for name in arguments if name not in _HOST_ARGUMENTS]
        return [f"{name} is ignored here, so a device may differ" for name in names]

    if dialect == NPUIR:
        sync = SyncPolicy(take(_Key.NPUIR_DISABLE_HIVM_AUTO_INJECT_SYNC), synced_temporaries=True)
        multibuffer = take(_Key.NPUIR_ENABLE_AUTO_MULTI_BUFFER, True)
        return Settings(NPUIR, sync, True, multibuffer, warnings=tuple(ignored()))

    back_end = "pto" if target == "pto" else "ascendc"
    # TileLang's own pass and the AscendC compiler both order V against V, and the scalar unit.
    own_pass = take(_Key.TL_ASCEND_AUTO_SYNC_VS, back_end == "pto")
    compiler = back_end == "ascendc" and _switch(os.environ.get("TL_CCE_AUTO_SYNC", "on"))
    for flag in [flag for flag in flags if flag.partition("=")[0] == _AUTO_SYNC_FLAG]:
        compiler = _switch(flag.partition("=")[2])  # the last one counts
        flags.remove(flag)
    crosses, combines = take(_Key.TL_ASCEND_AUTO_CV_SYNC), take(_Key.TL_ASCEND_AUTO_CV_COMBINE)
    sync = SyncPolicy(
        manual=not take(_Key.TL_ASCEND_AUTO_SYNC),
        manual_cross=not (crosses and combines),
        synced_temporaries=True,
        back_end=own_pass or compiler,
    )
    shares_memory = take(_Key.TL_ASCEND_MEMORY_PLANNING)
    warnings = ignored()
    if crosses and not combines:
        warnings.append(
            "TL_ASCEND_AUTO_CV_SYNC does nothing without TL_ASCEND_AUTO_CV_COMBINE, here as on a "
            "device (tilelang-ascend's issue 1825)"
        )
    return Settings(ASCENDC, sync, shares_memory, back_end=back_end, warnings=tuple(warnings))


def _switch(text: str) -> bool:
    if text.lower() not in _SWITCH:
        raise TileError(f"{_AUTO_SYNC_FLAG} and TL_CCE_AUTO_SYNC take on or off, not {text!r}")
    return _SWITCH[text.lower()]
