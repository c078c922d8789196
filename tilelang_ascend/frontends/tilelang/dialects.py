"""Tells which dialect a kernel is written in, and what its pass options ask for."""

from __future__ import annotations

import ast
import enum
import functools
import linecache
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ...errors import CompileError, TileError
from ...ir.abi import SyncPolicy
from ...runtime.session import session
from ...tracer.source import Source
from . import ascendc, npuir
from .state import ASCENDC, NPUIR, Settings, Table

TABLES: dict[str, Table] = {ASCENDC: ascendc.TABLE, NPUIR: npuir.TABLE}
_TARGETS = {"npuir": NPUIR, "ascendc": ASCENDC, "pto": ASCENDC}


class PassConfigKey(str, enum.Enum):
    TL_ASCEND_AUTO_SYNC = "tl.ascend_auto_sync"
    TL_ASCEND_MEMORY_PLANNING = "tl.ascend_memory_planning"
    TL_ASCEND_AUTO_CV_COMBINE = "tl.ascend_auto_cv_combine"
    TL_ASCEND_AUTO_CV_SYNC = "tl.ascend_auto_cross_core_sync"
    NPUIR_ENABLE_AUTO_MULTI_BUFFER = "npuir.enable_auto_multi_buffer"
    NPUIR_DISABLE_HIVM_AUTO_INJECT_SYNC = "npuir.disable_hivm_auto_inject_sync"
    # The rest steer TVM passes that have no counterpart here.
    TL_ENABLE_PLAN_AND_UPDATE_BUFFER_ALLOCATION = "tl.enable_plan_and_update_buffer_allocation"
    TL_SIMPLIFY = "tl.Simplify"
    TL_DYNAMIC_ALIGNMENT = "tl.dynamic_alignment"
    TL_DISABLE_DYNAMIC_TAIL_SPLIT = "tl.disable_dynamic_tail_split"
    TL_DISABLE_WARP_SPECIALIZED = "tl.disable_warp_specialized"
    TL_CONFIG_INDEX_BITWIDTH = "tl.config_index_bitwidth"
    TL_DISABLE_TMA_LOWER = "tl.disable_tma_lower"
    TL_DISABLE_SAFE_MEMORY_ACCESS = "tl.disable_safe_memory_legalize"
    TIR_DISABLE_CSE = "tir.disable_cse_tir"
    TIR_DISABLE_STORAGE_REWRITE = "tir.disable_storage_rewrite"
    TIR_DISABLE_VECTORIZE = "tir.disable_vectorize"
    TIR_MERGE_STATIC_SMEM = "tir.merge_static_smem"


def _by_names(tree: ast.AST) -> set[str]:
    """The dialects that alone have one of the `T.name`s in `tree`."""
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    owners = {ast.unparse(node.value) for node in attributes if node.attr == "Kernel"}
    used = {node.attr for node in attributes if ast.unparse(node.value) in owners}
    names = {d: {name.partition(".")[0] for name in table} for d, table in TABLES.items()}
    shared = names[ASCENDC] & names[NPUIR]
    scopes = {
        node.args[0].value
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "Scope" and node.args
        if isinstance(node.args[0], ast.Constant)
    }
    own_scopes = {ASCENDC: {"C", "V"}, NPUIR: {"Cube", "Vector"}}
    return {d for d in TABLES if used & names[d] - shared or scopes & own_scopes[d]}


@functools.lru_cache(maxsize=64)
def _by_file(text: str) -> set[str]:
    try:
        return _by_names(ast.parse(text))
    except SyntaxError:  # a notebook cell with magics
        return set()


def _by_options(keys: Iterable[str]) -> set[str]:
    prefixes = {"tl.ascend_": ASCENDC, "npuir.": NPUIR}
    return {d for prefix, d in prefixes.items() if any(key.startswith(prefix) for key in keys)}


def dialect_of(source: Source, target: Any, options: Iterable[str]) -> str:
    if chosen := session().dialect:
        if chosen not in TABLES:
            raise TileError(f"the dialect must be {' or '.join(TABLES)}, not {chosen!r}")
        return str(chosen)
    if target in _TARGETS:
        return _TARGETS[target]
    found = _by_names(source.tree) | _by_options(options)
    found = found or _by_file("".join(linecache.getlines(source.file)))
    found = found or ({NPUIR} if "TILELANG_ASCEND_MODE" in os.environ else set())
    if len(found) != 1:
        raise CompileError(
            f"`{source.tree.name}` uses names from {'both' if found else 'neither'} of TileLang's "
            f"Ascend dialects alone, and they differ in meaning. Pass --dialect={ASCENDC} or "
            f"--dialect={NPUIR}, or give the kernel a `target`.",
            source.location(source.tree),
        )
    return next(iter(found))


def settings_for(source: Source, target: Any, pass_configs: Mapping[Any, Any]) -> Settings:
    options = {str(getattr(key, "value", key)): value for key, value in pass_configs.items()}

    def is_on(key: PassConfigKey) -> bool:
        return bool(options.get(key.value))

    if dialect_of(source, target, options) == NPUIR:
        manual = is_on(PassConfigKey.NPUIR_DISABLE_HIVM_AUTO_INJECT_SYNC)
        return Settings(NPUIR, SyncPolicy(manual, synced_temporaries=True), shares_memory=True)
    sync = SyncPolicy(
        manual=not is_on(PassConfigKey.TL_ASCEND_AUTO_SYNC),
        manual_cross=not is_on(PassConfigKey.TL_ASCEND_AUTO_CV_SYNC),
        synced_temporaries=True,
        back_end=target != "pto",
    )
    return Settings(ASCENDC, sync, is_on(PassConfigKey.TL_ASCEND_MEMORY_PLANNING))
