"""Sliding windows over the last axes of a tensor, which convolutions and pools share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...ir.types import row_major
from ...tracer import functions
from ...tracer.coercion import as_dims, as_tile, read
from ...tracer.values import Buffer, Tile, builder
from .views import pad, placed


@dataclass(frozen=True)
class Windows:
    """Each field has a number for each axis that the windows slide along."""

    size: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]

    @classmethod
    def of(cls, rank: int, *fields: Sequence[int]) -> Windows:
        """In ATen, one number may stand for all axes."""
        return cls(*([*field] * (rank // len(field)) for field in fields))

    @property
    def rank(self) -> int:
        return len(self.size)

    @property
    def axes(self) -> tuple[int, ...]:
        """Those within a window, in what `over` and `covering` give."""
        return tuple(range(-2 * self.rank, -self.rank))

    @property
    def reach(self) -> list[int]:
        return [(size - 1) * gap + 1 for size, gap in zip(self.size, self.dilation)]

    def places(self, x: Any, ceil_mode: bool = False) -> list[int]:
        """With `ceil_mode` the last window may hang over, if it starts before the padding."""
        counts = []
        for n, reach, step, side in zip(
            x.shape[-self.rank :], self.reach, self.stride, self.padding
        ):
            room = n + 2 * side - reach
            overhang = ceil_mode and room % step and (room // step + 1) * step < n + side
            counts.append(room // step + (2 if overhang else 1))
        return counts

    def over(self, x: Any, places: Sequence[int], fill: Any = 0) -> Any:
        """[..., *size, *places]: an overlapping view of `x`, padded with `fill`."""
        sides: list[int] = []
        for at, n in enumerate(x.shape[-self.rank :]):
            end = (places[at] - 1) * self.stride[at] + self.reach[at] - self.padding[at]
            sides = [self.padding[at], max(end - n, 0), *sides]
        return self._view(pad(x, sides, fill) if any(sides) else x, places, self.stride)

    def covering(self, y: Any, extents: Sequence[int], fill: Any = 0) -> Any:
        """[..., *size, *extents]: the reverse of `over`, for gradients. `y` has a value for each
        window, and each input position gets those of the windows that cover it, last tap first.

        With size 2, stride 2: [a, b] is spaced out to [0, a, 0, b, 0], whose windows of stride 1
        are [0, a], [a, 0], [0, b], [b, 0].
        """
        lead = y.ndim - self.rank
        starts, steps, shape = [0] * lead, [1] * lead + [*self.stride], [*y.shape[:lead]]
        for at, count in enumerate(y.shape[lead:]):
            starts.append(self.reach[at] - 1)
            needed = max((count - 1) * self.stride[at] + 1, self.padding[at] + extents[at])
            shape.append(starts[-1] + needed)
        blank = functions.full(tuple(shape), fill, y.dtype).value
        spaced = Tile(placed(blank, y, y.dtype, starts, steps), y.dtype)
        return self._view(spaced, extents, [1] * self.rank, self.padding)

    def _view(
        self, x: Any, places: Sequence[int], stride: Sequence[int], skip: Sequence[int] = ()
    ) -> Any:
        b, lead = builder(), x.ndim - self.rank
        image = b.alloc(x.dims, x.value.element, "UB")  # the auto-scheduler keeps it in GM
        b.write(as_tile(x).value, image)
        steps = row_major(x.dims)
        strides = [*steps[:lead]]
        strides += [
            s * gap for gaps in (self.dilation, stride) for s, gap in zip(steps[lead:], gaps)
        ]
        offset = sum(step * count for step, count in zip(steps[lead:], skip))
        sizes = as_dims([*x.shape[:lead], *self.size, *places])
        return read(Buffer(b.reinterpret(image, offset, sizes, strides), x.dtype))
