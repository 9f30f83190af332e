"""Inputs that differ from one request to the next, and the replies that are due for them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from runner.script.buffers import Array, Buffer, Change, Variation
from runner.script.data import initial_data, names_in
from runner.script.paths import touches
from runner.script.round_trips import CheckReply
from runner.script.script import Script
from runner.script.steps import Read, Write
from runner.settings.inputs.files import STORED_NAME, StoredFiles

VERSIONS = 3  # so a reply that is one or two requests late cannot pass
MOST_REQUEST_BYTES = 2**28  # with its reply; the host keeps several versions of both


def replies_of(script: Script) -> list[str]:
    """The buffers whose incoming copies a sample fills."""
    reads = (step for step in script.work() if isinstance(step, Read))
    return list(dict.fromkeys(step.host or step.buffer for step in reads))


def checked_replies(script: Script) -> list[str]:
    """Those that a rewritten script compares after each sample: all, unless they are too large."""
    return [s.buffer for lane in script.lanes for s in lane.after if isinstance(s, CheckReply)]


def with_varied_inputs(script: Script, may_change_integers: bool) -> Script:
    """Chooses the inputs that differ between requests, as gently as their descriptions allow.

    Integers that are not random often give the work its shape, as a graph's offsets do. So they
    change only if they are the one input, or have an element for each work-item.
    """
    parts = {} if script.has_jumps else inputs_of(script)  # other data would take other passes
    inputs = {name: script.buffers[name] for name in parts}
    changes = {name: Change.REDRAWN for name, buffer in inputs.items() if _is_random(buffer)}
    reals_first = sorted(inputs, key=lambda name: not _is_real(inputs[name]))
    items = {math.prod(call.kernel.global_size) for call in script.calls()}
    open_to_change = [
        name
        for name in reals_first
        if _is_real(inputs[name])
        or (may_change_integers and (len(inputs) == 1 or inputs[name].argument.length in items))
    ]
    for change, suits in ((Change.ROTATED, _is_uneven), (Change.COUNTED, _is_blank)):
        suited = [name for name in open_to_change if suits(inputs[name])]
        changes = changes or dict.fromkeys(suited[:1], change)
    varied = {
        name: replace(inputs[name], variation=Variation(change, parts[name]))
        for name, change in changes.items()
    }
    return replace(script, buffers={**script.buffers, **varied})


def inputs_of(script: Script) -> dict[str, slice]:
    """The bytes that the host writes to a buffer before anything else uses it."""
    untimed = (touch for step in script.flat_before for touch in touches(step, script.buffers))
    first: dict[str, slice | None] = {touch.buffer: None for touch in untimed}
    for step in script.work_in_lanes():
        for name, start, stop, *_ in touches(step, script.buffers):
            is_sent = isinstance(step, Write) and step.host in (None, name) and not step.pitch
            first.setdefault(name, slice(start, stop) if is_sent else None)
    return {name: part for name, part in first.items() if part}


def _inits(buffer: Buffer) -> list[str]:
    return list(filter(None, map(buffer.argument.init_of, buffer.argument.parts)))


def _is_random(buffer: Buffer) -> bool:
    return any("random" in names_in(init) for init in _inits(buffer))


def _is_real(buffer: Buffer) -> bool:
    return all(part.dtype.kind == "f" for part in buffer.argument.parts)


def _is_uneven(buffer: Buffer) -> bool:
    differ = (STORED_NAME.fullmatch(init) or "i" in names_in(init) for init in _inits(buffer))
    return buffer.argument.length > 1 and any(differ)


def _is_blank(buffer: Buffer) -> bool:
    return not _inits(buffer)


def versions_of(buffer: Buffer, inputs: StoredFiles) -> Array:
    """A row for each version, of the bytes that vary. The first has the initial data."""
    assert buffer.variation
    change, rows = buffer.variation.change, []
    for version in range(VERSIONS):
        whole = initial_data(buffer, inputs, draw=version if change == Change.REDRAWN else 0)
        for part in buffer.argument.parts if change == Change.COUNTED else ():
            part.of(whole)[...] = version
        places = version if change == Change.ROTATED else 0
        rows.append(np.roll(whole.view(np.uint8)[buffer.variation.part], places * whole.itemsize))
    return np.array(rows)


def integers_agree(one: Array, other: Array, atol: float) -> Array:
    """They stay integers: as doubles, large ones that differ a little would be equal."""
    distance = np.maximum(one, other) - np.minimum(one, other)
    agree: Array = distance.view(f"u{distance.itemsize}") <= atol
    return agree


@dataclass(frozen=True)
class Comparison:
    """How close some of a buffer's numbers must be. engines/comparison.h does the same in C."""

    dtype: np.dtype[Any]
    start: int  # a byte, from which on the buffer is read as numbers of that type
    mask: Array  # which of them are compared
    rtol: float
    atol: float
    period: float  # or 0

    @classmethod
    def of(cls, dtype: np.dtype[Any], mask: Array, rtol: float, atol: float, period: float) -> Self:
        """`mask` is over the whole buffer, and picks some."""
        first, last = np.flatnonzero(mask)[[0, -1]].tolist()
        return cls(dtype, first * dtype.itemsize, mask[first : last + 1], rtol, atol, period)

    def first_difference(self, actual: Array, due: Array) -> int | None:
        """The place of a byte, given both sides' bytes."""
        size = len(self.mask) * self.dtype.itemsize
        ours, theirs = (side[self.start :][:size].view(self.dtype) for side in (actual, due))
        bits = f"u{self.dtype.itemsize}"
        with np.errstate(all="ignore"):
            if self.dtype.kind == "f":
                gap = ours.astype(float) - theirs
                gap -= self.period * np.round(gap / self.period) if self.period else 0
                is_close = np.isfinite(gap) & (abs(gap) <= self.atol + self.rtol * abs(theirs))
                # Poison is a NaN too, and must not pass for one that was computed.
                is_poison = ours.view(bits) == np.iinfo(bits).max
                is_close |= np.isnan(ours) & np.isnan(theirs) & ~is_poison
            else:
                is_close = integers_agree(ours, theirs, self.atol)
        differs = self.mask & ~is_close & (ours.view(bits) != theirs.view(bits))
        return self.start + int(differs.argmax()) * self.dtype.itemsize if differs.any() else None


@dataclass(frozen=True)
class Expectation:
    """What a buffer should hold."""

    due: Array  # a row of bytes for each version of the request
    comparisons: Sequence[Comparison]

    def difference(self, actual: Array, version: int = 0) -> str | None:
        """The first number that is off, in words."""
        actual, due = actual.view(np.uint8), self.due[version]
        for comparison in [] if np.array_equal(actual, due) else self.comparisons:
            if (byte := comparison.first_difference(actual, due)) is not None:
                place = slice(byte, byte + comparison.dtype.itemsize)
                ours, theirs = (side[place].view(comparison.dtype)[0] for side in (actual, due))
                return f"has {ours} at byte {byte:,}, not {theirs}"
        return None

    @property
    def shows_stale_replies(self) -> bool:
        """Whether no version's reply would pass for the next one's."""
        return all(self.difference(self.due[number - 1], number) for number in range(VERSIONS))
