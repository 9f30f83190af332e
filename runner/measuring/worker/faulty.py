"""Simulations of kernels that are wrong, which a check must be able to tell from the right ones."""

import functools
from collections.abc import Hashable

import numpy as np

from runner.measuring.records.gaps import Output
from runner.measuring.worker.comparing import poisoned
from runner.measuring.worker.evidence import is_flag
from runner.measuring.worker.model import Model, Region
from runner.measuring.worker.simulation import Simulation
from runner.script.buffers import Array, Call
from runner.script.script import Script
from runner.script.steps import Step, calls_of, launches_in
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.data_types import Part
from runner.settings.inputs.files import StoredFiles

LEAST_NUDGE, TOLERANCES_IN_A_NUDGE = 0.05, 4


class IdleSimulation(Simulation):
    """The same sample with kernels that do nothing."""

    def __init__(self, script: Script, inputs: StoredFiles, poisoned_outputs: set[str]) -> None:
        self._poisoned = poisoned_outputs
        super().__init__(script, inputs)

    def start(self, name: str) -> Array:
        argument = self.script.buffers[name].argument
        return poisoned(argument) if name in self._poisoned else super().start(name)

    def _take(self, step: Step) -> None:
        # Where there is no kernel, the fills and copies are the work.
        if self._has_kernels and not calls_of(step):
            super()._take(step)

    @functools.cached_property
    def _has_kernels(self) -> bool:
        return any(map(launches_in, self.script.work()))


class NudgedSimulation(Simulation):
    """The same sample with one half of one output a little off, up or down at random."""

    def __init__(
        self, script: Script, inputs: StoredFiles, output: Output, half: int, sign: int
    ) -> None:
        self._output = output
        self._signs = functools.lru_cache(1)(functools.partial(_signs, half, sign))
        self.has_nudged = False  # which takes a formula
        super().__init__(script, inputs)

    def _evaluate(
        self,
        call: Call,
        argument: BufferArgument,
        part: Part,
        read: dict[str, tuple[Model, Region]],
        cause: Hashable,
    ) -> Array | None:
        values = super()._evaluate(call, argument, part, read, cause)
        if values is None or Output(call.kernel.name, argument.name) != self._output:
            return values
        if is_flag(values):  # which is tested only for zero
            return values
        self.has_nudged = True
        rtol, atol = (TOLERANCES_IN_A_NUDGE * tolerance for tolerance in argument.tolerances(part))
        signs = self._signs(values.shape)
        with np.errstate(all="ignore"):
            if values.dtype.kind != "f":
                return np.asarray(values + (signs * (1 + int(atol))).astype(values.dtype))
            sizes = np.nan_to_num(np.abs(values.astype(float)), posinf=0)
            steps = max(LEAST_NUDGE, rtol) * (sizes + (sizes.mean() or 1)) + atol
            return np.asarray(values + signs * steps, values.dtype)


def _signs(half: int, sign: int, shape: tuple[int, ...]) -> Array:
    """The same for each launch: 1 or -1 at random in one half, and 0 in the other."""
    signs: Array = sign * np.random.default_rng(0).choice([-1, 1], shape)
    if len(signs) > 1:
        np.array_split(signs, 2)[1 - half][...] = 0
    return signs
