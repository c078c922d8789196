"""A write-back cache over one memory, keyed by the planned addresses.

A write is kept as the tile that was written. A read of the same bytes, or of a regular part of
them, gets that tile. Any other overlap first writes the tiles to the bytes, in order, so a read
always sees what the bytes would hold: buffers that overlap by mistake still spoil each other.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...ir.numerics import Array
from ..machine import forms
from ..machine.memory import reader, writer
from .regions import Part, Region, part_of
from .tape import Tape
from .tiles import EXACT, Tile, rearranged

_MOST_WRITES = 40


class _Write:
    """`live` is the mask of the lanes in which nothing has replaced it. It is `covered` once any
    later write has touched it."""

    __slots__ = ("covered", "live", "region", "tile")

    def __init__(self, region: Region, tile: Tile) -> None:
        self.region, self.tile, self.live = region, tile, region.lanes.mask
        self.covered = False

    def tile_for(self, region: Region) -> Tile:
        if self.region.lanes.mask == region.lanes.mask:
            return self.tile
        return self.tile.lanes_of(self.region.lanes, region.lanes)


class Pending:
    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.writes: list[_Write] = []
        self._newest: dict[Region, _Write] = {}

    def _overlapping(self, region: Region, dead_too: bool = False) -> list[tuple[_Write, Any]]:
        """Newest first, each with the distance from its start to the region's."""
        found, mask, low, high = [], region.lanes.mask, region.low, region.high
        first, last = region.first, region.last
        for write in reversed(self.writes):
            other = write.region
            if other.last <= first or last <= other.first:
                continue
            if mask & (other.lanes.mask if dead_too else write.live):
                distance = region.distance_from(other)
                meets = (distance + low < other.high) & (distance + high > other.low)
                if meets is True or (meets is not False and meets.any()):
                    found.append((write, distance))
        return found

    def may_hold(self, part: forms.Part) -> bool:
        """A quick test, which is only sure when it says no."""
        if part.start is None:
            return True
        first, last = part.start + part.low, part.start + part.high
        return any(w.region.first < last and first < w.region.last for w in self.writes)

    def write(self, region: Region, tile: Tile) -> None:
        self._newest[region] = new = _Write(region, tile)
        solid = region.solid
        for write, distance in self._overlapping(region):
            write.covered = True
            old = write.region
            if type(distance) is int and (
                (solid and distance + region.low <= old.low and old.high <= distance + region.high)
                or old is region
                or part_of(old.outline, region.outline, -distance)
            ):
                write.live &= ~region.lanes.mask
                if not write.live:
                    self._drop(write)
        self.writes.append(new)
        if len(self.writes) > _MOST_WRITES:
            self._write_back(self.writes[0])

    def read(self, region: Region) -> Tile:
        if (newest := self._newest.get(region)) and not newest.covered:
            return newest.tile
        mask, missing = region.lanes.mask, region.operand.count
        patches: list[tuple[Part, Tile]] = []
        for write, distance in self._overlapping(region):
            if type(distance) is not int or mask & ~write.live:
                break
            outline = write.region.outline
            if not distance and outline == region.outline:
                return _patched(region, write.tile_for(region), patches)
            if part := part_of(region.outline, outline, distance):
                return _patched(region, write.tile_for(region).part(part), patches)
            if not (part := part_of(outline, region.outline, -distance)):
                break
            patches.append((part, write.tile_for(region)))
            missing -= write.region.operand.count
            if not missing and _are_apart(
                [w.region for w, _ in self._overlapping(region)], patches
            ):
                return _patched(region, None, patches)
        self.settle(region)
        fetch = reader(region.operand, region.lanes)
        return Tile(
            self.tape, region.operand.element.numpy, self.tape.apply(fetch, self.tape.argument)
        )

    def settle(self, region: Region | None = None) -> None:
        """Make the bytes of `region`, or all bytes, what they should be."""
        if region is None:
            while self.writes:
                self._write_back(self.writes[0])
            return
        if not (due := {write for write, _ in self._overlapping(region, dead_too=True)}):
            return
        for at in range(len(self.writes) - 1, 0, -1):
            if self.writes[at] in due:  # what it overwrites must be written before it
                under = self._overlapping(self.writes[at].region, dead_too=True)
                due.update(write for write, _ in under if self.writes.index(write) < at)
        for write in [write for write in self.writes if write in due]:
            self._write_back(write)

    def _drop(self, write: _Write) -> None:
        self.writes.remove(write)
        if self._newest.get(write.region) is write:
            del self._newest[write.region]

    def _write_back(self, write: _Write) -> None:
        self._drop(write)
        store = writer(self.tape.argument.value, write.region.operand, write.region.lanes)
        self.tape.apply(store, self.tape.argument, write.tile.form(EXACT), effect=True)


def _are_apart(newest: list[Region], patches: Sequence[Any]) -> bool:
    regions = newest[: len(patches)]
    if any(type(region.start) is not int for region in regions):
        return False
    spans = sorted((region.start + region.low, region.start + region.high) for region in regions)
    return all(before[1] <= after[0] for before, after in zip(spans, spans[1:]))


def _patched(region: Region, base: Tile | None, patches: list[tuple[Part, Tile]]) -> Tile:
    if base and not patches:
        return base
    parts, tiles = zip(*reversed(patches))
    shape = (region.lanes.count, *region.operand.sizes)
    return rearranged(partial(_paste, shape, parts), [*tiles, base] if base else tiles)


def _paste(shape: tuple[int, ...], parts: Sequence[Part], *values: Array) -> Array:
    whole = np.empty(shape, values[0].dtype)
    if len(values) > len(parts):
        whole[...] = values[-1]
    for part, value in zip(parts, values):
        part.of(whole)[...] = value
    return whole
