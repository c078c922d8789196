"""What an FX node says about itself."""

from __future__ import annotations

import os
import re

import torch
from torch.fx import Node

from ... import errors
from ...errors import Location

_FRAME = re.compile(r'File "(.*)", line (\d+)')
_LIBRARIES = tuple(os.path.dirname(module.__file__ or "") + os.sep for module in (torch, errors))
_NUMBERS = (int, float, bool, torch.SymInt, torch.SymFloat, torch.SymBool)


def name_of(node: Node) -> str:
    """For `aten.add.Tensor`, "add": one entry of the table serves all overloads."""
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]


def is_on_numbers(node: Node) -> bool:
    """Python arithmetic on sizes."""
    plain = not isinstance(node.target, torch._ops.OperatorBase)
    return plain and isinstance(node.meta.get("val"), _NUMBERS)


def location_of(node: Node) -> Location:
    """The innermost line of the model that is neither Torch's nor ours."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(_LIBRARIES)] or frames
    return Location(own[-1][0], int(own[-1][1])) if own else Location(f"<{node.name}>", 0)
