"""Compares what kernels left in their buffers with what NumPy says they should have."""

import functools
from dataclasses import dataclass

import numpy as np

from runner.backends.rig import Rig
from runner.config.schema import Argument
from runner.engines.engine import Engine
from runner.errors import WrongResult
from runner.script import data, state
from runner.script.layout import lay_out
from runner.script.steps import Array, Call, Op, Script


@dataclass(frozen=True)
class Expected:
    argument: Argument
    values: Array  # at the argument's checked positions


class Prediction:
    """Follows one sample through NumPy, from the buffers' initial data."""

    def __init__(self, script: Script, rig: Rig) -> None:
        self.rig = rig
        self.final: dict[str, Expected] = {}
        self.landed: dict[str, Expected] = {}
        self.outputs: set[str] = set()  # overwritten before anything reads them
        self._written: dict[str, str] = {}  # with the `access` of the kernel that did so last
        self._contents: dict[str, Array | None] = {}
        self._evaluated: dict[tuple[int, ...], tuple[Array, object]] = {}
        for step in (*script.before, *script.timed):
            for call in dict.fromkeys(call for call in step.calls if not call.helper):
                self._launch(call)
            if step.op is Op.WRITE:
                self._contents[step.buffer] = self.rig.initial(step.buffer)
                self.final.pop(step.buffer, None)
                self._written.pop(step.buffer, None)
            elif step.op is Op.READ:
                self._current(step.buffer)
                self.landed.pop(step.buffer, None)
                if step.buffer in self.final:
                    self.landed[step.buffer] = self.final[step.buffer]

    def _current(self, name: str) -> Array | None:
        if name not in self._contents:
            self._contents[name] = self.rig.initial(name)
        return self._contents[name]

    def _launch(self, call: Call) -> None:
        arguments = [argument for argument in call.kernel.args if argument.kind == "buffer"]
        inputs = {
            a.name: self._current(call.buffers[a.name]) for a in arguments if a.access != "write"
        }
        for argument in (a for a in arguments if a.access != "read"):
            name = call.buffers[argument.name]
            if name not in self._contents:
                self.outputs.add(name)
            values = self._evaluate(call, argument, inputs)
            self._written[name] = argument.access
            self.final.pop(name, None)
            if values is not None:
                self.final[name] = Expected(argument, values)
            self._contents[name] = values if data.checked_positions(argument) is None else None

    def _evaluate(
        self, call: Call, argument: Argument, inputs: dict[str, Array | None]
    ) -> Array | None:
        if argument.expect is None:
            return None
        used = {
            name: array for name, array in inputs.items() if name in data.names_in(argument.expect)
        }
        arrays = {name: array for name, array in used.items() if array is not None}
        if len(arrays) < len(used):
            return None
        key = id(argument), *map(id, arrays.values())
        if key not in self._evaluated:
            blank = {
                a.name: np.zeros(a.length, self.rig.buffers[call.buffers[a.name]].dtype)
                for a in call.kernel.args
                if a.kind == "buffer" and a.name not in inputs
            }
            values = data.expected_data(
                call.kernel, argument, blank | arrays, self.rig.backend.inputs
            )
            self._evaluated[key] = values, arrays  # the arrays stay, so that no id is reused
        return self._evaluated[key][0]

    def compare(self) -> bool:
        """Whether anything was compared that kernels which do nothing would have failed."""
        for name, expected in self.final.items():
            _compare(f"buffer {name}", self.rig.read(name), expected)
        for name, expected in self.landed.items():
            _compare(f"the host's copy of {name}", self.rig.landing(name), expected)
        return self._is_telling

    @functools.cached_property
    def _is_telling(self) -> bool:
        return any(
            name in self.outputs or _mismatch(self.rig.initial(name), expected)
            for name, expected in (self.landed | self.final).items()
        )

    def unchecked(self) -> list[str]:
        """The buffers that kernels wrote, and for which there is nothing to compare with."""
        names = (
            name.partition(" #")[0]  # launches that overlap have numbered copies
            for name, access in self._written.items()
            if not self.rig.buffers[name].carries_turns and self._is_unchecked(name, access)
        )
        return list(dict.fromkeys(names))

    def _is_unchecked(self, name: str, access: str) -> bool:
        if name in self.final:
            return not self._is_telling
        return access == "write" or not self.rig.holds_initial_data(name)


def run_from_fresh_data(script: Script, rig: Rig, engine_type: type[Engine]) -> Prediction:
    """Runs one untimed sample, and returns what it should have left."""
    prediction = Prediction(script, rig)
    for name in {name for name, _ in state.uses(script)}:
        rig.reset(name)
    for name in prediction.outputs:
        poison(rig, name)
    engine_type(rig, lay_out(script)).run(1)
    rig.check_guards()
    return prediction


def poison(rig: Rig, name: str) -> None:
    buffer = rig.buffers[name]
    filled = np.full(buffer.nbytes, 0xFF if buffer.dtype.kind == "f" else 0xA5, np.uint8)  # NaN
    rig.write(name, filled)
    if buffer.mirrored:
        rig.landing(name).view(np.uint8)[:] = filled


def _compare(what: str, found: Array, expected: Expected) -> None:
    if problem := _mismatch(found, expected):
        raise WrongResult(f"{what}: {problem}")


def _mismatch(found: Array, expected: Expected) -> str | None:
    argument, positions = expected.argument, data.checked_positions(expected.argument)
    checked = found if positions is None else found[positions]
    if found.dtype.kind == "f":
        if positions is not None and np.isnan(found).any() and not np.isnan(expected.values).any():
            return f"element {np.isnan(found).argmax()} is NaN or was not written"
        # Poison is a NaN too, and must not pass for one that the kernel should have computed.
        is_poison = checked.view(f"i{found.itemsize}") == -1
        if period := argument.period:
            checked = checked - period * np.round((checked - expected.values) / period)
        right = np.isclose(checked, expected.values, argument.rtol, argument.atol, equal_nan=True)
        right &= ~is_poison | (argument.access != "write")
    else:
        distance = np.maximum(checked, expected.values) - np.minimum(checked, expected.values)
        right = distance.view(f"u{found.itemsize}") <= argument.atol
    if right.all():
        return None
    first = int(right.argmin())
    return (
        f"{right.size - right.sum()} of {right.size} elements are wrong; element "
        f"{first if positions is None else positions[first]} is {checked[first]}, "
        f"not {expected.values[first]}"
    )
