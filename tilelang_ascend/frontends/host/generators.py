"""Random numbers on the "npu" device. Torch's own operators draw them with the CPU's generators."""

from __future__ import annotations

from typing import Any

import torch

from . import memory

_CpuGenerator = torch.Generator
_STEP = 4  # a Philox offset is a multiple of this


class _AnyGenerator(type(_CpuGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _CpuGenerator)


class Generator(_CpuGenerator, metaclass=_AnyGenerator):
    """In place of `torch.Generator`, which could only make one for the device in C++.

    A device's state is a Philox seed and offset, which libraries read for their own kernels.
    """

    _offset = 0

    def __new__(cls, device: Any = "cpu") -> Any:
        on_device = str(device).partition(":")[0] == "npu"
        return super().__new__(cls, "cpu") if on_device else _CpuGenerator(device)  # type: ignore[call-arg]

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return memory.device()

    def manual_seed(self, seed: int) -> Generator:
        self._offset = 0
        super().manual_seed(seed)
        return self

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> Generator:
        self._offset = offset
        return self

    def get_state(self) -> torch.Tensor:
        words = [self.initial_seed(), self._offset]
        return torch.tensor(words, dtype=torch.uint64, device="cpu").view(torch.uint8)

    def set_state(self, state: torch.Tensor) -> Generator:
        seed, offset = state.view(torch.uint64).tolist()
        return self.manual_seed(seed).set_offset(offset)

    def draw(self) -> torch.Generator:
        """A CPU generator for one operator. It depends on the seed and the offset alone."""
        self._offset += _STEP
        return _CpuGenerator().manual_seed(hash((self.initial_seed(), self._offset)) % 2**63)


def module_functions() -> dict[str, Any]:
    """For `torch.npu`. An operator that is given no generator shares the host's."""
    host, own = torch.default_generator, Generator("npu").manual_seed(torch.initial_seed())

    def manual_seed(seed: int) -> None:
        host.manual_seed(seed)
        own.manual_seed(seed)

    return {
        "default_generators": (own,),
        "manual_seed": manual_seed,
        "manual_seed_all": manual_seed,
        "seed": lambda: manual_seed(host.seed()),
        "seed_all": lambda: manual_seed(host.seed()),
        "initial_seed": own.initial_seed,
        "get_rng_state": lambda device=None: host.get_state(),
        "get_rng_state_all": lambda: [host.get_state()],
        "set_rng_state": lambda state, device=None: host.set_state(state),
        "set_rng_state_all": lambda states: host.set_state(states[0]),
    }
