"""What a test may need beyond the core, and whether this machine has it.

Mark such a test `pytest.mark.needs("torch")`. Where the need is not met the test is left out, and
the summary says so. CI leaves nothing out.
"""

import functools
import importlib.util
import os
import shutil
import sys


def _installed(*modules):
    return all(importlib.util.find_spec(module) for module in modules)


def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


def _model_hub():
    if not _installed("huggingface_hub"):
        return False
    import huggingface_hub
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        return huggingface_hub.hf_hub_download("distilbert/distilgpt2", "config.json")
    except LocalEntryNotFoundError:
        return False


# Each need has a probe, and the words that the summary uses for it.
NEEDS = {
    "vendor": (lambda: _installed("ascendnpuir"), "Huawei's compiler (the extra `vendor`)"),
    "torch": (lambda: _installed("torch"), "the extra `torch`"),
    "torch_mlir": (lambda: _installed("torch_mlir"), "the extra `torch-mlir`"),
    "triton": (lambda: _installed("torch", "triton"), "the extra `triton`"),
    "models": (lambda: _installed("torch", "transformers"), "the extras `torch` and `models`"),
    "prove": (lambda: _installed("z3"), "the extra `prove`"),
    "dask": (lambda: _installed("distributed"), "the extra `dask`"),
    "dev": (lambda: _installed("IPython", "grimp", "mypy"), "the extra `dev`"),
    "network": (_model_hub, "the extra `models` and a model hub"),
    "browser": (lambda: _installed("playwright") and chromium(), "the extra `dev`, and Chromium"),
    "cxx": (lambda: shutil.which("c++") and sys.platform != "win32", "a C++ compiler on PATH"),
}


@functools.cache
def have(need):
    probe, _ = NEEDS[need]
    return bool(os.environ.get("CI") or probe())
