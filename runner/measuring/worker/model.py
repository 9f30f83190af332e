"""What a buffer should hold, byte by byte, as far as NumPy can follow the commands on it."""

import itertools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.measuring.worker.comparing import mismatch
from runner.script.buffers import Array
from runner.script.paths import Touch
from runner.script.requests import Comparison
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.data_types import Part

KNOWN = 0xFF
VERSIONS = itertools.count()


@dataclass(frozen=True)
class Region:
    """Some bytes of a buffer, and the argument that says how to read and compare them."""

    start: int
    argument: BufferArgument

    @property
    def stop(self) -> int:
        return self.start + self.argument.nbytes

    def elements(self, data: Array) -> Array:
        return data[self.start : self.stop].view(self.argument.dtype)

    def mask(self, known: Array, part: Part) -> Array:
        """A view that is -1 for each of the part's numbers whose bytes are all known."""
        return part.of(self.elements(known)).view(f"i{part.dtype.itemsize}")


class Model:
    """One buffer, or its incoming copy. An arena may hold regions of several types."""

    def __init__(self, data: Array) -> None:
        self.data = data.view(np.uint8)
        self.known: Array | None = None  # KNOWN or 0 for each byte; None while all are known
        # What was written, the latest last. None stands for what the host wrote.
        self.regions: dict[tuple[int, int], Region | None] = {}
        self.version = next(VERSIONS)
        self.written_by: Hashable = None  # what decided its latest change
        self._is_shared = False  # whether `data` is another's too, as equal outputs' are

    def is_known(self, region: Region, part: Part) -> bool:
        return self.known is None or bool((region.mask(self.known, part) == -1).all())

    def is_compared(self, region: Region, part: Part) -> bool:
        """Whole, or at the spots that were asked for."""
        if self.known is None or not any(
            r and r.argument.spot_checks for r in self.regions.values()
        ):
            return self.is_known(region, part)
        return bool((region.mask(self.known, part) == -1).any())

    def _mask(self) -> Array:
        if self.known is None:
            self.known = np.full(self.data.size, KNOWN, np.uint8)
        return self.known

    def _own_data(self) -> Array:
        if self._is_shared:
            self.data, self._is_shared = self.data.copy(), False
        return self.data

    def claim(self, start: int, stop: int, region: Region | None) -> None:
        """Notes that these bytes were written."""
        if stop - start == self.data.size:
            self.regions.clear()
        self.regions.pop((start, stop), None)
        self.regions[start, stop] = region
        self.version, self.written_by = next(VERSIONS), None

    def put_bytes(self, place: Touch, data: Array, known: Array | None = None) -> None:
        rows = place.of(self._own_data())
        rows[...] = data.reshape(rows.shape)
        if known is not None or self.known is not None:
            place.of(self._mask())[...] = KNOWN if known is None else known.reshape(rows.shape)

    def put_part(
        self, region: Region, part: Part, values: Array | None, positions: Array | None = None
    ) -> None:
        """`values` are those at `positions`, or of all elements; the rest become unknown."""
        if values is not None and values.nbytes == self.data.size:
            self.data, self.known, self._is_shared = values.reshape(-1).view(np.uint8), None, True
            return
        where = slice(None) if positions is None else positions
        if values is None or positions is not None:
            region.mask(self._mask(), part)[...] = 0
        if values is not None:
            part.of(region.elements(self._own_data()))[where] = values
            if self.known is not None:
                region.mask(self.known, part)[where] = -1

    def forget(self, start: int = 0, stop: int | None = None) -> None:
        self._mask()[start:stop] = 0

    def stray_writes(self, read: Callable[[], Array]) -> Array:
        """Of a buffer that is written in parts, the places of other bytes that have changed."""
        if not any(self.regions.values()) or self.regions.get((0, self.data.size)):
            return np.empty(0, np.int64)
        has_changed = read().view(np.uint8) != self.data
        for (start, stop), region in self.regions.items():
            if region:
                has_changed[start:stop] = False
        return np.flatnonzero(has_changed)

    def comparisons(self, whole: BufferArgument, only_known: bool) -> list[Comparison]:
        """For each of its numbers, the tolerances of the argument that last wrote it."""
        left = np.full(self.data.size, KNOWN, np.uint8)
        left &= self.known if only_known and self.known is not None else KNOWN
        masks: dict[tuple[np.dtype[Any], float, float, float], Array] = {}
        for region in reversed([Region(0, whole), *filter(None, self.regions.values())]):
            for part in region.argument.parts:
                picked = np.zeros(self.data.size, np.uint8)
                region.mask(picked, part)[...] = region.mask(left, part)
                size = part.dtype.itemsize
                numbers = picked[: picked.size // size * size].view(f"i{size}") == -1
                how = part.dtype, *region.argument.tolerances(part), region.argument.period or 0
                masks[how] = masks[how] | numbers if how in masks else numbers
            left[region.start : region.stop] = 0
        return [
            Comparison.of(dtype, mask, rtol, atol, period)
            for (dtype, rtol, atol, period), mask in masks.items()
            if mask.any()
        ]

    def problems(self, actual: Array) -> Iterator[tuple[str, str]]:
        """Where `actual` differs from what was written: the place, and how."""
        left = None if self.known is None and len(self.regions) == 1 else self._mask().copy()
        for (start, stop), region in reversed(self.regions.items()):
            for part in region.argument.parts if region else ():
                assert region
                ours, theirs = (
                    part.of(region.elements(d.view(np.uint8))) for d in (self.data, actual)
                )
                known = None if left is None else region.mask(left, part) == -1
                if problem := mismatch(theirs, ours, region.argument, part, known):
                    yield part.dotted("") + (f" from byte {start:,}" if start else ""), problem
            if left is not None:
                left[start:stop] = 0  # an earlier region has no say in these bytes
