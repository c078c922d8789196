"""The options of `pytest --npu`. Without that flag, nothing else is loaded."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence

import pytest


def _add_options(add: Callable[..., object]) -> None:
    add("--npu", action="store_true", help="run Triton and TileLang kernels on an emulated NPU")
    add("--npu-target", metavar="CHIP", help="a2 (the default), a3, 950, or a chip's full name")
    add(
        "--npu-checks",
        choices=("on", "warn", "off"),
        help="warn: a race or a bad access is listed in the summary, and fails no test",
    )
    add(
        "--npu-vendor-check",
        action="store_true",
        help="put each Triton kernel through Huawei's compiler too",
    )


def _emulate(options: argparse.Namespace) -> None:
    from tilelang_ascend import TileError, emulate_npu
    from tilelang_ascend.frontends.host import emulate_with

    checks = {"on": True, "warn": "warn", "off": False}.get(options.npu_checks)
    try:
        emulate_npu(options.npu_target, options.npu_vendor_check)
    except TileError as error:
        raise pytest.UsageError(str(error)) from None
    emulate_with({"strict_devices": True} | ({} if checks is None else {"checks": checks}))


def emulate_early(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    _add_options(parser.add_argument)
    _emulate(parser.parse_known_args(arguments)[0])


def pytest_addoption(parser: pytest.Parser) -> None:
    _add_options(parser.getgroup("npu", "an emulated Ascend NPU (tilelang_ascend)").addoption)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config.known_args_namespace.npu:
        _emulate(early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    options = config.option
    if options.npu:
        from tilelang_ascend.frontends.host.summary import Summary

        _emulate(options)
        config.pluginmanager.register(Summary(config), "npu-summary")
    elif options.npu_target or options.npu_checks or options.npu_vendor_check:
        raise pytest.UsageError("the --npu-* options need --npu")
