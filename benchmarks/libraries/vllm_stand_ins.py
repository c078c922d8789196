"""A pytest plugin: the few names of the vLLM engine that vllm-ascend's kernels import.

It changes nothing in Torch or Triton. Run it from the root of the checkout, with `--noconftest`.
"""

import collections
import enum
import importlib
import logging
import math
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace

import torch
import triton
from triton.language.extra.cann import libdevice

Chip = enum.Enum("AscendDeviceType", "A2 A3 _310P A5")
LOGPROBS = "logprob_token_ids logprobs selected_token_ranks cu_num_generated_tokens"
NAMES = {
    "vllm.triton_utils": {
        "HAS_TRITON": True,
        "triton": triton,
        "tl": triton.language,
        "tldevice": libdevice,
    },
    "vllm.utils.math_utils": {
        "cdiv": triton.cdiv,
        "next_power_of_2": triton.next_power_of_2,
        "RCP_LN2": 1 / math.log(2),
    },
    "vllm.utils.torch_utils": {
        "direct_register_custom_op": lambda op_name, op_func, **_: setattr(
            torch.ops.vllm, op_name, op_func
        )
    },
    "vllm.logger": {"logger": logging.getLogger("vllm")},
    "vllm.forward_context": {"get_forward_context": lambda: SimpleNamespace(attn_metadata=None)},
    "vllm.distributed": {"get_pcp_group": lambda: SimpleNamespace(world_size=1, rank_in_group=0)},
    "vllm.distributed.communication_op": {"tensor_model_parallel_all_reduce": lambda x: x},
    "vllm.distributed.parallel_state": {"get_tp_group": None},
    "vllm.v1.attention.backends.utils": {"PAD_SLOT_ID": -1, "NULL_BLOCK_ID": 0},
    "vllm.v1.outputs": {
        "LogprobsTensors": collections.namedtuple("LogprobsTensors", LOGPROBS, defaults=[None])
    },
    "vllm.third_party.flash_linear_attention.ops.utils": {
        "SUPPRESS_LEVEL": 0,
        "tensor_cache": lambda function: function,
    },
    "vllm_ascend.utils": {
        "AscendDeviceType": Chip,
        "get_ascend_device_type": lambda: Chip.A2,
        **dict.fromkeys(
            ("enable_custom_op", "is_310p", "register_ascend_customop", "adapt_patch"),
            lambda *_, **__: False,
        ),
    },
    "vllm_ascend.quantization.utils": {
        "QUANT_DTYPES": (),
        "SCALE_DTYPES": (),
        "get_dynamic_mx_quant_scale_alg": None,
    },
    "vllm_ascend.spec_decode.llm_base_proposer": {"_PREPARE_INPUTS_BLOCK_SIZE": 4},
    # These packages' own `__init__` would start the engine.
    **{f"vllm_ascend.{name}": {} for name in ("ops", "_310p.ops.fla", "worker.v2")},
}


def package(name):
    """An empty one, whose submodules still come from the checkout."""
    if name not in sys.modules:
        made = sys.modules[name] = ModuleType(name)
        made.__spec__ = ModuleSpec(name, None, is_package=True)
        made.__path__ = [str(Path.cwd().joinpath(*name.split(".")))]
        parent, _, last = name.rpartition(".")
        if parent:
            setattr(package(parent), last, made)
    return sys.modules[name]


for name, members in NAMES.items():
    vars(package(name)).update(members)
importlib.import_module("vllm_ascend.ops.triton.triton_utils").init_device_properties_triton()
for name in ("rmsnorm_rope", "rmsnorm_mrope", "tp_rmsnorm_rope"):  # these register custom ops
    importlib.import_module(f"vllm_ascend.ops.triton.linearnorm.split_qkv_{name}")
