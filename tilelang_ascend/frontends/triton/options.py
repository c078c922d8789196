"""The launch options of Triton-Ascend 3.2.1 and later, and what becomes of each here.

The names and defaults are those of `NPUOptions` in its `third_party/ascend/backend/compiler.py`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from triton.backends.ascend.compiler import AscendBackend, NPUOptions

from ...options import Options

# What the 3.2.0 wheel lacks.
_NEWER: dict[str, Any] = {
    **dict.fromkeys(
        """enable_ubuf_saving enable_cce_vf_auto_sync enable_cce_vf_remove_membar
        enable_drop_unit_dims enable_flatten enable_auto_vectorize_v2 prevec_max_fused_ops_num
        auto_vectorize_v2_max_fused_ops_num disable_size_align_for_cast enable_mixed_cv
        shared_mem_dynamic_size simt_stack_limit bisheng_options""".split()  # noqa: SIM905
    ),
    **dict.fromkeys(
        """optimize_dynamic_offset enable_mask_fallback_conversion enable_vf_fusion
        disable_tightly_coupled_buffer_reuse add_auto_scheduling enable_sync_block_lock disable_fma
        hfusion_enable_multiple_consumer_fusion enable_simt_reorder_instruction""".split(),  # noqa: SIM905
        False,
    ),
    "arch": "",
    "mix_mode": "",
    "auto_blockify_size": 1,
    "auto_tile_and_bind_subblock": True,
    "vf_merge_level": 1,
    "use_bytecode": True,
    "enable_bishengir_simt_optimization": 0,
    "supported_fp8_dtypes": ("fp8e5", "fp8e4b15", "fp8e4nv", "fp8e4b8", "fp8e5b16"),
    "deprecated_fp8_dtypes": (),
    "default_dot_input_precision": "ieee",
}
LaunchOptions = dataclasses.make_dataclass(
    "LaunchOptions",
    [(name, Any, default) for name, default in _NEWER.items()],
    bases=(NPUOptions,),
    frozen=True,
)

# Triton's front end reads these, or our scheduler does.
OBEYED = frozenset(
    """debug sanitize_overflow allowed_dot_input_precisions default_dot_input_precision
    allow_fp8e4nv supported_fp8_dtypes deprecated_fp8_dtypes max_num_imprecise_acc_default
    enable_linearize enable_select_analysis enable_nd2nz_on_vector compile_on_910_95 compile_mode
    parallel_mode force_simt_template multibuffer enable_auto_bind_sub_block""".split()  # noqa: SIM905
)
# These are for GPUs, or only name things. They do nothing on an NPU either.
INERT = frozenset(
    """num_warps num_ctas num_stages warp_size cluster_dims num_buffers_warp_spec
    num_consumer_groups reg_dec_producer reg_inc_consumer enable_warp_specialization
    enable_persistent optimize_epilogue enable_fp_fusion extern_libs llvm_version kernel_name
    stream arch mix_mode use_bytecode""".split()  # noqa: SIM905
)
# The flag of Huawei's compiler that Triton-Ascend makes of an option.
_VENDOR_FLAGS = {
    "multibuffer": "enable-auto-multi-buffer",
    "sync_solver": "enable-hivm-graph-sync-solver",
    "unit_flag": "enable-hivm-unit-flag-sync",
    "inject_barrier_all": "enable-hivm-inject-barrier-all-sync",
    "inject_block_all": "enable-hivm-inject-block-all-sync",
    "limit_auto_multi_buffer_of_local_buffer": "limit-auto-multi-buffer-of-local-buffer",
    **{
        name: name.replace("_", "-")
        for name in """enable_auto_bind_sub_block enable_ubuf_saving enable_hivm_auto_cv_balance
        limit_auto_multi_buffer_only_for_local_buffer set_workspace_multibuffer
        tile_mix_vector_loop tile_mix_cube_loop disable_auto_inject_block_sync
        disable_size_align_for_cast""".split()  # noqa: SIM905
    },
}


class Backend(AscendBackend):  # type: ignore[misc]
    def parse_options(self, opts: Mapping[str, Any]) -> Any:
        names = LaunchOptions.__dataclass_fields__  # type: ignore[attr-defined]
        return LaunchOptions(**{name: opts[name] for name in names if name in opts})


def effective(options: Any) -> dict[str, Any]:
    """Without what cannot change the kernel."""
    return {name: value for name, value in vars(options).items() if name not in INERT}


def ignored(options: Any) -> list[str]:
    """Those given that would steer a device's compiler, and do not steer ours."""
    defaults = vars(LaunchOptions())
    given = effective(options).items()
    return [f"{k}={v!r}" for k, v in given if k not in OBEYED and v not in (defaults[k], None)]


def schedule_options(options: Any) -> Options:
    subtile = options.enable_auto_bind_sub_block is not False
    return Options(multibuffer=bool(options.multibuffer), subtile=subtile)


def vendor_flags(options: Any) -> list[str]:
    given = {flag: getattr(options, name) for name, flag in _VENDOR_FLAGS.items()}
    return [f"--{flag}={value}" for flag, value in given.items() if value is not None]
