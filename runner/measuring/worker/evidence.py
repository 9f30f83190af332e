"""Whether the numbers that a check compared could have shown a mistake."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from runner.script import data
from runner.script.buffers import Array
from runner.script.requests import integers_agree
from runner.script.script import Script
from runner.settings.inputs.arrays import in_pieces

INFINITIES = {"inf", "INFINITY"}


class Fault(StrEnum):
    """What has become of results that a wrong kernel would reach as well."""

    OVERFLOWED = "overflowed"
    VANISHED = "vanished"
    LEVELLED = "levelled out"


@dataclass(frozen=True)
class Result:
    """What a formula gave for one part of a buffer."""

    values: Array
    rtol: float
    atol: float
    is_meant: bool  # whether zeros are plainly what was asked for, as with `expect: 0`
    before: Array | None = None  # of the launch before, once the kernel's results have changed

    def following(self, earlier: "Result | None") -> "Result":
        """Results that were always the same have not levelled out: nothing was lost on the way."""
        if not earlier or (earlier.before is None and np.array_equal(earlier.values, self.values)):
            return self
        return replace(self, before=earlier.values)

    def fault(self, expects_infinity: bool) -> Fault | None:
        values = self.values
        is_something = bool(values.any())
        if values.dtype.kind == "f":
            if 2 * np.count_nonzero(np.isfinite(values)) < values.size:
                return None if expects_infinity else Fault.OVERFLOWED
            least = np.float64(max(self.atol, float(np.finfo(values.dtype).tiny)))
            is_something = any(
                (np.isfinite(p) & (np.abs(p) > least)).any() for p in in_pieces(values)
            )
        if self.is_meant:
            return None
        if not is_something:
            return Fault.VANISHED
        return Fault.LEVELLED if self._has_levelled_out() else None

    def _has_levelled_out(self) -> bool:
        """Whether it is one number all over, which the last pass did not change."""
        values, before = self.values, self.before
        if before is None or len(values) < 2 or before.shape != values.shape:
            return False
        ends = values[-1], values[0]  # these mostly settle it, and spare a large buffer the rest
        pairs = ends, (values, values[0]), (values, before)
        return all(self._are_close(one, other) for one, other in pairs)

    def _are_close(self, one: Array, other: Array) -> bool:
        if self.values.dtype.kind == "f":
            return np.allclose(one, other, self.rtol, self.atol)
        one, other = np.atleast_1d(one, other)
        return bool(integers_agree(one, other, self.atol).all())


def fault_in(results: Sequence[Result], expects_infinity: bool) -> Fault | None:
    """Of a buffer's parts. A field that is all zeros is no fault while others hold something."""
    faults = {result.fault(expects_infinity) for result in results}
    if Fault.OVERFLOWED in faults:
        return Fault.OVERFLOWED
    if not faults or None in faults:
        return None
    return Fault.LEVELLED if Fault.LEVELLED in faults else Fault.VANISHED


def shared_fault(faults: Sequence[Fault | None]) -> Fault | None:
    """Of the buffers that one output goes to. Any sound one among them is evidence."""
    return faults[0] if faults and all(faults) else None


def is_flag(values: Array) -> bool:
    """Whether it is one integer, such as a flag or a count, which may rightly end as zero."""
    return values.size == 1 and values.dtype.kind != "f"


def expects_infinity(script: Script) -> bool:
    """Whether the data or a kernel's formula names it, as for the distances in a graph."""
    kernels = (call.kernel for call in script.calls())
    arguments = (argument for kernel in kernels for argument in kernel.buffers)
    texts = {argument.expect_of(part) for argument in arguments for part in argument.parts}
    buffers = (buffer.argument for buffer in script.buffers.values())
    texts |= {argument.init_of(part) for argument in buffers for part in argument.parts}
    return any(INFINITIES & data.names_in(text) for text in texts if text)
