"""Compares what kernels left in their buffers with what NumPy says they should have."""

import functools
from dataclasses import dataclass

import numpy as np

from runner.arguments.buffer import BufferArgument
from runner.backends.workspace import Workspace
from runner.engines.engine import Engine
from runner.errors import WrongResult
from runner.script import data, state
from runner.script.buffers import Array, Call
from runner.script.layout import lay_out
from runner.script.script import Script
from runner.script.steps import Read, Write, calls_of

FLOAT_POISON, INTEGER_POISON = 0xFF, 0xA5  # in every byte; the first makes a NaN


@dataclass(frozen=True)
class Expected:
    """What a buffer should hold, and the argument that says how closely."""

    argument: BufferArgument
    values: Array  # at the argument's checked positions


class Prediction:
    """Follows one sample through NumPy, from the buffers' initial data."""

    def __init__(self, script: Script, workspace: Workspace) -> None:
        self.workspace = workspace
        self.final: dict[str, Expected] = {}
        self.fetched: dict[str, Expected] = {}
        self.outputs: set[str] = set()  # overwritten before anything reads them
        self._written: dict[str, str] = {}  # with the `access` of the kernel that did so last
        self._contents: dict[str, Array | None] = {}
        self._evaluated: dict[tuple[int, ...], tuple[Array, object]] = {}
        for step in script.work():
            for call in dict.fromkeys(call for call in calls_of(step) if not call.helper):
                self._launch(call)
            if isinstance(step, Write):
                self._contents[step.buffer] = self.workspace.initial(step.buffer)
                self.final.pop(step.buffer, None)
                self._written.pop(step.buffer, None)
            elif isinstance(step, Read):
                self._current(step.buffer)
                self.fetched.pop(step.buffer, None)
                if step.buffer in self.final:
                    self.fetched[step.buffer] = self.final[step.buffer]

    def _current(self, name: str) -> Array | None:
        if name not in self._contents:
            self._contents[name] = self.workspace.initial(name)
        return self._contents[name]

    def _launch(self, call: Call) -> None:
        arguments = call.kernel.buffers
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
        self, call: Call, argument: BufferArgument, inputs: dict[str, Array | None]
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
                a.name: np.zeros(a.length, a.dtype)
                for a in call.kernel.buffers
                if a.name not in inputs
            }
            values = data.expected_data(
                call.kernel, argument, blank | arrays, self.workspace.backend.inputs
            )
            self._evaluated[key] = values, arrays  # the arrays stay, so that no id is reused
        return self._evaluated[key][0]

    def compare(self) -> bool:
        """Whether anything was compared that kernels which do nothing would have failed."""
        for name, expected in self.final.items():
            _compare(f"buffer {name}", self.workspace.read(name), expected)
        for name, expected in self.fetched.items():
            _compare(f"the host's copy of {name}", self.workspace.incoming(name), expected)
        return self._is_telling

    @functools.cached_property
    def _is_telling(self) -> bool:
        return any(
            name in self.outputs or _mismatch(self.workspace.initial(name), expected)
            for name, expected in (self.fetched | self.final).items()
        )

    def unchecked(self) -> str | None:
        """The buffers that kernels wrote, and for which there is nothing to compare with."""
        names = (
            name.partition(" #")[0]  # launches that overlap have numbered copies
            for name, access in self._written.items()
            if not self.workspace.buffers[name].carries_token and self._is_unchecked(name, access)
        )
        return ", ".join(dict.fromkeys(names)) or None

    def _is_unchecked(self, name: str, access: str) -> bool:
        if name in self.final:
            return not self._is_telling
        return access == "write" or not self.workspace.holds_initial_data(name)


def run_from_fresh_data(
    script: Script, workspace: Workspace, engine_type: type[Engine]
) -> Prediction:
    """Runs one untimed sample, and returns what it should have left."""
    prediction = Prediction(script, workspace)
    for name in {name for name, _ in state.uses(script)}:
        workspace.reset(name)
    for name in prediction.outputs:
        poison(workspace, name)
    engine_type(workspace, lay_out(script)).run(1)
    workspace.check_guards()
    return prediction


def poison(workspace: Workspace, name: str) -> None:
    buffer = workspace.buffers[name]
    filled = np.full(
        buffer.nbytes, FLOAT_POISON if buffer.dtype.kind == "f" else INTEGER_POISON, np.uint8
    )
    workspace.write(name, filled)
    if buffer.has_host_copies:
        workspace.incoming(name).view(np.uint8)[:] = filled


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
